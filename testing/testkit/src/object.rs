//! Reading Kubernetes objects as a user's tools would. It shares no code with the engine, which it is used to judge.

use serde_json::Value;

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
