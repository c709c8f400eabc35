//! The Secret values that an Object keeps out of `status.atProvider.manifest`, and putting them back for a reader.
//!
//! Each such string reads [`REDACTED`] in the status, and is one entry of a Secret beside the Object. That Secret is
//! written before the status, so the server's copy of it is never older than any status that a reader has.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use plumb_api::SecretRef;
use plumb_client::{ApiError, Cluster, Key};
pub use plumb_object::redact::REDACTED;
use plumb_object::{ObjectExt, TypeRef};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

const SECRETS: WatchSpec = WatchSpec { role: "Secret", predicate: Predicate::Everything };

/// An Object's `status.atProvider.hidden`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hidden {
    /// The Secret that has the values.
    pub secret_ref: SecretRef,
    /// The Secret's resourceVersion when the status was written.
    pub secret_version: String,
    /// JSON pointers into the manifest.
    pub fields: Vec<String>,
}

impl Hidden {
    /// What an object hides, if it is an Object that has such a Secret.
    pub fn of(object: &Value) -> Option<Self> {
        let stated = object["status"]["atProvider"].get("hidden")?;
        let r#type = object.type_ref();
        let is_provider_group = matches!(r#type.group(), "kubernetes.crossplane.io" | "kubernetes.m.crossplane.io");
        if r#type.kind != "Object" || !is_provider_group {
            return None;
        }
        let mut hidden = Self::deserialize(stated).ok()?;
        // Whoever may write a status must not be able to have any other Secret read.
        hidden.secret_ref = secret_of(object, &hidden.secret_ref.namespace);
        Some(hidden)
    }

    /// The Object with the values from its Secret in their places.
    ///
    /// # Errors
    /// If one is missing, unless the Object is being deleted. The garbage collector may then have taken the Secret.
    pub fn restore(&self, object: &Value, secret: Option<&Value>) -> Result<Value, String> {
        let (restored, is_whole) = self.restore_available(object, secret);
        if is_whole || object.is_deleting() {
            return Ok(restored);
        }
        let SecretRef { name, namespace } = &self.secret_ref;
        Err(format!(
            "the hidden values of its status are not in Secret {namespace}/{name} until it next sees its target"
        ))
    }

    /// The Object with the values that the Secret has and without the other hidden fields, and whether it had them all.
    pub fn restore_available(&self, object: &Value, secret: Option<&Value>) -> (Value, bool) {
        let mut restored = object.clone();
        let mut is_whole = true;
        let Some(at_provider) = restored.pointer_mut("/status/atProvider").and_then(Value::as_object_mut) else {
            return (restored, is_whole);
        };
        at_provider.remove("hidden");
        let manifest = at_provider.entry("manifest").or_insert(Value::Null);
        for field in &self.fields {
            let value = secret.and_then(|secret| read(secret, manifest, field));
            if let (Some(value), Some(slot)) = (value, manifest.pointer_mut(field)) {
                *slot = value.into();
            } else {
                is_whole = false;
                remove(manifest, field);
            }
        }
        (restored, is_whole)
    }

    /// Reads the Secret, from the cache only if that has the very version which the status was written with.
    pub async fn secret(&self, ctx: &ReconcileContext, cluster: &Cluster) -> Result<Option<Arc<Value>>, ApiError> {
        let api = cluster.api(&TypeRef::new("v1", "Secret")).await?;
        let key = Key::new(Some(&self.secret_ref.namespace), &self.secret_ref.name);
        let mut found = ctx.get(&api, &key, SECRETS).await?;
        if found.as_ref().is_none_or(|cached| cached.resource_version() != self.secret_version) {
            found = api.get(&key).await?;
        }
        found.map(|secret| secret.content()).transpose().map_err(|error| ApiError::Malformed(error.to_string()))
    }
}

/// Any object as a function should see it: an Object gets its hidden values back. It fails rather than show a placeholder.
pub async fn reveal(ctx: &ReconcileContext, object: Arc<Value>) -> Result<Arc<Value>, ReconcileError> {
    let Some(hidden) = Hidden::of(&object) else { return Ok(object) };
    let secret = if hidden.fields.is_empty() { None } else { hidden.secret(ctx, ctx.cluster()).await? };
    let name = object.name();
    let restored = hidden.restore(&object, secret.as_deref());
    restored.map(Arc::new).map_err(|why| ReconcileError::Failed(format!("Object {name}: {why}")))
}

