//! Deletes the definitions and Compositions of a package that has been deleted, except those that objects need.

use std::collections::HashMap;

use plumb_api::composition::Composition;
use plumb_api::crd;
use plumb_api::managed::Mrd;
use plumb_api::names::{finalizer, label};
use plumb_api::package::{InstalledObject, is_permanent_owner};
use plumb_api::xrd::Xrd;
use plumb_client::{Key, Object, Propagation, Selector, Stored};
use plumb_object::{Kind, OwnerReference, TypeRef};
use plumb_runtime::{ReconcileContext, ReconcileError};
use plumb_status::Event;

use super::{RevisionScope, installed};
use crate::permanent_owner::{self, PROTECTED_KINDS};

impl RevisionScope<'_> {
    /// The work of a revision that is being deleted. The garbage collector takes the rest of what it owns.
    pub(super) async fn uninstall(&self) -> Result<(), ReconcileError> {
        let removes_unused = self.removes_unused().await?;
        let mut usage = UsageCheck { ctx: self.ctx, has_objects: HashMap::new() };
        for kind in PROTECTED_KINDS {
            for object in self.revision.status.object_refs.iter().filter(|object| object.kind == kind) {
                let done = self.uninstall_with_crd(object, removes_unused, &mut usage).await;
                done.map_err(|error| error.while_trying_to(format_args!("uninstall {kind} {}", object.name)))?;
            }
        }
        Ok(())
    }

    /// Whether unused definitions are deleted. They are not if the package stays, as it does when an old revision goes.
    async fn removes_unused(&self) -> Result<bool, ReconcileError> {
        let metadata = &self.revision.metadata;
        let Some(package) = metadata.labels.get(label::PACKAGE) else { return Ok(false) };
        // A built-in provider may be serving the same CRDs.
        let shares_kinds = self.shared.builtins.provider(&self.revision.spec.image).is_some();
        if shares_kinds || metadata.finalizers.iter().any(|name| name == finalizer::CASCADE_ORPHAN) {
            return Ok(false);
        }
        let packages = self.ctx.cluster().api(&self.kind.package()).await?;
        Ok(packages.get(&Key::named(package)).await?.is_none_or(|package| package.is_deleting()))
    }

    /// Uninstalls an object and, for an MRD, its CRD, which may have the permanent owner. An XRD deletes its own CRDs.
    async fn uninstall_with_crd(
        &self,
        object: &InstalledObject,
        removes_unused: bool,
        usage: &mut UsageCheck<'_>,
    ) -> Result<(), ReconcileError> {
        let is_gone = self.uninstall_one(object, removes_unused, usage).await?;
        if is_gone && object.kind == Mrd::KIND {
            let crd =
                InstalledObject { api_version: crd::API_VERSION.into(), kind: crd::KIND.into(), ..object.clone() };
            self.uninstall_one(&crd, removes_unused, usage).await?;
        }
        Ok(())
    }

    /// Deletes an object or makes sure that it stays. Returns whether it has gone, or is going.
    async fn uninstall_one(
        &self,
        object: &InstalledObject,
        removes_unused: bool,
        usage: &mut UsageCheck<'_>,
    ) -> Result<bool, ReconcileError> {
        let api = installed::header_api(self.ctx, object).await?;
        let live = api.get(&Key::named(&object.name)).await?;
        let Some(live) = live.filter(|live| !live.is_deleting()) else { return Ok(true) };
        let owners = &live.metadata().owner_references;
        if removes_unused && self.is_last_owner(owners) {
            if !usage.needs(&object.kind, &live).await? {
                api.delete(&live, Propagation::Background).await?;
                return Ok(true);
            }
            let message = format!("Left {} {} in place, because objects may need it", object.kind, object.name);
            self.ctx.record(Event::normal("KeepDefinition", message));
        }
        if permanent_owner::needs_permanent_owner(owners) {
            match api.merge(&live, permanent_owner::patch(self.ctx, self.shared, &live).await?).await {
                Err(error) if error.is_conflict() => return Err(ReconcileError::Stale),
                merged => merged?,
            };
        }
        Ok(false)
    }

    /// Whether the object is the package's, and nothing that stays has a share in it.
    fn is_last_owner(&self, owners: &[OwnerReference]) -> bool {
        let package = self.revision.metadata.labels.get(label::PACKAGE);
        let is_leaving = |owner: &OwnerReference| {
            if owner.kind == self.kind.name() {
                return Some(&owner.name) == package;
            }
            if owner.kind != self.kind.revision().kind {
                // The CRD of an MRD is looked at only once that has gone.
                return owner.kind == Mrd::KIND;
            }
            match self.siblings.iter().find(|sibling| sibling.metadata.uid == owner.uid) {
                Some(sibling) => sibling.metadata.deletion_timestamp.is_some(),
                // It may be a sibling that has gone, and that the garbage collector has yet to take off the list.
                None => package.is_some_and(|package| crate::package::is_revision_name(&owner.name, package)),
            }
        };
        !owners.is_empty() && owners.iter().all(|owner| is_permanent_owner(owner) || is_leaving(owner))
    }
}

/// Finds out which kinds have objects. Where it cannot tell, it takes it that they do.
struct UsageCheck<'a> {
    ctx: &'a ReconcileContext,
    /// By the name of the CRD.
    has_objects: HashMap<String, bool>,
}

impl UsageCheck<'_> {
    /// Whether objects depend on a definition or a Composition.
    async fn needs(&mut self, kind: &str, object: &Object) -> Result<bool, ReconcileError> {
        let mut crds = Vec::new();
        if kind == Composition::KIND {
            crds.extend(self.crd_of(&object.view::<Composition>()?.spec.composite_type_ref).await?);
        } else {
            crds.push(object.key().name().to_owned());
        }
        if kind == Xrd::KIND {
            // Claims are still served after `claimNames` has been removed, so their CRD is known by its owner.
            for crd in self.ctx.cluster().crd_changes().list(&Selector::default()).await? {
                if crd.metadata().controller().is_some_and(|owner| owner.uid == object.uid()) {
                    crds.push(crd.key().name().to_owned());
                }
            }
        }
        for crd in crds {
            if self.crd_has_objects(crd).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The name of the CRD of some composites, whether or not it is served at the moment.
    async fn crd_of(&self, composites: &TypeRef) -> Result<Option<String>, ReconcileError> {
        let cluster = self.ctx.cluster();
        if let Some(api) = cluster.api_in_any_version(composites).await? {
            return Ok(Some(format!("{}.{}", api.plural(), composites.group())));
        }
        for xrd in cluster.api_of::<Xrd>().await?.list(&Selector::default()).await? {
            let spec = &xrd.view::<Xrd>()?.spec;
            if spec.group == composites.group() && spec.names.kind == composites.kind {
                return Ok(Some(xrd.key().name().to_owned()));
            }
        }
        Ok(None)
    }

    async fn crd_has_objects(&mut self, name: String) -> Result<bool, ReconcileError> {
        if let Some(known) = self.has_objects.get(&name) {
            return Ok(*known);
        }
        let cluster = self.ctx.cluster();
        let crds = cluster.api(&TypeRef::new(crd::API_VERSION, crd::KIND)).await?;
        let has_objects = match crds.get(&Key::named(&name)).await? {
            None => false,
            Some(crd) => match Stored::read(cluster, &*crd.content()?).await? {
                Stored::Objects(objects) => !objects.is_empty(),
                Stored::Unreadable(_) => true,
            },
        };
        self.has_objects.insert(name, has_objects);
        Ok(has_objects)
    }
}
