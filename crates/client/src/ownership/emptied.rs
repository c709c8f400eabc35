//! Finds the maps and lists that an apply would leave without members.
//!
//! The API server turns those into null, and then refuses a custom resource for having a null where its schema wants an
//! object or an array. One that is empty before the apply is left alone.

use plumb_object::ObjectExt;
use plumb_object::json::{fields, items};
use serde_json::{Map, Value, json};

use super::Applier;
use crate::fields::find_member;

/// The collections of one object that one apply would empty, as JSON pointers.
#[derive(Debug, Default)]
pub(crate) struct Emptied(Vec<Location>);

#[derive(Debug, Default)]
struct Location {
    in_live: String,
    /// Nothing if the apply drops the collection, and it stays only because another manager owns it.
    in_desired: Option<String>,
}

impl Emptied {
    /// `live` must have its `managedFields`.
    pub(crate) fn find(applier: Applier<'_>, live: &Value, desired: &Value) -> Self {
        let (ours, others): (Vec<&Value>, Vec<&Value>) =
            live.managed_fields().iter().partition(|entry| applier.has_entry(entry));
        let mut found = Self::default();
        if let Some(ours) = ours.first() {
            let others: Vec<&Value> = others.iter().map(|entry| &entry["fieldsV1"]).collect();
            let root = Location { in_live: String::new(), in_desired: Some(String::new()) };
            found.search(root, live, desired, &ours["fieldsV1"], &others);
        }
        found
    }

    fn search(&mut self, location: Location, live: &Value, desired: &Value, ours: &Value, others: &[&Value]) {
        let mut removed = 0;
        for (member, our_inner) in fields(ours) {
            let Some((live_step, live_inner)) = find_member(live, member) else { continue };
            let stated = find_member(desired, member);
            let co_owners: Vec<&Value> = others.iter().filter_map(|set| set.get(member)).collect();
            if stated.is_none() && co_owners.is_empty() {
                removed += 1;
                continue;
            }
            let in_desired = location.in_desired.as_ref().zip(stated.as_ref());
            let inner = Location {
                in_live: pointer(&location.in_live, &live_step),
                in_desired: in_desired.map(|(parent, (step, _))| pointer(parent, step)),
            };
            self.search(inner, live_inner, stated.map_or(&Value::Null, |(_, value)| value), our_inner, &co_owners);
        }
        if removed > 0 && removed == size(live) && size(desired) == 0 {
            self.0.push(location);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The object with these collections emptied.
    pub(crate) fn cleared(&self, live: &Value) -> Value {
        let mut cleared = live.clone();
        for location in &self.0 {
            if let Some(collection) = cleared.pointer_mut(&location.in_live) {
                *collection = if collection.is_array() { json!([]) } else { json!({}) };
            }
        }
        cleared
    }

    /// A merge patch that empties these collections, and changes nothing else.
    pub(crate) fn patch(&self, live: &Value) -> Value {
        removals(live, &self.cleared(live))
    }

    /// `desired` with these collections as they are now, which lets a dry run judge all the rest.
    pub(crate) fn unchanged_in(&self, desired: &Value, live: &Value) -> Value {
        let mut unchanged = desired.clone();
        for location in &self.0 {
            let stated = location.in_desired.as_ref().and_then(|pointer| unchanged.pointer_mut(pointer));
            if let Some((stated, present)) = stated.zip(live.pointer(&location.in_live)) {
                *stated = present.clone();
            }
        }
        unchanged
    }
}

fn pointer(parent: &str, step: &str) -> String {
    format!("{parent}/{}", step.replace('~', "~0").replace('/', "~1"))
}

fn size(collection: &Value) -> usize {
    collection.as_object().map_or(items(collection).len(), Map::len)
}

/// The merge patch from `before` to `after`, which has nothing new.
fn removals(before: &Value, after: &Value) -> Value {
    if !before.is_object() {
        return after.clone();
    }
    let changed = fields(before).filter(|(name, old)| after.get(name) != Some(old));
    changed.map(|(name, old)| (name.clone(), after.get(name).map_or(Value::Null, |new| removals(old, new)))).collect()
}

pub(crate) fn has_empty_map(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.is_empty() || map.values().any(has_empty_map),
        other => items(other).iter().any(has_empty_map),
    }
}

/// Where a schema allows null, or says nothing, the server stores the null that it made of an emptied map.
pub(crate) fn has_null_for_empty_map(desired: &Value, stored: &Value) -> bool {
    match desired {
        Value::Object(map) if map.is_empty() => stored.is_null(),
        Value::Object(map) => {
            map.iter().any(|(name, field)| stored.get(name).is_some_and(|stored| has_null_for_empty_map(field, stored)))
        }
        other => items(other).iter().zip(items(stored)).any(|(item, stored)| has_null_for_empty_map(item, stored)),
    }
}
