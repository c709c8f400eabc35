//! What a reconciler can do during one reconcile.

mod waiting;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use plumb_api::names::annotation::POLL_INTERVAL;
use plumb_client::precondition::{require_absent, require_version};
use plumb_client::semaphore::Permit;
use plumb_client::{Api, ApiError, Cluster, Key, Object, Selector};
use plumb_object::ObjectExt;
use plumb_status::fight::Fight;
use plumb_status::{Event, Report};
use serde_json::{Map, Value, json};

use super::apply_cache::{ApplyCache, ApplyRequest};
use super::event_deduper::PendingEvent;
use super::rate_limiter::Requeue;
use super::shared::Shared;
use super::status_writer::{StatusWriter, WriteError, refusal_message};
use super::tracked_object::TrackedObject;
use crate::cache::{Query, ReadTracker, Reflector};
use crate::memory::{Claim, Lane};
use crate::{Field, Predicate, ReconcileError, WatchSpec};

/// Discovery and OpenAPI documents follow a CRD by moments, and cannot be watched.
const PUBLICATION_LAG: Duration = Duration::from_secs(2);
/// How many reads one reconcile confirms at a time.
const CONFIRMED_AT_ONCE: usize = 16;

/// One object's view of the cluster. Whatever it reads, or finds absent, starts the next reconcile when it changes.
///
/// The first read of a thing is the one that counts, until the reconcile applies that thing or starts over. So a
/// reconcile that reads back what it applied is not woken by it, and reading twice cannot hide another writer's change.
pub struct ReconcileContext {
    pub(super) shared: Arc<Shared>,
    pub(super) tracked: TrackedObject,
    pub(super) apply_cache: ApplyCache,
    pub(super) reads: ReadTracker,
    pub(super) claim: Claim,
    pub(super) state: Mutex<ReconcileState>,
}

/// What lasts for one reconcile only.
#[derive(Default)]
pub(super) struct ReconcileState {
    pub(super) permit: Permit,
    /// How much longer slow calls may take before the status shows them.
    pub(super) grace_period: Duration,
    pub(super) requeue: Requeue,
    pub(super) events: Vec<PendingEvent>,
    /// Whether the reconcile has changed anything in the cluster.
    pub(super) wrote: bool,
    /// See [`ReconcileContext::expect_answer`].
    pub(super) expects_answer: bool,
    /// The object as last patched. It is held so that it is parsed once.
    pub(super) patched: Option<Arc<Value>>,
    /// See [`ReconcileContext::set_callee`].
    pub(super) lane: Option<Lane>,
    /// What the reconcile was waiting for when it was abandoned for lack of memory.
    pub(super) abandoned_wait: Option<String>,
}

impl ReconcileContext {
    pub(super) fn new(shared: Arc<Shared>, object: Arc<Object>) -> Self {
        Self {
            tracked: TrackedObject::new(shared.clone(), object),
            apply_cache: ApplyCache::default(),
            reads: ReadTracker::new(shared.subscriptions.clone()),
            claim: Claim::new(shared.budget.clone(), &shared),
            state: Mutex::default(),
            shared,
        }
    }

