//! Serves each XRD: keeps the CRDs of its composites and claims, and runs a controller for each.

mod closing;
mod kind;
mod no_shard;
mod report;

use std::sync::Arc;

use plumb_api::crd::{WOULD_DROP_VALUES, unaccepted};
use plumb_api::names::annotation::EDIT_HELD;
use plumb_api::names::{finalizer, manager};
use plumb_api::xrd::{CrdStyle, Xrd, claim_crd, composite_crd};
use plumb_client::Api;
use plumb_runtime::{Controller, Duty, Profile, ReconcileContext, ReconcileError, Reconciler, Runtime, Shard};
use plumb_status::Report;
use serde_json::{Value, json};

use self::kind::{CLAIMS, COMPOSITES, DefinedKind, KindController, KindStatus};
use self::no_shard::NoShard;
use crate::Context;
use crate::claim::Claims;
use crate::composite::Composites;
use crate::crd::INVALID_DEFINITION;
use crate::definition::XRD;

struct Xrds {
    context: Arc<Context>,
    /// Where the controllers of composites and claims run.
    runtime: Runtime,
}

/// The controllers of one XRD.
#[derive(Default)]
struct Controllers {
    composites: KindController,
    claims: KindController,
}

/// Serves every XRD, or has the shard start a controller for each that falls to it.
pub(crate) fn start(context: &Arc<Context>, xrds: Api) -> Option<Controller> {
    let name = "defined/compositeresourcedefinition.apiextensions.crossplane.io";
    let profile = Profile::new(name, XRD.role, "EstablishComposite");
    let shared = context.clone();
    let api = xrds.clone();
    let start = move |runtime: &Runtime, only, duty| {
        let profile = Profile { only, ..profile.clone() };
        let api = api.clone();
        match duty {
            Duty::Serve => runtime.start(profile, api, Xrds { context: shared.clone(), runtime: runtime.clone() }),
            Duty::ReportUnserved => runtime.start(profile, api, NoShard),
        }
    };
    let Some(shard) = &context.settings.shard else { return Some(start(&context.runtime, None, Duty::Serve)) };
    shard.work_on(&context.runtime, &xrds, move |runtime, xrd, duty| start(runtime, Some(xrd), duty));
    None
}

impl Reconciler for Xrds {
    type Memory = Controllers;
    const PAUSABLE: bool = false;

    async fn reconcile(&self, ctx: &ReconcileContext, running: &mut Controllers) -> Result<Report, ReconcileError> {
        let xrd = ctx.object().view::<Xrd>()?;
        let mut composites = DefinedKind::read(ctx, &COMPOSITES, &xrd.metadata.name).await?;
        let mut claims = match claim_crd_name(ctx, &xrd).await? {
            Some(name) => Some(DefinedKind::read(ctx, &CLAIMS, &name).await?),
            None => None,
        };
        let is_deleting = ctx.object().is_deleting();
        if is_deleting && xrd.metadata.has_finalizer(finalizer::CASCADE_ORPHAN) {
            return orphan(ctx, &composites, claims.as_ref(), running).await;
        }
        let held = if is_deleting {
            None
        } else {
            adopt_and_check_for_loss(ctx, &xrd, &mut composites, claims.as_mut()).await?
        };

        let mut statuses = vec![self.serve_composites(&xrd, held.as_ref(), &composites, running).await?];
        let is_applied = statuses[0].failure.is_none();
        match &claims {
            Some(claims) => statuses.push(self.serve_claims(&xrd, held.as_ref(), claims, running).await?),
            None => running.claims.stop().await,
        }
        if !is_deleting {
            let applied = if is_applied { Some(xrd.to_applied()) } else { xrd.status.applied.clone() };
            return Ok(report::serving(&statuses, applied, self.context.settings.shard.as_ref().map(Shard::name)));
        }

        // Claims go first, or they would make their composites again.
        if let Some(claims) = &claims
            && let Some(why) = claims.tear_down(&running.claims).await?
        {
            return Ok(report::terminating(&statuses, &why));
        }
        ctx.remove_finalizer(CLAIMS.finalizer).await?;
        if let Some(why) = composites.tear_down(&running.composites).await? {
            return Ok(report::terminating(&statuses, &why));
        }
        ctx.remove_finalizer(COMPOSITES.finalizer).await?;
        Ok(report::terminating(&statuses, "waiting for its other finalizers"))
    }
}

/// Adopts CRDs that have lost their owner, and returns why the XRD's spec must not be applied to them, if so.
///
/// Claims and composites must agree, so a loss in either CRD holds both.
async fn adopt_and_check_for_loss<'a>(
    ctx: &ReconcileContext,
    xrd: &Xrd,
    composites: &mut DefinedKind<'a>,
    claims: Option<&mut DefinedKind<'a>>,
) -> Result<Option<Report>, ReconcileError> {
    let held_uid = xrd.metadata.annotations.get(EDIT_HELD);
    let is_restored = held_uid.is_some_and(|uid| *uid != xrd.metadata.uid);
    if is_restored && !composites.exists() {
        let name = &xrd.metadata.name;
        let why = format!(
            "it was backed up with an edit that would drop values, so it waits for its CRD to be restored. \
             To make the CRD from the edited spec, and lose those values: kubectl annotate xrd/{name} {EDIT_HELD}-"
        );
        return Ok(Some(Report::stalled(WOULD_DROP_VALUES, &why)));
    }
    // `--exact-crds` leaves out only Plumbline's own fields, which are no loss. So the fuller CRDs are compared.
    let mut kinds = vec![(composites, composite_crd(xrd, CrdStyle::Contract))];
    if let Some(claims) = claims {
        kinds.push((claims, claim_crd(xrd, CrdStyle::Contract)));
    }
    let mut approvals = Vec::new();
    for (kind, desired) in kinds {
        let Ok(desired) = desired else { continue };
        kind.adopt(&desired).await?;
        match kind.loss_to(&desired, is_restored).await {
            Ok(None) => {}
            Ok(Some(loss)) => approvals.push(loss.approval_on("xrd", &xrd.metadata)),
            // The objects still need their controller.
            Err(ReconcileError::Failed(why)) => return Ok(Some(Report::failed(&why))),
            Err(stale) => return Err(stale),
        }
    }
    let why = unaccepted(&approvals);
    if why.is_some() != held_uid.is_some() {
        let held_uid = why.is_some().then_some(&xrd.metadata.uid);
        ctx.patch_object(json!({"metadata": {"annotations": {EDIT_HELD: held_uid}}})).await?;
    }
    Ok(why.map(|why| Report::stalled(WOULD_DROP_VALUES, &why)))
}

