//! The first step of a reconcile: mends what `kubectl replace` has wiped, and waits for the rest of a restore.

use plumb_object::ObjectRef;
use plumb_status::Report;

use crate::backend::{Backend, Get, Result, StoredObject, Watch};
use crate::composite::restore;
use crate::reconcile::{Definition, in_parallel};
use crate::{Composite, Mode, Observed};

/// Saves the bookkeeping that the record has and the spec has lost. Returns the composite as it then is.
pub(super) async fn bookkeeping<'a>(backend: &impl Backend, stored: Composite<'a>) -> Result<Composite<'a>> {
    let Some(patch) = stored.clone().recovered().patch_from(&stored) else { return Ok(stored) };
    backend.patch_object(patch).await.map_err(|error| error.while_trying_to("recover its references"))?;
    Ok(Composite::new(backend.object().content()?, stored.rules))
}

/// The report of a restored composite that lacks some of what it had.
pub(super) async fn await_restore(
    backend: &impl Backend,
    composite: &Composite<'_>,
    definition: &Definition<'_>,
) -> Result<Option<Report>> {
    let may_be_restored = composite.rules.mode == Mode::Cluster && !restore::has_been_evaluated(&composite.object);
    if !may_be_restored || !restore::is_under_way(&*backend.object().json()?) {
        return Ok(None);
    }
    let mut expired = Observed::default();
    expired.add_expired_jobs(composite);
    let mut expected = composite.references();
    expected.retain(|reference| !expired.children.iter().any(|job| job.reference.is_same_as(reference)));

    let reads = expected.iter().map(|reference| backend.get(reference, Get::CacheOrServer(Watch::Child)));
    let mut missing = Vec::new();
    for (found, reference) in in_parallel(reads.collect()).await.into_iter().zip(&expected) {
        if found.map_err(|error| error.while_trying_to(format_args!("read {reference}")))?.is_none() {
            missing.push(reference.clone());
        }
    }
    // It is published with the first children, and may be the only place that holds a generated password.
    if let Some(secret) = composite.connection_secret().filter(|_| !expected.is_empty()) {
        let reference = ObjectRef::from(&secret);
        if backend.get(&reference, Get::CacheOrServer(Watch::Secret)).await?.is_none() {
            missing.push(reference);
        }
    }
    if missing.is_empty() {
        return Ok(None);
    }
    let record = definition.keeps_record.then(|| composite.record(&composite.recorded_keys()));
    Ok(Some(restore::awaiting(&composite.object, &missing, record)))
}
