//! Objects of one name in different namespaces have one field manager, so on one target each would undo the other.

use plumb_managed::Failure;
use plumb_runtime::{Object, ReconcileContext};
use serde_json::Value;

use super::ownership::share_a_manager;
use super::{others, policy_of, shows};

/// Fails if a namesake has the better claim to a target: it had it first or, if both have it, is the older.
pub(super) async fn give_way(ctx: &ReconcileContext, target: &Object) -> Result<(), Failure> {
    let (subject, ours) = (ctx.object(), ctx.object().content()?);
    // Only a newcomer and drift are worth a look at every Object. A plain edit is neither.
    if shows(&ours, target) && ours["status"]["observedGeneration"] != subject.generation() {
        return Ok(());
    }
    for other in others::cached(ctx).await? {
        if !share_a_manager(other.key().name(), subject.key().name()) {
            continue;
        }
        let theirs = other.content()?;
        let writes = shows(&theirs, target) && policy_of(&theirs).is_ok_and(|policy| policy.update);
        if writes && (!shows(&ours, target) || seniority(&theirs) < seniority(&ours)) {
            return Err(Failure::retryable("another Object of this name applies it already; rename one of them"));
        }
    }
    Ok(())
}

fn seniority(object: &Value) -> [Option<&str>; 2] {
    ["creationTimestamp", "uid"].map(|field| object["metadata"][field].as_str())
}
