//! Objects of one name in different namespaces have one field manager, so on one target each would undo the other.

use std::sync::Arc;

use plumb_managed::Failure;
use plumb_runtime::{Interest, Object, Pass, Selector, Watch};
use serde_json::Value;

use super::{policy_of, shows};
use crate::api::{Family, OBJECT};

const NAMESAKES: Watch = Watch { role: OBJECT, interest: Interest::Existence };

/// Fails if a namesake has the better claim to a target: it had it first or, if both have it, is the older.
pub(super) async fn give_way(pass: &Pass, target: &Object) -> Result<(), Failure> {
    let (subject, ours) = (pass.subject(), pass.subject().content()?);
    // Only a newcomer and drift are worth a look at every Object. A plain edit is neither.
    if shows(&ours, target) && ours["status"]["observedGeneration"] != subject.generation() {
        return Ok(());
    }
    for namesake in showing(pass, target).await? {
        let theirs = namesake.json()?;
        let writes = policy_of(&theirs).is_ok_and(|policy| policy.update);
        if writes && (!shows(&ours, target) || seniority(&theirs) < seniority(&ours)) {
            return Err(Failure::retryable("another Object of this name applies it already; rename one of them"));
        }
    }
    Ok(())
}

/// Whether a namesake that is staying does more than observe a target.
pub(super) async fn keep(pass: &Pass, target: &Object) -> Result<bool, Failure> {
    for namesake in showing(pass, target).await?.iter().filter(|it| !it.is_deleting()) {
        if policy_of(&*namesake.json()?).is_ok_and(|policy| policy.create || policy.update) {
            return Ok(true);
        }
    }
    Ok(false)
}

async fn showing(pass: &Pass, target: &Object) -> Result<Vec<Arc<Object>>, Failure> {
    let (subject, mut found) = (pass.subject(), Vec::new());
    for family in Family::ALL {
        let api = pass.cluster().api(&family.kind(OBJECT)).await?;
        let all = pass.select(&api, Selector::default(), NAMESAKES).await;
        pass.forget(&api, Selector::default(), NAMESAKES);
        for other in all?.into_iter().filter(|it| it.key().name() == subject.key().name() && it.uid() != subject.uid())
        {
            if shows(&*other.json()?, target) {
                found.push(other);
            }
        }
    }
    Ok(found)
}

fn seniority(object: &Value) -> [Option<&str>; 2] {
    ["creationTimestamp", "uid"].map(|field| object["metadata"][field].as_str())
}
