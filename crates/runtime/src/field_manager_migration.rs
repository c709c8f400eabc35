//! Passes the ownership of a status from Crossplane to Plumbline, and back.
//!
//! Crossplane updates a status, and we apply it. An apply removes only what its own manager owned, so whatever Crossplane
//! last said would otherwise stay for ever.

use plumb_api::names::manager::CROSSPLANE;
use plumb_object::json::text;
use serde_json::{Map, Value, json};

use crate::object::Managers;

/// Whether [`inherited`] would find anything, which can be told without a tree.
pub(crate) fn is_due(managers: &Managers) -> bool {
    managers.entries().iter().any(|entry| is_predecessor(&entry.manager, entry.operation, entry.subresource))
}

/// An update's manager is named after the program's file.
fn is_predecessor(manager: &str, operation: &str, subresource: Option<&str>) -> bool {
    manager.starts_with(CROSSPLANE) && (operation, subresource) == ("Update", Some("status"))
}

/// The object's `managedFields` once `heir` owns all that Crossplane or a provider wrote to its status, if they did.
pub(crate) fn inherited(object: &Value, heir: &str) -> Option<Vec<Value>> {
    let is_predecessors = |entry: &Value| {
        is_predecessor(text(&entry["manager"]), text(&entry["operation"]), entry["subresource"].as_str())
    };
    let entries = entries(object);
    if !entries.iter().any(is_predecessors) {
        return None;
    }
    let (theirs, mut kept): (Vec<_>, Vec<_>) = entries.iter().cloned().partition(is_predecessors);
    theirs.into_iter().for_each(|entry| add(&mut kept, entry, heir, "Apply"));
    Some(kept)
}

/// The object's `managedFields` once these fields of its status are no longer applied by `manager` but updated by
/// Crossplane, if any is. Crossplane's next apply under that name would otherwise remove them.
pub fn bequeathed(object: &Value, manager: &str, fields: &[&str]) -> Option<Vec<Value>> {
    let mut entries = entries(object).to_vec();
    let ours = entries.iter_mut().find(|entry| is_of_status(entry, "Apply") && entry["manager"] == manager)?;
    let owned = ours.pointer_mut("/fieldsV1/f:status")?.as_object_mut()?;
    let given: Map<_, _> = fields.iter().filter_map(|field| owned.remove_entry(&format!("f:{field}"))).collect();
    if given.is_empty() {
        return None;
    }
    let mut entry = ours.clone();
    entry["fieldsV1"] = json!({"f:status": given});
    add(&mut entries, entry, CROSSPLANE, "Update");
    // An empty set would stand for the whole status.
    entries.retain(|entry| entry["fieldsV1"] != json!({"f:status": {}}));
    Some(entries)
}

fn entries(object: &Value) -> &[Value] {
    object["metadata"]["managedFields"].as_array().map_or(&[], Vec::as_slice)
}

fn is_of_status(entry: &Value, operation: &str) -> bool {
    entry["subresource"] == "status" && entry["operation"] == operation
}

/// Gives an entry's fields to a manager.
fn add(entries: &mut Vec<Value>, mut entry: Value, manager: &str, operation: &str) {
    match entries.iter_mut().find(|present| is_of_status(present, operation) && present["manager"] == manager) {
        Some(present) => unite(&mut present["fieldsV1"], entry["fieldsV1"].take()),
        None => {
            (entry["manager"], entry["operation"]) = (manager.into(), operation.into());
            entries.push(entry);
        }
    }
}

/// Adds the members of one field set to another.
pub(crate) fn unite(set: &mut Value, more: Value) {
    match (set, more) {
        (Value::Object(set), Value::Object(more)) => {
            more.into_iter().for_each(|(member, inner)| unite(set.entry(member).or_insert(Value::Null), inner));
        }
        (set, more) => *set = more,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, status: Value) -> Value {
        json!({"manager": manager, "operation": operation, "subresource": "status", "fieldsV1": {"f:status": status}})
    }

    fn with(entries: &[Value]) -> Value {
        json!({"metadata": {"managedFields": entries}})
    }

    #[test]
    fn only_crossplanes_updates_of_the_status_are_inherited() {
        let of_spec = json!({"manager": "crossplane", "operation": "Update", "fieldsV1": {"f:spec": {"f:a": {}}}});
        let auditor = entry("auditor", "Update", json!({"f:conditions": {"k:audited": {}}}));
        let theirs = entry("crossplane", "Update", json!({"f:conditions": {"k:ready": {}}, "f:map": {"f:b": {}}}));
        let ours = entry("us", "Apply", json!({"f:map": {"f:a": {}}}));
        let after = inherited(&with(&[of_spec.clone(), auditor.clone(), theirs, ours]), "us").unwrap();
        let all = json!({"f:conditions": {"k:ready": {}}, "f:map": {"f:a": {}, "f:b": {}}});
        assert_eq!(after, [of_spec, auditor, entry("us", "Apply", all)]);
        assert_eq!(inherited(&with(&after), "us"), None);
    }

    #[test]
    fn what_is_bequeathed_comes_back() {
        for status in [json!({"f:conditions": {"k:ready": {}}}), json!({"f:conditions": {"k:ready": {}}, "f:a": {}})] {
            let ours = [entry("us", "Apply", status)];
            let given = bequeathed(&with(&ours), "us", &["conditions"]).unwrap();
            assert_eq!(given.last(), Some(&entry("crossplane", "Update", json!({"f:conditions": {"k:ready": {}}}))));
            assert_eq!(bequeathed(&with(&given), "us", &["conditions"]), None);
            assert_eq!(inherited(&with(&given), "us").unwrap(), ours);
        }
    }
}
