//! The composition engine: the whole reconcile of a composite and of a claim, written once.
//!
//! [`reconcile_composite`] and [`reconcile_claim`] reach the world only through a [`backend::Backend`]. The
//! controller's writes to a cluster, that of `plumb test` to memory, and that of `plumb plan` makes dry runs, so the
//! three cannot disagree. `plumb render` stops at [`first_run`].
//!
//! `reconcile/` holds the order of reads and writes. The other modules are the decisions, which are synchronous
//! functions over plain data: `plan` turns a pipeline's answer into applies and prunes, `judge` turns their outcome
//! into a report, and `teardown` takes the place of both for a composite that is being deleted.

pub mod backend;
mod child;
mod claim;
mod composite;
mod deletion;
mod judge;
mod message;
mod metadata;
pub mod operation;
mod owner;
mod patch;
mod plan;
mod policy;
mod reconcile;
mod results;
pub mod selection;
mod settling;
#[cfg(test)]
mod testing;

pub use child::external::{destroys_on_deletion, is_managed};
pub use child::manifest::normalise;
pub use child::observed::{Existing, Observed};
pub use composite::Composite;
pub use composite::connection::{connection_secret_of, secret_data};
pub use composite::rules::{Mode, Rules};
pub use deletion::prune::{PruneAction, PruneCandidate};
pub use deletion::removal::{Cascade, Removal, RemovalCause};
pub use deletion::teardown::teardown_report;
pub use metadata::{changed_at, stamp};
pub use plan::{Child, KindFacts, Plan, Withheld, check_annotations};
pub use policy::{Prune, PruneDefaults};
pub use reconcile::{
    BIND_COMPOSITE, Definition, FirstRun, PipelineHost, PlanError, Reconciled, find_composition, first_run,
    in_parallel, newest_revision, observe, observe_given, reconcile_claim, reconcile_composite, select_revision,
};
pub use results::{COMPOSE_RESOURCES, events};
pub use settling::Changes;
