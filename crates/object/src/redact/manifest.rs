//! Removes the values of a Secret, wherever in an object it sits. Its keys stay, since they help and tell nothing.
//!
//! A Secret is known by its `kind` alone, so that a manifest with a missing or mistyped `apiVersion` counts too.

use std::borrow::Cow;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{HIDDEN, VALUE_FIELDS};
use crate::ObjectExt;

/// How a [`masked`] value starts.
pub(super) const MASK_PREFIX: &str = "(hidden ";
/// Enough to notice a change, and too little to confirm a guess of anything long.
const DIGEST_BYTES: usize = 3;

/// Replaces each value of a Secret by [`HIDDEN`]. Returns whether the object is or holds a Secret.
pub fn hide_secrets(value: &mut Value) -> bool {
    let is_secret = value.kind() == "Secret";
    let mut found = is_secret;
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                if is_secret && VALUE_FIELDS.contains(&name.as_str()) {
                    hide_values(field);
                }
                found |= hide_secrets(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                found |= hide_secrets(item);
            }
        }
        _ => {}
    }
    if found {
        hide_copies_in_annotations(value);
    }
    found
}

fn hide_values(values: &mut Value) {
    match values {
        Value::Object(entries) => entries.values_mut().for_each(|value| *value = HIDDEN.into()),
        Value::Null => {}
        other => *other = HIDDEN.into(),
    }
}

/// kubectl, kapp and others keep the whole manifest in an annotation.
fn hide_copies_in_annotations(object: &mut Value) {
    let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") else { return };
    let is_copy = |text: &str| text.contains(['{', '\n']) && VALUE_FIELDS.iter().any(|field| text.contains(field));
    for annotation in annotations.values_mut() {
        if annotation.as_str().is_some_and(is_copy) {
            *annotation = HIDDEN.into();
        }
    }
}

/// The object with each value of a Secret replaced by a short digest. Equal values stay equal.
pub fn masked(object: &Value) -> Cow<'_, Value> {
    if !has_secret(object) {
        return Cow::Borrowed(object);
    }
    let mut object = object.clone();
    mask_secrets(&mut object);
    Cow::Owned(object)
}

fn has_secret(value: &Value) -> bool {
    match value {
        Value::Object(fields) => value.kind() == "Secret" || fields.values().any(has_secret),
        Value::Array(items) => items.iter().any(has_secret),
        _ => false,
    }
}

fn mask_secrets(value: &mut Value) {
    let is_secret = value.kind() == "Secret";
    match value {
        Value::Object(fields) => {
            for (name, field) in fields {
                match field {
                    Value::Object(data) if is_secret && VALUE_FIELDS.contains(&name.as_str()) => {
                        data.values_mut().for_each(mask_value);
                    }
                    _ => mask_secrets(field),
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(mask_secrets),
        _ => {}
    }
}

/// Replaces one value by its digest, unless that has been done. Stored test snapshots hold these digests.
fn mask_value(value: &mut Value) {
    if !value.as_str().is_some_and(|text| text.starts_with(MASK_PREFIX)) {
        *value = format!("{MASK_PREFIX}{})", hex::encode(&Sha256::digest(value.to_string())[..DIGEST_BYTES])).into();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn applied(mut manifest: Value) -> Value {
        let copy = manifest.to_string();
        manifest["metadata"]["annotations"] =
            json!({"kubectl.kubernetes.io/last-applied-configuration": copy, "owner": "payments"});
        manifest
    }

    #[test]
    fn no_value_survives_at_any_depth_and_the_rest_does() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "hunter2"}, "stringData": "hunter2"});
        let mut object = applied(json!({
            "kind": "Object",
            "spec": {"forProvider": {"manifest": {"kind": "List", "items": [secret]}}},
            "status": {"atProvider": {"manifest": applied(secret.clone())}},
        }));
        hide_secrets(&mut object);
        assert!(!object.to_string().contains("hunter2"), "{object:#}");
        assert_eq!(object["status"]["atProvider"]["manifest"]["data"], json!({"a": HIDDEN}));
        assert_eq!(object["metadata"]["annotations"]["owner"], "payments");

        let map = applied(json!({"kind": "ConfigMap", "data": {"a": "b"}}));
        let mut redacted = map.clone();
        assert!(!hide_secrets(&mut redacted) && redacted == map);
    }
}
