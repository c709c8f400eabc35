//! The copy of its bookkeeping that a composite or claim keeps in `status.plumbline`.
//!
//! `kubectl replace` wipes the spec, labels, annotations and finalizers that a manifest does not state, and keeps the
//! status. The record is what they are recovered from. It is saved by status writes that happen anyway.

use std::collections::HashMap;

use plumb_api::names::{RECORD, annotation, finalizer, label};
use plumb_object::json::{fields, items, text};
use plumb_object::{ObjectExt, ObjectRef};
use serde_json::{Value, json};

use crate::Composite;
use crate::composite::restore::has_been_evaluated;
use crate::metadata::add_finalizer;

/// The fields of the spec that Plumbline fills in, besides the references.
const CHOICES: [&str; 5] = [
    "claimRef",
    "compositionRef",
    "compositionRevisionRef",
    "compositionRevisionSelector",
    "writeConnectionSecretToRef",
];
const LABELS: [&str; 3] = [label::COMPOSITE, label::CLAIM_NAME, label::CLAIM_NAMESPACE];

/// Recording more children would take the composite past etcd's limit on size. They are then found by their owner.
const MAX_RECORDED_CHILDREN: usize = 2000;

/// A child, and the key that the pipeline knows it by.
pub(crate) type KeyedRef = (String, ObjectRef);

impl Composite<'_> {
    /// The record of its present bookkeeping. `keys` are those of the children that exist.
    pub(crate) fn record(&self, keys: &[KeyedRef]) -> Value {
        let mut record = json!({"uid": self.uid()});
        for field in CHOICES {
            if let Some(chosen) =
                self.crossplane_spec().get(field).filter(|chosen| self.may_have_filled_in(field, chosen))
            {
                record[field] = chosen.clone();
            }
        }
        for name in LABELS {
            if let Some(value) = self.label(name) {
                record["labels"][name] = value.into();
            }
        }
        if self.has_ordered_teardown() {
            record["orderedTeardown"] = true.into();
        }
        if let Some(jobs) = self.object.annotation(annotation::FINISHED_JOBS) {
            record["finishedJobs"] = jobs.into();
        }
        let references = self.references();
        if references.len() > MAX_RECORDED_CHILDREN {
            record["isPartial"] = true.into();
        } else if !references.is_empty() {
            let keys: HashMap<_, _> = keys.iter().map(|(key, reference)| (reference.identity(), key)).collect();
            let mut entries = Vec::new();
            for reference in &references {
                let mut entry = reference.to_entry(self.namespace().is_none());
                if let Some(key) = keys.get(&reference.identity()) {
                    entry["key"] = key.as_str().into();
                }
                entries.push(entry);
            }
            record["resources"] = entries.into();
        }
        record
    }

    /// The keys in its record, by which a child is known that has lost its annotations.
    pub(crate) fn recorded_keys(&self) -> Vec<KeyedRef> {
        let entries = items(&self.stored_record()["resources"]).iter();
        entries.filter_map(|entry| Some((entry["key"].as_str()?.to_owned(), self.read_entry(entry)))).collect()
    }

    /// With the bookkeeping that a replacement has wiped. What the new manifest states wins.
    #[must_use]
    pub fn recovered(mut self) -> Self {
        if !self.was_replaced() {
            return self;
        }
        let record = self.stored_record().clone();
        for field in CHOICES {
            if self.crossplane_spec()[field].is_null() && !record[field].is_null() {
                self.set_crossplane_spec(&[field], record[field].clone());
            }
        }
        if self.has_lost_recorded_references() {
            let references = Vec::from_iter(items(&record["resources"]).iter().map(|entry| self.read_entry(entry)));
            self = self.with_references(&Vec::from_iter(&references));
        }
        for (name, value) in fields(&record["labels"]) {
            if self.label(name).is_none() {
                self.set(&["metadata", "labels", name], value.clone());
            }
        }
        if record["finishedJobs"].is_string() && self.object.annotation(annotation::FINISHED_JOBS).is_none() {
            self.set(&["metadata", "annotations", annotation::FINISHED_JOBS], record["finishedJobs"].clone());
        }
        if !self.is_deleting() {
            self = self.with_finalizer();
            if record["orderedTeardown"] == true {
                add_finalizer(self.object.make_mut(), finalizer::ORDERED_TEARDOWN);
            }
        }
        self
    }

    /// Whether it may have children that neither its spec nor its record names.
    pub(crate) fn may_have_lost_references(&self) -> bool {
        let has_whole_record = self.stored_record().is_object() && self.stored_record()["isPartial"] != true;
        self.crossplane_spec()["resourceRefs"].is_null() && !has_whole_record && has_been_evaluated(&self.object)
    }

    /// As functions see it. One that copies a status or annotations to a child would pass the bookkeeping on.
    #[must_use]
    pub(crate) fn without_bookkeeping(mut self) -> Self {
        if !self.stored_record().is_null()
            && let Some(status) = self.object.make_mut()["status"].as_object_mut()
        {
            status.remove(RECORD);
        }
        if self.object.annotation(annotation::FINISHED_JOBS).is_some() {
            self.object.make_mut().remove_annotation(annotation::FINISHED_JOBS);
        }
        self
    }

    /// Whether Plumbline may have set a field to this value. What only a user can have stated is not recorded, so that
    /// a replacement can take it away.
    fn may_have_filled_in(&self, field: &str, value: &Value) -> bool {
        match field {
            "compositionRevisionSelector" => {
                let default = self.rules.default_revision_labels.as_ref();
                let is_default = default.is_some_and(|labels| value["matchLabels"] == json!(labels));
                is_default || self.stored_record()[field] == *value
            }
            "writeConnectionSecretToRef" => is_uid(text(&value["name"])),
            _ => true,
        }
    }

    /// Whether `kubectl replace` has wiped its bookkeeping. An edit that removes one choice only asks for it to be made
    /// again, while a replacement takes the finalizer or all the references too.
    fn was_replaced(&self) -> bool {
        self.stored_record().is_object()
            && (!self.has_finalizer(finalizer::COMPOSITE) || self.has_lost_recorded_references())
    }

    fn has_lost_recorded_references(&self) -> bool {
        items(&self.crossplane_spec()["resourceRefs"]).is_empty()
            && !items(&self.stored_record()["resources"]).is_empty()
    }

    fn stored_record(&self) -> &Value {
        &self.object["status"][RECORD]
    }
}

