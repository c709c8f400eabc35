//! A value on its way through transforms, with the type that it has in the real function.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::{Number, Value};

use plumb_go_template::go::json::{Json, Marshal};
use plumb_go_template::go::{self, Shape};

/// Up to here, every whole number is a double.
const MAX_EXACT: u64 = 1 << 53;

/// How the real function holds the whole numbers of one object. Formats and conversions show the difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Numbers {
    /// As they arrive: the protocol has only doubles.
    Doubles,
    /// After the object has been through JSON, as it has once a patch has written to it.
    Integers,
}

/// A value that, unlike JSON, can hold text that is not UTF-8 and numbers that are not finite.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Datum {
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Vec<u8>),
    List(Vec<Datum>),
    Map(BTreeMap<String, Datum>),
}

impl Datum {
    /// An integer that no double could hold stays one, where the real function would round it.
    pub(super) fn read(value: &Value, numbers: Numbers) -> Self {
        match value {
            Value::Null => Self::Nil,
            Value::Bool(flag) => Self::Bool(*flag),
            Value::Number(number) => {
                let double = number.as_f64().unwrap_or_default();
                match (number.as_i64(), numbers) {
                    (Some(exact), _) if exact.unsigned_abs() > MAX_EXACT => Self::Int(exact),
                    (_, Numbers::Integers) => whole(double).map_or(Self::Float(double), Self::Int),
                    (_, Numbers::Doubles) => Self::Float(double),
                }
            }
            Value::String(text) => text.clone().into(),
            Value::Array(items) => Self::List(items.iter().map(|item| Self::read(item, numbers)).collect()),
            Value::Object(map) => Self::Map(map.iter().map(|(k, v)| (k.clone(), Self::read(v, numbers))).collect()),
        }
    }

    /// Whole numbers become integers, as they do in the answer of a remote function.
    pub(super) fn into_json(self) -> Result<Value, go::Error> {
        Ok(match self {
            Self::Nil => Value::Null,
            Self::Bool(flag) => flag.into(),
            Self::Int(number) => number.into(),
            Self::Float(double) => {
                let number = whole(double).map(Number::from).or_else(|| Number::from_f64(double));
                number.ok_or(go::Error::NotFinite)?.into()
            }
            Self::Text(text) => String::from_utf8(text).unwrap_or_else(|e| go::strings::lossy(e.as_bytes())).into(),
            Self::List(items) => items.into_iter().map(Self::into_json).collect::<Result<_, _>>()?,
            Self::Map(map) => {
                Value::Object(map.into_iter().map(|(k, v)| Ok((k, v.into_json()?))).collect::<Result<_, _>>()?)
            }
        })
    }

    /// What `%v` prints.
    pub(super) fn into_text(self) -> Result<Vec<u8>, go::Error> {
        match self {
            Self::Text(text) => Ok(text),
            other => go::fmt::sprint(&other),
        }
    }

    /// Its type, for a message. Messages never quote the value, which may come from a Secret.
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::Nil => "null",
            Self::Bool(_) => "a boolean",
            Self::Int(_) | Self::Float(_) => "a number",
            Self::Text(_) => "a string",
            Self::List(_) => "an array",
            Self::Map(_) => "an object",
        }
    }
}

/// The message for a transform that was given a value of the wrong type.
pub(super) fn wrong_type(wanted: &str, found: &Datum) -> String {
    format!("it needs {wanted}, but the value is {}", found.kind())
}

fn whole(double: f64) -> Option<i64> {
    (double.fract() == 0.0 && (i64::MIN as f64..i64::MAX as f64).contains(&double)).then_some(double as i64)
}

impl From<String> for Datum {
    fn from(text: String) -> Self {
        Self::Text(text.into_bytes())
    }
}

impl go::Any for Datum {
    fn shape(&self) -> Shape<'_, Self> {
        match self {
            Self::Nil => Shape::Nil,
            Self::Bool(flag) => Shape::Bool(*flag),
            Self::Int(number) => Shape::Int(*number),
            Self::Float(number) => Shape::Float(*number),
            Self::Text(text) => Shape::Text(text),
            Self::List(items) => Shape::List(Cow::Borrowed(items)),
            Self::Map(map) => Shape::Map(Cow::Borrowed(map)),
        }
    }
}

impl Marshal for Datum {
    fn json(&self) -> Json<'_, Self> {
        match self {
            Self::Nil => Json::Null,
            Self::Bool(flag) => Json::Bool(*flag),
            Self::Int(number) => Json::Int(*number),
            Self::Float(number) => Json::Float(*number),
            Self::Text(text) => Json::Text(text.into()),
            Self::List(items) => Json::List(items.into()),
            Self::Map(map) => Json::Fields(map.clone().into_iter().collect()),
        }
    }
}
