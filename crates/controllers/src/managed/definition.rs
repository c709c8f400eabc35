//! Keeps the CRD of each ManagedResourceDefinition that is active.

use plumb_api::crd::{WOULD_DROP_VALUES, unaccepted};
use plumb_api::managed::Mrd;
use plumb_api::names::manager;
use plumb_client::{LOSS_POLL, Object, loss_of};
use plumb_runtime::{ReconcileContext, ReconcileError, Reconciler};
use plumb_status::types::READY;
use plumb_status::{Condition, ConditionStatus, Event, Report};
use serde_json::Value;

use super::{ESTABLISHED, Outline};
use crate::crd;

const INACTIVE: &str = "InactiveManagedResource";
const PENDING: &str = "PendingManagedResource";
const BLOCKED: &str = "BlockedManagedResourceActivationPolicy";

pub(super) struct Definitions;

impl Reconciler for Definitions {
    type Memory = ();

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let subject = ctx.object();
        if subject.is_deleting() {
            let terminating = Condition::new(ESTABLISHED, false, "TerminatingManagedResource");
            return Ok(Report::deleting("waiting for its finalizers").with(terminating));
        }
        if !subject.view::<Outline>()?.is_active() {
            let why = "no ManagedResourceActivationPolicy has activated it";
            let inactive = |r#type| Condition::new(r#type, false, INACTIVE).because(why);
            return Ok(Report::ready().with(inactive(READY)).with(inactive(ESTABLISHED)));
        }
        let mrd: Mrd =
            plumb_api::decode(&*subject.content()?).map_err(|error| ReconcileError::Failed(error.to_string()))?;
        let live = crd::live(ctx, subject.key()).await?;
        if let Some(rival) = live.as_deref().and_then(|live| rival(live, &mrd)) {
            return Ok(blocked(Report::failed(&format!("CRD {} is controlled by {rival}", subject.key()))));
        }

        let (crds, desired) = (crd::api(ctx).await?, mrd.into_crd());
        if let Some(live) = &live
            && !ctx.would_change(&crds, manager::MANAGED, &desired, live).await?
        {
            return Ok(judge(&*live.json()?));
        }
        if let Some(live) = &live {
            if let Some(loss) = loss_of(ctx.cluster(), &*live.json()?, &desired).await?
                && let Some(why) = unaccepted(&[loss.approval_on("mrd", &subject.metadata())])
            {
                ctx.run_again_within(LOSS_POLL);
                return Ok(Report::stalled(WOULD_DROP_VALUES, &why));
            }
            // The CRD may have been orphaned on purpose, by a deletion that the cache has yet to hear of.
            if !live.metadata().owner_references.iter().any(|owner| owner.uid == subject.uid()) {
                ctx.confirm_object().await?;
            }
        }
        match ctx.apply(&crds, manager::MANAGED, &desired).await {
            Ok(applied) => {
                ctx.record(Event::normal("ApplyCRD", format!("Applied CRD {}", subject.key())));
                Ok(judge(&*applied.json()?))
            }
            Err(error) => {
                let why = format!("cannot apply its CRD: {error}");
                let report =
                    if error.is_invalid() { Report::stalled("InvalidDefinition", &why) } else { Report::failed(&why) };
                // The CRD of an earlier generation is still served, and the conditions about that one stay.
                Ok(if live.is_some() { report } else { blocked(report) })
            }
        }
    }
}

/// A provider's CRDs pass from one of its revisions to the next. Any other controller keeps what it has.
fn rival(crd: &Object, mrd: &Mrd) -> Option<String> {
    let metadata = crd.metadata();
    let controller = metadata.controller().filter(|controller| {
        let is_ours = controller.uid == mrd.metadata.uid
            || mrd.metadata.controller().is_some_and(|ours| ours.uid == controller.uid);
        !is_ours && controller.kind != "ProviderRevision"
    });
    controller.map(|controller| format!("{} {}", controller.kind, controller.name))
}

fn judge(crd: &Value) -> Report {
    if let Some(taken) = Condition::of(crd, "NamesAccepted").filter(Condition::is_false) {
        return blocked(Report::stalled("NamesTaken", &format!("its names are taken: {}", taken.message)));
    }
    let is_going = !crd["metadata"]["deletionTimestamp"].is_null();
    if Condition::of(crd, ESTABLISHED).is_some_and(|established| established.is_true()) && !is_going {
        return Report::ready().with(Condition::new(ESTABLISHED, true, "EstablishedManagedResource"));
    }
    let why = if is_going { "its CRD is being deleted" } else { "waiting for the API server to serve its CRD" };
    Report::waiting(why).with(Condition::new(ESTABLISHED, ConditionStatus::Unknown, PENDING).because(why))
}

fn blocked(failure: Report) -> Report {
    let why = failure.error().unwrap_or_default().to_owned();
    failure.unusable().with(Condition::new(ESTABLISHED, false, BLOCKED).because(why))
}
