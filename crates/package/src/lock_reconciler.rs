//! Reports on the Lock whether all dependencies are met, and drops the entries of revisions that are gone.

use plumb_api::names::finalizer;
use plumb_api::package::{Lock, LockedPackage};
use plumb_client::{Key, Object};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, Reconciler, WatchSpec};
use plumb_status::{Condition, Report};
use serde_json::json;

use crate::dependencies::{Graph, unlocked_packages};
use crate::lock::kind_of;

const REVISION: WatchSpec = WatchSpec { role: "PackageRevision", predicate: Predicate::Existence };

pub(crate) struct LockReconciler;

impl Reconciler for LockReconciler {
    type Memory = ();

    fn attends(&self, lock: &Object) -> bool {
        lock.key().name() == Lock::NAME
    }

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let packages = drop_missing_revisions(ctx).await?;
        let finalizers = &ctx.object().metadata().finalizers;
        if packages.is_empty() && finalizers.iter().any(|name| name == finalizer::LOCK) {
            let others: Vec<_> = finalizers.iter().filter(|name| *name != finalizer::LOCK).collect();
            ctx.patch_object(json!({"metadata": {"finalizers": others}})).await?;
        } else if !packages.is_empty() && !ctx.object().is_deleting() {
            ctx.add_finalizer(finalizer::LOCK).await?;
        }
        let mut graph = Graph::of(&packages);
        if packages.iter().any(|package| !package.dependencies.is_empty()) {
            graph.add_leaves(unlocked_packages(ctx).await?);
        }
        let problem = packages
            .iter()
            .find_map(|entry| Some(format!("{}: {}", entry.name, graph.report_on(&entry.source).problem()?)));
        Ok(match problem {
            None => Report::ready().with(Condition::new("Resolved", true, "DependencyResolutionSucceeded")),
            Some(why) => {
                Report::waiting(&why).with(Condition::new("Resolved", false, "DependencyResolutionFailed").because(why))
            }
        })
    }
}

/// Drops the entries of revisions that no longer exist, and returns the rest. A revision whose finalizer was removed by
/// hand has not taken itself out.
async fn drop_missing_revisions(ctx: &ReconcileContext) -> Result<Vec<LockedPackage>, ReconcileError> {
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
