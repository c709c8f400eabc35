//! The last change that was applied to a managed resource, and whether its provider has carried it out.
//!
//! upjet's providers report `Synced` for a spec as soon as they have begun on it, and their async conditions name no
//! generation. Only `status.atProvider` tells when they have finished. So the apply that makes a change also notes, in
//! an annotation, what the status showed before it. That costs no write, survives a restart, and lets anybody reach the
//! same verdict from the object alone, without a clock.

mod edits;
mod mirror;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
pub use plumb_object::LAST_CHANGE;
use plumb_object::ObjectExt;
use plumb_object::json::items;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::edits::Edit;
use self::mirror::{digest, mirrors};
use crate::types::{ASYNC_OPERATION, LAST_ASYNC_OPERATION, SYNCED};
use crate::{Condition, Event};

/// upjet ends an async operation that has taken this long.
const LONGEST_OPERATION: SignedDuration = SignedDuration::from_hours(1);
/// Other providers have finished when they say so, but may show it only at their next poll: by default, ten minutes on.
const LONGEST_POLL: SignedDuration = SignedDuration::from_mins(15);
/// One operation carries out a whole edit, so more fields would tell no more.
const MAX_FIELDS: usize = 32;

#[derive(Serialize, Deserialize)]
struct Change {
    at: Timestamp,
    /// The edited fields, as JSON pointers into `spec.forProvider`, each with a digest of what `status.atProvider` showed.
    /// There is none if an earlier edit was under way, whose value may show first. Then only the new value will do.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    fields: BTreeMap<String, Option<String>>,
    /// Those of the fields whose new text only looks like what was shown, each with a digest of that.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    reworded: BTreeMap<String, String>,
    /// A digest of the spec as applied. The live spec cannot tell a field that is dropped from one that a provider added.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    spec: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    superseded: Option<Superseded>,
}

/// Says which async failures are about a spec that has been replaced.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Superseded {
    /// That spec's generation. An apply that turns out to change only metadata leaves it in force.
    generation: i64,
    /// The time up to which a failure is that spec's.
    until: Timestamp,
}

/// How much longer a value is awaited that the provider has stopped working on, as far as it says.
#[derive(Debug)]
pub enum Patience {
    /// This long. Nothing on the object changes when the time is up.
    Left(Duration),
    /// No longer: the next apply ends the wait, and should come with this event.
    Over(Event),
}

/// Whether the changes to this object are noted. An Object says itself when it is done, and its manifest may be secret.
pub fn is_tracked(object: &Value) -> bool {
    let is_object = || object.kind() == "Object" && object["spec"]["forProvider"]["manifest"].is_object();
    object["spec"]["forProvider"].is_object() && !is_object()
}

/// Gives a manifest the note that the live object has, so that the two can be compared.
pub fn keep(manifest: &mut Value, live: &Value) {
    if let Some(note) = live.annotation(LAST_CHANGE) {
        manifest.set_annotation(LAST_CHANGE, note);
    } else {
        manifest.remove_annotation(LAST_CHANGE);
    }
}

/// Notes in a manifest what applying it over `live` is about to change, if there will be anything to wait for.
pub fn record(manifest: &mut Value, live: &Value, now: Timestamp) {
    let change = is_tracked(manifest).then(|| Change::between(live, manifest, now));
    // A note is emptied and not dropped, since an apply cannot remove what a restore has given another owner.
    let has_note = live.annotation(LAST_CHANGE).is_some();
    let change = change.filter(|change| has_note || !change.fields.is_empty() || change.superseded.is_some());
    if let Some(note) = change.and_then(|change| serde_json::to_string(&change).ok()) {
        manifest.set_annotation(LAST_CHANGE, &note);
    } else {
        manifest.remove_annotation(LAST_CHANGE);
    }
}

/// Nothing unless an old value in `status.atProvider` is all that speaks against the object. The cloud may have made
/// the same of the new one, and then no provider ever says so.
pub fn patience(object: &Value, now: Timestamp) -> Option<Patience> {
    let change = Change::of(object)?;
    let field = field_name(change.awaited(object)?);
    let [synced, operation, outcome] =
        [SYNCED, ASYNC_OPERATION, LAST_ASYNC_OPERATION].map(|it| Condition::of(object, it));
    let is_unseen =
        synced.as_ref().and_then(|it| it.observed_generation).is_some_and(|it| Some(it) != object.generation());
    if is_unseen || synced.iter().chain(&operation).any(Condition::is_false) || async_failure(object).is_some() {
        return None;
    }
    let limit = if operation.is_some() || outcome.is_some() { LONGEST_OPERATION } else { LONGEST_POLL };
    // Each retry of a failing operation moves one of these, so the wait for that never ends.
    let last_sign = [synced, operation, outcome].iter().flatten().filter_map(transition).fold(change.at, Ord::max);
    Some(match Duration::try_from(limit.saturating_sub(now.duration_since(last_sign))) {
        Ok(left) if !left.is_zero() => Patience::Left(left),
        _ => {
            let (kind, name, minutes) = (object.kind(), object.name(), limit.as_mins());
            let message = format!(
                "{kind} {name} is Synced, and has not shown its new {field} for {minutes} minutes. It is taken at its word"
            );
            Patience::Over(Event::warning("ChangeNotShown", message))
        }
    })
}

/// `LastAsyncOperation=False`, unless it is about a spec that has been replaced. upjet's client for the Terraform CLI
/// changes that condition only when it runs an operation, and a revert needs none.
pub fn async_failure(object: &Value) -> Option<Condition> {
    let failure = Condition::of(object, LAST_ASYNC_OPERATION).filter(Condition::is_false)?;
    let superseded = Change::of(object).and_then(|change| change.superseded);
    let is_old = superseded.is_some_and(|old| {
        object.generation() > Some(old.generation) && transition(&failure).is_some_and(|time| time <= old.until)
    });
    (!is_old).then_some(failure)
}

