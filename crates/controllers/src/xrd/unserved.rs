//! Speaks for an XRD that no shard serves, which would otherwise keep its last status and look healthy.

use plumb_api::xrd::Xrd;
use plumb_runtime::{ReconcileContext, ReconcileError, Reconciler};
use plumb_status::{Condition, Report};

use super::kind::{CLAIMS, COMPOSITES};

const REASON: &str = "NoShard";
const WHY: &str = "no running shard selects this XRD, so nothing reconciles or deletes its composites and claims. \
                   Start its shard, or change its labels";

/// It touches neither the CRDs nor the finalizers: objects that are deleted with no controller could never go.
pub(super) struct Unserved;

impl Reconciler for Unserved {
    type Memory = ();
    const PAUSABLE: bool = false;

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let offers_claims = ctx.object().view::<Xrd>()?.spec.claim_names.is_some();
        let roles = [COMPOSITES].into_iter().chain(offers_claims.then_some(CLAIMS));
        let conditions = roles.map(|role| Condition::new(role.condition, false, REASON).because(WHY));
        Ok(conditions.fold(Report::stalled(REASON, WHY).unusable(), Report::with))
    }
}
