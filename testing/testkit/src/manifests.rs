//! Small manifests from which tests build theirs.

use serde_json::{Value, json};

use crate::TestFunction;

/// Layers JSON objects.
pub trait With {
    /// Merges `more` into this: objects key by key, and anything else by replacing it.
    #[must_use]
    fn with(self, more: Value) -> Value;

    /// Sets `metadata.name`.
    #[must_use]
    fn named(self, name: &str) -> Value
    where
        Self: Sized,
    {
        self.with(json!({"metadata": {"name": name}}))
    }
}

impl With for Value {
    fn with(mut self, more: Value) -> Value {
        match more {
            Value::Object(entries) if self.is_object() => {
                for (key, value) in entries {
                    self[&key] = self[&key].take().with(value);
                }
                self
            }
            other => other,
        }
    }
}

/// An object with nothing but a type and a name.
pub fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

/// A nameless stand-in for a managed resource. No controller runs for it, and its size may not be negative.
pub fn widget(size: impl Into<Value>) -> Value {
    json!({"apiVersion": "parts.example.org/v1", "kind": "Widget", "spec": {"size": size.into()}})
}

/// A nameless ConfigMap with the one key `value`.
pub fn config_map(value: impl Into<Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"value": value.into()}})
}

/// A nameless Secret with the one key `value`.
pub fn secret(value: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"value": value}})
}

/// A pipeline step that calls a function. [`World::composition`](crate::World::composition) names it.
pub fn step(function: &TestFunction) -> Value {
    json!({"functionRef": {"name": function.name}})
}

/// A step whose input has the one field `word`.
pub fn step_saying(function: &TestFunction, word: &str) -> Value {
    step(function).with(json!({"input": {"apiVersion": "example.org/v1", "kind": "Input", "word": word}}))
}

/// A served version of an XRD, whose spec and status both have an integer `size`, a string `text` and an open `extra`.
pub fn version(name: &str, referenceable: bool) -> Value {
    let fields = json!({"type": "object", "properties": {
        "size": {"type": "integer"}, "text": {"type": "string"}, "extra": open_schema(),
    }});
    let schema = json!({"type": "object", "properties": {"spec": fields, "status": fields}});
    json!({"name": name, "served": true, "referenceable": referenceable, "schema": {"openAPIV3Schema": schema}})
}

/// The CRD of a kind like [`widget`]'s.
pub fn part_crd(group: &str, kind: &str) -> Value {
    let spec = open_schema().with(json!({"properties": {"size": {"type": "integer", "minimum": 0}}}));
    let schema = json!({"type": "object", "properties": {"spec": spec, "status": open_schema()}});
    crd(&format!("{}.{group}", plural(kind))).with(json!({"spec": {
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural(kind)},
        "versions": [{
            "name": "v1", "served": true, "storage": true,
            "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema},
        }],
    }}))
}

/// A handle to a CRD.
pub fn crd(name: &str) -> Value {
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", name)
}

pub(crate) fn annotated(manifest: Value, key: &str, value: &str) -> Value {
    manifest.with(json!({"metadata": {"annotations": {key: value}}}))
}

pub(crate) fn plural(kind: &str) -> String {
    format!("{}s", kind.to_lowercase())
}

fn open_schema() -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