/// The first edited field whose new value `status.atProvider` has yet to show.
pub fn awaited_field(object: &Value) -> Option<String> {
    Change::of(object)?.awaited(object).map(field_name)
}

impl Change {
    fn of(object: &Value) -> Option<Self> {
        serde_json::from_str(object.annotation(LAST_CHANGE)?).ok()
    }

    /// The pointer to the first field that has yet to show.
    fn awaited(&self, object: &Value) -> Option<&str> {
        self.fields.keys().map(String::as_str).find(|pointer| self.is_awaited(object, pointer))
    }

    fn is_awaited(&self, object: &Value, pointer: &str) -> bool {
        let (stated, shown) = (stated(object, pointer), shown(object, pointer));
        let is_still = |before: &String| *before == digest(shown);
        let is_behind = if mirrors(stated, shown) {
            !stated.is_null() && stated != shown && self.reworded.get(pointer).is_some_and(is_still)
        } else {
            self.fields.get(pointer).is_some_and(|before| before.as_ref().is_none_or(is_still))
        };
        is_behind && may_update(object)
    }

    /// The note for an apply of `manifest` over `live`.
    fn between(live: &Value, manifest: &Value, now: Timestamp) -> Self {
        let earlier = Self::of(live);
        let edits = edits::between(live, manifest);
        let unfinished = earlier.as_ref().filter(|_| !matches!(patience(live, now), Some(Patience::Over(_))));

        let mut fields = unfinished.map(|earlier| earlier.open_fields(live, now)).unwrap_or_default();
        let mut reworded = unfinished.map(|earlier| earlier.reworded.clone()).unwrap_or_default();
        reworded.retain(|pointer, _| fields.contains_key(pointer) && edits.iter().all(|edit| edit.pointer != *pointer));
        for Edit { pointer, before, is_reworded } in &edits {
            if !fields.contains_key(pointer) {
                if before.is_some() && fields.len() < MAX_FIELDS {
                    fields.insert(pointer.clone(), before.clone());
                }
            } else if !edits::is_being_created(live) {
                fields.insert(pointer.clone(), None);
            }
            if *is_reworded && fields.contains_key(pointer) {
                reworded.insert(pointer.clone(), digest(shown(live, pointer)));
            }
        }

        let is_failing = async_failure(live).is_some();
        let is_running = Condition::of(live, ASYNC_OPERATION).is_some_and(|operation| operation.is_false());
        let may_be_busy = unfinished.is_some_and(|earlier| earlier.awaited(live).is_some())
            || (!edits.is_empty() && (is_failing || is_running));
        let is_shown = |pointer: &String| {
            let shown = shown(live, pointer);
            !shown.is_null() && mirrors(stated(manifest, pointer), shown) && !reworded.contains_key(pointer)
        };
        let is_dropped = |pointer: &String| stated(manifest, pointer).is_null();
        let is_revert = edits.iter().all(|edit| is_shown(&edit.pointer))
            && fields.keys().all(|pointer| is_shown(pointer) || is_dropped(pointer));
        let until = if may_be_busy && is_revert {
            // A revert starts no operation, so a failure that follows it is that of one which was still running.
            now.checked_add(LONGEST_OPERATION).ok()
        } else {
            Condition::of(live, LAST_ASYNC_OPERATION).filter(Condition::is_false).as_ref().and_then(transition)
        };

        let spec = digest(&manifest["spec"]);
        let may_change_spec = !edits.is_empty()
            || match earlier.as_ref().and_then(|earlier| earlier.spec.as_ref()) {
                Some(applied) => *applied != spec,
                None => edits::may_change_spec(live, manifest),
            };
        // An apply that edits nothing must neither restart the wait, nor bring an old failure back.
        let unedited = earlier.as_ref().filter(|_| edits.is_empty());
        let kept = unedited.and_then(|earlier| earlier.superseded);
        let generation = match kept {
            Some(kept) if !is_failing => kept.generation,
            _ => live.generation().unwrap_or_default(),
        };
        let superseded = if may_change_spec { until.map(|until| Superseded { generation, until }) } else { kept };
        Self { at: unedited.map_or(now, |earlier| earlier.at), fields, reworded, spec: Some(spec), superseded }
    }

    /// The fields that an operation may still be working on. One that was edited twice can look right before the first
    /// of the two edits has shown.
    fn open_fields(&self, live: &Value, now: Timestamp) -> BTreeMap<String, Option<String>> {
        let is_recent = now.duration_since(self.at) < LONGEST_OPERATION;
        let mut open = self.fields.clone();
        open.retain(|pointer, before| {
            self.is_awaited(live, pointer) || (is_recent && before.is_none()) || edits::is_being_created(live)
        });
        open
    }
}

/// Whether the provider may carry out an edit at all.
fn may_update(object: &Value) -> bool {
    let policies = items(&object["spec"]["managementPolicies"]);
    policies.is_empty() || policies.iter().any(|policy| policy == "*" || policy == "Update")
}

fn stated<'a>(object: &'a Value, pointer: &str) -> &'a Value {
    object["spec"]["forProvider"].pointer(pointer).unwrap_or(&Value::Null)
}

fn shown<'a>(object: &'a Value, pointer: &str) -> &'a Value {
    object["status"]["atProvider"].pointer(pointer).unwrap_or(&Value::Null)
}

fn transition(condition: &Condition) -> Option<Timestamp> {
    condition.last_transition_time.parse().ok()
}

fn field_name(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace('/', ".").replace("~1", "/").replace("~0", "~")
}
