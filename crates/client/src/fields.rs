//! Reads `managedFields`, to tell what one manager's last apply said without storing it anywhere.

use plumb_object::ObjectExt;
use plumb_object::json::{fields, items};
use serde_json::{Map, Value};

use crate::{Object, Unreadable};

/// Whether `manager` has already applied just this. Where the server rewrites values, it can say no in error.
pub fn is_applied(object: &Value, manager: &str, desired: &Value) -> bool {
    let version = last_apply(object, manager).and_then(|entry| entry.get("apiVersion"));
    version.is_none_or(|version| *version == desired["apiVersion"]) && says_the_same(desired, &owned(object, manager))
}

/// What an apply would make of an object, if the server added nothing and no list were shared.
pub fn after_apply(object: &Value, manager: &str, desired: &Value) -> Value {
    replace_owned(object, &owned(object, manager), desired.clone())
}

fn last_apply<'a>(object: &'a Value, manager: &str) -> Option<&'a Value> {
    let entries = object.managed_fields().iter();
    let mut applied = entries.filter(|entry| entry["operation"] == "Apply" && entry["manager"] == manager);
    applied.find(|entry| entry["subresource"].is_null())
}

/// The fields of `object` that `manager` owns by server-side apply.
fn owned(object: &Value, manager: &str) -> Value {
    let fields = last_apply(object, manager).and_then(|entry| entry["fieldsV1"].as_object());
    fields.map_or_else(|| Map::new().into(), |fields| members(object, fields))
}

/// The fields of an object, or of its status, that `manager` owns by server-side apply. Of `managedFields`, only that
/// one field set is parsed.
pub fn owned_of(object: &Object, manager: &str, status: bool) -> Result<Value, Unreadable> {
    let fields = object.managed_fields().applied_by(manager, status).and_then(|set| serde_json::from_str(set).ok());
    Ok(members(&*object.content_to_limit()?, &fields.unwrap_or_default()))
}

/// Whether applying `desired` would say just what `owned` says. No manager owns an object's identity.
pub fn says_the_same(desired: &Value, owned: &Value) -> bool {
    equal_except(desired, owned, &["apiVersion", "kind", "metadata"])
        && equal_except(&desired["metadata"], &owned["metadata"], &["name", "namespace", "uid", "resourceVersion"])
}

fn equal_except(a: &Value, b: &Value, ignored: &[&str]) -> bool {
    let rest = |value| fields(value).filter(|(name, _)| !ignored.contains(&name.as_str()));
    rest(a).eq(rest(b))
}

/// What `live` becomes when an apply that said `owned` is followed by one that says `applied`. Of lists, only
/// conditions are shared with other writers.
pub fn replace_owned(live: &Value, owned: &Value, applied: Value) -> Value {
    let (Some(live), Value::Object(applied)) = (live.as_object(), &applied) else { return applied };
    let mut result = applied.clone();
    for (name, old) in live {
        let merged = match (result.remove(name), old, owned.get(name)) {
            (Some(Value::Array(mut ours)), Value::Array(all), owned) if name == "conditions" => {
                let among = |list: &[Value], entry: &Value| list.iter().any(|other| other["type"] == entry["type"]);
                let owned = owned.map(items).unwrap_or_default();
                let theirs: Vec<Value> =
                    all.iter().filter(|old| !among(&ours, old) && !among(owned, old)).cloned().collect();
                ours.extend(theirs);
                ours.into()
            }
            (Some(new), _, owned) => replace_owned(old, owned.unwrap_or(&Value::Null), new),
            (None, _, None) => old.clone(),
            (None, Value::Object(_), Some(owned)) if old != owned => replace_owned(old, owned, Map::new().into()),
            (None, _, Some(_)) => continue,
        };
        result.insert(name.clone(), merged);
    }
    result.into()
}

/// Adds an entry of the status subresource to `managedFields`, with its fields under another manager and operation.
pub fn reassign_status_entry(entries: &mut Vec<Value>, mut entry: Value, manager: &str, operation: &str) {
    let is_target = |present: &&mut Value| {
        present["subresource"] == "status" && present["operation"] == operation && present["manager"] == manager
    };
    match entries.iter_mut().find(is_target) {
        Some(present) => merge_sets(&mut present["fieldsV1"], entry["fieldsV1"].take()),
        None => {
            entry["manager"] = manager.into();
            entry["operation"] = operation.into();
            entries.push(entry);
        }
    }
}

/// The object's `managedFields` once all that `from` has applied is `into`'s. Nothing unless both have applied.
pub fn fold_appliers(entries: &[Value], from: &str, into: &str) -> Option<Vec<Value>> {
    let is_of = |entry: &Value, manager: &str| {
        entry["manager"] == manager && entry["operation"] == "Apply" && entry["subresource"].is_null()
    };
    let mut entries = entries.to_vec();
    let mut folded = entries.remove(entries.iter().position(|entry| is_of(entry, from))?);
    merge_sets(&mut entries.iter_mut().find(|entry| is_of(entry, into))?["fieldsV1"], folded["fieldsV1"].take());
    Some(entries)
}

/// Adds the members of one field set to another.
pub(crate) fn merge_sets(set: &mut Value, more: Value) {
    match (set, more) {
        (Value::Object(set), Value::Object(more)) => {
            for (member, inner) in more {
                merge_sets(set.entry(member).or_insert(Value::Null), inner);
            }
        }
        (set, more) => *set = more,
    }
}

