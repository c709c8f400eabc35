//! DeploymentRuntimeConfigs, which shape what runs a package.

use std::collections::BTreeMap;

use plumb_object::{Kind, Metadata};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Shapes the Deployment, Service and ServiceAccount of the Providers and Functions that refer to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeploymentRuntimeConfig {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// The templates.
    #[serde(default)]
    pub spec: RuntimeConfigSpec,
}

impl Kind for DeploymentRuntimeConfig {
    const API_VERSION: &str = "pkg.crossplane.io/v1beta1";
    const KIND: &str = "DeploymentRuntimeConfig";
    const PLURAL: &str = "deploymentruntimeconfigs";
}

/// What a package's objects start from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuntimeConfigSpec {
    /// What the Deployment starts from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deployment_template: Option<DeploymentTemplate>,
    /// What the Service starts from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_template: Option<MetadataTemplate>,
    /// What the ServiceAccount starts from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_template: Option<MetadataTemplate>,
}

/// The start of a Deployment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeploymentTemplate {
    /// Its name, labels and annotations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<TemplateMetadata>,
    /// Any part of a Deployment's spec. The package runs in the container named package-runtime.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("type" = "object", "x-kubernetes-preserve-unknown-fields" = true))]
    pub spec: Option<Value>,
}

/// The start of an object whose spec is not for users to choose.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetadataTemplate {
    /// Its name, labels and annotations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<TemplateMetadata>,
}

/// The metadata that a template can set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TemplateMetadata {
    /// A name in place of the usual one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Its labels.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Its annotations.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}
