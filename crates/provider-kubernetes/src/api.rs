//! The provider's kinds. Each comes in two families, which share a Rust type.

#![allow(dead_code, reason = "some fields are here only for the schemas")]

pub(crate) mod collection;
pub(crate) mod config;
mod crds;
pub(crate) mod object;

use plumb_managed::Usages;
use plumb_object::TypeRef;
use plumb_runtime::ReconcileContext;

pub use self::crds::crds;

pub(crate) const GROUP: &str = "kubernetes.crossplane.io";
pub(crate) const NAMESPACED_GROUP: &str = "kubernetes.m.crossplane.io";
pub(crate) const OBJECT: &str = "Object";
pub(crate) const COLLECTION: &str = "ObservedObjectCollection";
pub(crate) const CONFIG: &str = "ProviderConfig";
pub(crate) const CLUSTER_CONFIG: &str = "ClusterProviderConfig";
const USAGE: &str = "ProviderConfigUsage";

/// Whether a kind is the provider's Object, in any group and version.
pub fn is_object(r#type: &TypeRef) -> bool {
    r#type.kind == OBJECT && matches!(r#type.group(), GROUP | NAMESPACED_GROUP)
}

/// The `managementPolicies` that allow just what an Object's spec does, if it has the older `managementPolicy`.
pub fn newer_policies(spec: &serde_json::Value) -> Option<serde_json::Value> {
    spec.get("managementPolicy")?;
    serde_json::to_value(plumb_api::decode::<object::Policies>(spec).ok()?.actions()).ok()
}

/// One of the provider's two API groups.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Cluster,
    Namespaced,
}

impl Family {
    pub(crate) const ALL: [Self; 2] = [Self::Cluster, Self::Namespaced];

    /// The family of the Object or collection that is being reconciled.
    pub(crate) fn of(ctx: &ReconcileContext) -> Self {
        if ctx.object().key().namespace().is_some() { Self::Namespaced } else { Self::Cluster }
    }

    /// One of its kinds, in the version that is stored.
    pub(crate) fn kind(self, kind: &str) -> TypeRef {
        let api_version = match self {
            Self::Cluster if kind == OBJECT => format!("{GROUP}/v1alpha2"),
            Self::Cluster => format!("{GROUP}/v1alpha1"),
            Self::Namespaced => format!("{NAMESPACED_GROUP}/v1alpha1"),
        };
        TypeRef::new(api_version, kind)
    }

    pub(crate) fn config_kinds(self) -> &'static [&'static str] {
        match self {
            Self::Cluster => &[CONFIG],
            Self::Namespaced => &[CONFIG, CLUSTER_CONFIG],
        }
    }

    pub(crate) fn usages(self) -> Usages {
        Usages { r#type: self.kind(USAGE), users: self.kind(OBJECT) }
    }
}

/// A view of an object's spec alone.
#[derive(serde::Deserialize)]
pub(crate) struct Specified<S> {
    pub(crate) spec: S,
}
