//! Keeps the CRD of each ManagedResourceDefinition that is active.

use plumb_api::crd::{WOULD_DROP_VALUES, unaccepted};
use plumb_api::managed::Mrd;
use plumb_api::names::manager;
use plumb_client::{LOSS_POLL, Object, loss_of};
use plumb_object::{ObjectExt, OwnerReference};
use plumb_runtime::{ReconcileContext, ReconcileError, Reconciler};
use plumb_status::types::READY;
use plumb_status::{Condition, ConditionStatus, Event, Report};
use serde_json::{Value, json};

use super::{ESTABLISHED, MrdSummary};
use crate::crd;

const INACTIVE: &str = "InactiveManagedResource";
const PENDING: &str = "PendingManagedResource";
const BLOCKED: &str = "BlockedManagedResourceActivationPolicy";

pub(super) struct Definitions;

impl Reconciler for Definitions {
    type Memory = ();

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let object = ctx.object();
        if object.is_deleting() {
            let terminating = Condition::new(ESTABLISHED, false, "TerminatingManagedResource");
            return Ok(Report::deleting("waiting for its finalizers").with(terminating));
        }
        if !object.view::<MrdSummary>()?.is_active() {
            let why = "no ManagedResourceActivationPolicy has activated it";
            let inactive = |r#type| Condition::new(r#type, false, INACTIVE).because(why);
            return Ok(Report::ready().with(inactive(READY)).with(inactive(ESTABLISHED)));
        }
        let mrd: Mrd =
            plumb_api::decode(&*object.content()?).map_err(|error| ReconcileError::Failed(error.to_string()))?;
        let live = crd::live(ctx, object.key()).await?;
        if let Some(other) = live.as_deref().and_then(|live| other_controller(live, &mrd)) {
            return Ok(blocked(Report::failed(&format!("CRD {} is controlled by {other}", object.key()))));
        }

        let crds = crd::api(ctx).await?;
        let demoted = live.as_deref().and_then(|live| demoted_controller(live, &mrd));
        let mut desired = mrd.into_crd();
        if let Some(owners) = desired["metadata"]["ownerReferences"].as_array_mut() {
            owners.extend(demoted.map(|owner| json!(owner)));
        }
        if let Some(live) = &live
            && !ctx.would_change(&crds, manager::MANAGED, &desired, live).await?
        {
            return Ok(report_on(&*live.json()?));
        }
        if let Some(live) = &live {
            if let Some(loss) = loss_of(ctx.cluster(), &*live.json()?, &desired).await?
                && let Some(why) = unaccepted(&[loss.approval_on("mrd", &object.metadata())])
            {
                ctx.run_again_within(LOSS_POLL);
                return Ok(Report::stalled(WOULD_DROP_VALUES, &why));
            }
            // The CRD may have been orphaned on purpose, by a deletion that the cache has yet to hear of.
            if !live.metadata().is_owned_by(object.uid()) {
                ctx.confirm_object().await?;
            }
        }
        match ctx.apply(&crds, manager::MANAGED, &desired).await {
            Ok(applied) => {
                ctx.record(Event::normal("ApplyCRD", format!("Applied CRD {}", object.key())));
                Ok(report_on(&*applied.json()?))
            }
            Err(error) => {
                let why = format!("cannot apply its CRD: {error}");
                let report = if error.is_invalid() {
                    Report::stalled(crd::INVALID_DEFINITION, &why)
                } else {
                    Report::failed(&why)
                };
                // The CRD of an earlier generation is still served, and the conditions about that one stay.
                Ok(if live.is_some() { report } else { blocked(report) })
            }
        }
    }
}

/// The kind and name of whatever else controls the CRD, and so keeps it. A ProviderRevision does not count, because a
/// provider's CRDs are handed from one of its revisions to the next.
fn other_controller(crd: &Object, mrd: &Mrd) -> Option<String> {
    let metadata = crd.metadata();
    let controller = metadata.controller()?;
    let is_ours =
        controller.uid == mrd.metadata.uid || mrd.metadata.controller().is_some_and(|ours| ours.uid == controller.uid);
    if is_ours || controller.kind == "ProviderRevision" {
        return None;
    }
    Some(format!("{} {}", controller.kind, controller.name))
}

/// The earlier revision that controls the CRD, as a plain owner, if an apply that left it out would not remove it.
///
/// That is so where another field manager wrote the reference: a restore, or a Crossplane from before definitions. The
/// API server refuses a second controller.
fn demoted_controller(crd: &Object, mrd: &Mrd) -> Option<OwnerReference> {
    let (metadata, next) = (crd.metadata(), mrd.metadata.controller()?);
    let earlier = metadata.controller().filter(|owner| owner.uid != next.uid && owner.uid != mrd.metadata.uid)?;
    let managers = crd.managed_fields();
    let entries = managers.entries();
    let writers: Vec<_> = entries.iter().filter(|entry| entry.fields().contains(&earlier.uid)).collect();
    let is_ours_alone = matches!(writers[..], [only] if only.manager == manager::MANAGED);
    (!is_ours_alone).then(|| OwnerReference { controller: false, ..earlier.clone() })
}

fn report_on(crd: &Value) -> Report {
    if let Some(taken) = Condition::of(crd, "NamesAccepted").filter(Condition::is_false) {
        return blocked(Report::stalled("NamesTaken", &format!("its names are taken: {}", taken.message)));
    }
    let is_deleting = crd.is_deleting();
    if Condition::of(crd, ESTABLISHED).is_some_and(|established| established.is_true()) && !is_deleting {
        return Report::ready().with(Condition::new(ESTABLISHED, true, "EstablishedManagedResource"));
    }
    let why = if is_deleting { "its CRD is being deleted" } else { "waiting for the API server to serve its CRD" };
    Report::waiting(why).with(Condition::new(ESTABLISHED, ConditionStatus::Unknown, PENDING).because(why))
}

fn blocked(failure: Report) -> Report {
    let why = failure.error().unwrap_or_default().to_owned();
    failure.unusable().with(Condition::new(ESTABLISHED, false, BLOCKED).because(why))
}
