//! Decides what an Operation applies and reports, and when CronOperations and WatchOperations create one.
//!
//! One attempt is: the pipeline, on an empty observed state; [`plan`] from its answer; and [`judge`] once the plan has
//! been carried out. [`watched_operation`] and [`scheduled_operation`] make an Operation from a template.

mod backup;
mod cron;
mod history;
mod naming;
mod schedule;
#[cfg(test)]
mod tests;
mod watch;

use std::sync::Arc;

use plumb_api::operation::{Operation, OperationStatus, StepOutput};
use plumb_function::pipeline::StepResults;
use plumb_function::protocol::State;
use plumb_object::{ObjectExt, ObjectRef};
use plumb_status::types::{READY, UP_TO_DATE};
use plumb_status::{Activity, Condition, ConditionStatus, Event, Report, reasons};
use serde_json::{Value, json};

use self::backup::Finished;
pub use self::backup::{AlreadyHandled, missing_finished_annotation};
pub use self::cron::{CronPlan, plan_cron, scheduled_operation};
pub use self::history::{Effects, History, Run};
pub use self::naming::{is_named_after, trigger_label};
pub use self::schedule::Schedule;
pub use self::watch::{WatchPlan, WatchedObject, plan_watch, watched_operation};
use crate::child::manifest::{check_form, check_name, whole_floats_to_integers};
use crate::{COMPOSE_RESOURCES, normalise};

/// The condition that says how an Operation ended. It is Unknown until then.
pub const SUCCEEDED: &str = "Succeeded";
const PIPELINE_ERROR: &str = "PipelineError";
/// Outputs and references are kept in the status, and an object can hold 1.5 MiB.
const MAX_OUTPUT_BYTES: usize = 512 * 1024;
const MAX_RESOURCES: usize = 2000;

/// An object to apply.
#[derive(Clone, Debug, PartialEq)]
pub struct Apply {
    /// Its key in the pipeline's answer.
    pub key: String,
    /// Where it goes.
    pub reference: ObjectRef,
    /// What is applied. It gets no owner, label or name from the Operation.
    pub manifest: Value,
}

/// What to apply, in the order of the keys. If anything in the answer is unusable, nothing is.
pub fn plan(desired: State, results: &StepResults) -> Result<Vec<Apply>, String> {
    if !outputs_fit(results) {
        return Err(format!("the steps' outputs are larger than {} KiB", MAX_OUTPUT_BYTES / 1024));
    }
    if desired.resources.len() > MAX_RESOURCES {
        return Err(format!("the pipeline returns more than {MAX_RESOURCES} resources"));
    }
    let mut applies = Vec::new();
    for (key, resource) in desired.resources {
        let manifest = manifest(resource.resource.into_value()).map_err(|why| format!("resource {key:?}: {why}"))?;
        applies.push(Apply { key, reference: ObjectRef::to(&manifest), manifest });
    }
    Ok(applies)
}

fn manifest(mut manifest: Value) -> Result<Value, String> {
    check_form(&manifest)?;
    let ObjectRef { name, namespace, .. } = ObjectRef::to(&manifest);
    if name.is_empty() {
        return Err("it has no metadata.name".into());
    }
    check_name("name", &name)?;
    check_name("namespace", namespace.as_deref().unwrap_or_default())?;
    // An Operation changes objects that are not its own, so its function may well ask for preconditions.
    let preconditions = ["uid", "resourceVersion"].map(|field| (field, manifest["metadata"][field].clone()));
    normalise(&mut manifest);
    for (field, value) in preconditions.into_iter().filter(|(_, value)| value.is_string()) {
        manifest.set_metadata(field, value);
    }
    Ok(manifest)
}

fn outputs_fit(results: &StepResults) -> bool {
    results.outputs.iter().map(|(_, output)| output.shared().to_string().len()).sum::<usize>() <= MAX_OUTPUT_BYTES
}

/// One event for each result.
pub fn events(results: &StepResults) -> impl Iterator<Item = Event> {
    crate::events(results).map(|event| match event.reason.as_str() {
        COMPOSE_RESOURCES => Event { reason: "RunPipelineStep".into(), ..event },
        _ => event,
    })
}

