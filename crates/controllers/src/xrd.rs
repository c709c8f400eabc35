//! Serves each XRD: keeps the CRDs of its composites and claims, and runs a controller for each.

mod kind;
mod report;
mod unserved;

use std::sync::Arc;

use plumb_api::names::manager;
use plumb_api::xrd::{CrdStyle, Xrd, claim_crd, composite_crd};
use plumb_runtime::{Api, Controller, Duty, Halt, Interest, Key, Pass, Profile, Reconciler, Runtime, Shard, Watch};
use plumb_status::Report;

use self::kind::{CLAIMS, COMPOSITES, DefinedKind, Running, Standing};
use self::unserved::Unserved;
use crate::Context;
use crate::claim::{self, Claims};
use crate::composite::Composites;

const XRD: Watch = Watch { role: "CompositeResourceDefinition", interest: Interest::Intent };

struct Xrds {
    context: Arc<Context>,
    /// Where the controllers of composites and claims run.
    runtime: Runtime,
}

/// The controllers of one XRD.
#[derive(Default)]
struct Controllers {
    composites: Running,
    claims: Running,
}

/// Serves every XRD, or has the shard start a controller for each that falls to it.
pub(crate) fn start(context: &Arc<Context>, xrds: Api) -> Option<Controller> {
    let name = "defined/compositeresourcedefinition.apiextensions.crossplane.io";
    let profile = Profile::new(name, XRD.role, "EstablishComposite");
    let (shared, api) = (context.clone(), xrds.clone());
    let start = move |runtime: &Runtime, only, duty| {
        let (profile, api) = (Profile { only, ..profile.clone() }, api.clone());
        match duty {
            Duty::Serve => runtime.start(profile, api, Xrds { context: shared.clone(), runtime: runtime.clone() }),
            Duty::ReportUnserved => runtime.start(profile, api, Unserved),
        }
    };
    let Some(shard) = &context.settings.shard else { return Some(start(&context.runtime, None, Duty::Serve)) };
    shard.work_on(&context.runtime, &xrds, move |runtime, xrd, duty| start(runtime, Some(xrd), duty));
    None
}

/// The XRD of a pass's subject.
pub(crate) async fn read(pass: &Pass, key: &Key) -> Result<Arc<Xrd>, Halt> {
    let xrd = pass.get(&pass.cluster().api_of::<Xrd>().await?, key, XRD).await?;
    Ok(xrd.ok_or_else(|| Halt::Failed(format!("its XRD {key} does not exist")))?.view()?)
}

impl Reconciler for Xrds {
    type Memory = Controllers;
    const PAUSABLE: bool = false;

    async fn reconcile(&self, pass: &Pass, running: &mut Controllers) -> Result<Report, Halt> {
        let xrd = pass.subject().view::<Xrd>()?;
        let composites = DefinedKind::read(pass, &COMPOSITES, &xrd.metadata.name).await?;
        let claims = match claim_crd_name(pass, &xrd).await? {
            Some(name) => Some(DefinedKind::read(pass, &CLAIMS, &name).await?),
            None => None,
        };
        let mut standings = vec![self.serve_composites(&xrd, &composites, running).await?];
        match &claims {
            Some(claims) => standings.push(self.serve_claims(&xrd, claims, running).await?),
            None => running.claims.stop().await,
        }
        if !pass.subject().is_deleting() {
            return Ok(report::serving(&standings, self.context.settings.shard.as_ref().map(Shard::name)));
        }

        // Claims go first, or they would make their composites again.
        if let Some(claims) = &claims
            && let Some(why) = claims.retire(&running.claims).await?
        {
            return Ok(report::terminating(&standings, &why));
        }
        pass.remove_finalizer(CLAIMS.finalizer).await?;
        if let Some(why) = composites.retire(&running.composites).await? {
            return Ok(report::terminating(&standings, &why));
        }
        pass.remove_finalizer(COMPOSITES.finalizer).await?;
        Ok(report::terminating(&standings, "waiting for its other finalizers"))
    }
}

impl Xrds {
    async fn serve_composites(
        &self,
        xrd: &Xrd,
        kind: &DefinedKind<'_>,
        running: &mut Controllers,
    ) -> Result<Standing, Halt> {
        let name = &xrd.metadata.name;
        let desired = composite_crd(xrd, self.context.settings.crd_style).map_err(|error| error.to_string());
        let profile = Profile {
            manager: manager::COMPOSITE,
            root_generation: self.keeps_root_generation(xrd),
            ..Profile::new(format!("composite/{name}"), "CompositeResource", plumb_compose::COMPOSE_RESOURCES)
        };
        let before = running.composites.api().cloned();
        let start = |profile, api| self.runtime.start(profile, api, Composites::new(self.context.clone(), name));
        let standing = kind.serve(desired, profile, &mut running.composites, start).await;
        if running.composites.api() != before.as_ref() {
            running.claims.stop().await;
        }
        standing
    }

    async fn serve_claims(
        &self,
        xrd: &Xrd,
        kind: &DefinedKind<'_>,
        running: &mut Controllers,
    ) -> Result<Standing, Halt> {
        let Some(composites) = running.composites.api() else {
            return Ok(Standing::waiting(&CLAIMS, "its composites are not served"));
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
            root_generation: self.keeps_root_generation(xrd),
            ..Profile::new(format!("claim/{name}"), "Claim", claim::BIND)
        };
        let start = |profile, api| {
            self.runtime.start(profile, api, Claims::new(name, composites.clone(), self.context.settings.crd_style))
        };
        kind.serve(desired, profile, &mut running.claims, start).await
    }

    fn keeps_root_generation(&self, xrd: &Xrd) -> bool {
        self.context.settings.crd_style == CrdStyle::Contract && !xrd.declares_observed_generation()
    }
}

/// The CRD of the claims that an XRD offers, or once offered: removing a field must not strand or delete them.
async fn claim_crd_name(pass: &Pass, xrd: &Xrd) -> Result<Option<String>, Halt> {
    let named = |plural: &str| format!("{plural}.{}", xrd.spec.group);
    if let Some(names) = &xrd.spec.claim_names {
        return Ok(Some(named(&names.plural)));
    }
    let offered = xrd.status.controllers.as_ref().and_then(|it| it.composite_resource_claim_type.as_ref());
    let Some(r#type) = offered.filter(|r#type| !r#type.kind.is_empty()) else { return Ok(None) };
    Ok(pass.cluster().api_in_any_version(r#type).await?.as_ref().map(Api::plural).map(named))
}
