//! Finds the values that stored objects would lose to the definitions in a package, as they may in a rollback.

use std::sync::Arc;

use plumb_api::crd::{self, LossApproval};
use plumb_api::managed::Mrd;
use plumb_api::names::manager;
use plumb_api::xrd::{CrdStyle, Xrd, claim_crd, composite_crd};
use plumb_client::{Key, Object, loss_of};
use plumb_object::{Kind, ObjectExt, TypeRef, json};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use serde_json::{Value, json};

use crate::error::PackageError;

const DEFINITION: WatchSpec = WatchSpec { role: "PackageObject", predicate: Predicate::SpecOrMetadata };

/// What would be lost if the XRD `desired` replaced `live`. It fails if a CRD that is served would refuse the change.
pub(super) async fn of_xrd(
    ctx: &ReconcileContext,
    desired: &Value,
    live: &Object,
) -> Result<Vec<LossApproval>, PackageError> {
    let Ok(xrd) = plumb_api::decode::<Xrd>(desired) else { return Ok(Vec::new()) };
    let crds = ctx.cluster().api(&TypeRef::new(crd::API_VERSION, crd::KIND)).await?;
    let mut questions = Vec::new();
    for desired in [composite_crd(&xrd, CrdStyle::Contract), claim_crd(&xrd, CrdStyle::Contract)].iter().flatten() {
        if let Some(stored) = crds.get(&Key::named(desired.name())).await? {
            let mut unowned = desired.clone();
            unowned["metadata"] = json!({"name": stored.key().name()});
            let tried = crds.try_apply(manager::CROSSPLANE, &unowned).await;
            tried.map_err(|error| PackageError::refused_object(crd::KIND, stored.key(), &error))?;
            questions.extend(of_crd(ctx, desired, &*stored.content()?, Xrd::KIND, live).await?);
        }
    }
    Ok(questions)
}

/// A CRD without some fields, such as `spec.size`, so that their values do not count as lost.
pub(super) fn without(mut crd: Arc<Value>, fields: &[&str]) -> Arc<Value> {
    for field in fields {
        let members = field.split('.').flat_map(|name| ["properties", name]);
        let path: Vec<&str> = ["schema", "openAPIV3Schema"].into_iter().chain(members).collect();
        let versions = Arc::make_mut(&mut crd).pointer_mut("/spec/versions").and_then(Value::as_array_mut);
        for version in versions.into_iter().flatten() {
            json::remove(version, &path);
        }
    }
    crd
}

/// What would be lost if the CRD `desired` replaced `stored`. It is accepted on `definition`, an object of `kind`.
pub(super) async fn of_crd(
    ctx: &ReconcileContext,
    desired: &Value,
    stored: &Value,
    kind: &str,
    definition: &Object,
) -> Result<Option<LossApproval>, ReconcileError> {
    let short_name = match kind {
        Xrd::KIND => "xrd",
        Mrd::KIND => "mrd",
        _ => "crd",
    };
    let Some(loss) = loss_of(ctx.cluster(), stored, desired).await? else { return Ok(None) };
    // The annotation that accepts the loss starts a reconcile.
    let api = match kind {
        Xrd::KIND => ctx.cluster().api_of::<Xrd>().await?,
        Mrd::KIND => ctx.cluster().api_of::<Mrd>().await?,
        _ => ctx.cluster().crd_changes().clone(),
    };
    ctx.get(&api, definition.key(), DEFINITION).await?;
    Ok(Some(loss.approval_on(short_name, &definition.metadata())))
}
