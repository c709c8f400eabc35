//! What every controller needs: a client, shared watches, scheduling, and the one writer of status.
//!
//! A [`Reconciler`] reads through its [`ReconcileContext`], which remembers every read. The object then sleeps until one of those
//! reads would give another answer, so a controller never declares what it watches, and cannot forget to.

mod cache;
mod client;
mod control;
mod events;
pub mod field_manager_migration;
pub mod fields;
mod install;
mod key;
mod lease;
mod metrics;
mod object;
mod ownership;
pub mod program;
mod server;
mod shard;
mod slots;
mod stored;
mod telemetry;
pub mod webhook;

pub use cache::{Predicate, WatchSpec, Watched};
pub use client::{Api, ApiError, Cluster, Propagation, WatchLines, segment};
pub use control::{Controller, Profile, ReconcileContext, ReconcileError, Reconciler, Runtime, Settings};
pub use install::{install_crds, keep_crds};
pub use key::{Key, Selector};
pub use metrics::Metrics;
pub use object::{Object, Unreadable};
pub use server::{Probes, serve_metrics};
pub use shard::{Duty, Shard};
pub use stored::{LOSS_POLL, Stored, loss_of};
