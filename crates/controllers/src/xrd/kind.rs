//! One of the two kinds that an XRD defines: its CRD, and the controller for its objects.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use plumb_api::crd::{Loss, Narrowing, storage_version};
use plumb_api::names::{finalizer, manager};
use plumb_api::xrd::{CrdStyle, V1, Xrd, add_own_status_fields};
use plumb_client::{Api, ApiError, Key, LOSS_POLL, Object, Propagation, Selector, loss_of};
use plumb_object::json::{items, text};
use plumb_object::{Kind, OwnerReference, TypeRef};
use plumb_runtime::{Controller, Predicate, Profile, ReconcileContext, ReconcileError, WatchSpec};
use plumb_status::{Condition, Event, Report};
use serde_json::{Value, json};

use super::closing;
use crate::crd::{self, INVALID_DEFINITION};

/// Discovery follows a CRD by moments, and cannot be watched.
const DISCOVERY_LAG: Duration = Duration::from_millis(100);

/// What differs between serving composites and serving claims.
pub(super) struct KindRole {
    /// What messages call one object, which is also the category of its CRD.
    noun: &'static str,
    /// The XRD's condition.
    pub(super) condition: &'static str,
    /// What follows `Watching` and `Terminating` in its reasons.
    pub(super) title: &'static str,
    /// The field in the XRD's `status.controllers`.
    pub(super) field: &'static str,
    pub(super) finalizer: &'static str,
    event_reason: &'static str,
    watch: WatchSpec,
}

pub(super) const COMPOSITES: KindRole = KindRole {
    noun: "composite",
    condition: "Established",
    title: "CompositeResource",
    field: "compositeResourceType",
    finalizer: finalizer::DEFINED,
    event_reason: "EstablishComposite",
    watch: WatchSpec { role: "CompositeResource", predicate: Predicate::Existence },
};

pub(super) const CLAIMS: KindRole = KindRole {
    noun: "claim",
    condition: "Offered",
    title: "CompositeResourceClaim",
    field: "compositeResourceClaimType",
    finalizer: finalizer::OFFERED,
    event_reason: "OfferClaim",
    watch: WatchSpec { role: "Claim", predicate: Predicate::Existence },
};

/// The controller for a kind's objects, if there is one.
#[derive(Default)]
pub(super) struct KindController(Option<Started>);

struct Started {
    api: Api,
    root_generation: bool,
    controller: Controller,
}

impl KindController {
    pub(super) fn api(&self) -> Option<&Api> {
        self.0.as_ref().map(|started| &started.api)
    }

    pub(super) async fn stop(&mut self) {
        if let Some(started) = self.0.take() {
            started.controller.stop().await;
        }
    }
}

/// How far a kind is served.
pub(super) struct KindStatus {
    pub(super) role: &'static KindRole,
    /// The type that a controller runs for.
    pub(super) served: Option<TypeRef>,
    /// Why the CRD is not as the XRD says.
    pub(super) failure: Option<Report>,
    /// What there is still to wait for.
    pub(super) waiting: Option<String>,
}

impl KindStatus {
    pub(super) fn waiting(role: &'static KindRole, why: impl Into<String>) -> Self {
        Self { role, served: None, failure: None, waiting: Some(why.into()) }
    }
}

/// A kind, as one reconcile of its XRD finds it.
pub(super) struct DefinedKind<'a> {
    ctx: &'a ReconcileContext,
    role: &'static KindRole,
    crds: Api,
    key: Key,
    live: Option<Arc<Object>>,
}

impl<'a> DefinedKind<'a> {
    pub(super) async fn read(
        ctx: &'a ReconcileContext,
        role: &'static KindRole,
        crd_name: &str,
    ) -> Result<Self, ReconcileError> {
        let key = Key::named(crd_name);
        let crds = crd::api(ctx).await?;
        let live = crd::live(ctx, &key).await?;
        Ok(Self { ctx, role, crds, key, live })
    }

    pub(super) fn name(&self) -> &str {
        self.key.name()
    }

