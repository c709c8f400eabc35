//! Values that only applying can tell: UIDs, what is random, and what new resources will report.

use std::sync::atomic::{AtomicUsize, Ordering};

use plumb_object::diff::between;
use plumb_object::merge_patch;
use serde_json::{Value, json};

pub(crate) const UNKNOWN: &str = "(known after apply)";
/// How a made-up UID begins. It has the form of a real one, since names and labels are made from it.
const UNKNOWN_UID: &str = "00000000-0000-4000-8000-";
/// How far down a status is made up. Providers nest theirs far less.
const MAX_DEPTH: usize = 6;

/// A new object with what the server would give it. Its UID differs from all others, and says that it is made up.
pub(crate) fn with_unknown_identity(mut object: Value) -> Value {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let uid = format!("{UNKNOWN_UID}{:012}", COUNT.fetch_add(1, Ordering::Relaxed));
    merge_patch::apply(&mut object, &json!({"metadata": {"uid": uid, "generation": 1}}));
    object
}

/// The status of a new object that has become ready, with something in every field that its schema lists.
pub(crate) fn reported_status(schema: &Value) -> Value {
    let mut status = placeholder(&schema["properties"]["status"], MAX_DEPTH).unwrap_or_default();
    let conditions = ["Ready", "Synced"].map(|r#type| json!({"type": r#type, "status": "True", "reason": UNKNOWN}));
    merge_patch::apply(&mut status, &json!({"conditions": conditions, "observedGeneration": null}));
    status
}

fn placeholder(schema: &Value, depth: usize) -> Option<Value> {
    match schema["type"].as_str()? {
        "string" => Some(UNKNOWN.into()),
        "integer" | "number" => Some(1.into()),
        "object" => {
            let (fields, depth) = (schema["properties"].as_object()?, depth.checked_sub(1)?);
            Some(fields.iter().filter_map(|(name, field)| Some((name, placeholder(field, depth)?))).collect())
        }
        _ => None,
    }
}

/// Marks each field of `object` in which two simulations of its manifest differ.
pub(crate) fn mark_differences(object: &mut Value, manifest: &Value, otherwise: &Value) {
    for change in between(Some(manifest), Some(otherwise)) {
        // It fails only where the two differ in shape, and the field above has then been marked.
        drop(change.path.set(object, UNKNOWN.into()));
    }
}

/// A text that was built around an unknown is itself unknown.
pub(crate) fn is_unknown(text: &str) -> bool {
    text.contains(UNKNOWN) || text.contains(UNKNOWN_UID)
}

/// Spells all that is unknown in one way.
pub(crate) fn normalise_unknowns(value: &mut Value) {
    match value {
        Value::String(text) if is_unknown(text) => UNKNOWN.clone_into(text),
        Value::Array(items) => items.iter_mut().for_each(normalise_unknowns),
        Value::Object(fields) => fields.values_mut().for_each(normalise_unknowns),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_made_up_status_is_ready_and_has_each_plain_field() {
        let typed = |r#type| json!({"type": r#type});
        let at_provider = json!({"type": "object", "properties": {"arn": typed("string"), "tags": typed("array")}});
        let fields =
            json!({"atProvider": at_provider, "port": typed("integer"), "observedGeneration": typed("integer")});
        let mut status = reported_status(&json!({"properties": {"status": {"type": "object", "properties": fields}}}));
        assert_eq!(status["conditions"].take()[0]["status"], "True");
        assert_eq!(status, json!({"atProvider": {"arn": UNKNOWN}, "port": 1, "conditions": null}));
    }

    #[test]
    fn fields_that_differ_or_come_later_are_marked_and_the_servers_own_stay() {
        let (now, later) = (json!({"a": 1, "b": "x"}), json!({"a": 1, "b": "y", "c": {"d": 2}}));
        let mut object = json!({"a": 1, "b": "x", "default": true});
        mark_differences(&mut object, &now, &later);
        assert_eq!(object, json!({"a": 1, "b": UNKNOWN, "c": {"d": UNKNOWN}, "default": true}));
    }
}
