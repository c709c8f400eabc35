//! A composite resource, and the fields of it that Plumbline keeps.

use plumb_api::names::{annotation, finalizer, label, manager};
use plumb_api::xrd::{Scope, Xrd};
use plumb_function::Document;
use plumb_object::Metadata;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::PruneDefaults;
use crate::manifest::{add_finalizer, annotation_of, finalizers, remove_finalizer};
use crate::reference::{as_controller, controller_of, other_controller};
use crate::selection::{Labels, Selection};
use plumb_object::ObjectRef;

/// What an XRD lays down for its composites.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rules {
    /// Where they live, and where their machinery fields do.
    pub scope: Scope,
    /// Whether `Ready` waits for children to catch up.
    pub catch_up: bool,
    /// The only keys that their connection Secrets get. If empty, all.
    pub connection_secret_keys: Vec<String>,
    /// Whether `status.observedGeneration` is their functions' to write.
    pub declares_observed_generation: bool,
    /// What becomes of children that are no longer wanted, unless they say themselves.
    pub prune_defaults: PruneDefaults,
    /// The revision selector of those that are created without one.
    pub default_revision_labels: Option<Labels>,
    /// Where the composite and its children come from.
    pub mode: Mode,
}

/// Where objects come from. These are the only ways in which the engine treats its backends differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// A cluster, whether it is changed or only asked for dry runs.
    Cluster,
    /// Files, in a test. Nothing there is half restored from a backup, and nothing removes finished Jobs.
    Test,
    /// Files, for one run that is only shown. Beyond what holds for a test, two keys may name one object, as
    /// `crossplane render` allows, and a child that names no owner counts as the composite's.
    Render,
}

impl Rules {
    /// The rules of an XRD that says nothing but its scope.
    pub const fn new(scope: Scope) -> Self {
        Self {
            scope,
            catch_up: true,
            connection_secret_keys: Vec::new(),
            declares_observed_generation: false,
            prune_defaults: PruneDefaults::NONE,
            default_revision_labels: None,
            mode: Mode::Cluster,
        }
    }

    /// With what a Composition, or a revision of it, adds.
    #[must_use]
    pub fn under(mut self, composition: &Metadata) -> Self {
        self.prune_defaults.overlay("the Composition", &composition.annotations);
        self
    }
}

