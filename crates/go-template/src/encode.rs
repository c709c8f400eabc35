//! Values as text and as JSON, and back.

use std::borrow::Cow;

use super::CallResult;
use super::value::{Element, IntType, Object, Text, Value};
use crate::go::json::{self, Json};
use crate::go::time;
use crate::go::{self, Shape, strings};

/// What `%v` prints.
pub(super) fn printed(value: &Value) -> CallResult<Text> {
    match value {
        Value::Text(text) => Ok(Text::clone(text)),
        other => Ok(go::fmt::sprint(other)?.into()),
    }
}

/// What Sprig makes of a value when it needs a string.
pub(super) fn stringified(value: &Value) -> CallResult<Text> {
    let bytes = if let Value::List(list) = value { list.bytes() } else { None };
    bytes.map_or_else(|| printed(value), |bytes| Ok(bytes.into()))
}

/// Joins texts as they are made, so that too long a result is refused before it is built.
pub(super) fn joined<T: AsRef<[u8]>>(
    parts: impl IntoIterator<Item = CallResult<T>>,
    separator: &[u8],
) -> CallResult<Vec<u8>> {
    let mut out = Vec::new();
    for (position, part) in parts.into_iter().enumerate() {
        out.extend_from_slice(if position > 0 { separator } else { b"" });
        out.extend_from_slice(part?.as_ref());
        go::check_length(out.len())?;
    }
    Ok(out)
}

impl go::Any for Value {
    fn shape(&self) -> Shape<'_, Self> {
        match self {
            Self::Missing | Self::Nil => Shape::Nil,
            Self::Bool(flag) => Shape::Bool(*flag),
            Self::Int(number, _) => Shape::Int(*number),
            Self::Float(number) => Shape::Float(*number),
            Self::Text(text) => Shape::Text(text),
            Self::Named(named) => Shape::Text(&named.text),
            Self::List(list) => Shape::List(Cow::Owned(list.items.borrow().clone())),
            Self::Map(map) => Shape::Map(Cow::Owned(map.entries.borrow().clone())),
            Self::Object(_) => Shape::Opaque,
        }
    }

    fn type_name(&self) -> &'static str {
        self.go_type()
    }

    fn text_for(&self, verb: char, detail: go::Detail) -> Result<Option<Vec<u8>>, go::Error> {
        let source = detail == go::Detail::Source;
        let text = match self {
            Self::Int(_, IntType::Byte | IntType::Uint64) if source => return Err(go::Error::Unsupported),
            Self::List(list) if source && (list.is_nil || list.element == Element::Byte) => {
                return Err(go::Error::Unsupported);
            }
            Self::Map(map) if source && map.is_nil => return Err(go::Error::Unsupported),
            _ if source || !"vsqxX".contains(verb) => None,
            Self::List(list) if verb != 'v' => return Ok(list.bytes()),
            Self::Int(nanos, IntType::Duration) => Some(time::format_duration(*nanos)),
            Self::Int(month, IntType::Month) => time::month_name(*month).map(str::to_owned),
            Self::Int(day, IntType::Weekday) => time::weekday_name(*day).map(str::to_owned),
            Self::Object(object) => match object.string() {
                None if verb == 'v' => return struct_text(object, detail).map(Some),
                text => text,
            },
            _ => None,
        };
        Ok(text.map(String::into_bytes))
    }
}

fn struct_text(object: &Object, detail: go::Detail) -> Result<Vec<u8>, go::Error> {
    let field = |(name, value): &(&str, Value)| {
        let label = if detail == go::Detail::FieldNames { format!("{name}:") } else { String::new() };
        Ok([label.into_bytes(), go::fmt::sprint(value)?].concat())
    };
    let fields = object.fields().iter().map(field).collect::<Result<Vec<_>, _>>()?;
    Ok([&b"{"[..], &fields.join(&b' '), b"}"].concat())
}

impl Value {
    /// As Kubernetes decodes JSON: whole numbers are `int64`.
    pub fn from_object(json: &serde_json::Value) -> Self {
        Self::from_json(json, |parsed| {
            parsed.as_i64().map_or_else(|| Self::number(parsed.as_f64().unwrap_or_default()), Self::from)
        })
    }

    /// An `int64` if it is whole.
    pub(super) fn number(float: f64) -> Self {
        if float.fract() == 0.0 && float.abs() < i64::MAX as f64 { (float as i64).into() } else { float.into() }
    }

    pub(super) fn from_json(json: &serde_json::Value, number: fn(&serde_json::Number) -> Self) -> Self {
        match json {
            serde_json::Value::Null => Self::Nil,
            serde_json::Value::Bool(flag) => Self::Bool(*flag),
            serde_json::Value::Number(parsed) => number(parsed),
            serde_json::Value::String(text) => text.as_str().into(),
            serde_json::Value::Array(items) => {
                Self::list(Element::Any, items.iter().map(|v| Self::from_json(v, number)))
            }
            serde_json::Value::Object(map) => Self::dict(map.iter().map(|(k, v)| (k, Self::from_json(v, number)))),
        }
    }
}

/// Nil containers are null, bytes are base64, and structs are strings or objects.
impl json::Marshal for Value {
    fn json(&self) -> Json<'_, Self> {
        let text = |text: String| Json::Text(text.into_bytes().into());
        match self {
            Value::Missing | Value::Nil => Json::Null,
            Value::List(list) if list.is_nil => Json::Null,
            Value::Map(map) if map.is_nil => Json::Null,
            Value::Bool(flag) => Json::Bool(*flag),
            Value::Int(number, _) => Json::Int(*number),
            Value::Float(number) => Json::Float(*number),
            Value::Text(bytes) => Json::Text(Cow::Borrowed(bytes)),
            Value::Named(named) => Json::Text(Cow::Borrowed(&named.text)),
            Value::List(list) => match list.bytes() {
                Some(bytes) => text(strings::to_base64(&bytes)),
                None => Json::List(list.items.borrow().clone().into()),
            },
            Value::Map(map) => Json::Fields(map.entries.borrow().clone().into_iter().collect()),
            Value::Object(object) => match &**object {
                Object::Time(time) => text(time.format(time::RFC3339_NANO)),
                Object::WrappedTime(time) if time.is_zero() => Json::Null,
                Object::WrappedTime(time) => text(time.format(time::RFC3339)),
                Object::Version { version, .. } => text(version.to_string()),
                Object::Struct(custom) => Json::Fields(custom.json_fields()),
            },
        }
    }
}
