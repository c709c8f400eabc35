//! Filling in users' templates, which may have any shape, and comparing them with live objects.

use plumb_object::json::items;
use serde_json::{Map, Value};

/// The value at a dotted path. Whatever is in the way and is no object becomes one.
pub(crate) fn at<'a>(value: &'a mut Value, path: &str) -> &'a mut Value {
    let mut slot = value;
    for name in path.split('.') {
        if !slot.is_object() {
            *slot = Map::new().into();
        }
        slot = &mut slot[name];
    }
    slot
}

/// Sets a field that is absent or empty text.
pub(crate) fn default(value: &mut Value, path: &str, default: impl Into<Value>) {
    let slot = at(value, path);
    if slot.is_null() || *slot == "" {
        *slot = default.into();
    }
}

/// Adds to the end of a list.
pub(crate) fn append(value: &mut Value, path: &str, more: impl IntoIterator<Item = Value>) {
    let list = at(value, path);
    *list = items(list).iter().cloned().chain(more).collect();
}

/// Whether `whole` says all that `part` says. Lists must match item by item.
pub(crate) fn contains(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Object(fields) => fields.iter().all(|(name, field)| contains(&whole[name], field)),
        Value::Array(parts) => {
            items(whole).len() == parts.len() && items(whole).iter().zip(parts).all(|(a, b)| contains(a, b))
        }
        _ => whole == part,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_leads_through_anything() {
        let mut value = json!({"a": "text"});
        append(&mut value, "a.b", [json!(1)]);
        assert_eq!(value, json!({"a": {"b": [1]}}));
    }
}
