//! Whether what is at a recorded place is the Object's to delete.

use std::sync::Arc;

use plumb_api::names::annotation::PRUNE;
use plumb_managed::Failure;
use plumb_runtime::{Api, ApiError, Object, Pass};
use plumb_status::Event;
use serde_json::json;

use super::ownership::{Owner, share_a_manager};
use super::record::Held;
use super::{TARGETS, others, shown, shows};
use crate::access::Connection;

const LEFT: &str = "LeftExternalResource";

/// The target, if it exists and may be deleted. An event tells of one that is left.
pub(super) async fn find_own(
    pass: &Pass,
    connection: &Connection,
    owner: &Owner,
    held: &Held,
) -> Result<Option<(Api, Arc<Object>)>, Failure> {
    let left = |why: &str| format!("Did not delete {}: {why}", held.place);
    let (object, found) = (pass.subject().content()?, connection.find(pass, &held.place, TARGETS).await);
    // Only the UID tells that another config leads to the same cluster.
    let was_shown = matches!(&found, Ok(Some((_, live))) if shows(&object, live));
    if !held.is_through(&connection.config) && !was_shown {
        let why = format!("it is in the cluster of {}, which the Object no longer uses", held.config);
        pass.record(Event::warning(LEFT, left(&why)));
        return Ok(None);
    }
    let Some((api, live)) = found? else { return Ok(None) };
    let json = live.json()?;
    // A replace of the target, or clearing its `managedFields`, can leave the Object without a field of it.
    let was_applied = was_shown && owner.has_applied(shown(&object));
    if !held.unmarked && !was_applied && !owner.has_applied(&json) {
        pass.record(Event::warning(LEFT, left("none of its fields were applied by this Object")));
        return Ok(None);
    }
    if live.is_deleting() {
        return Ok(Some((api, live)));
    }
    if json["metadata"]["annotations"][PRUNE] == "orphan" {
        pass.record(Event::normal(LEFT, left(&format!("it is annotated {PRUNE}=orphan"))));
        return Ok(None);
    }
    let Some(keeper) = others::keeper(pass, held, &live).await? else { return Ok(Some((api, live))) };
    if !share_a_manager(keeper.key().name(), pass.subject().key().name()) {
        give_up_fields(&api, &live, owner).await?;
    }
    pass.record(Event::normal(LEFT, left("another Object keeps it")));
    Ok(None)
}

/// The values stay. Without this, a field that the remaining Object drops from its manifest would never leave the target.
async fn give_up_fields(api: &Api, live: &Object, owner: &Owner) -> Result<(), Failure> {
    let Some(entries) = owner.others_entries(&*live.json()?) else { return Ok(()) };
    match api.merge(live, json!({"metadata": {"managedFields": entries}})).await {
        // A policy that refuses the target as it stands must not keep the Object from going.
        Ok(_) | Err(ApiError::Refused { code: 400 | 403 | 404 | 422, .. }) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
