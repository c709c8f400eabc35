//! Performs removals, and takes down the children of a composite that is being deleted.

use plumb_api::names::finalizer;
use plumb_client::{Key, Propagation};
use plumb_compose::{Cascade, Composite, Observed, Removal};
use plumb_object::TypeRef;
use plumb_runtime::{ReconcileContext, ReconcileError};
use plumb_status::Report;
use serde_json::json;

use super::{in_parallel, observe};

/// How often one pass of a teardown looks again before it reports. What it has changed wakes the next.
const MAX_STEPS: usize = 8;

/// Performs all that it can. Returns whether any was performed, or the first failure.
pub(super) async fn perform(ctx: &ReconcileContext, removals: Vec<Removal<'_>>) -> Result<bool, ReconcileError> {
    let attempts = removals.into_iter().map(|removal| async move {
        let verb = if removal.delete.is_some() { "delete" } else { "release" };
        let attempt = perform_one(ctx, &removal).await;
        attempt.map_err(|error| error.while_trying_to(format_args!("{verb} {}", removal.child.reference)))
    });
    in_parallel(attempts.collect()).await.into_iter().try_fold(false, |any, performed| Ok(any | performed?))
}

/// A deletion cannot be undone, so the cache is not trusted. A child that has changed wakes us, and is judged again.
async fn perform_one(ctx: &ReconcileContext, removal: &Removal<'_>) -> Result<bool, ReconcileError> {
    let api = ctx.cluster().api(&removal.child.reference.r#type).await?;
    let Some(mut live) = api.get(&observe::key(&api, &removal.child.reference)).await? else { return Ok(false) };
    if !removal.fits(&*live.json()?) {
        return Ok(false);
    }
    if let Some(patch) = removal.patch.clone() {
        live = match api.merge(&live, patch).await {
            Err(error) if error.is_conflict() || error.is_not_found() => {
                ctx.retry();
                return Ok(false);
            }
            patched => patched?,
        };
    }
    if let Some(cascade) = removal.delete {
        api.delete(&live, propagation(cascade)).await?;
    }
    removal.event.iter().for_each(|event| ctx.record(event.clone()));
    Ok(true)
}

pub(crate) fn propagation(cascade: Cascade) -> Propagation {
    match cascade {
        Cascade::Background => Propagation::Background,
        Cascade::Foreground => Propagation::Foreground,
    }
}

/// Lets children go that somebody has deleted by hand, so that they can be made again.
pub(super) async fn unblock(
    ctx: &ReconcileContext,
    composite: &Composite<'_>,
    observed: &Observed,
) -> Result<bool, ReconcileError> {
    let mut due = Vec::new();
    for removal in observed.deleted_by_hand(composite) {
        // A namespace deletes what it holds in no order, so the composite's own turn may be yet to come.
        let namespace = removal.child.reference.namespace.as_deref().filter(|it| composite.goes_with(it));
        let is_needed = composite.awaits_turn() || observed.is_depended_on(removal.child);
        if is_needed && is_closing(ctx, namespace).await {
            continue;
        }
        due.push(removal);
    }
    if !due.is_empty() {
        ctx.confirm_object().await?;
    }
    perform(ctx, due).await
}

/// A namespace that cannot be read is taken to be open, or no child in it could ever be replaced.
async fn is_closing(ctx: &ReconcileContext, namespace: Option<&str>) -> bool {
    let (Some(name), Ok(api)) = (namespace, ctx.cluster().api(&TypeRef::new("v1", "Namespace")).await) else {
        return false;
    };
    matches!(api.get(&Key::named(name)).await, Ok(Some(namespace)) if namespace.is_deleting())
}

/// The pass of a composite that is being deleted.
pub(super) async fn tear_down(ctx: &ReconcileContext, composite: &Composite<'_>) -> Result<Report, ReconcileError> {
    let is_ours = |name: &&String| [finalizer::COMPOSITE, finalizer::ORDERED_TEARDOWN].contains(&name.as_str());
    let is_held = ctx.object().metadata().finalizers.iter().any(|name| is_ours(&name));
    for step in 1.. {
        ctx.start_over();
        let observed = if is_held && !composite.has_order() {
            observe::children_before_collection(ctx, composite).await
        } else {
            observe::children_alone(ctx, composite, &[], observe::Detail::Content).await
        };
        let observed = match observed {
            Err(_) if !is_held => break,
            Err(error) => return Ok(Report::failed(&error.to_string()).while_deleting()),
            Ok(observed) => observed,
        };
        let teardown = plumb_compose::teardown(composite, &observed);
        teardown.event.iter().for_each(|event| ctx.record(event.clone()));
        if teardown.is_done() {
            break;
        }
        match perform(ctx, teardown.removals()).await {
            Ok(true) if step < MAX_STEPS => {}
            outcome => return Ok(teardown.report(outcome.err().map(|error| error.to_string()).as_deref())),
        }
    }
    let metadata = ctx.object().metadata();
    let others: Vec<&String> = metadata.finalizers.iter().filter(|name| !is_ours(name)).collect();
    if others.len() < metadata.finalizers.len() {
        ctx.patch_object(json!({"metadata": {"finalizers": others}})).await?;
    }
    if others.is_empty() {
        Err(ReconcileError::Stale)
    } else {
        Ok(Report::deleting("waiting for its other finalizers"))
    }
}
