//! From what came of a plan to what the composite's status says.

mod blocker;

use std::collections::BTreeMap;

use plumb_function::Document;
use plumb_function::pipeline::StepResults;
use plumb_status::types::{READY, RECONCILING, STALLED, UP_TO_DATE};
use plumb_status::{Activity, Completion, Condition, Report, Severity, reasons};

use self::blocker::{Blocker, Kind};
use crate::message::listed;
use crate::policy::invalid_annotations;
use crate::{Composite, Plan, PruneAction, claim, results};

/// What came of carrying out a plan.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outcome {
    /// Each child as it now stands, or why it could not be applied, by key.
    pub(crate) children: BTreeMap<String, Result<Document, String>>,
    /// Why something else failed: a prune, or the connection Secret.
    pub(crate) error: Option<String>,
    /// Whether this run changed a child, so that the functions have yet to see the result.
    pub(crate) changed: bool,
}

/// Judges one run. `composite` has the generation that was evaluated, and the status that is stored.
pub(crate) fn judge(composite: &Composite<'_>, plan: &Plan, results: &StepResults, outcome: &Outcome) -> Report {
    let evaluation = Evaluation::new(composite, plan);
    let blockers = evaluation.blockers(outcome);
    let error = error(plan, outcome);
    let mut report = match &error {
        Some(error) if is_only_past_nesting_limit(plan, outcome) => {
            Report { completion: Completion::Complete, ..Report::stalled(reasons::NESTING_LIMIT, error) }
        }
        Some(error) => Report { completion: Completion::Complete, ..Report::failed(error) },
        None => progress(plan, &blockers, outcome.changed, evaluation.is_marked_unready()),
    };
    let blocking_keys = || blockers.iter().filter(|blocker| blocker.blocks_ready).map(|blocker| blocker.key);
    let wait = match (&error, blocking_keys().next()) {
        (Some(_), _) => Some("Not every resource could be applied: see Synced".to_owned()),
        (None, Some(_)) => Some(format!("Resources that have not caught up: {}", listed(blocking_keys()))),
        (None, None) => outcome.changed.then(|| UNSETTLED.to_owned()),
    };
    if plan.past_nesting_limit > 0 || blockers.iter().any(|blocker| blocker.kind == Kind::Endless) {
        report = report.with(Condition::new(READY, false, reasons::UNAVAILABLE).because(ENDLESS));
    } else if let Some(ready) = evaluation.ready(wait) {
        report = report.with(ready);
    }
    if let Some(invalid) = invalid_annotations(&plan.faults) {
        report = report.with(invalid);
    }
    report.fields = Some(plan.status.clone());
    report = claim::with_audience(report, composite, results);
    report.may_wait = error.is_none() && blockers.iter().all(|blocker| blocker.lag.severity == Severity::Pending);
    for condition in plan.conditions.iter().cloned().chain(results::conditions(results)) {
        report = with_functions_condition(report, condition);
    }
    report
}

/// The report for a pipeline that did not finish. Nothing was applied, so nothing is said of the children.
pub(crate) fn judge_failed_pipeline(message: &str, results: &StepResults) -> Report {
    let mut report = Report { completion: Completion::Aborted, ..Report::failed(message) };
    for condition in results::conditions(results) {
        report = with_functions_condition(report, condition);
    }
    report
}

const UNSETTLED: &str = "The pipeline's output is still changing";
const ENDLESS: &str = "A kind in its tree composes itself, and has reached a limit: see UpToDate";
const MARKED_UNREADY: &str = "A pipeline step marks the composite as not ready";

/// What decides a composite's `Ready`, besides the state of its children.
struct Evaluation<'a> {
    plan: &'a Plan,
    generation: i64,
    /// The generation for which `Ready` is True, if it is.
    ready_since: Option<i64>,
    /// Whether nothing needs to catch up before `Ready` advances.
    exempt: bool,
}

impl<'a> Evaluation<'a> {
    fn new(composite: &Composite<'_>, plan: &'a Plan) -> Self {
        let generation = composite.generation();
        let ready = Condition::of(&composite.object, READY).filter(Condition::is_true);
        // A restored object can carry a verdict on a generation that it has not reached.
        let ready_since =
            ready.map(|ready| ready.observed_generation.unwrap_or_default()).filter(|since| *since <= generation);
        Self { plan, generation, ready_since, exempt: !composite.rules.catch_up || plan.ready.is_some() }
    }

    fn is_marked_unready(&self) -> bool {
        self.plan.ready == Some(false)
    }

    /// The `Ready` condition, given why it has to `wait`, if it does. `None` leaves it True under its older generation,
    /// because an update is not an outage.
    fn ready(&self, wait: Option<String>) -> Option<Condition> {
        let not_ready = |message| Some(Condition::new(READY, false, reasons::CREATING).because(message));
        match (self.plan.ready, wait) {
            (Some(false), _) => not_ready(MARKED_UNREADY.to_owned()),
            (None, _) if !self.plan.unready.is_empty() => {
                not_ready(format!("Unready resources: {}", listed(self.plan.unready.iter().map(String::as_str))))
            }
            (_, None) => Some(Condition::new(READY, true, reasons::AVAILABLE)),
            (_, Some(_)) if self.ready_since.is_some() => None,
            (_, Some(wait)) => not_ready(wait),
        }
    }
}

