//! Turns what a function wants into the object that is applied.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use plumb_api::names::{annotation, label};
use plumb_object::ObjectExt;
use plumb_object::json::{set, text};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::owner::has_uid;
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
                Value::Null => {
                    manifest.remove_metadata(field);
                }
                value => manifest.set_metadata(field, value.clone()),
            }
        }
    }
    if manifest.name().is_empty() {
        let prefix = name_prefix(manifest, composite);
        let mut name = generated_name(&prefix, composite.uid(), key);
        while is_taken(&name) {
            name = generated_name(&prefix, composite.uid(), &name);
        }
        manifest.set_metadata("name", name);
        manifest.set_metadata("generateName", prefix);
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
    manifest.set_annotation(annotation::RESOURCE_NAME, key);
    manifest.set_label(label::COMPOSITE, composite.root_name());
    if let (Some(name), Some(namespace)) = (composite.label(label::CLAIM_NAME), composite.label(label::CLAIM_NAMESPACE))
    {
        manifest.set_label(label::CLAIM_NAME, name);
        manifest.set_label(label::CLAIM_NAMESPACE, namespace);
    }
    let defaults = &composite.rules.prune_defaults;
    // The default is written on the child, so that it still holds when the Composition that gave it has changed or
    // gone.
    if manifest.annotation(annotation::PRUNE).is_none()
        && let Some(default) = defaults.for_object(manifest)
    {
        manifest.set_annotation(annotation::PRUNE, default.as_str());
    }
    // If neither the function nor a default states a policy, a person may have set one on the live child.
    let policy = match existing {
        Some(live) if manifest.annotation(annotation::PRUNE).is_none() => Prune::of(&live.object, defaults),
        _ => Prune::of(manifest, defaults),
    };
    mark_owner(manifest, composite, policy);
}

/// Makes the composite the controller of a child, or only names it in an annotation if the child is to be orphaned.
/// Foreground deletion takes all that a composite owns, so a child that must outlive it is never owned.
fn mark_owner(manifest: &mut Value, composite: &Composite<'_>, policy: Prune) {
    let others = manifest.owners().filter(|owner| !has_uid(owner, composite.uid()));
    let mut owners: Vec<Value> = others.map(|owner| owner.entry.clone()).collect();
    if policy == Prune::Orphan {
        manifest.set_annotation(annotation::COMPOSED_BY, &composite.composed_by_value());
    } else {
        manifest.remove_annotation(annotation::COMPOSED_BY);
        owners.push(composite.owner_reference());
    }
    if owners.is_empty() {
        manifest.remove_metadata("ownerReferences");
    } else {
        manifest.set_metadata("ownerReferences", owners);
    }
}

/// Refuses a child's manifest that fails [`check_form`], or that names another controller than its composite.
pub(crate) fn check_shape(manifest: &Value, composite: &Composite<'_>) -> Result<(), String> {
    check_form(manifest)?;
    if manifest.controller().is_some() && !composite.controls(manifest) {
        return Err("metadata.ownerReferences names another controller".into());
    }
    Ok(())
}

/// Finds what must not be passed on to the server: because it would be misread, or its error would quote a secret.
pub(crate) fn check_form(manifest: &Value) -> Result<(), String> {
    for field in ["apiVersion", "kind"] {
        if text(&manifest[field]).is_empty() {
            return Err(format!("it has no {field}"));
        }
    }
    let metadata = &manifest["metadata"];
    let maps = [
        ("metadata", metadata),
        ("metadata.labels", &metadata["labels"]),
        ("metadata.annotations", &metadata["annotations"]),
    ];
    for (field, value) in maps {
        if !value.is_null() && !value.is_object() {
            return Err(format!("{field} must be an object"));
        }
    }
    let is_text_or_absent = |value: &Value| value.is_null() || value.is_string();
    for field in ["name", "generateName", "namespace"] {
        if !is_text_or_absent(&metadata[field]) {
            return Err(format!("metadata.{field} must be a string"));
        }
    }
    for name in [annotation::DEPENDS_ON, annotation::MOVED_FROM, annotation::PRUNE, annotation::READY_WHEN] {
        if !is_text_or_absent(&metadata["annotations"][name]) {
            return Err(format!("the annotation {name} must be a string: put it in quotes"));
        }
    }
    if manifest.is_secret() { check_secret(manifest) } else { Ok(()) }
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

/// Refuses a name that cannot be part of a URL. In the references it would fail every later reconcile.
pub(crate) fn check_name(field: &str, name: &str) -> Result<(), String> {
    if name.len() > MAX_NAME || matches!(name, "." | "..") || name.contains(['/', '%']) {
        return Err(format!("metadata.{field} {name:?} is not a valid name"));
    }
    Ok(())
}

/// Spells a manifest as the server will store it, so that it can be compared with what is there.
pub fn normalise(manifest: &mut Value) {
    for field in SERVER_METADATA {
        manifest.remove_metadata(field);
    }
    let is_secret = manifest.is_secret();
    let Some(fields) = manifest.as_object_mut() else { return };
    fields.remove("status");
    if is_secret && let Some(Value::Object(plain)) = fields.remove("stringData") {
        for (key, value) in plain {
            set(manifest, &["data", &key], BASE64_STANDARD.encode(value.as_str().unwrap_or_default()).into());
        }
    }
    whole_floats_to_integers(manifest);
}

/// Turns `3.0` into `3` at every depth. The function protocol has only floats, and the API server stores integers.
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
