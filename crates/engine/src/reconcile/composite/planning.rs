//! From what was observed to a plan: the pipeline, the planner, and the checks on what the plan would delete.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use plumb_api::composition::PipelineStep;
use plumb_function::pipeline::{Cause, Output, StepError, StepResults};
use plumb_function::protocol::State;
use plumb_function::{Document, pipeline};
use plumb_object::{ObjectExt, ObjectRef, TypeRef};

use crate::backend::{Error, Get, Reader, Result, StoredObject, Watch};
use crate::plan::{Lookup, plan};
use crate::reconcile::PipelineHost;
use crate::{Composite, KindFacts, Mode, Observed, Plan};

/// A move can change what the pipeline returns, and so lead to another.
const MAX_RERUNS: usize = 3;

/// What came of running a pipeline.
pub(super) struct Planning {
    /// What its steps said besides their desired state, also if one failed.
    pub(super) results: StepResults,
    pub(super) planned: std::result::Result<Planned, PlanError>,
}

pub(super) struct Planned {
    pub(super) plan: Plan,
    /// The context that the last step returned.
    pub(super) context: Option<Document>,
}

/// Why a run has no plan. Nothing is applied or pruned then.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    /// A step did not finish.
    #[error("{0}")]
    Pipeline(StepError<Error>),
    /// The pipeline's answer as a whole cannot be used.
    #[error("{0}")]
    Output(String),
}

/// Runs the pipeline, and plans from its answer. Children that have moved get their new keys in `observed`.
#[tracing::instrument(name = "plan", level = "trace", skip_all)]
pub(super) async fn run_and_plan<R: Reader>(
    reader: &R,
    host: &PipelineHost<'_, R>,
    steps: &[PipelineStep],
    context: &Document,
    composite: &Composite<'_>,
    observed: &mut Observed,
) -> Result<Planning> {
    let (output, results) = run_pipeline(host, steps, context, composite, observed).await;
    let Output { desired, context } = match output {
        Ok(output) => output,
        Err(StepError { cause: Cause::Call(Error::Stale), .. }) => return Err(Error::Stale),
        Err(error) => return Ok(Planning { results, planned: Err(PlanError::Pipeline(error)) }),
    };
    let kinds = discover(reader, &desired).await;
    let facts = |r#type: &TypeRef| kinds.get(r#type).cloned().unwrap_or_else(|| Err(format!("{type} is unknown")));
    let mut plan = match plan(composite, observed, desired, &facts) {
        Ok(plan) => plan,
        Err(why) => return Ok(Planning { results, planned: Err(PlanError::Output(why)) }),
    };
    if composite.rules.mode == Mode::Cluster {
        plan.track_jobs(observed);
    }
    plan.protect(composite, observed, &Descendants(reader)).await?;
    Ok(Planning { results, planned: Ok(Planned { plan, context }) })
}

/// If the pipeline's answer moves a child, it is run again with the child under the new key: a function keeps a
/// password by reading it from the observed child, and would make a new one for a key that it sees nothing under.
async fn run_pipeline<R: Reader>(
    host: &PipelineHost<'_, R>,
    steps: &[PipelineStep],
    context: &Document,
    composite: &Composite<'_>,
    observed: &mut Observed,
) -> (std::result::Result<Output, StepError<Error>>, StepResults) {
    let mut reruns = 0;
    loop {
        let (output, results) = pipeline::run(host, steps, observed.state(composite), context.clone()).await;
        let has_moved = output.as_ref().is_ok_and(|output| observed.follow_moves(composite, &output.desired));
        if !has_moved || reruns == MAX_RERUNS {
            return (output, results);
        }
        reruns += 1;
    }
}

/// The facts of each kind that a pipeline has returned, or why it cannot be used.
async fn discover(reader: &impl Reader, desired: &State) -> HashMap<TypeRef, std::result::Result<KindFacts, String>> {
    let mut kinds = HashMap::new();
    for resource in desired.resources.values() {
        if let Entry::Vacant(unknown) = kinds.entry(resource.resource.type_ref()) {
            let facts = reader.kind(unknown.key()).await;
            unknown.insert(facts.map_err(|error| error.to_string()));
        }
    }
    kinds
}

/// Reads what lies beneath nested composites.
struct Descendants<'a, R>(&'a R);

impl<R: Reader> Lookup for Descendants<'_, R> {
    type Error = Error;

    async fn get(&self, reference: &ObjectRef) -> Result<Option<Document>> {
        let found = self.0.get(reference, Get::CacheOrServer(Watch::Child)).await;
        let found = found.map_err(|error| error.while_trying_to(format_args!("read {reference}")))?;
        found.map(|object| object.json()).transpose()
    }
}
