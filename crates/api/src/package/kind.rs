//! The three kinds of package.

use std::fmt;

use plumb_object::{Kind, TypeRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Provider;

/// A kind of package.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum PackageKind {
    /// XRDs, Compositions and Operations.
    Configuration,
    /// CRDs and their controllers.
    Provider,
    /// A composition function.
    Function,
}

impl PackageKind {
    /// All three.
    pub const ALL: [Self; 3] = [Self::Configuration, Self::Provider, Self::Function];

    /// The kind of this name.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// Its name, such as `Provider`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Configuration => "Configuration",
            Self::Provider => "Provider",
            Self::Function => "Function",
        }
    }

    /// The type of its packages.
    pub fn package(self) -> TypeRef {
        TypeRef::new(Provider::API_VERSION, self.name())
    }

    /// The type of their revisions.
    pub fn revision(self) -> TypeRef {
        TypeRef::new(Provider::API_VERSION, format!("{self}Revision"))
    }
}

impl fmt::Display for PackageKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
