//! The life of one object: wait for a reason, take a turn, run a pass, write its report.

use std::mem::take;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use plumb_api::names::{RECORD, annotation};
use plumb_client::Object;
use plumb_status::types::SYNCED;
use plumb_status::{Activity, Ending, Event, Report, is_mere_progress, reasons};
use serde_json::Value;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use super::controller::Shared;
use super::notices::{Notice, Told};
use super::pacing::Pacing;
use super::pass::Scratch;
use super::subject::{Subject, WriteError, refusal};
use crate::cache::{Listener, Reads, Target};
use crate::supported_fields::Supported;
use crate::{Predicate, ReconcileContext, ReconcileError, Reconciler};
use plumb_client::semaphore::{Permit, URGENT};

/// How long a report of mere progress waits for the next.
const PROGRESS_DELAY: Duration = Duration::from_secs(2);
/// How long a slow call stays out of the status after a change.
const SILENCE_AFTER_CHANGE: Duration = Duration::from_secs(2);
/// The same for a pass that nothing but time has started, which should normally write nothing.
const SILENCE_IN_ROUTINE: Duration = Duration::from_secs(14);
/// How often what cannot be watched is read.
const POLL_IF_UNWATCHED: Duration = Duration::from_secs(30);
const PAUSED: &str = "Reconciliation (including deletion) is paused by the annotation crossplane.io/paused";

/// Why a pass starts.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    /// The worker is new: so is the object, or the process.
    Start,
    Change,
    Timer,
}

/// A report that may yet be replaced by a better one.
struct Held {
    report: Report,
    until: Instant,
}

pub(super) struct Worker<R: Reconciler> {
    reconciler: Arc<R>,
    memory: R::Memory,
    ctx: ReconcileContext,
    pacing: Pacing,
    held: Option<Box<Held>>,
    told: Told,
    _listener: Listener,
}

impl<R: Reconciler> Worker<R> {
    pub(super) fn new(shared: Arc<Shared>, reconciler: Arc<R>, object: Arc<Object>) -> Self {
        let reads = Reads::new(shared.subscriptions.clone());
        Self {
            _listener: shared.store().listen(Target::One(object.key().clone()), reads.bell.clone()),
            pacing: Pacing::new(&shared.settings, Instant::now()),
            ctx: ReconcileContext {
                subject: Subject::new(shared.clone(), object),
                shared,
                reads,
                scratch: Default::default(),
            },
            reconciler,
            memory: R::Memory::default(),
            held: None,
            told: Told::default(),
        }
    }

    /// Runs until the object has gone or the controller stops.
    ///
    /// Boxes keep a sleeping task small: a future has room for all that it ever awaits, and for its arguments twice.
    pub(super) async fn run(mut self: Box<Self>) {
        let (shared, key) = (self.ctx.shared.clone(), self.ctx.object().key().clone());
        let mut cause = Some(Cause::Start);
        while let Some(now) = cause {
            let Some(permit) = shared.stop.run_until_cancelled(take_turn(&self.ctx)).await else { break };
            let is_edited = self.ctx.subject.has_changed(Predicate::SpecOrMetadata);
            let Some(object) = self.ctx.subject.advance() else { break };
            let span = tracing::info_span!("pass", controller = shared.profile.name, object = %key);
            if self.reconciler.attends(&object) {
                Box::pin(URGENT.scope(is_edited, self.run_pass(object, now, permit)).instrument(span)).await;
            } else {
                drop(permit);
                self.held = None;
                self.ctx.reads.end_pass();
                self.pacing.after_pass(Default::default(), &shared.settings, Instant::now());
            }
            cause = self.rest().await;
        }
        if shared.stop.is_cancelled() {
            Box::pin(self.release_held()).await;
        }
    }

