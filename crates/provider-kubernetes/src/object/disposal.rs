//! Whether what is at a recorded place is the Object's to delete.

use std::sync::Arc;

use plumb_managed::Failure;
use plumb_runtime::{Api, Object, Pass};
use plumb_status::Event;

use super::ownership::Owner;
use super::record::Held;
use super::{TARGETS, namesakes, shows};
use crate::access::Connection;

/// The target, if it exists and may be deleted. An event tells of one that is left.
pub(super) async fn find_own(
    pass: &Pass,
    connection: &Connection,
    owner: &Owner,
    held: &Held,
) -> Result<Option<(Api, Arc<Object>)>, Failure> {
    let leave = |why: &str| {
        pass.record(Event::warning("LeftExternalResource", format!("Did not delete {}: {why}", held.place)));
        Ok(None)
    };
    let (object, found) = (pass.subject().content()?, connection.find(pass, &held.place, TARGETS).await);
    // Only the UID tells that another config leads to the same cluster.
    let was_shown = matches!(&found, Ok(Some((_, live))) if shows(&object, live));
    if !held.is_through(&connection.config) && !was_shown {
        return leave(&format!("it is in the cluster of {}, which the Object no longer uses", held.config));
    }
    let Some((api, live)) = found? else { return Ok(None) };
    if !held.unmarked && !owner.has_applied(&*live.json()?) {
        return leave("none of its fields were applied by this Object");
    }
    if !live.is_deleting() && namesakes::keep(pass, &live).await? {
        return leave("another Object of this name keeps it");
    }
    Ok(Some((api, live)))
}
