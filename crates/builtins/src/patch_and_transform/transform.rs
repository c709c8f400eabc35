//! Transforms, which change a value between the two ends of a patch.

use std::collections::BTreeMap;
use std::sync::Arc;

use plumb_regexp::Regexp;
use serde::Deserialize;

use super::convert::Conversion;
use super::datum::{Datum, Numbers, wrong_type};
use super::schema;
use super::text::{TextTransform, regexp};
use crate::input::InvalidInput;
use crate::raw::{choice, each, nested, required};
use plumb_go_template::go;

pub(super) enum Transform {
    Multiply(i64),
    ClampMin(i64),
    ClampMax(i64),
    Map(BTreeMap<String, Datum>),
    Match(Match),
    Text(TextTransform),
    Convert(Conversion),
}

impl Transform {
    pub(super) fn compile(written: schema::Transform) -> Result<Self, InvalidInput> {
        #[derive(Deserialize)]
        #[serde(rename_all = "lowercase")]
        enum Type {
            Map,
            Match,
            Math,
            String,
            Convert,
        }
        match choice("type", written.r#type)? {
            Type::Math => nested("math", written.math, Self::math),
            Type::Match => nested("match", written.r#match, Match::compile).map(Self::Match),
            Type::String => nested("string", written.string, TextTransform::compile).map(Self::Text),
            Type::Convert => nested("convert", written.convert, Conversion::compile).map(Self::Convert),
            Type::Map => {
                let pairs = required("map", written.map.filter(|pairs| !pairs.is_empty()))?;
                Ok(Self::Map(pairs.into_iter().map(|(k, v)| (k, Datum::read(&v, Numbers::Doubles))).collect()))
            }
        }
    }

    fn math(written: schema::Math) -> Result<Self, InvalidInput> {
        #[derive(Deserialize)]
        enum Type {
            Multiply,
            ClampMin,
            ClampMax,
        }
        match choice("type", written.r#type)? {
            Type::Multiply => required("multiply", written.multiply).map(Self::Multiply),
            Type::ClampMin => required("clampMin", written.clamp_min).map(Self::ClampMin),
            Type::ClampMax => required("clampMax", written.clamp_max).map(Self::ClampMax),
        }
    }

    pub(super) fn apply(&self, input: Datum) -> Result<Datum, String> {
        match (self, input) {
            (Self::Multiply(factor), Datum::Int(number)) => Ok(Datum::Int(number.wrapping_mul(*factor))),
            (Self::Multiply(factor), Datum::Float(number)) => Ok(Datum::Float(number * *factor as f64)),
            (Self::Multiply(_), other) => Err(wrong_type("a number", &other)),
            (Self::ClampMin(min), input) => Ok(if truncated(&input)? < *min { Datum::Int(*min) } else { input }),
            (Self::ClampMax(max), input) => Ok(if truncated(&input)? > *max { Datum::Int(*max) } else { input }),
            (Self::Map(pairs), Datum::Text(key)) => match str::from_utf8(&key).ok().and_then(|key| pairs.get(key)) {
                None => Err("the map has no entry for the value".into()),
                Some(Datum::Nil) => Err("the map's entry for the value is null".into()),
                Some(found) => Ok(found.clone()),
            },
            (Self::Map(_), other) => Err(wrong_type("a string", &other)),
            (Self::Match(patterns), input) => patterns.apply(input),
            (Self::Text(transform), input) => transform.apply(input).map(Datum::Text),
            (Self::Convert(conversion), input) => conversion.apply(input),
        }
    }
}

/// Clamping compares whole parts, so 5.5 passes a maximum of 5.
fn truncated(number: &Datum) -> Result<i64, String> {
    match number {
        Datum::Int(number) => Ok(*number),
        Datum::Float(number) => Ok(*number as i64),
        other => Err(wrong_type("a number", other)),
    }
}

pub(super) struct Match {
    cases: Vec<(Pattern, Datum)>,
    fallback: Datum,
    falls_back_to_input: bool,
}

enum Pattern {
    Literal(String),
    Regexp(Arc<Regexp>),
    /// Passes validation, and fails when it is reached.
    Untyped,
}

impl Match {
    fn compile(written: schema::Match) -> Result<Self, InvalidInput> {
        let read = |value: Option<_>| Datum::read(&value.unwrap_or_default(), Numbers::Doubles);
        let cases = each("patterns", written.patterns, |case| {
            let pattern = match case.r#type.as_deref().unwrap_or_default() {
                "literal" => Pattern::Literal(required("literal", case.literal)?),
                "regexp" => Pattern::Regexp(regexp("regexp", &required("regexp", case.regexp)?)?),
                "" => required("literal", case.literal).map(|_| Pattern::Untyped)?,
                _ => return Err(InvalidInput::new("type", "expected `literal` or `regexp`")),
            };
            Ok((pattern, read(case.result)))
        })?;
        required("patterns", cases.first())?;
        let falls_back_to_input = written.fallback_to.as_deref() == Some("Input");
        Ok(Self { cases, fallback: read(written.fallback_value), falls_back_to_input })
    }

    fn apply(&self, input: Datum) -> Result<Datum, String> {
        let Datum::Text(text) = &input else { return Err(wrong_type("a string", &input)) };
        for (index, (pattern, result)) in self.cases.iter().enumerate() {
            let matches = match pattern {
                Pattern::Literal(literal) => literal.as_bytes() == text,
                Pattern::Regexp(regexp) => regexp.is_match(&go::strings::lossy(text)),
                Pattern::Untyped => return Err(format!("match.patterns[{index}] needs `type: literal`")),
            };
            if matches {
                return Ok(result.clone());
            }
        }
        match (self.falls_back_to_input, &self.fallback) {
            (false, fallback) => Ok(fallback.clone()),
            (true, Datum::Nil) => Ok(input),
            (true, _) => Err("`fallbackValue` and `fallbackTo: Input` exclude each other".into()),
        }
    }
}
