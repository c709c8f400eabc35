//! Reports on an XRD that no shard serves, which would otherwise keep its last status and look healthy.

use plumb_api::xrd::Xrd;
use plumb_runtime::{ReconcileContext, ReconcileError, Reconciler};
use plumb_status::{Condition, Report};

use super::kind::{CLAIMS, COMPOSITES};

const REASON: &str = "NoShard";
const WHY: &str = "no running shard selects this XRD, so nothing reconciles or deletes its composites and claims. \
                   Start its shard, or change its labels";

/// Only writes the status. It leaves CRDs and finalizers alone: objects that are deleted with no controller never go.
pub(super) struct NoShard;

impl Reconciler for NoShard {
    type Memory = ();
    const PAUSABLE: bool = false;

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let offers_claims = ctx.object().view::<Xrd>()?.spec.claim_names.is_some();
        let not_served = |r#type| Condition::new(r#type, false, REASON).because(WHY);
        let mut report = Report::stalled(REASON, WHY).unusable().with(not_served(COMPOSITES.condition));
        if offers_claims {
            report = report.with(not_served(CLAIMS.condition));
        }
        Ok(report)
    }
}
