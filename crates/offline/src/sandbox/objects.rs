//! Objects in memory, with as much of a server's behaviour as the planner relies on: generations, applies that take
//! back what they no longer state, finalizers, and the collection of what has lost its owner.

use std::collections::{HashMap, HashSet};

use plumb_compose::Cascade;
use plumb_function::Document;
use plumb_object::ObjectRef;
use plumb_object::TypeRef;
use plumb_object::json::{fields, items, text};
use plumb_object::merge_patch;
use serde_json::{Value, json};

use crate::Store;
use crate::identity::{NOW, uid_of};

const FOREGROUND: &str = "foregroundDeletion";

#[derive(Default)]
pub(super) struct Objects {
    pub(super) store: Store,
    /// The last apply to each object, by its UID.
    applied: HashMap<String, Value>,
    departures: Vec<(String, usize)>,
    /// The UIDs of all that has ever gone and not come back. An owner that was never here may exist elsewhere.
    gone: HashSet<String>,
    writes: usize,
    round: usize,
}

impl Objects {
    pub(super) fn holding(objects: impl Iterator<Item = Value>) -> Self {
        let mut held = Self::default();
        objects.for_each(|object| held.put(object));
        held
    }

    pub(super) fn get(&self, reference: &ObjectRef) -> Option<&Document> {
        self.store.find(reference)
    }

