//! What an Object holds outside itself. It is saved before it is taken, so no edit or crash makes the Object forget it.
//!
//! The record is in an annotation, which outlives a restore, and in `status.holds`, which outlives `kubectl replace`.

use std::fmt;

use plumb_api::names::annotation;
use plumb_managed::{ConfigName, FINALIZER, Intent, Policy};
use plumb_object::ObjectRef;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::job::Finished;
use super::manifest::Manifest;
use super::ownership::Owner;
use super::{manifest, references};
use crate::api::object::Spec;

/// The field of the status that has a copy of the annotation.
pub(super) const STATUS_FIELD: &str = "holds";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Record {
    /// That of the Object which saved it. After a restore it is the old one, until the target has been seen.
    uid: String,
    /// That Object's namespace and name, by which a restored Object is told from a copy. Older records lack it.
    object: String,
    /// What is deleted with the Object.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) targets: Vec<Held>,
    /// What may have the Object's finalizer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) referents: Vec<ObjectRef>,
    /// The Jobs that may have the finalizer which keeps them until their outcome is recorded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) jobs: Vec<Held>,
    /// How the last Job ended, if it had a TTL. There are more only while the two copies of the record disagree.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) finished_jobs: Vec<Finished>,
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
        is_same_config(&self.config, config)
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.place.is_same_as(&other.place) && self.is_through(&other.config)
    }
}

impl Record {
    /// An empty record of this Object's.
    pub(super) fn new(object: &Value) -> Self {
        Self { uid: uid_of(object).to_owned(), object: name_of(object), ..Self::default() }
    }

    /// All that either copy has. A file that is given to `kubectl replace` may carry an outdated annotation.
    pub(super) fn of(object: &Value, spec: &Spec) -> Self {
        let record = match (Self::annotated(object), Self::in_status(object)) {
            (Some(annotated), Some(in_status)) => annotated.merged_with(in_status, object),
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) => return Self::inherited(object, spec),
        };
        if record.belongs_to(object) { record } else { record.beside(&Self::inherited(object, spec)) }
    }

    fn merged_with(self, in_status: Self, object: &Value) -> Self {
        let mut merged = self.beside(&in_status);
        // An outdated annotation does not start a restore again.
        if in_status.uid == uid_of(object) && merged.uid != in_status.uid {
            (merged.uid, merged.object) = (in_status.uid, in_status.object);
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
        self.uid != uid_of(object)
    }

    /// The UID that this very Object had before it was restored. Under any other name, the original may still exist.
    pub(super) fn previous_uid(&self, object: &Value) -> Option<&str> {
        (self.is_restored(object) && self.belongs_to(object)).then_some(self.uid.as_str())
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
        let record = Self::of(object, spec);
        (!has_finalizer || Self::annotated(object).as_ref() != Some(&record)).then_some(record)
    }

    /// Saves it in the annotation.
    pub(super) fn intent(&self) -> Intent {
        Intent { annotations: [(annotation::HOLDS.to_owned(), Some(self.to_string()))].into(), ..Intent::default() }
    }

    fn annotated(object: &Value) -> Option<Self> {
        let text = object["metadata"]["annotations"][annotation::HOLDS].as_str()?;
        serde_json::from_str::<Self>(text).ok()?.counted_for(object)
    }

    fn in_status(object: &Value) -> Option<Self> {
        Self::deserialize(object["status"].get(STATUS_FIELD)?).ok()?.counted_for(object)
    }

    /// A copy of an Object must not delete what the original holds. One that has the original's name in another
    /// namespace, or whose record has no name, may be either a copy or a restore: it holds nothing, and repeats nothing.
    fn counted_for(self, object: &Value) -> Option<Self> {
        if self.belongs_to(object) {
            return Some(self);
        }
        let has_its_name = self.object.rsplit('/').next() == object["metadata"]["name"].as_str();
        let may_be_restored = !self.uid.is_empty() && (self.object.is_empty() || has_its_name);
        may_be_restored.then_some(Self { targets: Vec::new(), referents: Vec::new(), jobs: Vec::new(), ..self })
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
        let mut record = Self { targets: target.into_iter().collect(), ..Self::new(object) };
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

pub(super) fn is_same_config(a: &ConfigName, b: &ConfigName) -> bool {
    (a.kind(), &a.name) == (b.kind(), &b.name)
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

    fn origin(object: &Value) -> (bool, Option<String>) {
        let record = record(object);
        (record.is_restored(object), record.previous_uid(object).map(str::to_owned))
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
        assert_eq!(to_save.finished_jobs.iter().map(|it| it.spec.as_str()).collect::<Vec<_>>(), ["first", "second"]);
        assert!(!to_save.is_restored(&object));
    }
}
