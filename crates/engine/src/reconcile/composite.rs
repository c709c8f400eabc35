//! The reconcile of a composite: recover its bookkeeping, select a revision, and run that until nothing changes.

mod apply;
mod draft;
mod first_run;
mod observe;
mod planning;
mod publish;
mod recover;
mod rediscover;
mod remove;
mod run;

use std::time::Duration;

use plumb_status::{Report, reasons};

pub use self::first_run::{FirstRun, first_run};
pub use self::observe::{observe, observe_given};
pub use self::planning::PlanError;
use self::run::Runs;
use super::{Definition, select};
use crate::Composite;
use crate::backend::{Backend, Result, StoredObject};

/// What a composite's reconcile comes to.
#[derive(Clone, Debug)]
pub struct Reconciled {
    /// What its status should say.
    pub report: Report,
    /// Whether it got as far as running its pipeline.
    pub has_run: bool,
    /// How long its functions say that their answer holds.
    pub ttl: Option<Duration>,
}

impl From<Report> for Reconciled {
    fn from(report: Report) -> Self {
        Self { report, has_run: false, ttl: None }
    }
}

/// Brings the backend's object, which is a composite and is not paused, one step closer to its spec.
pub async fn reconcile_composite(backend: &impl Backend, definition: &Definition<'_>) -> Result<Reconciled> {
    let composite = Composite::new(backend.object().content()?, &definition.rules);
    if composite.is_deleting() {
        return Ok(remove::tear_down(backend, &composite.recovered(), definition).await?.into());
    }
    let composite = recover::bookkeeping(backend, composite).await?;
    if let Some(waiting) = recover::await_restore(backend, &composite, definition).await? {
        return Ok(waiting.into());
    }

    let (selection, revision) = select::select_revision(backend, &composite, definition).await?;
    if let Some(question) = select::invalid_pin(backend, &composite, definition, &selection, &revision).await? {
        return Ok(Report::stalled(reasons::INVALID_PIN, &question).into());
    }
    let rules = definition.rules.clone().under(&revision.metadata);
    Runs::new(backend, &rules, &selection, &revision, definition.keeps_record).until_settled().await
}
