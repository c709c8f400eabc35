//! What an Object has to clean up: its targets, and its finalizers on referents and Jobs. Each is recorded before it is
//! written, so no edit or crash makes the Object forget it.
//!
//! The record is in an annotation, which outlives a restore, and in `status.holds`, which outlives `kubectl replace`.

use std::fmt;

use plumb_api::names::annotation;
use plumb_managed::{ConfigName, FINALIZER, Intent, Policy};
use plumb_object::{ObjectExt, ObjectRef};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::accessors::observed_target;
use super::field_manager::FieldManager;
use super::job::JobOutcome;
use super::manifest::Manifest;
use super::{manifest, references};
use crate::api::object::Spec;

/// The field of the status that has a copy of the annotation.
pub(super) const STATUS_FIELD: &str = "holds";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Record {
    /// The UID of the Object which saved it. After a restore it is the old one, until the target has been seen.
    uid: String,
    /// The namespace and name of the Object which saved it, which tell a restore from a copy. Older records lack it.
    object: String,
    /// What is deleted with the Object.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) targets: Vec<RecordedTarget>,
    /// What may have the Object's finalizer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) referents: Vec<ObjectRef>,
    /// The Jobs that may have the finalizer which keeps them until their outcome is recorded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) jobs: Vec<RecordedTarget>,
    /// How the last Job ended, if it had a TTL. There are more only while the two copies of the record disagree.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) finished_jobs: Vec<JobOutcome>,
}

/// A target that the Object has applied to, or was about to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RecordedTarget {
    #[serde(flatten)]
    pub(super) target: ObjectRef,
    /// What leads to its cluster.
    pub(super) config: ConfigName,
    /// The Object has it without owning a field of it, so `managedFields` cannot tell whose it is.
    #[serde(rename = "unmarked", default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) owns_no_fields: bool,
}

impl RecordedTarget {
    pub(super) fn new(manifest: &Manifest, config: ConfigName, policy: Policy) -> Self {
        Self { target: manifest.target.clone(), config, owns_no_fields: !policy.update || manifest.is_bare() }
    }

    pub(super) fn uses_config(&self, config: &ConfigName) -> bool {
        self.config.is_same_as(config)
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.target.is_same_as(&other.target) && self.uses_config(&other.config)
    }
}

impl Record {
    /// An empty record of this Object's.
    pub(super) fn new(object: &Value) -> Self {
        Self { uid: object.uid().to_owned(), object: key_of(object), ..Self::default() }
    }

    /// All that either copy has. A file that is given to `kubectl replace` may carry an outdated annotation.
    pub(super) fn of(object: &Value, spec: &Spec) -> Self {
        let record = match (Self::annotated(object), Self::in_status(object)) {
            (Some(annotated), Some(in_status)) => annotated.merged_with(in_status, object),
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) => return Self::inherited(object, spec),
        };
        if record.belongs_to(object) { record } else { record.union(&Self::inherited(object, spec)) }
    }

    fn merged_with(self, in_status: Self, object: &Value) -> Self {
        let mut merged = self.union(&in_status);
        // An outdated annotation does not start a restore again.
        if in_status.uid == object.uid() && merged.uid != in_status.uid {
            merged.uid = in_status.uid;
            merged.object = in_status.object;
        }
        for finished in in_status.finished_jobs {
            if !merged.finished_jobs.contains(&finished) {
                merged.finished_jobs.push(finished);
            }
        }
        merged
    }

    /// Whether the Object may have come from a backup, and has not seen its target since.
    pub(super) fn is_restored(&self, object: &Value) -> bool {
        self.uid != object.uid()
    }

    /// The UID that this very Object had before it was restored. Under any other name, the original may still exist.
    pub(super) fn previous_uid(&self, object: &Value) -> Option<&str> {
        (self.is_restored(object) && self.belongs_to(object)).then_some(self.uid.as_str())
    }

    /// The annotation's record or, without one, the status's. This is what the status should have.
    pub(super) fn last_saved(object: &Value) -> Option<Self> {
        Self::annotated(object).or_else(|| Self::in_status(object))
    }

    /// The record to save again, if the status shows that the Object has lost its finalizer or some of its annotation.
    pub(super) fn lost(object: &Value, spec: &Spec) -> Option<Self> {
        let has_finalizer = object.has_finalizer(FINALIZER);
        if Self::in_status(object).is_none() {
            return (!has_finalizer && observed_target(object).is_object()).then(|| Self::of(object, spec));
        }
        let record = Self::of(object, spec);
        (!has_finalizer || Self::annotated(object).as_ref() != Some(&record)).then_some(record)
    }

    /// Saves it in the annotation.
    pub(super) fn intent(&self) -> Intent {
        Intent { annotations: [(annotation::HOLDS.to_owned(), Some(self.to_string()))].into(), ..Intent::default() }
    }

    fn annotated(object: &Value) -> Option<Self> {
        let text = object.annotation(annotation::HOLDS)?;
        serde_json::from_str::<Self>(text).ok()?.valid_for(object)
    }

    fn in_status(object: &Value) -> Option<Self> {
        Self::deserialize(object["status"].get(STATUS_FIELD)?).ok()?.valid_for(object)
    }

    /// What a saved record counts for on this Object, which may be a copy of the one that saved it.
    ///
    /// A copy of an Object must not delete what the original holds. One that has the original's name in another
    /// namespace, or whose record has no name, may be either a copy or a restore: it holds nothing, and repeats nothing.
    fn valid_for(self, object: &Value) -> Option<Self> {
        if self.belongs_to(object) {
            return Some(self);
        }
        let has_its_name = self.object.rsplit('/').next() == Some(object.name());
        let may_be_restored = !self.uid.is_empty() && (self.object.is_empty() || has_its_name);
        may_be_restored.then_some(Self { targets: Vec::new(), referents: Vec::new(), jobs: Vec::new(), ..self })
    }

    fn belongs_to(&self, object: &Value) -> bool {
        self.uid == object.uid() || self.object == key_of(object)
    }

    /// A record for an Object that the real provider has run. That keeps none, but its status shows what it last applied.
    fn inherited(object: &Value, spec: &Spec) -> Self {
        let observed = observed_target(object);
        let mut record = Self::new(object);
        if let Ok(target) = manifest::target_of(observed, object.name())
            && FieldManager::new(object.name(), &[]).has_applied(observed)
        {
            record.targets.push(RecordedTarget { target, config: spec.config_name(), owns_no_fields: false });
        }
        if object.has_finalizer(FINALIZER) || observed.is_object() {
            let referent = |reference| references::referent_of(reference, object.namespace());
            record.referents = spec.references.iter().filter_map(referent).collect();
        }
        record
    }

    /// The targets, referents and Jobs that this has and `other` has not.
    pub(super) fn without(&self, other: &Self) -> Self {
        let lacks_target =
            |recorded: &&RecordedTarget| !other.targets.iter().any(|theirs| theirs.target.is_same_as(&recorded.target));
        let lacks_referent = |referent: &&ObjectRef| !other.referents.iter().any(|theirs| theirs.is_same_as(referent));
        let lacks_job = |recorded: &&RecordedTarget| !other.jobs.iter().any(|theirs| theirs.is_same_as(recorded));
        Self {
            targets: self.targets.iter().filter(lacks_target).cloned().collect(),
            referents: self.referents.iter().filter(lacks_referent).cloned().collect(),
            jobs: self.jobs.iter().filter(lacks_job).cloned().collect(),
            ..Self::default()
        }
    }

    /// This record, with the targets, referents and Jobs of `older` too.
    pub(super) fn union(mut self, older: &Self) -> Self {
        for recorded in &mut self.targets {
            // The apply that would give the Object its first field may yet be refused.
            recorded.owns_no_fields |= older.targets.iter().any(|old| old.is_same_as(recorded) && old.owns_no_fields);
        }
        let former = older.without(&self);
        self.targets.extend(former.targets);
        self.referents.extend(former.referents);
        self.jobs.extend(former.jobs);
        self
    }
}

