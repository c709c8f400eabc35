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

use super::worker::Worker;
use crate::cache::{Store, Subscription, Subscriptions};
use crate::events::Recorder;
use crate::metrics::ControllerMetrics;
use crate::{Metrics, Profile, Reconciler};
use plumb_client::semaphore::PrioritySemaphore;

/// How long a shutdown waits for passes that are under way.
const GRACE: Duration = Duration::from_secs(5);
/// How long it then waits for their events, which are not worth keeping the next leader waiting.
const GRACE_FOR_EVENTS: Duration = Duration::from_millis(500);

/// How long an object waits for a new worker if a bug has ended its last.
const AFTER_PANIC: Duration = Duration::from_secs(5);

/// How many passes may work beyond [`Settings::concurrency`], if an edit started them.
const PASSES_FOR_EDITS: usize = 4;

/// What all controllers of a process have in common.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The longest that an object goes without a pass.
    pub sync_interval: Duration,
    /// The shortest interval that an object's annotation can ask for.
    pub min_poll_interval: Duration,
    /// How many passes of one controller work at once. One that waits for a slow call does not count.
    pub concurrency: usize,
    /// How many passes in quick succession one object may have.
    pub burst: f64,
    /// How many passes a second it has after that.
    pub reconciles_per_second: f64,
    /// Whether cluster-scoped objects get events, which go into the namespace `default`.
    pub cluster_scoped_events: bool,
}

/// The home of a process's controllers. Clones are the same runtime.
#[derive(Clone)]
pub struct Runtime {
    cluster: Cluster,
    settings: Settings,
    metrics: Arc<Metrics>,
    events: Recorder,
    stop: CancellationToken,
    controllers: TaskTracker,
}

/// A running controller. It stops when dropped.
pub struct Controller {
    stop: DropGuard,
    task: JoinHandle<()>,
}

/// What the workers of one controller share.
pub(super) struct Shared {
    pub(super) profile: Profile,
    pub(super) api: Api,
    pub(super) cluster: Cluster,
    pub(super) settings: Settings,
    pub(super) permits: PrioritySemaphore,
    pub(super) subscriptions: Arc<Subscriptions>,
    pub(super) metrics: Arc<ControllerMetrics>,
    pub(super) events: Recorder,
    pub(super) stop: CancellationToken,
    own_kind: Arc<Subscription>,
}

impl Shared {
    pub(super) fn store(&self) -> &Arc<Store> {
        self.own_kind.store()
    }
}

impl Runtime {
    /// A runtime with no controller yet.
    pub fn new(cluster: Cluster, settings: Settings, metrics: Arc<Metrics>) -> Self {
        let events = Recorder::start(cluster.clone(), settings.cluster_scoped_events, metrics.clone());
        Self { cluster, settings, metrics, events, stop: CancellationToken::new(), controllers: TaskTracker::new() }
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
        let metrics = Arc::new(ControllerMetrics::start(self.metrics.clone(), &profile.name));
        let subscriptions = Arc::new(Subscriptions::new(metrics.clone()));
        let stop = self.stop.child_token();
        let shared = Shared {
            own_kind: subscriptions.to(&api, profile.role),
            cluster: self.cluster.clone(),
            settings: self.settings.clone(),
            permits: PrioritySemaphore::new(self.settings.concurrency, PASSES_FOR_EDITS),
            events: self.events.clone(),
            stop: stop.clone(),
            profile,
            api,
            subscriptions,
            metrics,
        };
        let task = self.controllers.spawn(supervise(Arc::new(shared), Arc::new(reconciler)));
        Controller { stop: stop.drop_guard(), task }
    }

    /// A home for some of the controllers, which can be stopped together. They also stop with the rest.
    pub(crate) fn branch(&self) -> Self {
        let branch = Self { stop: self.stop.child_token(), controllers: TaskTracker::new(), ..self.clone() };
        let ending = branch.clone();
        self.controllers.spawn(async move {
            ending.stop.cancelled().await;
            ending.drain().await;
        });
        branch
    }

    /// Stops every controller, and returns once no pass is under way, however long that takes.
    pub(crate) async fn drain(&self) {
        self.stop.cancel();
        self.controllers.close();
        self.controllers.wait().await;
    }

    /// Stops every controller, letting passes that are under way finish and report.
    pub async fn shut_down(&self) {
        if tokio::time::timeout(GRACE, self.drain()).await.is_err() {
            tracing::warn!("some passes did not finish in time; they run again at the next start");
        }
        drop(tokio::time::timeout(GRACE_FOR_EVENTS, self.events.flush()).await);
    }
}

impl Controller {
    /// Returns once no pass is under way any more.
    pub async fn stop(self) {
        drop(self.stop);
        drop(self.task.await);
    }
}

async fn supervise<R: Reconciler>(shared: Arc<Shared>, reconciler: Arc<R>) {
    tracing::info!(controller = shared.profile.name, "controller started");
    let mut arrivals = shared.store().arrivals();
    let (mut workers, mut attended) = (JoinSet::new(), HashSet::new());
    loop {
        let key = tokio::select! {
            () = shared.stop.cancelled() => break,
            Some(key) = arrivals.recv() => key,
            // Another object may have taken the name while its worker was ending.
            Some(Ok(key)) = workers.join_next() => {
                attended.remove(&key);
                key
            }
        };
        if shared.profile.only.as_ref().is_some_and(|only| *only != key) {
            continue;
        }
        if let Some(object) = shared.store().get(&key).filter(|_| attended.insert(key.clone())) {
            let worker = Box::new(Worker::new(shared.clone(), reconciler.clone(), object));
            workers.spawn(async move {
                if AssertUnwindSafe(worker.run()).catch_unwind().await.is_err() {
                    tokio::time::sleep(AFTER_PANIC).await;
                }
                key
            });
        }
    }
    while workers.join_next().await.is_some() {}
    shared.metrics.controller_stopped();
    tracing::info!(controller = shared.profile.name, "controller stopped");
}
