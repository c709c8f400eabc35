//! Controller owner references.

use plumb_object::{ObjectExt, Owner};
use serde_json::{Value, json};

/// The owner reference that makes an object the controller of another.
pub(crate) fn as_controller(owner: &Value) -> Value {
    json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner.name(),
        "uid": owner.uid(),
        "controller": true,
        "blockOwnerDeletion": true,
    })
}

/// Whether an owner reference states this UID. One that states none matches nothing, not even a manifest without a UID.
pub(crate) fn has_uid(owner: &Owner<'_>, uid: &str) -> bool {
    owner.entry["uid"] == uid
}

/// Whether an object names this controller in its present API version. The garbage collector cannot follow a reference
/// to a version that has been retired.
pub(crate) fn is_controlled_by(object: &Value, owner: &Value) -> bool {
    object
        .controller()
        .is_some_and(|controller| controller.uid == owner.uid() && controller.api_version == owner.api_version())
}

/// Describes an object's controller, unless it has none or that has this UID.
pub(crate) fn other_controller(object: &Value, uid: &str) -> Option<String> {
    let other = object.controller().filter(|controller| !has_uid(controller, uid))?;
    Some(format!("{} {} (UID {})", other.kind, other.name, other.uid))
}
