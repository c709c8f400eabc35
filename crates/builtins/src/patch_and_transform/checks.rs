//! Readiness checks.

use plumb_object::fieldpath::FieldPath;
use serde::Deserialize;
use serde_json::Value;

use super::patch::{Deferred, path};
use super::schema;
use crate::input::InvalidInput;
use crate::raw::{choice, non_empty, required};

pub(super) enum Check {
    Always,
    Field { written: String, path: Deferred<FieldPath>, wanted: Wanted },
    Condition(Deferred<(String, String)>),
}

pub(super) enum Wanted {
    Anything,
    Text(String),
    Integer,
    Bool(bool),
}

/// Whether all checks pass or, if there are none, whether the `Ready` condition is True.
pub(super) fn is_ready(checks: &[Check], object: &Value) -> Result<bool, String> {
    if checks.is_empty() {
        return Ok(condition_status(object, plumb_status::types::READY) == Some("True"));
    }
    for (index, check) in checks.iter().enumerate() {
        if !check.passes(object).map_err(|why| format!("cannot run readiness check at index {index}: {why}"))? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A condition's status, which is Unknown if the object has a status without that condition.
fn condition_status<'a>(object: &'a Value, r#type: &str) -> Option<&'a str> {
    let mut conditions = object.get("status")?["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == r#type).map_or(Some("Unknown"), |found| found["status"].as_str())
}

impl Check {
    pub(super) fn compile(written: schema::ReadinessCheck) -> Result<Self, InvalidInput> {
        #[derive(Deserialize)]
        enum Type {
            None,
            NonEmpty,
            MatchString,
            MatchInteger,
            MatchTrue,
            MatchFalse,
            MatchCondition,
        }
        let wanted = match choice("type", written.r#type)? {
            Type::None => return Ok(Self::Always),
            Type::MatchCondition => return Self::condition(written.match_condition),
            Type::NonEmpty => Wanted::Anything,
            Type::MatchString => Wanted::Text(required("matchString", written.match_string)?),
            Type::MatchInteger => required("matchInteger", written.match_integer).map(|_| Wanted::Integer)?,
            Type::MatchTrue => Wanted::Bool(true),
            Type::MatchFalse => Wanted::Bool(false),
        };
        let written = required("fieldPath", written.field_path)?;
        Ok(Self::Field { path: path("fieldPath", &written), written, wanted })
    }

    fn condition(written: Option<schema::MatchCondition>) -> Result<Self, InvalidInput> {
        let Some(written) = written else { return Ok(Self::Condition(Err(InvalidInput::missing("matchCondition")))) };
        let r#type = non_empty("matchCondition.type", written.r#type)?;
        Ok(Self::Condition(Ok((r#type, non_empty("matchCondition.status", written.status)?))))
    }

    fn passes(&self, object: &Value) -> Result<bool, String> {
        match self {
            Self::Always => Ok(true),
            Self::Condition(wanted) => {
                let (r#type, status) = wanted.as_ref().map_err(InvalidInput::to_string)?;
                Ok(condition_status(object, r#type) == Some(status))
            }
            Self::Field { written, path, wanted } => {
                let path = path.as_ref().map_err(InvalidInput::to_string)?;
                match path.get(object) {
                    Ok(value) => wanted.matches(value).map_err(|expected| format!("{written}: not a {expected}")),
                    Err(error) if error.is_not_found() => Ok(false),
                    Err(error) => Err(error.to_string()),
                }
            }
        }
    }
}

impl Wanted {
    /// The error is the type that the value should have had.
    fn matches(&self, value: &Value) -> Result<bool, &'static str> {
        match self {
            Self::Anything => Ok(true),
            Self::Text(wanted) => value.as_str().map(|text| text == wanted).ok_or("string"),
            Self::Bool(wanted) => value.as_bool().map(|flag| flag == *wanted).ok_or("bool"),
            // The real function insists on an integer, and sees every observed number as a double.
            Self::Integer => Err("(int64) number"),
        }
    }
}
