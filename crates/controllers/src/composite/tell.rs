//! Passes on what functions have to say, to the composite and to its claim.

use std::sync::Arc;

use plumb_client::{Api, Object};
use plumb_compose::{Composite, claim};
use plumb_function::pipeline::StepResults;
use plumb_runtime::{Predicate, ReconcileContext, WatchSpec};

use super::observe;

const CLAIM: WatchSpec = WatchSpec { role: "Claim", predicate: Predicate::Existence };

pub(super) async fn results(ctx: &ReconcileContext, composite: &Composite<'_>, remarks: &StepResults) {
    plumb_compose::events(remarks).for_each(|event| ctx.record(event));
    let aimed: Vec<_> = claim::events(remarks).collect();
    if !aimed.is_empty()
        && let Some((api, claim)) = claim_of(ctx, composite).await
    {
        aimed.into_iter().for_each(|event| ctx.record_about(&api, &claim, event));
    }
}

/// A claim that cannot be read misses an event, which is no reason to stop composing.
async fn claim_of(ctx: &ReconcileContext, composite: &Composite<'_>) -> Option<(Api, Arc<Object>)> {
    let reference = composite.claim()?;
    let api = ctx.cluster().api_in_any_version(&reference.r#type).await.ok()??;
    let claim = ctx.get(&api, &observe::key(&api, &reference), CLAIM).await.ok()??;
    Some((api, claim))
}
