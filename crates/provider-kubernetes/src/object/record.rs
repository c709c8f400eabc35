//! What an Object holds outside itself. It is saved before it is taken, so no edit or crash makes the Object forget it.
//!
//! The record is in an annotation, which outlives a restore, and in `status.holds`, which outlives `kubectl replace`.

use std::fmt;

use plumb_api::ObjectRef;
use plumb_api::names::annotation;
use plumb_managed::{ConfigName, FINALIZER, Intent, Policy};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::job::Finished;
use super::manifest::Manifest;
use super::ownership::Owner;
use super::{manifest, references};
use crate::api::object::Spec;

/// The field of the status that has a copy of the annotation.
pub(super) const STATUS_FIELD: &str = "holds";

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Record {
    /// The Object's, so that a copy of it does not delete what the original holds.
    pub(super) uid: String,
    /// The Object's namespace and name, by which a restored Object is told from a copy.
    pub(super) object: String,
    /// The UID that the Object had before it was restored, until the record is saved again.
    #[serde(skip)]
    pub(super) previous_uid: Option<String>,
    /// What is deleted with the Object.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) targets: Vec<Held>,
    /// What may have the Object's finalizer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) referents: Vec<ObjectRef>,
    /// The Jobs that may have the finalizer which keeps them until their outcome is recorded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) jobs: Vec<Held>,
    /// How the last Job ended, if it had a TTL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) finished_job: Option<Finished>,
}

/// A place that the Object has applied to, or was about to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Held {
    #[serde(flatten)]
    pub(super) place: ObjectRef,
    /// What leads to its cluster.
    pub(super) config: ConfigName,
    /// The Object has it without owning a field of it, so `managedFields` cannot tell whose it is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) unmarked: bool,
}

impl Held {
    pub(super) fn new(manifest: &Manifest, config: ConfigName, policy: Policy) -> Self {
        Self { place: manifest.place.clone(), config, unmarked: !policy.update || manifest.is_bare() }
    }

    pub(super) fn is_through(&self, config: &ConfigName) -> bool {
        (self.config.kind(), &self.config.name) == (config.kind(), &config.name)
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.place.is_same_as(&other.place) && self.is_through(&other.config)
    }
}

impl Record {
    /// All that either copy has. A file that is given to `kubectl replace` may carry an outdated annotation.
    pub(super) fn of(object: &Value, spec: &Spec) -> Self {
        let mut record = match (Self::annotated(object), Self::in_status(object)) {
            (Some(annotated), Some(in_status)) => {
                let finished_job = annotated.finished_job.clone().or_else(|| in_status.finished_job.clone());
                Self { finished_job, ..annotated.beside(&in_status) }
            }
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) => Self::inherited(object, spec),
        };
        let saved_uid = std::mem::replace(&mut record.uid, uid_of(object).to_owned());
        if !saved_uid.is_empty() && saved_uid != record.uid {
            record.previous_uid = Some(saved_uid);
        }
        record.object = name_of(object);
        record
    }

    /// What the status should say.
    pub(super) fn last_saved(object: &Value) -> Option<Self> {
        Self::annotated(object).or_else(|| Self::in_status(object))
    }

    /// The record to save again, if the status shows that the Object has lost its finalizer or some of its annotation.
    pub(super) fn lost(object: &Value, spec: &Spec) -> Option<Self> {
        let finalizers = object["metadata"]["finalizers"].as_array();
        let has_finalizer = finalizers.is_some_and(|all| all.iter().any(|it| it == FINALIZER));
        if Self::in_status(object).is_none() {
            return (!has_finalizer && super::shown(object).is_object()).then(|| Self::of(object, spec));
        }
        let mut record = Self::of(object, spec);
        // A restore is over only once the target has been seen.
        if let Some(previous_uid) = record.previous_uid.take() {
            record.uid = previous_uid;
        }
        (!has_finalizer || Self::annotated(object).as_ref() != Some(&record)).then_some(record)
    }

    /// Saves it in the annotation.
    pub(super) fn intent(&self) -> Intent {
        Intent { annotations: [(annotation::HOLDS.to_owned(), Some(self.to_string()))].into(), ..Intent::default() }
    }

    fn annotated(object: &Value) -> Option<Self> {
        let text = object["metadata"]["annotations"][annotation::HOLDS].as_str()?;
        serde_json::from_str::<Self>(text).ok().filter(|saved| saved.belongs_to(object))
    }

    fn in_status(object: &Value) -> Option<Self> {
        Self::deserialize(object["status"].get(STATUS_FIELD)?).ok().filter(|saved| saved.belongs_to(object))
    }

    fn belongs_to(&self, object: &Value) -> bool {
        self.uid == uid_of(object) || self.object == name_of(object)
    }

    /// The real provider keeps no record, but its status shows what it last applied.
    fn inherited(object: &Value, spec: &Spec) -> Self {
        let (metadata, shown) = (&object["metadata"], super::shown(object));
        let name = metadata["name"].as_str().unwrap_or_default();
        let target = manifest::place_of(shown, name).ok().filter(|_| Owner::new(name, &[]).has_applied(shown));
        let target = target.map(|place| Held { place, config: (&spec.provider_config_ref).into(), unmarked: false });
        let mut record = Self { targets: target.into_iter().collect(), ..Self::default() };
        let has_finalizer = metadata["finalizers"].as_array().is_some_and(|all| all.iter().any(|it| it == FINALIZER));
        if has_finalizer || shown.is_object() {
            let place = |reference| references::place_of(reference, metadata["namespace"].as_str());
            record.referents = spec.references.iter().filter_map(place).collect();
        }
        record
    }

    /// The targets, referents and Jobs that this has and `other` has not.
    pub(super) fn without(&self, other: &Self) -> Self {
        let lacks_target = |held: &&Held| !other.targets.iter().any(|it| it.place.is_same_as(&held.place));
        let lacks_referent = |place: &&ObjectRef| !other.referents.iter().any(|it| it.is_same_as(place));
        let lacks_job = |held: &&Held| !other.jobs.iter().any(|it| it.is_same_as(held));
        Self {
            targets: self.targets.iter().filter(lacks_target).cloned().collect(),
            referents: self.referents.iter().filter(lacks_referent).cloned().collect(),
            jobs: self.jobs.iter().filter(lacks_job).cloned().collect(),
            ..Self::default()
        }
    }

    /// This record, with the targets, referents and Jobs of `older` too.
    pub(super) fn beside(mut self, older: &Self) -> Self {
        for held in &mut self.targets {
            // The apply that would first mark it may yet be refused.
            held.unmarked |= older.targets.iter().any(|it| it.is_same_as(held) && it.unmarked);
        }
        let former = older.without(&self);
        self.targets.extend(former.targets);
        self.referents.extend(former.referents);
        self.jobs.extend(former.jobs);
        self
    }
}

