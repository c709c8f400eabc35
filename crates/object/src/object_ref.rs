//! Names one object.

mod annotate;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::annotate::AnnotateCommand;
use crate::json::text;
use crate::{ObjectExt, Owner, TypeRef};

/// An object of any kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ObjectRef {
    /// Its kind, in the version that it is read and written in.
    #[serde(flatten)]
    pub r#type: TypeRef,
    /// Its namespace, unless it is cluster-scoped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

/// The parts of an [`ObjectRef`] that say which object it is: group, kind, namespace and name, but not the version.
pub type Identity<'a> = (&'a str, &'a str, Option<&'a str>, &'a str);

impl ObjectRef {
    /// A reference from its parts. An empty namespace counts as none.
    pub fn new(r#type: TypeRef, namespace: Option<&str>, name: &str) -> Self {
        let namespace = namespace.filter(|namespace| !namespace.is_empty()).map(str::to_owned);
        Self { r#type, namespace, name: name.to_owned() }
    }

    /// The reference to an object or manifest. Missing fields are empty.
    pub fn to(object: &Value) -> Self {
        Self::new(object.type_ref(), object.namespace(), object.name())
    }

    /// Reads a reference as objects hold it, such as an entry of `resourceRefs`. Missing fields are empty.
    pub fn from_entry(entry: &Value) -> Self {
        Self::new(entry.type_ref(), entry["namespace"].as_str(), text(&entry["name"]))
    }

    /// The inverse of [`Self::from_entry`]. A namespaced object leaves the namespace out of its references.
    pub fn to_entry(&self, with_namespace: bool) -> Value {
        let mut entry = json!({"apiVersion": self.r#type.api_version, "kind": self.r#type.kind, "name": self.name});
        if with_namespace && let Some(namespace) = &self.namespace {
            entry["namespace"] = namespace.as_str().into();
        }
        entry
    }

    /// A key that is equal for all versions of one object, and borrows from the reference.
    pub fn identity(&self) -> Identity<'_> {
        (self.r#type.group(), &self.r#type.kind, self.namespace.as_deref(), &self.name)
    }

    /// The reference with an empty version, for a map that must own its keys.
    #[must_use]
    pub fn unversioned(&self) -> Self {
        let r#type = TypeRef::new(format!("{}/", self.r#type.group()), &self.r#type.kind);
        Self { r#type, namespace: self.namespace.clone(), name: self.name.clone() }
    }

    /// Whether both name one object, in whatever versions.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }

    /// The arguments by which kubectl knows the object, quoted for a shell.
    pub fn for_kubectl(&self) -> String {
        let kind = format!("{}.{}", self.r#type.kind.to_lowercase(), self.r#type.group());
        let mut words = vec![kind.trim_end_matches('.'), &self.name];
        if let Some(namespace) = &self.namespace {
            words.extend(["--namespace", namespace]);
        }
        shlex::try_join(words).unwrap_or_default()
    }

    /// Starts a `kubectl annotate` command for a message to suggest.
    pub fn kubectl_annotate(&self) -> AnnotateCommand<'_> {
        AnnotateCommand::new(self)
    }
}

impl Owner<'_> {
    /// Where the owner is. An owner reference names no namespace, so the caller gives that of the dependent.
    pub fn object_ref(&self, namespace: Option<&str>) -> ObjectRef {
        ObjectRef::new(self.entry.type_ref(), namespace, self.name)
    }
}

/// Reads `ConfigMap team/settings`.
impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.r#type.kind, self.name),
            None => write!(f, "{} {}", self.r#type.kind, self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn disk(api_version: &str) -> ObjectRef {
        ObjectRef::new(TypeRef::new(api_version, "Disk"), Some("shop"), "a")
    }

    #[test]
    fn the_version_is_no_part_of_an_identity_but_the_group_is() {
        assert!(disk("example.org/v1").is_same_as(&disk("example.org/v2")));
        assert_eq!(disk("example.org/v1").unversioned(), disk("example.org/v2").unversioned());
        assert!(disk("v1").unversioned().is_same_as(&disk("v1")));
        assert!(!disk("example.org/v1").is_same_as(&disk("example.com/v1")));
    }

    #[test]
    fn it_is_stored_as_kubernetes_stores_references() {
        let entry = json!({"apiVersion": "example.org/v1", "kind": "Disk", "namespace": "shop", "name": "a"});
        assert_eq!(serde_json::to_value(disk("example.org/v1")).unwrap(), entry);
        assert_eq!(disk("example.org/v1").to_entry(true), entry);
        assert_eq!(ObjectRef::from_entry(&entry), disk("example.org/v1"));
    }
}
