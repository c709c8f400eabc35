//! Says on each CompositionRevision whether its functions can be called.

use plumb_api::composition::CompositionRevision;
use plumb_runtime::{ReconcileContext, ReconcileError, Reconciler};
use plumb_status::Report;

use crate::functions::{Capability, check_pipeline};

pub(crate) struct Revisions;

impl Reconciler for Revisions {
    type Memory = ();
    const PAUSABLE: bool = false;

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        // Not a view, which would keep the inputs of every old revision parsed.
        let revision: CompositionRevision =
            plumb_api::decode(&*ctx.object().content()?).map_err(|error| ReconcileError::Failed(error.to_string()))?;
        // A package that is yet to start does not count: for a revision that no composite uses, it never will.
        let validity = check_pipeline(Capability::Composition, ctx, &revision.spec.pipeline).await?.validity;
        let report = if validity.is_true() { Report::ready() } else { Report::waiting(&validity.message) };
        Ok(report.with(validity))
    }
}
