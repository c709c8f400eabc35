//! The roles for an XRD's composites and claims.

use plumb_api::names::finalizer;
use plumb_api::xrd::{self, Subresources, Xrd};
use plumb_client::Key;
use plumb_object::{Kind, Metadata, ObjectExt, OwnerReference, TypeRef};
use plumb_runtime::{ReconcileContext, ReconcileError, Reconciler};
use plumb_status::Report;
use serde::Deserialize;
use serde_json::json;

use super::apply::{self, RbacObject};
use super::ownership::{self, AggregatedApis, CRDS, Grantee};
use super::roles::{self, Resource, Role};

/// Keeps the role that `plumb run` needs while an XRD is deleted in the foreground.
const STILL_NEEDED: &str = "plumbline.dev/still-needed";

/// An XRD without its schemas.
#[derive(Deserialize)]
struct XrdSummary {
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    group: String,
    names: Names,
    claim_names: Option<Names>,
    #[serde(default)]
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    served: bool,
    subresources: Option<Subresources>,
}

impl Version {
    fn serves_scale(&self) -> bool {
        self.served && self.subresources.as_ref().is_some_and(|subresources| subresources.scale.is_some())
    }
}

#[derive(Deserialize)]
struct Names {
    plural: String,
}

pub(super) struct Definitions(pub(super) AggregatedApis);

impl Reconciler for Definitions {
    type Memory = ();
    const PAUSABLE: bool = false;
    const KEEPS_STATUS: bool = false;

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let metadata = ctx.object().metadata();
        let summary = ctx.object().view::<XrdSummary>()?;
        let Spec { group, names, claim_names, versions } = &summary.spec;
        let grantee = Grantee { owners: vec![&metadata.uid], aggregated_groups: &self.0.groups(ctx).await? };

        let mut denials = Vec::new();
        let mut composite = Some(Resource { plural: &names.plural, group });
        let mut claim = claim_names.as_ref().map(|names| Resource { plural: &names.plural, group });
        for entry in [&mut composite, &mut claim] {
            let Some(kind) = *entry else { continue };
            let crd = ctx.get(ctx.cluster().crd_changes(), &Key::named(&kind.to_string()), CRDS).await?;
            if let Some(denial) = grantee.denial(kind, crd.map(|crd| crd.metadata()).as_deref()) {
                denials.push(denial);
                *entry = None;
            }
        }
        let roles = roles::of_xrd(&metadata.name, composite, claim, versions.iter().any(Version::serves_scale));
        let owner = OwnerReference::controlled_by(TypeRef::new(xrd::V1, Xrd::KIND), &metadata);
        if ctx.object().is_deleting() {
            keep_role_during_deletion(ctx, &metadata, &roles[0], &owner).await?;
            return Ok(Report::ready());
        }
        apply::roles(ctx, &roles, &owner).await?;
        Ok(ownership::report(&denials))
    }
}

/// Makes the role of `plumb run` again while its XRD is being deleted, and lets it go once it is no longer needed.
///
/// Foreground deletion takes the roles at once, and without its role `plumb run` could never let the composites go.
async fn keep_role_during_deletion(
    ctx: &ReconcileContext,
    xrd: &Metadata,
    role: &Role,
    owner: &OwnerReference,
) -> Result<(), ReconcileError> {
    let is_needed = xrd.has_finalizer(finalizer::DEFINED) || xrd.has_finalizer(finalizer::OFFERED);
    let object = RbacObject::read_role(ctx, &role.name).await?;
    let Some(live) = object.live.as_ref().map(|live| live.metadata()) else {
        if is_needed {
            let finalizers = if xrd.has_finalizer("foregroundDeletion") { vec![STILL_NEEDED] } else { Vec::new() };
            let mut fields = apply::role_fields(role, owner);
            fields.set_metadata("finalizers", finalizers);
            object.write(fields).await?;
        }
        return Ok(());
    };
    let others: Vec<&String> = live.finalizers.iter().filter(|present| *present != STILL_NEEDED).collect();
    if !is_needed && others.len() < live.finalizers.len() {
        object.write(json!({"metadata": {"finalizers": others}})).await?;
    }
    Ok(())
}
