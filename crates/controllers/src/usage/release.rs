//! The end of a Usage.
//!
//! The label goes first, then a refused deletion is replayed, and then the finalizer goes. So the webhook is not asked
//! about the replay, and a crash at any point loses nothing.

use plumb_api::ObjectRef;
use plumb_api::names::{annotation, finalizer, label};
use plumb_api::usage::Usage;
use plumb_runtime::{Halt, Interest, Pass, Propagation, Selector, Watch};
use plumb_status::{Event, Report};
use serde_json::{Value, json};

use super::parties::find;
use super::{kinds, means};

const OTHERS: Watch = Watch { role: "Usage", interest: Interest::Intent };

pub(super) async fn retire(pass: &Pass, usage: &Usage) -> Result<Report, Halt> {
    if usage.metadata.finalizers.iter().any(|present| present == finalizer::USAGE) {
        if let Some(user) = awaited_user(pass, usage).await? {
            return Ok(Report::deleting(&format!("waiting for {user} to be deleted")));
        }
        // They differ if it was edited and deleted between two passes.
        let earlier = usage.status.used.clone().filter(|earlier| !means(usage.used(), earlier));
        for used in earlier.into_iter().chain(usage.used()) {
            release(pass, &used).await?;
        }
        pass.remove_finalizer(finalizer::USAGE).await?;
    }
    Ok(Report::deleting("waiting for its other finalizers"))
}

/// A composite's children are all deleted at once, so a Usage among them must outlast its user to order anything.
async fn awaited_user(pass: &Pass, usage: &Usage) -> Result<Option<ObjectRef>, Halt> {
    let Some(user) = usage.user().filter(|_| usage.metadata.labels.contains_key(label::COMPOSITE)) else {
        return Ok(None);
    };
    // An object that has taken the user's name would be waited for in vain.
    let is_the_user = |uid: &str| usage.status.user_uid.as_deref().is_none_or(|known| known == uid);
    Ok(find(pass, &user).await?.filter(|found| is_the_user(found.object.uid())).map(|found| found.reference()))
}

/// Lets a resource be deleted again, unless a Usage still holds it.
pub(super) async fn release(pass: &Pass, reference: &ObjectRef) -> Result<(), Halt> {
    let Some(used) = find(pass, reference).await? else { return Ok(()) };
    let reference = used.reference();
    let Claims::Ending { replay } = claims_on(pass, &reference).await? else { return Ok(()) };
    let metadata = used.object.metadata();
    let attempt = metadata.annotations.get(annotation::DELETION_ATTEMPT);
    let replayed = attempt.filter(|_| replay && !used.object.is_deleting());

    let mut patch = json!({"labels": {label::IN_USE: null}});
    // Left in place, it would let some later Usage replay a deletion that nobody remembers.
    if replayed.is_none() {
        patch["annotations"][annotation::DELETION_ATTEMPT] = Value::Null;
    }
    if metadata.labels.contains_key(label::IN_USE) || attempt != replayed {
        used.patch(patch).await.map_err(|halt| halt.while_trying_to(format_args!("release {reference}")))?;
    }
    if let Some(policy) = replayed {
        let policy = serde_json::from_value(json!(policy)).unwrap_or(Propagation::Background);
        let deleted = used.api.delete(&used.object, policy).await;
        deleted
            .map_err(|error| Halt::from(error).while_trying_to(format_args!("replay the deletion of {reference}")))?;
        pass.record(Event::normal("ReplayDeletion", format!("Deleted {reference}, whose deletion had been refused")));
    }
    Ok(())
}

/// What all the Usages of one resource come to.
enum Claims {
    Standing,
    Ending { replay: bool },
}

/// Usages that end together each reach the same answer, so it does not matter which of them is last.
async fn claims_on(pass: &Pass, used: &ObjectRef) -> Result<Claims, Halt> {
    let mut replay = false;
    for kind in kinds() {
        let api = pass.cluster().api(&kind).await?;
        for object in pass.select(&api, Selector::default(), OTHERS).await? {
            let usage = object.view::<Usage>()?;
            if !means(usage.used(), used) {
                continue;
            }
            let is_paused = usage.metadata.annotations.get(annotation::PAUSED).is_some_and(|value| value == "true");
            if !object.is_deleting() || is_paused || awaited_user(pass, &usage).await?.is_some() {
                return Ok(Claims::Standing);
            }
            replay |= usage.spec.replay_deletion == Some(true);
        }
    }
    Ok(Claims::Ending { replay })
}
