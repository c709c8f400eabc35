//! Finalizes a Usage, and releases the resource that it protected.
//!
//! The label goes first, then a refused deletion is replayed, and then the finalizer goes. So the webhook is not asked
//! about the replay, and a crash at any point loses nothing.

use std::sync::Arc;

use plumb_api::names::{annotation, finalizer, label};
use plumb_api::usage::Usage;
use plumb_client::{ApiError, Object, Propagation};
use plumb_object::ObjectRef;
use plumb_runtime::{Field, Predicate, ReconcileContext, ReconcileError, WatchSpec};
use plumb_status::{Event, Report};
use serde_json::json;

use super::resolve::{Resource, find};
use super::{composed, kinds, protects, refers_to};

const OTHERS: WatchSpec = WatchSpec { role: "Usage", predicate: Predicate::SpecOrMetadata };
const USED_NAME: Field = Field { name: "used", value_in: used_name };
/// Stands for the name in a Usage that cannot be read, and so may protect anything. No object has this name.
const UNKNOWN: &str = "/";

fn used_name(usage: &Object) -> Option<String> {
    match usage.view::<Usage>() {
        Ok(usage) => Some(usage.used()?.name),
        Err(_) => Some(UNKNOWN.into()),
    }
}

pub(super) async fn finalize(ctx: &ReconcileContext, usage: &Usage) -> Result<Report, ReconcileError> {
    if usage.metadata.has_finalizer(finalizer::USAGE) {
        if let Some(user) = awaited_user(ctx, &ctx.object()).await? {
            return Ok(Report::deleting(&format!("waiting for {user} to be deleted")));
        }
        // The status and the spec differ if the Usage was edited and deleted between two reconciles.
        if let Some(earlier) = &usage.status.used
            && !refers_to(usage.used(), earlier)
        {
            release(ctx, earlier).await?;
        }
        if let Some(used) = usage.used() {
            release(ctx, &used).await?;
        }
        ctx.remove_finalizer(finalizer::USAGE).await?;
    }
    Ok(Report::deleting("waiting for its other finalizers"))
}

/// The user that a composed Usage must wait for before it goes.
///
/// A composite's children are all deleted at once, so a Usage among them must outlast its user to order anything.
async fn awaited_user(ctx: &ReconcileContext, object: &Object) -> Result<Option<ObjectRef>, ReconcileError> {
    let usage = object.view::<Usage>()?;
    if !usage.metadata.labels.contains_key(label::COMPOSITE) {
        return Ok(None);
    }
    let Some(user) = usage.user() else { return Ok(None) };
    // An object that has taken the user's name would be waited for in vain.
    let is_the_user = |uid: &str| usage.status.user_uid.as_deref().is_none_or(|known| known == uid);
    let Some(user) = find(ctx, &user).await?.filter(|found| is_the_user(found.object.uid())) else { return Ok(None) };
    if composed::is_awaited_by(ctx, object, &user).await? {
        return Ok(None);
    }
    Ok(Some(user.reference()))
}

/// Lets a resource be deleted again, unless a Usage still protects it.
pub(super) async fn release(ctx: &ReconcileContext, reference: &ObjectRef) -> Result<(), ReconcileError> {
    let Some(mut used) = find(ctx, reference).await? else { return Ok(()) };
    let reference = used.reference();
    let mut protection = protection_of(ctx, &reference, Source::Cache).await?;
    // A deletion cannot be undone, and this one passes no webhook, so the cache is not trusted.
    if matches!(protection, Protection::Released { replay: true }) {
        let Some(live) = used.api.get(used.object.key()).await? else { return Ok(()) };
        used.object = live;
        if refused_deletion(&used).is_some() {
            protection = protection_of(ctx, &reference, Source::Server).await?;
        }
    }
    match (protection, refused_deletion(&used)) {
        (Protection::InUse, _) => Ok(()),
        (Protection::Released { replay: true }, Some(policy)) => {
            let replayed = replay(ctx, &used, policy).await;
            replayed.map_err(|error| error.while_trying_to(format_args!("replay the deletion of {reference}")))
        }
        _ => remove_marks(&used).await.map_err(|error| error.while_trying_to(format_args!("release {reference}"))),
    }
}

/// The propagation policy of a deletion that the webhook refused, unless the resource is being deleted anyway.
fn refused_deletion(used: &Resource) -> Option<Propagation> {
    let metadata = used.object.metadata();
    let policy = metadata.annotations.get(annotation::DELETION_ATTEMPT).filter(|_| !used.object.is_deleting())?;
    Some(serde_json::from_value(json!(policy)).unwrap_or(Propagation::Background))
}

/// Removes the in-use label and the record of a refused deletion.
///
/// Left in place, the record would let some later Usage replay a deletion that nobody remembers.
async fn remove_marks(used: &Resource) -> Result<(), ReconcileError> {
    let metadata = used.object.metadata();
    if metadata.labels.contains_key(label::IN_USE) || metadata.annotations.contains_key(annotation::DELETION_ATTEMPT) {
        used.patch(json!({"labels": {label::IN_USE: null}, "annotations": {annotation::DELETION_ATTEMPT: null}}))
            .await?;
    }
    Ok(())
}

/// Repeats a refused deletion. The patch is guarded, so a replay that has just been called off does not happen.
async fn replay(ctx: &ReconcileContext, used: &Resource, policy: Propagation) -> Result<(), ReconcileError> {
    if used.object.metadata().labels.contains_key(label::IN_USE) {
        used.api.merge(&used.object, json!({"metadata": {"labels": {label::IN_USE: null}}})).await?;
    }
    used.api.delete(&used.object, policy).await?;
    let message = format!("Deleted {}, whose deletion had been refused", used.reference());
    ctx.record(Event::normal("ReplayDeletion", message));
    Ok(())
}

#[derive(Clone, Copy)]
enum Source {
    Cache,
    Server,
}

/// Whether any Usage still protects a resource and, if none does, whether a refused deletion is to be replayed.
enum Protection {
    InUse,
    Released { replay: bool },
}

/// Usages that end together each reach the same answer, so it does not matter which of them is last.
async fn protection_of(ctx: &ReconcileContext, used: &ObjectRef, source: Source) -> Result<Protection, ReconcileError> {
    let mut replay = false;
    for object in candidates(ctx, used, source).await? {
        let usage = object.view::<Usage>()?;
        if !protects(&usage, used) {
            continue;
        }
        if !object.is_deleting() || usage.metadata.is_paused() || awaited_user(ctx, &object).await?.is_some() {
            return Ok(Protection::InUse);
        }
        // The right to create a Usage in one namespace is no right to have anything deleted outside it.
        replay |= usage.spec.replay_deletion == Some(true) && usage.metadata.namespace == used.namespace;
    }
    Ok(Protection::Released { replay })
}

/// The Usages of a resource, and possibly others.
async fn candidates(ctx: &ReconcileContext, used: &ObjectRef, source: Source) -> Result<Vec<Arc<Object>>, ApiError> {
    let mut apis = Vec::new();
    for kind in kinds() {
        apis.push(ctx.cluster().api(&kind).await?);
    }
    if let Source::Server = source {
        return ctx.list_from_server(&apis).await;
    }
    let mut found = Vec::new();
    for api in &apis {
        for name in [&used.name, UNKNOWN] {
            found.extend(ctx.select_by(api, USED_NAME, name, OTHERS).await?);
        }
    }
    Ok(found)
}
