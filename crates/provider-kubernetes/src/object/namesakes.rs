//! Objects of one name in different namespaces have one field manager, so on one target each would undo the other.

use plumb_managed::Failure;
use plumb_runtime::{Interest, Object, Pass, Selector, Watch};
use serde_json::Value;

use super::{policy_of, shown};
use crate::api::{Family, OBJECT};

const NAMESAKES: Watch = Watch { role: OBJECT, interest: Interest::Existence };

/// Fails if a namesake has the better claim to a target: it had it first or, if both have it, is the older.
pub(super) async fn give_way(pass: &Pass, target: &Object) -> Result<(), Failure> {
    let (subject, ours) = (pass.subject(), pass.subject().json()?);
    let shows_it = |object: &Value| shown(object)["metadata"]["uid"] == target.uid();
    // Only a newcomer and drift are worth a look at every Object. A plain edit is neither.
    if shows_it(&ours) && ours["status"]["observedGeneration"] != subject.generation() {
        return Ok(());
    }
    for family in Family::ALL {
        let api = pass.cluster().api(&family.kind(OBJECT)).await?;
        let all = pass.select(&api, Selector::default(), NAMESAKES).await;
        pass.forget(&api, Selector::default(), NAMESAKES);
        for namesake in all?.iter().filter(|it| it.key().name() == subject.key().name() && it.uid() != subject.uid()) {
            let theirs = namesake.json()?;
            let writes = policy_of(&theirs).is_ok_and(|policy| policy.update);
            if writes && shows_it(&theirs) && (!shows_it(&ours) || seniority(&theirs) < seniority(&ours)) {
                return Err(Failure::retryable("another Object of this name applies it already; rename one of them"));
            }
        }
    }
    Ok(())
}

fn seniority(object: &Value) -> [Option<&str>; 2] {
    ["creationTimestamp", "uid"].map(|field| object["metadata"][field].as_str())
}
