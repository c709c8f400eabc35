//! What a plan consists of: effects on single objects, with those that are alike in groups.

use std::collections::{BTreeMap, HashSet};

use plumb_api::names::{annotation, label};
use plumb_object::ObjectRef;
use plumb_object::diff::{Change, between};
use plumb_object::merge_patch;
use plumb_object::redact::Redactor;
use plumb_object::redact::masked;
use serde::Serialize;
use serde_json::{Value, json};

use crate::trial::Trial;
use crate::unknown::{UNKNOWN, is_unknown, tidy};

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
    /// It is created.
    Create,
    /// It is changed.
    Update,
    /// It is a composite that the files would reach, were it not paused or pinned.
    Skip,
}

#[derive(Clone, Debug)]
pub(crate) struct Effect {
    pub(crate) action: Action,
    pub(crate) member: Member,
    /// The object's key in its composite's pipeline. Those of composites that do not exist yet come before it.
    pub(crate) key: Option<String>,
    pub(crate) changes: Vec<Change>,
    pub(crate) notes: Vec<String>,
}

/// One object, and whose it is.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Member {
    pub(crate) resource: ObjectRef,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) composite: Option<ObjectRef>,
}

impl Effect {
    pub(crate) fn new(action: Action, reference: &ObjectRef) -> Self {
        let member = Member { resource: address(reference), composite: None };
        Self { action, member, key: None, changes: Vec::new(), notes: Vec::new() }
    }

    /// The creation or update that a write comes to, unless it changes nothing.
    pub(crate) fn of_write(manifest: &Value, stored: Option<&Value>, trial: &Trial) -> Option<Self> {
        let (action, changes) = match stored {
            Some(stored) if std::ptr::eq(stored, &*trial.object) => return None,
            Some(stored) => (Action::Update, between(Some(&comparable(stored)), Some(&comparable(&trial.object)))),
            // What the server would add to a new object is noise. A Secret is masked while it still has its `kind`.
            None => (Action::Create, between(Some(&json!({})), Some(&content(&masked(manifest))))),
        };
        let notes = Vec::from_iter(trial.unchecked.map(|why| format!("not checked by the API server: {why}")));
        let effect = Self { changes, notes, ..Self::new(action, &ObjectRef::to(manifest)) };
        Some(effect).filter(|effect| action == Action::Create || !effect.changes.is_empty())
    }

    pub(crate) fn noting(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Equal for effects that differ only in whom they happen to.
    fn likeness(&self) -> Likeness {
        let Member { resource, composite } = &self.member;
        let nameless = |note: &String| note.replace(&resource.name, "");
        let words = self.changes.iter().map(Change::to_string).chain(self.notes.iter().map(nameless)).collect();
        let composite = composite.as_ref().map(|composite| composite.r#type.to_string());
        (self.action, composite, self.key.clone(), resource.r#type.to_string(), words)
    }
}

type Likeness = (Action, Option<String>, Option<String>, String, Vec<String>);

pub(crate) fn address(reference: &ObjectRef) -> ObjectRef {
    let known = |text: &str| if is_unknown(text) { UNKNOWN.to_owned() } else { text.to_owned() };
    let namespace = reference.namespace.as_deref().map(known);
    ObjectRef::new(reference.r#type.clone(), namespace.as_deref(), &known(&reference.name))
}

/// An object without its status, and without what changes with every write.
fn comparable(object: &Value) -> Value {
    let noise = json!({"status": null, "metadata": {
        "managedFields": null, "resourceVersion": null, "generation": null, "uid": null, "creationTimestamp": null,
        "annotations": {annotation::CHANGED_AT: null, LAST_APPLIED: null},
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

fn without(mut object: Value, nulls: &Value) -> Value {
    let is_filled = |_: &String, value: &mut Value| value.as_object().is_none_or(|fields| !fields.is_empty());
    merge_patch::apply(&mut object, nulls);
    object["metadata"].as_object_mut().into_iter().for_each(|metadata| metadata.retain(is_filled));
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|name, value| name != "metadata" || is_filled(name, value));
    }
    tidy(&mut object);
    object
}

/// One effect that one or more objects have in common.
#[derive(Debug)]
pub struct Group {
    /// The first one's.
    pub(crate) effect: Effect,
    pub(crate) members: Vec<Member>,
}

/// All that would follow from applying some files.
#[derive(Debug)]
pub struct Preview {
    pub(crate) groups: Vec<Group>,
    /// How many composites and claims were planned, not counting those that they led to.
    pub(crate) planned: usize,
}

impl Preview {
    pub(crate) fn of(effects: Vec<Effect>, planned: usize, secrets: &Redactor) -> Self {
        let mut groups: BTreeMap<Likeness, Group> = BTreeMap::new();
        for mut effect in effects {
            effect.changes.iter_mut().for_each(|change| change.redact(secrets));
            effect.notes.iter_mut().for_each(|note| *note = secrets.hidden_in(note));
            let member = effect.member.clone();
            groups.entry(effect.likeness()).or_insert(Group { effect, members: Vec::new() }).members.push(member);
        }
        Self { groups: groups.into_values().collect(), planned }
    }

    /// How many objects something would happen to.
    pub fn count(&self, action: Action) -> usize {
        self.groups.iter().filter(|group| group.effect.action == action).map(|group| group.members.len()).sum()
    }

    /// Whether something is refused, or cannot be planned.
    pub fn has_errors(&self) -> bool {
        self.count(Action::Refuse) + self.count(Action::Fail) > 0
    }

    /// Whether any object would be written, or wait to be.
    pub fn has_changes(&self) -> bool {
        use Action::{Create, Delete, Hold, Release, Update};
        [Create, Delete, Hold, Release, Update].into_iter().any(|action| self.count(action) > 0)
    }

    /// How many composites and claims have a child that something happens to.
    pub(crate) fn touched(&self) -> usize {
        let members = self.groups.iter().flat_map(|group| &group.members);
        members.filter_map(|member| member.composite.as_ref().map(ObjectRef::identity)).collect::<HashSet<_>>().len()
    }
}
