//! The engine's own annotations and finalizers on an object. Everything general is in [`ObjectExt`].

use plumb_api::names::annotation::CHANGED_AT;
use plumb_object::ObjectExt;
use serde_json::Value;

/// Marks a manifest with the generation of the composite that last changed it, or removes the mark.
pub fn stamp(manifest: &mut Value, generation: Option<i64>) {
    if let Some(generation) = generation {
        manifest.set_annotation(CHANGED_AT, &generation.to_string());
    } else {
        manifest.remove_annotation(CHANGED_AT);
    }
}

/// The generation that [`stamp`] left on a child.
pub fn changed_at(object: &Value) -> Option<i64> {
    object.annotation(CHANGED_AT)?.parse().ok()
}

/// The keys that an annotation lists. Templates leave stray commas, so empty ones do not count.
pub(crate) fn keys_in<'a>(object: &'a Value, annotation: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    object.annotation(annotation).unwrap_or_default().split(',').map(str::trim).filter(|key| !key.is_empty())
}

/// Appends a finalizer, unless the object has it.
pub(crate) fn add_finalizer(object: &mut Value, name: &str) {
    if !object.has_finalizer(name) {
        let all: Value = object.finalizers().chain([name]).collect();
        object.set_metadata("finalizers", all);
    }
}

/// Removes a finalizer. An emptied list stays, so that a patch states it.
pub(crate) fn remove_finalizer(object: &mut Value, name: &str) {
    if let Some(Value::Array(all)) = object.get_mut("metadata").and_then(|metadata| metadata.get_mut("finalizers")) {
        all.retain(|present| present != name);
    }
}
