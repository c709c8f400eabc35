//! The life of one object: wait for a reason, get a permit, run a reconcile, write its report.

#[cfg(test)]
mod tests;

use std::mem::take;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use plumb_api::names::RECORD;
use plumb_client::Object;
use plumb_client::semaphore::{Permit, URGENT};
use plumb_object::ObjectExt;
use plumb_object::json::items;
use plumb_status::types::SYNCED;
use plumb_status::{Activity, Completion, Event, Report, is_progress_only, reasons};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use super::context::ReconcileState;
use super::event_deduper::{EventDeduper, PendingEvent};
use super::permits::cpu_time_of;
use super::rate_limiter::{RateLimiter, Requeue};
use super::shared::Shared;
use super::status_writer::{WriteError, refusal_message};
use crate::cache::{Listener, Query};
use crate::supported_fields::Supported;
use crate::{Predicate, ReconcileContext, ReconcileError, Reconciler};

/// How long a report of mere progress waits for the next.
const PROGRESS_DELAY: Duration = Duration::from_secs(2);
/// How long a slow call stays out of the status after a change.
const GRACE_AFTER_CHANGE: Duration = Duration::from_secs(2);
/// How long a slow call stays out of the status in a resync, which should normally write nothing.
const GRACE_IN_RESYNC: Duration = Duration::from_secs(14);
/// How often what cannot be watched is read.
const POLL_IF_UNWATCHED: Duration = Duration::from_secs(30);
const PAUSED: &str = "Reconciliation (including deletion) is paused by the annotation crossplane.io/paused";

/// Why a reconcile starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Trigger {
    /// The worker is new: so is the object, or the process.
    Start,
    Change,
    Timer,
}

/// A report that may yet be replaced by a better one.
struct DelayedReport {
    report: Report,
    until: Instant,
}

pub(super) struct Worker<R: Reconciler> {
    reconciler: Arc<R>,
    memory: R::Memory,
    ctx: ReconcileContext,
    rate_limiter: RateLimiter,
    /// The CPU time of the last reconcile.
    last_cost: Option<Duration>,
    delayed: Option<Box<DelayedReport>>,
    event_deduper: EventDeduper,
    _listener: Listener,
}

impl<R: Reconciler> Worker<R> {
    pub(super) fn new(shared: Arc<Shared>, reconciler: Arc<R>, object: Arc<Object>) -> Self {
        let own_key = Query::One(object.key().clone());
        let ctx = ReconcileContext::new(shared, object);
        Self {
            _listener: ctx.shared.store().listen(own_key, ctx.reads.waker.clone()),
            rate_limiter: RateLimiter::new(&ctx.shared.settings, Instant::now()),
            ctx,
            reconciler,
            memory: R::Memory::default(),
            last_cost: None,
            delayed: None,
            event_deduper: EventDeduper::default(),
        }
    }

    /// Runs until the object has gone or the controller stops.
    ///
    /// Boxes keep a sleeping task small: a future has room for all that it ever awaits, and for its arguments twice.
    pub(super) async fn run(mut self: Box<Self>) {
        let shared = self.ctx.shared.clone();
        let key = self.ctx.object().key().clone();
        let mut next = Some(Trigger::Start);
        while let Some(trigger) = next {
            let Some(permit) = shared.stop.run_until_cancelled(acquire_permit(&self.ctx, self.last_cost)).await else {
                break;
            };
            let Some(()) = shared.stop.run_until_cancelled(self.ctx.reserve_object()).await else { break };
            let is_edited = self.ctx.tracked.has_changed(Predicate::SpecOrMetadata);
            let Some(object) = self.ctx.tracked.advance() else { break };
            let span = tracing::info_span!("pass", controller = shared.profile.name, object = %key);
            if self.reconciler.attends(&object) {
                let reconcile =
                    Box::pin(URGENT.scope(is_edited, self.run_once(object, trigger, permit)).instrument(span));
                self.last_cost = Some(cpu_time_of(reconcile).await);
            } else {
                drop(permit);
                self.delayed = None;
                self.ctx.reads.end_reconcile();
                self.rate_limiter.after_reconcile(Requeue::default(), &shared.settings, Instant::now());
            }
            self.ctx.claim.release();
            next = self.wait_for_trigger().await;
        }
        if shared.stop.is_cancelled() {
            Box::pin(self.flush_delayed()).await;
        }
    }

    /// Sleeps until a reconcile is due. Returns nothing if the object has gone or the controller stops.
    async fn wait_for_trigger(&mut self) -> Option<Trigger> {
        let stop = self.ctx.shared.stop.clone();
        let mut is_throttled = false;
        loop {
            self.ctx.tracked.latest()?;
            let (trigger, start) = self.next_start();
            if start <= Instant::now() {
                if trigger == Trigger::Change {
                    let is_edited = || self.ctx.tracked.has_changed(Predicate::SpecOrMetadata);
                    self.rate_limiter.debounce(&self.ctx.reads.waker, is_edited).await;
                }
                self.ctx.shared.metrics.woken(is_throttled);
                return Some(trigger);
            }
            is_throttled = trigger == Trigger::Change;
            let flush_at = self.delayed.as_ref().map(|delayed| delayed.until).filter(|until| *until < start);
            tokio::select! {
                () = stop.cancelled() => return None,
                () = self.ctx.reads.waker.notified() => {}
                () = sleep_until(flush_at.unwrap_or(start)) => if flush_at.is_some() {
                    Box::pin(self.flush_delayed()).await;
                }
            }
        }
    }