    pub(super) fn status_writer(&self) -> StatusWriter<'_> {
        StatusWriter { shared: &self.shared, tracked: &self.tracked, apply_cache: &self.apply_cache }
    }

    /// The cluster that holds the object.
    pub fn cluster(&self) -> &Cluster {
        &self.shared.cluster
    }

    /// The client for the kind that is reconciled.
    pub fn api(&self) -> &Api {
        &self.shared.api
    }

    /// The object to reconcile, with whatever this reconcile has patched.
    pub fn object(&self) -> Arc<Object> {
        self.tracked.current()
    }

    /// An object, as far as the cache knows. Use [`ReconcileContext::get_or_fetch`] before acting on its absence.
    pub async fn get(&self, api: &Api, key: &Key, watch: WatchSpec) -> Result<Option<Arc<Object>>, ApiError> {
        Ok(self.reads.read(api, Query::One(key.clone()), watch).await?.pop())
    }

    /// An object, which is absent only if the API server says so.
    pub async fn get_or_fetch(&self, api: &Api, key: &Key, watch: WatchSpec) -> Result<Option<Arc<Object>>, ApiError> {
        if let Some(cached) = self.get(api, key, watch).await? {
            return Ok(Some(cached));
        }
        let Some(found) = api.get(key).await? else { return Ok(None) };
        // The answer has entered the cache. Reading it from there keeps it from looking like a change.
        self.reads.unpin(api, key);
        Ok(self.get(api, key, watch).await?.or(Some(found)))
    }

    /// An object as this reconcile first saw it, so that two steps of one decision agree.
    pub async fn get_as_seen(&self, api: &Api, key: &Key, watch: WatchSpec) -> Result<Option<Arc<Object>>, ApiError> {
        match self.reads.pinned(api, Query::One(key.clone()), watch) {
            Some(mut seen) => Ok(seen.pop()),
            None => self.get(api, key, watch).await,
        }
    }

    /// Declares that what is read from now on is decided on afresh, and counts in place of earlier reads.
    pub fn start_over(&self) {
        self.reads.unpin_all();
    }

    /// The objects that match, ordered by namespace and name.
    pub async fn select(
        &self,
        api: &Api,
        mut selector: Selector,
        watch: WatchSpec,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        if selector.namespace.as_deref() == Some("") || !api.is_namespaced() {
            selector.namespace = None;
        }
        self.reads.read(api, Query::Matching(selector.into()), watch).await
    }

    /// The objects in which a field has this value, ordered by namespace and name.
    pub async fn select_by(
        &self,
        api: &Api,
        field: Field,
        value: &str,
        watch: WatchSpec,
    ) -> Result<Vec<Arc<Object>>, ApiError> {
        self.reads.read(api, Query::WithField((field, value.to_owned()).into()), watch).await
    }

    /// The composed resources that match and have no owner reference, as far as the kind's watch has told. The
    /// reconcile must have read from that kind, and is not woken by a change in this answer.
    pub fn unowned_children(&self, api: &Api, selector: &Selector) -> Vec<Arc<Object>> {
        api.cache::<Reflector>().map(|reflector| reflector.store.unowned_children(selector)).unwrap_or_default()
    }

    /// Takes back a [`ReconcileContext::select`] whose later answers will not matter.
    pub fn forget(&self, api: &Api, selector: Selector, watch: WatchSpec) {
        self.reads.forget(api, Query::Matching(selector.into()), watch);
    }

    /// Makes any change to a CRD start a reconcile, for one that misses a kind or has read a schema.
    pub async fn wake_on_crd_changes(&self) {
        self.wake_on_crd_changes_in(self.cluster()).await;
    }

    /// Makes any change to a CRD of the given cluster start a reconcile.
    pub async fn wake_on_crd_changes_in(&self, cluster: &Cluster) {
        let watch = WatchSpec { role: "CustomResourceDefinition", predicate: Predicate::Everything };
        let crds = cluster.crd_changes();
        if self.reads.has_changed(crds, Query::all(), watch) {
            self.run_again_within(PUBLICATION_LAG);
        }
        // Without the right to list CRDs, the failed read is polled.
        drop(self.select(crds, Selector::default(), watch).await);
    }

    /// Why the server refuses to let a kind be watched, if it does. A change in that starts a reconcile.
    pub async fn watch_refusal(&self, api: &Api, watch: WatchSpec) -> Option<String> {
        self.reads.refusal(api, watch).await
    }

    /// Whether applying `desired` would change `live`.
    pub async fn would_change(
        &self,
        api: &Api,
        manager: &str,
        desired: &Value,
        live: &Object,
    ) -> Result<bool, ReconcileError> {
        self.apply_cache.would_change(ApplyRequest { api, manager, status: false, desired }, live).await
    }

    /// The fight for fields that `manager` applies to the object with this UID, as of the last
    /// [`ReconcileContext::would_change`] or apply. A reconcile follows when a repair is due, or the fight is over.
    pub fn fight(&self, manager: &str, uid: &str) -> Option<Fight> {
        let fight = self.apply_cache.fights.get(manager, uid)?;
        if let Some(delay) = fight.changes_in {
            self.run_again_within(delay);
        }
        Some(fight)
    }

    /// Applies an object on the server, and returns the result.
    #[tracing::instrument(level = "trace", skip_all, fields(kind = %api.r#type(), name = desired.name()))]
    pub async fn apply(&self, api: &Api, manager: &str, desired: &Value) -> Result<Arc<Object>, ApiError> {
        let apply = ApplyRequest { api, manager, status: false, desired };
        Ok(self.record_applied(apply, api.apply(manager, desired).await?))
    }

    /// Applies an object only over the version `live` or, without one, only if there is no such object.
    /// Otherwise the decision was made on a stale view, and a new reconcile follows.
    #[tracing::instrument(name = "apply", level = "trace", skip_all, fields(kind = %api.r#type(), name = desired.name()))]
    pub async fn apply_over(
        &self,
        api: &Api,
        manager: &str,
        desired: &Value,
        live: Option<&Object>,
    ) -> Result<Arc<Object>, ReconcileError> {
        let mut guarded = desired.clone();
        match live {
            Some(live) => require_version(&mut guarded, live),
            None => require_absent(&mut guarded),
        }
        let apply = ApplyRequest { api, manager, status: false, desired };
        let error = match api.apply(manager, &guarded).await {
            Ok(applied) => return Ok(self.record_applied(apply, applied)),
            Err(error) => error,
        };
        if error.is_conflict() {
            // The answer enters the cache. If it is what we had, the conflict was a webhook's way of refusing.
            let found = api.get(&api.key_of(desired)).await?;
            if found.as_deref().map(Object::version) != live.map(Object::version) {
                return Err(ReconcileError::Stale);
            }
        }
        Err(error.into())
    }

    fn record_applied(&self, apply: ApplyRequest<'_>, applied: Arc<Object>) -> Arc<Object> {
        self.state.lock().wrote = true;
        self.reads.unpin(apply.api, applied.key());
        self.apply_cache.applied(apply, &applied);
        applied
    }

    /// Merges a patch into the object, unless it has changed. The result counts as evaluated.
    #[tracing::instrument(name = "patch", level = "trace", skip_all)]
    pub async fn patch_object(&self, patch: Value) -> Result<Arc<Object>, ReconcileError> {
        let patched = self.tracked.patch(patch).await?;
        let mut state = self.state.lock();
        state.wrote = true;
        state.patched = patched.content().ok();
        Ok(patched)
    }

    /// Asks the server whether the object's spec and metadata are still those that were evaluated.
    pub async fn confirm_object(&self) -> Result<(), ReconcileError> {
        self.tracked.confirm().await?;
        Ok(())
    }

    /// Asks the server whether all that has been read since [`ReconcileContext::start_over`] still holds. A watch can
    /// lag by any time and look healthy, so this comes before whatever cannot be undone.
    pub async fn confirm_reads(&self) -> Result<(), ReconcileError> {
        let mut answers = futures::stream::iter(self.reads.confirmations()).buffer_unordered(CONFIRMED_AT_ONCE);
        while let Some(holds) = answers.next().await {
            if !holds? {
                return Err(ReconcileError::Stale);
            }
        }
        Ok(())
    }

    /// Gives the object a finalizer, if it lacks it.
    pub async fn add_finalizer(&self, finalizer: &str) -> Result<(), ReconcileError> {
        let mut finalizers = self.object().metadata().finalizers.clone();
        if !finalizers.iter().any(|present| present == finalizer) {
            finalizers.push(finalizer.to_owned());
            self.patch_object(json!({"metadata": {"finalizers": finalizers}})).await?;
        }
        Ok(())
    }

    /// Takes a finalizer from an object that is being deleted. If it was the last, there is nothing left to report on.
    pub async fn remove_finalizer(&self, finalizer: &str) -> Result<(), ReconcileError> {
        let metadata = self.object().metadata();
        let others: Vec<&String> = metadata.finalizers.iter().filter(|present| *present != finalizer).collect();
        if others.len() < metadata.finalizers.len() {
            self.patch_object(json!({"metadata": {"finalizers": others}})).await?;
        }
        if others.is_empty() { Err(ReconcileError::Stale) } else { Ok(()) }
    }

    /// The object's whole status as it would be after a report.
    pub fn status_after(&self, report: &Report) -> Result<Value, ReconcileError> {
        let (ours, owned) = self.status_writer().status_after(report)?;
        Ok(plumb_client::fields::replace_owned(&self.object().content()?["status"], &owned, ours))
    }

    /// Fails if the schema would refuse these status fields, for a reconcile that is about to act on them.
    pub async fn check_status(&self, fields: Map<String, Value>) -> Result<(), ReconcileError> {
        self.status_writer().dry_run(&Report { fields: Some(fields), ..Report::synced() }).await.map_err(|error| {
            match error {
                WriteError::Invalid(error) => ReconcileError::Failed(refusal_message(&error)),
                WriteError::Reconcile(error) => error,
            }
        })
    }

    /// Records an event, unless the last reconcile had the same.
    pub fn record(&self, event: Event) {
        self.state.lock().events.push(PendingEvent { event, about: None });
    }

    /// Records an event on another object, unless the last reconcile had the same.
    pub fn record_about(&self, api: &Api, object: &Arc<Object>, event: Event) {
        self.state.lock().events.push(PendingEvent { event, about: Some((api.clone(), object.clone())) });
    }

    /// Says that something which this reconcile has read is about to answer it, so its report may wait briefly for the
    /// next. Meanwhile `status.observedGeneration` shows that work is pending, so a kind without that never waits.
    pub fn expect_answer(&self) {
        self.state.lock().expects_answer = self.shared.profile.root_generation;
    }

    /// Says that several things which this reconcile has read are about to change, so the next waits briefly for them
    /// all.
    pub fn expect_burst(&self) {
        self.state.lock().requeue.expects_burst = true;
    }

    /// Asks for the next reconcile to start within this time, whether or not anything changes.
    pub fn run_again_within(&self, delay: Duration) {
        self.state.lock().requeue.run_within(delay);
    }

    /// The interval at which the object's annotation asks for reconciles, if it does.
    pub fn asked_poll_interval(&self) -> Option<Duration> {
        let object = self.object().content().ok()?;
        match plumb_api::parse_duration(object.annotation(POLL_INTERVAL)?) {
            Ok(asked) => Some(asked.max(self.shared.settings.min_poll_interval)),
            Err(error) => {
                self.record(Event::warning("InvalidPollInterval", format!("{POLL_INTERVAL} is ignored: {error}")));
                None
            }
        }
    }

    /// Asks for another reconcile after a growing delay, as follows an error.
    pub fn retry(&self) {
        self.state.lock().requeue.retry = true;
    }

    /// Asks for a retry of work that keeps causing itself. If that goes on, only edits start a reconcile sooner.
    pub fn slow_down(&self) {
        let requeue = &mut self.state.lock().requeue;
        requeue.retry = true;
        requeue.ignores_changes = true;
    }
}
