//! Activates the ManagedResourceDefinitions that a policy matches.

use std::sync::Arc;

use plumb_api::managed::{ActivationPolicy, Mrd, Pattern, State};
use plumb_client::{Api, Object, Selector};
use plumb_engine::in_parallel;
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, Reconciler, WatchSpec};
use plumb_status::{Condition, Event, Report};
use serde_json::json;

use super::{ESTABLISHED, MrdSummary};

const DEFINITIONS: WatchSpec = WatchSpec { role: "ManagedResourceDefinition", predicate: Predicate::Everything };
const HEALTHY: &str = "Healthy";

pub(super) struct Policies;

impl Reconciler for Policies {
    type Memory = ();

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        if ctx.object().is_deleting() {
            let terminating = Condition::new(HEALTHY, false, "TerminatingManagedResourceActivationPolicy");
            return Ok(Report::deleting("waiting for its finalizers").with(terminating));
        }
        let policy = ctx.object().view::<ActivationPolicy>()?;
        let mut patterns = Vec::new();
        let mut invalid_patterns = Vec::new();
        for (index, text) in policy.spec.activate.iter().enumerate() {
            match text.parse::<Pattern>() {
                Ok(pattern) => patterns.push(pattern),
                Err(why) => invalid_patterns.push(format!("spec.activate[{index}]: {why}")),
            }
        }

        let api = ctx.cluster().api_of::<Mrd>().await?;
        let mut matching = ctx.select(&api, Selector::default(), DEFINITIONS).await?;
        matching.retain(|mrd| !mrd.is_deleting() && patterns.iter().any(|pattern| pattern.matches(mrd.key().name())));
        let outcomes = in_parallel(matching.iter().map(|mrd| activate(ctx, &api, mrd)).collect()).await;
        let failure = outcomes.iter().find_map(|outcome| outcome.as_ref().err());
        let active: Vec<&Arc<Object>> =
            matching.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_ok()).map(|(mrd, _)| mrd).collect();

        // One bad entry does not hold up the others.
        let report = match (failure, invalid_patterns.first()) {
            (Some(failure), _) => Report::failed(&failure.to_string()),
            (None, Some(invalid)) => Report::stalled("InvalidPattern", invalid),
            (None, None) => report_on(&active)?,
        };
        let health = match report.error() {
            Some(why) => Condition::new(HEALTHY, false, "EncounteredErrors").because(why),
            None => Condition::new(HEALTHY, true, "Running"),
        };
        let names: Vec<&str> = active.iter().map(|mrd| mrd.key().name()).collect();
        Ok(Report { fields: json!({"activated": names}).as_object().cloned(), ..report.with(health) })
    }
}

async fn activate(ctx: &ReconcileContext, api: &Api, mrd: &Object) -> Result<(), ReconcileError> {
    if !mrd.view::<MrdSummary>()?.is_active() {
        let activated = api.merge_regardless(mrd.key(), mrd.uid(), json!({"spec": {"state": State::Active}})).await;
        activated
            .map_err(|error| ReconcileError::from(error).while_trying_to(format_args!("activate {}", mrd.key())))?;
        ctx.record(Event::normal("ActivateManagedResourceDefinition", format!("Activated {}", mrd.key())));
    }
    Ok(())
}

/// Ready once every definition is established. Otherwise it names one that is not, by preference one that has failed.
fn report_on(active: &[&Arc<Object>]) -> Result<Report, ReconcileError> {
    let mut pending = Vec::new();
    for mrd in active {
        let summary = mrd.view::<MrdSummary>()?;
        let current = |r#type: &str| {
            let mut conditions = summary.status.conditions.iter();
            conditions
                .find(|condition| condition.r#type == r#type && condition.observed_generation == Some(mrd.generation()))
                .cloned()
        };
        if !current(ESTABLISHED).is_some_and(|established| established.is_true()) {
            pending.push((mrd.key(), current(plumb_status::types::SYNCED).filter(Condition::is_false)));
        }
    }
    let Some((name, failure)) = pending.iter().min_by_key(|(_, failure)| failure.is_none()) else {
        return Ok(Report::ready());
    };
    let more = if pending.len() > 1 { format!(" and {} more", pending.len() - 1) } else { String::new() };
    let cause = failure.as_ref().map(|failure| format!(": {}", failure.explanation())).unwrap_or_default();
    Ok(Report { may_wait: true, ..Report::waiting(&format!("waiting for {name}{more} to be established{cause}")) })
}
