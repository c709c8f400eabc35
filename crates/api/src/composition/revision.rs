//! Snapshots of a Composition, and the hash that tells when a new one is due.

use std::collections::BTreeMap;

use plumb_object::{Kind, Metadata, OwnerReference, TypeRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Composition, CompositionSpec, CompositionStatus, Mode, PipelineStep};
use crate::crd::immutable;
use crate::names::label;
use crate::yaml;

/// The longest value that a label can have.
const LABEL_DIGITS: usize = 63;
const NAME_DIGITS: usize = 7;

/// A numbered snapshot of a Composition. One is made for each change; composites run these, not the Composition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CompositionRevision {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// The Composition's spec as it was.
    pub spec: CompositionRevisionSpec,
    /// Whether the revision can be used.
    #[serde(default)]
    pub status: CompositionStatus,
}

impl Kind for CompositionRevision {
    const API_VERSION: &str = "apiextensions.crossplane.io/v1";
    const KIND: &str = "CompositionRevision";
    const PLURAL: &str = "compositionrevisions";
}

/// A Composition's spec, with a number.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CompositionRevisionSpec {
    /// The kind of composite that is built. It cannot be changed.
    #[schemars(extend("x-kubernetes-validations" = [immutable()]))]
    pub composite_type_ref: TypeRef,
    /// How the composite is built. Pipeline is the only way.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = "Pipeline"))]
    pub mode: Option<Mode>,
    /// The functions to run, in order. Each receives what the one before it desired.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["step"]))]
    pub pipeline: Vec<PipelineStep>,
    /// The namespace for the connection Secrets of LegacyCluster composites that name no Secret themselves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write_connection_secrets_to_namespace: Option<String>,
    /// The highest number is the newest. A revision gets a new one when its Composition is reverted to it.
    pub revision: i64,
}

/// A CompositionRevision's number, which can be read without parsing its pipeline.
#[derive(Debug, Deserialize)]
pub struct RevisionNumber {
    spec: NumberedSpec,
}

#[derive(Debug, Deserialize)]
struct NumberedSpec {
    revision: i64,
}

impl RevisionNumber {
    /// The number.
    pub fn get(&self) -> i64 {
        self.spec.revision
    }
}

impl Composition {
    /// SHA-256 over labels, annotations and spec, in 64 hex digits. It equals Crossplane's, so that changing from one
    /// to the other makes no new revision.
    pub fn hash(&self) -> String {
        let null_if_empty = |map: &BTreeMap<String, String>| if map.is_empty() { Value::Null } else { json!(map) };
        let Metadata { labels, annotations, .. } = &self.metadata;
        let mut hash = Sha256::new();
        for part in [null_if_empty(labels), null_if_empty(annotations), self.stored_spec()] {
            hash.update(yaml::to_exact_string(&part));
        }
        hex::encode(hash.finalize())
    }

    /// Whether a revision holds the present state, whose [`Composition::hash`] is given. One that has lost its labels
    /// is known by its name.
    pub fn is_held_by(&self, revision: &Metadata, hash: &str) -> bool {
        match revision.labels.get(label::COMPOSITION_HASH) {
            Some(short) => short.len() > NAME_DIGITS && hash.starts_with(short),
            None => revision.name == format!("{}-{}", self.metadata.name, hash.get(..NAME_DIGITS).unwrap_or(hash)),
        }
    }

    /// Whether a name is one that the revisions of a Composition get.
    pub fn is_revision_name(composition: &str, name: &str) -> bool {
        let digits = name.strip_prefix(composition).and_then(|rest| rest.strip_prefix('-'));
        digits.is_some_and(|digits| digits.len() == NAME_DIGITS && digits.bytes().all(|it| it.is_ascii_hexdigit()))
    }

    /// The CompositionRevision that holds the present state under the given number, ready to be created.
    pub fn revision(&self, number: i64) -> Value {
        let hash = self.hash();
        let mut labels = BTreeMap::from([
            (label::COMPOSITION_NAME.to_owned(), self.metadata.name.clone()),
            (label::COMPOSITION_HASH.to_owned(), hash[..LABEL_DIGITS].to_owned()),
        ]);
        labels.extend(self.metadata.labels.clone());
        let metadata = Metadata {
            name: format!("{}-{}", self.metadata.name, &hash[..NAME_DIGITS]),
            labels,
            annotations: self.metadata.annotations.clone(),
            owner_references: vec![OwnerReference::controlled_by(TypeRef::of::<Self>(), &self.metadata)],
            ..Metadata::default()
        };
        let mut spec = self.stored_spec();
        spec["revision"] = number.into();
        json!({
            "apiVersion": CompositionRevision::API_VERSION,
            "kind": CompositionRevision::KIND,
            "metadata": metadata,
            "spec": spec,
        })
    }

    /// The spec with the default that the API server adds, so that a file hashes as the stored object does.
    fn stored_spec(&self) -> Value {
        json!(CompositionSpec { mode: Some(self.spec.mode.unwrap_or_default()), ..self.spec.clone() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::decode;

    fn composition() -> Composition {
        decode(&json!({
            "metadata": {"name": "app", "uid": "u", "labels": {"channel": "stable"}},
            "spec": {
                "compositeTypeRef": {"apiVersion": "example.org/v1", "kind": "App"},
                "pipeline": [{"step": "a", "functionRef": {"name": "f"}, "credentials": [], "input": {"on": 1.0}}],
            },
        }))
        .unwrap()
    }

    #[test]
    fn the_hash_covers_the_yaml_of_labels_annotations_and_spec() {
        let hashed = "channel: stable\nnull\ncompositeTypeRef:\n  apiVersion: example.org/v1\n  kind: App\n\
                      mode: Pipeline\npipeline:\n- functionRef:\n    name: f\n  input:\n    \"on\": 1\n  step: a\n";
        assert_eq!(composition().hash(), hex::encode(Sha256::digest(hashed)));
    }

    #[test]
    fn a_revision_without_labels_is_known_by_its_name() {
        let composition = composition();
        let mut revision = decode::<CompositionRevision>(&composition.revision(1)).unwrap().metadata;
        assert!(composition.is_held_by(&revision, &composition.hash()));
        revision.labels.clear();
        assert!(
            composition.is_held_by(&revision, &composition.hash()) && !composition.is_held_by(&revision, "0000000")
        );
        assert!(Composition::is_revision_name("app", &revision.name));
        assert!(
            !Composition::is_revision_name("app", "app-staging")
                && !Composition::is_revision_name("ap", &revision.name)
        );
    }

    #[test]
    fn a_revision_is_named_labelled_and_owned_after_its_composition() {
        let composition = composition();
        let (hash, revision) = (composition.hash(), decode::<CompositionRevision>(&composition.revision(3)).unwrap());
        assert_eq!(revision.metadata.name, format!("app-{}", &hash[..7]));
        assert_eq!(
            json!(revision.metadata.labels),
            json!({"channel": "stable", label::COMPOSITION_NAME: "app", label::COMPOSITION_HASH: hash[..63]})
        );
        assert_eq!(revision.metadata.controller().unwrap().uid, "u");
        assert_eq!((revision.spec.revision, revision.spec.pipeline), (3, composition.spec.pipeline));
    }
}
