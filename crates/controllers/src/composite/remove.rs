//! Performs removals, and takes down the children of a composite that is being deleted.

use plumb_api::TypeRef;
use plumb_api::names::finalizer;
use plumb_compose::{Cascade, Composite, Observed, Removal};
use plumb_runtime::{Halt, Key, Pass, Propagation};
use plumb_status::Report;
use serde_json::json;

use super::{in_parallel, observe};

/// How often one pass of a teardown looks again before it reports. What it has changed wakes the next.
const MAX_STEPS: usize = 8;

/// Performs all that it can. Returns whether any was performed, or the first failure.
pub(super) async fn perform(pass: &Pass, removals: Vec<Removal<'_>>) -> Result<bool, Halt> {
    let attempts = removals.into_iter().map(|removal| async move {
        let verb = if removal.delete.is_some() { "delete" } else { "release" };
        let attempt = perform_one(pass, &removal).await;
        attempt.map_err(|halt| halt.while_trying_to(format_args!("{verb} {}", removal.child.reference)))
    });
    in_parallel(attempts.collect()).await.into_iter().try_fold(false, |any, performed| Ok(any | performed?))
}

/// A deletion cannot be undone, so the cache is not trusted. A child that has changed wakes us, and is judged again.
async fn perform_one(pass: &Pass, removal: &Removal<'_>) -> Result<bool, Halt> {
    let api = pass.cluster().api(&removal.child.reference.r#type).await?;
    let Some(mut live) = api.get(&observe::key(&api, &removal.child.reference)).await? else { return Ok(false) };
    if !removal.fits(&*live.json()?) {
        return Ok(false);
    }
    if let Some(patch) = removal.patch.clone() {
        live = match api.merge(&live, patch).await {
            Err(error) if error.is_conflict() || error.is_not_found() => {
                pass.retry();
                return Ok(false);
            }
            patched => patched?,
        };
    }
    if let Some(cascade) = removal.delete {
        api.delete(&live, propagation(cascade)).await?;
    }
    removal.event.iter().for_each(|event| pass.record(event.clone()));
    Ok(true)
}

pub(crate) fn propagation(cascade: Cascade) -> Propagation {
    match cascade {
        Cascade::Background => Propagation::Background,
        Cascade::Foreground => Propagation::Foreground,
    }
}

/// Lets children go that somebody has deleted by hand, so that they can be made again.
pub(super) async fn unblock(pass: &Pass, composite: &Composite<'_>, observed: &Observed) -> Result<bool, Halt> {
    let mut due = Vec::new();
    for removal in observed.deleted_by_hand(composite) {
        // A namespace deletes what it holds in no order, so the composite's own turn may be yet to come.
        let namespace = removal.child.reference.namespace.as_deref().filter(|it| composite.goes_with(it));
        let is_needed = composite.awaits_turn() || observed.is_depended_on(removal.child);
        if is_needed && is_closing(pass, namespace).await {
            continue;
        }
        due.push(removal);
    }
    if !due.is_empty() {
        pass.confirm_subject().await?;
    }
    perform(pass, due).await
}

/// A namespace that cannot be read is taken to be open, or no child in it could ever be replaced.
async fn is_closing(pass: &Pass, namespace: Option<&str>) -> bool {
    let (Some(name), Ok(api)) = (namespace, pass.cluster().api(&TypeRef::new("v1", "Namespace")).await) else {
        return false;
    };
    matches!(api.get(&Key::named(name)).await, Ok(Some(namespace)) if namespace.is_deleting())
}

/// The pass of a composite that is being deleted.
pub(super) async fn tear_down(pass: &Pass, composite: &Composite<'_>) -> Result<Report, Halt> {
    let is_ours = |name: &&String| [finalizer::COMPOSITE, finalizer::ORDERED_TEARDOWN].contains(&name.as_str());
    let is_held = pass.subject().metadata().finalizers.iter().any(|name| is_ours(&name));
    for step in 1.. {
        pass.start_over();
        let observed = if is_held && !composite.has_order() {
            observe::children_before_collection(pass, composite).await
        } else {
            observe::children_alone(pass, composite, &[], observe::Detail::Content).await
        };
        let observed = match observed {
            Err(_) if !is_held => break,
            Err(halt) => return Ok(Report::failed(&halt.to_string()).while_deleting()),
            Ok(observed) => observed,
        };
        let teardown = plumb_compose::teardown(composite, &observed);
        teardown.event.iter().for_each(|event| pass.record(event.clone()));
        if teardown.is_done() {
            break;
        }
        match perform(pass, teardown.removals()).await {
            Ok(true) if step < MAX_STEPS => {}
            outcome => return Ok(teardown.report(outcome.err().map(|halt| halt.to_string()).as_deref())),
        }
    }
    let metadata = pass.subject().metadata();
    let others: Vec<&String> = metadata.finalizers.iter().filter(|name| !is_ours(name)).collect();
    if others.len() < metadata.finalizers.len() {
        pass.patch_subject(json!({"metadata": {"finalizers": others}})).await?;
    }
    if others.is_empty() { Err(Halt::Superseded) } else { Ok(Report::deleting("waiting for its other finalizers")) }
}
