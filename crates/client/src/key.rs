//! Names an object whose kind is known.

use std::fmt;
use std::sync::Arc;

use crate::path::segment;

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
        segment(self.name()).is_ok() && self.namespace().is_none_or(|namespace| segment(namespace).is_ok())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.namespace().is_some() { &self.text } else { self.name() })
    }
}
