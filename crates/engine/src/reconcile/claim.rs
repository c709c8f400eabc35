//! The reconcile of a claim: find its composite, record it, apply it, and copy its connection Secret.

mod copy;
mod find;

use plumb_api::names::{RECORD, finalizer, manager};
use plumb_function::Document;
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use plumb_status::fight::Repair;
use plumb_status::{Event, Report};
use serde_json::Value;

use self::copy::Copied;
use super::{Definition, collect, remove_finalizers, select};
use crate::backend::{Assumption, Backend, Error, Get, Hint, Precondition, Result, StoredObject};
use crate::claim::{Binding, Claim};
use crate::composite::restore;
use crate::{Composite, Mode};

/// The reason of events about binding, and about a claim's reconcile that failed.
pub const BIND_COMPOSITE: &str = "BindCompositeResource";

/// Brings the backend's object, which is a claim and is not paused, and its composite into step.
pub async fn reconcile_claim(
    backend: &impl Backend,
    definition: &Definition<'_>,
    composite_type: &TypeRef,
) -> Result<Report> {
    let object = backend.object().content()?;
    let claim = Claim { object: &object, xrd: definition.spec, composite_type };
    let found = find::composite(backend, claim).await.map_err(|error| error.while_trying_to("read its composite"));
    if backend.object().is_deleting() {
        return match finalize(backend, claim, found, definition).await {
            Err(Error::Failed(error)) => Ok(Report::failed(&error).while_deleting()),
            ended => ended,
        };
    }
    let record = |name: &str| definition.keeps_record.then(|| claim.record(name));
    let may_be_restored = definition.rules.mode == Mode::Cluster;
    let mut report = match (found?, claim.composite_name().or(claim.recorded_composite())) {
        (Some(live), _) => sync(backend, claim, &live, definition.rules.mode).await?,
        (None, Some(name)) if may_be_restored && restore::is_under_way(&*backend.object().json()?) => {
            return Ok(restore::awaiting(&object, &[claim.composite_ref(name)], record(name)));
        }
        (None, _) => create(backend, claim, definition).await?,
    };
    let saved = backend.object().content()?;
    if let Some(record) = (Claim { object: &saved, ..claim }).composite_name().and_then(record) {
        report.amendments.insert(RECORD.into(), record);
    }
    Ok(report)
}

async fn create(backend: &impl Backend, claim: Claim<'_>, definition: &Definition<'_>) -> Result<Report> {
    let creation = async {
        let name = find::free_name(backend, claim).await?;
        let patch = claim.patch(&with_selection(backend, claim.composite(&name, None), definition).await);
        // The composite may be missing because the claim has gone, which the cache has yet to hear.
        if patch.is_none() {
            backend.confirm(Assumption::ObjectIsCurrent).await?;
        }
        let saved = save(backend, patch).await?;
        let manifest = Claim { object: &saved, ..claim }.composite(&name, None);
        apply(backend, claim, &manifest, None).await
    };
    match creation.await {
        Ok(composite) => conclude(backend, claim, &composite, None).await,
        Err(Error::Failed(error)) => Ok(Claim::judge_uncreated(&error)),
        Err(Error::Stale) => Err(Error::Stale),
    }
}

/// Brings the claim and a composite that exists into step, binding them if need be.
async fn sync<B: Backend>(backend: &B, claim: Claim<'_>, live: &B::Object, mode: Mode) -> Result<Report> {
    let composite = live.json()?;
    // That lasts only until this controller is restarted for the XRD's new version.
    if mode == Mode::Cluster && composite.api_version() != claim.composite_type.api_version {
        return Err(Error::Failed(format!("cannot read its composite: {} is not served", claim.composite_type)));
    }
    if claim.binding(&composite) == Binding::Taken {
        return Ok(Claim::judge_taken(&composite));
    }
    let synced = async {
        let saved = save(backend, claim.patch(&composite)).await?;
        let manifest = Claim { object: &saved, ..claim }.composite(live.name(), Some(&composite));
        // A composite that is being deleted is made again once it has gone.
        if live.is_deleting() || !backend.would_change(manager::CLAIM, &manifest, live).await? {
            return Ok(composite.clone());
        }
        if backend.fight(manager::CLAIM, live).is_some_and(|fight| fight.repair == Repair::Postponed) {
            return Ok(composite.clone());
        }
        apply(backend, claim, &manifest, Some(live)).await
    };
    let report = match synced.await {
        Ok(applied) => conclude(backend, claim, &applied, None).await?,
        Err(Error::Failed(error)) => conclude(backend, claim, &composite, Some(error)).await?,
        Err(Error::Stale) => return Err(Error::Stale),
    };
    Ok(match backend.fight(manager::CLAIM, live) {
        Some(fight) => report.contested(&format!("{}: {}", ObjectRef::to(&composite), fight.cause)),
        None => report,
    })
}

