//! Runs passes: when, how many at once, and what becomes of their reports.

mod controller;
mod ledger;
mod notices;
mod pacing;
mod pass;
mod reconciler;
mod subject;
mod worker;

pub use controller::{Controller, Runtime, Settings};
pub use pass::ReconcileContext;
pub use reconciler::{Profile, ReconcileError, Reconciler};
