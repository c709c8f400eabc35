//! The fields and columns that every composite or claim has, whatever its XRD declares.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{DeletePolicy, Scope, Xrd};
use crate::UpdatePolicy;
use crate::crd::Column;

type Fields = Map<String, Value>;

const COMPOSITE_CATEGORY: &str = "composite";
const CLAIM_CATEGORY: &str = "claim";

/// Whether a category is that of all composites or of all claims.
pub fn is_composing_category(category: &str) -> bool {
    [COMPOSITE_CATEGORY, CLAIM_CATEGORY].contains(&category)
}

pub(super) struct Machinery {
    pub(super) category: &'static str,
    pub(super) spec: Fields,
    pub(super) status: Fields,
    pub(super) columns: Vec<Column>,
}

impl Machinery {
    pub(super) fn of_composite(xrd: &Xrd) -> Self {
        let legacy = xrd.scope() == Scope::LegacyCluster;
        let optional: &[_] = if xrd.scope() == Scope::Namespaced { &["name"] } else { &["name", "namespace"] };
        let mut spec = selection(xrd.spec.default_composition_update_policy);
        let resource = strings(&["apiVersion", "kind"], optional);
        spec.insert(
            "resourceRefs".into(),
            json!({"type": "array", "items": resource, "x-kubernetes-list-type": "atomic"}),
        );
        if legacy {
            spec.insert("claimRef".into(), strings(&["apiVersion", "kind", "namespace", "name"], &[]));
            spec.insert("writeConnectionSecretToRef".into(), strings(&["name", "namespace"], &[]));
        } else {
            let description = "Which Composition builds this composite, and what it has built.";
            spec = fields([("crossplane", json!({"type": "object", "description": description, "properties": spec}))]);
        }
        let home = if legacy { ".spec" } else { ".spec.crossplane" };
        let columns = vec![
            Column::text("COMPOSITION", format!("{home}.compositionRef.name")),
            Column::text("COMPOSITIONREVISION", format!("{home}.compositionRevisionRef.name")).wide(),
        ];
        Self { category: COMPOSITE_CATEGORY, spec, status: status(legacy), columns }
    }

    pub(super) fn of_claim(xrd: &Xrd) -> Self {
        let policies = [DeletePolicy::Background, DeletePolicy::Foreground];
        let mut spec = selection(None);
        spec.extend(fields([
            ("compositeDeletePolicy", choice(policies, xrd.spec.default_composite_delete_policy)),
            ("resourceRef", strings(&["apiVersion", "kind", "name"], &[])),
            ("writeConnectionSecretToRef", strings(&["name"], &[])),
        ]));
        let columns = vec![Column::text("CONNECTION-SECRET", ".spec.writeConnectionSecretToRef.name")];
        Self { category: CLAIM_CATEGORY, spec, status: status(true), columns }
    }
}

/// The fields that choose a Composition and its revision.
fn selection(default_policy: Option<UpdatePolicy>) -> Fields {
    let labels = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let selector = json!({"type": "object", "required": ["matchLabels"], "properties": {"matchLabels": labels}});
    fields([
        ("compositionRef", strings(&["name"], &[])),
        ("compositionSelector", selector.clone()),
        ("compositionRevisionRef", strings(&["name"], &[])),
        ("compositionRevisionSelector", selector),
        ("compositionUpdatePolicy", choice([UpdatePolicy::Automatic, UpdatePolicy::Manual], default_policy)),
    ])
}

fn status(legacy: bool) -> Fields {
    let time = json!({"type": "string", "format": "date-time"});
    let mut condition = strings(&["lastTransitionTime", "reason", "status", "type"], &["message"]);
    condition["properties"]["lastTransitionTime"] = time.clone();
    condition["properties"]["observedGeneration"] = json!({"type": "integer", "format": "int64"});
    let conditions = json!({
        "description": "What is known about the object.",
        "type": "array",
        "items": condition,
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
    });
    let mut status = fields([("conditions", conditions)]);
    if legacy {
        status.extend(fields([
            ("connectionDetails", json!({"type": "object", "properties": {"lastPublishedTime": time}})),
            (
                "claimConditionTypes",
                json!({"type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set"}),
            ),
        ]));
    }
    status
}

/// The schema of `status.plumbline`. It is atomic, so that it takes one line of `managedFields` however large it is.
pub(super) fn record_schema() -> Value {
    json!({
        "description": "A copy of the references and choices that Plumbline keeps in the spec, which outlasts kubectl replace.",
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": true,
        "x-kubernetes-map-type": "atomic",
    })
}

/// An object whose fields are all strings.
fn strings(required: &[&str], optional: &[&str]) -> Value {
    let properties = fields(required.iter().chain(optional).map(|name| (*name, json!({"type": "string"}))));
    json!({"type": "object", "required": required, "properties": properties})
}

fn choice<T: Serialize>(values: [T; 2], default: Option<T>) -> Value {
    let mut schema = json!({"type": "string", "enum": values});
    if let Some(default) = default {
        schema["default"] = json!(default);
    }
    schema
}

fn fields<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Fields {
    entries.into_iter().map(|(name, schema)| (name.to_owned(), schema)).collect()
}
