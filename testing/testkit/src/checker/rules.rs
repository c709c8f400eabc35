//! The status contract, as far as two successive versions of one object can show it. No I/O.
//!
//! Much rests on one fact: a status write is guarded by the resource version that was evaluated. So the spec in the
//! version that it produces is the spec that it must be about.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::Object;
use crate::client::{MANAGER, PREDECESSOR};
use crate::manifests::With;
use crate::object::{items, text};

const READY: &str = "Ready";
const SYNCED: &str = "Synced";
const UP_TO_DATE: &str = "UpToDate";
const RECONCILING: &str = "Reconciling";
const STALLED: &str = "Stalled";

/// What the rules need to know about a kind.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Traits {
    /// A claim counts as one.
    pub(crate) is_composite: bool,
    /// False where `status.observedGeneration` is absent, or a function's.
    pub(crate) tracks_generation: bool,
}

/// A promise, with its number in the contract, and the test of whether a change keeps it.
pub(super) type Rule = (&'static str, fn(&Change) -> bool);

pub(crate) const NO_IDLE_VERSION: &str = "9: a write changes something";

/// Each holds for every version in which the engine's part of the status changed.
pub(super) const RULES: &[Rule] = &[
    ("1: a new verdict is about the current spec", |c| {
        c.synced_is_restated().then(|| c.after.get(SYNCED)).is_none_or(|synced| generation(synced) == c.current())
            && c.pairs().all(|(old, new)| [None, generation(new)].contains(&generation(old)) || c.is_current(new))
    }),
    ("2: every condition carries a generation that has existed", |c| {
        c.after.conditions.values().all(|new| generation(new) >= Some(1) && generation(new) <= c.current())
    }),
    ("2: no generation goes backwards", |c| {
        c.pairs().all(|(old, new)| generation(old) <= generation(new))
            && c.before.as_ref().is_none_or(|before| before.acted_on <= c.after.acted_on)
    }),
    ("2: status.observedGeneration is the last generation acted on", |c| {
        let has_acted = c.synced_is_restated() && c.after.status(SYNCED) != "Unknown" && !c.after.says_paused();
        let has_moved = c.before.as_ref().is_some_and(|before| before.acted_on != c.after.acted_on);
        c.after.acted_on <= c.current()
            && (!c.traits.tracks_generation || !(has_acted || has_moved) || c.after.acted_on == c.current())
    }),
    ("3: Synced, Ready and UpToDate are present", |c| [SYNCED, READY, UP_TO_DATE].iter().all(|kind| c.after.has(kind))),
    ("3: every condition is well formed", |c| {
        c.after.conditions.values().all(|new| {
            ["True", "False", "Unknown"].contains(&text(&new["status"]))
                && !text(&new["reason"]).is_empty()
                && !time(new).is_empty()
        })
    }),
    ("3: lastTransitionTime moves only with status, and forwards", |c| {
        c.pairs().all(|(old, new)| time(old) == time(new) || (old["status"] != new["status"] && time(old) < time(new)))
    }),
    ("3: other writers' conditions stay", |c| {
        c.before.iter().flat_map(|before| &before.foreign).all(|old| c.after.object.conditions().contains(old))
    }),
    ("4: an error is explained, and gone after a good reconcile", |c| match c.after.status(SYNCED) {
        "True" => c.after.object.message(SYNCED).is_empty() && c.after.object.reason(SYNCED) == "ReconcileSuccess",
        "False" => c.after.says_paused() || !c.after.object.message(SYNCED).is_empty(),
        _ => true,
    }),
    ("4: a pause is reported if and only if it was asked for", |c| {
        let is_asked = c.after.object["metadata"]["annotations"]["crossplane.io/paused"] == "true";
        let is_said = c.after.says_paused() && c.after.status(SYNCED) == "False";
        !c.traits.is_composite || !c.synced_is_restated() || is_asked == is_said
    }),
    ("4: a pause leaves the other verdicts alone", |c| {
        let is_kept = |before: &Version, kind| !before.has(kind) || before.get(kind) == c.after.get(kind);
        let all_kept = |before: &Version| {
            before.acted_on == c.after.acted_on && [READY, UP_TO_DATE, RECONCILING].iter().all(|k| is_kept(before, k))
        };
        !(c.after.says_paused() && c.synced_is_restated()) || c.before.as_ref().is_none_or(all_kept)
    }),
    ("5: a Ready that was True never becomes Unknown", |c| {
        let was_ready = c.before.as_ref().is_some_and(|before| before.status(READY) == "True");
        !(c.traits.is_composite && was_ready && c.after.status(READY) == "Unknown")
    }),
    ("5: Ready advances only in a reconcile that did its work", |c| {
        let had_held = c.before.as_ref().is_none_or(|before| before.is_true_for(READY, c.current()));
        let advances = !had_held && c.after.is_true_for(READY, c.current());
        !(c.traits.is_composite && advances) || c.after.is_true_for(SYNCED, c.current())
    }),
    ("5: a Ready that lags behind shows as work under way", |c| {
        let lags = c.after.status(READY) == "True" && generation(c.after.get(READY)) < generation(c.after.get(SYNCED));
        let claims_done = c.after.is_true_for(UP_TO_DATE, generation(c.after.get(SYNCED))) || !c.after.is_busy();
        !(c.traits.is_composite && lags && claims_done) || c.after.says_paused()
    }),
    ("6: UpToDate=False names a cause", |c| {
        c.after.status(UP_TO_DATE) != "False" || !c.after.object.message(UP_TO_DATE).is_empty()
    }),
    ("7: Reconciling and Stalled are True or absent, and never both", |c| {
        matches!((c.after.status(RECONCILING), c.after.status(STALLED)), ("" | "True", "") | ("", "True"))
    }),
    ("7: a failure is being retried, or is Stalled", |c| {
        // On ACK's kinds Synced is about state, so a read-only resource that differs denies it without any failure.
        let is_tolerated = c.after.object.reason(SYNCED) == "UpdateRestricted";
        c.after.status(SYNCED) != "False" || is_tolerated || c.after.says_paused() || c.after.is_busy()
    }),
];

/// The rules that `after` breaks. `before` is the version just before it, if that was seen.
pub(crate) fn check_version(before: Option<&Value>, after: &Value, traits: Traits) -> Vec<&'static str> {
    // Before the first status, anybody's idle write makes a version, as it stores the defaults that reads had shown.
    if before.is_some_and(|before| !before.conditions().is_empty() && substance(before) == substance(after)) {
        return vec![NO_IDLE_VERSION];
    }
    let is_predecessors =
        items(&after["metadata"]["managedFields"]).iter().any(|entry| entry["manager"] == PREDECESSOR);
    if is_predecessors && before.is_none_or(|before| before.conditions().is_empty()) {
        return Vec::new();
    }
    // The test may go on to write in the real provider's name.
    let adds_no_verdict = |before| is_predecessors && is_handed_over(before) || is_stripped_from(before, after);
    if is_handed_over(after) && before.is_none_or(adds_no_verdict) {
        return Vec::new();
    }
    let (before, after) = (before.map(with_synced), with_synced(after));
    let read = |object| Version::read(object, traits);
    let change = Change { before: before.as_ref().map(read), after: read(&after), traits };
    let is_the_engines = match &change.before {
        Some(before) => (&before.conditions, before.acted_on) != (&change.after.conditions, change.after.acted_on),
        None => !change.after.conditions.is_empty(),
    };
    RULES.iter().filter(|(_, is_kept)| is_the_engines && !is_kept(&change)).map(|(promise, _)| *promise).collect()
}

