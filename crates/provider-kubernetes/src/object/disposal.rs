//! Whether what is at a recorded place is the Object's to delete.

use std::sync::Arc;
use std::time::Duration;

use plumb_api::names::annotation::PRUNE;
use plumb_managed::Failure;
use plumb_runtime::{Api, ApiError, Object, ReconcileContext};
use plumb_status::Event;
use plumb_status::reasons::PRUNE_HELD;
use serde_json::json;

use super::others::Stake;
use super::ownership::{Owner, share_a_manager};
use super::record::Held;
use super::{TARGETS, former, others, shown, shows};
use crate::access::Connection;

const LEFT: &str = "LeftExternalResource";
/// Another Object's progress starts no pass of this one.
const RECHECK: Duration = Duration::from_secs(5);

/// The target, if it exists and may be deleted. An event tells of one that is left.
pub(super) async fn find_own(
    ctx: &ReconcileContext,
    connection: &Connection,
    owner: &Owner,
    held: &Held,
) -> Result<Option<(Api, Arc<Object>)>, Failure> {
    let left = |why: &str| format!("Did not delete {}: {why}", held.place);
    let (object, found) = (ctx.object().content()?, find_current(ctx, connection, held).await);
    // Only the UID tells that another config leads to the same cluster.
    let was_shown = matches!(&found, Ok(Some((_, live))) if shows(&object, live));
    if !held.is_through(&connection.config) && !was_shown {
        let why = format!("it is in the cluster of {}, which the Object no longer uses", held.config);
        ctx.record(Event::warning(LEFT, left(&why)));
        return Ok(None);
    }
    let Some((api, live)) = found? else { return Ok(None) };
    let json = live.json()?;
    // A replace of the target, or clearing its `managedFields`, can leave the Object without a field of it.
    let was_applied = was_shown && owner.has_applied(shown(&object));
    // The server drops all `managedFields` at the first edit after one's API version is retired, and that edit may be
    // the very annotation by which a person lets a held target go.
    let is_approved = json["metadata"]["managedFields"].is_null() && json["metadata"]["annotations"][PRUNE] == "delete";
    if !held.unmarked && !was_applied && !is_approved && !owner.has_applied(&json) {
        ctx.record(Event::warning(LEFT, left("none of its fields were applied by this Object")));
        return Ok(None);
    }
    if live.is_deleting() {
        return Ok(Some((api, live)));
    }
    if json["metadata"]["annotations"][PRUNE] == "orphan" {
        ctx.record(Event::normal(LEFT, left(&format!("it is annotated {PRUNE}=orphan"))));
        return Ok(None);
    }
    let keeper = match others::stakeholder(ctx, held, &live).await? {
        Some((keeper, Stake::Keeps)) => keeper,
        Some((other, Stake::Unknown)) if json["metadata"]["annotations"][PRUNE] != "delete" => {
            return Err(wait_for(ctx, &other, held, &api));
        }
        _ => return Ok(Some((api, live))),
    };
    if !share_a_manager(keeper.key().name(), ctx.object().key().name()) {
        give_up_fields(&api, &live, owner).await?;
    }
    ctx.record(Event::normal(LEFT, left("another Object keeps it")));
    Ok(None)
}

/// Watches the place, but asks the server before a deletion: the cache may not have heard yet of a `prune` annotation.
async fn find_current(
    ctx: &ReconcileContext,
    connection: &Connection,
    held: &Held,
) -> Result<Option<(Api, Arc<Object>)>, Failure> {
    let Some((api, cached)) = connection.find(ctx, &held.place, TARGETS).await? else { return Ok(None) };
    if cached.is_deleting() {
        return Ok(Some((api, cached)));
    }
    let current = api.get(cached.key()).await.map_err(|error| connection.failure(error))?;
    Ok(current.map(|current| (api, current)))
}

/// Holds a deletion for an Object that may be taking over the target. A person is asked once that has tried and failed.
fn wait_for(ctx: &ReconcileContext, other: &Object, held: &Held, api: &Api) -> Failure {
    ctx.run_again_within(RECHECK);
    // A tenant is not told the names in other namespaces.
    let who = match (ctx.object().key().namespace(), other.key().namespace()) {
        (Some(ours), Some(theirs)) if ours != theirs => "an Object in another namespace".to_owned(),
        _ => format!("Object {}", other.key()),
    };
    let why = format!("{who} asks for {} too, and has yet to show in which cluster", held.place);
    if other.content().is_ok_and(|other| others::has_reported(&other)) {
        Failure::terminal(PRUNE_HELD, format!("{why}. {}", former::how_to_decide(&held.place, api.plural())))
    } else {
        Failure::retryable(why)
    }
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