    pub(super) fn references(&self, wanted: impl Fn(&TypeRef) -> bool) -> Vec<ObjectRef> {
        self.store.all().map(|object| ObjectRef::to(object)).filter(|it| wanted(&it.r#type)).collect()
    }

    pub(super) fn writes(&self) -> usize {
        self.writes
    }

    /// Returns the number of writes so far.
    pub(super) fn begin_round(&mut self) -> usize {
        self.round += 1;
        self.writes
    }

    pub(super) fn departures(&self) -> &[(String, usize)] {
        &self.departures
    }

    pub(super) fn forget_departures(&mut self) {
        self.departures.clear();
    }

    /// What an object would be after an apply. Lists are replaced whole, except that others' finalizers stay.
    pub(super) fn after_apply(&self, manifest: &Value) -> Value {
        let mut object = self.get(&ObjectRef::to(manifest)).map_or_else(|| json!({}), |live| Value::clone(live));
        let earlier = self.applied.get(text(&object["metadata"]["uid"])).unwrap_or(&Value::Null);
        let is_kept = |name: &&Value| !finalizers(earlier).contains(name) || finalizers(manifest).contains(name);
        let added = finalizers(manifest).iter().filter(|name| !finalizers(&object).contains(name));
        let merged: Vec<Value> = finalizers(&object).iter().filter(is_kept).chain(added).cloned().collect();
        withdraw(&mut object, earlier, manifest);
        merge_patch::apply(&mut object, manifest);
        if !merged.is_empty() {
            merge_patch::apply(&mut object, &json!({"metadata": {"finalizers": merged}}));
        }
        object
    }

    pub(super) fn remember_apply(&mut self, manifest: Value) {
        if let Some(live) = self.get(&ObjectRef::to(&manifest)) {
            self.applied.insert(uid_of(live), manifest);
        }
    }

    /// Stores an object unless it is unchanged. One that is being deleted goes with its last finalizer.
    pub(super) fn put(&mut self, mut object: Value) {
        let reference = ObjectRef::to(&object);
        let old = self.get(&reference).cloned();
        let stamps = match &old {
            Some(old) => {
                let generation = old["metadata"]["generation"].as_i64().unwrap_or(1);
                json!({"uid": uid_of(old), "generation": generation.saturating_add((!intent(old).eq(intent(&object))).into())})
            }
            None => json!({"uid": uid_of(&object), "generation": 1, "creationTimestamp": NOW}),
        };
        merge_patch::apply(&mut object, &json!({"metadata": stamps}));
        if old.as_deref() == Some(&object) {
            return;
        }
        self.writes += 1;
        old.and_then(|old| self.store.remove(&ObjectRef::to(&old)));
        if is_deleting(&object) && finalizers(&object).is_empty() {
            self.applied.remove(&uid_of(&object));
            self.departures.push((uid_of(&object), self.round));
            self.gone.insert(uid_of(&object));
        } else {
            self.gone.remove(&uid_of(&object));
            self.store.put(object);
        }
    }

    pub(super) fn patch(&mut self, reference: &ObjectRef, patch: &Value) {
        if let Some(mut object) = self.get(reference).map(|live| Value::clone(live)) {
            merge_patch::apply(&mut object, patch);
            self.put(object);
        }
    }

    pub(super) fn delete(&mut self, reference: &ObjectRef, cascade: Cascade) {
        let Some(live) = self.get(reference).filter(|live| !is_deleting(live)) else { return };
        let added = (cascade == Cascade::Foreground).then(|| FOREGROUND.into());
        let finalizers: Value = finalizers(live).iter().cloned().chain(added).collect();
        self.patch(reference, &json!({"metadata": {"deletionTimestamp": NOW, "finalizers": finalizers}}));
    }

    pub(super) fn remove_finalizers(&mut self, reference: &ObjectRef, names: &[&str]) {
        let Some(live) = self.get(reference) else { return };
        let others: Value = finalizers(live).iter().filter(|name| !names.contains(&text(name))).cloned().collect();
        self.patch(reference, &json!({"metadata": {"finalizers": others}}));
    }

    /// One step of Kubernetes' garbage collector.
    pub(super) fn collect_garbage(&mut self) {
        let all: Vec<Document> = self.store.all().cloned().collect();
        let is_waiting = |object: &&Document| finalizers(object).iter().any(|name| name == FOREGROUND);
        let waiting: HashSet<&str> = all.iter().filter(is_waiting).map(|it| text(&it["metadata"]["uid"])).collect();
        let gone = self.gone.clone();
        let owning: HashSet<&str> = all.iter().flat_map(|object| owners(object)).collect();

        for object in &all {
            let (reference, uid) = (ObjectRef::to(object), text(&object["metadata"]["uid"]));
            let is_forsaken = |owner: &str| gone.contains(owner) || waiting.contains(owner);
            if waiting.contains(uid) && !owning.contains(uid) {
                self.remove_finalizers(&reference, &[FOREGROUND]);
            } else if owners(object).next().is_some() && owners(object).all(is_forsaken) {
                let passes_on = owning.contains(uid) && owners(object).any(|owner| waiting.contains(owner));
                self.delete(&reference, if passes_on { Cascade::Foreground } else { Cascade::Background });
            }
        }
    }
}

/// Removes the fields that an earlier apply stated and this one does not.
fn withdraw(object: &mut Value, earlier: &Value, manifest: &Value) {
    let Value::Object(present) = object else { return };
    for (name, stated) in fields(earlier) {
        let (Some(field), restated) = (present.get_mut(name), &manifest[name]) else { continue };
        withdraw(field, stated, restated);
        if restated.is_null() && field.as_object().is_none_or(|rest| rest.is_empty()) {
            present.remove(name);
        }
    }
}

/// The fields whose change makes a new generation.
fn intent(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    fields(object).filter(|(name, _)| !matches!(name.as_str(), "apiVersion" | "metadata" | "status"))
}

pub(super) fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

fn finalizers(object: &Value) -> &[Value] {
    items(&object["metadata"]["finalizers"])
}

fn owners(object: &Value) -> impl Iterator<Item = &str> {
    items(&object["metadata"]["ownerReferences"]).iter().map(|owner| text(&owner["uid"]))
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
        objects.put(objects.after_apply(&manifest));
        objects.remember_apply(manifest.clone());
        Value::clone(objects.get(&ObjectRef::to(&manifest)).unwrap())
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
            assert_eq!(Vec::from_iter(objects.departures().iter().map(|(uid, _)| uid)), expected);
        }
    }
}
