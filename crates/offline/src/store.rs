//! The objects that functions may ask for, in place of a cluster's.

use std::collections::BTreeMap;
use std::convert::Infallible;

use plumb_api::SecretRef;
use plumb_compose::{Existing, Lookup, connection_secret_of, normalise, secret_data};
use plumb_function::Document;
use plumb_function::protocol::{Match, ResourceSelector, SecretData};
use plumb_object::ObjectRef;
use plumb_object::TypeRef;
use serde_json::Value;

/// A namespace, which is empty outside any, and a name.
type Key = (String, String);

/// Objects by type, namespace and name. Nothing converts between versions, so a type includes its version.
#[derive(Clone, Debug, Default)]
pub struct Store(BTreeMap<TypeRef, BTreeMap<Key, Document>>);

fn key(namespace: Option<&str>, name: &str) -> Key {
    (namespace.unwrap_or_default().to_owned(), name.to_owned())
}

impl Lookup for Store {
    type Error = Infallible;

    async fn get(&self, reference: &ObjectRef) -> Result<Option<Document>, Infallible> {
        Ok(self.find(reference).cloned())
    }
}

impl Store {
    /// Adds an object, in place of any of its type and name.
    pub fn put(&mut self, object: impl Into<Document>) {
        let object = object.into();
        let ObjectRef { r#type, namespace, name } = ObjectRef::to(&object);
        self.0.entry(r#type).or_default().insert((namespace.unwrap_or_default(), name), object);
    }

    /// The object that a reference names.
    pub fn get(&self, reference: &ObjectRef) -> Option<&Document> {
        self.0.get(&reference.r#type)?.get(&key(reference.namespace.as_deref(), &reference.name))
    }

    /// The object that a reference names, in whichever version it is kept.
    pub fn find(&self, reference: &ObjectRef) -> Option<&Document> {
        let kind = (reference.r#type.group(), &reference.r#type.kind);
        let mut versions = self.0.iter().filter(|(r#type, _)| (r#type.group(), &r#type.kind) == kind);
        let key = key(reference.namespace.as_deref(), &reference.name);
        versions.find_map(|(_, objects)| objects.get(&key))
    }

    /// Takes an object out.
    pub fn remove(&mut self, reference: &ObjectRef) -> Option<Document> {
        self.0.get_mut(&reference.r#type)?.remove(&key(reference.namespace.as_deref(), &reference.name))
    }

    /// Every object, ordered by type, namespace and name.
    pub fn all(&self) -> impl Iterator<Item = &Document> {
        self.0.values().flat_map(BTreeMap::values)
    }

    /// The objects that meet a requirement, ordered by namespace and name.
    pub fn select(&self, selector: &ResourceSelector) -> Vec<Document> {
        let Some(objects) = self.0.get(&TypeRef::new(&selector.api_version, &selector.kind)) else { return Vec::new() };
        let namespace = selector.namespace.as_deref().filter(|namespace| !namespace.is_empty());
        let labels = match &selector.matching {
            Some(Match::Name(name)) => return objects.get(&key(namespace, name)).cloned().into_iter().collect(),
            Some(Match::Labels(matching)) => &matching.labels,
            None => &BTreeMap::new(),
        };
        let matches = |((found_in, _), object): &(&Key, &Document)| {
            namespace.is_none_or(|namespace| namespace == found_in)
                && labels.iter().all(|(name, value)| object["metadata"]["labels"][name] == *value)
        };
        objects.iter().filter(matches).map(|(_, object)| object.clone()).collect()
    }

    /// The data of a Secret, with its `stringData` folded in as the API server would.
    pub fn secret(&self, secret: &SecretRef) -> Option<SecretData> {
        let mut secret = Value::clone(self.get(&ObjectRef::from(secret))?);
        normalise(&mut secret);
        Some(secret_data(&secret))
    }

    /// The data of a connection Secret, or none if it does not exist.
    pub fn connection_details(&self, secret: Option<SecretRef>) -> SecretData {
        secret.and_then(|secret| self.secret(&secret)).unwrap_or_default()
    }

    /// A child as a pass would observe it, with its connection details.
    pub fn observe(&self, child: Document) -> Existing {
        Existing { connection_details: self.connection_details(connection_secret_of(&child)), ..Existing::new(child) }
    }
}