/// Reconciles an XRD that is deleted with `--cascade=orphan`. Its CRDs and their objects stay as they are.
async fn orphan(
    ctx: &ReconcileContext,
    composites: &DefinedKind<'_>,
    claims: Option<&DefinedKind<'_>>,
    running: &mut Controllers,
) -> Result<Report, ReconcileError> {
    running.claims.stop().await;
    running.composites.stop().await;
    if let Some(claims) = claims {
        claims.release().await?;
    }
    composites.release().await?;
    ctx.remove_finalizer(CLAIMS.finalizer).await?;
    ctx.remove_finalizer(COMPOSITES.finalizer).await?;
    let why = "waiting for Kubernetes to orphan what it owns";
    let mut statuses = Vec::new();
    if claims.is_some() {
        statuses.push(KindStatus::waiting(&CLAIMS, why));
    }
    statuses.push(KindStatus::waiting(&COMPOSITES, why));
    Ok(report::terminating(&statuses, why))
}

/// The CRD to apply, or the report that says why there is none.
fn unless_held(held: Option<&Report>, desired: Result<Value, String>) -> Result<Value, Box<Report>> {
    let desired = desired.map_err(|why| Report::stalled(INVALID_DEFINITION, &why))?;
    match held {
        Some(report) => Err(report.clone().into()),
        None => Ok(desired),
    }
}

impl Xrds {
    async fn serve_composites(
        &self,
        xrd: &Xrd,
        held: Option<&Report>,
        kind: &DefinedKind<'_>,
        running: &mut Controllers,
    ) -> Result<KindStatus, ReconcileError> {
        let name = &xrd.metadata.name;
        let desired = composite_crd(xrd, self.context.settings.crd_style).map_err(|error| error.to_string());
        let profile = Profile {
            manager: manager::COMPOSITE,
            root_generation: self.keeps_root_generation(xrd, held),
            ..Profile::new(format!("composite/{name}"), "CompositeResource", plumb_engine::COMPOSE_RESOURCES)
        };
        let before = running.composites.api().cloned();
        let start = |profile, api| self.runtime.start(profile, api, Composites::new(self.context.clone(), name));
        let status = kind
            .serve(unless_held(held, desired), self.context.settings.crd_style, profile, &mut running.composites, start)
            .await;
        if running.composites.api() != before.as_ref() {
            running.claims.stop().await;
        }
        status
    }

    async fn serve_claims(
        &self,
        xrd: &Xrd,
        held: Option<&Report>,
        kind: &DefinedKind<'_>,
        running: &mut Controllers,
    ) -> Result<KindStatus, ReconcileError> {
        let Some(composites) = running.composites.api() else {
            return Ok(KindStatus::waiting(&CLAIMS, "its composites are not served"));
        };
        let name = &xrd.metadata.name;
        let desired = match xrd.spec.claim_names {
            Some(_) => claim_crd(xrd, self.context.settings.crd_style).map_err(|error| error.to_string()),
            None => Err(format!(
                "spec.claimNames has been removed, and its claims are still served. \
                 Restore it, or delete CRD {}, which deletes every claim and its composite",
                kind.name()
            )),
        };
        let profile = Profile {
            manager: manager::CLAIM,
            root_generation: self.keeps_root_generation(xrd, held),
            ..Profile::new(format!("claim/{name}"), "Claim", plumb_engine::BIND_COMPOSITE)
        };
        let style = self.context.settings.crd_style;
        let claims = || Claims::new(self.context.clone(), name, composites.r#type().clone());
        let start = |profile, api| self.runtime.start(profile, api, claims());
        kind.serve(unless_held(held, desired), style, profile, &mut running.claims, start).await
    }

    fn keeps_root_generation(&self, xrd: &Xrd, held: Option<&Report>) -> bool {
        let is_declared = match (held, &xrd.status.applied) {
            (Some(_), Some(applied)) => applied.declares_observed_generation,
            _ => xrd.declares_observed_generation(),
        };
        self.context.settings.crd_style == CrdStyle::Contract && !is_declared
    }
}

/// The CRD of the claims that an XRD offers, or once offered: removing a field must not strand or delete them.
async fn claim_crd_name(ctx: &ReconcileContext, xrd: &Xrd) -> Result<Option<String>, ReconcileError> {
    let named = |plural: &str| format!("{plural}.{}", xrd.spec.group);
    if let Some(names) = &xrd.spec.claim_names {
        return Ok(Some(named(&names.plural)));
    }
    let offered = xrd.status.controllers.as_ref().and_then(|types| types.composite_resource_claim_type.as_ref());
    let Some(r#type) = offered.filter(|r#type| !r#type.kind.is_empty()) else { return Ok(None) };
    Ok(ctx.cluster().api_in_any_version(r#type).await?.as_ref().map(Api::plural).map(named))
}
