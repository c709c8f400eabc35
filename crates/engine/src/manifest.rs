//! Turns what a function wants into the object that is applied.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use plumb_api::names::{annotation, label};
use plumb_object::json::text;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::composite::set;
use crate::reference::controller_of;
use crate::{Composite, Existing, Prune};

const MAX_GENERATED_NAME: usize = 63;
const HASH_DIGITS: usize = 12;
const MAX_NAME: usize = 253;
/// Metadata that only the server sets. Functions that copy an observed object hand it back.
const SERVER_METADATA: [&str; 7] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "uid",
];

/// Names a child. The name that it has wins, then the function's, then one made from the composite's UID and the key.
/// `is_taken` tells the names of children with other keys: one that has moved keeps the name made from its old key.
pub(crate) fn name(
    manifest: &mut Value,
    key: &str,
    composite: &Composite<'_>,
    existing: Option<&Existing>,
    is_taken: impl Fn(&str) -> bool,
) {
    if let Some(existing) = existing {
        for field in ["name", "namespace", "generateName"] {
            match &existing.object["metadata"][field] {
                Value::Null => remove_metadata(manifest, field),
                value => set(manifest, &["metadata", field], value.clone()),
            }
        }
    }
    if text(&manifest["metadata"]["name"]).is_empty() {
        let prefix = name_prefix(manifest, composite);
        let mut name = generated_name(&prefix, composite.uid(), key);
        while is_taken(&name) {
            name = generated_name(&prefix, composite.uid(), &name);
        }
        set(manifest, &["metadata", "name"], name.into());
        set(manifest, &["metadata", "generateName"], prefix.into());
    }
}

/// The name that a nameless manifest gets under a key, if that name is free.
pub(crate) fn generated_name_for(manifest: &Value, key: &str, composite: &Composite<'_>) -> String {
    generated_name(&name_prefix(manifest, composite), composite.uid(), key)
}

fn name_prefix(manifest: &Value, composite: &Composite<'_>) -> String {
    match text(&manifest["metadata"]["generateName"]) {
        "" => format!("{}-", composite.root_name()),
        given => given.to_owned(),
    }
}

fn generated_name(prefix: &str, uid: &str, key: &str) -> String {
    let hash = hex::encode(Sha256::digest([uid, key].concat()));
    let stem = prefix.strip_suffix('-').unwrap_or(prefix);
    let stem = &stem[..stem.floor_char_boundary(MAX_GENERATED_NAME - HASH_DIGITS - 1)];
    // No part of a name may start with a hyphen.
    format!("{}-{}", stem.trim_end_matches('.'), &hash[..HASH_DIGITS])
}

/// Adds the labels, the key and the owner by which a child is known.
pub(crate) fn mark(manifest: &mut Value, key: &str, composite: &Composite<'_>, existing: Option<&Existing>) {
    set(manifest, &["metadata", "annotations", annotation::RESOURCE_NAME], key.into());
    set(manifest, &["metadata", "labels", label::COMPOSITE], composite.root_name().into());
    if let (Some(name), Some(namespace)) = (composite.label(label::CLAIM_NAME), composite.label(label::CLAIM_NAMESPACE))
    {
        set(manifest, &["metadata", "labels", label::CLAIM_NAME], name.into());
        set(manifest, &["metadata", "labels", label::CLAIM_NAMESPACE], namespace.into());
    }
    let defaults = &composite.rules.prune_defaults;
    // Written down, so that it still holds when the Composition that gave it has changed or gone.
    if let Some(default) =
        defaults.for_object(manifest).filter(|_| annotation_of(manifest, annotation::PRUNE).is_none())
    {
        set(manifest, &["metadata", "annotations", annotation::PRUNE], default.as_str().into());
    }
    // Where neither says anything, a person may have, on the live child.
    let by_hand = existing.filter(|_| annotation_of(manifest, annotation::PRUNE).is_none());
    let policy = Prune::of(by_hand.map_or(&*manifest, |live| &live.object), defaults);
    mark_owner(manifest, composite, policy);
}

