//! Moves the ownership of a status from Crossplane to Plumbline.
//!
//! Crossplane updates a status, and we apply it. An apply removes only what its own manager owned, so whatever
//! Crossplane last said would otherwise stay for ever.

use plumb_api::names::manager::CROSSPLANE;
use plumb_client::ManagedFields;
use plumb_client::fields::reassign_status_entry;
use plumb_object::ObjectExt;
use plumb_object::json::text;
use serde_json::Value;

/// Whether [`migrated`] would find anything, which can be told without a tree.
pub(crate) fn is_needed(managers: &ManagedFields) -> bool {
    managers.entries().iter().any(|entry| is_crossplanes_update(&entry.manager, entry.operation, entry.subresource))
}

/// An update's manager is named after the program's file.
fn is_crossplanes_update(manager: &str, operation: &str, subresource: Option<&str>) -> bool {
    manager.starts_with(CROSSPLANE) && (operation, subresource) == ("Update", Some("status"))
}

/// The object's `managedFields` once `manager` owns all that Crossplane or a provider wrote to its status, if they did.
pub(crate) fn migrated(object: &Value, manager: &str) -> Option<Vec<Value>> {
    let is_crossplanes = |entry: &Value| {
        is_crossplanes_update(text(&entry["manager"]), text(&entry["operation"]), entry["subresource"].as_str())
    };
    let entries = object.managed_fields();
    if !entries.iter().any(is_crossplanes) {
        return None;
    }
    let (theirs, mut kept): (Vec<_>, Vec<_>) = entries.iter().cloned().partition(is_crossplanes);
    for entry in theirs {
        reassign_status_entry(&mut kept, entry, manager, "Apply");
    }
    Some(kept)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn entry(manager: &str, operation: &str, status: Value) -> Value {
        json!({"manager": manager, "operation": operation, "subresource": "status", "fieldsV1": {"f:status": status}})
    }

    fn with(entries: &[Value]) -> Value {
        json!({"metadata": {"managedFields": entries}})
    }

    #[test]
    fn only_crossplanes_updates_of_the_status_are_migrated() {
        let of_spec = json!({"manager": "crossplane", "operation": "Update", "fieldsV1": {"f:spec": {"f:a": {}}}});
        let auditor = entry("auditor", "Update", json!({"f:conditions": {"k:audited": {}}}));
        let theirs = entry("crossplane", "Update", json!({"f:conditions": {"k:ready": {}}, "f:map": {"f:b": {}}}));
        let ours = entry("us", "Apply", json!({"f:map": {"f:a": {}}}));
        let after = migrated(&with(&[of_spec.clone(), auditor.clone(), theirs, ours]), "us").unwrap();
        let all = json!({"f:conditions": {"k:ready": {}}, "f:map": {"f:a": {}, "f:b": {}}});
        assert_eq!(after, [of_spec, auditor, entry("us", "Apply", all)]);
        assert_eq!(migrated(&with(&after), "us"), None);
    }

    #[test]
    fn what_a_hand_back_gave_to_crossplane_comes_back() {
        let conditions = json!({"f:conditions": {"k:ready": {}}});
        let given = entry("crossplane", "Update", conditions.clone());
        let back = migrated(&with(std::slice::from_ref(&given)), "us").unwrap();
        assert_eq!(back, [entry("us", "Apply", conditions)]);
        let back = migrated(&with(&[entry("us", "Apply", json!({"f:a": {}})), given]), "us").unwrap();
        assert_eq!(back, [entry("us", "Apply", json!({"f:conditions": {"k:ready": {}}, "f:a": {}}))]);
    }
}
