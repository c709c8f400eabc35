//! What is left of a stored object after a restore, and after `kubectl replace`. No I/O.

use serde_json::{Value, json};

use crate::faults::tree::{ROLE, SIZE};

/// An object as Velero restores it: with no UID, owners or status.
pub(super) fn restored(saved: &Value) -> Value {
    let mut manifest = saved.clone();
    remove(&mut manifest, &["status"]);
    manifest["metadata"] = only(&saved["metadata"], &["name", "namespace", "labels", "annotations", "finalizers"]);
    manifest
}

/// The file that a person would write for a child, which has nothing that Plumbline added.
pub(super) fn as_written_by_hand(live: &Value) -> Value {
    let mut manifest = only(live, &["apiVersion", "kind", "spec"]);
    manifest["metadata"] = only(&live["metadata"], &["name", "namespace"]);
    manifest["metadata"]["annotations"] = only(&live["metadata"]["annotations"], &[ROLE, SIZE]);
    let spec = &mut manifest["spec"];
    remove(spec, &["claimRef", "compositionRevisionRef", "resourceRefs", "writeConnectionSecretToRef"]);
    if let Some(machinery) = spec.get_mut("crossplane") {
        *machinery = only(machinery, &["compositionRef"]);
    }
    manifest
}

fn only(object: &Value, fields: &[&str]) -> Value {
    let mut kept = json!({});
    for field in fields.iter().filter(|field| !object[field].is_null()) {
        kept[field] = object[field].clone();
    }
    kept
}

fn remove(object: &mut Value, fields: &[&str]) {
    if let Some(object) = object.as_object_mut() {
        object.retain(|field, _| !fields.contains(&field.as_str()));
    }
}
