//! Removes Secret values from an object, wherever in it a Secret sits.

use serde_json::Value;

const HIDDEN: &str = "(hidden)";
const VALUE_FIELDS: [&str; 2] = ["data", "stringData"];

/// Keys stay, since they help and tell nothing. Returns whether the value is or holds a Secret.
pub(super) fn redact(value: &mut Value) -> bool {
    let is_secret = value["kind"] == "Secret";
    let holds_secret = match value {
        Value::Object(fields) => fields.iter_mut().fold(false, |found, (name, field)| {
            if is_secret && VALUE_FIELDS.contains(&name.as_str()) {
                hide(field);
            }
            redact(field) | found
        }),
        Value::Array(items) => items.iter_mut().fold(false, |found, item| redact(item) | found),
        _ => false,
    };
    if is_secret || holds_secret {
        hide_copies(value);
    }
    is_secret || holds_secret
}

fn hide(values: &mut Value) {
    match values {
        Value::Object(entries) => entries.values_mut().for_each(|value| *value = HIDDEN.into()),
        Value::Null => {}
        other => *other = HIDDEN.into(),
    }
}

/// kubectl, kapp and others keep the whole manifest in an annotation.
fn hide_copies(object: &mut Value) {
    let annotations = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut);
    let is_copy = |text: &str| text.contains(['{', '\n']) && VALUE_FIELDS.iter().any(|field| text.contains(field));
    for copy in annotations.into_iter().flat_map(|it| it.values_mut()).filter(|it| it.as_str().is_some_and(is_copy)) {
        *copy = HIDDEN.into();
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
        redact(&mut object);
        assert!(!object.to_string().contains("hunter2"), "{object:#}");
        assert_eq!(object["status"]["atProvider"]["manifest"]["data"], json!({"a": HIDDEN}));
        assert_eq!(object["metadata"]["annotations"]["owner"], "payments");

        let map = applied(json!({"kind": "ConfigMap", "data": {"a": "b"}}));
        let mut redacted = map.clone();
        assert!(!redact(&mut redacted) && redacted == map);
    }
}
