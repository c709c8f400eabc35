//! Reading JSON that may have any shape. What is missing, or of another type, reads as empty.

use serde_json::Value;

use crate::{Kind, TypeRef};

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

/// Whether an object is of this kind, in any version.
pub fn is<K: Kind>(object: &Value) -> bool {
    object["kind"] == K::KIND
        && TypeRef::new(text(&object["apiVersion"]), K::KIND).group() == TypeRef::of::<K>().group()
}