fn uid_of(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

fn name_of(object: &Value) -> String {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("{namespace}/{name}"),
        None => name.to_owned(),
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        json!(self).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object::spec_of;

    fn record(object: &Value) -> Record {
        Record::of(object, &spec_of(object).unwrap())
    }

    fn names(object: &Value) -> Vec<String> {
        record(object).targets.into_iter().map(|held| held.place.name).collect()
    }

    fn saved(target: &str) -> Value {
        let held = json!({"apiVersion": "v1", "kind": "Namespace", "name": target, "config": {"name": "default"}});
        json!({"uid": "1", "object": "a", "targets": [held]})
    }

    fn annotated(name: &str, uid: &str) -> Value {
        let annotations = json!({annotation::HOLDS: saved("held").to_string()});
        let metadata = json!({"name": name, "uid": uid, "annotations": annotations, "finalizers": [FINALIZER]});
        json!({"metadata": metadata, "spec": {"forProvider": {"manifest": {}}}})
    }

    #[test]
    fn a_record_counts_on_the_object_that_saved_it_and_after_a_restore_but_not_on_a_copy() {
        assert_eq!(names(&annotated("a", "1")), ["held"]);
        assert_eq!(record(&annotated("a", "1")).previous_uid, None);
        assert_eq!(names(&annotated("a", "2")), ["held"]);
        assert_eq!(record(&annotated("a", "2")).previous_uid.as_deref(), Some("1"));
        assert!(names(&annotated("copy", "2")).is_empty());
    }

    #[test]
    fn what_a_replace_has_wiped_or_outdated_is_found_in_the_status() {
        let is_lost = |object: &Value| Record::lost(object, &spec_of(object).unwrap()).is_some();
        let mut object = annotated("a", "1");
        assert!(!is_lost(&object));
        object["status"] = json!({STATUS_FIELD: saved("held")});
        assert!(!is_lost(&object));

        object["status"] = json!({STATUS_FIELD: saved("newer")});
        assert_eq!(names(&object), ["held", "newer"]);
        assert!(is_lost(&object));

        object["metadata"] = json!({"name": "a", "uid": "1"});
        assert_eq!(names(&object), ["newer"]);
        assert!(is_lost(&object));
    }

    #[test]
    fn of_what_the_real_provider_showed_only_what_it_applied_is_inherited() {
        let object = |manager| {
            let metadata = json!({"name": "shown", "managedFields": [{"manager": manager, "operation": "Apply"}]});
            json!({
                "metadata": {"name": "a", "finalizers": [FINALIZER]},
                "spec": {"forProvider": {"manifest": {}}},
                "status": {"atProvider": {"manifest": {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}}},
            })
        };
        assert_eq!(names(&object("provider-kubernetes/a")), ["shown"]);
        assert!(names(&object("kubectl")).is_empty());
    }
}
