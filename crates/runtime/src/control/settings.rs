//! How controllers are configured.

use std::time::Duration;

use plumb_api::names::manager;
use plumb_client::Key;
use plumb_status::Dialect;

/// What all controllers of a process have in common.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The longest that an object goes without a reconcile.
    pub sync_interval: Duration,
    /// The shortest interval that an object's annotation can ask for.
    pub min_poll_interval: Duration,
    /// How many reconciles of one controller work at once. One that waits for a slow call does not count.
    pub concurrency: usize,
    /// How many bytes the reconciles of all controllers may hold at once.
    pub memory_budget: usize,
    /// How many reconciles in quick succession one object may have.
    pub burst: f64,
    /// How many reconciles a second an object may have once its burst is spent.
    pub reconciles_per_second: f64,
    /// Whether cluster-scoped objects get events, which go into the namespace `default`.
    pub cluster_scoped_events: bool,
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
    /// The reason of the warning event for a failed reconcile.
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
