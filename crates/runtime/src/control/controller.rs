//! Starts and stops controllers. A controller is one task for each object of its kind.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use plumb_client::{Api, Cluster};
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::permits::Permits;
use super::shared::Shared;
use super::worker::Worker;
use crate::cache::Subscriptions;
use crate::events::Recorder;
use crate::executor::preemptible;
use crate::memory::{Budget, SharedInputs};
use crate::metrics::ControllerMetrics;
use crate::{Metrics, Profile, Reconciler, Settings};

/// How long a shutdown waits for reconciles that are under way.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a shutdown waits for unwritten events, which are not worth keeping the next leader waiting.
const EVENT_FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

/// How long an object waits for a new worker if a bug has ended its last.
const RESTART_DELAY: Duration = Duration::from_secs(5);

/// Runs a process's controllers, as controller-runtime's manager does. Clones are the same runtime.
#[derive(Clone)]
pub struct Runtime {
    cluster: Cluster,
    settings: Settings,
    metrics: Arc<Metrics>,
    events: Recorder,
    budget: Arc<Budget>,
    inputs: Arc<SharedInputs>,
    stop: CancellationToken,
    controllers: TaskTracker,
}

/// A running controller. It stops when dropped.
pub struct Controller {
    stop: DropGuard,
    task: JoinHandle<()>,
}

impl Runtime {
    /// A runtime with no controller yet.
    pub fn new(cluster: Cluster, settings: Settings, metrics: Arc<Metrics>) -> Self {
        let events = Recorder::start(cluster.clone(), settings.cluster_scoped_events, metrics.clone());
        let budget = Arc::new(Budget::new(settings.memory_budget, metrics.track_memory(settings.memory_budget)));
        let inputs = Arc::new(SharedInputs::new(budget.clone()));
        Self {
            cluster,
            settings,
            metrics,
            events,
            budget,
            inputs,
            stop: CancellationToken::new(),
            controllers: TaskTracker::new(),
        }
    }

    /// The cluster that holds the objects to reconcile.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub(crate) fn metrics(&self) -> &Arc<Metrics> {
        &self.metrics
    }

    /// Starts reconciling every object of a kind.
    pub fn start(&self, profile: Profile, api: Api, reconciler: impl Reconciler) -> Controller {
        let shared = self.controller_state(profile, api);
        let stop = shared.stop.clone().drop_guard();
        let task = self.controllers.spawn(preemptible(supervise(Arc::new(shared), Arc::new(reconciler))));
        Controller { stop, task }
    }

    pub(super) fn controller_state(&self, profile: Profile, api: Api) -> Shared {
        let metrics = Arc::new(ControllerMetrics::start(self.metrics.clone(), &profile.name));
        let subscriptions = Arc::new(Subscriptions::new(metrics.clone()));
        Shared {
            own_kind: subscriptions.subscribe(&api, profile.role),
            cluster: self.cluster.clone(),
            settings: self.settings.clone(),
            permits: Permits::new(self.settings.concurrency),
            events: self.events.clone(),
            budget: self.budget.clone(),
            inputs: self.inputs.clone(),
            stop: self.stop.child_token(),
            profile,
            api,
            subscriptions,
            metrics,
        }
    }

    /// A runtime for some of the controllers, so that they can be stopped together. They also stop with this one.
    #[must_use]
    pub fn child(&self) -> Self {
        let child = Self { stop: self.stop.child_token(), controllers: TaskTracker::new(), ..self.clone() };
        let ending = child.clone();
        self.controllers.spawn(async move {
            ending.stop.cancelled().await;
            ending.drain().await;
        });
        child
    }

    /// Stops every controller, and returns once no reconcile is under way, however long that takes.
    pub async fn drain(&self) {
        self.stop.cancel();
        self.controllers.close();
        self.controllers.wait().await;
    }

    /// Stops every controller, letting reconciles that are under way finish and report.
    pub async fn shut_down(&self) {
        if tokio::time::timeout(SHUTDOWN_TIMEOUT, self.drain()).await.is_err() {
            tracing::warn!("some passes did not finish in time; they run again at the next start");
        }
        drop(tokio::time::timeout(EVENT_FLUSH_TIMEOUT, self.events.flush()).await);
    }
}

impl Controller {
    /// Returns once no reconcile is under way any more.
    pub async fn stop(self) {
        drop(self.stop);
        drop(self.task.await);
    }
}

async fn supervise<R: Reconciler>(shared: Arc<Shared>, reconciler: Arc<R>) {
    tracing::info!(controller = shared.profile.name, "controller started");
    let mut additions = shared.store().additions();
    let mut workers = JoinSet::new();
    let mut with_worker = HashSet::new();
    loop {
        let key = tokio::select! {
            () = shared.stop.cancelled() => break,
            Some(key) = additions.recv() => key,
            // Another object may have taken the name while its worker was ending.
            Some(Ok(key)) = workers.join_next() => {
                with_worker.remove(&key);
                key
            }
        };
        if shared.profile.only.as_ref().is_some_and(|only| *only != key) {
            continue;
        }
        let Some(object) = shared.store().get(&key) else { continue };
        if with_worker.insert(key.clone()) {
            let worker = Box::new(Worker::new(shared.clone(), reconciler.clone(), object));
            workers.spawn(async move {
                if AssertUnwindSafe(preemptible(worker.run())).catch_unwind().await.is_err() {
                    tokio::time::sleep(RESTART_DELAY).await;
                }
                key
            });
        }
    }
    while workers.join_next().await.is_some() {}
    shared.metrics.controller_stopped();
    tracing::info!(controller = shared.profile.name, "controller stopped");
}