/// The Secret for an Object's hidden values. It is in the Object's namespace or, if that has none, in `fallback`.
///
/// The name does not depend on the UID, so that a restored Object takes up its restored Secret.
pub fn secret_of(object: &Value, fallback: &str) -> SecretRef {
    let identity = format!("{}/{}", object.type_ref().group(), object.name());
    let namespace = object.namespace().unwrap_or(fallback).to_owned();
    SecretRef { name: format!("object-values-{}", digest(&identity)), namespace }
}

/// The Secret's `data` for these fields of a manifest.
pub fn entries(manifest: &Value, fields: &[String]) -> Map<String, Value> {
    let mut data = Map::new();
    for field in fields {
        let Some(text) = manifest.pointer(field).and_then(Value::as_str) else { continue };
        let encoded = if is_encoded(manifest, field) { text.to_owned() } else { BASE64_STANDARD.encode(text) };
        data.insert(key(manifest, field), encoded.into());
    }
    data
}

/// The key in the Secret for one field of a manifest. A pointer has characters and a length that no key may have.
pub fn key(manifest: &Value, field: &str) -> String {
    format!("{}-{}", if is_encoded(manifest, field) { "data" } else { "text" }, digest(field))
}

/// Whether a field is base64 already. A Secret's entries are not encoded twice, or those of a large one would not fit.
fn is_encoded(manifest: &Value, field: &str) -> bool {
    manifest.is_secret() && field.starts_with("/data/")
}

fn read(secret: &Value, manifest: &Value, field: &str) -> Option<String> {
    let encoded = secret["data"][key(manifest, field)].as_str()?;
    if is_encoded(manifest, field) {
        return Some(encoded.to_owned());
    }
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()
}

/// Removes the field at a JSON pointer. An item of a list becomes null, so that the pointers to later items stay right.
fn remove(manifest: &mut Value, field: &str) {
    let Some((parent, name)) = field.rsplit_once('/') else { return };
    if let Some(fields) = manifest.pointer_mut(parent).and_then(Value::as_object_mut) {
        fields.remove(&name.replace("~1", "/").replace("~0", "~"));
    } else if let Some(item) = manifest.pointer_mut(field) {
        item.take();
    }
}

/// 80 bits of a text's SHA-256, for use in a name.
pub fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..10])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn target(password: &str, copy: &str) -> Value {
        let metadata = json!({"annotations": {"example.org/copy": copy}});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"password": password}})
    }

    fn fields() -> Vec<String> {
        vec!["/data/password".into(), "/metadata/annotations/example.org~1copy".into()]
    }

    fn object() -> Value {
        let secret_ref = SecretRef { name: "admin-token".into(), namespace: "kube-system".into() };
        let hidden = Hidden { secret_ref, secret_version: "1".into(), fields: fields() };
        json!({
            "apiVersion": "kubernetes.m.crossplane.io/v1alpha1",
            "kind": "Object",
            "metadata": {"name": "login", "namespace": "shop"},
            "status": {"atProvider": {"manifest": target(REDACTED, REDACTED), "hidden": hidden}},
        })
    }

    #[test]
    fn what_was_stored_comes_back_as_it_was() {
        let whole = target("/w==", "hunter2");
        let secret = json!({"data": entries(&whole, &fields())});
        let restored = Hidden::of(&object()).unwrap().restore(&object(), Some(&secret)).unwrap();
        assert_eq!(restored["status"]["atProvider"], json!({"manifest": whole}));
    }

    #[test]
    fn a_missing_value_is_an_error_and_never_a_placeholder() {
        let mut object = object();
        let hidden = Hidden::of(&object).unwrap();
        assert!(hidden.restore(&object, None).is_err());
        assert!(hidden.restore(&object, Some(&json!({"data": {}}))).is_err());

        object["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
        assert!(!hidden.restore(&object, None).unwrap().to_string().contains(REDACTED));
    }

    #[test]
    fn a_status_cannot_choose_the_secret_that_is_read() {
        let mut object = object();
        let SecretRef { name, namespace } = Hidden::of(&object).unwrap().secret_ref;
        assert!(name.starts_with("object-values-") && namespace == "shop");

        object["apiVersion"] = "example.org/v1".into();
        assert_eq!(Hidden::of(&object), None);
    }
}
