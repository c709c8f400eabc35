//! Reading JSON that may have any shape. What is missing, or of another type, reads as empty.

use std::borrow::Cow;

use serde_json::{Map, Value};

/// A string, or the empty string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a list, or none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The fields of an object, or none.
pub fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Sets the field at a path. Whatever is in the way and is no object becomes one.
pub fn set(root: &mut Value, path: &[&str], value: Value) {
    let mut slot = root;
    for name in path {
        if !slot.is_object() {
            *slot = Map::new().into();
        }
        slot = &mut slot[name];
    }
    *slot = value;
}

/// Removes the field at a path, and returns it.
pub fn remove(root: &mut Value, path: &[&str]) -> Option<Value> {
    let (last, parents) = path.split_last()?;
    let mut parent = root;
    for name in parents {
        parent = parent.get_mut(name)?;
    }
    parent.as_object_mut()?.remove(*last)
}

/// Visits a value and everything in it, each with its JSON pointer.
pub(crate) fn walk(root: &Value, mut visit: impl FnMut(&str, &Value)) {
    walk_from(root, &mut String::new(), &mut visit);
}

fn walk_from(value: &Value, pointer: &mut String, visit: &mut impl FnMut(&str, &Value)) {
    visit(pointer, value);
    let length = pointer.len();
    for (name, field) in fields(value) {
        pointer.push('/');
        pointer.push_str(&escape_pointer(name));
        walk_from(field, pointer, visit);
        pointer.truncate(length);
    }
    for (index, item) in items(value).iter().enumerate() {
        pointer.push('/');
        pointer.push_str(&index.to_string());
        walk_from(item, pointer, visit);
        pointer.truncate(length);
    }
}

/// The name of a field as a JSON pointer spells it.
pub(crate) fn escape_pointer(name: &str) -> Cow<'_, str> {
    if name.contains(['~', '/']) { name.replace('~', "~0").replace('/', "~1").into() } else { name.into() }
}
