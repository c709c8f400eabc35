//! A composite resource, and the fields of it that Plumbline keeps.

pub(crate) mod connection;
pub(crate) mod record;
pub(crate) mod restore;
pub(crate) mod rules;

use plumb_api::names::{RECORD, annotation, finalizer, label, manager};
use plumb_api::xrd::Scope;
use plumb_function::Document;
use plumb_object::json::{items, set};
use plumb_object::{ObjectExt, ObjectRef};
use serde_json::Value;
use sha2::{Digest, Sha256};

use self::rules::{Mode, Rules};
use crate::metadata::{add_finalizer, remove_finalizer};
use crate::owner::{as_controller, has_uid, other_controller};
use crate::patch::additions;

/// One version of a composite. It is cheap to clone, and copied only by an edit that changes it.
#[derive(Clone, Debug)]
pub struct Composite<'a> {
    /// The object.
    pub object: Document,
    /// Its XRD's rules.
    pub rules: &'a Rules,
}

impl<'a> Composite<'a> {
    /// Views an object as a composite.
    pub fn new(object: impl Into<Document>, rules: &'a Rules) -> Self {
        Self { object: object.into(), rules }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.object.name()
    }

    /// The name of the composite at the root of its tree.
    pub(crate) fn root_name(&self) -> &str {
        self.label(label::COMPOSITE).unwrap_or_else(|| self.name())
    }

    /// Its namespace, to which its children are confined.
    pub fn namespace(&self) -> Option<&str> {
        self.object.namespace()
    }

    /// Its UID.
    pub fn uid(&self) -> &str {
        self.object.uid()
    }

    /// Its generation.
    pub fn generation(&self) -> i64 {
        self.object.generation().unwrap_or_default()
    }

    /// Whether it has a deletion timestamp.
    pub fn is_deleting(&self) -> bool {
        self.object.is_deleting()
    }

    /// Whether it has the finalizer that makes it delete its children in dependency order.
    pub(crate) fn has_ordered_teardown(&self) -> bool {
        self.has_finalizer(finalizer::ORDERED_TEARDOWN)
    }

    /// Whether it is itself a child that siblings depend on. All of its own children must then stay until its parent
    /// removes the finalizer.
    pub(crate) fn has_depended_on_finalizer(&self) -> bool {
        self.has_finalizer(finalizer::DEPENDED_ON)
    }