/// The rule that a request to write status breaks. `stored` is the API server's reply, if it accepted the request.
pub(crate) fn check_request(sent: &Value, stored: Option<&Value>) -> Option<&'static str> {
    let version = &sent["metadata"]["resourceVersion"];
    if sent.uid().is_empty() || text(version).is_empty() {
        return Some("1: a status write is guarded by UID and resourceVersion");
    }
    // A hand-over cannot tell a stored generation of -1 from one that the outgoing CRD defaults, and removes either.
    let removes_default = sent["status"] == json!({"observedGeneration": null});
    let is_idle = |stored: &Value| {
        stored["metadata"]["resourceVersion"] == *version && !(removes_default && is_handed_over(stored))
    };
    stored.is_some_and(is_idle).then_some(NO_IDLE_VERSION)
}

/// Whether an object of the built-in provider has been left to the real one, with nothing of the contract in its status.
fn is_handed_over(object: &Value) -> bool {
    let group = text(&object["apiVersion"]).split('/').next();
    matches!(group, Some("kubernetes.crossplane.io" | "kubernetes.m.crossplane.io"))
        && object["status"]["observedGeneration"].as_i64().is_none_or(|acted_on| acted_on == -1)
        && [UP_TO_DATE, RECONCILING, STALLED].iter().all(|kind| object.condition(kind).is_null())
        && generation(object.condition(READY)).is_none()
}