    async fn rest(&mut self) -> Option<Cause> {
        let stop = self.ctx.shared.stop.clone();
        let mut delayed = false;
        loop {
            self.ctx.subject.latest()?;
            let (cause, start) = self.next_start();
            if start <= Instant::now() {
                if cause == Cause::Change {
                    let is_edited = || self.ctx.subject.has_changed(Predicate::SpecOrMetadata);
                    self.pacing.let_burst_pass(&self.ctx.reads.bell, is_edited).await;
                }
                self.ctx.shared.metrics.woken(delayed);
                return Some(cause);
            }
            delayed = cause == Cause::Change;
            let release = self.held.as_ref().map(|held| held.until).filter(|until| *until < start);
            tokio::select! {
                () = stop.cancelled() => return None,
                () = self.ctx.reads.bell.notified() => {}
                () = sleep_until(release.unwrap_or(start)) => if release.is_some() {
                    Box::pin(self.release_held()).await;
                }
            }
        }
    }

    fn next_start(&self) -> (Cause, Instant) {
        let (subject, pacing) = (&self.ctx.subject, &self.pacing);
        if subject.has_changed(Predicate::SpecOrMetadata) {
            (Cause::Change, pacing.earliest)
        } else if subject.has_changed(Predicate::Everything) || self.ctx.reads.have_changed() {
            (Cause::Change, pacing.earliest.max(pacing.muted_until))
        } else {
            (Cause::Timer, pacing.earliest.max(pacing.due))
        }
    }

    async fn run_pass(&mut self, object: Arc<Object>, cause: Cause, permit: Permit) {
        let _under_way = self.ctx.shared.metrics.pass_started();
        // Held to the end, so that all who ask for it share one tree.
        let json = object.content().unwrap_or_default();
        let is_news = cause == Cause::Change || !is_evaluated(&json, object.generation());
        let silence = if is_news { SILENCE_AFTER_CHANGE } else { SILENCE_IN_ROUTINE };
        *self.ctx.scratch.lock() = Scratch { permit, silence, ..Scratch::default() };

        let report = match self.reconcile(&json).await {
            Ok(report) => Some(report),
            Err(ReconcileError::Failed(message)) => Some(Report::failed(&message)),
            Err(ReconcileError::Stale) => None,
        };
        let held_until = self.held.take().map(|held| held.until);
        let outcome = match report {
            Some(report) => self.deliver(self.with_unsupported_fields(report, &json), held_until).await,
            None => Err(ReconcileError::Stale),
        };
        let result = match &outcome {
            Ok(report) if report.error().is_none() => "success",
            Err(ReconcileError::Stale) => "requeue",
            _ => "error",
        };
        self.ctx.shared.metrics.pass_ended(result);
        crate::telemetry::pass_ended(result);
        if let Ok(report) = &outcome {
            self.reconciler.reported(&self.ctx, report, &mut self.memory);
        }
        self.conclude(outcome.as_ref().ok());
    }

    async fn reconcile(&mut self, object: &Value) -> Result<Report, ReconcileError> {
        if R::PAUSABLE && object["metadata"]["annotations"][annotation::PAUSED] == "true" {
            return Ok(Report::paused(PAUSED));
        }
        let ctx = AssertUnwindSafe(self.reconciler.reconcile(&self.ctx, &mut self.memory));
        ctx.catch_unwind()
            .await
            .unwrap_or_else(|_| Err(ReconcileError::Failed("internal error: see Plumbline's log".into())))
    }