/// Foreground deletion takes all that a composite owns, so a child that must outlive it is never owned.
fn mark_owner(manifest: &mut Value, composite: &Composite<'_>, policy: Prune) {
    let given = manifest["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    let mut owners: Vec<Value> = given.filter(|owner| owner["uid"] != composite.uid()).cloned().collect();
    if policy == Prune::Orphan {
        set(manifest, &["metadata", "annotations", annotation::COMPOSED_BY], composite.composed_by_value().into());
    } else {
        remove_annotation(manifest, annotation::COMPOSED_BY);
        owners.push(composite.owner_reference());
    }
    if owners.is_empty() {
        remove_metadata(manifest, "ownerReferences");
    } else {
        set(manifest, &["metadata", "ownerReferences"], owners.into());
    }
}

/// Like [`check_form`], for a composite's child.
pub(crate) fn check_shape(manifest: &Value, composite: &Composite<'_>) -> Result<(), String> {
    check_form(manifest)?;
    if controller_of(manifest).is_some() && !composite.controls(manifest) {
        return Err("metadata.ownerReferences names another controller".into());
    }
    Ok(())
}

/// Finds what must not be passed on to the server: because it would be misread, or its error would quote a secret.
pub(crate) fn check_form(manifest: &Value) -> Result<(), String> {
    if let Some(field) =
        ["apiVersion", "kind"].into_iter().find(|field| manifest[field].as_str().is_none_or(str::is_empty))
    {
        return Err(format!("it has no {field}"));
    }
    let metadata = &manifest["metadata"];
    let maps = [
        ("metadata", metadata),
        ("metadata.labels", &metadata["labels"]),
        ("metadata.annotations", &metadata["annotations"]),
    ];
    if let Some((field, _)) = maps.iter().find(|(_, value)| !value.is_null() && !value.is_object()) {
        return Err(format!("{field} must be an object"));
    }
    let names = ["name", "generateName", "namespace"];
    if let Some(field) = names.iter().find(|field| !metadata[field].is_null() && !metadata[field].is_string()) {
        return Err(format!("metadata.{field} must be a string"));
    }
    let is_no_text = |name: &&&str| !matches!(metadata["annotations"][name], Value::Null | Value::String(_));
    let ours = [annotation::DEPENDS_ON, annotation::MOVED_FROM, annotation::PRUNE, annotation::READY_WHEN];
    if let Some(name) = ours.iter().find(is_no_text) {
        return Err(format!("the annotation {name} must be a string: put it in quotes"));
    }
    if is_secret(manifest) { check_secret(manifest) } else { Ok(()) }
}

fn check_secret(secret: &Value) -> Result<(), String> {
    for field in ["data", "stringData"].into_iter().filter(|field| !secret[field].is_null()) {
        let entries = secret[field].as_object().ok_or_else(|| format!("{field} must be an object"))?;
        if let Some((key, _)) = entries.iter().find(|(_, value)| !value.is_string() && !value.is_null()) {
            return Err(format!("{field}[{key}] must be a string"));
        }
    }
    Ok(())
}

/// A name that cannot be requested must not enter the references, where it would fail every later pass.
pub(crate) fn check_name(field: &str, name: &str) -> Result<(), String> {
    if name.len() > MAX_NAME || matches!(name, "." | "..") || name.contains(['/', '%']) {
        return Err(format!("metadata.{field} {name:?} is not a valid name"));
    }
    Ok(())
}

/// Spells a manifest as the server will store it, so that it can be compared with what is there.
pub fn normalise(manifest: &mut Value) {
    SERVER_METADATA.iter().for_each(|field| remove_metadata(manifest, field));
    let secret = is_secret(manifest);
    let Some(fields) = manifest.as_object_mut() else { return };
    fields.remove("status");
    if secret && let Some(Value::Object(plain)) = fields.remove("stringData") {
        for (key, value) in plain {
            set(manifest, &["data", &key], BASE64_STANDARD.encode(value.as_str().unwrap_or_default()).into());
        }
    }
    whole_floats_to_integers(manifest);
}

pub(crate) fn whole_floats_to_integers(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < i64::MAX as f64) {
                *number = (whole as i64).into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(whole_floats_to_integers),
        Value::Object(fields) => fields.values_mut().for_each(whole_floats_to_integers),
        _ => {}
    }
}

