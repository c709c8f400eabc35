//! Small types that several of Crossplane's kinds have in their spec.

use plumb_object::{ObjectRef, TypeRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An object whose kind is known from the context.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NameRef {
    /// The object's name.
    pub name: String,
}

/// A Secret in any namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// The Secret's name.
    pub name: String,
    /// The Secret's namespace.
    pub namespace: String,
}

impl From<&SecretRef> for ObjectRef {
    fn from(secret: &SecretRef) -> Self {
        Self::new(TypeRef::new("v1", "Secret"), Some(&secret.namespace), &secret.name)
    }
}

/// Whether a composite follows its Composition's new revisions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UpdatePolicy {
    /// It moves to the newest revision.
    #[default]
    Automatic,
    /// It stays on its revision until someone changes the reference.
    Manual,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
