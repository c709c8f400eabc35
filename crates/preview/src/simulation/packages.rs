//! What goes with a deleted package, and what stays.

use anyhow::Result;
use plumb_api::composition::Composition;
use plumb_api::managed::Mrd;
use plumb_api::names::label;
use plumb_api::package::{PackageKind, is_permanent_owner};
use plumb_api::xrd::Xrd;
use plumb_client::{Selector, Stored};
use plumb_object::json::{items, text};
use plumb_object::{ObjectExt, ObjectRef, OwnerReference};
use serde::Deserialize;
use serde_json::Value;

use super::Simulation;
use super::planned_removal::PlannedRemoval;
use crate::Action;
use crate::view::{crd_ref, is_crd};

const PACKAGE_DELETED: &str = "its package is deleted";
const BUILT_IN: &str = "its CRDs and every Object stay, and nothing reconciles those until it is installed again";

impl Simulation<'_> {
    /// A package's revisions, and what becomes of each object that the active one has installed.
    pub(super) async fn contents_of_package(&self, package: &Value, kind: PackageKind) -> Result<Vec<PlannedRemoval>> {
        let own = Selector::label(label::PACKAGE, package.name());
        let revisions = self.delete_all(&kind.revision(), &own, PACKAGE_DELETED).await?;
        let mut removals = revisions.clone();
        if plumb_provider_kubernetes::is_package(text(&package["spec"]["package"])) {
            removals.push(PlannedRemoval::new(Action::Warn, package.clone().into()).noting(BUILT_IN));
            return Ok(removals);
        }
        let mut leaving: Vec<&str> = revisions.iter().map(|revision| revision.object.uid()).collect();
        leaving.push(package.uid());
        for revision in revisions.iter().filter(|revision| revision.object["spec"]["desiredState"] == "Active") {
            for entry in items(&revision.object["status"]["objectRefs"]) {
                let Some(installed) = self.view.get(&ObjectRef::from_entry(entry)).await? else { continue };
                removals.push(match self.reason_to_keep(&installed, &leaving, kind).await? {
                    Some(why) => PlannedRemoval::new(Action::Release, installed).noting(why),
                    None => PlannedRemoval::new(Action::Delete, installed).noting(PACKAGE_DELETED),
                });
            }
        }
        Ok(removals)
    }

    /// Why an installed object outlasts its package. `leaving` has the UIDs of the package and its revisions.
    async fn reason_to_keep(
        &self,
        installed: &Value,
        leaving: &[&str],
        kind: PackageKind,
    ) -> Result<Option<&'static str>> {
        let is_permanent = |entry| OwnerReference::deserialize(entry).is_ok_and(|owner| is_permanent_owner(&owner));
        if installed.owners().any(|owner| !leaving.contains(&owner.uid) && !is_permanent(owner.entry)) {
            return Ok(Some("it stays, because it has another owner"));
        }
        for crd in self.crds_that_need(installed) {
            let Some(crd) = self.view.stored(&crd_ref(&crd)).await? else { continue };
            match Stored::read(&self.view.live.cluster, &crd).await? {
                Stored::Objects(objects) if objects.is_empty() => {}
                Stored::Objects(_) if kind == PackageKind::Provider => {
                    return Ok(Some("it stays, and so do its objects, which nothing reconciles any more"));
                }
                Stored::Objects(_) => return Ok(Some("it stays, and so do the objects that need it")),
                Stored::Unreadable(_) => {
                    return Ok(Some("it stays, unless its kind has no objects, which cannot be read"));
                }
            }
        }
        Ok(None)
    }

    /// The names of the CRDs whose objects keep an installed definition or Composition in place.
    fn crds_that_need(&self, installed: &Value) -> Vec<String> {
        let spec = &installed["spec"];
        if installed.is::<Composition>() {
            let role = self.context.definitions.role_of(&spec["compositeTypeRef"].type_ref());
            return Vec::from_iter(role.map(|role| role.xrd().metadata.name.clone()));
        }
        let mut crds = Vec::new();
        if is_crd(installed) || installed.is::<Mrd>() || installed.is::<Xrd>() {
            crds.push(installed.name().to_owned());
            if let Some(plural) = spec["claimNames"]["plural"].as_str() {
                crds.push(format!("{plural}.{}", text(&spec["group"])));
            }
        }
        crds
    }
}