/// Marks a manifest with the generation of the composite that last changed it, or removes the mark.
pub fn stamp(manifest: &mut Value, generation: Option<i64>) {
    match generation {
        Some(generation) => {
            set(manifest, &["metadata", "annotations", annotation::CHANGED_AT], generation.to_string().into())
        }
        None => remove_annotation(manifest, annotation::CHANGED_AT),
    }
}

/// The generation that [`stamp`] left on a child.
pub fn changed_at(object: &Value) -> Option<i64> {
    object["metadata"]["annotations"][annotation::CHANGED_AT].as_str()?.parse().ok()
}

pub(crate) fn annotation_of<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][name].as_str()
}

/// The keys that an annotation lists. Templates leave stray commas, so empty ones do not count.
pub(crate) fn keys_in<'a>(object: &'a Value, annotation: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    annotation_of(object, annotation).unwrap_or_default().split(',').map(str::trim).filter(|key| !key.is_empty())
}

pub(crate) fn remove_annotation(manifest: &mut Value, name: &str) {
    let annotations = manifest.get_mut("metadata").and_then(|metadata| metadata.get_mut("annotations"));
    annotations.and_then(Value::as_object_mut).map(|annotations| annotations.remove(name));
}

pub(crate) fn finalizers(object: &Value) -> impl Iterator<Item = &str> {
    object["metadata"]["finalizers"].as_array().into_iter().flatten().filter_map(Value::as_str)
}

pub(crate) fn add_finalizer(object: &mut Value, name: &str) {
    if finalizers(object).all(|present| present != name) {
        let all = finalizers(object).chain([name]).collect();
        set(object, &["metadata", "finalizers"], all);
    }
}

pub(crate) fn remove_finalizer(object: &mut Value, name: &str) {
    if let Some(Value::Array(all)) = object.get_mut("metadata").and_then(|metadata| metadata.get_mut("finalizers")) {
        all.retain(|present| present != name);
    }
}

pub(crate) fn remove_metadata(manifest: &mut Value, field: &str) {
    if let Some(metadata) = manifest.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.remove(field);
    }
}

fn is_secret(manifest: &Value) -> bool {
    manifest["kind"] == "Secret" && manifest["apiVersion"] == "v1"
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::app;

    #[test]
    fn generated_names_fit_a_label_and_keep_their_hash() {
        let hash = &hex::encode(Sha256::digest("uidkey"))[..12];
        assert_eq!(generated_name("app", "uid", "key"), format!("app-{hash}"));
        assert_eq!(generated_name("app-", "uid", "key"), format!("app-{hash}"));
        assert_eq!(generated_name(&"a".repeat(63), "uid", "key"), format!("{}-{hash}", "a".repeat(50)));
        let dotted = format!("{}.example.org", "a".repeat(49));
        assert_eq!(generated_name(&dotted, "uid", "key"), format!("{}-{hash}", "a".repeat(49)));
    }

    #[test]
    fn a_manifest_is_spelt_as_the_server_stores_it() {
        let mut secret = json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a", "creationTimestamp": null},
            "data": {"a": "b2xk", "b": "a2VwdA=="}, "stringData": {"a": "new"}, "size": 2.0, "status": {},
        });
        normalise(&mut secret);
        let expected = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": {"a": "bmV3", "b": "a2VwdA=="}, "size": 2});
        assert_eq!(secret, expected);
    }

    #[test]
    fn a_secret_of_the_wrong_shape_is_refused_without_quoting_it() {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"pin": 4711}});
        assert_eq!(check_shape(&secret, &app()), Err("stringData[pin] must be a string".into()));
    }
}
