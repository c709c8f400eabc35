//! Gives a package's revisions back their label and their owner, which `kubectl replace` or a restore has taken.

use plumb_api::names::label;
use plumb_api::package::{Package, PackageKind, PackageName, Revision};
use plumb_client::Selector;
use plumb_object::OwnerReference;
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use serde_json::{Value, json};

use super::{REVISIONS, plan};

const ALL_REVISIONS: WatchSpec = WatchSpec { predicate: Predicate::Existence, ..REVISIONS };

pub(super) async fn adopt_revisions(ctx: &ReconcileContext, kind: PackageKind) -> Result<(), ReconcileError> {
    if ctx.object().is_deleting() {
        return Ok(());
    }
    let package = ctx.object().view::<Package>()?;
    let api = ctx.cluster().api(&kind.revision()).await?;
    let all = ctx.select(&api, Selector::default(), ALL_REVISIONS).await?;
    // A revision that loses its label or its owner starts a reconcile through the selection by label.
    ctx.forget(&api, Selector::default(), ALL_REVISIONS);
    for revision in all.iter().filter(|revision| !revision.is_deleting()) {
        let Some(patch) = repair(kind, &package, &*revision.view()?) else { continue };
        // It may have been orphaned on purpose, by a deletion of the package that the cache has yet to hear of.
        ctx.confirm_object().await?;
        match api.merge(revision, patch).await {
            Err(error) if error.is_conflict() => return Err(ReconcileError::Stale),
            merged => merged.map_err(|error| ReconcileError::from(error).while_trying_to("take back a revision"))?,
        };
    }
    Ok(())
}

/// The merge patch for a revision that is the package's and does not fully say so.
fn repair(kind: PackageKind, package: &Package, revision: &Revision) -> Option<Value> {
    let metadata = &revision.metadata;
    let (labelled, has_controller) = (metadata.labels.get(label::PACKAGE), metadata.controller().is_some());
    let is_own = match labelled {
        Some(name) => *name == package.metadata.name,
        // Long names are cut, so two packages can give their revisions names of one form.
        None => has_controller || is_current(package, revision) || has_same_repository(package, revision),
    };
    if !is_own || !plan::belongs(revision, package) || labelled.is_some() && has_controller {
        return None;
    }
    let mut owners = metadata.owner_references.clone();
    if !has_controller {
        owners.push(OwnerReference::controlled_by(kind.package(), &package.metadata));
    }
    Some(json!({"metadata": {"labels": {label::PACKAGE: package.metadata.name}, "ownerReferences": owners}}))
}

fn is_current(package: &Package, revision: &Revision) -> bool {
    package.status.current_revision.as_ref() == Some(&revision.metadata.name)
}

fn has_same_repository(package: &Package, revision: &Revision) -> bool {
    let name = |image| PackageName::of(image).map(|parsed| parsed.name);
    name(&package.spec.package) == name(&revision.spec.image)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_revision_of_this_package_is_repaired() {
        let package = json!({"metadata": {"name": "p", "uid": "u"}, "spec": {"package": "r.example/team/p:v2"}});
        let package: Package = plumb_api::decode(&package).unwrap();
        let repaired = |metadata: Value, image: &str| {
            let spec = json!({"image": format!("r.example/team/{image}"), "desiredState": "Active", "revision": 1});
            let revision = plumb_api::decode(&json!({"metadata": metadata, "spec": spec})).unwrap();
            repair(PackageKind::Provider, &package, &revision)
        };
        let name = "p-0123456789ab";
        let mut whole = repaired(json!({"name": name}), "p:v1").unwrap()["metadata"].take();
        assert_eq!([&whole["labels"][label::PACKAGE], &whole["ownerReferences"][0]["uid"]], ["p", "u"]);
        whole["name"] = name.into();
        assert_eq!(repaired(whole, "p:v1"), None);

        assert!(repaired(json!({"name": name, "labels": {label::PACKAGE: "p"}}), "moved:v1").is_some());
        assert_eq!(repaired(json!({"name": name, "labels": {label::PACKAGE: "q"}}), "p:v1"), None);
        assert_eq!(repaired(json!({"name": name}), "q:v1"), None);
        assert_eq!(repaired(json!({"name": "by-hand", "labels": {label::PACKAGE: "p"}}), "p:v1"), None);
    }
}
