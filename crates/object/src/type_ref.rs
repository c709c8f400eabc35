//! Names a kind.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A Rust type that stands for a Kubernetes kind.
pub trait Kind {
    /// The group and version at which the type is read.
    const API_VERSION: &str;
    /// The name of the kind.
    const KIND: &str;
    /// Its name in URLs.
    const PLURAL: &str;
}

/// A kind at one of its versions.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TypeRef {
    /// The group and version, such as example.org/v1.
    pub api_version: String,
    /// The name of the kind.
    pub kind: String,
}

impl TypeRef {
    /// A reference from its parts.
    pub fn new(api_version: impl Into<String>, kind: impl Into<String>) -> Self {
        Self { api_version: api_version.into(), kind: kind.into() }
    }

    /// The reference to a Rust type's kind.
    pub fn of<T: Kind>() -> Self {
        Self::new(T::API_VERSION, T::KIND)
    }

    /// Whether both name one kind, in whatever versions.
    pub fn is_same_kind(&self, other: &Self) -> bool {
        self.kind == other.kind && self.group() == other.group()
    }

    /// The API group, which is empty for Kubernetes' core kinds.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// The version without the group.
    pub fn version(&self) -> &str {
        self.api_version.split_once('/').map_or(&self.api_version, |(_, version)| version)
    }
}

/// Reads `Deployment (apps/v1)`.
impl fmt::Display for TypeRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.kind, self.api_version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn core_kinds_have_no_group() {
        let (core, apps) = (TypeRef::new("v1", "Secret"), TypeRef::new("apps/v1", "Deployment"));
        assert_eq!((core.group(), core.version()), ("", "v1"));
        assert_eq!((apps.group(), apps.version()), ("apps", "v1"));
    }
}
