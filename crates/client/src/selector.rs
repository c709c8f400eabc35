//! Selects objects of one kind by namespace and labels.

use std::collections::BTreeMap;

use crate::Object;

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

    /// Whether it selects an object.
    pub fn matches(&self, object: &Object) -> bool {
        (self.namespace.is_none() || self.namespace.as_deref() == object.key().namespace())
            && self.labels.iter().all(|(name, value)| object.has_label(name, value))
    }
}
