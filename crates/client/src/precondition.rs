//! Optimistic concurrency: makes a write conflict unless it meets what its writer saw.

use plumb_object::ObjectExt;
use serde_json::Value;

use crate::Object;

/// The version of an empty etcd. An apply that creates an object ignores it, and one that meets an object conflicts.
const NO_OBJECTS_VERSION: &str = "1";

/// Makes a patch or an apply fail unless it meets exactly this version of this object.
pub fn require_version(body: &mut Value, object: &Object) {
    body.set_metadata("uid", object.uid());
    body.set_metadata("resourceVersion", object.resource_version());
}

/// Makes an apply fail if the object exists.
pub fn require_absent(body: &mut Value) {
    body.set_metadata("resourceVersion", NO_OBJECTS_VERSION);
}
