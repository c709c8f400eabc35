//! Which objects are this process's business.

use plumb_object::LabelExpression;
use plumb_runtime::Object;

/// The default is all of them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    pub(crate) namespaces: Vec<String>,
    pub(crate) labels: LabelExpression,
}

impl Scope {
    pub(crate) fn contains(&self, object: &Object) -> bool {
        let is_home = |namespace: &String| object.key().namespace() == Some(namespace);
        (self.namespaces.is_empty() || self.namespaces.iter().any(is_home))
            && self.labels.matches(&object.metadata().labels)
    }
}
