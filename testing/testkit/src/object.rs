//! Reading Kubernetes objects as a user's tools would. It shares no code with the engine, which it is used to judge.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;

/// Questions about a Kubernetes object. What is absent reads as empty.
pub trait Object {
    /// `metadata.name`.
    fn name(&self) -> &str;
    /// `metadata.uid`.
    fn uid(&self) -> &str;
    /// `metadata.generation`.
    fn generation(&self) -> i64;
    /// Whether deletion has begun.
    fn is_deleting(&self) -> bool;
    /// `status.conditions`.
    fn conditions(&self) -> &[Value];

    /// The condition of one type, or null.
    fn condition(&self, kind: &str) -> &Value {
        self.conditions().iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
    }

    /// A condition's reason.
    fn reason(&self, kind: &str) -> &str {
        text(&self.condition(kind)["reason"])
    }

    /// A condition's message.
    fn message(&self, kind: &str) -> &str {
        text(&self.condition(kind)["message"])
    }

    /// Whether a condition has this status for the current generation, which is what `kubectl wait` asks.
    fn states(&self, kind: &str, status: &str) -> bool {
        let condition = self.condition(kind);
        condition["status"] == status && condition["observedGeneration"] == self.generation()
    }

    /// Whether a condition is True for the current generation.
    fn holds(&self, kind: &str) -> bool {
        self.states(kind, "True")
    }

    /// Whether a condition is False for the current generation.
    fn fails(&self, kind: &str) -> bool {
        self.states(kind, "False")
    }
}

impl Object for Value {
    fn name(&self) -> &str {
        text(&self["metadata"]["name"])
    }

    fn uid(&self) -> &str {
        text(&self["metadata"]["uid"])
    }

    fn generation(&self) -> i64 {
        self["metadata"]["generation"].as_i64().unwrap_or_default()
    }

    fn is_deleting(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    fn conditions(&self) -> &[Value] {
        items(&self["status"]["conditions"])
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Parses what the API server has sent. That may nest more deeply than the parser follows, so it goes level by level.
pub(crate) fn parse(json: &[u8]) -> Option<Value> {
    let part = |raw: &RawValue| parse(raw.get().as_bytes());
    if let Ok(value) = serde_json::from_slice(json) {
        Some(value)
    } else if let Ok(fields) = serde_json::from_slice::<BTreeMap<String, &RawValue>>(json) {
        fields.into_iter().map(|(name, field)| Some((name, part(field)?))).collect()
    } else {
        serde_json::from_slice::<Vec<&RawValue>>(json).ok()?.into_iter().map(part).collect()
    }
}
