//! Objects in memory, with as much of a server's behaviour as the planner relies on: generations, applies that take
//! back what they no longer state, finalizers, and the collection of what has lost its owner.

use std::collections::{HashMap, HashSet};

use plumb_engine::Cascade;
use plumb_function::Document;
use plumb_object::fieldpath::Segment;
use plumb_object::json::{fields, items, text};
use plumb_object::{ObjectExt, ObjectRef, TypeRef, merge_patch};
use plumb_schema::{Schemas, Violation, apply_defaults};
use serde_json::{Value, json};

use super::Store;
use crate::identity::{NOW, uid_of};

const FOREGROUND: &str = "foregroundDeletion";

#[derive(Default)]
pub(crate) struct Objects {
    store: Store,
    /// The last apply to each object, by its UID.
    applied: HashMap<String, Value>,
    /// The UID of each object that has gone, with the round that it went in.
    deletions: Vec<(String, usize)>,
    /// The UIDs of all that has ever gone and not come back. An owner that was never here may exist elsewhere.
    gone: HashSet<String>,
    writes: usize,
    round: usize,
}

impl Objects {
    pub(crate) fn holding(objects: impl Iterator<Item = Value>) -> Self {
        let mut held = Self::default();
        for object in objects {
            held.put(object);
        }
        held
    }

    /// Objects exactly as they are given, for a run that only reads them.
    pub(crate) fn as_given(store: Store) -> Self {
        Self { store, ..Self::default() }
    }

    pub(crate) fn store(&self) -> &Store {
        &self.store
    }

    pub(crate) fn get(&self, reference: &ObjectRef) -> Option<&Document> {
        self.store.find(reference)
    }