    /// Why and when the next reconcile starts, if nothing more happens.
    fn next_start(&self) -> (Trigger, Instant) {
        let tracked = &self.ctx.tracked;
        let rate_limiter = &self.rate_limiter;
        if tracked.has_changed(Predicate::SpecOrMetadata) {
            (Trigger::Change, rate_limiter.earliest)
        } else if tracked.has_changed(Predicate::Everything) || self.ctx.reads.have_changed() {
            (Trigger::Change, rate_limiter.earliest.max(rate_limiter.ignore_changes_until))
        } else {
            (Trigger::Timer, rate_limiter.earliest.max(rate_limiter.due))
        }
    }

    async fn run_once(&mut self, object: Arc<Object>, trigger: Trigger, permit: Permit) {
        let _active = self.ctx.shared.metrics.reconcile_started();
        // Held to the end, so that all who ask for it share one tree.
        let mut json = object.content_to_limit().unwrap_or_default();
        let is_after_change = trigger == Trigger::Change || !is_evaluated(&json, object.generation());
        let grace_period = if is_after_change { GRACE_AFTER_CHANGE } else { GRACE_IN_RESYNC };
        *self.ctx.state.lock() = ReconcileState { permit, grace_period, ..ReconcileState::default() };

        let report = match self.reconcile_within_budget(&mut json).await {
            Ok(report) => Some(report),
            Err(ReconcileError::Failed(message)) => Some(Report::failed(&message)),
            Err(ReconcileError::Stale) => None,
        };
        let delayed_until = self.delayed.take().map(|delayed| delayed.until);
        let outcome = match report {
            Some(report) => self.deliver(self.with_unsupported_fields(report, &json), delayed_until).await,
            None => Err(ReconcileError::Stale),
        };
        let result = match &outcome {
            Ok(report) if report.error().is_none() => "success",
            Err(ReconcileError::Stale) => "requeue",
            _ => "error",
        };
        self.ctx.shared.metrics.reconcile_ended(result);
        crate::telemetry::reconcile_ended(result);
        if let Ok(report) = &outcome {
            self.reconciler.reported(&self.ctx, report, &mut self.memory);
        }
        self.finish(outcome.as_ref().ok());
    }

    /// Starts again whenever the reconcile was abandoned for lack of memory. Nothing stays parsed in between.
    async fn reconcile_within_budget(&mut self, object: &mut Arc<Value>) -> Result<Report, ReconcileError> {
        loop {
            let outcome = self.reconcile(object).await;
            let (Err(ReconcileError::Stale), Some(what)) = (&outcome, self.ctx.take_abandoned_wait()) else {
                return outcome;
            };
            *object = Arc::default();
            self.ctx.await_restart(&what).await?;
            *object = self.ctx.tracked.advance().ok_or(ReconcileError::Stale)?.content()?;
        }
    }

    async fn reconcile(&mut self, object: &Value) -> Result<Report, ReconcileError> {
        if R::PAUSABLE && object.is_paused() {
            return Ok(Report::paused(PAUSED));
        }
        // While its kind's watch is down, the cached object may be out of date, or a version that a restore of etcd has
        // taken back. Acting on that would apply the lost spec again.
        if !self.ctx.shared.store().is_live() {
            Box::pin(self.ctx.confirm_object()).await?;
        }
        if R::KEEPS_STATUS
            && let Err(unreadable) = self.ctx.object().content()
        {
            return Ok(Report::stalled(reasons::UNREADABLE, &unreadable.to_string()));
        }
        let reconcile = AssertUnwindSafe(self.reconciler.reconcile(&self.ctx, &mut self.memory));
        reconcile
            .catch_unwind()
            .await
            .unwrap_or_else(|_| Err(ReconcileError::Failed("internal error: see Plumbline's log".into())))
    }

