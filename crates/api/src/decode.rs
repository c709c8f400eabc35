//! From JSON to typed resources, with errors that name the field.

use std::borrow::Cow;
use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment as Step;

use plumb_object::fieldpath::{FieldPath, Segment};

/// Each null that the type refuses costs another attempt.
const MAX_NULLS: usize = 100;

/// A value does not have the shape of its type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct DecodeError {
    /// The field at fault. For a missing field, its parent.
    pub field: FieldPath,
    /// What is wrong with it.
    pub problem: String,
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.field.segments().is_empty() {
            write!(f, "{}: ", self.field)?;
        }
        f.write_str(&self.problem)
    }
}

/// Reads a value as a `T`. As in the API server, a field set to `null` counts as absent unless it may be null.
pub fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, DecodeError> {
    let mut value = Cow::Borrowed(value);
    let mut nulls = 0;
    loop {
        let error = match serde_path_to_error::deserialize(value.as_ref()) {
            Ok(decoded) => return Ok(decoded),
            Err(error) => error,
        };
        let field: FieldPath = error.path().iter().map_while(segment).collect();
        let found = if field.segments().is_empty() { Some(value.as_ref()) } else { field.find(&value) };
        let null_field = found == Some(&Value::Null) && matches!(field.segments().last(), Some(Segment::Field(_)));
        let problem = reword(&error.inner().to_string(), found);
        nulls += 1;
        if !null_field || nulls > MAX_NULLS || field.remove(value.to_mut()).is_err() {
            return Err(DecodeError { field, problem });
        }
    }
}

fn segment(step: &Step) -> Option<Segment> {
    match step {
        Step::Seq { index } => Some(Segment::Index(*index)),
        Step::Map { key } | Step::Enum { variant: key } => Some(Segment::Field(key.clone())),
        Step::Unknown => None,
    }
}

/// Serde speaks of Rust's types, which mean nothing to the author of a manifest.
fn reword(message: &str, found: Option<&Value>) -> String {
    if let Some(missing) = message.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`')) {
        return missing_field(missing, found.unwrap_or(&Value::Null));
    }
    let wrong_type = message.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected "));
    let (Some((_, expected)), Some(found)) = (wrong_type, found) else {
        return message.replacen("unknown variant", "unknown value", 1).replace(char::is_control, " ");
    };
    let expected = match expected {
        "a sequence" => "a list",
        "i32" | "i64" | "u32" | "u64" | "usize" => "an integer",
        "f64" => "a number",
        "string or map" => "a string",
        other if other == "a map" || other.starts_with("struct ") => "an object",
        other => other,
    };
    mismatch(expected, found)
}

/// Says that a field is missing from an object, and which of its fields looks like a misspelling.
pub(crate) fn missing_field(name: &str, object: &Value) -> String {
    let resembles = |key: &&String| strsim::osa_distance(&key.to_lowercase(), &name.to_lowercase()) <= 1;
    match object.as_object().and_then(|fields| fields.keys().filter(|key| *key != name).find(resembles)) {
        Some(typo) => format!("missing field `{name}`; is `{}` a misspelling of it?", typo.escape_debug()),
        None => format!("missing field `{name}`"),
    }
}

/// Names the type that was found, not the value, which may be a secret.
pub(crate) fn mismatch(expected: &str, found: &Value) -> String {
    let needs_quotes = expected == "a string" && (found.is_boolean() || found.is_number());
    let found = match found {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    };
    format!("expected {expected}, found {found}{}", if needs_quotes { "; put it in quotes" } else { "" })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::composition::PipelineStep;
    use plumb_object::Metadata;

    #[test]
    fn errors_name_the_field_in_the_authors_terms() {
        let problem = |step| decode::<Vec<PipelineStep>>(&json!([step])).unwrap_err().to_string();
        assert_eq!(problem(json!({"functionRef": "f"})), "[0].functionRef: expected an object, found a string");
        assert_eq!(problem(json!({"step": 1})), "[0].step: expected a string, found a number; put it in quotes");
        assert_eq!(problem(json!({"step": null})), "[0]: missing field `step`");
        assert_eq!(
            problem(json!({"step": "a", "functionref": {}})),
            "[0]: missing field `functionRef`; is `functionref` a misspelling of it?"
        );
    }

    #[test]
    fn null_counts_as_absent() {
        let metadata: Metadata = decode(&json!({"name": "a", "labels": null, "finalizers": null})).unwrap();
        assert_eq!(metadata, Metadata { name: "a".into(), ..Metadata::default() });
        assert!(decode::<Metadata>(&json!({"finalizers": [null]})).is_err());
    }
}