    pub(crate) fn references(&self, wanted: impl Fn(&TypeRef) -> bool) -> Vec<ObjectRef> {
        self.store.all().map(|object| ObjectRef::to(object)).filter(|reference| wanted(&reference.r#type)).collect()
    }

    pub(crate) fn writes(&self) -> usize {
        self.writes
    }

    /// Counts a new round. Returns the number of writes so far.
    pub(crate) fn begin_round(&mut self) -> usize {
        self.round += 1;
        self.writes
    }

    pub(crate) fn deletions(&self) -> &[(String, usize)] {
        &self.deletions
    }

    pub(crate) fn clear_deletions(&mut self) {
        self.deletions.clear();
    }

    /// What an object would be after an apply. Lists are replaced whole, except that others' finalizers stay.
    pub(crate) fn after_apply(&self, manifest: &Value) -> Value {
        let mut object = self.get(&ObjectRef::to(manifest)).map_or_else(|| json!({}), |live| Value::clone(live));
        let earlier = self.applied.get(object.uid()).unwrap_or(&Value::Null);
        let is_kept = |name: &&Value| !finalizers(earlier).contains(name) || finalizers(manifest).contains(name);
        let added = finalizers(manifest).iter().filter(|name| !finalizers(&object).contains(name));
        let merged: Vec<Value> = finalizers(&object).iter().filter(is_kept).chain(added).cloned().collect();
        remove_unstated(&mut object, earlier, manifest);
        merge_patch::apply(&mut object, manifest);
        if !merged.is_empty() {
            merge_patch::apply(&mut object, &json!({"metadata": {"finalizers": merged}}));
        }
        object
    }

    /// Applies an object, unless its schema refuses it. Returns where it is kept.
    pub(crate) fn apply(&mut self, mut manifest: Value, schemas: &Schemas) -> Result<ObjectRef, Vec<Violation>> {
        match schemas.facts(&manifest.type_ref()).namespaced {
            Some(true) if manifest.namespace().is_none() => manifest.set_metadata("namespace", "default"),
            Some(false) => {
                manifest.remove_metadata("namespace");
            }
            _ => {}
        }
        // The status is a subresource, which an apply does not reach.
        plumb_object::json::remove(&mut manifest, &["status"]);
        let reference = ObjectRef::to(&manifest);
        self.put(self.admit(self.after_apply(&manifest), schemas)?);
        if let Some(live) = self.get(&reference) {
            self.applied.insert(uid_of(live), manifest);
        }
        Ok(reference)
    }

    /// An object as it would be stored, unless its schema refuses it.
    pub(crate) fn admit(&self, mut object: Value, schemas: &Schemas) -> Result<Value, Vec<Violation>> {
        let old = self.get(&ObjectRef::to(&object)).map(|old| &**old);
        let mut violations = schemas.admit(&mut object, old);
        // A status that stays as it is has been admitted before, or was given by a test.
        let keeps_status = old.is_some_and(|old| old["status"] == object["status"]);
        let status = Segment::Field("status".into());
        let is_ignored = |violation: &Violation| keeps_status && violation.path.segments().first() == Some(&status);
        violations.retain(|violation| violation.is_error() && !is_ignored(violation));
        if violations.is_empty() { Ok(object) } else { Err(violations) }
    }

    /// Stores an object unless it is unchanged. One that is being deleted goes with its last finalizer.
    pub(crate) fn put(&mut self, mut object: Value) {
        let reference = ObjectRef::to(&object);
        let old = self.get(&reference).cloned();
        let assigned = match &old {
            Some(old) => {
                let mut generation = old.generation().unwrap_or(1);
                if !spec_fields(old).eq(spec_fields(&object)) {
                    generation = generation.saturating_add(1);
                }
                json!({"uid": uid_of(old), "generation": generation})
            }
            None => json!({"uid": uid_of(&object), "generation": 1, "creationTimestamp": NOW}),
        };
        merge_patch::apply(&mut object, &json!({"metadata": assigned}));
        if old.as_deref() == Some(&object) {
            return;
        }
        self.writes += 1;
        if let Some(old) = old {
            self.store.remove(&ObjectRef::to(&old));
        }
        if object.is_deleting() && finalizers(&object).is_empty() {
            self.applied.remove(&uid_of(&object));
            self.deletions.push((uid_of(&object), self.round));
            self.gone.insert(uid_of(&object));
        } else {
            self.gone.remove(&uid_of(&object));
            self.store.put(object);
        }
    }

    pub(crate) fn patch(&mut self, reference: &ObjectRef, patch: &Value) {
        if let Some(mut object) = self.get(reference).map(|live| Value::clone(live)) {
            merge_patch::apply(&mut object, patch);
            self.put(object);
        }
    }

    pub(crate) fn delete(&mut self, reference: &ObjectRef, cascade: Cascade) {
        let Some(live) = self.get(reference).filter(|live| !live.is_deleting()) else { return };
        let mut finalizers = finalizers(live).to_vec();
        if cascade == Cascade::Foreground {
            finalizers.push(FOREGROUND.into());
        }
        self.patch(reference, &json!({"metadata": {"deletionTimestamp": NOW, "finalizers": finalizers}}));
    }

    fn remove_finalizers(&mut self, reference: &ObjectRef, names: &[&str]) {
        let Some(live) = self.get(reference) else { return };
        let others: Value = finalizers(live).iter().filter(|name| !names.contains(&text(name))).cloned().collect();
        self.patch(reference, &json!({"metadata": {"finalizers": others}}));
    }

    /// One step of Kubernetes' garbage collector.
    pub(crate) fn collect_garbage(&mut self) {
        let all: Vec<Document> = self.store.all().cloned().collect();
        let waiting: HashSet<&str> =
            all.iter().filter(|object| object.has_finalizer(FOREGROUND)).map(|object| object.uid()).collect();
        let gone = self.gone.clone();
        let owning: HashSet<&str> = all.iter().flat_map(|object| owner_uids(object)).collect();

        for object in &all {
            let reference = ObjectRef::to(object);
            let uid = object.uid();
            let is_gone_or_waiting = |owner: &str| gone.contains(owner) || waiting.contains(owner);
            if waiting.contains(uid) && !owning.contains(uid) {
                self.remove_finalizers(&reference, &[FOREGROUND]);
            } else if owner_uids(object).next().is_some() && owner_uids(object).all(is_gone_or_waiting) {
                let in_foreground = owning.contains(uid) && owner_uids(object).any(|owner| waiting.contains(owner));
                self.delete(&reference, if in_foreground { Cascade::Foreground } else { Cascade::Background });
            }
        }
    }
}

/// Removes the fields that an earlier apply stated and this one does not.
fn remove_unstated(object: &mut Value, earlier: &Value, manifest: &Value) {
    let Value::Object(present) = object else { return };
    for (name, stated) in fields(earlier) {
        let (Some(field), restated) = (present.get_mut(name), &manifest[name]) else { continue };
        remove_unstated(field, stated, restated);
        if restated.is_null() && field.as_object().is_none_or(|rest| rest.is_empty()) {
            present.remove(name);
        }
    }
}

/// The fields whose change makes a new generation.
fn spec_fields(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    fields(object).filter(|(name, _)| !matches!(name.as_str(), "apiVersion" | "metadata" | "status"))
}

/// An object with the defaults of its schema.
pub(super) fn with_defaults(mut object: Value, schemas: &Schemas) -> Value {
    if let Some(kind) = schemas.get(&object.type_ref()) {
        apply_defaults(&mut object, &kind.schema);
    }
    object
}

/// The finalizers as JSON, which is how patches restate them.
fn finalizers(object: &Value) -> &[Value] {
    items(&object["metadata"]["finalizers"])
}

fn owner_uids(object: &Value) -> impl Iterator<Item = &str> {
    object.owners().map(|owner| owner.uid)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thing(name: &str, more: Value) -> Value {
        let mut thing = json!({"apiVersion": "v1", "kind": "Thing", "metadata": {"name": name}});
        merge_patch::apply(&mut thing, &more);
        thing
    }

    fn apply(objects: &mut Objects, manifest: Value) -> Value {
        let reference = objects.apply(manifest, &Schemas::default()).unwrap();
        Value::clone(objects.get(&reference).unwrap())
    }

    #[test]
    fn an_apply_takes_back_its_own_fields_and_leaves_those_of_others() {
        let mut objects = Objects::default();
        let first = apply(&mut objects, thing("a", json!({"metadata": {"finalizers": ["ours"]}, "spec": {"x": 1}})));
        objects
            .patch(&ObjectRef::to(&first), &json!({"metadata": {"finalizers": ["ours", "theirs"]}, "spec": {"y": 2}}));
        let second = apply(&mut objects, thing("a", json!({})));
        assert_eq!((&second["spec"], &second["metadata"]["finalizers"]), (&json!({"y": 2}), &json!(["theirs"])));
        assert_eq!(second["metadata"]["generation"], 3);
        let writes = objects.writes();
        apply(&mut objects, thing("a", json!({})));
        assert_eq!(objects.writes(), writes);
    }

    #[test]
    fn an_owner_goes_first_in_the_background_and_last_in_the_foreground() {
        for (cascade, expected) in
            [(Cascade::Background, ["owner", "owned"]), (Cascade::Foreground, ["owned", "owner"])]
        {
            let owner = thing("a", json!({"metadata": {"uid": "owner"}}));
            let owned = thing("b", json!({"metadata": {"uid": "owned", "ownerReferences": [{"uid": "owner"}]}}));
            let mut objects = Objects::holding([owner.clone(), owned].into_iter());
            objects.delete(&ObjectRef::to(&owner), cascade);
            (0..3).for_each(|_| objects.collect_garbage());
            assert_eq!(Vec::from_iter(objects.deletions().iter().map(|(uid, _)| uid)), expected);
        }
    }
}
