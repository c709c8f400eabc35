//! The revisions of packages: one for each digest.

use plumb_object::{Kind, Metadata};
use plumb_status::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ImageConfigRef, PackageOptions, runtime_config_ref};
use crate::NameRef;

/// One build of a Function's package. Pipelines call the active one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FunctionRevision {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// Which build this is, and whether it should run.
    pub spec: RevisionSpec,
    /// Where it runs, and what it can do.
    #[serde(default)]
    pub status: RevisionStatus,
}

impl Kind for FunctionRevision {
    const API_VERSION: &str = "pkg.crossplane.io/v1";
    const KIND: &str = "FunctionRevision";
    const PLURAL: &str = "functionrevisions";
}

/// One build of a Provider's package. The active one runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProviderRevision {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// Which build this is, and whether it should run.
    pub spec: RevisionSpec,
    /// What it installed, and whether it runs.
    #[serde(default)]
    pub status: RevisionStatus,
}

impl Kind for ProviderRevision {
    const API_VERSION: &str = "pkg.crossplane.io/v1";
    const KIND: &str = "ProviderRevision";
    const PLURAL: &str = "providerrevisions";
}

/// One build of a Configuration's package. The active one controls its objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigurationRevision {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// Which build this is, and whether it is in use.
    pub spec: RevisionSpec,
    /// What it installed.
    #[serde(default)]
    pub status: RevisionStatus,
}

impl Kind for ConfigurationRevision {
    const API_VERSION: &str = "pkg.crossplane.io/v1";
    const KIND: &str = "ConfigurationRevision";
    const PLURAL: &str = "configurationrevisions";
}

/// A revision of any kind of package.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Revision {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// Which build this is, and whether it is in use.
    pub spec: RevisionSpec,
    /// How it stands.
    #[serde(default)]
    pub status: RevisionStatus,
}

/// Which build a revision is, and whether it should run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RevisionSpec {
    /// Active or Inactive.
    #[schemars(with = "String")]
    pub desired_state: DesiredState,
    /// The package's image.
    pub image: String,
    /// The highest number is the newest.
    pub revision: i64,
    /// The DeploymentRuntimeConfig that shapes the package's pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "runtime_config_ref")]
    pub runtime_config_ref: Option<NameRef>,
    /// The Secret with the certificate that the package serves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_server_secret_name: Option<String>,
    /// The Secret with the certificate that the package presents as a client.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_client_secret_name: Option<String>,
    /// What the revision inherited.
    #[serde(flatten)]
    pub options: PackageOptions,
}

/// Whether a revision should run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DesiredState {
    /// It should.
    Active,
    /// It should not. The schema admits any text, and all but Active means this.
    #[default]
    #[serde(other)]
    Inactive,
}

/// The state of a revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RevisionStatus {
    /// What is known about the object.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The last generation that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Identifies the certificate authority that the package's webhooks are registered with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_fingerprint: Option<String>,
    /// The gRPC target at which the function listens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    /// What the package says that it can do, such as composition or operation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capabilities: Vec<String>,
    /// The objects that the package installed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub object_refs: Vec<InstalledObject>,
    /// How many packages this one depends on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found_dependencies: Option<i64>,
    /// How many of them are installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installed_dependencies: Option<i64>,
    /// How many of them are installed at a version that does not fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invalid_dependencies: Option<i64>,
    /// The digest that the image was resolved to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The image after ImageConfigs have rewritten it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved_image: Option<String>,
    /// The ImageConfigs that had an effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub applied_image_config_refs: Vec<ImageConfigRef>,
    /// The Secret in use for the certificate that the package serves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_server_secret_name: Option<String>,
    /// The Secret in use for the certificate that the package presents as a client.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls_client_secret_name: Option<String>,
}

/// An object that a package installed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstalledObject {
    /// Its group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Its UID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
}
