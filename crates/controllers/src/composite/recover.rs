//! The first step of a pass: mends what `kubectl replace` has wiped, and waits for the rest of a restore.

use plumb_api::xrd::CrdStyle;
use plumb_compose::{Composite, Observed, Reference, Rules, restore};
use plumb_runtime::{Halt, Pass};
use plumb_status::Report;

use super::in_parallel;
use super::observe::{self, CHILDREN, SECRETS};

/// Saves the bookkeeping that the record has and the spec has lost. Returns the composite as it then is.
pub(super) async fn bookkeeping<'a>(pass: &Pass, rules: &'a Rules) -> Result<Composite<'a>, Halt> {
    let stored = Composite::new(pass.subject().content()?, rules);
    let Some(patch) = stored.clone().recovered().patch_from(&stored) else { return Ok(stored) };
    let patched = pass.patch_subject(patch).await.map_err(|halt| halt.while_trying_to("recover its references"))?;
    Ok(Composite::new(patched.content()?, rules))
}

/// The report of a restored composite that lacks some of what it had.
pub(super) async fn await_restore(
    pass: &Pass,
    composite: &Composite<'_>,
    style: CrdStyle,
) -> Result<Option<Report>, Halt> {
    if restore::has_been_evaluated(&composite.object) || !restore::is_under_way(&*pass.subject().json()?) {
        return Ok(None);
    }
    let mut expired = Observed::default();
    expired.add_expired_jobs(composite);
    let mut expected = composite.references();
    expected.retain(|reference| !expired.children.iter().any(|job| job.reference.is_same_as(reference)));

    let reads = expected.iter().map(|reference| observe::find(pass, reference, CHILDREN));
    let mut missing = Vec::new();
    for (found, reference) in in_parallel(reads.collect()).await.into_iter().zip(&expected) {
        if found.map_err(|halt| halt.while_trying_to(format_args!("read {reference}")))?.is_none() {
            missing.push(reference.clone());
        }
    }
    // It is published with the first children, and may be the only place that holds a generated password.
    if let Some(secret) = composite.connection_secret().filter(|_| !expected.is_empty()) {
        let reference = Reference::to_secret(&secret);
        if observe::find(pass, &reference, SECRETS).await?.is_none() {
            missing.push(reference);
        }
    }
    let record = (style == CrdStyle::Contract).then(|| composite.record(&composite.recorded_keys()));
    Ok((!missing.is_empty()).then(|| restore::awaiting(&composite.object, &missing, record)))
}
