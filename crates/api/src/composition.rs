//! Compositions, which say how a composite is built, and their revisions.

mod revision;

use std::collections::BTreeMap;
use std::sync::Arc;

use plumb_object::{Kind, Metadata, TypeRef};
use plumb_status::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::revision::{CompositionRevision, CompositionRevisionSpec, RevisionNumber};
use crate::crd::{immutable, rule};
use crate::{NameRef, SecretRef};

/// Says how composites of one kind are built from other resources: by a pipeline of functions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Composition {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// What to build, and how.
    pub spec: CompositionSpec,
    /// Whether the Composition can be used.
    #[serde(default)]
    pub status: CompositionStatus,
}

impl Kind for Composition {
    const API_VERSION: &str = "apiextensions.crossplane.io/v1";
    const KIND: &str = "Composition";
    const PLURAL: &str = "compositions";
}

/// What a Composition builds, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule("self.mode == 'Pipeline' && has(self.pipeline)", "a Composition needs a pipeline"),
]))]
pub struct CompositionSpec {
    /// The kind of composite that is built. It cannot be changed.
    #[schemars(extend("x-kubernetes-validations" = [immutable()]))]
    pub composite_type_ref: TypeRef,
    /// How the composite is built. Pipeline is the only way.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = "Pipeline"))]
    pub mode: Option<Mode>,
    /// The functions to run, in order. Each receives what the one before it desired.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 99))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["step"]))]
    pub pipeline: Vec<PipelineStep>,
    /// The namespace for the connection Secrets of LegacyCluster composites that name no Secret themselves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub write_connection_secrets_to_namespace: Option<String>,
}

/// How a composite is built.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    /// By functions.
    #[default]
    Pipeline,
}

/// One call of a function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PipelineStep {
    /// A name that is unique in the pipeline. Events and conditions use it.
    pub step: String,
    /// The Function to call.
    pub function_ref: NameRef,
    /// The function's configuration: an object with an apiVersion and a kind that the function defines.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend(
        "type" = "object", "x-kubernetes-embedded-resource" = true, "x-kubernetes-preserve-unknown-fields" = true
    ))]
    pub input: Option<Arc<Value>>,
    /// Secrets whose data the function receives.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub credentials: Vec<StepCredentials>,
    /// What the function receives on its first call, without having to ask.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requirements: Option<StepRequirements>,
}

/// A Secret whose data a function receives.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule("self.source == 'Secret' && has(self.secretRef)", "credentials need source: Secret and a secretRef"),
]))]
pub struct StepCredentials {
    /// The name under which the function finds the data.
    pub name: String,
    /// Where the data comes from.
    pub source: CredentialsSource,
    /// The Secret to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
}

/// Where credentials come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum CredentialsSource {
    /// Nowhere.
    None,
    /// A Secret.
    #[default]
    Secret,
}

/// What a function receives without having to ask.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StepRequirements {
    /// Objects to read from the cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["requirementName"]))]
    pub required_resources: Vec<RequiredResource>,
    /// Kinds whose OpenAPI schemas to read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["requirementName"]))]
    pub required_schemas: Vec<RequiredSchema>,
}

/// Objects of one kind: the one with a name, those with some labels, or else all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    rule("!(has(self.name) && has(self.matchLabels))", "give either name or matchLabels, not both"),
]))]
pub struct RequiredResource {
    /// The name under which the function finds the objects.
    pub requirement_name: String,
    /// Their group and version.
    pub api_version: String,
    /// Their kind.
    pub kind: String,
    /// Selects the object of this name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The namespace to look in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Selects the objects that have all of these labels.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
}

/// The OpenAPI schema of one kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequiredSchema {
    /// The name under which the function finds the schema.
    pub requirement_name: String,
    /// The kind's group and version.
    pub api_version: String,
    /// The kind.
    pub kind: String,
}

/// The state of a Composition or of a revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CompositionStatus {
    /// What is known about the object.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The last generation that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}
