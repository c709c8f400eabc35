//! Reading and editing the Lock, which lists the active revisions and their dependencies.

use std::sync::Arc;

use plumb_api::package::{Lock, LockedPackage, PackageKind};
use plumb_client::{Key, Object};
use plumb_object::Kind;
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};

use serde_json::json;

use crate::Shared;

/// With `SpecOrMetadata`, each package that enters the Lock would cancel the downloads of all the others.
const LOCK: WatchSpec = WatchSpec { role: "Lock", predicate: Predicate::Everything };

/// The Lock's status changes after every edit, so conflicts are common.
const MAX_CONFLICTS: usize = 5;

pub(crate) async fn read(ctx: &ReconcileContext) -> Result<Vec<LockedPackage>, ReconcileError> {
    let api = ctx.cluster().api_of::<Lock>().await?;
    packages_in(ctx.get(&api, &Key::named(Lock::NAME), LOCK).await?.as_ref())
}

/// Changes the Lock's list of packages. Nothing is written if `change` leaves it as it is.
pub(crate) async fn edit(
    ctx: &ReconcileContext,
    shared: &Shared,
    change: impl Fn(&mut Vec<LockedPackage>),
) -> Result<(), ReconcileError> {
    let (api, key) = (ctx.cluster().api_of::<Lock>().await?, Key::named(Lock::NAME));
    let _guard = shared.locking.lock().await;
    let mut live = ctx.get(&api, &key, LOCK).await?;
    for _ in 0..MAX_CONFLICTS {
        let before = packages_in(live.as_ref())?;
        let mut packages = before.clone();
        change(&mut packages);
        let written = match &live {
            _ if packages == before => return Ok(()),
            Some(live) => api.merge(live, json!({"packages": packages})).await,
            None => {
                let metadata = json!({"name": Lock::NAME});
                let lock = json!({"apiVersion": Lock::API_VERSION, "kind": Lock::KIND, "metadata": metadata, "packages": packages});
                api.create(&lock).await
            }
        };
        match written {
            Err(error) if error.is_conflict() || error.is_not_found() => live = api.get(&key).await?,
            Err(error) => return Err(ReconcileError::from(error).while_trying_to("update the Lock")),
            Ok(_) => return Ok(()),
        }
    }
    Err(ReconcileError::Stale)
}

fn packages_in(lock: Option<&Arc<Object>>) -> Result<Vec<LockedPackage>, ReconcileError> {
    Ok(lock.map(|lock| lock.view::<Lock>()).transpose()?.map(|lock| lock.packages.clone()).unwrap_or_default())
}

pub(crate) fn kind_of(kind: Option<&str>, r#type: Option<PackageKind>) -> Option<PackageKind> {
    kind.and_then(PackageKind::named).or(r#type)
}
