//! Decides what a composite needs, and judges what came of it. Nothing here does I/O or reads a clock.
//!
//! One run is: [`Observed::state`] for the pipeline, [`plan`] from its answer, and [`judge`] once the plan has been
//! carried out. Whatever drives these, on a cluster or on files, reaches the same decisions. A composite that is
//! being deleted has [`teardown`] in place of all three.

pub mod claim;
mod composite;
mod connection;
mod departure;
mod external;
mod job;
mod judge;
mod manifest;
mod moves;
mod observed;
pub mod operation;
mod order;
mod plan;
mod policy;
mod record;
mod reference;
mod remarks;
mod removal;
pub mod restore;
pub mod selection;
mod settling;
mod teardown;
#[cfg(test)]
mod testing;
mod verdict;

pub use composite::{Composite, Rules};
pub use connection::{connection_secret, connection_secret_of, secret_data, withdrawn_keys};
pub use departure::{Fate, Leaving};
pub use judge::{Outcome, judge, judge_failed_pipeline};
pub use manifest::{changed_at, normalise, stamp};
pub use moves::run_pipeline;
pub use observed::{Existing, Observed};
pub use plan::{Child, KindFacts, Kinds, Lookup, Plan, Withheld, plan};
pub use policy::{Prune, PruneDefaults, invalid_annotations};
pub use record::Keyed;
pub use remarks::{COMPOSE_RESOURCES, events};
pub use removal::{Cascade, Removal};
pub use settling::{MAX_RUNS, News, Turn};
pub use teardown::{Teardown, teardown};
pub use verdict::has_query;
