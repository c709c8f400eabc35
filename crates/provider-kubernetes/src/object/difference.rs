//! Names the fields in which a target lacks what its manifest says. Nothing here does I/O.

use plumb_managed::Difference;
use plumb_object::fieldpath::{FieldPath, Segment};
use serde_json::Value;

/// The fields that differ. Whatever the target has beyond the manifest, such as defaults and other writers'
/// fields, is no difference.
pub(super) fn between(desired: &Value, live: &Value) -> Vec<Difference> {
    let mut found = Vec::new();
    collect(desired, live, &mut Vec::new(), &mut found);
    found
}

fn collect<'a>(desired: &'a Value, live: &Value, path: &mut Vec<&'a str>, found: &mut Vec<Difference>) {
    match desired {
        Value::Object(fields) if live.is_object() => {
            for (name, field) in fields {
                path.push(name);
                collect(field, &live[name], path, found);
                path.pop();
            }
        }
        _ if is_subset(desired, live) => {}
        _ => {
            let path: FieldPath = path.iter().map(|name| Segment::Field((*name).to_owned())).collect();
            found.push(Difference::at(path.to_string()));
        }
    }
}

/// Whether `live` has everything that `desired` says.
fn is_subset(desired: &Value, live: &Value) -> bool {
    match (desired, live) {
        (Value::Null, _) => true,
        (Value::Object(fields), Value::Object(_) | Value::Null) => {
            fields.iter().all(|(name, field)| is_subset(field, &live[name]))
        }
        // In order, but other writers may have put items of their own between them.
        (Value::Array(items), Value::Array(present)) => {
            let mut rest = present.iter();
            items.iter().all(|item| rest.any(|other| is_subset(item, other)))
        }
        (Value::Number(a), Value::Number(b)) => a == b || (a.is_f64() != b.is_f64() && a.as_f64() == b.as_f64()),
        // Kubernetes' own kinds leave out what is empty.
        (Value::Array(items), Value::Null) => items.is_empty(),
        (_, Value::Null) => desired == "" || desired == false || desired == 0,
        _ => desired == live,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fields(desired: Value, live: Value) -> Vec<String> {
        between(&desired, &live).into_iter().map(|difference| difference.field).collect()
    }

    #[test]
    fn defaults_omissions_and_other_writers_items_are_no_difference() {
        let desired = json!({"ports": [{"port": 80}], "size": 2.0, "paused": false, "labels": {}, "args": []});
        let live = json!({"ports": [{"port": 1}, {"port": 80, "protocol": "TCP"}], "size": 2, "more": 1});
        assert!(fields(desired, live).is_empty());
    }

    #[test]
    fn each_field_that_differs_is_named_without_its_value() {
        let desired = json!({"args": ["a", "b"], "data": {"a.txt": "x", "b": "y", "c": "z"}, "spec": {"size": 1}});
        let live = json!({"args": ["b", "a"], "data": {"a.txt": "other", "b": "y"}});
        assert_eq!(fields(desired, live), ["args", "data[a.txt]", "data.c", "spec"]);
    }
}