    /// Adds the condition that names the fields which the object uses and we do not act on, if there are any.
    fn with_unsupported_fields(&self, report: Report, object: &Value) -> Report {
        if !R::KEEPS_STATUS || report.ending == Ending::Deferred {
            return report;
        }
        let shared = &self.ctx.shared;
        let supported = Supported::lookup(&shared.cluster, shared.api.r#type());
        let Some(condition) = supported.and_then(|supported| supported.condition(object)) else { return report };
        self.ctx.record(Event::warning(&condition.reason, &condition.message));
        report.with(condition)
    }

    /// Writes a report or holds it. Returns the report that stands.
    async fn deliver(&mut self, report: Report, held_until: Option<Instant>) -> Result<Report, ReconcileError> {
        if !R::KEEPS_STATUS {
            // No status remembers what was said before a restart, so the first pass's events count as news.
            self.ctx.scratch.lock().wrote |= report.ending != Ending::Deferred;
            return Ok(report);
        }
        let until = held_until.unwrap_or_else(|| Instant::now() + PROGRESS_DELAY);
        let expects_answer = self.ctx.scratch.lock().expects_answer;
        if (report.may_wait || expects_answer) && until > Instant::now() {
            let (status, owned) = self.ctx.subject.status_after(&report)?;
            if status != owned && (expects_answer || is_mere_progress(&*self.ctx.object().content()?, &status)) {
                self.held = Some(Box::new(Held { report: report.clone(), until }));
                return Ok(report);
            }
        }
        write(&self.ctx, report).await
    }

    async fn release_held(&mut self) {
        let Some(held) = self.held.take() else { return };
        if !write(&self.ctx, held.report).await.is_ok_and(|report| report.error().is_none()) {
            self.pacing.due = Instant::now();
        }
    }

    /// Emits the pass's events and schedules the next. Without a report that stands, it is retried.
    fn conclude(&mut self, report: Option<&Report>) {
        let retried =
            |report: &Report| report.error().is_some() && !matches!(report.activity, Activity::Stalled { .. });
        if let Some(event) = report.and_then(|report| event_for(report, self.ctx.shared.profile.failure_reason)) {
            // The reconciler may have told of it already, under a more exact reason.
            if !self.ctx.scratch.lock().events.iter().any(|told| told.event.message == event.message) {
                self.ctx.record(event);
            }
        }
        let Scratch { mut wishes, events, wrote, .. } = take(&mut *self.ctx.scratch.lock());
        self.told.news(events, wrote, report.is_some()).into_iter().for_each(|notice| self.emit(notice));
        self.ctx.reads.end_pass();
        if report.is_some_and(|report| report.ending == Ending::Complete) && self.held.is_none() {
            self.ctx.subject.ledger.sweep();
        }
        if self.ctx.reads.are_unwatched() {
            wishes.run_within(POLL_IF_UNWATCHED);
        }
        wishes.retry |= report.is_none_or(retried);
        if wishes.retry {
            self.ctx.shared.metrics.retried();
        }
        self.pacing.after_pass(wishes, &self.ctx.shared.settings, Instant::now());
    }

    fn emit(&self, Notice { event, about }: Notice) {
        let shared = &self.ctx.shared;
        let (api, object) = about.unwrap_or_else(|| (shared.api.clone(), self.ctx.object()));
        shared.events.record(&shared.profile.name, api.r#type(), &object, event);
    }
}

fn is_evaluated(object: &Value, generation: i64) -> bool {
    let conditions = object["status"]["conditions"].as_array();
    conditions.is_some_and(|conditions| conditions.iter().any(|entry| entry["observedGeneration"] == generation))
}

async fn take_turn(ctx: &ReconcileContext) -> Permit {
    let _queued = ctx.shared.metrics.queued();
    let edited = async {
        while !ctx.subject.has_changed(Predicate::SpecOrMetadata) {
            ctx.reads.bell.notified().await;
        }
    };
    ctx.shared.permits.acquire_or_escalate(edited).await
}

/// Returns the report that was written, which is another if the schema refused the first.
#[tracing::instrument(name = "report", level = "trace", skip_all)]
async fn write(ctx: &ReconcileContext, mut report: Report) -> Result<Report, ReconcileError> {
    let mut written = ctx.subject.write(&report).await;
    // After an upgrade, a CRD gets the field for the record a moment after its objects' first passes.
    if matches!(&written, Err(WriteError::Invalid(error)) if error.to_string().contains(&format!(".status.{RECORD}:")))
        && report.amendments.remove(RECORD).is_some()
    {
        ctx.retry();
        written = ctx.subject.write(&report).await;
    }
    if let Err(WriteError::Invalid(error)) = &written {
        report = report.refused(&refusal(error));
        written = ctx.subject.write(&report).await;
    }
    let error = match written {
        Ok(wrote) => {
            ctx.scratch.lock().wrote |= wrote;
            return Ok(report);
        }
        Err(WriteError::Halted(error)) => error,
        Err(WriteError::Invalid(error)) => error.into(),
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
