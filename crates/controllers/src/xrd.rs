//! Serves each XRD: keeps its CRD, and runs a controller for its composites.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use plumb_api::TypeRef;
use plumb_api::names::{finalizer, manager};
use plumb_api::xrd::{CrdStyle, Xrd, composite_crd};
use plumb_runtime::{
    Api, ApiError, Controller, Halt, Interest, Object, Pass, Profile, Propagation, Reconciler, Selector, Watch,
};
use plumb_status::types::READY;
use plumb_status::{Condition, Event, Report, reasons};
use serde_json::{Value, json};

use crate::Context;
use crate::composite::Composites;
use crate::composition::is_controlled_by;

const CRD: Watch = Watch { role: "CustomResourceDefinition", interest: Interest::Everything };
const COMPOSITES: Watch = Watch { role: "CompositeResource", interest: Interest::Existence };
const ESTABLISHED: &str = "Established";
/// Discovery follows a CRD by moments, and cannot be watched.
const DISCOVERY_LAG: Duration = Duration::from_millis(100);

pub(crate) struct Xrds(pub(crate) Arc<Context>);

/// The controller for one XRD's composites.
pub(crate) struct Running {
    api: Api,
    root_generation: bool,
    controller: Controller,
}

impl Reconciler for Xrds {
    type Memory = Option<Running>;
    const PAUSABLE: bool = false;

    async fn reconcile(&self, pass: &Pass, running: &mut Self::Memory) -> Result<Report, Halt> {
        let xrd = pass.subject().view::<Xrd>()?;
        let crds = pass.cluster().api(pass.cluster().crd_changes().r#type()).await?;
        // The watch has only the headers of CRDs, so it wakes us and the server has the rest.
        pass.get(pass.cluster().crd_changes(), pass.subject().key(), CRD).await?;
        let live = crds.get(pass.subject().key()).await?;
        let ours = live.clone().filter(|crd| is_controlled_by(crd, &xrd.metadata.uid));
        if pass.subject().is_deleting() {
            return self.retire(pass, &xrd, &crds, ours, running).await;
        }
        pass.add_finalizer(finalizer::DEFINED).await?;

        // An edit that cannot be served leaves the last good CRD, whose composites still need their controller.
        let (crd, failure) = match self.apply_crd(pass, &xrd, &crds, live).await {
            Ok(crd) => (Some(crd), None),
            Err(failure) => (ours.map(|crd| crd.json()).transpose()?, Some(failure)),
        };
        let waiting = self.serve(pass, &xrd, crd.as_deref(), running).await?;
        Ok(report(&xrd, running.as_ref(), failure, waiting))
    }
}

impl Xrds {
    async fn apply_crd(
        &self,
        pass: &Pass,
        xrd: &Xrd,
        crds: &Api,
        live: Option<Arc<Object>>,
    ) -> Result<Arc<Value>, Report> {
        let invalid = |why: String| Report::stalled("InvalidDefinition", &why);
        let failed = |halt: Halt| Report::failed(&halt.while_trying_to("apply its CRD").to_string());
        let desired = composite_crd(xrd, self.0.settings.crd_style).map_err(|error| invalid(error.to_string()))?;
        if let Some(live) = live {
            if let Some(rival) = live.metadata().controller().filter(|controller| controller.uid != xrd.metadata.uid) {
                return Err(Report::failed(&format!(
                    "CRD {} is controlled by {} {}",
                    live.key(),
                    rival.kind,
                    rival.name
                )));
            }
            if !pass.would_change(crds, manager::CROSSPLANE, &desired, &live).await.map_err(failed)? {
                return live.json().map_err(|error| failed(error.into()));
            }
        }
        pass.apply(crds, manager::CROSSPLANE, &desired).await.map_err(|error| failed(error.into()))
    }

