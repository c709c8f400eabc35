//! Looks up a recorded target, and applies `deletion_rules` and `sharing` to it before it is deleted.

use std::sync::Arc;
use std::time::Duration;

use plumb_api::names::annotation::PRUNE;
use plumb_client::{Api, Object};
use plumb_managed::Failure;
use plumb_runtime::ReconcileContext;
use plumb_status::Event;
use plumb_status::reasons::PRUNE_HELD;

use super::accessors::{has_observed, is_status_current, observed_target};
use super::field_manager::FieldManager;
use super::record::RecordedTarget;
use super::sharing::{self, Sharing};
use super::{TARGETS, commands, deletion_rules};
use crate::access::Connection;

const LEFT: &str = "LeftExternalResource";
/// How often a wait for another Object is checked, since that Object's progress starts no reconcile of this one.
const RECHECK: Duration = Duration::from_secs(5);

/// The target, if it exists and may be deleted or is being deleted. An event tells of a target that is left alone.
pub(super) async fn find_deletable(
    ctx: &ReconcileContext,
    connection: &Connection,
    manager: &FieldManager,
    recorded: &RecordedTarget,
) -> Result<Option<(Api, Arc<Object>)>, Failure> {
    let not_deleted = |why: &str| format!("Did not delete {}: {why}", recorded.target);
    let object = ctx.object().content()?;
    // A failed lookup counts only if the target turns out to be in this config's cluster.
    let found = find_current(ctx, connection, recorded).await;
    let was_observed = matches!(&found, Ok(Some((_, live))) if has_observed(&object, live.uid()));
    if !deletion_rules::is_reachable(recorded, &connection.config, was_observed) {
        let why = format!("it is in the cluster of {}, which the Object no longer uses", recorded.config);
        ctx.record(Event::warning(LEFT, not_deleted(&why)));
        return Ok(None);
    }
    let Some((api, live)) = found? else { return Ok(None) };
    let json = live.json_to_limit()?;
    let observed = was_observed.then(|| observed_target(&object));
    if !deletion_rules::is_own(recorded, &json, observed, manager) {
        ctx.record(Event::warning(LEFT, not_deleted("none of its fields were applied by this Object")));
        return Ok(None);
    }
    if live.is_deleting() {
        return Ok(Some((api, live)));
    }
    if deletion_rules::is_orphaned(&json) {
        ctx.record(Event::normal(LEFT, not_deleted(&format!("it is annotated {PRUNE}=orphan"))));
        return Ok(None);
    }
    match sharing::find_sharer(ctx, recorded, &live).await? {
        Some((other, Sharing::Certain)) => {
            sharing::leave_to(ctx, &other, &api, &live, manager).await?;
            ctx.record(Event::normal(LEFT, not_deleted("another Object keeps it")));
            Ok(None)
        }
        Some((other, Sharing::Possible)) if !deletion_rules::is_deletion_approved(&json) => {
            Err(wait_for(ctx, &other, recorded, &api))
        }
        Some((_, Sharing::Possible)) | None => Ok(Some((api, live))),
    }
}

/// Watches the target, but asks the server before a deletion: the cache may not have heard yet of a `prune` annotation.
async fn find_current(
    ctx: &ReconcileContext,
    connection: &Connection,
    recorded: &RecordedTarget,
) -> Result<Option<(Api, Arc<Object>)>, Failure> {
    let Some((api, cached)) = connection.find(ctx, &recorded.target, TARGETS).await? else { return Ok(None) };
    if cached.is_deleting() {
        return Ok(Some((api, cached)));
    }
    let current = api.get(cached.key()).await.map_err(|error| connection.failure(error))?;
    Ok(current.map(|current| (api, current)))
}

/// Holds a deletion for an Object that may be taking over the target. A person is asked once that has tried and failed.
fn wait_for(ctx: &ReconcileContext, other: &Object, recorded: &RecordedTarget, api: &Api) -> Failure {
    ctx.run_again_within(RECHECK);
    // A tenant is not told the names in other namespaces.
    let who = match (ctx.object().key().namespace(), other.key().namespace()) {
        (Some(ours), Some(theirs)) if ours != theirs => "an Object in another namespace".to_owned(),
        _ => format!("Object {}", other.key()),
    };
    let why = format!("{who} asks for {} too, and has yet to show in which cluster", recorded.target);
    if other.content().is_ok_and(|other| is_status_current(&other)) {
        Failure::terminal(PRUNE_HELD, format!("{why}. {}", commands::how_to_decide(&recorded.target, api.plural())))
    } else {
        Failure::retryable(why)
    }
}
