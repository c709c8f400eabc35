//! Packages, their revisions, and what configures them.

mod built_in;
mod image_config;
mod image_settings;
mod kind;
mod lock;
mod revision;
mod runtime_config;

use std::collections::BTreeMap;

use plumb_object::{Kind, Metadata, OwnerReference};
use plumb_status::Condition;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

pub use self::built_in::{BUILT_IN, LACK_PREFIX, lack_annotation, package_needed, replaces_built_in, runs_on_demand};
pub use self::image_config::*;
pub use self::image_settings::{ImageSettings, Setting};
pub use self::kind::PackageKind;
pub use self::lock::*;
pub use self::revision::*;
pub use self::runtime_config::*;
use crate::NameRef;
use crate::crd::rule;
use crate::names::annotation::RUNS_AS_PACKAGE;

/// The namespace that shares the ownership of packages' definitions, so that the garbage collector never takes them.
/// The API server refuses to delete it.
pub const PERMANENT_OWNER: &str = "kube-system";

/// Whether an owner reference is the one to [`PERMANENT_OWNER`].
pub fn is_permanent_owner(owner: &OwnerReference) -> bool {
    owner.kind == "Namespace" && owner.name == PERMANENT_OWNER
}

/// Whether a package has been installed from its image, so that no built-in may take its place unasked.
///
/// Its revisions cannot tell, since none is active for a moment during an upgrade. `kubectl replace` wipes the
/// annotation and a restore wipes the status, so either one counts.
pub fn runs_as_package(metadata: &Metadata, status: &PackageStatus) -> bool {
    metadata.annotations.get(RUNS_AS_PACKAGE).is_some_and(|value| value == "true")
        || status.current_revision.as_ref().is_some_and(|name| !name.is_empty())
}

/// The capability of a provider that can run without the CRDs of its managed resources.
pub const SAFE_START: &str = "safe-start";

/// Whether a package's capabilities include one, whatever the case and the punctuation.
pub fn has_capability(capabilities: &[String], name: &str) -> bool {
    let plain = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric(), "").to_ascii_lowercase();
    capabilities.iter().any(|capability| plain(capability) == plain(name))
}

/// A host with a dot in its name, a repository, and a tag, a digest or both.
const FULLY_QUALIFIED: &str = r"self.matches('^[^./]+([.][^./]+)+(/[^/:@]+)+(:[^:@]+(@sha256.+)?|@sha256.+)$')";

/// Makes a composition function available to pipelines under a name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Function {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// Which package to run, and how.
    pub spec: PackageSpec,
    /// Whether the function can be called.
    #[serde(default)]
    pub status: PackageStatus,
}

impl Kind for Function {
    const API_VERSION: &str = "pkg.crossplane.io/v1";
    const KIND: &str = "Function";
    const PLURAL: &str = "functions";
}

/// Adds the kinds of a provider to the cluster, and runs its controllers.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Provider {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// Which package to run, and how.
    pub spec: PackageSpec,
    /// Whether the provider runs.
    #[serde(default)]
    pub status: PackageStatus,
}

impl Kind for Provider {
    const API_VERSION: &str = "pkg.crossplane.io/v1";
    const KIND: &str = "Provider";
    const PLURAL: &str = "providers";
}

/// Adds the XRDs, Compositions and Operations of a package to the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Configuration {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// Which package to install, and how.
    pub spec: PackageSpec,
    /// Whether it is installed.
    #[serde(default)]
    pub status: PackageStatus,
}

impl Kind for Configuration {
    const API_VERSION: &str = "pkg.crossplane.io/v1";
    const KIND: &str = "Configuration";
    const PLURAL: &str = "configurations";
}

/// A Configuration, a Function or a Provider, which share one shape.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Package {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// Which package to install, and how.
    pub spec: PackageSpec,
    /// How it stands.
    #[serde(default)]
    pub status: PackageStatus,
}

