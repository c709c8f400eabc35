//! Lists the Objects other than the one being reconciled.

use std::collections::HashSet;
use std::sync::Arc;

use plumb_client::{ApiError, Object, Selector};
use plumb_runtime::{Predicate, ReconcileContext, WatchSpec};

use crate::api::{Family, OBJECT};

const OTHERS: WatchSpec = WatchSpec { role: OBJECT, predicate: Predicate::Existence };

/// Every other Object, as the cache has them. Their coming and going starts no reconcile.
pub(super) async fn cached(ctx: &ReconcileContext) -> Result<Vec<Arc<Object>>, ApiError> {
    let mut others = Vec::new();
    for family in Family::ALL {
        let api = ctx.cluster().api(&family.kind(OBJECT)).await?;
        let all = ctx.select(&api, Selector::default(), OTHERS).await;
        ctx.forget(&api, Selector::default(), OTHERS);
        others.extend(all?);
    }
    let object = ctx.object();
    others.retain(|other| other.uid() != object.uid());
    Ok(others)
}

/// Those of the UIDs that no Object has. What the cache lacks is checked with the server.
pub(super) async fn missing<'a>(ctx: &ReconcileContext, mut uids: Vec<&'a str>) -> Result<Vec<&'a str>, ApiError> {
    if uids.is_empty() {
        return Ok(uids);
    }
    remove_present(&mut uids, &cached(ctx).await?);
    if uids.is_empty() {
        return Ok(uids);
    }
    for family in Family::ALL {
        let api = ctx.cluster().api(&family.kind(OBJECT)).await?;
        remove_present(&mut uids, &api.list(&Selector::default()).await?);
    }
    Ok(uids)
}

fn remove_present(uids: &mut Vec<&str>, objects: &[Arc<Object>]) {
    let present: HashSet<&str> = objects.iter().map(|object| object.uid()).collect();
    uids.retain(|uid| !present.contains(uid));
}
