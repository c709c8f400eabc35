//! Gives the ownership of fields back to those who write them after a switch.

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

/// A Deployment's `managedFields` without the entry that scaling it has left, if there is one. Whoever applies the
/// Deployment on the server, as Helm 4 does, would otherwise meet a conflict at the next change of its replicas.
pub(crate) fn without_our_scaling(deployment: &Value) -> Option<Vec<Value>> {
    let (ours, others): (Vec<_>, Vec<_>) = deployment.managed_fields().iter().cloned().partition(|entry| {
        entry["manager"] == CROSSPLANE
            && entry["operation"] == "Update"
            && entry["fieldsV1"]["f:spec"] == json!({"f:replicas": {}})
    });
    // The server ignores an empty list.
    (!ours.is_empty() && !others.is_empty()).then_some(others)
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

    #[test]
    fn only_the_entry_of_a_scaling_goes() {
        let owning = |manager: &str, spec: Value| json!({"manager": manager, "operation": "Update", "fieldsV1": {"f:spec": spec}});
        let without = |entries: &[&Value]| without_our_scaling(&json!({"metadata": {"managedFields": entries}}));
        let [ours, autoscalers] =
            ["crossplane", "autoscaler"].map(|manager| owning(manager, json!({"f:replicas": {}})));
        let whole = owning("crossplane", json!({"f:replicas": {}, "f:template": {}}));

        assert_eq!(without(&[&autoscalers, &ours]), Some(vec![autoscalers.clone()]));
        assert_eq!(without(&[&autoscalers, &whole]), None);
        assert_eq!(without(&[&ours]), None);
    }
}
