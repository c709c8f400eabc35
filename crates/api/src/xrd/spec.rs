//! What an XRD says about its kind as a whole. The schema is that of v2; `crds` amends it for v1.

use std::collections::BTreeMap;

use plumb_object::LabelSelector;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{Conversion, XrdVersion};
use crate::crd::{Names, immutable, rule};
use crate::{NameRef, UpdatePolicy};

/// The kind that an XRD defines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule("!has(self.claimNames)", "claimNames needs apiextensions.crossplane.io/v1 and the scope LegacyCluster"),
    rule(
        "!has(self.connectionSecretKeys)",
        "connectionSecretKeys needs apiextensions.crossplane.io/v1 and the scope LegacyCluster",
    ),
]))]
pub struct XrdSpec {
    /// The API group. The XRD's name must be the plural, a dot and this group. It cannot be changed.
    #[schemars(extend("x-kubernetes-validations" = [immutable()]))]
    pub group: String,
    /// What the composites are called. It cannot be changed.
    #[schemars(extend("x-kubernetes-validations" = Names::rules()))]
    pub names: Names,
    /// Namespaced composites compose within their namespace, Cluster ones anywhere. LegacyCluster, in v1 only, adds
    /// claims and connection Secrets. It cannot be changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend(
        "enum" = ["Namespaced", "Cluster"], "default" = "Namespaced", "x-kubernetes-validations" = [immutable()]
    ))]
    pub scope: Option<Scope>,
    /// The versions of the kind. Exactly one must be referenceable.
    pub versions: Vec<XrdVersion>,
    /// Offers claims under these names: namespaced stand-ins for LegacyCluster composites.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim_names: Option<Names>,
    /// The keys that may appear in a LegacyCluster composite's connection Secret. Without any, all may.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub connection_secret_keys: Vec<String>,
    /// How a claim deletes its composite, unless the claim says otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_composite_delete_policy: Option<DeletePolicy>,
    /// The Composition for composites that neither name nor select one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_composition_ref: Option<NameRef>,
    /// The Composition for all composites, whatever they ask for. It cannot be changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [immutable()]))]
    pub enforced_composition_ref: Option<NameRef>,
    /// The revision selector for composites that have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "kubernetes_selector")]
    pub default_composition_revision_selector: Option<LabelSelector>,
    /// Whether composites follow new revisions, unless they say otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = "Automatic"))]
    pub default_composition_update_policy: Option<UpdatePolicy>,
    /// How the API server converts between versions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversion: Option<Conversion>,
    /// Labels and annotations for the generated CRDs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<CrdMetadata>,
}

impl XrdSpec {
    /// The limit that the referenceable version's schema puts on the length of names, if any.
    pub fn max_name_length(&self) -> Option<usize> {
        let schema = self.versions.iter().find(|version| version.referenceable)?.open_api()?;
        usize::try_from(schema.pointer("/properties/metadata/properties/name/maxLength")?.as_u64()?).ok()
    }
}

/// Where composites live, and what they may compose.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Scope {
    /// In a namespace, composing only there.
    #[default]
    Namespaced,
    /// Outside namespaces, composing anywhere.
    Cluster,
    /// Like `Cluster`, with claims, connection Secrets, and the machinery directly under `spec`.
    LegacyCluster,
}

/// How a claim deletes its composite.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletePolicy {
    /// The claim goes at once.
    #[default]
    Background,
    /// The claim stays until everything beneath it is gone.
    Foreground,
}

/// Labels and annotations for the CRDs that an XRD generates.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CrdMetadata {
    /// Labels, in addition to the XRD's own.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// An XRD admits a whole Kubernetes selector, but a composite can hold only its `matchLabels`.
fn kubernetes_selector(generator: &mut SchemaGenerator) -> Schema {
    let text = json_schema!({"type": "string"});
    let mut schema = LabelSelector::json_schema(generator);
    schema.insert("x-kubernetes-map-type".into(), "atomic".into());
    let expressions = json_schema!({
        "description": "Accepted, but without effect: composites select revisions by matchLabels only.",
        "type": "array",
        "x-kubernetes-list-type": "atomic",
        "items": {
            "type": "object",
            "required": ["key", "operator"],
            "properties": {
                "key": text,
                "operator": text,
                "values": {"type": "array", "items": text, "x-kubernetes-list-type": "atomic"},
            },
        },
    });
    if let Some(properties) = schema.get_mut("properties") {
        properties["matchExpressions"] = expressions.into();
    }
    schema
}