/// Which package to run, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PackageSpec {
    /// The package's image, with its registry and a tag or digest.
    #[schemars(extend("x-kubernetes-validations" = [
        rule(FULLY_QUALIFIED, "needs a registry and a tag or digest, as in registry.example.org/team/name:v1"),
    ]))]
    pub package: String,
    /// Automatic activates each new revision. Manual leaves that to you.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = "Automatic"))]
    pub revision_activation_policy: Option<String>,
    /// How many inactive revisions to keep. Zero keeps all.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = 1))]
    pub revision_history_limit: Option<i64>,
    /// The DeploymentRuntimeConfig that shapes the package's pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "runtime_config_ref")]
    pub runtime_config_ref: Option<NameRef>,
    /// What the revisions inherit.
    #[serde(flatten)]
    pub options: PackageOptions,
}

impl PackageSpec {
    /// Whether it names a DeploymentRuntimeConfig of its own, which only a real package could honour.
    pub fn is_configured(&self) -> bool {
        self.runtime_config_ref.as_ref().is_some_and(|config| config.name != "default")
    }

    /// Whether new revisions are activated without a person's help.
    pub fn activates_automatically(&self) -> bool {
        self.revision_activation_policy.as_deref().is_none_or(|policy| policy == "Automatic")
    }
}

/// What an image's reference, `[host[:port]/]path[:tag][@digest]`, says of a package on whichever registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PackageName<'a> {
    /// The part of the path before the name, such as `crossplane-contrib`.
    pub publisher: &'a str,
    /// The last part of the path.
    pub name: &'a str,
    /// The tag, if there is one.
    pub tag: Option<&'a str>,
}

impl<'a> PackageName<'a> {
    /// Nothing for a reference with less than a publisher and a name.
    pub fn of(image: &'a str) -> Option<Self> {
        let mut path = image.split('@').next()?.rsplit('/');
        let (last, publisher) = (path.next()?, path.next()?);
        let (name, tag) = last.split_once(':').map_or((last, None), |(name, tag)| (name, Some(tag)));
        Some(Self { publisher, name, tag })
    }

    /// Whether it comes from crossplane-contrib or from Upbound, which rebuilds those under the same names and versions.
    pub fn is_well_known(&self) -> bool {
        matches!(self.publisher, "crossplane-contrib" | "upbound")
    }
}

/// The settings that a package hands down to its revisions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PackageOptions {
    /// When to pull the image: IfNotPresent, Always or Never.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = "IfNotPresent"))]
    pub package_pull_policy: Option<String>,
    /// Secrets in the control plane's namespace that give access to the registry.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub package_pull_secrets: Vec<PullSecret>,
    /// Install the package even if it asks for another version of Crossplane.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = false))]
    pub ignore_crossplane_constraints: Option<bool>,
    /// Neither install nor check the packages that this one depends on.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = false))]
    pub skip_dependency_resolution: Option<bool>,
    /// Labels for the objects that the package installs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub common_labels: BTreeMap<String, String>,
    /// Annotations for the objects that the package installs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub common_annotations: BTreeMap<String, String>,
}

/// A Secret that gives access to a registry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct PullSecret {
    /// The Secret's name.
    #[serde(default)]
    pub name: String,
}

/// The state of a package.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PackageStatus {
    /// What is known about the object.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The last generation that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The name of the newest revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_revision: Option<String>,
    /// The value of spec.package from which that revision was made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_identifier: Option<String>,
    /// The image after ImageConfigs have rewritten it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved_package: Option<String>,
    /// The ImageConfigs that had an effect.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub applied_image_config_refs: Vec<ImageConfigRef>,
}

/// An ImageConfig that had an effect on a package.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ImageConfigRef {
    /// The ImageConfig's name.
    pub name: String,
    /// The effect that it had.
    pub reason: String,
}

/// The reference also admits a type, though there is only one that it can have.
fn runtime_config_ref(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "default": {"name": "default"},
        "required": ["name"],
        "properties": {
            "apiVersion": {"type": "string", "description": "Its API version.", "default": "pkg.crossplane.io/v1beta1"},
            "kind": {"type": "string", "description": "Its kind.", "default": "DeploymentRuntimeConfig"},
            "name": {"type": "string", "description": "Its name."},
        },
    })
}
