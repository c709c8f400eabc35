//! Finds a claim's composite, or a name for a new one.

use std::sync::Arc;

use plumb_api::names::label;
use plumb_client::{Api, Key, Object, Selector};
use plumb_compose::claim::{Binding, Claim};
use plumb_runtime::{ReconcileContext, ReconcileError};

use super::COMPOSITE;

/// The composite that the claim names, or else one that names the claim. It is absent only if the server says so.
pub(super) async fn composite(
    ctx: &ReconcileContext,
    composites: &Api,
    claim: Claim<'_>,
) -> Result<Option<Arc<Object>>, ReconcileError> {
    let key = match claim.composite_name() {
        Some(name) => Some(Key::named(name)),
        None => forgotten(ctx, composites, claim).await?,
    };
    let Some(key) = key else { return Ok(None) };
    Ok(ctx.get_or_fetch(composites, &key, COMPOSITE).await?)
}

/// A claim names none after `kubectl replace`, or when it comes from Git and its composite from a backup.
async fn forgotten(ctx: &ReconcileContext, composites: &Api, claim: Claim<'_>) -> Result<Option<Key>, ReconcileError> {
    let subject = ctx.object();
    let mut selector = Selector::label(label::CLAIM_NAME, subject.key().name());
    selector.labels.insert(label::CLAIM_NAMESPACE.into(), subject.key().namespace().unwrap_or_default().into());
    let is_ours =
        |it: &&Arc<Object>| !it.is_deleting() && it.json().is_ok_and(|it| claim.binding(&it) == Binding::Ours);
    // The composite may have been replaced too, and have lost its labels.
    if let Some(name) = claim.recorded_composite() {
        let recorded = composites.get(&Key::named(name)).await?;
        if let Some(composite) = recorded.iter().find(is_ours) {
            return Ok(Some(composite.key().clone()));
        }
    }
    // Every new claim comes here, and a list for each would be too much for the server.
    let candidates = if claim.has_a_past() {
        composites.list(&selector).await?
    } else {
        let cached = ctx.select(composites, selector.clone(), COMPOSITE).await?;
        ctx.forget(composites, selector, COMPOSITE);
        cached
    };
    Ok(candidates.iter().find(is_ours).map(|composite| composite.key().clone()))
}

/// The name for a composite that [`composite`] has not found.
pub(super) async fn free_name(
    ctx: &ReconcileContext,
    composites: &Api,
    claim: Claim<'_>,
) -> Result<String, ReconcileError> {
    if let Some(name) = claim.composite_name() {
        return Ok(name.to_owned());
    }
    for name in claim.names() {
        if ctx.get_or_fetch(composites, &Key::named(&name), COMPOSITE).await?.is_none() {
            return Ok(name);
        }
    }
    Err(ReconcileError::Failed("every name for its composite is taken: set spec.resourceRef".into()))
}