/// An Object's namespace and name, as a record has them.
fn key_of(object: &Value) -> String {
    match object.namespace() {
        Some(namespace) => format!("{namespace}/{}", object.name()),
        None => object.name().to_owned(),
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
        record(object).targets.into_iter().map(|recorded| recorded.target.name).collect()
    }

    fn origin(object: &Value) -> (bool, Option<String>) {
        let record = record(object);
        (record.is_restored(object), record.previous_uid(object).map(str::to_owned))
    }

    fn saved(target: &str) -> Value {
        let recorded = json!({"apiVersion": "v1", "kind": "Namespace", "name": target, "config": {"name": "default"}});
        json!({"uid": "1", "object": "a", "targets": [recorded]})
    }

    fn annotated(name: &str, uid: &str) -> Value {
        let annotations = json!({annotation::HOLDS: saved("held").to_string()});
        let metadata = json!({"name": name, "uid": uid, "annotations": annotations, "finalizers": [FINALIZER]});
        json!({"metadata": metadata, "spec": {"forProvider": {"manifest": {}}}})
    }

    #[test]
    fn a_record_counts_on_the_object_that_saved_it_and_after_a_restore_but_not_on_a_copy() {
        assert_eq!(names(&annotated("a", "1")), ["held"]);
        assert_eq!(origin(&annotated("a", "1")), (false, None));
        assert_eq!(names(&annotated("a", "2")), ["held"]);
        assert_eq!(origin(&annotated("a", "2")), (true, Some("1".into())));
        assert_eq!(origin(&annotated("copy", "2")), (false, None));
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

    fn with_outcome(spec: &str) -> Value {
        let mut record = saved("held");
        record["finishedJobs"] = json!([{"spec": spec, "uid": spec, "config": {"name": "default"}, "status": {}}]);
        record
    }

    #[test]
    fn a_record_without_a_name_or_from_another_namespace_is_a_restore_that_holds_nothing() {
        for saved_by in ["", "shop/a"] {
            let (mut object, mut saved) = (annotated("a", "2"), with_outcome("first"));
            saved["object"] = saved_by.into();
            object["metadata"]["namespace"] = "mapped".into();
            object["metadata"]["annotations"][annotation::HOLDS] = saved.to_string().into();
            let check = |object: &Value| {
                assert_eq!(origin(object), (true, None));
                assert_eq!((names(object).len(), record(object).finished_jobs.len()), (0, 1));
            };
            check(&object);
            object["status"] = json!({STATUS_FIELD: Record::last_saved(&object)});
            object["metadata"]["annotations"].take();
            check(&object);
        }
    }

    #[test]
    fn an_outdated_annotation_neither_displaces_an_outcome_nor_starts_a_restore() {
        let (mut object, mut in_status) = (annotated("a", "2"), with_outcome("second"));
        in_status["uid"] = "2".into();
        object["metadata"]["annotations"][annotation::HOLDS] = with_outcome("first").to_string().into();
        object["status"] = json!({STATUS_FIELD: in_status});
        let to_save = Record::lost(&object, &spec_of(&object).unwrap()).unwrap();
        assert_eq!(to_save.finished_jobs.iter().map(|job| job.spec.as_str()).collect::<Vec<_>>(), ["first", "second"]);
        assert!(!to_save.is_restored(&object));
    }
}
