//! What an XRD says about each version of its kind, and about converting between them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::crd::Column;

/// One version of the kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct XrdVersion {
    /// The version's name, such as v1alpha1.
    pub name: String,
    /// Whether the API server offers this version.
    pub served: bool,
    /// Whether this is the version that Compositions refer to, and in which composites are stored.
    pub referenceable: bool,
    /// Whether clients of this version get a warning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deprecated: Option<bool>,
    /// The text of that warning.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub deprecation_warning: Option<String>,
    /// The fields of this version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<VersionSchema>,
    /// Columns for kubectl get, shown before the standard ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub additional_printer_columns: Vec<Column>,
    /// Subresources besides status, which is always there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subresources: Option<Subresources>,
}

impl XrdVersion {
    pub(super) fn open_api(&self) -> Option<&Value> {
        self.schema.as_ref()?.open_api_v3_schema.as_ref()
    }

    pub(super) fn declares_observed_generation(&self) -> bool {
        self.open_api().and_then(|root| root.pointer("/properties/status/properties/observedGeneration")).is_some()
    }
}

/// The fields of a version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VersionSchema {
    /// An OpenAPI schema of spec and status, as in a CRD. The fields that every composite has are added to it.
    #[serde(rename = "openAPIV3Schema", skip_serializing_if = "Option::is_none")]
    #[schemars(extend("type" = "object", "x-kubernetes-preserve-unknown-fields" = true))]
    pub open_api_v3_schema: Option<Value>,
}

/// The optional subresources of a version.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Subresources {
    /// Lets kubectl scale and autoscalers work on the composite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<Scale>,
}

/// Where a composite keeps what the scale subresource shows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Scale {
    /// The JSON path of the desired number of replicas, such as .spec.replicas.
    pub spec_replicas_path: String,
    /// The JSON path of the present number of replicas.
    pub status_replicas_path: String,
    /// The JSON path of a label selector, in text form, that finds the replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector_path: Option<String>,
}

/// How the API server converts between versions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Conversion {
    /// None changes only the apiVersion. Webhook calls a server of yours.
    pub strategy: String,
    /// The server for the Webhook strategy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<ConversionWebhook>,
}

/// A server that converts between versions.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConversionWebhook {
    /// How to reach it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_config: Option<WebhookClient>,
    /// The versions of ConversionReview that it understands, the preferred one first.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub conversion_review_versions: Vec<String>,
}

/// How to reach a webhook: by URL or through a Service.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WebhookClient {
    /// An https URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// A Service in the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<WebhookService>,
    /// The PEM certificates to trust, in base64.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "byte"))]
    pub ca_bundle: Option<String>,
}

/// The Service in front of a webhook.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct WebhookService {
    /// The Service's name.
    pub name: String,
    /// The Service's namespace.
    pub namespace: String,
    /// The path of requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// The port, which is 443 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<i32>,
}
