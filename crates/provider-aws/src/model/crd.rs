//! The CRD of a kind: ACK's fields, and those that the status contract adds.

use std::collections::BTreeMap;

use plumb_api::crd::{self, Column};
use plumb_status::types::READY;
use plumb_status::{Condition, Dialect};
use serde_json::{Value, json};

use super::shape::{Shape, object_schema};
use super::{Field, Kind, RECOVERY, Reference, Referent, VERSION};

/// The group of the kinds that belong to no service, and the end of every other.
pub(crate) const CORE_GROUP: &str = "services.k8s.aws";

/// The parts in which these CRDs differ.
pub(crate) struct Definition<'a> {
    pub(crate) group: &'a str,
    pub(crate) kind: &'a str,
    pub(crate) plural: &'a str,
    pub(crate) description: &'a str,
    pub(crate) namespaced: bool,
    pub(crate) spec: Value,
    /// The status's schema without the conditions, or `None` for a kind that nothing reconciles.
    pub(crate) status: Option<Value>,
    pub(crate) columns: &'a [Column],
}

impl Definition<'_> {
    pub(crate) fn build(self) -> Value {
        let standard = [
            Column::condition("READY", READY),
            Column::condition("SYNCED", Dialect::ACK.synced),
            Column::reason("REASON", Dialect::ACK.synced),
        ];
        let standard = standard.iter().filter(|_| self.status.is_some());
        let columns: Vec<_> = standard.chain(self.columns).cloned().chain([Column::age()]).collect();
        let mut schema = object_schema([
            ("apiVersion", described(String::schema(), "The group and version of this object's schema.")),
            ("kind", described(String::schema(), "The kind of this object.")),
            ("metadata", json!({"type": "object"})),
            ("spec", described(self.spec, "What is asked for.")),
            ("status", self.status.map_or(json!({"type": "object"}), reconciled)),
        ]);
        schema["description"] = self.description.into();
        json!({
            "apiVersion": crd::API_VERSION,
            "kind": crd::KIND,
            "metadata": {"name": format!("{}.{}", self.plural, self.group)},
            "spec": {
                "group": self.group,
                "names": {
                    "kind": self.kind,
                    "listKind": format!("{}List", self.kind),
                    "plural": self.plural,
                    "singular": self.kind.to_lowercase(),
                    "categories": ["aws"],
                },
                "scope": if self.namespaced { "Namespaced" } else { "Cluster" },
                "versions": [{
                    "name": VERSION,
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": schema},
                }],
            },
        })
    }
}

impl Kind {
    pub(crate) fn crd(&self) -> Value {
        let mut spec = schema_of(&self.spec);
        if let Some(tags) = self.tags {
            spec["properties"][tags.field()] =
                described(tags.schema(), "Its tags. Default tags are added in AWS only.");
        }
        for reference in &self.references {
            *reference.at.split('.').fold(&mut spec, |parent, name| &mut parent["properties"][name]) =
                reference.schema();
        }
        let mut status = schema_of(&self.status);
        let metadata =
            object_schema(["arn", "ownerAccountID", "partition", "region"].map(|name| (name, String::schema())));
        status["properties"]["ackResourceMetadata"] = described(metadata, "Which resource this is, and where.");
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        status["properties"][RECOVERY] =
            described(anything.clone(), "A copy of what kubectl replace would wipe, from which it is put back.");
        if self.spec.iter().any(|field| field.remembered) {
            status["properties"]["createdWith"] =
                described(anything, "The first values of fields that AWS does not report.");
        }
        let group = &self.group();
        let Self { name: kind, plural, description, columns, .. } = self;
        Definition { group, kind, plural, description, namespaced: true, spec, status: Some(status), columns }.build()
    }
}

impl Reference {
    fn schema(&self) -> Value {
        let named = object_schema([("name", String::schema()), ("namespace", String::schema())]);
        let (one, source) = match self.referent {
            Referent::Resource { service, kind, .. } => {
                (object_schema([("from", named)]), format!("a {kind} of {service}.{CORE_GROUP}"))
            }
            Referent::Secret => {
                let mut keyed = object_schema([("key", String::schema()), ("name", String::schema())]);
                keyed["required"] = json!(["key", "name"]);
                (keyed, "a key of a Secret in this namespace".to_owned())
            }
        };
        let schema = if self.is_list() { json!({"type": "array", "items": one}) } else { one };
        described(schema, &format!("Takes {} from {source}.", self.fills))
    }
}

fn schema_of(fields: &[Field]) -> Value {
    let properties: BTreeMap<_, _> = fields.iter().map(|field| (&field.name, &field.schema)).collect();
    let mut schema = json!({"type": "object", "properties": properties});
    let required: Vec<_> = fields.iter().filter(|field| field.required).map(|field| &field.name).collect();
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    schema
}

fn reconciled(mut status: Value) -> Value {
    let mut condition = crd::schema_of::<Condition>();
    // Conditions that ACK has left behind lack the rest.
    condition["required"] = json!(["status", "type"]);
    status["properties"]["conditions"] = json!({
        "description": "How it stands.",
        "type": "array",
        "items": condition,
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
    });
    crd::default_observed_generation(&mut status);
    described(status, "What was last observed.")
}

fn described(mut schema: Value, description: &str) -> Value {
    schema["description"] = description.into();
    schema
}
