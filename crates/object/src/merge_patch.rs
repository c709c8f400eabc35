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

/// The patch that states all of `new`, changed or not, and removes what only `old` has.
///
/// It is for a target that may differ from `old`, where [`between`] would leave out fields that the target lacks.
pub fn replacing(old: &Value, new: &Value) -> Value {
    let (Value::Object(before), Value::Object(after)) = (old, new) else { return new.clone() };
    before.keys().chain(after.keys()).map(|name| (name.clone(), replacing(&old[name], &new[name]))).collect()
}

/// Merges objects at every depth, as [`apply`] does, except that `null` is a value and removes nothing.
pub fn overlay(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => overlay_fields(base, top),
        (base, top) => *base = top,
    }
}

/// [`overlay`] for the fields of two objects.
pub fn overlay_fields(base: &mut Map<String, Value>, top: Map<String, Value>) {
    for (name, field) in top {
        overlay(base.entry(name).or_insert(Value::Null), field);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::{seeded, tree};

    /// Objects as the API server stores them, which is without `null` fields.
    fn object() -> impl Strategy<Value = Value> {
        tree("[abc]", "[xy]").prop_map(|tree| patched(&json!({}), &json!({"spec": tree})))
    }

    fn patched(target: &Value, patch: &Value) -> Value {
        let mut target = target.clone();
        apply(&mut target, patch);
        target
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_patch_between_two_objects_turns_one_into_the_other(old in object(), new in object()) {
            let patch = between(&old, &new);
            prop_assert_eq!(patch.is_none(), old == new);
            prop_assert_eq!(patched(&old, &patch.unwrap_or(json!({}))), new);
        }

        #[test]
        fn a_replacing_patch_needs_nothing_from_its_target(old in object(), new in object()) {
            let patch = replacing(&old, &new);
            prop_assert_eq!(&patched(&old, &patch), &new);
            prop_assert_eq!(patched(&json!({}), &patch), new);
        }

        #[test]
        fn a_patch_applied_twice_changes_nothing_more(target in object(), patch in tree("[abc]", "[xy]")) {
            let once = patched(&target, &json!({"spec": patch}));
            prop_assert_eq!(patched(&once, &json!({"spec": patch})), once);
        }

        #[test]
        fn an_overlay_without_nulls_is_a_patch(mut base in object(), top in object()) {
            let expected = patched(&base, &top);
            overlay(&mut base, top);
            prop_assert_eq!(base, expected);
        }
    }

    #[test]
    fn an_overlay_keeps_null_as_a_value() {
        let mut base = json!({"a": {"b": 1, "c": 2}});
        overlay(&mut base, json!({"a": {"b": null}, "d": null}));
        assert_eq!(base, json!({"a": {"b": null, "c": 2}, "d": null}));
    }

    #[test]
    fn a_replacing_patch_removes_what_only_the_old_object_has() {
        let old = json!({"policyRef": {}, "tags": {"old": "x"}});
        let new = json!({"name": "a", "tags": {"new": "y"}});
        assert_eq!(replacing(&old, &new), json!({"name": "a", "policyRef": null, "tags": {"new": "y", "old": null}}));
    }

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
