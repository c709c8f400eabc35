//! Gives the ownership of a status back to Crossplane's field manager. The runtime takes it over by itself.

use plumb_api::names::manager::CROSSPLANE;
use plumb_client::fields::reassign_status_entry;
use plumb_object::ObjectExt;
use serde_json::{Map, Value, json};

/// The object's `managedFields` once these fields of its status are no longer applied by `manager` but updated by
/// Crossplane, if any is. Crossplane's next apply under that name would otherwise remove them.
pub(crate) fn released_to_crossplane(object: &Value, manager: &str, fields: &[&str]) -> Option<Vec<Value>> {
    let mut entries = object.managed_fields().to_vec();
    let ours = entries.iter_mut().find(|entry| {
        entry["subresource"] == "status" && entry["operation"] == "Apply" && entry["manager"] == manager
    })?;
    let owned = ours.pointer_mut("/fieldsV1/f:status")?.as_object_mut()?;
    let mut released = Map::new();
    for field in fields {
        if let Some((member, inner)) = owned.remove_entry(&format!("f:{field}")) {
            released.insert(member, inner);
        }
    }
    if released.is_empty() {
        return None;
    }
    let mut entry = ours.clone();
    entry["fieldsV1"] = json!({"f:status": released});
    reassign_status_entry(&mut entries, entry, CROSSPLANE, "Update");
    // An empty set would stand for the whole status.
    entries.retain(|entry| entry["fieldsV1"] != json!({"f:status": {}}));
    Some(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, status: Value) -> Value {
        json!({"manager": manager, "operation": operation, "subresource": "status", "fieldsV1": {"f:status": status}})
    }

    fn released(entries: &[Value]) -> Option<Vec<Value>> {
        released_to_crossplane(&json!({"metadata": {"managedFields": entries}}), "us", &["conditions"])
    }

    #[test]
    fn only_the_named_fields_are_released_and_only_once() {
        let conditions = json!({"f:conditions": {"k:ready": {}}});
        let theirs = entry("crossplane", "Update", conditions.clone());
        assert_eq!(released(&[entry("us", "Apply", conditions)]), Some(vec![theirs.clone()]));

        let after = released(&[entry("us", "Apply", json!({"f:conditions": {"k:ready": {}}, "f:a": {}}))]).unwrap();
        assert_eq!(after, [entry("us", "Apply", json!({"f:a": {}})), theirs]);
        assert_eq!(released(&after), None);
        assert_eq!(released(&after[1..]), None);
    }
}
