//! A reconcile that stops before its first write, which is what `plumb render` shows.

use plumb_api::composition::PipelineStep;
use plumb_function::Document;
use plumb_function::pipeline::StepResults;
use plumb_status::Report;

use super::planning::{PlanError, Planned, run_and_plan};
use crate::backend::{Reader, Result};
use crate::judge::{Outcome, judge};
use crate::reconcile::PipelineHost;
use crate::{Composite, Observed, Plan};

/// What one run would do.
#[derive(Debug)]
pub struct FirstRun {
    /// The applies and prunes.
    pub plan: Plan,
    /// The verdict on the children as they were observed.
    pub report: Report,
    /// What the steps said besides their desired state.
    pub results: StepResults,
    /// The context that the last step returned.
    pub context: Option<Document>,
}

/// Runs a pipeline from `context`, plans and judges. The outer error is the backend's, the inner the pipeline's.
pub async fn first_run(
    reader: &impl Reader,
    steps: &[PipelineStep],
    context: &Document,
    composite: &Composite<'_>,
    observed: &mut Observed,
) -> Result<std::result::Result<FirstRun, PlanError>> {
    let planning = run_and_plan(reader, &PipelineHost::new(reader), steps, context, composite, observed).await?;
    let Planned { plan, context, .. } = match planning.planned {
        Ok(planned) => planned,
        Err(error) => return Ok(Err(error)),
    };
    let existing = observed.by_identity();
    let mut outcome = Outcome::default();
    for child in &plan.children {
        let live = existing.get(&child.reference.identity()).map(|live| live.object.clone());
        outcome.children.insert(child.key.clone(), Ok(live.unwrap_or_default()));
    }
    let report = judge(composite, &plan, &planning.results, &outcome);
    Ok(Ok(FirstRun { plan, report, results: planning.results, context }))
}
