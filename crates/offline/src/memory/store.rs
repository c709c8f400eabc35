//! Objects in memory, by type, namespace and name.

use std::collections::BTreeMap;

use plumb_function::Document;
use plumb_object::{ObjectRef, TypeRef};

/// A namespace, which is empty outside any, and a name.
type Key = (String, String);

/// Objects by type, namespace and name. Nothing converts between versions, so a type includes its version.
#[derive(Clone, Debug, Default)]
pub(crate) struct Store(BTreeMap<TypeRef, BTreeMap<Key, Document>>);

fn key(namespace: Option<&str>, name: &str) -> Key {
    (namespace.unwrap_or_default().to_owned(), name.to_owned())
}

impl Store {
    /// Adds an object, in place of any of its type and name.
    pub(crate) fn put(&mut self, object: impl Into<Document>) {
        let object = object.into();
        let ObjectRef { r#type, namespace, name } = ObjectRef::to(&object);
        self.0.entry(r#type).or_default().insert((namespace.unwrap_or_default(), name), object);
    }

    /// The object that a reference names.
    pub(crate) fn get(&self, reference: &ObjectRef) -> Option<&Document> {
        self.0.get(&reference.r#type)?.get(&key(reference.namespace.as_deref(), &reference.name))
    }

    /// The object that a reference names, in whichever version it is kept.
    pub(crate) fn find(&self, reference: &ObjectRef) -> Option<&Document> {
        let kind = (reference.r#type.group(), &reference.r#type.kind);
        let mut versions = self.0.iter().filter(|(r#type, _)| (r#type.group(), &r#type.kind) == kind);
        let key = key(reference.namespace.as_deref(), &reference.name);
        versions.find_map(|(_, objects)| objects.get(&key))
    }

    /// Takes an object out.
    pub(crate) fn remove(&mut self, reference: &ObjectRef) -> Option<Document> {
        self.0.get_mut(&reference.r#type)?.remove(&key(reference.namespace.as_deref(), &reference.name))
    }

    /// Every object, ordered by type, namespace and name.
    pub(crate) fn all(&self) -> impl Iterator<Item = &Document> {
        self.0.values().flat_map(BTreeMap::values)
    }

    /// The objects of a kind in one version, ordered by namespace and name.
    pub(crate) fn of_type(&self, r#type: &TypeRef) -> impl Iterator<Item = &Document> {
        self.0.get(r#type).into_iter().flat_map(BTreeMap::values)
    }
}
