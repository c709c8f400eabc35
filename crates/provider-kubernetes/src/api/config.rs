//! ProviderConfigs, references to them, and the records of their use.

use plumb_managed::ConfigName;
use plumb_status::Condition;
use schemars::JsonSchema;
use serde::Deserialize;

/// Says how to reach a cluster, and as whom.
#[derive(JsonSchema)]
pub(super) struct ProviderConfig {
    /// Where the credentials are.
    spec: Spec,
    /// Whether they can be loaded, and who uses them.
    status: Option<Status>,
}

/// Where the credentials are.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Spec {
    /// A kubeconfig or, with InjectedIdentity, the provider's service account in this cluster.
    pub(crate) credentials: Credentials,
    /// A cloud identity to add to the kubeconfig. It makes the real provider take over from the built-in.
    pub(crate) identity: Option<Identity>,
}

/// Where to find something secret.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Credentials {
    /// Which of the other fields says where it is.
    pub(crate) source: Source,
    /// For the source Secret.
    pub(crate) secret_ref: Option<SecretKey>,
    /// For the source Environment.
    pub(crate) env: Option<Variable>,
    /// For the source Filesystem.
    pub(crate) fs: Option<File>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
pub(crate) enum Source {
    None,
    Secret,
    InjectedIdentity,
    Environment,
    Filesystem,
}

/// One entry of a Secret.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct SecretKey {
    /// The Secret's name.
    pub(crate) name: String,
    /// Its namespace.
    pub(crate) namespace: String,
    /// The entry's key.
    pub(crate) key: String,
}

/// A variable of the controller's environment.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Variable {
    /// Its name.
    pub(crate) name: String,
}

/// A file of the controller's.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct File {
    /// Its path.
    pub(crate) path: String,
}

/// A cloud identity.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Identity {
    /// Whose it is.
    #[schemars(extend("enum" = [
        "GoogleApplicationCredentials", "AzureServicePrincipalCredentials", "AzureWorkloadIdentityCredentials",
        "UpboundTokens", "AWSWebIdentityCredentials", "NebiusServiceAccountCredentials",
    ]))]
    pub(crate) r#type: String,
    #[serde(flatten)]
    credentials: Credentials,
}

/// The state of a config.
#[derive(JsonSchema)]
struct Status {
    /// What is known about the config. Ready says that its credentials load, not that its cluster answers.
    conditions: Option<Vec<Condition>>,
    /// How many Objects use it.
    users: Option<i64>,
}

/// A config.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct ConfigRef {
    /// Its name.
    name: String,
    /// ProviderConfig, in the same namespace, or ClusterProviderConfig.
    kind: Option<String>,
    /// Without effect.
    policy: Option<ResolutionPolicy>,
}

impl Default for ConfigRef {
    fn default() -> Self {
        Self { name: "default".into(), kind: None, policy: None }
    }
}

impl From<&ConfigRef> for ConfigName {
    fn from(reference: &ConfigRef) -> Self {
        Self { kind: reference.kind.clone(), name: reference.name.clone() }
    }
}

/// How other providers resolve a reference.
#[derive(Deserialize, JsonSchema)]
struct ResolutionPolicy {
    /// Without effect.
    #[schemars(extend("enum" = ["Required", "Optional"], "default" = "Required"))]
    resolution: Option<String>,
    /// Without effect.
    #[schemars(extend("enum" = ["Always", "IfNotPresent"]))]
    resolve: Option<String>,
}

/// Records that an Object uses a config. The provider writes these.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Usage {
    /// The config.
    provider_config_ref: ConfigRef,
    /// The Object.
    resource_ref: User,
}

/// An object that uses a config.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
struct User {
    /// Its group and version.
    api_version: String,
    /// Its kind.
    kind: String,
    /// Its name.
    name: String,
    /// Its UID.
    uid: Option<String>,
}