/// Whether each condition is one from before, with at most its generation taken away.
fn is_stripped_from(before: &Value, after: &Value) -> bool {
    let undated = |condition: &Value| condition.clone().with(json!({"observedGeneration": 0}));
    after.conditions().iter().all(|new| {
        let old = before.condition(text(&new["type"]));
        undated(old) == undated(new) && [None, generation(old)].contains(&generation(new))
    })
}

/// On ACK's kinds, the contract reads `ACK.ResourceSynced` for `Synced`.
fn with_synced(object: &Value) -> Value {
    let mut object = object.clone();
    let conditions = object.pointer_mut("/status/conditions").and_then(Value::as_array_mut);
    for condition in conditions.into_iter().flatten().filter(|condition| condition["type"] == "ACK.ResourceSynced") {
        condition["type"] = SYNCED.into();
    }
    object
}

/// An object without what every write changes.
fn substance(object: &Value) -> Value {
    let mut object = object.clone();
    object["metadata"]["resourceVersion"].take();
    for entry in object["metadata"]["managedFields"].as_array_mut().into_iter().flatten() {
        entry["time"].take();
    }
    object
}

pub(super) struct Change<'a> {
    before: Option<Version<'a>>,
    after: Version<'a>,
    traits: Traits,
}

impl Change<'_> {
    fn current(&self) -> Option<i64> {
        Some(self.after.object.generation())
    }

    fn is_current(&self, condition: &Value) -> bool {
        generation(condition) == self.current()
    }

    /// The conditions that both versions have.
    fn pairs(&self) -> impl Iterator<Item = (&Value, &Value)> {
        let old = self.before.iter().flat_map(|before| &before.conditions);
        old.filter_map(|(kind, old)| Some((*old, *self.after.conditions.get(kind)?)))
    }

    fn synced_is_restated(&self) -> bool {
        self.after.has(SYNCED) && self.before.as_ref().is_some_and(|old| old.get(SYNCED) != self.after.get(SYNCED))
    }
}

/// One version of an object, split into the engine's statements and those that a test made.
struct Version<'a> {
    object: &'a Value,
    conditions: BTreeMap<&'a str, &'a Value>,
    foreign: Vec<&'a Value>,
    acted_on: Option<i64>,
}

impl<'a> Version<'a> {
    fn read(object: &'a Value, traits: Traits) -> Self {
        let is_foreign = |condition: &&Value| {
            let key = format!(r#"k:{{"type":{}}}"#, condition["type"]);
            let owns = |entry: &Value| !entry["fieldsV1"]["f:status"]["f:conditions"][&key].is_null();
            items(&object["metadata"]["managedFields"]).iter().any(|entry| entry["manager"] == MANAGER && owns(entry))
        };
        let (foreign, own): (Vec<_>, Vec<_>) = object.conditions().iter().partition(is_foreign);
        let conditions = own.into_iter().map(|condition| (text(&condition["type"]), condition)).collect();
        let acted_on = traits.tracks_generation.then(|| object["status"]["observedGeneration"].as_i64().unwrap_or(-1));
        Self { object, conditions, foreign, acted_on }
    }

    fn has(&self, kind: &str) -> bool {
        self.conditions.contains_key(kind)
    }

    fn get(&self, kind: &str) -> &'a Value {
        self.conditions.get(kind).copied().unwrap_or(&Value::Null)
    }

    fn status(&self, kind: &str) -> &'a str {
        text(&self.get(kind)["status"])
    }

    fn is_true_for(&self, kind: &str, wanted: Option<i64>) -> bool {
        self.status(kind) == "True" && generation(self.get(kind)) == wanted
    }

    fn says_paused(&self) -> bool {
        self.get(SYNCED)["reason"] == "ReconcilePaused"
    }

    /// Whether kstatus would call it anything but Current.
    fn is_busy(&self) -> bool {
        self.has(RECONCILING) || self.has(STALLED)
    }
}

fn generation(condition: &Value) -> Option<i64> {
    condition["observedGeneration"].as_i64()
}

/// RFC 3339 in UTC, so text order is time order.
fn time(condition: &Value) -> &str {
    text(&condition["lastTransitionTime"])
}
