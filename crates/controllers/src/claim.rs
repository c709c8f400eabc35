//! The controller for the claims of one XRD.

mod find;
mod secret;

use std::sync::Arc;

use plumb_api::names::{RECORD, finalizer, manager};
use plumb_api::xrd::{CrdStyle, Xrd};
use plumb_client::{Api, Key, Object};
use plumb_compose::claim::{Binding, Claim};
use plumb_compose::{Composite, Rules, restore};
use plumb_object::ObjectRef;
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, Reconciler, WatchSpec};
use plumb_status::{Event, Report};
use serde_json::Value;

use crate::composite::{remove, select};

/// The reason of events about binding, and about a pass that failed.
pub(crate) const BIND: &str = "BindCompositeResource";
const COMPOSITE: WatchSpec = WatchSpec { role: "CompositeResource", predicate: Predicate::Everything };

pub(crate) struct Claims {
    xrd: Key,
    composites: Api,
    style: CrdStyle,
}

impl Reconciler for Claims {
    type Memory = ();

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let xrd = crate::xrd::read(ctx, &self.xrd).await?;
        let object = ctx.object().content()?;
        let claim = Claim { object: &object, xrd: &xrd.spec, composite_type: self.composites.r#type() };
        let found = find::composite(ctx, &self.composites, claim).await;
        let found = found.map_err(|error| error.while_trying_to("read its composite"));
        if ctx.object().is_deleting() {
            return match self.let_go(ctx, claim, found).await {
                Err(ReconcileError::Failed(error)) => Ok(Report::failed(&error).while_deleting()),
                ended => ended,
            };
        }
        let record = |name: &str| (self.style == CrdStyle::Contract).then(|| claim.record(name));
        let mut report = match (found?, claim.composite_name().or(claim.recorded_composite())) {
            (Some(live), _) => self.follow(ctx, claim, &live).await?,
            (None, Some(name)) if restore::is_under_way(&*ctx.object().json()?) => {
                let missing =
                    ObjectRef { r#type: self.composites.r#type().clone(), namespace: None, name: name.into() };
                return Ok(restore::awaiting(&object, &[missing], record(name)));
            }
            (None, _) => self.create(ctx, claim, &xrd).await?,
        };
        let saved = ctx.object().content()?;
        if let Some(record) = (Claim { object: &saved, ..claim }).composite_name().and_then(record) {
            report.amendments.insert(RECORD.into(), record);
        }
        Ok(report)
    }
}

impl Claims {
    pub(crate) fn new(xrd: &str, composites: Api, style: CrdStyle) -> Self {
        Self { xrd: Key::named(xrd), composites, style }
    }

    async fn create(&self, ctx: &ReconcileContext, claim: Claim<'_>, xrd: &Xrd) -> Result<Report, ReconcileError> {
        let creation = async {
            let name = find::free_name(ctx, &self.composites, claim).await?;
            let patch = claim.patch(&foresee(ctx, claim.composite(&name, None), xrd).await);
            // The composite may be missing because the claim has gone, which the cache has yet to hear.
            if patch.is_none() {
                ctx.confirm_object().await?;
            }
            let saved = save(ctx, patch).await?;
            let manifest = Claim { object: &saved, ..claim }.composite(&name, None);
            self.apply(ctx, claim, &manifest, None).await
        };
        match creation.await {
            Ok(composite) => conclude(ctx, claim, &composite, None).await,
            Err(ReconcileError::Failed(error)) => Ok(Claim::judge_uncreated(&error)),
            Err(superseded) => Err(superseded),
        }
    }

    /// Brings the claim and a composite that exists into step, binding them if need be.
    async fn follow(&self, ctx: &ReconcileContext, claim: Claim<'_>, live: &Object) -> Result<Report, ReconcileError> {
        let composite = live.json()?;
        if claim.binding(&composite) == Binding::Taken {
            return Ok(Claim::judge_taken(&composite));
        }
        let synced = async {
            let saved = save(ctx, claim.patch(&composite)).await?;
            let manifest = Claim { object: &saved, ..claim }.composite(live.key().name(), Some(&composite));
            // One that is being deleted is made again once it has gone.
            if live.is_deleting() || !ctx.would_change(&self.composites, manager::CLAIM, &manifest, live).await? {
                return Ok(composite.clone());
            }
            self.apply(ctx, claim, &manifest, Some(live)).await
        };
        match synced.await {
            Ok(applied) => conclude(ctx, claim, &applied, None).await,
            Err(ReconcileError::Failed(error)) => conclude(ctx, claim, &composite, Some(error)).await,
            Err(superseded) => Err(superseded),
        }
    }

