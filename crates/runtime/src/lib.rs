//! What every controller needs: shared watches, scheduling, and the one writer of status.
//!
//! A [`Reconciler`] reads through its [`ReconcileContext`], which remembers every read. The object then sleeps until
//! one of those reads would give another answer, so a controller never declares what it watches, and cannot forget to.

mod cache;
mod control;
mod events;
mod executor;
mod field_manager_migration;
mod install;
mod lease;
mod memory;
mod metrics;
pub mod program;
mod server;
mod shard;
mod supported_fields;
mod telemetry;
#[cfg(test)]
mod testing;
pub mod webhook;

pub use cache::{Field, Predicate, WatchSpec, Watched};
pub use control::{Controller, Profile, ReconcileContext, ReconcileError, Reconciler, Runtime, Settings};
pub use install::{install_crds, keep_crds};
pub use memory::default_memory_budget;
pub use metrics::Metrics;
pub use server::serve_metrics;
pub use shard::{Duty, Shard};
