//! Decides when an Operation makes an attempt.
//!
//! Reconciles start for many reasons, and attempts are counted. So a reconcile makes one only if the last has been
//! saved and its backoff is over, and otherwise repeats the last report.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use plumb_api::names::annotation;
use plumb_api::operation::Operation;
use plumb_engine::operation::{self, Run, SUCCEEDED, VALID_PIPELINE};
use plumb_function::pipeline::StepResults;
use plumb_runtime::{ReconcileContext, ReconcileError, Reconciler};
use plumb_status::{Completion, Condition, Event, Report};
use serde_json::json;
use tokio::time::Instant;

use super::attempt;
use crate::Context;
use crate::functions::{Capability, FunctionUnavailable, PipelineCheck, check_pipeline};

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// How long a new Operation waits for a Function that may have been applied with it, before that counts as a failure.
const FUNCTION_GRACE: SignedDuration = SignedDuration::from_secs(60);

pub(super) struct Operations(pub(super) Arc<Context>);

pub(super) struct LastAttempt {
    /// The generation and the count of failures that it started from.
    generation: i64,
    failures: i64,
    report: Report,
    retry_at: Instant,
}

impl Reconciler for Operations {
    type Memory = Option<Box<LastAttempt>>;

    async fn reconcile(&self, ctx: &ReconcileContext, last: &mut Self::Memory) -> Result<Report, ReconcileError> {
        let operation = ctx.object().view::<Operation>()?;
        if ctx.object().is_deleting() {
            return Ok(Report { completion: Completion::Failed, ..Report::deleting("waiting for its finalizers") });
        }
        if let Some(verdict) = operation::final_report(&operation) {
            *last = None;
            if let Some(finished) = operation::missing_finished_annotation(&operation) {
                ctx.patch_object(json!({"metadata": {"annotations": {annotation::FINISHED: finished}}})).await?;
            }
            return Ok(verdict);
        }
        if let Some(last) = last.as_ref().filter(|last| last.still_applies_to(&operation)) {
            ctx.run_again_within(last.retry_at.saturating_duration_since(Instant::now()));
            return Ok(last.report.clone());
        }

        // No step runs unless all can, since any may have effects.
        let PipelineCheck { validity, awaited } =
            check_pipeline(Capability::Operation, ctx, &operation.spec.pipeline).await?;
        // The package is being started for this Operation, so however long that takes is no failure of its own.
        if let Some(awaited) = awaited {
            return Ok(operation::waiting(&awaited.message).with(awaited));
        }
        let report = if !validity.is_true() {
            if let Some(left) = grace_left(ctx, &validity)? {
                ctx.run_again_within(left);
                return Ok(operation::waiting(&validity.message).with(validity));
            }
            operation::judge(&operation, &StepResults::default(), &[], Some(&validity.message)).with(validity)
        } else if shows_running(&operation) {
            attempt::run(&self.0, ctx, &operation).await?.with(validity)
        } else {
            ctx.run_again_within(Duration::ZERO);
            return Ok(operation::starting().with(validity));
        };
        if let Some(failed) = report.condition(SUCCEEDED).filter(|succeeded| succeeded.is_false()) {
            ctx.record(Event::warning(&failed.reason, &failed.message));
        }
        // After the last attempt, one more reconcile annotates the outcome, and drops the attempt's watches.
        let backoff = if report.error().is_some() { backoff(operation.status.failures) } else { Duration::ZERO };
        ctx.run_again_within(backoff);
        *last = Some(Box::new(LastAttempt {
            generation: operation.metadata.generation,
            failures: operation.status.failures,
            report: report.clone(),
            retry_at: Instant::now() + backoff,
        }));
        Ok(report)
    }
}

impl LastAttempt {
    /// Whether the spec is unchanged, and the result is yet to be saved or the backoff is not over.
    fn still_applies_to(&self, operation: &Operation) -> bool {
        let is_unsaved = self.failures == operation.status.failures;
        self.generation == operation.metadata.generation && (is_unsaved || Instant::now() < self.retry_at)
    }
}

/// Whether the status says `ValidPipeline=True`. An attempt may take minutes, during which the status must not go on
/// saying that a Function is missing.
fn shows_running(operation: &Operation) -> bool {
    operation.status.conditions.iter().any(|condition| condition.r#type == VALID_PIPELINE && condition.is_true())
}

/// What is left of [`FUNCTION_GRACE`]. Waiting does not cure a missing capability, so that gets none.
fn grace_left(ctx: &ReconcileContext, invalid: &Condition) -> Result<Option<Duration>, ReconcileError> {
    let age = Timestamp::now().duration_since(Run::of(&*ctx.object().content()?).created);
    let left = Duration::try_from(FUNCTION_GRACE.saturating_sub(age)).ok();
    Ok(left.filter(|_| invalid.reason != FunctionUnavailable::MISSING_CAPABILITIES))
}

fn backoff(earlier_failures: i64) -> Duration {
    let factor = 2_u32.saturating_pow(earlier_failures.try_into().unwrap_or_default());
    FIRST_BACKOFF.saturating_mul(factor).min(MAX_BACKOFF)
}
