//! Runs reconciles: when, how many at once, and what becomes of their reports.

mod apply_cache;
mod context;
mod controller;
mod error;
mod event_deduper;
mod fights;
mod permits;
mod rate_limiter;
mod reconciler;
mod settings;
mod shared;
mod status_writer;
#[cfg(test)]
mod testing;
mod tracked_object;
mod worker;

pub use context::ReconcileContext;
pub use controller::{Controller, Runtime};
pub use error::ReconcileError;
pub use reconciler::Reconciler;
pub use settings::{Profile, Settings};
