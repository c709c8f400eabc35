//! provider-kubernetes' kinds, served in-process: an `Object` keeps one Kubernetes object, its *target*, in any cluster.
//!
//! [`Builtin`] runs the controllers while a Provider names the package.

mod access;
mod api;
mod collection;
mod config;
mod identity;
mod object;
mod package;
mod serving;
mod settings;

use plumb_managed::ManagedMetrics;

pub use crate::api::{crds, is_object, newer_policies};
pub use crate::object::{
    ReplacedTarget, TargetAction, has_expiring_job, is_target, observed_target, replaced_target, targets_on_deletion,
};
pub use crate::package::{BASELINE, Builtin, Host, is_known_release, is_package};
pub use crate::serving::Serving;
pub use crate::settings::{Settings, TENANCY_VIOLATION};

/// What the provider's controllers share.
struct Context {
    settings: Settings,
    /// The namespace that Plumbline runs in.
    namespace: String,
    clients: access::Clients,
    referent_locks: object::ReferentLocks,
    metrics: ManagedMetrics,
}
