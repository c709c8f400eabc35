//! The SDK's types as JSON. One line of [`shapes!`] gives a type its CRD schema and its conversions in both directions,
//! with the types of its fields, and whether they are required, taken from the SDK.

use std::collections::BTreeMap;

use aws_sdk_sts::error::BuildError;
use aws_sdk_sts::primitives::{DateTime, DateTimeFormat};
use serde_json::{Value, json};

use crate::aws::Error;

/// A type that stands in a spec or a status.
pub(crate) trait Shape: Sized {
    /// Whether a value may be absent.
    const OPTIONAL: bool = false;

    fn schema() -> Value;
    fn parse(value: &Value) -> Result<Self, Invalid>;
    fn json(&self) -> Value;
}

/// A value that does not fit its shape.
#[derive(Debug)]
pub(crate) struct Invalid {
    path: String,
    why: String,
}

impl Invalid {
    pub(crate) fn because(why: impl Into<String>) -> Self {
        Self { path: String::new(), why: why.into() }
    }

    pub(crate) fn within(self, step: impl std::fmt::Display) -> Self {
        Self { path: format!("{step}{}", self.path), ..self }
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::terminal(format!("spec{} {}", invalid.path, invalid.why))
    }
}

/// Reads one field of an object.
pub(crate) fn field<T: Shape>(object: &Value, name: &str) -> Result<T, Invalid> {
    T::parse(&object[name]).map_err(|invalid| invalid.within(format_args!(".{name}")))
}

/// Like [`field`], for a builder's setter. `_kept` picks the field of the built type, which knows if it is required.
pub(crate) fn input<S, F: Shape, T: Shape>(object: &Value, name: &str, _kept: fn(&S) -> &F) -> Result<T, Invalid> {
    if object[name].is_null() && !F::OPTIONAL {
        return Err(Invalid::because("is required").within(format_args!(".{name}")));
    }
    field(object, name)
}

pub(crate) fn schema_of<S, F: Shape>(_field: fn(&S) -> &F) -> Value {
    F::schema()
}

pub(crate) fn object_schema<const N: usize>(fields: [(&str, Value); N]) -> Value {
    json!({"type": "object", "properties": object(fields)})
}

/// An object of those fields that have a value.
pub(crate) fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    fields.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

/// A builder's result, which is fallible only if its type has required fields.
pub(crate) trait Built<T> {
    fn built(self) -> Result<T, Invalid>;
}

impl<T> Built<T> for T {
    fn built(self) -> Result<T, Invalid> {
        Ok(self)
    }
}

impl<T> Built<T> for Result<T, BuildError> {
    fn built(self) -> Result<T, Invalid> {
        self.map_err(|error| Invalid::because(format!("is incomplete: {error}")))
    }
}

/// Implements [`Shape`] for structs of the SDK. A field is called by its name in camel case, unless `as` gives another.
macro_rules! shapes {
    ($($type:ident { $($field:ident $(as $name:literal)?),* $(,)? })*) => {$(
        #[allow(deprecated, reason = "ACK's kinds have fields that AWS has deprecated")]
        impl $crate::model::shape::Shape for $type {
            fn schema() -> serde_json::Value {
                use $crate::model::shape::{object_schema, schema_of};
                object_schema([$((shapes!(@name $field $($name)?), schema_of(|it: &Self| &it.$field))),*])
            }

            fn parse(value: &serde_json::Value) -> Result<Self, $crate::model::shape::Invalid> {
                use $crate::model::shape::{Built, input};
                let builder = Self::builder();
                $(let given = input(value, shapes!(@name $field $($name)?), |it: &Self| &it.$field)?;
                  let builder = pastey::paste!(builder.[<set_ $field>](given));)*
                Built::<Self>::built(builder.build())
            }

            fn json(&self) -> serde_json::Value {
                use $crate::model::shape::{Shape, object};
                object([$((shapes!(@name $field $($name)?), Shape::json(&self.$field))),*])
            }
        }
    )*};
    (@name $field:ident $name:literal) => { $name };
    (@name $field:ident) => { pastey::paste!(stringify!([<$field:lower_camel>])) };
}