/// The apply has a precondition, so of two claims that reach for one composite, only one gets it.
async fn apply<B: Backend>(
    backend: &B,
    claim: Claim<'_>,
    manifest: &Value,
    live: Option<&B::Object>,
) -> Result<Document> {
    let reference = ObjectRef::to(manifest);
    let applied = backend.apply(manager::CLAIM, manifest, Precondition::unchanged(live)).await;
    let applied = applied.map_err(|error| error.while_trying_to(format_args!("apply {reference}")))?;
    let before = live.map(StoredObject::json).transpose()?;
    if before.is_none_or(|before| claim.binding(&before) == Binding::Free) {
        backend.record(Event::normal(BIND_COMPOSITE, format!("Bound to {reference}")), None);
    }
    applied.json()
}

/// The reconcile of a claim that is being deleted. It deletes only a composite that is bound to it.
async fn finalize<B: Backend>(
    backend: &B,
    claim: Claim<'_>,
    found: Result<Option<B::Object>>,
    definition: &Definition<'_>,
) -> Result<Report> {
    if let Some(waiting) = claim.judge_waiting_for_parent() {
        return Ok(waiting);
    }
    if let Some(live) = found? {
        let composite = live.json_to_limit()?;
        let is_ours = claim.binding(&composite) == Binding::Ours;
        if is_ours && !live.is_deleting() {
            delete(backend, claim, &claim.composite_ref(live.name())).await?;
        }
        if is_ours && claim.outlasts_composite() {
            return Ok(Claim::judge_deletion(&composite));
        }
    }
    if let Some(waiting) = collect::dependents(backend, definition, &[finalizer::CLAIM], Vec::new()).await? {
        return Ok(waiting);
    }
    remove_finalizers(backend, &[finalizer::CLAIM]).await
}

/// A deletion cannot be undone, so the cache is not trusted on whose the composite is.
async fn delete(backend: &impl Backend, claim: Claim<'_>, reference: &ObjectRef) -> Result<()> {
    let Some(live) = backend.get(reference, Get::Server).await? else { return Ok(()) };
    let composite = live.json_to_limit()?;
    if claim.binding(&composite) != Binding::Ours {
        return Err(Error::Stale);
    }
    let deleted = backend.delete(&live, claim.cascade(&composite)).await;
    deleted.map_err(|error| error.while_trying_to(format_args!("delete {reference}")))?;
    let message = format!("Deleted {reference}, because its claim is being deleted");
    backend.record(Event::normal("DeleteCompositeResource", message), None);
    Ok(())
}

/// A new composite with the Composition and revision that it is about to choose, so that the claim can record them in
/// the same write as its name. If there is nothing to choose, the composite will say so itself.
async fn with_selection(backend: &impl Backend, manifest: Value, definition: &Definition<'_>) -> Value {
    let composite = Composite::new(manifest, &definition.rules);
    match select::select_revision(backend, &composite, definition).await {
        Ok((selection, _)) => composite.with_selection(&selection).object.into_value(),
        Err(_) => composite.object.into_value(),
    }
}

/// Returns the claim as it is afterwards.
async fn save(backend: &impl Backend, patch: Option<Value>) -> Result<Document> {
    if let Some(patch) = patch {
        backend.patch_object(patch).await.map_err(|error| error.while_trying_to("record its composite"))?;
    }
    backend.object().content()
}

/// Copies the connection Secret, and judges. `error` is why the claim and its composite are not in step.
async fn conclude(
    backend: &impl Backend,
    claim: Claim<'_>,
    composite: &Value,
    mut error: Option<String>,
) -> Result<Report> {
    let saved = backend.object().content()?;
    let claim = Claim { object: &saved, ..claim };
    // Naming a composite gives no right to its Secret or its status. Only the binding does.
    if claim.binding(composite) != Binding::Ours {
        let unbound = || format!("cannot bind {}: it is being deleted", ObjectRef::to(composite));
        return Ok(Claim::judge_uncreated(&error.unwrap_or_else(unbound)));
    }
    let copied = match copy::connection_secret(backend, claim, composite).await {
        Ok(copied) => copied,
        Err(Error::Stale) => return Err(Error::Stale),
        Err(Error::Failed(why)) => {
            error.get_or_insert_with(|| format!("cannot copy the connection Secret: {why}"));
            Copied::default()
        }
    };
    if error.is_none() && !copied.has_changed && claim.awaits_first_status(composite) {
        backend.hint(Hint::ExpectAnswer);
    }
    let mut report = claim.judge(composite, error.as_deref());
    copied.note_in(&mut report);
    Ok(report)
}