    /// Makes the running controller fit the CRD. Returns what there is still to wait for.
    async fn serve(
        &self,
        pass: &Pass,
        xrd: &Xrd,
        crd: Option<&Value>,
        running: &mut Option<Running>,
    ) -> Result<Option<String>, Halt> {
        let api = match served_type(crd) {
            Ok(r#type) => pass.cluster().api(&r#type).await,
            Err(why) => {
                stop(running).await;
                return Ok(Some(why));
            }
        };
        if let Err(ApiError::UnknownKind { .. }) = api {
            pass.run_again_within(DISCOVERY_LAG);
            return Ok(Some(NOT_YET_SERVED.into()));
        }
        let api = api?;
        let root_generation = self.0.settings.crd_style == CrdStyle::Contract && !xrd.declares_observed_generation();
        if running.as_ref().is_none_or(|running| running.api != api || running.root_generation != root_generation) {
            stop(running).await;
            let name = &xrd.metadata.name;
            let profile = Profile {
                manager: manager::COMPOSITE,
                root_generation,
                ..Profile::new(format!("composite/{name}"), "CompositeResource", plumb_compose::COMPOSE_RESOURCES)
            };
            let controller = self.0.runtime.start(profile, api.clone(), Composites::new(self.0.clone(), name));
            pass.record(Event::normal("EstablishComposite", format!("Started the controller for {}", api.r#type())));
            *running = Some(Running { api: api.clone(), root_generation, controller });
        }
        let refusal = pass.watch_refusal(&api, COMPOSITES).await;
        Ok(refusal.map(|why| format!("its composites cannot be watched: {why}")))
    }

    /// Deletes the composites while their controller can still release them, then the CRD.
    async fn retire(
        &self,
        pass: &Pass,
        xrd: &Xrd,
        crds: &Api,
        crd: Option<Arc<Object>>,
        running: &mut Option<Running>,
    ) -> Result<Report, Halt> {
        let terminating = |why: &str| {
            Ok(Report::deleting(why)
                .with(Condition::new(ESTABLISHED, false, "TerminatingCompositeResource").because(why)))
        };
        let Some(crd) = crd else {
            stop(running).await;
            pass.remove_finalizer(finalizer::DEFINED).await?;
            return terminating("waiting for its other finalizers");
        };
        self.serve(pass, xrd, Some(&*crd.json()?), running).await?;
        if let Some(Running { api, .. }) = running {
            let composites = pass.select(api, Selector::default(), COMPOSITES).await?;
            let undeleted = composites.iter().filter(|composite| !composite.is_deleting());
            try_join_all(undeleted.map(|composite| api.delete(composite, Propagation::Background))).await?;
            if !composites.is_empty() {
                return terminating("waiting for its composites to be deleted");
            }
        }
        if !crd.is_deleting() {
            crds.delete(&crd, Propagation::Background).await?;
        }
        terminating("waiting for its CRD to be deleted")
    }
}

const NOT_YET_SERVED: &str = "waiting for the API server to serve its CRD";

/// The type that composites are stored as, or why it is not served.
fn served_type(crd: Option<&Value>) -> Result<TypeRef, String> {
    let crd = crd.ok_or("it has no CRD")?;
    if !Condition::of(crd, ESTABLISHED).is_some_and(|established| established.is_true()) {
        let conflict = Condition::of(crd, "NamesAccepted").filter(Condition::is_false);
        return Err(
            conflict.map_or_else(|| NOT_YET_SERVED.into(), |names| format!("its names are taken: {}", names.message))
        );
    }
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let spec = &crd["spec"];
    let mut versions = spec["versions"].as_array().into_iter().flatten();
    let stored = versions.find(|version| version["storage"] == true && version["served"] == true);
    let version = stored.ok_or("its referenceable version is not served")?;
    Ok(TypeRef::new(format!("{}/{}", text(&spec["group"]), text(&version["name"])), text(&spec["names"]["kind"])))
}

async fn stop(running: &mut Option<Running>) {
    if let Some(running) = running.take() {
        running.controller.stop().await;
    }
}

fn report(xrd: &Xrd, running: Option<&Running>, failure: Option<Report>, waiting: Option<String>) -> Report {
    let mut report = failure.unwrap_or_else(|| waiting.as_deref().map_or_else(Report::ready, Report::waiting));
    let why_not = report.error().map(str::to_owned).or(waiting).unwrap_or_default();
    let Some(running) = running else {
        if report.error().is_some() {
            report = report.with(Condition::new(READY, false, reasons::UNAVAILABLE).because(&why_not));
        }
        report.fields = Some(Default::default());
        return report.with(Condition::new(ESTABLISHED, false, "NotServed").because(why_not));
    };
    report.fields = json!({"controllers": {"compositeResourceType": running.api.r#type()}}).as_object().cloned();
    // Otherwise it stays True under the generation that is being served.
    if why_not.is_empty() {
        report = report.with(Condition::new(ESTABLISHED, true, "WatchingCompositeResource"));
    } else {
        report.ending = plumb_status::Ending::Broken;
    }
    if xrd.spec.claim_names.is_some() {
        report = report.with(Condition::new("Offered", false, "NotServed").because("Plumbline does not serve claims"));
    }
    report
}
