//! The words that a scenario is written in.

use std::collections::BTreeMap;

use crate::prelude::*;

/// An `App` that is Ready, one edit, and what follows from it.
pub(super) struct Scenario {
    /// Whether the `App` is a claim, and not a composite.
    pub(super) is_claim: bool,
    pub(super) spec: Value,
    /// What its Composition returns at first. A child comes after those that it depends on.
    pub(super) children: Vec<Child>,
    pub(super) edit: Edit,
    /// What the edit does before any provider has answered, by key. Nothing may happen to any other child.
    pub(super) effects: Vec<(&'static str, Effect)>,
    /// The children that must go one after another. A plan states no order.
    pub(super) deleted_in_order: Vec<&'static str>,
    /// The reason of the `App`'s `UpToDate` condition after the edit. It is empty if the `App` has gone.
    pub(super) up_to_date: &'static str,
    /// A part of the error that every reconcile ends in after the edit.
    pub(super) error: Option<&'static str>,
    /// The entry `size` of the claim's connection Secret, once the provider has caught up with the edit.
    pub(super) published_size: Option<&'static str>,
}

pub(super) enum Edit {
    /// The `App` is created. Only with this edit does it not exist beforehand.
    Create,
    /// The `App` gets this spec.
    Spec(Value),
    /// The Composition gets a revision that returns these children.
    Revision(Vec<Child>),
    /// The `App` is deleted.
    Delete,
}

/// What happens to one child. A number is its `spec.size` afterwards.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Effect {
    Created(i64),
    Changed(i64),
    /// The object that had this other key is kept.
    MovedFrom(String),
    Deleted,
    Released,
    /// It is no longer wanted, and stays until a person decides.
    Held,
    /// It is created only once its dependencies are ready.
    Withheld(i64),
    /// It is deleted only once its siblings have been applied, or its replacement is ready.
    PruneWaits,
    /// Its schema does not allow it.
    Refused,
}

/// Effects by the child's key, which is unique in a scenario even among nested composites.
pub(super) type Effects = BTreeMap<String, Effect>;

impl Default for Scenario {
    fn default() -> Self {
        Self {
            is_claim: false,
            spec: json!({"size": 1}),
            children: Vec::new(),
            edit: Edit::Create,
            effects: Vec::new(),
            deleted_in_order: Vec::new(),
            up_to_date: "ObserveMatched",
            error: None,
            published_size: None,
        }
    }
}

impl Scenario {
    /// All that a plan must foretell.
    pub(super) fn planned_effects(&self) -> Effects {
        self.effects.iter().map(|(key, effect)| ((*key).to_owned(), effect.clone())).collect()
    }

    /// What shows in the children before any provider has answered.
    pub(super) fn effects_at_once(&self) -> Effects {
        use self::Effect::{Held, PruneWaits, Refused, Withheld};
        let mut effects = self.planned_effects();
        effects.retain(|_, effect| !matches!(effect, Held | Withheld(_) | PruneWaits | Refused));
        effects
    }

    /// What shows in the children once the provider has made them all ready. After an error, what waits goes on waiting.
    pub(super) fn effects_in_the_end(&self) -> Effects {
        let mut effects = self.effects_at_once();
        if self.error.is_some() {
            return effects;
        }
        for (key, effect) in self.planned_effects() {
            match effect {
                Effect::Withheld(size) => effects.insert(key, Effect::Created(size)),
                Effect::PruneWaits => effects.insert(key, Effect::Deleted),
                _ => continue,
            };
        }
        effects
    }

    /// The status with which a provider calls a child ready for its spec.
    pub(super) fn ready_status(&self, key: &str, generation: Option<i64>) -> Value {
        let conditions = [("Ready", "Available"), ("Synced", "ReconcileSuccess")].map(|(r#type, reason)| {
            let condition = json!({"type": r#type, "status": "True", "reason": reason});
            match generation {
                Some(generation) => condition.with(json!({"observedGeneration": generation})),
                None => condition,
            }
        });
        let child = self.children.iter().find(|child| child.key == key);
        child.map_or(json!({}), |child| child.reported.clone()).with(json!({"conditions": conditions}))
    }
}

/// One resource of a Composition for function-patch-and-transform.
pub(super) struct Child {
    pub(super) key: &'static str,
    /// Its entry in the function's input. The base lacks a type and a namespace, which differ from test to test.
    pub(super) template: Value,
    /// Its own children, if it is a composite. Otherwise it is a [`widget`].
    pub(super) nested: Option<Vec<Child>>,
    /// What its provider reports besides conditions.
    reported: Value,
}

impl Child {
    fn new(key: &'static str, spec: Value) -> Self {
        let template = json!({"name": key, "base": {"spec": spec}, "patches": []});
        Self { key, template, nested: None, reported: json!({}) }
    }

    pub(super) fn widget(key: &'static str, size: i64) -> Self {
        Self::new(key, json!({"size": size}))
    }

    /// A widget that takes its size from a field of the composite.
    pub(super) fn sized_by(key: &'static str, path: &str) -> Self {
        Self::new(key, json!({})).patched(json!({"fromFieldPath": path, "toFieldPath": "spec.size"}))
    }

    /// A composite with these children. A scenario has one at most.
    pub(super) fn nested(key: &'static str, children: Vec<Self>) -> Self {
        Self { nested: Some(children), ..Self::new(key, json!({"size": 1})) }
    }

    pub(super) fn depends_on(self, key: &str) -> Self {
        self.annotated("plumbline.dev/depends-on", key)
    }

    pub(super) fn prune(self, policy: &str) -> Self {
        self.annotated("plumbline.dev/prune", policy)
    }

    pub(super) fn moved_from(self, key: &str) -> Self {
        self.annotated("plumbline.dev/moved-from", key)
    }

    /// Makes it the managed resource of something external.
    pub(super) fn manages(self, external_name: &str) -> Self {
        self.annotated("crossplane.io/external-name", external_name)
            .merged(json!({"base": {"spec": {"forProvider": {"region": "eu"}}}}))
    }

    /// Gives it status fields that its provider reports.
    pub(super) fn reports(self, status: Value) -> Self {
        Self { reported: status, ..self }
    }

    /// Copies one of its fields to the composite's `status.size`.
    pub(super) fn copies_to_status(self, path: &str) -> Self {
        self.patched(json!({"type": "ToCompositeFieldPath", "fromFieldPath": path, "toFieldPath": "status.size"}))
    }

    /// Makes its size a connection detail of the composite.
    pub(super) fn publishes_its_size(self) -> Self {
        let detail = json!({"name": "size", "type": "FromFieldPath", "fromFieldPath": "spec.size"});
        self.merged(json!({"connectionDetails": [detail]}))
    }

    /// Makes the function return a fatal result, by looking up the composite's name in a map that lacks it.
    pub(super) fn with_a_failing_patch(self) -> Self {
        let transform = json!({"type": "map", "map": {"another-name": 1}});
        self.patched(json!({"fromFieldPath": "metadata.name", "toFieldPath": "spec.size", "transforms": [transform]}))
    }

    fn annotated(self, name: &str, value: &str) -> Self {
        self.merged(json!({"base": {"metadata": {"annotations": {name: value}}}}))
    }

    fn merged(self, fields: Value) -> Self {
        Self { template: self.template.with(fields), ..self }
    }

    fn patched(mut self, patch: Value) -> Self {
        self.template["patches"].as_array_mut().unwrap().push(patch);
        self
    }
}
