//! What an entry of `spec.references` says. Nothing here does I/O; `referents` reads the objects.

use plumb_object::fieldpath::{FieldPath, Segment};
use plumb_object::{ObjectRef, TypeRef};

use crate::api::object::Reference;
use crate::api::{Family, OBJECT};

/// What a reference names, if anything, for an Object in `namespace`.
pub(super) fn referent_of(reference: &Reference, namespace: Option<&str>) -> Option<ObjectRef> {
    let named = reference.patches_from.as_ref().map(|source| &source.referent).or(reference.depends_on.as_ref())?;
    let family = if namespace.is_some() { Family::Namespaced } else { Family::Cluster };
    let object_type = family.kind(OBJECT);
    let api_version = named.api_version.as_deref().unwrap_or(&object_type.api_version);
    let asked = TypeRef::new(api_version, named.kind.as_deref().unwrap_or(OBJECT));
    // Both versions of the Object have one schema, so the watch on the stored one serves.
    let r#type = if asked.is_same_kind(&object_type) { object_type } else { asked };
    let namespace = named.namespace.as_deref().filter(|own| !own.is_empty()).or(namespace);
    Some(ObjectRef::new(r#type, namespace, &named.name))
}

/// Whether a reference could change which object the manifest describes.
pub(super) fn may_move_target(reference: &Reference) -> bool {
    let Ok(Some((_, to))) = patch_paths(reference) else { return false };
    let is = |segment: &Segment, names: &[&str]| matches!(segment, Segment::Field(name) if names.contains(&&**name));
    match to.segments() {
        [only] => is(only, &["apiVersion", "kind", "metadata"]),
        [first, second] => is(first, &["metadata"]) && is(second, &["name", "namespace"]),
        _ => false,
    }
}

/// Where a reference puts a value that it takes straight from a Secret.
pub(super) fn secret_destination(reference: &Reference) -> Option<FieldPath> {
    let (from, to) = patch_paths(reference).ok().flatten()?;
    let is_secret = reference.patches_from.as_ref()?.referent.kind.as_deref() == Some("Secret");
    (is_secret && !is_identity(&from)).then_some(to)
}

/// The name of the Object from which a reference takes a value, and where it puts that.
pub(super) fn patch_from_object(reference: &Reference) -> Option<(&str, FieldPath)> {
    let (from, to) = patch_paths(reference).ok().flatten()?;
    let source = &reference.patches_from.as_ref()?.referent;
    let is_object = source.kind.as_deref().is_none_or(|kind| kind == OBJECT);
    (is_object && !is_identity(&from)).then_some((source.name.as_str(), to))
}

/// Where a reference reads and writes a value, if it patches one. The error says which of the two fields is wrong.
pub(super) fn patch_paths(reference: &Reference) -> Result<Option<(FieldPath, FieldPath)>, String> {
    let Some(source) = &reference.patches_from else { return Ok(None) };
    let from = &source.field_path;
    let parse = |field: &str, text: &str| match text.parse::<FieldPath>() {
        Ok(path) if path.segments().is_empty() => Err(format!("{field} is empty")),
        parsed => parsed.map_err(|error| format!("{field}: {error}")),
    };
    let to = reference.to_field_path.as_ref().unwrap_or(from);
    Ok(Some((parse("patchesFrom.fieldPath", from)?, parse("toFieldPath", to)?)))
}

/// Whether a path leads to a name, a namespace or a UID, which are no secret even of a Secret.
pub(super) fn is_identity(path: &FieldPath) -> bool {
    let [.., Segment::Field(parent), Segment::Field(field)] = path.segments() else { return false };
    parent == "metadata" && matches!(field.as_str(), "name" | "namespace" | "uid")
}
