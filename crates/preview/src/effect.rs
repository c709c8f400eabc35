//! What would happen to one object.

use plumb_api::names::{annotation, label};
use plumb_object::diff::{Change, between};
use plumb_object::redact::{Redactor, masked};
use plumb_object::{ObjectRef, json, merge_patch};
use serde::Serialize;
use serde_json::{Value, json};

use crate::dry_run::DryRun;
use crate::unknown::{UNKNOWN, is_unknown, normalise_unknowns};

pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// What would happen to an object, from what matters most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    /// It is deleted.
    Delete,
    /// It is no longer wanted, and stays until a person decides.
    Hold,
    /// It is no longer wanted, and stays as nobody's child.
    Release,
    /// The API server or the planner refuses it.
    Refuse,
    /// It is a composite that cannot be planned, most often because its pipeline fails.
    Fail,
    /// It gives cause for concern.
    Warn,
    /// It stays the same live object, under another key of its composite.
    Move,
    /// It is created.
    Create,
    /// It is changed.
    Update,
    /// Nothing: it is a composite that is paused or pinned, or an object to delete that does not exist.
    Skip,
}

/// What would happen to one object.
#[derive(Clone, Debug)]
pub(crate) struct Effect {
    pub(crate) action: Action,
    pub(crate) resource: ObjectRef,
    /// The composite or claim that the object belongs to.
    pub(crate) composite: Option<ObjectRef>,
    /// The object's key in its composite's pipeline. Those of composites that do not exist yet come before it.
    pub(crate) key: Option<String>,
    /// The key that a moved object has today.
    pub(crate) moved_from: Option<String>,
    pub(crate) changes: Vec<Change>,
    pub(crate) notes: Vec<String>,
    /// Whether it warns that more may change, or be deleted, than the plan lists.
    pub(crate) is_incomplete: bool,
}

impl Effect {
    pub(crate) fn new(action: Action, reference: &ObjectRef) -> Self {
        Self {
            action,
            resource: shown_ref(reference),
            composite: None,
            key: None,
            moved_from: None,
            changes: Vec::new(),
            notes: Vec::new(),
            is_incomplete: false,
        }
    }

    /// A warning that more may follow from an object than the plan lists.
    pub(crate) fn incomplete(reference: &ObjectRef, why: impl Into<String>) -> Self {
        Self { is_incomplete: true, ..Self::new(Action::Warn, reference) }.noting(why)
    }

    /// The creation or update that a write comes to, unless it changes nothing.
    pub(crate) fn of_write(manifest: &Value, stored: Option<&Value>, dry_run: &DryRun) -> Option<Self> {
        let (action, changes) = match stored {
            Some(stored) if std::ptr::eq(stored, &*dry_run.object) => return None,
            Some(stored) => (Action::Update, between(Some(&comparable(stored)), Some(&comparable(&dry_run.object)))),
            // What the server would add to a new object is noise. A Secret is masked while it still has its `kind`.
            None => (Action::Create, between(Some(&json!({})), Some(&content(&masked(manifest))))),
        };
        if action == Action::Update && changes.is_empty() {
            return None;
        }
        let mut effect = Self { changes, ..Self::new(action, &ObjectRef::to(manifest)) };
        if let Some(why) = dry_run.unchecked {
            effect.notes.push(format!("not checked by the API server: {why}"));
        }
        Some(effect)
    }

    pub(crate) fn noting(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Hides the copies of Secrets' values in its changes and notes.
    pub(crate) fn redact(&mut self, secrets: &Redactor) {
        for change in &mut self.changes {
            change.redact(secrets);
        }
        for note in &mut self.notes {
            *note = secrets.hidden_in(note);
        }
    }
}

/// A reference as a plan shows it: a name that is made from a placeholder reads as unknown.
pub(crate) fn shown_ref(reference: &ObjectRef) -> ObjectRef {
    let known = |text: &str| if is_unknown(text) { UNKNOWN.to_owned() } else { text.to_owned() };
    let namespace = reference.namespace.as_deref().map(known);
    ObjectRef::new(reference.r#type.clone(), namespace.as_deref(), &known(&reference.name))
}

/// An object without its status, and without what changes with every write.
fn comparable(object: &Value) -> Value {
    let noise = json!({"status": null, "metadata": {
        "managedFields": null, "resourceVersion": null, "generation": null, "uid": null, "creationTimestamp": null,
        "annotations": {
            annotation::CHANGED_AT: null, annotation::LAST_CHANGE: null, annotation::RESOLVED_LISTS: null,
            annotation::NESTING: null, LAST_APPLIED: null,
        },
    }});
    without(object.clone(), &noise)
}

/// A manifest without the marks that every child has.
fn content(manifest: &Value) -> Value {
    let marks = json!({"apiVersion": null, "kind": null, "metadata": {
        "name": null, "generateName": null, "namespace": null, "ownerReferences": null,
        "annotations": {annotation::RESOURCE_NAME: null, annotation::COMPOSED_BY: null},
        "labels": {label::COMPOSITE: null, label::CLAIM_NAME: null, label::CLAIM_NAMESPACE: null},
    }});
    without(comparable(manifest), &marks)
}

/// An object without the fields that are null in `nulls`, and without the metadata that this leaves empty.
fn without(mut object: Value, nulls: &Value) -> Value {
    let is_empty_map = |value: &Value| value.as_object().is_some_and(serde_json::Map::is_empty);
    merge_patch::apply(&mut object, nulls);
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|_, value| !is_empty_map(value));
    }
    if is_empty_map(&object["metadata"]) {
        json::remove(&mut object, &["metadata"]);
    }
    normalise_unknowns(&mut object);
    object
}