impl From<&Xrd> for Rules {
    fn from(xrd: &Xrd) -> Self {
        let mut prune_defaults = PruneDefaults::NONE;
        prune_defaults.overlay("the XRD", &xrd.metadata.annotations);
        Self {
            prune_defaults,
            scope: xrd.scope(),
            catch_up: xrd.metadata.annotations.get(annotation::CATCH_UP).is_none_or(|value| value != "false"),
            connection_secret_keys: xrd.spec.connection_secret_keys.clone(),
            declares_observed_generation: xrd.declares_observed_generation(),
            default_revision_labels: xrd
                .spec
                .default_composition_revision_selector
                .as_ref()
                .map(|it| it.match_labels.clone()),
            mode: Mode::Cluster,
        }
    }
}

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
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// The name of the composite at the root of its tree.
    pub fn root_name(&self) -> &str {
        self.label(label::COMPOSITE).unwrap_or_else(|| self.name())
    }

    /// Its namespace, to which its children are confined.
    pub fn namespace(&self) -> Option<&str> {
        self.object["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
    }

    /// Its UID.
    pub fn uid(&self) -> &str {
        self.object["metadata"]["uid"].as_str().unwrap_or_default()
    }

    /// Its generation.
    pub fn generation(&self) -> i64 {
        self.object["metadata"]["generation"].as_i64().unwrap_or_default()
    }

    /// Whether it has a deletion timestamp.
    pub fn is_deleting(&self) -> bool {
        self.object["metadata"]["deletionTimestamp"].is_string()
    }

    /// Whether it has promised to take its children down in order.
    pub fn has_ordered_teardown(&self) -> bool {
        self.has_finalizer(finalizer::ORDERED_TEARDOWN)
    }

    /// Whether it is a child that others depend on. What they depend on is then everything beneath it.
    pub fn has_depended_on_finalizer(&self) -> bool {
        self.has_finalizer(finalizer::DEPENDED_ON)
    }

    /// The field manager that applies its children.
    pub fn child_manager(&self) -> String {
        let r#type = ObjectRef::to(&self.object).r#type;
        let hash = Sha256::digest([self.name(), &r#type.kind, ".", r#type.group()].concat());
        format!("{}/{}", manager::COMPOSED_PREFIX, hex::encode(hash))
    }

    /// The children that it has recorded.
    pub fn references(&self) -> Vec<ObjectRef> {
        let entries = self.crossplane_spec()["resourceRefs"].as_array().into_iter().flatten();
        entries.map(|entry| self.read_entry(entry)).filter(|reference| !reference.name.is_empty()).collect()
    }

    /// Users can edit references, which must not lead a namespaced composite out of its namespace.
    pub(crate) fn read_entry(&self, entry: &Value) -> ObjectRef {
        let reference = ObjectRef::from_entry(entry);
        match self.namespace() {
            Some(namespace) => ObjectRef { namespace: Some(namespace.to_owned()), ..reference },
            None => reference,
        }
    }

    /// Describes the other object that controls this one, if there is any.
    pub fn other_controller_of(&self, object: &Value) -> Option<String> {
        if controller_of(object).is_some() {
            return other_controller(object, self.uid());
        }
        let rival =
            annotation_of(object, annotation::COMPOSED_BY).filter(|named| *named != self.composed_by_value())?;
        Some(format!("{rival}, according to its annotation {}", annotation::COMPOSED_BY))
    }

    /// With the finalizer that must be saved before any child is created.
    #[must_use]
    pub fn with_finalizer(mut self) -> Self {
        if !self.has_finalizer(finalizer::COMPOSITE) {
            add_finalizer(self.object.make_mut(), finalizer::COMPOSITE);
        }
        self
    }

    /// With or without the finalizer that promises an ordered teardown. It tells a deleted composite that must wait
    /// from one that need not, even when its children cannot be read.
    #[must_use]
    pub fn with_ordered_teardown(mut self, ordered: bool) -> Self {
        match (self.has_ordered_teardown(), ordered) {
            (false, true) => add_finalizer(self.object.make_mut(), finalizer::ORDERED_TEARDOWN),
            (true, false) => remove_finalizer(self.object.make_mut(), finalizer::ORDERED_TEARDOWN),
            _ => {}
        }
        self
    }

    /// With its label, its choice of Composition, and what follows from that.
    #[must_use]
    pub fn with_selection(mut self, selection: &Selection) -> Self {
        if self.label(label::COMPOSITE).is_none() {
            self.set(&["metadata", "labels", label::COMPOSITE], self.name().into());
        }
        if let Some(composition) = &selection.composition {
            self.set_crossplane_spec(&["compositionRef", "name"], composition.as_str().into());
        }
        self.set_crossplane_spec(&["compositionRevisionRef", "name"], selection.revision.as_str().into());
        if let Some(labels) = &selection.default_revision_labels {
            self.set_crossplane_spec(&["compositionRevisionSelector", "matchLabels"], json!(labels));
        }
        if let Some(namespace) = &selection.secret_namespace
            && self.rules.scope == Scope::LegacyCluster
            && self.crossplane_spec()["writeConnectionSecretToRef"].is_null()
        {
            self.set_crossplane_spec(
                &["writeConnectionSecretToRef"],
                json!({"name": self.uid(), "namespace": namespace}),
            );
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
    pub fn with_more_references(self, more: &[ObjectRef]) -> Self {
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
    pub fn patch_from(&self, stored: &Self) -> Option<Value> {
        additions(&stored.object, &self.object)
    }

    pub(crate) fn label(&self, name: &str) -> Option<&str> {
        self.object["metadata"]["labels"][name].as_str().filter(|value| !value.is_empty())
    }

    /// Whether an object names it as its controller.
    pub fn controls(&self, object: &Value) -> bool {
        match controller_of(object) {
            Some(controller) => controller["uid"] == self.uid(),
            None => match annotation_of(object, annotation::COMPOSED_BY) {
                Some(named) => named == self.composed_by_value(),
                None => self.rules.mode == Mode::Render,
            },
        }
    }

    /// How a child without an owner reference names it. Unlike a UID, this survives a restore from backup.
    pub(crate) fn composed_by_value(&self) -> String {
        let ObjectRef { r#type, namespace, name } = ObjectRef::to(&self.object);
        let namespace = namespace.map(|namespace| namespace + "/").unwrap_or_default();
        format!("{}.{}/{namespace}{name}", r#type.kind, r#type.group())
    }

    pub(crate) fn has_finalizer(&self, name: &str) -> bool {
        finalizers(&self.object).any(|present| present == name)
    }

    pub(crate) fn owner_reference(&self) -> Value {
        as_controller(&self.object)
    }

    pub(crate) fn crossplane_spec(&self) -> &Value {
        self.crossplane_spec_path().iter().fold(&self.object, |value, field| &value[field])
    }

    pub(crate) fn crossplane_spec_path(&self) -> &'static [&'static str] {
        if self.rules.scope == Scope::LegacyCluster { &["spec"] } else { &["spec", "crossplane"] }
    }

    pub(crate) fn set_crossplane_spec(&mut self, path: &[&str], value: Value) {
        self.set(&[self.crossplane_spec_path(), path].concat(), value);
    }

    pub(crate) fn set(&mut self, path: &[&str], value: Value) {
        if *path.iter().fold(&*self.object, |value, field| &value[field]) != value {
            set(self.object.make_mut(), path, value);
        }
    }
}

/// Sets a field, making objects of whatever is in the way.
pub(crate) fn set(object: &mut Value, path: &[&str], value: Value) {
    *path.iter().fold(object, |parent, field| {
        if !parent.is_object() {
            *parent = Map::new().into();
        }
        &mut parent[field]
    }) = value;
}

/// The merge patch that adds or replaces what `new` has and `old` lacks.
pub(crate) fn additions(old: &Value, new: &Value) -> Option<Value> {
    match (old, new) {
        _ if std::ptr::eq(old, new) || old == new => None,
        (Value::Object(_), Value::Object(fields)) => {
            Some(fields.iter().filter_map(|(name, field)| Some((name, additions(&old[name], field)?))).collect())
        }
        _ => Some(new.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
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
    fn a_legacy_composite_keeps_its_machinery_in_spec_and_gets_a_secret_name() {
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
