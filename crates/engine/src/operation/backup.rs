//! The annotations that tell what has already run after a restore, which keeps annotations and loses the status.
//!
//! Each is tied to its object's name, so that a copy under another name starts afresh.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use plumb_api::names::annotation;
use plumb_api::operation::{Operation, WatchOperation};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::WatchedObject;

/// How long after a WatchOperation was restored the objects that it had handled may still follow.
const RESTORE_WINDOW: SignedDuration = SignedDuration::from_hours(24);
const KEY_DIGITS: usize = 8;
/// All of an object's annotations share 256 KiB.
const MAX_KEYS: usize = 16_000;

/// The value of `plumbline.dev/finished`.
pub(super) struct Finished {
    pub(super) succeeded: bool,
    pub(super) time: String,
}

impl Finished {
    /// Reads the annotation of the Operation with this name.
    pub(super) fn read(name: &str, value: &str) -> Option<Self> {
        let saved = serde_json::from_str::<Value>(value).ok().filter(|saved| saved["name"] == name)?;
        Some(Self { succeeded: saved["succeeded"].as_bool()?, time: saved["time"].as_str()?.to_owned() })
    }

    pub(super) fn of(operation: &Operation) -> Option<Self> {
        Self::read(&operation.metadata.name, operation.metadata.annotations.get(annotation::FINISHED)?)
    }
}

/// The value for `plumbline.dev/finished`, if the status of an Operation says that it has finished and that does not.
pub fn missing_finished_annotation(operation: &Operation) -> Option<String> {
    let ending = super::ending(&operation.status).filter(|_| Finished::of(operation).is_none())?;
    let name = &operation.metadata.name;
    let time = &ending.last_transition_time;
    Some(json!({"name": name, "succeeded": ending.is_true(), "time": time}).to_string())
}

/// The objects that a WatchOperation had handled before it was restored, and has not seen since.
///
/// `plumbline.dev/handled` holds a short hash for each key of `status.handledVersions`. A key enters it after it has
/// entered the status, and leaves it before. So only the loss of the status leaves a key that the status lacks.
pub struct AlreadyHandled<'a> {
    watch: &'a WatchOperation,
    hashes: BTreeSet<String>,
}

impl<'a> AlreadyHandled<'a> {
    /// Reads a WatchOperation that was created, or restored, `age` ago.
    pub fn of(watch: &'a WatchOperation, age: SignedDuration) -> Self {
        let mut hashes = BTreeSet::new();
        if let Some(saved) = watch.metadata.annotations.get(annotation::HANDLED).filter(|_| age < RESTORE_WINDOW) {
            hashes.extend(saved.split(',').filter(|hash| hash.len() == KEY_DIGITS).take(MAX_KEYS).map(str::to_owned));
            for key in watch.status.handled_versions.keys() {
                hashes.remove(&hash(watch, key));
            }
        }
        Self { watch, hashes }
    }

    /// The WatchOperation with those of them that are now `matching` on record. A restore gives every object a new
    /// version, so theirs cannot be compared with the ones that were handled.
    pub fn put_on_record(&self, matching: &[WatchedObject]) -> WatchOperation {
        let mut watch = self.watch.clone();
        if !self.hashes.is_empty() {
            for object in matching.iter().filter(|object| self.hashes.contains(&hash(self.watch, &object.key()))) {
                watch.status.handled_versions.entry(object.key()).or_insert_with(|| object.version.clone());
            }
        }
        watch
    }

    /// The value that the annotation must have before the status is given this `record`.
    pub fn annotation_before(&self, record: &BTreeMap<String, String>) -> Option<String> {
        let mut hashes = self.hashes.clone();
        let staying = self.watch.status.handled_versions.keys().filter(|key| record.contains_key(*key));
        hashes.extend(staying.map(|key| hash(self.watch, key)));
        let hashes: Vec<String> = hashes.into_iter().take(MAX_KEYS).collect();
        (!hashes.is_empty()).then(|| hashes.join(","))
    }
}

fn hash(watch: &WatchOperation, key: &str) -> String {
    hex::encode(&Sha256::digest(format!("{}/{key}", watch.metadata.name))[..KEY_DIGITS / 2])
}
