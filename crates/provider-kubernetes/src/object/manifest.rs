//! From the manifest in a spec to what is applied. Nothing here does I/O.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use plumb_client::Key;
use plumb_managed::Failure;
use plumb_object::fieldpath::FieldPath;
use plumb_object::json::fields;
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use serde_json::{Map, Value};

use super::accessors::invalid;

/// Metadata that is dropped, since manifests are often pasted from `kubectl get`. An apply would fail on these fields,
/// or never look settled.
const SET_BY_THE_SERVER: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];

/// The target as it should be. It lives for one reconcile, so what is patched in never reaches the Object's spec.
#[derive(Debug)]
pub(super) struct Manifest {
    /// The object that it describes.
    pub(super) target: ObjectRef,
    pub(super) body: Value,
    /// Where values were patched in.
    pub(super) patched_paths: Vec<FieldPath>,
    /// Where values from Secrets were patched in.
    pub(super) secret_paths: Vec<FieldPath>,
}

/// A value from a referent, on its way into the manifest.
pub(super) struct Patch {
    /// The position of its reference in `spec.references`.
    pub(super) index: usize,
    pub(super) to: FieldPath,
    pub(super) value: Value,
    pub(super) is_secret: bool,
}

impl Manifest {
    pub(super) fn new(mut body: Value, default_name: &str, patches: &[&Patch]) -> Result<Self, Failure> {
        let mut patched_paths = Vec::new();
        let mut secret_paths = Vec::new();
        for patch in patches {
            let refused = |error| invalid(format!("spec.references[{}].toFieldPath: {error}", patch.index));
            patch.to.set(&mut body, patch.value.clone()).map_err(refused)?;
            patched_paths.push(patch.to.clone());
            if patch.is_secret {
                secret_paths.push(patch.to.clone());
            }
        }
        let target = target_of(&body, default_name)?;
        body.set_metadata("name", target.name.as_str());
        Ok(Self { target, body, patched_paths, secret_paths })
    }

    /// Whether it only names its target, as a Namespace's often does. Applying it then leaves no `managedFields`.
    pub(super) fn is_bare(&self) -> bool {
        let has_only = |value: &Value, names: &[&str]| {
            fields(value).all(|(name, field)| names.contains(&&**name) || is_empty(field))
        };
        has_only(&self.body, &["apiVersion", "kind", "metadata"])
            && has_only(&self.body["metadata"], &["name", "namespace"])
    }

    /// Puts it into the form in which the server stores it, so that the two can be compared.
    pub(super) fn normalized(mut self, is_namespaced: bool, has_status: bool) -> Result<Self, Failure> {
        if is_namespaced && self.target.namespace.is_none() {
            return Err(mistake("metadata.namespace", &format!("is required for a {}", self.target.r#type.kind)));
        }
        if !is_namespaced {
            self.target.namespace = None;
        }
        if let Some(metadata) = self.body["metadata"].as_object_mut() {
            metadata
                .retain(|field, _| !SET_BY_THE_SERVER.contains(&&**field) && (is_namespaced || field != "namespace"));
        }
        let is_secret = self.body.is_secret();
        if let Some(body) = self.body.as_object_mut() {
            body.retain(|field, _| !has_status || field != "status");
            if is_secret {
                encode_string_data(body);
            }
        }
        Ok(self)
    }
}

/// The object that a manifest describes.
pub(super) fn target_of(manifest: &Value, default_name: &str) -> Result<ObjectRef, Failure> {
    let metadata = &manifest["metadata"];
    if !(metadata.is_object() || metadata.is_null()) {
        return Err(mistake("metadata", "must be an object"));
    }
    let required = |field| optional_string(&manifest[field], field)?.ok_or_else(|| mistake(field, "is required"));
    let segment = |field, path| match optional_string(&metadata[field], path)? {
        Some(name) if !Key::named(&name).is_addressable() => Err(mistake(path, "is not a name")),
        name => Ok(name),
    };
    Ok(ObjectRef {
        r#type: TypeRef::new(required("apiVersion")?, required("kind")?),
        namespace: segment("namespace", "metadata.namespace")?,
        name: segment("name", "metadata.name")?.unwrap_or_else(|| default_name.to_owned()),
    })
}

/// Whether a manifest describes `target`. For a cluster-scoped target, the manifest's namespace is ignored.
pub(super) fn names(manifest: &Value, default_name: &str, target: &ObjectRef) -> Result<bool, Failure> {
    let mut described = target_of(manifest, default_name)?;
    if target.namespace.is_none() {
        described.namespace = None;
    }
    Ok(described.is_same_as(target))
}

/// Whether a value has nothing in it but nulls, empty lists and objects of those.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_empty),
        Value::Array(items) => items.is_empty(),
        other => other.is_null(),
    }
}

fn optional_string(value: &Value, path: &str) -> Result<Option<String>, Failure> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
        _ => Err(mistake(path, "must be a string")),
    }
}

fn mistake(path: &str, problem: &str) -> Failure {
    invalid(format!("spec.forProvider.manifest.{path} {problem}"))
}

/// Moves a Secret's `stringData` into `data`. The server never returns the former, so drift in it would go unseen.
/// What is malformed is left for the server to refuse.
fn encode_string_data(secret: &mut Map<String, Value>) {
    let Some(Value::Object(plain)) = secret.get("stringData") else { return };
    let mut encoded = Map::new();
    for (key, value) in plain {
        let Some(text) = value.as_str() else { return };
        encoded.insert(key.clone(), BASE64_STANDARD.encode(text).into());
    }
    match secret.entry("data").or_insert(Value::Null) {
        Value::Object(data) => data.extend(encoded),
        data @ Value::Null => *data = encoded.into(),
        _ => return,
    }
    secret.remove("stringData");
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn normalized(manifest: Value, is_namespaced: bool) -> Result<Value, String> {
        let normalized =
            Manifest::new(manifest, "object", &[]).and_then(|manifest| manifest.normalized(is_namespaced, true));
        normalized.map(|manifest| manifest.body).map_err(|failure| failure.message)
    }

    #[test]
    fn a_pasted_manifest_loses_what_only_the_server_sets() {
        let metadata = json!({"namespace": "ignored", "uid": "1", "creationTimestamp": null});
        let pasted = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata, "status": {}});
        let expected = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "object"}});
        assert_eq!(normalized(pasted, false), Ok(expected));
    }

    #[test]
    fn string_data_overrides_data_as_on_the_server() {
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "", "b": ""}, "stringData": {"b": "x"}});
        let body = normalized(secret, false).unwrap();
        assert_eq!((&body["data"], body.get("stringData")), (&json!({"a": "", "b": "eA=="}), None));
    }

    #[test]
    fn a_mistake_is_named_by_its_field() {
        let with = |metadata| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        for (manifest, expected) in [
            (json!({"apiVersion": "v1"}), "kind is required"),
            (json!({"apiVersion": 1, "kind": "A"}), "apiVersion must be a string"),
            (with(json!([])), "metadata must be an object"),
            (with(json!({"name": "../a"})), "metadata.name is not a name"),
            (with(json!({"namespace": ""})), "metadata.namespace is required for a ConfigMap"),
        ] {
            assert_eq!(normalized(manifest, true), Err(format!("spec.forProvider.manifest.{expected}")));
        }
    }
}