    /// Adds the condition that names the fields which the object uses and we do not act on, if there are any.
    fn with_unsupported_fields(&self, report: Report, object: &Value) -> Report {
        if !R::KEEPS_STATUS || report.completion == Completion::Deferred {
            return report;
        }
        let shared = &self.ctx.shared;
        let supported = Supported::lookup(&shared.cluster, shared.api.r#type());
        let Some(condition) = supported.and_then(|supported| supported.condition(object)) else { return report };
        self.ctx.record(Event::warning(&condition.reason, &condition.message));
        report.with(condition)
    }

    /// Writes a report or delays it. Returns the report that stands.
    async fn deliver(&mut self, report: Report, delayed_until: Option<Instant>) -> Result<Report, ReconcileError> {
        if !R::KEEPS_STATUS {
            // No status remembers what was said before a restart, so the first reconcile's events count as new.
            self.ctx.state.lock().wrote |= report.completion != Completion::Deferred;
            return Ok(report);
        }
        let until = delayed_until.unwrap_or_else(|| Instant::now() + PROGRESS_DELAY);
        let expects_answer = self.ctx.state.lock().expects_answer;
        if (report.may_wait || expects_answer) && until > Instant::now() {
            let (status, owned) = self.ctx.status_writer().status_after(&report)?;
            if status != owned && (expects_answer || is_progress_only(&*self.ctx.object().content()?, &status)) {
                self.delayed = Some(Box::new(DelayedReport { report: report.clone(), until }));
                return Ok(report);
            }
        }
        write_report(&self.ctx, report).await
    }

    async fn flush_delayed(&mut self) {
        let Some(delayed) = self.delayed.take() else { return };
        if !write_report(&self.ctx, delayed.report).await.is_ok_and(|report| report.error().is_none()) {
            self.rate_limiter.due = Instant::now();
        }
    }

    /// Emits the reconcile's events and schedules the next. Without a report that stands, it is retried.
    fn finish(&mut self, report: Option<&Report>) {
        let retried =
            |report: &Report| report.error().is_some() && !matches!(report.activity, Activity::Stalled { .. });
        if let Some(event) = report.and_then(|report| event_for(report, self.ctx.shared.profile.failure_reason)) {
            // The reconciler may have recorded it already, under a more exact reason.
            if !self.ctx.state.lock().events.iter().any(|pending| pending.event.message == event.message) {
                self.ctx.record(event);
            }
        }
        let ReconcileState { mut requeue, events, wrote, .. } = take(&mut *self.ctx.state.lock());
        for pending in self.event_deduper.filter(events, wrote, report.is_some()) {
            self.emit(pending);
        }
        self.ctx.reads.end_reconcile();
        if report.is_some_and(|report| report.completion == Completion::Complete) && self.delayed.is_none() {
            self.ctx.apply_cache.sweep();
        }
        if self.ctx.reads.are_unwatched() {
            requeue.run_within(POLL_IF_UNWATCHED);
        }
        requeue.retry |= report.is_none_or(retried);
        if requeue.retry {
            self.ctx.shared.metrics.retried();
        }
        self.rate_limiter.after_reconcile(requeue, &self.ctx.shared.settings, Instant::now());
    }

    fn emit(&self, PendingEvent { event, about }: PendingEvent) {
        let shared = &self.ctx.shared;
        let (api, object) = about.unwrap_or_else(|| (shared.api.clone(), self.ctx.object()));
        shared.events.record(&shared.profile.name, api.r#type(), &object, event);
    }
}

fn is_evaluated(object: &Value, generation: i64) -> bool {
    items(&object["status"]["conditions"]).iter().any(|condition| condition["observedGeneration"] == generation)
}

/// Waits in the queue, and for an urgent permit too once the object has been edited.
async fn acquire_permit(ctx: &ReconcileContext, last_cost: Option<Duration>) -> Permit {
    let _queued = ctx.shared.metrics.queued();
    let edited = async {
        while !ctx.tracked.has_changed(Predicate::SpecOrMetadata) {
            ctx.reads.waker.notified().await;
        }
    };
    ctx.shared.permits.acquire(last_cost, edited).await
}

/// Returns the report that was written, which is another if the schema refused the first.
#[tracing::instrument(name = "report", level = "trace", skip_all)]
async fn write_report(ctx: &ReconcileContext, mut report: Report) -> Result<Report, ReconcileError> {
    let mut written = ctx.status_writer().write(&report).await;
    // After an upgrade, a CRD gets the field for the record a moment after its objects' first reconciles.
    let lacks_record = match &written {
        Err(WriteError::Invalid(error)) => error.to_string().contains(&format!(".status.{RECORD}:")),
        _ => false,
    };
    if lacks_record && report.amendments.remove(RECORD).is_some() {
        ctx.retry();
        written = ctx.status_writer().write(&report).await;
    }
    if let Err(WriteError::Invalid(error)) = &written {
        report = report.refused(&refusal_message(error));
        written = ctx.status_writer().write(&report).await;
    }
    let error = match written {
        Ok(wrote) => {
            ctx.state.lock().wrote |= wrote;
            return Ok(report);
        }
        Err(WriteError::Reconcile(error)) => error,
        Err(WriteError::Invalid(error)) => {
            // An object that has no room left for any condition can be told of it only by an event.
            ctx.record(Event::warning("CannotWriteStatus", refusal_message(&error)));
            error.into()
        }
    };
    if let ReconcileError::Failed(error) = &error {
        tracing::error!(error, "cannot write the status; will try again");
        ctx.shared.metrics.status_write_failed();
    }
    Err(error)
}

fn event_for(report: &Report, failure_reason: &str) -> Option<Event> {
    let synced = report.condition(SYNCED)?;
    match synced.reason.as_str() {
        reasons::RECONCILE_ERROR => Some(Event::warning(failure_reason, &synced.message)),
        reasons::RECONCILE_PAUSED => Some(Event::normal("ReconciliationPaused", &synced.message)),
        _ => None,
    }
}