/// A field set with no members stands for the whole value.
fn part(value: &Value, fields: &Value) -> Value {
    match fields.as_object() {
        Some(fields) if !fields.is_empty() => members(value, fields),
        _ => value.clone(),
    }
}

/// The parts of a value that a field set names.
fn members(value: &Value, fields: &Map<String, Value>) -> Value {
    match value {
        Value::Object(object) => {
            let named = fields.iter().filter_map(|(member, inner)| {
                let (name, field) = object.get_key_value(member.strip_prefix("f:")?)?;
                Some((name.clone(), part(field, inner)))
            });
            named.collect()
        }
        Value::Array(items) => {
            let ours: Vec<(Item, &Value)> =
                fields.iter().filter_map(|(member, inner)| Some((Item::parse(member)?, inner))).collect();
            let part_of = |item| ours.iter().find(|(wanted, _)| wanted.is(item)).map(|(_, inner)| part(item, inner));
            items.iter().filter_map(part_of).collect()
        }
        scalar => scalar.clone(),
    }
}

/// The part of a value that one member of a field set names, with its field name or index.
pub(crate) fn find_member<'a>(value: &'a Value, member: &str) -> Option<(String, &'a Value)> {
    if let Some(name) = member.strip_prefix("f:") {
        return Some((name.to_owned(), value.get(name)?));
    }
    let (items, wanted) = (value.as_array()?, Item::parse(member)?);
    let exact = items.iter().position(|item| wanted.is(item));
    let index = exact.or_else(|| items.iter().position(|item| wanted.is_once_defaulted(item)))?;
    Some((index.to_string(), &items[index]))
}

/// How a field set names an item of a list.
enum Item {
    WithKeys(Map<String, Value>),
    EqualTo(Value),
}

impl Item {
    fn parse(member: &str) -> Option<Self> {
        match member.split_once(':')? {
            ("k", keys) => serde_json::from_str(keys).ok().map(Self::WithKeys),
            ("v", value) => serde_json::from_str(value).ok().map(Self::EqualTo),
            _ => None,
        }
    }

    fn is(&self, item: &Value) -> bool {
        match self {
            Self::WithKeys(keys) => keys.iter().all(|(name, value)| item[name] == *value),
            Self::EqualTo(value) => item == value,
        }
    }

    /// A manifest may leave a key to its default, as it does the protocol of a port.
    fn is_once_defaulted(&self, item: &Value) -> bool {
        let Self::WithKeys(keys) = self else { return false };
        keys.iter().all(|(name, value)| item.get(name).is_none_or(|stated| stated == value))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shared_object() -> Value {
        let ours = json!({
            "f:metadata": {"f:finalizers": {"v:\"ours\"": {}}},
            "f:spec": {
                "f:args": {},
                "f:ports": {"k:{\"port\":80,\"protocol\":\"TCP\"}": {".": {}, "f:port": {}}},
                "f:size": {},
            },
        });
        json!({
            "apiVersion": "v1", "kind": "Thing",
            "metadata": {"name": "a", "finalizers": ["theirs", "ours"], "managedFields": [
                {"manager": "us", "operation": "Update", "fieldsV1": {"f:spec": {"f:colour": {}}}},
                {"manager": "us", "operation": "Apply", "subresource": "status", "fieldsV1": {"f:status": {"f:a": {}}}},
                {"manager": "us", "operation": "Apply", "fieldsV1": ours},
            ]},
            "spec": {
                "args": ["x", "y"], "colour": "red", "size": 2,
                "ports": [{"port": 443, "protocol": "TCP"}, {"port": 80, "protocol": "TCP"}],
            },
            "status": {"a": 1, "b": 2},
        })
    }

    #[test]
    fn what_was_applied_is_recovered_from_among_defaults_and_other_writers_fields() {
        let owned = owned(&shared_object(), "us");
        let mut applied = json!({
            "apiVersion": "v1", "kind": "Thing", "metadata": {"name": "a", "finalizers": ["ours"]},
            "spec": {"args": ["x", "y"], "ports": [{"port": 80}], "size": 2},
        });
        assert!(says_the_same(&applied, &owned));
        applied["spec"].as_object_mut().unwrap().remove("size");
        assert!(!says_the_same(&applied, &owned), "dropping a field is a change");
    }

    #[test]
    fn replacing_our_fields_leaves_other_writers_alone() {
        let condition = |r#type: &str| json!({"type": r#type});
        let live = json!({"old": 1, "theirs": 2, "both": {"a": 1, "b": 2}, "conditions": [condition("Old"), condition("Theirs")]});
        let owned = json!({"old": 1, "both": {"a": 1}, "conditions": [condition("Old")]});
        assert_eq!(
            replace_owned(&live, &owned, json!({"new": 3, "conditions": [condition("New")]})),
            json!({"new": 3, "theirs": 2, "both": {"b": 2}, "conditions": [condition("New"), condition("Theirs")]}),
        );
    }

    #[test]
    fn status_and_other_managers_are_separate() {
        let object = crate::object::tests::object(&shared_object());
        assert_eq!(owned_of(&object, "us", false).unwrap(), owned(&shared_object(), "us"));
        assert_eq!(owned_of(&object, "us", true).unwrap(), json!({"status": {"a": 1}}));
        assert_eq!(owned_of(&object, "them", false).unwrap(), json!({}));
    }
}
