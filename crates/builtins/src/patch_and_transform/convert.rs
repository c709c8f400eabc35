//! The `convert` transform.

use serde::Deserialize;
use serde_json::Value;

use super::datum::{Datum, Numbers};
use super::schema;
use crate::input::InvalidInput;
use crate::raw::choice;
use plumb_go_template::go::{quantity, strconv};

pub(super) struct Conversion {
    to: Type,
    format: Format,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Type {
    String,
    Bool,
    #[serde(alias = "int")]
    Int64,
    Float64,
    Object,
    Array,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    None,
    Quantity,
    Json,
}

impl Conversion {
    pub(super) fn compile(written: schema::Convert) -> Result<Self, InvalidInput> {
        let format = written.format.map_or(Ok(Format::None), |format| choice("format", Some(format)))?;
        Ok(Self { to: choice("toType", written.to_type)?, format })
    }

    pub(super) fn apply(&self, input: Datum) -> Result<Datum, String> {
        let kind = input.kind();
        self.convert(input).ok_or_else(|| {
            let Self { to, format } = self;
            format!("the value, {kind}, cannot be converted to {to:?} with format {format:?}").to_lowercase()
        })
    }

    fn convert(&self, input: Datum) -> Option<Datum> {
        Some(match (input, self.to, self.format) {
            (same @ Datum::Text(_), Type::String, _)
            | (same @ Datum::Bool(_), Type::Bool, _)
            | (same @ Datum::Int(_), Type::Int64, _)
            | (same @ Datum::Float(_), Type::Float64, _) => same,
            (Datum::Text(text), _, _) => self.parse(str::from_utf8(&text).ok()?)?,
            (Datum::Bool(flag), Type::String, Format::None) => flag.to_string().into(),
            (Datum::Bool(flag), Type::Int64, Format::None) => Datum::Int(flag.into()),
            (Datum::Bool(flag), Type::Float64, Format::None) => Datum::Float(flag.into()),
            (Datum::Int(number), Type::String, Format::None) => number.to_string().into(),
            (Datum::Int(number), Type::Bool, Format::None) => Datum::Bool(number == 1),
            (Datum::Int(number), Type::Float64, Format::None) => Datum::Float(number as f64),
            (Datum::Float(number), Type::String, Format::None) => strconv::format_float(number).into(),
            (Datum::Float(number), Type::Bool, Format::None) => Datum::Bool(number == 1.0),
            // Go's answer for a float that is out of range depends on the processor, so there is none to match.
            (Datum::Float(number), Type::Int64, Format::None) if number.abs() < i64::MAX as f64 => {
                Datum::Int(number as i64)
            }
            _ => return None,
        })
    }

    fn parse(&self, text: &str) -> Option<Datum> {
        let json = |fits: fn(&Value) -> bool| {
            let value = serde_json::from_str(text).ok().filter(|value: &Value| value.is_null() || fits(value))?;
            Some(Datum::read(&value, Numbers::Doubles))
        };
        match (self.to, self.format) {
            (Type::Bool, Format::None) => strconv::parse_bool(text).map(Datum::Bool),
            (Type::Int64, Format::None) => text.parse().ok().map(Datum::Int),
            (Type::Float64, Format::None) => strconv::parse_float(text).map(Datum::Float),
            (Type::Float64, Format::Quantity) => quantity::parse(text).map(Datum::Float),
            (Type::Object, Format::Json) => json(Value::is_object),
            (Type::Array, Format::Json) => json(Value::is_array),
            _ => None,
        }
    }
}
