//! Typed access to the metadata of an object that is kept as JSON.

use serde_json::Value;

use crate::json::{self, fields, items, text};
use crate::{Kind, TypeRef};

/// The annotation that stops an object from being reconciled.
pub const PAUSED: &str = "crossplane.io/paused";
/// The annotation with the name that a managed resource has in its external system.
pub const EXTERNAL_NAME: &str = "crossplane.io/external-name";
/// The annotation in which a client-side `kubectl apply` keeps a copy of the manifest.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// The annotation in which Plumbline notes its last change to a managed resource, with digests of the values.
pub const LAST_CHANGE: &str = "plumbline.dev/last-change";

/// What kube-rs's `ResourceExt` is to typed resources. A field that is missing, or of another type, reads as empty.
pub trait ObjectExt {
    /// `apiVersion`.
    fn api_version(&self) -> &str;
    /// `kind`.
    fn kind(&self) -> &str;
    /// `apiVersion` and `kind`.
    fn type_ref(&self) -> TypeRef;
    /// Whether it is of this kind, in any version.
    fn is<K: Kind>(&self) -> bool;
    /// Whether it is a core Secret.
    fn is_secret(&self) -> bool;

    /// `metadata.name`.
    fn name(&self) -> &str;
    /// `metadata.namespace`, unless that is empty.
    fn namespace(&self) -> Option<&str>;
    /// `metadata.uid`.
    fn uid(&self) -> &str;
    /// `metadata.generation`, which some kinds lack.
    fn generation(&self) -> Option<i64>;
    /// `metadata.resourceVersion`.
    fn resource_version(&self) -> &str;
    /// `metadata.creationTimestamp`.
    fn creation_timestamp(&self) -> Option<&str>;
    /// `metadata.deletionTimestamp`.
    fn deletion_timestamp(&self) -> Option<&str>;
    /// Whether it has a deletion timestamp.
    fn is_deleting(&self) -> bool;
    /// Whether the annotation [`PAUSED`] is `"true"`.
    fn is_paused(&self) -> bool;

    /// The value of one label.
    fn label(&self, name: &str) -> Option<&str>;
    /// Every label.
    fn labels(&self) -> impl Iterator<Item = (&str, &str)>;
    /// The value of one annotation.
    fn annotation(&self, name: &str) -> Option<&str>;
    /// Every annotation.
    fn annotations(&self) -> impl Iterator<Item = (&str, &str)>;
    /// `metadata.finalizers`.
    fn finalizers(&self) -> impl Iterator<Item = &str>;
    /// Whether it has this finalizer.
    fn has_finalizer(&self, name: &str) -> bool;
    /// `metadata.ownerReferences`.
    fn owners(&self) -> impl Iterator<Item = Owner<'_>>;
    /// The one owner that manages the object.
    fn controller(&self) -> Option<Owner<'_>>;
    /// The entries of `metadata.managedFields`.
    fn managed_fields(&self) -> &[Value];

    /// Sets one field of `metadata`.
    fn set_metadata(&mut self, field: &str, value: impl Into<Value>);
    /// Removes one field of `metadata`, and returns it.
    fn remove_metadata(&mut self, field: &str) -> Option<Value>;
    /// Adds or replaces a label.
    fn set_label(&mut self, name: &str, value: &str);
    /// Adds or replaces an annotation.
    fn set_annotation(&mut self, name: &str, value: &str);
    /// Removes an annotation, and returns it.
    fn remove_annotation(&mut self, name: &str) -> Option<Value>;
}

/// One entry of `metadata.ownerReferences`, borrowed from its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner<'a> {
    /// The owner's group and version.
    pub api_version: &'a str,
    /// The owner's kind.
    pub kind: &'a str,
    /// The owner's name.
    pub name: &'a str,
    /// The owner's UID.
    pub uid: &'a str,
    /// Whether this owner manages the object.
    pub is_controller: bool,
    /// The entry as it is stored, for a patch that restates it.
    pub entry: &'a Value,
}

impl<'a> Owner<'a> {
    fn read(entry: &'a Value) -> Self {
        Self {
            api_version: entry.api_version(),
            kind: entry.kind(),
            name: text(&entry["name"]),
            uid: text(&entry["uid"]),
            is_controller: entry["controller"] == true,
            entry,
        }
    }
}

