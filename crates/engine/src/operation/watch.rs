//! What is due of a WatchOperation.
//!
//! The status records the version of each object that was last handled, and whatever differs from it is due. So it
//! makes no difference whether a change was seen as it happened, had to wait its turn, or came while nothing ran.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use plumb_api::composition::RequiredResource;
use plumb_api::names::label;
use plumb_api::operation::{ConcurrencyPolicy, WatchOperation, WatchOperationStatus};
use plumb_object::ObjectExt;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::history::{instantiate, manifest};
use super::naming::{self, WATCH_SUFFIX_DIGITS};
use super::{Effects, History};

/// The name of the requirement under which every step receives the object that changed.
pub(super) const WATCHED_RESOURCE: &str = "ops.crossplane.io/watched-resource";
/// Stands for the resourceVersion of an object that has gone.
const DELETED: &str = "ops.crossplane.io/synthetic-deleted";
/// How many Operations may be unfinished at once. Further changes wait, and merge with later ones.
const MAX_RUNNING: usize = 100;
/// The record shares an object's 1.5 MiB with the template.
const MAX_RECORD_BYTES: usize = 768 * 1024;

/// One version of an object of the watched kind.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WatchedObject {
    /// Its namespace, if it has one.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
    /// Its resourceVersion.
    pub version: String,
    /// Its deletion timestamp, if it has one.
    pub deleting_since: Option<String>,
}

impl WatchedObject {
    /// Reads an object or a manifest.
    pub fn of(object: &Value) -> Self {
        Self {
            namespace: object.namespace().map(str::to_owned),
            name: object.name().to_owned(),
            uid: object.uid().to_owned(),
            version: object.resource_version().to_owned(),
            deleting_since: object.deletion_timestamp().filter(|time| !time.is_empty()).map(str::to_owned),
        }
    }

    /// The namespace and name in a key of `status.handledVersions`.
    pub fn split_key(key: &str) -> (Option<&str>, &str) {
        key.split_once('/').map_or((None, key), |(namespace, name)| (Some(namespace), name))
    }

    pub(super) fn key(&self) -> String {
        key(self.namespace.as_deref(), &self.name)
    }

    /// Stands for a deleted object. Its last handled version takes the place of the UID, and tells it from earlier
    /// objects of its name.
    fn gone(key: &str, last_version: &str) -> Self {
        let (namespace, name) = Self::split_key(key);
        Self {
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
            uid: last_version.into(),
            version: DELETED.into(),
            deleting_since: None,
        }
    }
}

/// What a WatchOperation needs now.
#[derive(Clone, Debug, PartialEq)]
pub struct WatchPlan {
    /// What to do.
    pub effects: Effects,
    /// The status once that is done.
    pub status: WatchOperationStatus,
    /// How many changes have to wait for an Operation to finish.
    pub waiting: usize,
}

struct Change {
    key: String,
    object: WatchedObject,
    /// Whether the object is still one of those that are watched.
    matches: bool,
    operation: String,
}

