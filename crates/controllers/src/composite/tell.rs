//! Passes on what functions have to say, to the composite and to its claim.

use std::sync::Arc;

use plumb_compose::{Composite, claim};
use plumb_function::pipeline::Remarks;
use plumb_runtime::{Api, Interest, Object, Pass, Watch};

use super::observe;

const CLAIM: Watch = Watch { role: "Claim", interest: Interest::Existence };

pub(super) async fn results(pass: &Pass, composite: &Composite<'_>, remarks: &Remarks) {
    plumb_compose::events(remarks).for_each(|event| pass.record(event));
    let aimed: Vec<_> = claim::events(remarks).collect();
    if !aimed.is_empty()
        && let Some((api, claim)) = claim_of(pass, composite).await
    {
        aimed.into_iter().for_each(|event| pass.record_about(&api, &claim, event));
    }
}

/// A claim that cannot be read misses an event, which is no reason to stop composing.
async fn claim_of(pass: &Pass, composite: &Composite<'_>) -> Option<(Api, Arc<Object>)> {
    let reference = composite.claim()?;
    let api = pass.cluster().api_in_any_version(&reference.r#type).await.ok()??;
    let claim = pass.get(&api, &observe::key(&api, &reference), CLAIM).await.ok()??;
    Some((api, claim))
}
