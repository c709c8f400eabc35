//! JSON merge patches (RFC 7396): objects merge, `null` removes a field, and anything else replaces it.

use serde_json::{Map, Value};

/// Applies a patch.
pub fn apply(target: &mut Value, patch: &Value) {
    json_patch::merge(target, patch);
}

/// The patch that turns `old` into `new`, unless they are equal. A field that is `null` counts as absent.
pub fn between(old: &Value, new: &Value) -> Option<Value> {
    if std::ptr::eq(old, new) {
        return None;
    }
    let (Value::Object(before), Value::Object(after)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let mut patch = Map::new();
    for (name, field) in after {
        if let Some(change) = between(&old[name], field) {
            patch.insert(name.clone(), change);
        }
    }
    for (name, field) in before {
        if !field.is_null() && !after.contains_key(name) {
            patch.insert(name.clone(), Value::Null);
        }
    }
    (!patch.is_empty()).then(|| patch.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_adds_replaces_and_removes() {
        let old = json!({"a": {"b": 1, "c": 2}, "d": [1], "e": 1});
        let new = json!({"a": {"b": 1}, "d": [2], "e": 1, "f": {}});
        let patch = between(&old, &new).unwrap();
        assert_eq!(patch, json!({"a": {"c": null}, "d": [2], "f": {}}));
        let mut patched = old.clone();
        apply(&mut patched, &patch);
        assert_eq!(patched, new);
        assert_eq!(between(&old, &old.clone()), None);
    }
}
