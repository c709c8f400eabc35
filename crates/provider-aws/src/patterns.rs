//! The ways in which AWS's services are alike.

pub(crate) mod attributes;
pub(crate) mod tags;

use std::collections::BTreeSet;

use plumb_object::json::items;
use serde_json::Value;

/// What to attach and what to detach, so that one list of strings has the members of another.
pub(crate) fn attachments<'a>(want: &'a Value, have: &'a Value) -> (Vec<&'a str>, Vec<&'a str>) {
    let members = |list: &'a Value| items(list).iter().filter_map(Value::as_str).collect::<BTreeSet<_>>();
    let (want, have) = (members(want), members(have));
    (want.difference(&have).copied().collect(), have.difference(&want).copied().collect())
}

/// The item of a list that has the same `key` as `like`.
pub(crate) fn find_by_key<'a>(list: &'a Value, key: &str, like: &Value) -> Option<&'a Value> {
    items(list).iter().find(|item| item[key] == like[key])
}

/// Sets a field of an object or, given null, removes it.
pub(crate) fn set(object: &mut Value, name: &str, value: Value) {
    let Some(fields) = object.as_object_mut() else { return };
    if value.is_null() {
        fields.remove(name);
    } else {
        fields.insert(name.into(), value);
    }
}