/// Everything but `Ready`, for a run that had no error.
fn progress(plan: &Plan, blockers: &[Blocker<'_>], changed: bool, is_marked_unready: bool) -> Report {
    // The first of the worst.
    let worst = blockers.iter().rev().max_by_key(|blocker| blocker.rank());
    let (reason, cause) = match worst {
        Some(worst) if worst.kind == Kind::Held => (worst.reason(), worst.to_string() + &others_held(blockers)),
        Some(worst) => (worst.reason(), worst.to_string()),
        None if changed => (reasons::CATCHING_UP, UNSETTLED.to_owned()),
        None if is_marked_unready => (reasons::CATCHING_UP, MARKED_UNREADY.to_owned()),
        None => return Report::synced().with(Condition::new(UP_TO_DATE, true, reasons::OBSERVE_MATCHED)),
    };
    let cause = cause + &deferred(plan) + &awaiting_replacement(plan);
    let activity =
        match worst.filter(|worst| worst.blocks_ready || worst.kind == Kind::Held).map(|worst| worst.lag.severity) {
            Some(Severity::Stalled) => Activity::Stalled { reason: reason.into(), message: cause.clone() },
            None if !changed && !is_marked_unready => Activity::Settled,
            _ => Activity::progressing(&cause),
        };
    Report::synced().with(Condition::new(UP_TO_DATE, false, reason).because(cause)).with_activity(activity)
}

/// The sentence on prunes that wait for a withheld child, if any do. The old child may be the very reason why what the
/// withheld one waits for does not turn ready.
fn deferred(plan: &Plan) -> String {
    let due =
        plan.prune_candidates.iter().filter(|child| matches!(child.action, PruneAction::Delete | PruneAction::Release));
    let staying: Vec<String> = due.map(|child| child.reference.to_string()).collect();
    let Some(withheld) = plan.withheld.first().filter(|_| !staying.is_empty()) else { return String::new() };
    let staying = listed(staying.iter().map(String::as_str));
    format!(". No longer desired, and not pruned before {} is created: {staying}", withheld.child.key)
}

/// The sentence on a prune that waits for its replacement, if any does. That may never turn ready while the old child
/// has its name, address or quota.
fn awaiting_replacement(plan: &Plan) -> String {
    for old in &plan.prune_candidates {
        if let PruneAction::AwaitsReplacement(keys) = &old.action {
            return format!(
                ". {} is no longer desired, and is not pruned before these are Ready: {}. It may be in their way. \
                 To delete it, and what it holds, now: kubectl delete {}",
                old.reference,
                listed(keys.iter().map(String::as_str)),
                old.reference.for_kubectl(),
            );
        }
    }
    String::new()
}

fn others_held(blockers: &[Blocker<'_>]) -> String {
    let others =
        listed(blockers.iter().filter(|blocker| blocker.kind == Kind::Held).skip(1).map(|blocker| blocker.key));
    if others.is_empty() { others } else { format!(". Also held: {others}") }
}

/// Whether nothing has gone wrong that a retry might mend.
fn is_only_past_nesting_limit(plan: &Plan, outcome: &Outcome) -> bool {
    let has_failed = outcome.error.is_some() || outcome.children.values().any(Result::is_err);
    !has_failed && plan.refusals.len() == plan.past_nesting_limit
}

/// The message for `Synced`, if anything was refused or failed.
fn error(plan: &Plan, outcome: &Outcome) -> Option<String> {
    let failed = outcome.children.iter().filter_map(|(key, child)| Some((key, child.as_ref().err()?)));
    let failures: BTreeMap<&String, &String> = plan.refusals.iter().chain(failed).collect();
    let Some((key, why)) = failures.first_key_value() else { return outcome.error.clone() };
    let mut message =
        format!("Unsynced resources: {}. Resource {key:?}: {why}", listed(failures.keys().map(|key| key.as_str())));
    // The old one is often the very reason why its replacement is refused.
    let staying: Vec<String> = plan.prune_candidates.iter().map(|child| child.reference.to_string()).collect();
    if !staying.is_empty() {
        let staying = listed(staying.iter().map(String::as_str));
        message += &format!(". No longer desired, and not deleted before every apply succeeds: {staying}");
    }
    Some(message)
}

/// Adds a function's condition. Its `Reconciling` or `Stalled` counts only when True, and never against a retry.
fn with_functions_condition(report: Report, condition: Condition) -> Report {
    let Condition { reason, message, .. } = condition.clone();
    match condition.r#type.as_str() {
        STALLED if condition.is_true() && report.error().is_none() => {
            report.with_activity(Activity::Stalled { reason, message })
        }
        RECONCILING if condition.is_true() && report.activity == Activity::Settled => {
            report.with_activity(Activity::Reconciling { reason, message })
        }
        STALLED | RECONCILING => report,
        _ => report.with(condition),
    }
}

#[cfg(test)]
mod tests;