    /// The field manager that applies its children.
    pub fn child_manager(&self) -> String {
        let r#type = self.object.type_ref();
        let hash = Sha256::digest([self.name(), &r#type.kind, ".", r#type.group()].concat());
        format!("{}/{}", manager::COMPOSED_PREFIX, hex::encode(hash))
    }

    /// The children that it has recorded.
    pub fn references(&self) -> Vec<ObjectRef> {
        let entries = items(&self.crossplane_spec()["resourceRefs"]).iter();
        entries.map(|entry| self.read_entry(entry)).filter(|reference| !reference.name.is_empty()).collect()
    }

    /// Reads an entry of `resourceRefs`. Users can edit those, which must not lead a namespaced composite out of its
    /// namespace.
    pub(crate) fn read_entry(&self, entry: &Value) -> ObjectRef {
        let reference = ObjectRef::from_entry(entry);
        match self.namespace() {
            Some(namespace) => ObjectRef { namespace: Some(namespace.to_owned()), ..reference },
            None => reference,
        }
    }

    /// The claim that it is bound to. Only legacy composites have one.
    pub fn claim(&self) -> Option<ObjectRef> {
        claim_of(&self.object).filter(|_| self.rules.scope == Scope::LegacyCluster)
    }

    /// Whether the deletion of a namespace leads to its own.
    pub(crate) fn is_deleted_with_namespace(&self, namespace: &str) -> bool {
        [self.namespace(), self.label(label::CLAIM_NAMESPACE)].contains(&Some(namespace))
    }

    /// Describes the other object that controls this one, if there is any.
    pub fn other_controller_of(&self, object: &Value) -> Option<String> {
        if object.controller().is_some() {
            return other_controller(object, self.uid());
        }
        let other = object.annotation(annotation::COMPOSED_BY).filter(|named| *named != self.composed_by_value())?;
        Some(format!("{other}, according to its annotation {}", annotation::COMPOSED_BY))
    }

    /// With the finalizer that must be saved before any child is created.
    #[must_use]
    pub(crate) fn with_finalizer(mut self) -> Self {
        if !self.has_finalizer(finalizer::COMPOSITE) {
            add_finalizer(self.object.make_mut(), finalizer::COMPOSITE);
        }
        self
    }

    /// With or without the finalizer that promises an ordered teardown. It tells a deleted composite that must wait
    /// from one that need not, even when its children cannot be read.
    #[must_use]
    pub(crate) fn with_ordered_teardown(mut self, ordered: bool) -> Self {
        match (self.has_ordered_teardown(), ordered) {
            (false, true) => add_finalizer(self.object.make_mut(), finalizer::ORDERED_TEARDOWN),
            (true, false) => remove_finalizer(self.object.make_mut(), finalizer::ORDERED_TEARDOWN),
            _ => {}
        }
        self
    }

    /// With these children recorded, in this order.
    #[must_use]
    pub fn with_references(mut self, references: &[&ObjectRef]) -> Self {
        if !references.is_empty() || !self.crossplane_spec()["resourceRefs"].is_null() {
            let entries = references.iter().map(|reference| reference.to_entry(self.namespace().is_none())).collect();
            self.set_crossplane_spec(&["resourceRefs"], entries);
        }
        self
    }

    /// With these children recorded besides the others.
    #[must_use]
    pub(crate) fn with_more_references(self, more: &[ObjectRef]) -> Self {
        if more.is_empty() {
            return self;
        }
        let mut references = self.references();
        references.retain(|known| !more.iter().any(|new| new.is_same_as(known)));
        self.with_references(&Vec::from_iter(references.iter().chain(more)))
    }

    /// With another status.
    #[must_use]
    pub fn with_status(mut self, status: Value) -> Self {
        self.set(&["status"], status);
        self
    }

    /// The merge patch that makes `stored` into this, if they differ. Edits only ever add or replace.
    pub(crate) fn patch_from(&self, stored: &Self) -> Option<Value> {
        additions(&stored.object, &self.object)
    }

    /// The value of a label, unless that is empty.
    pub(crate) fn label(&self, name: &str) -> Option<&str> {
        self.object.label(name).filter(|value| !value.is_empty())
    }

    /// Whether an object names it as its controller.
    pub(crate) fn controls(&self, object: &Value) -> bool {
        if let Some(controller) = object.controller() {
            return has_uid(&controller, self.uid());
        }
        match object.annotation(annotation::COMPOSED_BY) {
            Some(named) => named == self.composed_by_value(),
            None => self.rules.mode == Mode::Render,
        }
    }

    /// The value of `plumbline.dev/composed-by`, by which a child without an owner reference names it. Unlike a UID,
    /// this survives a restore from backup.
    pub(crate) fn composed_by_value(&self) -> String {
        let ObjectRef { r#type, namespace, name } = ObjectRef::to(&self.object);
        let namespace = namespace.map(|namespace| namespace + "/").unwrap_or_default();
        format!("{}.{}/{namespace}{name}", r#type.kind, r#type.group())
    }

    pub(crate) fn has_finalizer(&self, name: &str) -> bool {
        self.object.has_finalizer(name)
    }

    pub(crate) fn owner_reference(&self) -> Value {
        as_controller(&self.object)
    }

    /// The object that holds `compositionRef`, `resourceRefs` and their like: `spec.crossplane`, or a legacy `spec`.
    pub(crate) fn crossplane_spec(&self) -> &Value {
        self.field(self.crossplane_spec_path())
    }

    pub(crate) fn crossplane_spec_path(&self) -> &'static [&'static str] {
        if self.rules.scope == Scope::LegacyCluster { &["spec"] } else { &["spec", "crossplane"] }
    }

    pub(crate) fn set_crossplane_spec(&mut self, path: &[&str], value: Value) {
        self.set(&[self.crossplane_spec_path(), path].concat(), value);
    }

    /// Sets a field. The shared object is copied only if that changes it.
    pub(crate) fn set(&mut self, path: &[&str], value: Value) {
        if *self.field(path) != value {
            set(self.object.make_mut(), path, value);
        }
    }

    fn field(&self, path: &[&str]) -> &Value {
        let mut value = &*self.object;
        for name in path {
            value = &value[name];
        }
        value
    }
}

/// The claim that a legacy composite is bound to.
pub(crate) fn claim_of(composite: &Value) -> Option<ObjectRef> {
    let mut entry = &composite["spec"]["claimRef"];
    // One that has just been replaced is still bound.
    if entry.is_null() && !composite.has_finalizer(finalizer::COMPOSITE) {
        entry = &composite["status"][RECORD]["claimRef"];
    }
    entry.is_object().then(|| ObjectRef::from_entry(entry))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::selection::Selection;
    use crate::testing::{NAMESPACED, app};

    fn selection() -> Selection {
        let composition = Some("c".into());
        Selection {
            composition,
            revision: "c-1".into(),
            default_revision_labels: None,
            secret_namespace: Some("s".into()),
        }
    }

    #[test]
    fn all_the_bookkeeping_is_one_patch_and_then_none() {
        let stored =
            Composite::new(json!({"metadata": {"name": "app", "namespace": "team"}, "spec": {"size": 1}}), &NAMESPACED);
        let child =
            ObjectRef::to(&json!({"apiVersion": "v1", "kind": "Part", "metadata": {"name": "p", "namespace": "team"}}));
        let keep = |composite: &Composite<'static>| {
            composite.clone().with_finalizer().with_selection(&selection()).with_references(&[&child])
        };
        let patch = json!({
            "metadata": {"finalizers": ["composite.apiextensions.crossplane.io"], "labels": {"crossplane.io/composite": "app"}},
            "spec": {"crossplane": {
                "compositionRef": {"name": "c"},
                "compositionRevisionRef": {"name": "c-1"},
                "resourceRefs": [{"apiVersion": "v1", "kind": "Part", "name": "p"}],
            }},
        });
        assert_eq!(keep(&stored).patch_from(&stored), Some(patch));
        assert_eq!(keep(&keep(&stored)).patch_from(&keep(&stored)), None);
    }

    #[test]
    fn a_legacy_composite_keeps_its_crossplane_fields_in_spec_and_gets_a_secret_name() {
        let rules = Rules::new(Scope::LegacyCluster);
        let selected = Composite::new(json!({"metadata": {"uid": "u"}}), &rules).with_selection(&selection());
        assert_eq!(selected.object["spec"]["compositionRef"]["name"], "c");
        assert_eq!(selected.object["spec"]["writeConnectionSecretToRef"], json!({"name": "u", "namespace": "s"}));
    }

    #[test]
    fn an_edited_reference_cannot_lead_out_of_the_namespace() {
        let mut composite = app();
        composite.set_crossplane_spec(
            &["resourceRefs"],
            json!([{"kind": "Secret", "name": "a", "namespace": "kube-system"}]),
        );
        assert_eq!(composite.references()[0].namespace.as_deref(), Some("team"));
    }
}
