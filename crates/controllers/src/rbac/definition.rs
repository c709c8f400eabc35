//! The roles for an XRD's composites and claims.

use plumb_api::names::finalizer;
use plumb_api::xrd::{self, Xrd};
use plumb_client::Key;
use plumb_object::{Kind, Metadata, OwnerReference, TypeRef};
use plumb_runtime::{ReconcileContext, ReconcileError, Reconciler};
use plumb_status::Report;
use serde::Deserialize;
use serde_json::json;

use super::entitlement::{self, CRDS, Claimant, Extensions};
use super::keep::{self, Slot};
use super::roles::{self, Resource, Role};

/// Keeps the role that `plumb run` needs while an XRD is deleted in the foreground.
const STILL_NEEDED: &str = "plumbline.dev/still-needed";

/// An XRD without its schemas.
#[derive(Deserialize)]
struct Outline {
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    group: String,
    names: Names,
    claim_names: Option<Names>,
}

#[derive(Deserialize)]
struct Names {
    plural: String,
}

pub(super) struct Definitions(pub(super) Extensions);

impl Reconciler for Definitions {
    type Memory = ();
    const PAUSABLE: bool = false;
    const KEEPS_STATUS: bool = false;

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let (metadata, outline) = (ctx.object().metadata(), ctx.object().view::<Outline>()?);
        let Spec { group, names, claim_names } = &outline.spec;
        let claimant = Claimant { owners: vec![&metadata.uid], extension_groups: &self.0.groups(ctx).await? };

        let mut objections = Vec::new();
        let mut kinds =
            [Some(names), claim_names.as_ref()].map(|it| it.map(|it| Resource { plural: &it.plural, group }));
        for entry in &mut kinds {
            let Some(kind) = *entry else { continue };
            let crd = ctx.get(ctx.cluster().crd_changes(), &Key::named(&kind.to_string()), CRDS).await?;
            if let Some(objection) = claimant.objection(kind, crd.map(|crd| crd.metadata()).as_deref()) {
                objections.push(objection);
                *entry = None;
            }
        }
        let roles = roles::of_xrd(&metadata.name, kinds[0], kinds[1]);
        let owner = OwnerReference::controlled_by(TypeRef::new(xrd::V1, Xrd::KIND), &metadata);
        if ctx.object().is_deleting() {
            see_out(ctx, &metadata, &roles[0], &owner).await?;
            return Ok(Report::ready());
        }
        keep::roles(ctx, &roles, &owner).await?;
        Ok(entitlement::report(&objections))
    }
}

/// Foreground deletion takes the roles at once, and without its role `plumb run` could never let the composites go.
async fn see_out(
    ctx: &ReconcileContext,
    xrd: &Metadata,
    role: &Role,
    owner: &OwnerReference,
) -> Result<(), ReconcileError> {
    let has = |name: &str| xrd.finalizers.iter().any(|present| present == name);
    let is_needed = has(finalizer::DEFINED) || has(finalizer::OFFERED);
    let slot = Slot::of_role(ctx, &role.name).await?;
    let Some(live) = slot.live.as_ref().map(|live| live.metadata()) else {
        let mut fields = keep::role_fields(role, owner);
        fields["metadata"]["finalizers"] = json!(has("foregroundDeletion").then_some(STILL_NEEDED).as_slice());
        return if is_needed { slot.write(fields).await } else { Ok(()) };
    };
    let others: Vec<&String> = live.finalizers.iter().filter(|present| *present != STILL_NEEDED).collect();
    if !is_needed && others.len() < live.finalizers.len() {
        slot.write(json!({"metadata": {"finalizers": others}})).await?;
    }
    Ok(())
}
