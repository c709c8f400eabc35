//! Finds a claim's composite, or a name for a new one.

use std::sync::Arc;

use plumb_api::names::label;
use plumb_compose::claim::{Binding, Claim};
use plumb_runtime::{Api, Halt, Key, Object, Pass, Selector};

use super::COMPOSITE;

/// The composite that the claim names, or else one that names the claim. It is absent only if the server says so.
pub(super) async fn composite(pass: &Pass, composites: &Api, claim: Claim<'_>) -> Result<Option<Arc<Object>>, Halt> {
    let key = match claim.composite_name() {
        Some(name) => Some(Key::named(name)),
        None => forgotten(pass, composites, claim).await?,
    };
    let Some(key) = key else { return Ok(None) };
    Ok(pass.get_for_certain(composites, &key, COMPOSITE).await?)
}

/// A claim names none after `kubectl replace`, or when it comes from Git and its composite from a backup.
async fn forgotten(pass: &Pass, composites: &Api, claim: Claim<'_>) -> Result<Option<Key>, Halt> {
    let subject = pass.subject();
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
        let cached = pass.select(composites, selector.clone(), COMPOSITE).await?;
        pass.forget(composites, selector, COMPOSITE);
        cached
    };
    Ok(candidates.iter().find(is_ours).map(|composite| composite.key().clone()))
}

/// The name for a composite that [`composite`] has not found.
pub(super) async fn free_name(pass: &Pass, composites: &Api, claim: Claim<'_>) -> Result<String, Halt> {
    if let Some(name) = claim.composite_name() {
        return Ok(name.to_owned());
    }
    for name in claim.names() {
        if pass.get_for_certain(composites, &Key::named(&name), COMPOSITE).await?.is_none() {
            return Ok(name);
        }
    }
    Err(Halt::Failed("every name for its composite is taken: set spec.resourceRef".into()))
}
