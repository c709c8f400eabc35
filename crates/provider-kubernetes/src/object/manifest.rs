//! From the manifest in a spec to what is applied. Nothing here does I/O.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use plumb_api::fieldpath::FieldPath;
use plumb_managed::Failure;
use plumb_object::ObjectExt;
use plumb_object::ObjectRef;
use plumb_object::TypeRef;
use plumb_runtime::Key;
use serde_json::{Map, Value};

use super::invalid;
use super::references::Referent;

/// Manifests are often pasted from `kubectl get`. An apply would fail on these, or never look settled.
const SET_BY_THE_SERVER: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];

/// The target as it should be. It lives for one pass, so what is patched in never reaches the Object's spec.
#[derive(Debug)]
pub(super) struct Manifest {
    pub(super) place: ObjectRef,
    pub(super) body: Value,
    /// Where values were patched in.
    pub(super) patched_paths: Vec<FieldPath>,
    /// Where values from Secrets were patched in.
    pub(super) secret_paths: Vec<FieldPath>,
}

impl Manifest {
    pub(super) fn new(mut body: Value, default_name: &str, referents: &[Referent]) -> Result<Self, Failure> {
        let (mut patched_paths, mut secret_paths) = (Vec::new(), Vec::new());
        for patch in referents.iter().filter_map(|referent| referent.patch.as_ref()) {
            let refused = |error| invalid(format!("spec.references[{}].toFieldPath: {error}", patch.index));
            patch.to.set(&mut body, patch.value.clone()).map_err(refused)?;
            patched_paths.push(patch.to.clone());
            secret_paths.extend(patch.is_secret.then(|| patch.to.clone()));
        }
        let place = place_of(&body, default_name)?;
        body["metadata"]["name"] = place.name.as_str().into();
        Ok(Self { place, body, patched_paths, secret_paths })
    }

    /// Whether it only names its target, as a Namespace's often does. Applying it then leaves no `managedFields`.
    pub(super) fn is_bare(&self) -> bool {
        let has_only = |value: &Value, names: &[&str]| {
            value.as_object().into_iter().flatten().all(|(name, field)| names.contains(&&**name) || is_hollow(field))
        };
        has_only(&self.body, &["apiVersion", "kind", "metadata"])
            && has_only(&self.body["metadata"], &["name", "namespace"])
    }

    /// Puts it into the form in which the server stores it, so that the two can be compared.
    pub(super) fn fitted(mut self, is_namespaced: bool, has_status: bool) -> Result<Self, Failure> {
        if is_namespaced && self.place.namespace.is_none() {
            return Err(mistake("metadata.namespace", &format!("is required for a {}", self.place.r#type.kind)));
        }
        self.place.namespace.take_if(|_| !is_namespaced);
        if let Some(metadata) = self.body["metadata"].as_object_mut() {
            metadata
                .retain(|field, _| !SET_BY_THE_SERVER.contains(&&**field) && (is_namespaced || field != "namespace"));
        }
        let is_secret = self.body.is_secret();
        if let Some(fields) = self.body.as_object_mut() {
            fields.retain(|field, _| !has_status || field != "status");
            if is_secret {
                encode_string_data(fields);
            }
        }
        Ok(self)
    }
}

/// The object that a manifest describes.
pub(super) fn place_of(manifest: &Value, default_name: &str) -> Result<ObjectRef, Failure> {
    let metadata = &manifest["metadata"];
    if !(metadata.is_object() || metadata.is_null()) {
        return Err(mistake("metadata", "must be an object"));
    }
    let required = |field| text(&manifest[field], field)?.ok_or_else(|| mistake(field, "is required"));
    let segment = |field, path| match text(&metadata[field], path)? {
        Some(name) if !Key::named(&name).is_addressable() => Err(mistake(path, "is not a name")),
        name => Ok(name),
    };
    Ok(ObjectRef {
        r#type: TypeRef::new(required("apiVersion")?, required("kind")?),
        namespace: segment("namespace", "metadata.namespace")?,
        name: segment("name", "metadata.name")?.unwrap_or_else(|| default_name.to_owned()),
    })
}

fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_hollow),
        Value::Array(items) => items.is_empty(),
        other => other.is_null(),
    }
}

fn text(value: &Value, path: &str) -> Result<Option<String>, Failure> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
        _ => Err(mistake(path, "must be a string")),
    }
}

fn mistake(path: &str, problem: &str) -> Failure {
    invalid(format!("spec.forProvider.manifest.{path} {problem}"))
}

/// The server never returns `stringData`, so drift in it would go unseen. What is malformed is left for it to refuse.
fn encode_string_data(secret: &mut Map<String, Value>) {
    let encode = |(key, text): (&String, &Value)| Some((key.clone(), BASE64_STANDARD.encode(text.as_str()?).into()));
    let plain = secret.get("stringData").and_then(Value::as_object);
    let Some(encoded) = plain.and_then(|plain| plain.iter().map(encode).collect::<Option<Map<_, _>>>()) else { return };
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

    fn fitted(manifest: Value, is_namespaced: bool) -> Result<Value, String> {
        let fitted = Manifest::new(manifest, "object", &[]).and_then(|it| it.fitted(is_namespaced, true));
        fitted.map(|manifest| manifest.body).map_err(|failure| failure.message)
    }

    #[test]
    fn a_pasted_manifest_loses_what_only_the_server_sets() {
        let metadata = json!({"namespace": "ignored", "uid": "1", "creationTimestamp": null});
        let pasted = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata, "status": {}});
        let expected = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "object"}});
        assert_eq!(fitted(pasted, false), Ok(expected));
    }

    #[test]
    fn string_data_overrides_data_as_on_the_server() {
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "data": {"a": "", "b": ""}, "stringData": {"b": "x"}});
        let body = fitted(secret, false).unwrap();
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
            assert_eq!(fitted(manifest, true), Err(format!("spec.forProvider.manifest.{expected}")));
        }
    }
}
