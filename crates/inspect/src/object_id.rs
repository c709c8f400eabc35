//! `Kind.group/namespace/name`, the key of an object in maps and in the page's URLs. It is equal for all versions.

use plumb_object::{ObjectRef, TypeRef};
use serde_json::Value;

/// The ID of the object that a reference names.
pub(crate) fn id(reference: &ObjectRef) -> String {
    let namespace = reference.namespace.as_deref().unwrap_or_default();
    format!("{}/{namespace}/{}", qualified_kind(&reference.r#type), reference.name)
}

/// The ID of an object.
pub(crate) fn id_of(object: &Value) -> String {
    id(&ObjectRef::to(object))
}

/// The inverse of [`id`]. The version is left empty.
pub(crate) fn parse_id(id: &str) -> Option<ObjectRef> {
    let (qualified, rest) = id.split_once('/')?;
    let (namespace, name) = rest.split_once('/')?;
    let (kind, group) = qualified.split_once('.').unwrap_or((qualified, ""));
    Some(ObjectRef::new(TypeRef::new(format!("{group}/"), kind), Some(namespace), name))
}

/// `Kind.group`, as kubectl takes it.
pub(crate) fn qualified_kind(r#type: &TypeRef) -> String {
    match r#type.group() {
        "" => r#type.kind.clone(),
        group => format!("{}.{group}", r#type.kind),
    }
}