    /// Takes control of the CRD that an earlier XRD of this name has left, or that a restore has brought back.
    ///
    /// This comes before the apply, because the right to read the CRD's objects follows its owner.
    pub(super) async fn adopt(&mut self, desired: &Value) -> Result<(), ReconcileError> {
        if self.owned_crd().is_some() {
            return Ok(());
        }
        let Some(live) = self.live.clone() else { return Ok(()) };
        let xrd = self.ctx.object().metadata();
        let metadata = live.metadata();
        let is_free = metadata.controller().is_none_or(|owner| owner.kind == Xrd::KIND && owner.name == xrd.name);
        if !is_free || !is_same_kind(&*live.content()?, desired, self.role) {
            return Ok(());
        }
        // It may have been orphaned on purpose, by a deletion of this XRD that the cache has yet to hear of.
        self.ctx.confirm_object().await?;
        self.ctx.add_finalizer(self.role.finalizer).await?;
        let mut owners = metadata.owner_references.clone();
        owners.retain(|owner| !owner.controller);
        owners.push(OwnerReference::controlled_by(TypeRef::new(V1, Xrd::KIND), &xrd));
        self.live = Some(self.set_owners(&live, &owners).await?);
        Ok(())
    }

    /// Gives up the CRD, so that it outlasts the XRD.
    pub(super) async fn release(&self) -> Result<(), ReconcileError> {
        let Some(crd) = self.owned_crd() else { return Ok(()) };
        let mut owners = crd.metadata().owner_references.clone();
        owners.retain(|owner| owner.uid != self.ctx.object().uid());
        self.set_owners(crd, &owners).await?;
        Ok(())
    }

    async fn set_owners(&self, crd: &Object, owners: &[OwnerReference]) -> Result<Arc<Object>, ReconcileError> {
        self.update(crd, json!({"metadata": {"ownerReferences": owners}})).await
    }

    async fn update(&self, crd: &Object, patch: Value) -> Result<Arc<Object>, ReconcileError> {
        match self.crds.merge(crd, patch).await {
            Err(error) if error.is_conflict() => Err(ReconcileError::Stale),
            merged => merged
                .map_err(|error| ReconcileError::from(error).while_trying_to(format_args!("update CRD {}", self.key))),
        }
    }

    pub(super) fn exists(&self) -> bool {
        self.live.is_some()
    }

