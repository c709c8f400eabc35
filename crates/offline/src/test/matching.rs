//! Whether an object has the fields and conditions that a test expects.

use plumb_api::wording::count;
use plumb_engine::secret_data;
use plumb_object::ObjectExt;
use plumb_object::diff::same_number;
use plumb_object::fieldpath::{FieldPath, Segment};
use plumb_object::redact::masked;
use plumb_schema::Violation;
use plumb_status::Condition;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Diagnostic;
use crate::text::nearest;

/// The expected fields that an object lacks, or has with another value.
pub(super) fn fields(expected: &Value, object: &Value) -> Vec<Violation> {
    let object = with_string_data(object);
    let mut matcher = Matcher { shown: &masked(&object), path: Vec::new(), found: Vec::new() };
    matcher.compare(expected, &object);
    matcher.found
}

/// Adds `stringData` to a Secret, so that a test can say what it holds without encoding it.
fn with_string_data(object: &Value) -> Value {
    let mut object = object.clone();
    if object.kind() == "Secret" && object["stringData"].is_null() {
        let decoded =
            secret_data(&object).into_iter().map(|(key, data)| (key, String::from_utf8_lossy(&data).into_owned()));
        object["stringData"] = decoded.collect();
    }
    object
}

struct Matcher<'a> {
    /// The object, as messages may quote it.
    shown: &'a Value,
    path: Vec<Segment>,
    found: Vec<Violation>,
}

impl Matcher<'_> {
    fn compare(&mut self, expected: &Value, actual: &Value) {
        match (expected, actual) {
            (Value::Object(expected), Value::Object(present)) => {
                for (name, field) in expected {
                    self.path.push(Segment::Field(name.clone()));
                    match present.get(name) {
                        None if !field.is_null() => self.absent(name, present.keys().map(String::as_str)),
                        found => self.compare(field, found.unwrap_or(&Value::Null)),
                    }
                    self.path.pop();
                }
            }
            (Value::Array(expected), Value::Array(present)) if expected.len() == present.len() => {
                for (index, (item, present)) in expected.iter().zip(present).enumerate() {
                    self.path.push(Segment::Index(index));
                    self.compare(item, present);
                    self.path.pop();
                }
            }
            (Value::Array(expected), Value::Array(_)) => self.differs(&count(expected.len(), "item")),
            _ if expected == actual || same_number(expected, actual) => {}
            (Value::Null, _) => self.differs("nothing"),
            _ => self.differs(&expected.to_string()),
        }
    }

    fn absent<'a>(&mut self, name: &str, present: impl Iterator<Item = &'a str>) {
        let help = nearest(name, present).map(|nearest| format!("it has `{nearest}`"));
        self.found.push(Violation::error(&self.path, "there is no such field").help(help));
    }

    fn differs(&mut self, expected: &str) {
        let path: FieldPath = self.path.iter().cloned().collect();
        let found = if self.path.is_empty() { Some(self.shown) } else { path.find(self.shown) };
        let problem = format!("expected {expected}, found {}", found.unwrap_or(&Value::Null));
        self.found.push(Violation::error(&self.path, problem));
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expected {
    status: Option<Value>,
    reason: Option<String>,
    message: Option<String>,
    current: Option<bool>,
}

/// Checks one condition. As with `kubectl wait`, it must be about the present generation unless the test says otherwise.
pub(super) fn condition(r#type: &str, expected: &Value, object: &Value) -> Result<(), Diagnostic> {
    let mismatch = |problem: String| Diagnostic::error(format!("{type} {problem}")).detail(conditions_of(object));
    let found = match (Condition::of(object, r#type), expected) {
        (None, Value::Null) => return Ok(()),
        (None, _) => return Err(mismatch("is absent".into())),
        (Some(_), Value::Null) => return Err(mismatch("should be absent".into())),
        (Some(found), _) => found,
    };
    let expected = if expected.is_object() { expected } else { &json!({"status": expected}) };
    let Expected { status, reason, message, current } =
        plumb_api::decode(expected).map_err(|error| Diagnostic::error(error.to_string()))?;
    let actual = format!("{:?}", found.status);
    let is_current = found.observed_generation.is_none() || found.observed_generation == object.generation();
    if let Some(status) = status.map(|status| status_name(&status)).filter(|status| *status != actual) {
        Err(mismatch(format!("should be {status}, and is {actual}")))
    } else if let Some(reason) = reason.filter(|reason| *reason != found.reason) {
        Err(mismatch(format!("should have the reason {reason}, and has {}", found.reason)))
    } else if let Some(part) = message.filter(|part| !found.message.contains(part)) {
        Err(mismatch(format!("should have {part:?} in its message")))
    } else if is_current == current.unwrap_or(true) {
        Ok(())
    } else if is_current {
        Err(mismatch("should be about an older generation".into()))
    } else {
        let help = "give the children that changed a status or, if that is right, add `current: false`";
        Err(mismatch(format!("is {actual} for an older generation, so `kubectl wait` would go on waiting")).help(help))
    }
}

/// YAML reads a bare `True` as a boolean.
fn status_name(status: &Value) -> String {
    match status {
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::String(name) => name.clone(),
        other => other.to_string(),
    }
}

/// All conditions, because the cause of one is usually in another.
pub(super) fn conditions_of(object: &Value) -> String {
    let line = |Condition { r#type, status, reason, message, .. }| {
        format!("{type}={status:?} ({reason}) {message}").trim_end().to_owned()
    };
    let lines: Vec<String> = Condition::all_of(object).into_iter().map(line).collect();
    if lines.is_empty() { "it has no conditions".into() } else { lines.join("\n") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mismatches(expected: Value, object: &Value) -> Vec<String> {
        fields(&expected, object).iter().map(Violation::to_string).collect()
    }

    #[test]
    fn objects_match_in_part_and_lists_in_full() {
        let object = json!({"a": {"b": 1, "c": 2}, "list": [{"x": 1, "y": 2}]});
        assert_eq!(mismatches(json!({"a": {"b": 1.0, "z": null}, "list": [{"x": 1}]}), &object), [""; 0]);
        let expected = [
            r#"a.b: expected "1", found 1"#,
            "a.c: expected nothing, found 2",
            "a.d: there is no such field",
            r#"list: expected 0 items, found [{"x":1,"y":2}]"#,
        ];
        assert_eq!(mismatches(json!({"a": {"b": "1", "c": null, "d": {}}, "list": []}), &object), expected);
    }

    #[test]
    fn a_secret_is_matched_in_plain_text_and_never_quoted() {
        let secret = json!({"kind": "Secret", "data": {"pin": "NDcxMQ=="}});
        assert_eq!(mismatches(json!({"stringData": {"pin": "4711"}}), &secret), [""; 0]);
        let said = mismatches(json!({"stringData": {"pin": "0"}, "data": null}), &secret).concat();
        assert!(said.contains("(hidden") && !said.contains("4711") && !said.contains("NDcxMQ"), "{said}");
    }

    #[test]
    fn a_verdict_on_an_older_generation_passes_only_on_request() {
        let ready = json!({"type": "Ready", "status": "True", "reason": "Available", "observedGeneration": 1});
        let object = json!({"metadata": {"generation": 2}, "status": {"conditions": [ready]}});
        assert!(condition("Ready", &json!(true), &object).unwrap_err().message.contains("older generation"));
        assert_eq!(condition("Ready", &json!({"status": "True", "current": false}), &object), Ok(()));
        assert!(condition("Ready", &json!({"staus": "True"}), &object).unwrap_err().message.contains("staus"));
    }
}
