//! Which objects this process reconciles.

use plumb_client::Object;
use plumb_object::LabelExpression;

/// The namespaces and labels of the objects that are reconciled. The default selects every object.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    pub(crate) namespaces: Vec<String>,
    pub(crate) labels: LabelExpression,
}

impl Scope {
    pub(crate) fn contains(&self, object: &Object) -> bool {
        let is_in = |namespace: &String| object.key().namespace() == Some(namespace);
        (self.namespaces.is_empty() || self.namespaces.iter().any(is_in))
            && self.labels.matches(&object.metadata().labels)
    }
}
