//! Says on each CompositionRevision whether its functions can be called.

use std::sync::Arc;

use plumb_api::composition::CompositionRevision;
use plumb_runtime::{ReconcileContext, ReconcileError, Reconciler};
use plumb_status::{Condition, Report};

use crate::Context;

const VALID_PIPELINE: &str = "ValidPipeline";

pub(crate) struct Revisions(pub(crate) Arc<Context>);

impl Reconciler for Revisions {
    type Memory = ();
    const PAUSABLE: bool = false;

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        // Not a view, which would keep the inputs of every old revision parsed.
        let revision: CompositionRevision =
            plumb_api::decode(&*ctx.object().content()?).map_err(|error| ReconcileError::Failed(error.to_string()))?;
        for step in &revision.spec.pipeline {
            if let Err(unavailable) = self.0.functions.for_composition(ctx, &step.function_ref.name).await? {
                let reason = unavailable.reason();
                let why = format!("pipeline step {:?}: {unavailable}", step.step);
                return Ok(Report::waiting(&why).with(Condition::new(VALID_PIPELINE, false, reason).because(why)));
            }
        }
        Ok(Report::ready().with(Condition::new(VALID_PIPELINE, true, VALID_PIPELINE)))
    }
}
