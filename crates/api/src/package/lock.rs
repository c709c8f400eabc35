//! The Lock: the packages in use, and what each depends on.

use plumb_object::{Kind, Metadata};
use plumb_status::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::PackageKind;

/// Lists the active revisions with their dependencies. There is one, named lock, and the package manager keeps it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lock {
    /// The object's metadata.
    #[serde(default)]
    pub metadata: Metadata,
    /// The active revisions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<LockedPackage>,
    /// Whether every dependency is met.
    #[serde(default)]
    pub status: LockStatus,
}

impl Kind for Lock {
    const API_VERSION: &str = "pkg.crossplane.io/v1beta1";
    const KIND: &str = "Lock";
    const PLURAL: &str = "locks";
}

impl Lock {
    /// The name of the only one.
    pub const NAME: &str = "lock";
}

/// An active revision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LockedPackage {
    /// The revision's name.
    pub name: String,
    /// The group and version of the package's kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    /// The package's kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The older way to say the kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#type: Option<PackageKind>,
    /// Its image, without a tag or digest.
    pub source: String,
    /// Its tag or digest.
    pub version: String,
    /// The packages that it needs.
    pub dependencies: Vec<LockedDependency>,
}

/// A package that another needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LockedDependency {
    /// Its image, without a tag or digest.
    pub package: String,
    /// The group and version of the package's kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    /// The package's kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The older way to say the kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#type: Option<PackageKind>,
    /// A range of versions, or a digest.
    pub constraints: String,
}

/// The state of the Lock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LockStatus {
    /// What is known about the object. Resolved is True while every dependency is met.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The last generation that was acted on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}
