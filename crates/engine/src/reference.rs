//! References to composed resources, and to their owners.

use plumb_object::ObjectRef;
use serde_json::{Value, json};

/// Crossplane's order of `resourceRefs`, so that neither rewrites the other's list.
pub(crate) fn sort_key(reference: &ObjectRef) -> String {
    let ObjectRef { r#type, namespace, name } = reference;
    [&r#type.api_version, &r#type.kind, name, namespace.as_deref().unwrap_or_default()].concat()
}

/// The owner reference that makes an object the controller of another.
pub(crate) fn as_controller(owner: &Value) -> Value {
    json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"].as_str().unwrap_or_default(),
        "uid": owner["metadata"]["uid"].as_str().unwrap_or_default(),
        "controller": true,
        "blockOwnerDeletion": true,
    })
}

/// The owner reference of the object that controls this one.
pub(crate) fn controller_of(object: &Value) -> Option<&Value> {
    object["metadata"]["ownerReferences"].as_array()?.iter().find(|owner| owner["controller"] == true)
}

/// Whether an object names this controller in its present API version. The garbage collector cannot follow a reference
/// to a version that has been retired.
pub(crate) fn is_controlled_by(object: &Value, owner: &Value) -> bool {
    controller_of(object)
        .is_some_and(|it| it["uid"] == owner["metadata"]["uid"] && it["apiVersion"] == owner["apiVersion"])
}

/// Describes an object's controller, unless it has none or that has this UID.
pub(crate) fn other_controller(object: &Value, uid: &str) -> Option<String> {
    let other = controller_of(object).filter(|controller| controller["uid"] != uid)?;
    let text = |field: &str| other[field].as_str().unwrap_or_default();
    Some(format!("{} {} (UID {})", text("kind"), text("name"), text("uid")))
}