fn strings(map: &Value) -> impl Iterator<Item = (&str, &str)> {
    fields(map).filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)))
}

impl ObjectExt for Value {
    fn api_version(&self) -> &str {
        text(&self["apiVersion"])
    }

    fn kind(&self) -> &str {
        text(&self["kind"])
    }

    fn type_ref(&self) -> TypeRef {
        TypeRef::new(self.api_version(), self.kind())
    }

    fn is<K: Kind>(&self) -> bool {
        self.kind() == K::KIND && self.type_ref().is_same_kind(&TypeRef::of::<K>())
    }

    fn is_secret(&self) -> bool {
        self.kind() == "Secret" && self.api_version() == "v1"
    }

    fn name(&self) -> &str {
        text(&self["metadata"]["name"])
    }

    fn namespace(&self) -> Option<&str> {
        self["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
    }

    fn uid(&self) -> &str {
        text(&self["metadata"]["uid"])
    }

    fn generation(&self) -> Option<i64> {
        self["metadata"]["generation"].as_i64()
    }

    fn resource_version(&self) -> &str {
        text(&self["metadata"]["resourceVersion"])
    }

    fn creation_timestamp(&self) -> Option<&str> {
        self["metadata"]["creationTimestamp"].as_str()
    }

    fn deletion_timestamp(&self) -> Option<&str> {
        self["metadata"]["deletionTimestamp"].as_str()
    }

    fn is_deleting(&self) -> bool {
        self.deletion_timestamp().is_some()
    }

    fn is_paused(&self) -> bool {
        self.annotation(PAUSED) == Some("true")
    }

    fn label(&self, name: &str) -> Option<&str> {
        self["metadata"]["labels"][name].as_str()
    }

    fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        strings(&self["metadata"]["labels"])
    }

    fn annotation(&self, name: &str) -> Option<&str> {
        self["metadata"]["annotations"][name].as_str()
    }

    fn annotations(&self) -> impl Iterator<Item = (&str, &str)> {
        strings(&self["metadata"]["annotations"])
    }

    fn finalizers(&self) -> impl Iterator<Item = &str> {
        items(&self["metadata"]["finalizers"]).iter().filter_map(Self::as_str)
    }

    fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers().any(|present| present == name)
    }

    fn owners(&self) -> impl Iterator<Item = Owner<'_>> {
        items(&self["metadata"]["ownerReferences"]).iter().map(Owner::read)
    }

    fn controller(&self) -> Option<Owner<'_>> {
        self.owners().find(|owner| owner.is_controller)
    }

    fn managed_fields(&self) -> &[Value] {
        items(&self["metadata"]["managedFields"])
    }

    fn set_metadata(&mut self, field: &str, value: impl Into<Value>) {
        json::set(self, &["metadata", field], value.into());
    }

    fn remove_metadata(&mut self, field: &str) -> Option<Value> {
        json::remove(self, &["metadata", field])
    }

    fn set_label(&mut self, name: &str, value: &str) {
        json::set(self, &["metadata", "labels", name], value.into());
    }

    fn set_annotation(&mut self, name: &str, value: &str) {
        json::set(self, &["metadata", "annotations", name], value.into());
    }

    fn remove_annotation(&mut self, name: &str) -> Option<Value> {
        json::remove(self, &["metadata", "annotations", name])
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn metadata_of_any_shape_reads_as_empty_and_can_be_written() {
        let odd = json!({"metadata": {"name": 1, "namespace": "", "annotations": [], "ownerReferences": {}}});
        for mut object in [json!(null), json!("text"), json!({"metadata": 7}), odd] {
            assert_eq!((object.name(), object.namespace(), object.controller()), ("", None, None));
            assert!(!object.is_paused() && !object.is_deleting());
            assert_eq!(object.remove_annotation(PAUSED), None);
            object.set_annotation(PAUSED, "true");
            assert!(object.is_paused());
        }
    }

    #[test]
    fn the_controller_is_the_owner_that_says_so() {
        let owners = json!([{"uid": "other"}, {"apiVersion": "v1", "kind": "Pod", "name": "a", "controller": true}]);
        let object = json!({"metadata": {"ownerReferences": owners}});
        assert_eq!(object.controller().unwrap().object_ref(Some("shop")).to_string(), "Pod shop/a");
    }
}