/// Plans from the objects that are `matching`, and those `outside`: on record and in existence, but no longer matching.
pub fn plan_watch(
    watch: &WatchOperation,
    matching: &[WatchedObject],
    outside: &[WatchedObject],
    history: &History,
    now: Timestamp,
) -> Result<WatchPlan, String> {
    let size: usize = matching.iter().map(|object| object.key().len() + object.version.len() + r#""":"","#.len()).sum();
    if size > MAX_RECORD_BYTES {
        return Err(format!(
            "spec.watch matches too many objects: their names and versions exceed {} KiB; narrow it",
            MAX_RECORD_BYTES / 1024
        ));
    }
    let trigger = &watch.spec.trigger;
    let mut handled = watch.status.handled_versions.clone();
    // One that has not changed was left out by an edit to the selector, which is nothing that happened to it.
    for unchanged in outside.iter().filter(|object| is_handled(&watch.status.handled_versions, object)) {
        handled.remove(&unchanged.key());
    }
    let changes = changes(watch, matching, outside);
    let existing: HashSet<&str> = history.0.iter().map(|run| run.name.as_str()).collect();
    let (started, due): (Vec<&Change>, Vec<&Change>) =
        changes.iter().partition(|change| existing.contains(change.operation.as_str()));

    let (room, replace) = make_room(trigger.concurrency_policy, history, due.first().copied());
    let starting = &due[..room.min(due.len())];
    for change in started.iter().chain(starting) {
        if change.matches {
            handled.insert(change.key.clone(), change.object.version.clone());
        } else {
            handled.remove(&change.key);
        }
    }
    let create = starting.iter().map(|change| watched_operation(watch, &change.object)).collect();
    let mut effects = Effects { replace, create, ..Effects::default() };
    history.expire(trigger, |run| started.iter().all(|change| change.operation != run.name), &mut effects);

    let unrecorded = history.0.iter().filter(|run| started.iter().any(|change| change.operation == run.name));
    let last = if starting.is_empty() { unrecorded.map(|run| run.created).max() } else { Some(now) };
    let status = WatchOperationStatus {
        trigger: history.status(&watch.status.trigger, last, &effects),
        watching_resources: matching.len().try_into().ok(),
        handled_versions: handled,
    };
    Ok(WatchPlan { effects, status, waiting: due.len() - starting.len() })
}

fn is_handled(record: &BTreeMap<String, String>, object: &WatchedObject) -> bool {
    record.get(&object.key()) == Some(&object.version)
}

/// What differs from the record. Whatever was handled longest ago comes first, so a busy object starves no other.
fn changes(watch: &WatchOperation, matching: &[WatchedObject], outside: &[WatchedObject]) -> Vec<Change> {
    let record = &watch.status.handled_versions;
    let present: HashSet<String> = matching.iter().chain(outside).map(WatchedObject::key).collect();
    let mut changes = Vec::new();
    let mut add = |object: WatchedObject, matches: bool| {
        let operation = operation_name(watch, &object);
        changes.push(Change { key: object.key(), object, matches, operation });
    };
    for (objects, matches) in [(matching, true), (outside, false)] {
        for object in objects {
            if !is_handled(record, object) {
                add(object.clone(), matches);
            }
        }
    }
    for (key, version) in record {
        if !present.contains(key) {
            add(WatchedObject::gone(key, version), false);
        }
    }
    changes.sort_by_cached_key(|change| {
        let version = record.get(&change.key).unwrap_or(&change.object.version);
        (version.len(), version.clone())
    });
    changes
}

/// How many Operations may start, and which must be deleted first. `Replace` gives up a run only for a newer one about
/// the same object: any other would lose a change.
fn make_room(policy: ConcurrencyPolicy, history: &History, next: Option<&Change>) -> (usize, Vec<String>) {
    let is_outdated = |watched_key: Option<&String>| next.is_some_and(|next| watched_key == Some(&next.key));
    match policy {
        ConcurrencyPolicy::Allow => (MAX_RUNNING.saturating_sub(history.running().count()), Vec::new()),
        ConcurrencyPolicy::Replace if history.running().all(|run| is_outdated(run.watched_key.as_ref())) => {
            (1, history.running().map(|run| run.name.clone()).collect())
        }
        _ => (history.running().next().is_none().into(), Vec::new()),
    }
}

/// The Operation that a WatchOperation creates for one version of an object.
pub fn watched_operation(watch: &WatchOperation, object: &WatchedObject) -> Value {
    let target = &watch.spec.watch;
    let name = operation_name(watch, object);
    let mut operation =
        instantiate::<WatchOperation>(&watch.metadata, &watch.spec.trigger, label::WATCH_OPERATION, name);
    let facts = [
        ("apiversion", Some(&target.api_version)),
        ("kind", Some(&target.kind)),
        ("namespace", object.namespace.as_ref()),
        ("name", Some(&object.name)),
        ("resourceversion", Some(&object.version)),
    ];
    for (fact, value) in facts {
        if let Some(value) = value {
            operation.metadata.annotations.insert(annotation(fact), value.clone());
        }
    }
    for step in &mut operation.spec.pipeline {
        let required = &mut step.requirements.get_or_insert_default().required_resources;
        required.retain(|declared| declared.requirement_name != WATCHED_RESOURCE);
        required.push(RequiredResource {
            requirement_name: WATCHED_RESOURCE.into(),
            api_version: target.api_version.clone(),
            kind: target.kind.clone(),
            name: Some(object.name.clone()),
            namespace: object.namespace.clone(),
            match_labels: BTreeMap::new(),
        });
    }
    manifest(&operation)
}

/// The name that Crossplane gives, so that taking over repeats no run that is still there.
fn operation_name(watch: &WatchOperation, object: &WatchedObject) -> String {
    let target = &watch.spec.watch;
    let slash = if target.api_version.contains('/') { "" } else { "/" };
    let kind = format!("{slash}{}, Kind={}", target.api_version, target.kind);
    let parts = [&kind, object.namespace.as_deref().unwrap_or_default(), &object.name, &object.uid, &object.version];
    let parts: Vec<&str> = parts.into_iter().chain(object.deleting_since.as_deref()).collect();
    naming::operation_name(&watch.metadata.name, &hex::encode(Sha256::digest(parts.join("/")))[..WATCH_SUFFIX_DIGITS])
}

/// The key of the object that an Operation was created for.
pub(super) fn watched_key_of(operation: &Value) -> Option<String> {
    let fact = |fact: &str| operation.annotation(&annotation(fact));
    Some(key(fact("namespace"), fact("name")?))
}

fn annotation(fact: &str) -> String {
    format!("{WATCHED_RESOURCE}-{fact}")
}

fn key(namespace: Option<&str>, name: &str) -> String {
    namespace.map_or_else(|| name.to_owned(), |namespace| format!("{namespace}/{name}"))
}