    /// The values that its objects would lose if `desired` were applied. After a restore, more may be yet to come.
    pub(super) async fn loss_to(&self, desired: &Value, is_restored: bool) -> Result<Option<Loss>, ReconcileError> {
        let Some(live) = self.live.as_deref().filter(|live| !live.is_deleting()) else { return Ok(None) };
        if self.owned_crd().is_none() && live.metadata().controller().is_some() {
            return Ok(None);
        }
        let live = live.content()?;
        if is_restored {
            let at_worst = |narrowing| Loss::at_worst(&live, &narrowing, "a restore may not be complete".into());
            return Ok(Narrowing::between(&live, desired).map(at_worst));
        }
        // The objects are watched from before they are listed, so that no edit to them is missed.
        if Narrowing::between(&live, desired).is_some()
            && let Ok(r#type) = self.served_type(Some(&live))
            && let Ok(api) = self.ctx.cluster().api(&r#type).await
        {
            let watch = WatchSpec { predicate: Predicate::SpecOrMetadata, ..self.role.watch };
            // Only the watch matters here: `loss_of` lists the objects itself.
            drop(self.ctx.select(&api, Selector::default(), watch).await);
        }
        let loss = loss_of(self.ctx.cluster(), &live, desired).await?;
        if loss.is_some() {
            self.ctx.run_again_within(LOSS_POLL);
        }
        Ok(loss)
    }

    /// Applies the CRD, unless the XRD is being deleted, and makes the controller fit it.
    pub(super) async fn serve(
        &self,
        desired: Result<Value, Box<Report>>,
        style: CrdStyle,
        profile: Profile,
        running: &mut KindController,
        start: impl FnOnce(Profile, Api) -> Controller,
    ) -> Result<KindStatus, ReconcileError> {
        let mut crd = self.owned_crd().map(Object::json).transpose()?;
        let mut failure = None;
        if !self.ctx.object().is_deleting() {
            self.ctx.add_finalizer(self.role.finalizer).await?;
            // An edit that cannot be served leaves the last good CRD, whose objects still need their controller.
            match self.apply(desired).await {
                Ok(applied) => crd = Some(applied),
                Err(report) => failure = Some(report),
            }
        }
        if failure.is_some()
            && style == CrdStyle::Contract
            && let Some(live) = self.owned_crd()
            && let Some(patch) = add_own_status_fields(&*live.content()?)
        {
            self.update(live, patch).await?;
            // A token for accepting a loss is tied to the CRD's generation.
            return Err(ReconcileError::Stale);
        }
        let waiting = match self.served_type(crd.as_deref()) {
            Ok(r#type) => self.run(&r#type, profile, running, start).await?,
            Err(why) => {
                running.stop().await;
                Some(why)
            }
        };
        Ok(KindStatus { role: self.role, served: running.api().map(|api| api.r#type().clone()), failure, waiting })
    }

    /// Deletes the objects while their controller can still release them, then the CRD. Returns what it waits for.
    pub(super) async fn tear_down(&self, running: &KindController) -> Result<Option<String>, ReconcileError> {
        let Some(crd) = self.owned_crd() else { return Ok(None) };
        let content = crd.content()?;
        // Only a controller can release the objects, and it needs their storage version to be served.
        if running.api().is_none() && is_established(&content) {
            if storage_version(&content)["served"] != true {
                self.update(crd, closing::serving_patch(&content)).await?;
            }
            return Ok(Some(self.not_yet_served()));
        }
        if let Some(api) = running.api() {
            let objects = self.ctx.select(api, Selector::default(), self.role.watch).await?;
            let waiting = format!("waiting for its {}s to be deleted", self.role.noun);
            // The change to the CRD starts the next reconcile, by which time the API server enforces it.
            if !objects.is_empty() && self.close(crd).await? {
                return Ok(Some(waiting));
            }
            let undeleted = objects.iter().filter(|object| !object.is_deleting());
            try_join_all(undeleted.map(|object| api.delete(object, Propagation::Background))).await?;
            if !objects.is_empty() {
                return Ok(Some(waiting));
            }
        }
        if !crd.is_deleting() {
            self.crds.delete(crd, Propagation::Background).await?;
        }
        Ok(Some(format!("waiting for its {} CRD to be deleted", self.role.noun)))
    }

    /// Makes the CRD refuse new objects. Returns whether that took a write.
    async fn close(&self, crd: &Object) -> Result<bool, ReconcileError> {
        let Some(patch) = closing::patch(&*crd.content()?).filter(|_| !crd.is_deleting()) else { return Ok(false) };
        match self.crds.merge(crd, patch).await {
            Ok(_) => Ok(true),
            Err(error) if error.is_conflict() => Err(ReconcileError::Stale),
            // Kubernetes before 1.30 has no such rules, which is no reason never to delete the XRD.
            Err(error) if error.is_invalid() => Ok(false),
            Err(error) => Err(ReconcileError::from(error).while_trying_to(format_args!("update CRD {}", self.key))),
        }
    }

    /// The live CRD, if this XRD controls it.
    fn owned_crd(&self) -> Option<&Object> {
        let xrd = self.ctx.object();
        self.live.as_deref().filter(|crd| crd.metadata().controller().is_some_and(|owner| owner.uid == xrd.uid()))
    }

    async fn apply(&self, desired: Result<Value, Box<Report>>) -> Result<Arc<Value>, Report> {
        let Self { ctx, crds, .. } = self;
        let failed = |error: ReconcileError| {
            Report::failed(&error.while_trying_to(format_args!("apply its {} CRD", self.role.noun)).to_string())
        };
        let desired = desired.map_err(|report| *report)?;
        if let Some(live) = &self.live {
            if let Some(other) = live.metadata().controller().filter(|owner| owner.uid != ctx.object().uid()) {
                return Err(Report::failed(&format!(
                    "CRD {} is controlled by {} {}",
                    self.key, other.kind, other.name
                )));
            }
            if !ctx.would_change(crds, manager::CROSSPLANE, &desired, live).await.map_err(failed)? {
                return live.json().map_err(|error| failed(error.into()));
            }
        }
        let applied = ctx.apply(crds, manager::CROSSPLANE, &desired).await.map_err(|error| {
            // Only an edit mends a schema that the API server refuses, and Flux fails early only on `Stalled`.
            if error.is_invalid() {
                Report::stalled(INVALID_DEFINITION, &format!("cannot apply its {} CRD: {error}", self.role.noun))
            } else {
                failed(error.into())
            }
        })?;
        applied.json().map_err(|error| failed(error.into()))
    }

    /// Starts the controller for this type, or restarts it if it differs. Returns what there is still to wait for.
    async fn run(
        &self,
        r#type: &TypeRef,
        profile: Profile,
        running: &mut KindController,
        start: impl FnOnce(Profile, Api) -> Controller,
    ) -> Result<Option<String>, ReconcileError> {
        let api = match self.ctx.cluster().api(r#type).await {
            Err(ApiError::UnknownKind { .. }) => {
                self.ctx.run_again_within(DISCOVERY_LAG);
                return Ok(Some(self.not_yet_served()));
            }
            found => found?,
        };
        let root_generation = profile.root_generation;
        if running.0.as_ref().is_none_or(|started| started.api != api || started.root_generation != root_generation) {
            running.stop().await;
            running.0 = Some(Started { api: api.clone(), root_generation, controller: start(profile, api.clone()) });
            self.ctx.record(Event::normal(self.role.event_reason, format!("Started the controller for {type}")));
        }
        let refusal = self.ctx.watch_refusal(&api, self.role.watch).await;
        Ok(refusal.map(|why| format!("its {}s cannot be watched: {why}", self.role.noun)))
    }

    /// The type that objects are stored as, or why it is not served.
    fn served_type(&self, crd: Option<&Value>) -> Result<TypeRef, String> {
        let crd = crd.ok_or_else(|| format!("it has no {} CRD", self.role.noun))?;
        if !is_established(crd) {
            return Err(match Condition::of(crd, "NamesAccepted").filter(Condition::is_false) {
                Some(conflict) => format!("its names are taken: {}", conflict.message),
                None => self.not_yet_served(),
            });
        }
        let spec = &crd["spec"];
        let mut versions = items(&spec["versions"]).iter();
        let stored = versions.find(|version| version["storage"] == true && version["served"] == true);
        let version = stored.ok_or("its referenceable version is not served")?;
        Ok(TypeRef::new(format!("{}/{}", text(&spec["group"]), text(&version["name"])), text(&spec["names"]["kind"])))
    }

    fn not_yet_served(&self) -> String {
        format!("waiting for the API server to serve its {} CRD", self.role.noun)
    }
}

fn is_established(crd: &Value) -> bool {
    Condition::of(crd, "Established").is_some_and(|established| established.is_true())
}

/// Whether a CRD was generated for objects that this XRD's controllers can work on as they are.
fn is_same_kind(live: &Value, desired: &Value, role: &KindRole) -> bool {
    // Legacy composites keep their references in another place than other cluster-scoped ones.
    let is_legacy = |crd: &Value| {
        storage_version(crd).pointer("/schema/openAPIV3Schema/properties/spec/properties/resourceRefs").is_some()
    };
    items(&live["spec"]["names"]["categories"]).iter().any(|category| category == role.noun)
        && live["spec"]["names"]["kind"] == desired["spec"]["names"]["kind"]
        && live["spec"]["scope"] == desired["spec"]["scope"]
        && is_legacy(live) == is_legacy(desired)
}
