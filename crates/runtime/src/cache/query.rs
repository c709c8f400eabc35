//! What a read asks for.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use plumb_client::{Key, Object, Selector};

/// There are two for each child of each composite, so no query takes more room than a key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Query {
    One(Key),
    Matching(Arc<Selector>),
    /// The objects in which a field has a value.
    WithField(Arc<(Field, String)>),
}

impl Query {
    pub(crate) fn all() -> Self {
        Self::Matching(Arc::default())
    }

    pub(super) fn matches(&self, object: &Object) -> bool {
        match self {
            Self::One(key) => key == object.key(),
            Self::Matching(selector) => selector.matches(object),
            Self::WithField(wanted) => (wanted.0.value_in)(object).as_ref() == Some(&wanted.1),
        }
    }
}

/// Something in an object that it can be looked up by, though the API server cannot select by it.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// What tells it from the kind's other fields.
    pub name: &'static str,
    /// Its value in an object, if it has one.
    pub value_in: fn(&Object) -> Option<String>,
}

impl PartialEq for Field {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Field {}

impl Hash for Field {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