    /// The apply is guarded, so of two claims that reach for one composite, only one gets it.
    async fn apply(
        &self,
        ctx: &ReconcileContext,
        claim: Claim<'_>,
        manifest: &Value,
        live: Option<&Object>,
    ) -> Result<Arc<Value>, ReconcileError> {
        let reference = ObjectRef::to(manifest);
        let applied = ctx.apply_over(&self.composites, manager::CLAIM, manifest, live).await;
        let applied = applied.map_err(|error| error.while_trying_to(format_args!("apply {reference}")))?;
        if live.map(Object::json).transpose()?.is_none_or(|before| claim.binding(&before) == Binding::Free) {
            ctx.record(Event::normal(BIND, format!("Bound to {reference}")));
        }
        Ok(applied.json()?)
    }

    /// The pass of a claim that is being deleted. It deletes only a composite that is bound to it.
    async fn let_go(
        &self,
        ctx: &ReconcileContext,
        claim: Claim<'_>,
        found: Result<Option<Arc<Object>>, ReconcileError>,
    ) -> Result<Report, ReconcileError> {
        if let Some(waiting) = claim.judge_turn() {
            return Ok(waiting);
        }
        if let Some(live) = found? {
            let composite = live.json()?;
            let is_ours = claim.binding(&composite) == Binding::Ours;
            if is_ours && !live.is_deleting() {
                self.delete(ctx, claim, &live).await?;
            }
            if is_ours && claim.outlasts_composite() {
                return Ok(Claim::judge_deletion(&composite));
            }
        }
        ctx.remove_finalizer(finalizer::CLAIM).await?;
        Ok(Report::deleting("waiting for its other finalizers"))
    }

    /// A deletion cannot be undone, so the cache is not trusted on whose the composite is.
    async fn delete(&self, ctx: &ReconcileContext, claim: Claim<'_>, cached: &Object) -> Result<(), ReconcileError> {
        let Some(live) = self.composites.get(cached.key()).await? else { return Ok(()) };
        let composite = live.json()?;
        if claim.binding(&composite) != Binding::Ours {
            return Err(ReconcileError::Stale);
        }
        let reference = ObjectRef::to(&composite);
        let deleted = self.composites.delete(&live, remove::propagation(claim.cascade(&composite))).await;
        deleted.map_err(|error| ReconcileError::from(error).while_trying_to(format_args!("delete {reference}")))?;
        let message = format!("Deleted {reference}, because its claim is being deleted");
        ctx.record(Event::normal("DeleteCompositeResource", message));
        Ok(())
    }
}

/// A new composite with the Composition and revision that it is about to choose, so that the claim can record them in
/// the same write as its name. If there is nothing to choose, the composite will say so itself.
async fn foresee(ctx: &ReconcileContext, manifest: Value, xrd: &Xrd) -> Value {
    let rules = Rules::from(xrd);
    let composite = Composite::new(manifest, &rules);
    match select::revision(ctx, &composite, xrd).await {
        Ok((selection, _)) => composite.with_selection(&selection).object.into_value(),
        Err(_) => composite.object.into_value(),
    }
}

/// Returns the claim as it is afterwards.
async fn save(ctx: &ReconcileContext, patch: Option<Value>) -> Result<Arc<Value>, ReconcileError> {
    if let Some(patch) = patch {
        ctx.patch_object(patch).await.map_err(|error| error.while_trying_to("record its composite"))?;
    }
    Ok(ctx.object().content()?)
}

async fn conclude(
    ctx: &ReconcileContext,
    claim: Claim<'_>,
    composite: &Value,
    error: Option<String>,
) -> Result<Report, ReconcileError> {
    let saved = ctx.object().content()?;
    let claim = Claim { object: &saved, ..claim };
    // Naming a composite gives no right to its Secret or its status. Only the binding does.
    if claim.binding(composite) != Binding::Ours {
        let unbound = || format!("cannot bind {}: it is being deleted", ObjectRef::to(composite));
        return Ok(Claim::judge_uncreated(&error.unwrap_or_else(unbound)));
    }
    let (copy, error) = match secret::copy(ctx, claim, composite).await {
        Ok(copy) => (copy, error),
        Err(ReconcileError::Failed(why)) => {
            (Default::default(), error.or(Some(format!("cannot copy the connection Secret: {why}"))))
        }
        Err(superseded) => return Err(superseded),
    };
    if error.is_none() && !copy.has_changed && claim.awaits_answer(composite) {
        ctx.expect_answer();
    }
    let mut report = claim.judge(composite, error.as_deref());
    copy.note_in(&mut report);
    Ok(report)
}
