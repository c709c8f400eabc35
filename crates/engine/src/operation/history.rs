//! The Operations that one CronOperation or WatchOperation has created, and what both do with them.

use std::cmp::Reverse;

use jiff::Timestamp;
use plumb_api::NameRef;
use plumb_api::names::annotation;
use plumb_api::operation::{Operation, Trigger, TriggerStatus};
use plumb_object::{Kind, Metadata, ObjectExt, OwnerReference, TypeRef};
use plumb_status::{Condition, ConditionStatus};
use serde_json::{Value, json};

use super::{Finished, SUCCEEDED, trigger_label};

/// One Operation, as far as its creator cares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// Its name.
    pub name: String,
    /// When it was created.
    pub created: Timestamp,
    /// Whether it succeeded, and since when. Nothing until it has finished.
    pub ending: Option<(bool, Timestamp)>,
    /// The key of the watched object that it is about.
    pub(crate) watched_key: Option<String>,
}

impl Run {
    /// Reads a stored Operation.
    pub fn of(operation: &Value) -> Self {
        let created = time(operation.creation_timestamp()).unwrap_or_default();
        let name = operation.name();
        // After a restore the status is missing at first, and then has the time of the restore.
        let ending = match Finished::read(name, operation.annotation(annotation::FINISHED).unwrap_or_default()) {
            Some(finished) => Some((finished.succeeded, finished.time)),
            None => Condition::of(operation, SUCCEEDED)
                .filter(|succeeded| succeeded.status != ConditionStatus::Unknown)
                .map(|end| (end.is_true(), end.last_transition_time)),
        };
        Self {
            name: name.to_owned(),
            created,
            ending: ending.map(|(succeeded, at)| (succeeded, time(Some(&at)).unwrap_or(created))),
            watched_key: super::watch::watched_key_of(operation),
        }
    }
}

/// What to do about Operations, in this order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Effects {
    /// The unfinished ones to delete, to make way.
    pub replace: Vec<String>,
    /// The ones to create.
    pub create: Vec<Value>,
    /// The finished ones to delete, beyond the history limits.
    pub expire: Vec<String>,
    /// Whether there is more to do as soon as the status is saved.
    pub unfinished: bool,
}

/// The Operations that exist.
#[derive(Clone, Debug, Default)]
pub struct History(pub Vec<Run>);

impl History {
    pub(super) fn running(&self) -> impl Iterator<Item = &Run> {
        self.0.iter().filter(|run| run.ending.is_none())
    }

    /// Adds the finished runs beyond the limits to `effects`. While a run is the only evidence that its cause was
    /// handled, deleting it could repeat it, so it goes once the stored status records it.
    pub(super) fn expire(&self, trigger: &Trigger, is_recorded: impl Fn(&Run) -> bool, effects: &mut Effects) {
        for (succeeded, limit) in [(true, trigger.successful_history_limit), (false, trigger.failed_history_limit)] {
            let mut runs: Vec<&Run> =
                self.0.iter().filter(|run| run.ending.is_some_and(|(outcome, _)| outcome == succeeded)).collect();
            runs.sort_by_key(|run| Reverse((run.created, run.ending, &run.name)));
            for run in runs.into_iter().skip(limit.try_into().unwrap_or(0)) {
                if is_recorded(run) {
                    effects.expire.push(run.name.clone());
                } else {
                    effects.unfinished = true;
                }
            }
        }
    }

    /// The status once `effects` have been carried out. Its times outlive the Operations that they came from.
    pub(super) fn status(&self, before: &TriggerStatus, last: Option<Timestamp>, effects: &Effects) -> TriggerStatus {
        let successes = self.0.iter().filter_map(|run| run.ending.filter(|(succeeded, _)| *succeeded));
        let latest = |stored: &Option<String>, seen: Option<Timestamp>| {
            time(stored.as_deref()).max(seen).map(|time| format!("{time:.0}"))
        };
        let kept = self
            .running()
            .map(|run| run.name.as_str())
            .filter(|name| !effects.replace.iter().any(|replaced| replaced == name));
        let created = effects.create.iter().map(ObjectExt::name);
        let mut running: Vec<&str> = kept.chain(created).collect();
        running.sort_unstable();
        TriggerStatus {
            last_schedule_time: latest(&before.last_schedule_time, last),
            last_successful_time: latest(&before.last_successful_time, successes.map(|(_, at)| at).max()),
            running_operation_refs: running.into_iter().map(|name| NameRef { name: name.into() }).collect(),
            ..TriggerStatus::default()
        }
    }
}

pub(super) fn time(text: Option<&str>) -> Option<Timestamp> {
    text?.parse().ok()
}

/// The template's Operation, named, and marked with a label and an owner reference as the creation of a `K`.
pub(super) fn instantiate<K: Kind>(creator: &Metadata, trigger: &Trigger, label: &str, name: String) -> Operation {
    let template = trigger.operation_template.clone();
    let mut metadata = Metadata {
        name,
        labels: template.metadata.labels,
        annotations: template.metadata.annotations,
        owner_references: vec![OwnerReference::controlled_by(TypeRef::of::<K>(), creator)],
        ..Metadata::default()
    };
    metadata.labels.insert(label.into(), trigger_label(&creator.name));
    Operation { metadata, spec: template.spec, status: Default::default() }
}

pub(super) fn manifest(operation: &Operation) -> Value {
    let Operation { metadata, spec, .. } = operation;
    json!({"apiVersion": Operation::API_VERSION, "kind": Operation::KIND, "metadata": metadata, "spec": spec})
}