/// The report on an Operation that must not run: it has finished, or has no attempt left.
pub fn final_report(operation: &Operation) -> Option<Report> {
    let Some(ending) = ending(&operation.status) else {
        if let Some(finished) = Finished::of(operation) {
            return Some(restored(&finished));
        }
        let limit = operation.spec.retry_limit();
        return (operation.status.failures >= limit).then(|| failed(&format!("failure limit of {limit} reached")));
    };
    if ending.observed_generation.is_some_and(|ran| ran < operation.metadata.generation) {
        let why = "it was edited after it had finished, and an Operation runs once: create another";
        return Some(Report::stalled("AlreadyFinished", why));
    }
    let mut report = if ending.is_true() { succeeded() } else { failed(ending.explanation()) };
    for condition in &operation.status.conditions {
        if condition.r#type == VALID_PIPELINE {
            report = report.with(condition.clone());
        }
    }
    Some(report)
}

/// The condition that says whether every function can serve an Operation.
pub const VALID_PIPELINE: &str = "ValidPipeline";

/// The report on an Operation whose first attempt is about to start.
pub fn starting() -> Report {
    waiting("the pipeline is running")
}

/// The report on an Operation that has not finished, and has nothing to count as a failure.
pub fn waiting(why: &str) -> Report {
    Report::waiting(why).with(running())
}

/// The report after one attempt, which applied these resources and then ended with or without an error.
pub fn judge(operation: &Operation, results: &StepResults, applied: &[ObjectRef], error: Option<&str>) -> Report {
    let before = &operation.status;
    let failures = before.failures.saturating_add(error.is_some().into());
    let limit = operation.spec.retry_limit();
    let report = match error {
        None => succeeded(),
        Some(error) if failures >= limit => failed(&format!("failure limit of {limit} reached: {error}")),
        Some(error) => Report::failed(error).with(running()),
    };
    let applied_resource_refs = references(&before.applied_resource_refs, applied);
    let status = OperationStatus { failures, pipeline: outputs(results), applied_resource_refs, ..Default::default() };
    Report { fields: json!(status).as_object().cloned(), ..report }
}

fn outputs(results: &StepResults) -> Vec<StepOutput> {
    let kept = if outputs_fit(results) { results.outputs.as_slice() } else { &[] };
    let entries = kept.iter().map(|(step, output)| {
        let mut output = output.clone().into_value();
        whole_floats_to_integers(&mut output);
        StepOutput { step: step.clone(), output: Some(Arc::new(output)) }
    });
    entries.collect()
}

/// All that any attempt has applied. That stays applied, even if a later attempt does not return it.
fn references(before: &[ObjectRef], applied: &[ObjectRef]) -> Vec<ObjectRef> {
    let mut all: Vec<ObjectRef> = before.iter().chain(applied).cloned().collect();
    all.sort();
    all.dedup();
    all
}

/// The `Succeeded` condition, once it is True or False.
fn ending(status: &OperationStatus) -> Option<&Condition> {
    status
        .conditions
        .iter()
        .find(|condition| condition.r#type == SUCCEEDED && condition.status != ConditionStatus::Unknown)
}

fn running() -> Condition {
    Condition::new(SUCCEEDED, ConditionStatus::Unknown, "PipelineRunning")
}

fn succeeded() -> Report {
    Report::ready().with(Condition::new(SUCCEEDED, true, "PipelineSuccess"))
}

/// The report on an Operation that had finished before it lost its status.
fn restored(finished: &Finished) -> Report {
    if finished.succeeded {
        return succeeded();
    }
    failed("it had failed before it was restored, and an Operation runs once: create another")
}

/// The report on an Operation that has failed for good. `Synced` is True, as in Crossplane: nothing is left to retry.
fn failed(why: &str) -> Report {
    Report::synced()
        .with(Condition::new(SUCCEEDED, false, PIPELINE_ERROR).because(why))
        .with(Condition::new(READY, false, reasons::UNAVAILABLE).because(why))
        .with(Condition::new(UP_TO_DATE, false, reasons::UPDATE_FAILED).because(why))
        .with_activity(Activity::Stalled { reason: PIPELINE_ERROR.into(), message: why.into() })
}