/// Whether a Secret's name is a UID, as those are that Plumbline gives. After a restore it is the composite's old UID.
fn is_uid(name: &str) -> bool {
    name.split('-').map(str::len).eq([8, 4, 4, 4, 12])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::selection::Selection;
    use crate::testing::{app, part};

    fn disk() -> ObjectRef {
        ObjectRef { namespace: Some("team".into()), ..ObjectRef::to(&part("Widget", Some("disk-1"))) }
    }

    fn settled() -> Composite<'static> {
        let selection = Selection {
            composition: Some("small".into()),
            revision: "small-1".into(),
            default_revision_labels: None,
            secret_namespace: None,
        };
        let saved =
            app().with_finalizer().with_selection(&selection).with_references(&[&disk()]).with_ordered_teardown(true);
        let status = json!({RECORD: saved.record(&[("disk".into(), disk())])});
        saved.with_status(status)
    }

    fn replaced() -> Composite<'static> {
        app().with_status(settled().object["status"].clone())
    }

    #[test]
    fn all_that_a_replacement_wipes_comes_back() {
        assert_eq!(replaced().recovered().object, settled().object);
        assert_eq!(replaced().recorded_keys(), [("disk".into(), disk())]);
    }

    #[test]
    fn what_the_new_manifest_states_wins() {
        let mut composite = replaced();
        composite.set_crossplane_spec(&["compositionRef", "name"], "large".into());
        assert_eq!(composite.recovered().crossplane_spec()["compositionRef"]["name"], "large");
    }

    #[test]
    fn a_choice_that_an_edit_removes_stays_removed() {
        let mut composite = settled();
        composite.set_crossplane_spec(&["compositionRevisionRef"], Value::Null);
        assert!(composite.recovered().crossplane_spec()["compositionRevisionRef"].is_null());
    }

    #[test]
    fn a_replacement_can_take_away_a_selector_that_the_user_stated() {
        let recovered = |tier: &str| {
            let default_revision_labels = Some([("tier".to_owned(), "stable".to_owned())].into());
            let rules = crate::Rules { default_revision_labels, ..app().rules.clone() };
            let mut composite = Composite::new(settled().object, &rules);
            composite.set_crossplane_spec(&["compositionRevisionSelector", "matchLabels", "tier"], tier.into());
            let replaced = app().with_status(json!({RECORD: composite.record(&[])}));
            replaced.recovered().crossplane_spec()["compositionRevisionSelector"]["matchLabels"]["tier"].clone()
        };
        assert_eq!([recovered("stable"), recovered("canary")], [json!("stable"), Value::Null]);
    }

    #[test]
    fn functions_do_not_see_the_record() {
        assert_eq!(settled().without_bookkeeping().object["status"], json!({}));
    }
}
