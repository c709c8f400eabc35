//! Decides what a composite needs, and judges what came of it. Nothing here does I/O or reads a clock.
//!
//! One run is: [`Observed::state`] for the pipeline, [`plan`] from its answer, and [`judge`] once the plan has been
//! carried out. Whatever drives these, on a cluster or on files, reaches the same decisions.

mod composite;
mod connection;
mod judge;
mod manifest;
mod observed;
mod plan;
mod reference;
mod remarks;
pub mod selection;
#[cfg(test)]
mod testing;

pub use composite::{Composite, Rules};
pub use connection::{connection_secret, connection_secret_of, secret_data};
pub use judge::{Outcome, judge, judge_failed_pipeline};
pub use manifest::{changed_at, normalise, stamp};
pub use observed::{Existing, Observed};
pub use plan::{Child, KindFacts, Kinds, Plan, plan};
pub use reference::Reference;
pub use remarks::{COMPOSE_RESOURCES, events};
