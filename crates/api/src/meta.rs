//! What every resource has, and the ways in which resources refer to each other.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A Rust type that stands for a Kubernetes kind.
pub trait Kind {
    /// The group and version at which the type is read.
    const API_VERSION: &str;
    /// The name of the kind.
    const KIND: &str;
    /// Its name in URLs.
    const PLURAL: &str;
}

/// The parts of an object's metadata that controllers act on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Metadata {
    /// The object's name.
    pub name: String,
    /// Its namespace, unless it is cluster-scoped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Tells it from earlier objects of the same name. Empty until it is stored.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// Counts the changes to its spec. Zero until it is stored.
    #[serde(skip_serializing_if = "is_default")]
    pub generation: i64,
    /// Its labels.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Its annotations.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Who must agree before it disappears.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub finalizers: Vec<String>,
    /// The objects that it is deleted with.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owner_references: Vec<OwnerReference>,
    /// When its deletion was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<String>,
}

impl Metadata {
    /// The one owner that manages the object.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owner_references.iter().find(|owner| owner.controller)
    }
}

/// An object that owns another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct OwnerReference {
    /// The owner's group and version.
    pub api_version: String,
    /// The owner's kind.
    pub kind: String,
    /// The owner's name.
    pub name: String,
    /// The owner's UID.
    pub uid: String,
    /// Whether this owner manages the object.
    #[serde(skip_serializing_if = "is_default")]
    pub controller: bool,
    /// Whether a foreground deletion of the owner waits for the object.
    #[serde(skip_serializing_if = "is_default")]
    pub block_owner_deletion: bool,
}

impl OwnerReference {
    /// The reference by which `owner` controls an object.
    pub fn controlled_by(type_ref: TypeRef, owner: &Metadata) -> Self {
        let TypeRef { api_version, kind } = type_ref;
        let (name, uid) = (owner.name.clone(), owner.uid.clone());
        Self { api_version, kind, name, uid, controller: true, block_owner_deletion: true }
    }
}

/// A kind at one of its versions.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TypeRef {
    /// The group and version, such as example.org/v1.
    pub api_version: String,
    /// The name of the kind.
    pub kind: String,
}

impl TypeRef {
    /// A reference from its parts.
    pub fn new(api_version: impl Into<String>, kind: impl Into<String>) -> Self {
        Self { api_version: api_version.into(), kind: kind.into() }
    }

    /// The reference to a Rust type's kind.
    pub fn of<T: Kind>() -> Self {
        Self::new(T::API_VERSION, T::KIND)
    }

    /// The API group, which is empty for Kubernetes' core kinds.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// The version without the group.
    pub fn version(&self) -> &str {
        self.api_version.split_once('/').map_or(&self.api_version, |(_, version)| version)
    }
}

/// Reads `Deployment (apps/v1)`.
impl fmt::Display for TypeRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.kind, self.api_version)
    }
}

/// An object whose kind is known from the context.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NameRef {
    /// The object's name.
    pub name: String,
}

/// An object of any kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRef {
    /// Its group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace, unless it is cluster-scoped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

impl ObjectRef {
    /// Its kind.
    pub fn r#type(&self) -> TypeRef {
        TypeRef::new(&self.api_version, &self.kind)
    }

    /// Whether both name one object, in whatever versions.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.name, &self.namespace, &self.kind) == (&other.name, &other.namespace, &other.kind)
            && self.r#type().group() == other.r#type().group()
    }
}

/// Reads `ConfigMap team/settings`.
impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// A Secret in any namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// The Secret's name.
    pub name: String,
    /// The Secret's namespace.
    pub namespace: String,
}

/// Selects objects by their labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelSelector {
    /// The labels that an object must all have.
    #[serde(default)]
    #[schemars(skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<String, String>,
}

impl LabelSelector {
    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
    }
}

/// Whether a composite follows its Composition's new revisions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UpdatePolicy {
    /// It moves to the newest revision.
    #[default]
    Automatic,
    /// It stays on its revision until someone changes the reference.
    Manual,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn core_kinds_have_no_group() {
        let (core, apps) = (TypeRef::new("v1", "Secret"), TypeRef::new("apps/v1", "Deployment"));
        assert_eq!((core.group(), core.version()), ("", "v1"));
        assert_eq!((apps.group(), apps.version()), ("apps", "v1"));
    }
}