/// Implements [`Shape`] for enums of the SDK. Any word passes, so that AWS can add some without a new release.
macro_rules! string_enums {
    ($($type:ident),* $(,)?) => {$(
        impl $crate::model::shape::Shape for $type {
            fn schema() -> serde_json::Value {
                serde_json::json!({"type": "string"})
            }

            fn parse(value: &serde_json::Value) -> Result<Self, $crate::model::shape::Invalid> {
                <String as $crate::model::shape::Shape>::parse(value).map(|word| word.as_str().into())
            }

            fn json(&self) -> serde_json::Value {
                self.as_str().into()
            }
        }
    )*};
}

/// Implements [`Shape`] for unions of the SDK, as objects with exactly one field.
macro_rules! unions {
    ($($type:ident { $($variant:ident($inner:ty) as $name:literal),* $(,)? })*) => {$(
        impl $crate::model::shape::Shape for $type {
            fn schema() -> serde_json::Value {
                use $crate::model::shape::{Shape, object_schema};
                object_schema([$(($name, <$inner as Shape>::schema())),*])
            }

            fn parse(value: &serde_json::Value) -> Result<Self, $crate::model::shape::Invalid> {
                use $crate::model::shape::{Invalid, field};
                let mut given = [$(field::<Option<$inner>>(value, $name)?.map(Self::$variant)),*].into_iter().flatten();
                let only = given.next().filter(|_| given.next().is_none());
                only.ok_or_else(|| Invalid::because(format!("needs exactly one of {}", [$($name),*].join(", "))))
            }

            fn json(&self) -> serde_json::Value {
                match self {
                    $(Self::$variant(inner) => serde_json::json!({$name: $crate::model::shape::Shape::json(inner)}),)*
                    _ => serde_json::Value::Null,
                }
            }
        }
    )*};
}

pub(crate) use {shapes, string_enums, unions};

macro_rules! scalar {
    ($type:ty, $schema:tt, $expected:literal, $parse:expr, $json:expr) => {
        impl Shape for $type {
            fn schema() -> Value {
                json!($schema)
            }

            fn parse(value: &Value) -> Result<Self, Invalid> {
                let parse: fn(&Value) -> Option<Self> = $parse;
                parse(value).ok_or_else(|| Invalid::because(if value.is_null() { "is required" } else { $expected }))
            }

            fn json(&self) -> Value {
                let json: fn(&Self) -> Value = $json;
                json(self)
            }
        }
    };
}

scalar!(String, {"type": "string"}, "must be a string", |v| v.as_str().map(Into::into), |it| json!(it));
scalar!(bool, {"type": "boolean"}, "must be a boolean", Value::as_bool, |it| json!(it));
scalar!(i64, {"type": "integer", "format": "int64"}, "must be an integer", Value::as_i64, |it| json!(it));
scalar!(i32, {"type": "integer", "format": "int64"}, "must fit in 32 bits", |v| v.as_i64()?.try_into().ok(), |it| json!(it));
scalar!(
    DateTime,
    {"type": "string", "format": "date-time"},
    "must be a time in RFC 3339",
    |v| DateTime::from_str(v.as_str()?, DateTimeFormat::DateTimeWithOffset).ok(),
    |it| json!(DateTime::from_secs(it.secs()).fmt(DateTimeFormat::DateTime).ok())
);

impl<T: Shape> Shape for Option<T> {
    const OPTIONAL: bool = true;

    fn schema() -> Value {
        T::schema()
    }

    fn parse(value: &Value) -> Result<Self, Invalid> {
        (!value.is_null()).then(|| T::parse(value)).transpose()
    }

    fn json(&self) -> Value {
        self.as_ref().map_or(Value::Null, T::json)
    }
}

impl<T: Shape> Shape for Vec<T> {
    fn schema() -> Value {
        json!({"type": "array", "items": T::schema()})
    }

    fn parse(value: &Value) -> Result<Self, Invalid> {
        let item = |(index, item)| T::parse(item).map_err(|invalid| invalid.within(format_args!("[{index}]")));
        value.as_array().into_iter().flatten().enumerate().map(item).collect()
    }

    fn json(&self) -> Value {
        self.iter().map(T::json).collect()
    }
}

impl<T: Shape> Shape for BTreeMap<String, T> {
    fn schema() -> Value {
        json!({"type": "object", "additionalProperties": T::schema()})
    }

    fn parse(value: &Value) -> Result<Self, Invalid> {
        let names = value.as_object().into_iter().flat_map(serde_json::Map::keys);
        names.map(|name| Ok((name.clone(), field(value, name)?))).collect()
    }

    fn json(&self) -> Value {
        self.iter().map(|(name, value)| (name.clone(), value.json())).collect()
    }
}
