//! Keeps the garbage collector away from the definitions and Compositions that packages install.
//!
//! Deleting a CRD deletes every object of its kind, and foreground deletion removes all that a package owns at once,
//! whatever finalizers there are. But the collector spares an object as long as one of its owners exists. So each of
//! these is also owned by a namespace that cannot be deleted. That holds while Plumbline is down, too.

use std::sync::Arc;

use plumb_api::composition::Composition;
use plumb_api::crd;
use plumb_api::managed::Mrd;
use plumb_api::package::{PERMANENT_OWNER, is_permanent_owner};
use plumb_api::xrd::Xrd;
use plumb_client::{ApiError, Cluster, Key, Object};
use plumb_object::{Kind, OwnerReference, TypeRef};
use plumb_runtime::{Controller, Profile, ReconcileContext, ReconcileError, Reconciler, Runtime};
use plumb_status::Report;
use serde_json::{Value, json};

use crate::Shared;

/// The kinds that get the permanent owner. Compositions come first, which is the order to delete them in.
pub(crate) const PROTECTED_KINDS: [&str; 4] = [Composition::KIND, Xrd::KIND, Mrd::KIND, crd::KIND];

/// The owner reference to add.
pub(crate) async fn reference(cluster: &Cluster, shared: &Shared) -> Result<OwnerReference, ReconcileError> {
    let read = || async {
        let api = cluster.api(&TypeRef::new("v1", "Namespace")).await?;
        let namespace = api.get(&Key::named(PERMANENT_OWNER)).await?;
        let namespace = namespace.ok_or_else(|| ReconcileError::Failed("it does not exist".into()))?;
        Ok::<_, ReconcileError>(OwnerReference {
            api_version: "v1".into(),
            kind: "Namespace".into(),
            name: PERMANENT_OWNER.into(),
            uid: namespace.uid().into(),
            ..OwnerReference::default()
        })
    };
    let known = shared.permanent_owner.get_or_try_init(read).await;
    known.cloned().map_err(|error| error.while_trying_to(format_args!("read the namespace {PERMANENT_OWNER}")))
}

/// Whether an object with these owners would be collected along with a package.
pub(crate) fn needs_permanent_owner(owners: &[OwnerReference]) -> bool {
    let is_packaged = owners.iter().any(|owner| owner.api_version.starts_with("pkg.crossplane.io/"));
    // The CRD of a ManagedResourceDefinition lasts as long as that does.
    is_packaged && !owners.iter().any(|owner| is_permanent_owner(owner) || owner.kind == Mrd::KIND)
}

/// The merge patch that gives an object the permanent owner.
pub(crate) async fn patch(ctx: &ReconcileContext, shared: &Shared, object: &Object) -> Result<Value, ReconcileError> {
    let mut owners = object.metadata().owner_references.clone();
    owners.push(reference(ctx.cluster(), shared).await?);
    Ok(json!({"metadata": {"ownerReferences": owners}}))
}

/// Starts protecting what Crossplane or an earlier Plumbline installed, even if no revision lists it any more.
pub(crate) async fn start(runtime: &Runtime, shared: &Arc<Shared>) -> Result<Vec<Controller>, ApiError> {
    let cluster = runtime.cluster();
    let mut controllers = Vec::new();
    for (kind, api) in [
        (crd::KIND, cluster.crd_changes().clone()),
        (Mrd::KIND, cluster.api_of::<Mrd>().await?),
        (Xrd::KIND, cluster.api_of::<Xrd>().await?),
        (Composition::KIND, cluster.api_of::<Composition>().await?),
    ] {
        let name = format!("protected/{}.{}", kind.to_lowercase(), api.r#type().group());
        controllers.push(runtime.start(
            Profile::new(name, kind, "ProtectDefinition"),
            api,
            PermanentOwnerReconciler(shared.clone()),
        ));
    }
    Ok(controllers)
}

struct PermanentOwnerReconciler(Arc<Shared>);

impl Reconciler for PermanentOwnerReconciler {
    type Memory = ();
    const PAUSABLE: bool = false;
    const KEEPS_STATUS: bool = false;

    fn attends(&self, object: &Object) -> bool {
        !object.is_deleting() && needs_permanent_owner(&object.metadata().owner_references)
    }

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        ctx.patch_object(patch(ctx, &self.0, &ctx.object()).await?).await?;
        Ok(Report::synced())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_package_alone_keeps_alive_is_exposed() {
        let owner = |api_version: &str, kind: &str, name: &str| OwnerReference {
            api_version: api_version.into(),
            kind: kind.into(),
            name: name.into(),
            ..OwnerReference::default()
        };
        let provider = || owner("pkg.crossplane.io/v1", "Provider", "p");
        assert!(
            needs_permanent_owner(&[provider()])
                && needs_permanent_owner(&[provider(), owner("v1", "Namespace", "team")])
        );
        assert!(!needs_permanent_owner(&[]));
        assert!(!needs_permanent_owner(&[provider(), owner("v1", "Namespace", PERMANENT_OWNER)]));
        assert!(!needs_permanent_owner(&[provider(), owner(Mrd::API_VERSION, Mrd::KIND, "d")]));
    }
}
