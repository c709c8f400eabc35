//! The first step of a pass: mends what `kubectl replace` has wiped, and waits for the rest of a restore.

use plumb_api::xrd::CrdStyle;
use plumb_compose::{Composite, Observed, Rules, restore};
use plumb_object::ObjectRef;
use plumb_runtime::{ReconcileContext, ReconcileError};
use plumb_status::Report;

use super::in_parallel;
use super::observe::{self, CHILDREN, SECRETS};

/// Saves the bookkeeping that the record has and the spec has lost. Returns the composite as it then is.
pub(super) async fn bookkeeping<'a>(ctx: &ReconcileContext, rules: &'a Rules) -> Result<Composite<'a>, ReconcileError> {
    let stored = Composite::new(ctx.object().content()?, rules);
    let Some(patch) = stored.clone().recovered().patch_from(&stored) else { return Ok(stored) };
    let patched = ctx.patch_object(patch).await.map_err(|error| error.while_trying_to("recover its references"))?;
    Ok(Composite::new(patched.content()?, rules))
}

/// The report of a restored composite that lacks some of what it had.
pub(super) async fn await_restore(
    ctx: &ReconcileContext,
    composite: &Composite<'_>,
    style: CrdStyle,
) -> Result<Option<Report>, ReconcileError> {
    if restore::has_been_evaluated(&composite.object) || !restore::is_under_way(&*ctx.object().json()?) {
        return Ok(None);
    }
    let mut expired = Observed::default();
    expired.add_expired_jobs(composite);
    let mut expected = composite.references();
    expected.retain(|reference| !expired.children.iter().any(|job| job.reference.is_same_as(reference)));

    let reads = expected.iter().map(|reference| observe::find(ctx, reference, CHILDREN));
    let mut missing = Vec::new();
    for (found, reference) in in_parallel(reads.collect()).await.into_iter().zip(&expected) {
        if found.map_err(|error| error.while_trying_to(format_args!("read {reference}")))?.is_none() {
            missing.push(reference.clone());
        }
    }
    // It is published with the first children, and may be the only place that holds a generated password.
    if let Some(secret) = composite.connection_secret().filter(|_| !expected.is_empty()) {
        let reference = ObjectRef::from(&secret);
        if observe::find(ctx, &reference, SECRETS).await?.is_none() {
            missing.push(reference);
        }
    }
    let record = (style == CrdStyle::Contract).then(|| composite.record(&composite.recorded_keys()));
    Ok((!missing.is_empty()).then(|| restore::awaiting(&composite.object, &missing, record)))
}
