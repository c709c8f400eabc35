//! The merge patches that save the engine's edits to a composite or claim.

use serde_json::{Map, Value};

/// The merge patch that adds or replaces what `new` has and `old` lacks, unless they are equal.
///
/// Unlike [`plumb_object::merge_patch::between`], it never removes a field that only `old` has, which may be a user's.
pub(crate) fn additions(old: &Value, new: &Value) -> Option<Value> {
    if std::ptr::eq(old, new) || old == new {
        return None;
    }
    let (Value::Object(_), Value::Object(fields)) = (old, new) else { return Some(new.clone()) };
    let mut patch = Map::new();
    for (name, field) in fields {
        if let Some(change) = additions(&old[name], field) {
            patch.insert(name.clone(), change);
        }
    }
    Some(patch.into())
}
