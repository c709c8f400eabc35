//! Ways to name objects of one kind.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::Object;

/// An object's namespace, if it has one, and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// `namespace/name`, in one allocation that the cache and its index share.
    text: Arc<str>,
    name_at: usize,
}

impl Key {
    /// An empty namespace counts as none.
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        let namespace = namespace.unwrap_or_default();
        Self { text: [namespace, "/", name].concat().into(), name_at: namespace.len() + 1 }
    }

    /// The key of a cluster-scoped object.
    pub fn named(name: &str) -> Self {
        Self::new(None, name)
    }

    /// The namespace.
    pub fn namespace(&self) -> Option<&str> {
        Some(&self.text[..self.name_at - 1]).filter(|namespace| !namespace.is_empty())
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.text[self.name_at..]
    }

    /// Whether it could be that of an object. A request for any other fails.
    pub fn is_addressable(&self) -> bool {
        self.namespace().into_iter().chain([self.name()]).all(|part| crate::client::segment(part).is_ok())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.namespace().is_some() { &self.text } else { self.name() })
    }
}

/// Some objects of one kind. The default matches all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selector {
    /// The only namespace to look in.
    pub namespace: Option<String>,
    /// Labels that must all be present.
    pub labels: BTreeMap<String, String>,
}

impl Selector {
    /// The objects with one label, in any namespace.
    pub fn label(name: &str, value: &str) -> Self {
        Self { namespace: None, labels: [(name.to_owned(), value.to_owned())].into() }
    }

    pub(crate) fn matches(&self, object: &Object) -> bool {
        (self.namespace.is_none() || self.namespace.as_deref() == object.key().namespace())
            && self.labels.iter().all(|(name, value)| object.has_label(name, value))
    }
}
