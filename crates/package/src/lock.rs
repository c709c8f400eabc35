//! The Lock: revisions enter and leave it, and its own reconciler says whether all dependencies are met.

use std::sync::Arc;

use plumb_api::names::finalizer;
use plumb_api::package::{Lock, LockedPackage, PackageKind};
use plumb_object::Kind;
use plumb_runtime::{Key, Object, Predicate, ReconcileContext, ReconcileError, Reconciler, WatchSpec};
use plumb_status::{Condition, Report};
use serde_json::json;

use crate::Context;
use crate::dependencies::{Graph, unlocked_packages};

/// As an intent, every other package that enters it would end a download that is under way.
const LOCK: WatchSpec = WatchSpec { role: "Lock", predicate: Predicate::Everything };
const REVISION: WatchSpec = WatchSpec { role: "PackageRevision", predicate: Predicate::Existence };
/// Its status changes with every edit, so a conflict is usual.
const MAX_CONFLICTS: usize = 5;

pub(crate) async fn read(ctx: &ReconcileContext) -> Result<Vec<LockedPackage>, ReconcileError> {
    let api = ctx.cluster().api_of::<Lock>().await?;
    packages_in(ctx.get(&api, &Key::named(Lock::NAME), LOCK).await?.as_ref())
}

/// Changes the list, unless `change` leaves it as it is.
pub(crate) async fn edit(
    ctx: &ReconcileContext,
    context: &Context,
    change: impl Fn(&mut Vec<LockedPackage>),
) -> Result<(), ReconcileError> {
    let (api, key) = (ctx.cluster().api_of::<Lock>().await?, Key::named(Lock::NAME));
    let _turn = context.locking.lock().await;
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
            written => {
                return written
                    .map(drop)
                    .map_err(|error| ReconcileError::from(error).while_trying_to("update the Lock"));
            }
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

pub(crate) struct Locks;

impl Reconciler for Locks {
    type Memory = ();

    fn attends(&self, lock: &Object) -> bool {
        lock.key().name() == Lock::NAME
    }

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let packages = without_the_departed(ctx).await?;
        let finalizers = &ctx.object().metadata().finalizers;
        if packages.is_empty() && finalizers.iter().any(|it| it == finalizer::LOCK) {
            let others: Vec<_> = finalizers.iter().filter(|it| *it != finalizer::LOCK).collect();
            ctx.patch_object(json!({"metadata": {"finalizers": others}})).await?;
        } else if !packages.is_empty() && !ctx.object().is_deleting() {
            ctx.add_finalizer(finalizer::LOCK).await?;
        }
        let mut graph = Graph::of(&packages);
        if packages.iter().any(|package| !package.dependencies.is_empty()) {
            graph.add_leaves(unlocked_packages(ctx).await?);
        }
        let problem =
            packages.iter().find_map(|it| Some(format!("{}: {}", it.name, graph.survey(&it.source).problem()?)));
        Ok(match problem {
            None => Report::ready().with(Condition::new("Resolved", true, "DependencyResolutionSucceeded")),
            Some(why) => {
                Report::waiting(&why).with(Condition::new("Resolved", false, "DependencyResolutionFailed").because(why))
            }
        })
    }
}

/// A revision whose finalizer was removed by hand has not taken itself out.
async fn without_the_departed(ctx: &ReconcileContext) -> Result<Vec<LockedPackage>, ReconcileError> {
    let lock = ctx.object().view::<Lock>()?;
    let mut present = Vec::new();
    for package in &lock.packages {
        if let Some(kind) = kind_of(package.kind.as_deref(), package.r#type) {
            let (api, key) = (ctx.cluster().api(&kind.revision()).await?, Key::named(&package.name));
            if !key.is_addressable() || ctx.get_or_fetch(&api, &key, REVISION).await?.is_none() {
                continue;
            }
        }
        present.push(package.clone());
    }
    if present.len() < lock.packages.len() {
        ctx.patch_object(json!({"packages": present})).await?;
    }
    Ok(present)
}
