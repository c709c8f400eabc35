//! ImageConfigs, which say how images are fetched, checked and run.

use plumb_object::{Kind, Metadata};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PullSecret;
use crate::crd::rule;

/// Says how to treat the packages whose images start with a prefix. For each setting, the longest prefix wins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageConfig {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// Which images, and what to do with them.
    #[serde(default)]
    #[schemars(skip_serializing_if = "crate::meta::is_default")]
    pub spec: ImageConfigSpec,
}

impl Kind for ImageConfig {
    const API_VERSION: &str = "pkg.crossplane.io/v1beta1";
    const KIND: &str = "ImageConfig";
    const PLURAL: &str = "imageconfigs";
}

/// Which images an ImageConfig is about, and what to do with them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageConfigSpec {
    /// The images. All settings but rewriteImage are matched against the rewritten name.
    #[schemars(extend("x-kubernetes-validations" = [rule("size(self) > 0", "needs at least one entry")]))]
    pub match_images: Vec<ImageMatch>,
    /// How to reach the registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registry: Option<RegistryConfig>,
    /// Whose signature the images need.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verification: Option<Verification>,
    /// Where to fetch them instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewrite_image: Option<ImageRewrite>,
    /// How to run them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<ImageRuntime>,
}

/// Some images.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageMatch {
    /// How to match. There is only Prefix.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = "Prefix", "enum" = ["Prefix"]))]
    pub r#type: Option<String>,
    /// What their names start with.
    pub prefix: String,
}

/// How to reach a registry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RegistryConfig {
    /// Its credentials.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authentication: Option<RegistryAuthentication>,
}

/// The credentials of a registry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RegistryAuthentication {
    /// A Secret of type kubernetes.io/dockerconfigjson in the control plane's namespace.
    pub pull_secret_ref: PullSecret,
}

/// Another place for some images.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageRewrite {
    /// What replaces the longest prefix that matches.
    pub prefix: String,
}

/// How to run some images.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ImageRuntime {
    /// The DeploymentRuntimeConfig to use, whichever the package names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_ref: Option<RuntimeConfigRef>,
}

/// A DeploymentRuntimeConfig.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuntimeConfigRef {
    /// Its API version.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = "pkg.crossplane.io/v1beta1"))]
    pub api_version: Option<String>,
    /// Its kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = "DeploymentRuntimeConfig"))]
    pub kind: Option<String>,
    /// Its name.
    pub name: String,
}

/// Whose signature an image needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    /// The kind of signature. There is only Cosign.
    #[schemars(extend("enum" = ["Cosign"]))]
    pub provider: String,
    /// The settings for Cosign.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cosign: Option<Cosign>,
}

/// Who may sign with Cosign.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cosign {
    /// One of them must have signed.
    pub authorities: Vec<Authority>,
}

/// A signer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Authority {
    /// What messages call it.
    pub name: String,
    /// Its public key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<AuthorityKey>,
    /// Its identity, for signatures without a lasting key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keyless: Option<Keyless>,
    /// What it must attest, in place of a plain signature.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attestations: Vec<Attestation>,
}

/// A public key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuthorityKey {
    /// Where it is, in PEM.
    pub secret_ref: SecretKeyRef,
    /// The hash that signatures are made over.
    #[schemars(extend("default" = "sha256"))]
    pub hash_algorithm: String,
}

/// A value in a Secret in the control plane's namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecretKeyRef {
    /// The Secret's name.
    pub name: String,
    /// The value's key.
    pub key: String,
}

/// A signer that a certificate vouches for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Keyless {
    /// The certificate must name one of these.
    pub identities: Vec<SignerIdentity>,
    /// Accept a certificate without proof that it was logged.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "insecureIgnoreSCT")]
    pub insecure_ignore_sct: Option<bool>,
}

/// Whom a certificate was issued to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SignerIdentity {
    /// The OIDC issuer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    /// The OIDC subject.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// A regular expression for the issuer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer_reg_exp: Option<String>,
    /// A regular expression for the subject.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject_reg_exp: Option<String>,
}

/// A signed statement about an image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Attestation {
    /// What messages call it.
    pub name: String,
    /// The type of the statement.
    pub predicate_type: String,
}
