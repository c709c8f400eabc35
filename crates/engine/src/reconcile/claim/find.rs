//! Finds a claim's composite, or a name for a new one.

use plumb_api::names::label;
use plumb_object::ObjectExt;

use crate::backend::{Error, Get, List, Query, Reader, Result, StoredObject, Watch};
use crate::claim::{Binding, Claim};
use crate::selection::Labels;

/// The composite that the claim names, or else one that names the claim. It is absent only if the server says so.
pub(super) async fn composite<R: Reader>(reader: &R, claim: Claim<'_>) -> Result<Option<R::Object>> {
    let name = match claim.composite_name() {
        Some(name) => Some(name.to_owned()),
        None => bound_to(reader, claim).await?,
    };
    let Some(name) = name else { return Ok(None) };
    reader.get(&claim.composite_ref(&name), Get::CacheOrServer(Watch::Composite)).await
}

/// The name of a composite that is bound to a claim which names none, as after `kubectl replace`, or when the claim
/// comes from Git and its composite from a backup.
async fn bound_to<R: Reader>(reader: &R, claim: Claim<'_>) -> Result<Option<String>> {
    let is_ours = |composite: &R::Object| {
        !composite.is_deleting()
            && composite.json_to_limit().is_ok_and(|composite| claim.binding(&composite) == Binding::Ours)
    };
    // The composite may have been replaced too, and have lost its labels.
    if let Some(name) = claim.recorded_composite()
        && reader.get(&claim.composite_ref(name), Get::Server).await?.as_ref().is_some_and(is_ours)
    {
        return Ok(Some(name.to_owned()));
    }
    let labels = Labels::from([
        (label::CLAIM_NAME.into(), claim.object.name().into()),
        (label::CLAIM_NAMESPACE.into(), claim.object.namespace().unwrap_or_default().into()),
    ]);
    // Every new claim comes here, and a list for each would be too much for the server.
    let from = if claim.may_have_been_bound() { List::Server } else { List::CacheOnce(Watch::Composite) };
    let candidates =
        reader.list(Query { r#type: claim.composite_type, namespace: None, labels: &labels }, from).await?;
    Ok(candidates.into_iter().find(is_ours).map(|composite| composite.name().to_owned()))
}

/// The name for a composite that [`composite`] has not found.
pub(super) async fn free_name(reader: &impl Reader, claim: Claim<'_>) -> Result<String> {
    if let Some(name) = claim.composite_name() {
        return Ok(name.to_owned());
    }
    for name in claim.names() {
        if reader.get(&claim.composite_ref(&name), Get::CacheOrServer(Watch::Composite)).await?.is_none() {
            return Ok(name);
        }
    }
    Err(Error::Failed("every name for its composite is taken: set spec.resourceRef".into()))
}
