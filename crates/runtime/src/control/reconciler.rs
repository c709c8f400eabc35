//! What a controller supplies.

use plumb_api::names::manager;
use plumb_client::{ApiError, Key, Object, Unreadable};
use plumb_status::{Dialect, Report};

use crate::ReconcileContext;

/// The logic for one kind. The runtime decides when it runs, handles pause, and writes what it reports.
pub trait Reconciler: Send + Sync + 'static {
    /// What is remembered about one object between its passes. It is dropped when the object goes, and lost in a
    /// restart, so nothing may rest on it but economy and things that run.
    type Memory: Default + Send;

    /// Whether the annotation `crossplane.io/paused` stops this kind.
    const PAUSABLE: bool = true;

    /// False if the kind's status is another controller's. Reports then only decide about events and retries.
    const KEEPS_STATUS: bool = true;

    /// Whether an object is this process's business. One that is not gets no pass and no status.
    fn attends(&self, _object: &Object) -> bool {
        true
    }

    /// Brings the pass's subject one step closer to its spec, and says how it stands.
    fn reconcile(
        &self,
        ctx: &ReconcileContext,
        memory: &mut Self::Memory,
    ) -> impl Future<Output = Result<Report, ReconcileError>> + Send;

    /// Hears of each report that stands, including those that the runtime makes itself, as for a pause.
    fn reported(&self, _pass: &ReconcileContext, _report: &Report, _memory: &mut Self::Memory) {}
}

/// How a controller presents itself.
#[derive(Clone, Debug)]
pub struct Profile {
    /// Its name in logs, events and metrics.
    pub name: String,
    /// The `type` label of the metrics for the watch on its own kind.
    pub role: &'static str,
    /// The field manager of its status writes.
    pub manager: &'static str,
    /// The reason of the warning event for a failed pass.
    pub failure_reason: &'static str,
    /// Whether the runtime keeps `status.observedGeneration`.
    pub root_generation: bool,
    /// How the kind spells its conditions.
    pub dialect: Dialect,
    /// The one object to reconcile, if not all of the kind.
    pub only: Option<Key>,
}

impl Profile {
    /// The profile of a controller for one of Crossplane's own kinds.
    pub fn new(name: impl Into<String>, role: &'static str, failure_reason: &'static str) -> Self {
        Self {
            name: name.into(),
            role,
            manager: manager::CROSSPLANE,
            failure_reason,
            root_generation: true,
            dialect: Dialect::CROSSPLANE,
            only: None,
        }
    }
}

/// Why a pass ended without a report of its own.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ReconcileError {
    /// The subject has changed or gone, so a verdict would be about the past. A new pass follows.
    #[error("the object has changed")]
    Stale,
    /// The pass could not do its work. The message goes into `Synced`, and the pass is retried.
    #[error("{0}")]
    Failed(String),
}

impl ReconcileError {
    /// Says what was being tried.
    #[must_use]
    pub fn while_trying_to(self, action: impl std::fmt::Display) -> Self {
        match self {
            Self::Failed(message) => Self::Failed(format!("cannot {action}: {message}")),
            Self::Stale => self,
        }
    }
}

impl From<ApiError> for ReconcileError {
    fn from(error: ApiError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<Unreadable> for ReconcileError {
    fn from(error: Unreadable) -> Self {
        Self::Failed(error.to_string())
    }
}
