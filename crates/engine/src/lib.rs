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
mod claim;
mod composite;
mod connection;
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
mod prune;
mod readiness;
mod reconcile;
mod record;
mod reference;
mod removal;
mod restore;
mod results;
pub mod selection;
mod settling;
mod teardown;
#[cfg(test)]
mod testing;

pub use composite::{Composite, Mode, Rules};
pub use connection::{connection_secret_of, secret_data};
pub use external::{destroys_on_deletion, is_managed};
pub use manifest::{changed_at, normalise, stamp};
pub use observed::{Existing, Observed};
pub use plan::{Child, KindFacts, Plan, Withheld, check_annotations};
pub use policy::{Prune, PruneDefaults, invalid_annotations};
pub use prune::{PruneAction, PruneCandidate};
pub use reconcile::{
    BIND_COMPOSITE, Definition, FirstRun, PipelineHost, PlanError, Reconciled, find_composition, first_run,
    in_parallel, newest_revision, observe, observe_given, reconcile_claim, reconcile_composite, select_revision,
};
pub use removal::{Cascade, Removal, RemovalCause};
pub use results::{COMPOSE_RESOURCES, events};
pub use settling::Changes;
pub use teardown::teardown_report;
