//! What an Object holds outside itself. It is saved before it is taken, so no edit or crash makes the Object forget it.

use std::fmt;

use plumb_api::ObjectRef;
use plumb_api::names::annotation;
use plumb_managed::{ConfigName, FINALIZER, Policy};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::manifest::Manifest;
use super::ownership::Owner;
use super::{manifest, references};
use crate::api::object::Spec;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Record {
    /// The Object's, so that a copy of it does not delete what the original holds.
    pub(super) uid: String,
    /// What is deleted with the Object.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) targets: Vec<Held>,
    /// What may have the Object's finalizer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) referents: Vec<ObjectRef>,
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
}

impl Record {
    pub(super) fn of(object: &Value, spec: &Spec) -> Self {
        let metadata = &object["metadata"];
        let uid = metadata["uid"].as_str().unwrap_or_default().to_owned();
        let saved = metadata["annotations"][annotation::HOLDS].as_str().map(serde_json::from_str::<Self>);
        let has_acted = metadata["finalizers"].as_array().is_some_and(|all| all.iter().any(|it| it == FINALIZER));
        match saved {
            Some(Ok(saved)) if saved.uid == uid => saved,
            _ if has_acted => Self { uid, ..Self::inherited(object, spec) },
            _ => Self { uid, ..Self::default() },
        }
    }

    /// The real provider keeps no record, but its status shows what it last applied.
    fn inherited(object: &Value, spec: &Spec) -> Self {
        let (metadata, shown) = (&object["metadata"], super::shown(object));
        let name = metadata["name"].as_str().unwrap_or_default();
        let target = manifest::place_of(shown, name).ok().filter(|_| Owner::new(name, &[]).has_applied(shown));
        let target = target.map(|place| Held { place, config: (&spec.provider_config_ref).into(), unmarked: false });
        let place = |reference| references::place_of(reference, metadata["namespace"].as_str());
        let referents = spec.references.iter().filter_map(place).collect();
        Self { targets: target.into_iter().collect(), referents, ..Self::default() }
    }

    /// What this has and `other` has not.
    pub(super) fn without(&self, other: &Self) -> Self {
        let lacks_target = |held: &&Held| !other.targets.iter().any(|it| it.place.is_same_as(&held.place));
        let lacks_referent = |place: &&ObjectRef| !other.referents.iter().any(|it| it.is_same_as(place));
        Self {
            uid: self.uid.clone(),
            targets: self.targets.iter().filter(lacks_target).cloned().collect(),
            referents: self.referents.iter().filter(lacks_referent).cloned().collect(),
        }
    }

    /// All that this or `older` has.
    pub(super) fn beside(mut self, older: &Self) -> Self {
        for held in &mut self.targets {
            // The apply that would first mark it may yet be refused.
            let is_it = |it: &&Held| it.place.is_same_as(&held.place) && it.is_through(&held.config);
            held.unmarked |= older.targets.iter().find(is_it).is_some_and(|it| it.unmarked);
        }
        let former = older.without(&self);
        self.targets.extend(former.targets);
        self.referents.extend(former.referents);
        self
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

    fn names(object: &Value) -> Vec<String> {
        Record::of(object, &spec_of(object).unwrap()).targets.into_iter().map(|held| held.place.name).collect()
    }

    #[test]
    fn a_record_counts_only_on_the_object_that_saved_it() {
        let held = json!({"apiVersion": "v1", "kind": "Namespace", "name": "held", "config": {"name": "default"}});
        let saved = json!({"uid": "1", "targets": [held]});
        let object = |uid| {
            let metadata = json!({"uid": uid, "annotations": {annotation::HOLDS: saved.to_string()}});
            json!({"metadata": metadata, "spec": {"forProvider": {"manifest": {}}}})
        };
        assert_eq!(names(&object("1")), ["held"]);
        assert!(names(&object("2")).is_empty());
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
