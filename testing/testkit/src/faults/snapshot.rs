//! A scenario's state without what rightly differs from run to run, so that it can be compared with the clean run's.

use std::collections::BTreeSet;

use serde_json::Value;

use super::constants::THEIRS;
use super::scenario::anonymous;
use super::trace::Trace;
use super::tree::{ROOT, is_bystander, role, size, synced};
use super::workload::Goal;
use crate::Object;
use crate::object::{items, text};

/// Facts, each on one line.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Snapshot(BTreeSet<String>);

impl Snapshot {
    /// While the root fails or is paused, nothing mends what others do to its children, so only its verdict counts.
    pub(super) fn of(objects: &[&Value], goal: Goal) -> Self {
        let mut facts = BTreeSet::new();
        for object in objects.iter().filter(|object| !is_bystander(object)) {
            let own = match goal {
                Goal::Ready | Goal::Gone(_) => all_about(object),
                _ if role(object) == ROOT => condition(object, object.condition(synced(object))),
                _ => Vec::new(),
            };
            facts.extend(own.iter().map(|fact| format!("{}: {}", title(object), anonymous(fact))));
        }
        Self(facts)
    }

    /// How often each object was created and deleted.
    pub(super) fn of_lifecycles(trace: &Trace) -> Self {
        let versions = || trace.versions.iter().filter(|version| !is_bystander(&version.object));
        let titles: BTreeSet<String> = versions().map(|version| title(&version.object)).collect();
        let count = |wanted: &String| {
            let own = || versions().filter(|version| title(&version.object) == *wanted);
            let created: BTreeSet<&str> = own().map(|version| version.object.uid()).collect();
            format!("{wanted}: {} created, {} deleted", created.len(), own().filter(|it| it.is_last).count())
        };
        Self(titles.iter().map(count).collect())
    }

    /// The facts that only one of them has.
    pub(super) fn differences(&self, clean: &Self) -> Vec<String> {
        let missing = clean.0.difference(&self.0).map(|fact| format!("only in the clean run: {fact}"));
        missing.chain(self.0.difference(&clean.0).map(|fact| format!("only here: {fact}"))).collect()
    }
}

/// Whether a difference is in a condition's message.
pub(super) fn is_of_wording(difference: &str) -> bool {
    difference.contains(" says ")
}

fn title(object: &Value) -> String {
    let (role, owner) = (role(object), text(&object["metadata"]["ownerReferences"][0]["kind"]));
    if role.is_empty() { format!("the {owner}'s {}", text(&object["kind"])) } else { role }
}

fn all_about(object: &Value) -> Vec<String> {
    let metadata = &object["metadata"];
    let references = [&object["spec"]["crossplane"], &object["spec"]].map(|it| items(&it["resourceRefs"]).len());
    let mut facts = vec![
        format!("size {:?}, data {}", size(object), object["data"]),
        format!("{} owners, {references:?} references", items(&metadata["ownerReferences"]).len()),
    ];
    facts.extend(items(&metadata["finalizers"]).iter().map(|name| format!("finalizer {name}")));
    let labels = metadata["labels"].as_object().into_iter().flatten();
    facts.extend(labels.filter(|(name, _)| *name != THEIRS).map(|(name, _)| format!("label {name}")));
    // ACK's conditions appear on their first occasion, and then stay.
    let is_left_over = |it: &Value| it["type"] == "ACK.Recoverable" && it["status"] == "False";
    let conditions = object.conditions().iter().filter(|it| it["type"] != THEIRS && !is_left_over(it));
    facts.extend(conditions.flat_map(|it| condition(object, it)));
    for (name, value) in object["status"].as_object().into_iter().flatten() {
        match name.as_str() {
            "conditions" => {}
            "observedGeneration" => facts.push(format!("acted on: {}", *value == object.generation())),
            "atProvider" => facts.push(format!("shows size {:?}", size(&value["manifest"]))),
            _ => outline(format!("status.{name}"), value, &mut facts),
        }
    }
    facts
}

fn condition(object: &Value, condition: &Value) -> Vec<String> {
    let [kind, status, reason, message] = ["type", "status", "reason", "message"].map(|field| text(&condition[field]));
    let is_current = condition["observedGeneration"] == object.generation();
    vec![format!("{kind}={status}, {reason}, current: {is_current}"), format!("{kind} says {message:?}")]
}

/// Text is left out, as it holds times and IDs.
fn outline(path: String, value: &Value, facts: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                outline(format!("{path}.{name}"), field, facts);
            }
        }
        Value::Array(all) => {
            for (index, item) in all.iter().enumerate() {
                outline(format!("{path}[{index}]"), item, facts);
            }
        }
        Value::String(_) => facts.push(format!("{path} is set")),
        other => facts.push(format!("{path} is {other}")),
    }
}
