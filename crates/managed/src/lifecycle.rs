//! The reconciler that a provider gets.

mod patches;
mod steps;

use std::time::Instant;

use plumb_client::Object;
use plumb_object::TypeRef;
use plumb_runtime::{ReconcileContext, ReconcileError, Reconciler};
use plumb_status::types::{READY, SYNCED};
use plumb_status::{Activity, Condition, Event, Report};

use self::steps::Steps;
use crate::decision::State;
use crate::metrics::{KindMetrics, ObjectMetrics};
use crate::report::ReportBuilder;
use crate::{Conventions, ErrorClass, Failure, ManagedMetrics, Provider, Stage, requests};

/// Reconciles one managed kind.
pub struct Managed<P> {
    provider: P,
    conventions: Conventions,
    metrics: KindMetrics,
}

/// What is remembered about one object.
#[derive(Default)]
pub struct Memory<M> {
    provider: M,
    metrics: ObjectMetrics,
    /// Until when a read may still show what was there before the last update.
    unsettled_until: Option<Instant>,
}

impl<P: Provider> Managed<P> {
    /// The reconciler for a kind.
    pub fn new(provider: P, conventions: Conventions, r#type: &TypeRef, metrics: &ManagedMetrics) -> Self {
        Self { provider, conventions, metrics: metrics.of(r#type) }
    }

    /// Observes again once reads show the last update. If an edit is reverted at once, a stale read matches the spec
    /// although the resource still has the edit.
    fn requeue_once_settled(&self, ctx: &ReconcileContext, was_updated: bool, until: &mut Option<Instant>) {
        if was_updated {
            *until = self.conventions.settles_within.map(|lag| Instant::now() + lag);
        }
        if let Some(left) = until.and_then(|until| until.checked_duration_since(Instant::now())) {
            ctx.run_again_within(left);
        }
    }

    fn schedule(&self, ctx: &ReconcileContext, state: State, report: &Report) {
        if matches!(state, State::AwaitingCreation | State::AwaitingChange) {
            ctx.retry();
        }
        if let (Activity::Reconciling { .. }, Some(soon)) = (&report.activity, self.conventions.poll_while_waiting) {
            ctx.run_again_within(soon);
        }
    }
}

impl<P: Provider> Reconciler for Managed<P> {
    type Memory = Memory<P::Memory>;

    fn attends(&self, object: &Object) -> bool {
        self.provider.attends(object)
    }

    async fn reconcile(&self, ctx: &ReconcileContext, memory: &mut Self::Memory) -> Result<Report, ReconcileError> {
        let object = ctx.object().content()?;
        self.metrics.reconcile_started(&mut memory.metrics, &object);
        let was_ready = Condition::of(&object, READY).is_some_and(|ready| ready.is_true());
        let mut builder = ReportBuilder { was_ready, deleting: ctx.object().is_deleting(), ..ReportBuilder::default() };
        let outcome = Steps::new(self, ctx, &mut builder).run(memory).await;
        // An update that is refused for good would otherwise be sent again each time that reads have settled.
        let is_refused = outcome.as_ref().is_err_and(Failure::is_terminal);
        self.requeue_once_settled(ctx, builder.was_updated && !is_refused, &mut memory.unsettled_until);
        let mut report = match &outcome {
            Ok(State::Paused) => return Ok(builder.completed(State::Paused)),
            Ok(state) => {
                let report = builder.completed(*state);
                self.schedule(ctx, *state, &report);
                if state.is_converged() {
                    let ready = report.condition(READY).is_some_and(Condition::is_true);
                    self.metrics.matched(&mut memory.metrics, &object, ready);
                }
                report
            }
            Err(failure) if failure.class == ErrorClass::Stale => return Err(ReconcileError::Stale),
            Err(failure) => {
                ctx.record(Event::warning(failure.stage.unwrap_or(Stage::Observe).event_reason(), &failure.message));
                builder.failed(failure)
            }
        };
        ctx.run_again_within(requests::poll_interval(ctx, self.conventions.poll));
        report = self.provider.finish(ctx, &mut memory.provider, outcome.as_ref().err(), report);
        if self.conventions.echoes_requests {
            requests::acknowledge(ctx, &object, &mut report);
        }
        Ok(report)
    }

    fn reported(&self, ctx: &ReconcileContext, report: &Report, memory: &mut Self::Memory) {
        let is_true = |r#type| {
            let stored = || Condition::of(&*ctx.object().content().ok()?, r#type);
            report.condition(r#type).cloned().or_else(stored).is_some_and(|condition| condition.is_true())
        };
        self.metrics.count(&mut memory.metrics, is_true(READY), is_true(SYNCED));
    }
}
