//! Connection details, and the Secret that holds them for a composite that has none of its own.

use plumb_api::names::CONNECTION_SECRET_TYPE;
use plumb_function::protocol::{Ready, Resource, SecretData};
use plumb_object::ObjectExt;
use plumb_object::fieldpath::FieldPath;
use serde::Deserialize;
use serde_json::{Value, json};

use super::datum::{Datum, Numbers};
use super::object::{Budget, Object};
use super::patch::{Deferred, Patch, Type, outside_a_resource, path};
use super::schema;
use super::text::text_or_json;
use crate::input::InvalidInput;
use crate::raw::{choice, each, non_empty, required};
use plumb_go_template::go;

/// One key that a child contributes.
pub(super) struct Detail {
    name: String,
    source: Source,
}

enum Source {
    Value(String),
    SecretKey(String),
    Field(Deferred<FieldPath>),
}

impl Detail {
    pub(super) fn compile(written: schema::ConnectionDetail) -> Result<Self, InvalidInput> {
        #[derive(Deserialize)]
        enum Type {
            #[serde(rename = "FromConnectionSecretKey")]
            SecretKey,
            #[serde(rename = "FromFieldPath")]
            Field,
            #[serde(rename = "FromValue")]
            Value,
        }
        let source = match choice("type", written.r#type)? {
            Type::Value => Source::Value(required("value", written.value)?),
            Type::Field => Source::Field(path("fromFieldPath", &required("fromFieldPath", written.from_field_path)?)),
            Type::SecretKey => {
                Source::SecretKey(required("fromConnectionSecretKey", written.from_connection_secret_key)?)
            }
        };
        Ok(Self { name: non_empty("name", written.name)?, source })
    }

    /// The key with its value. One that cannot be read is left out, since it may appear later.
    pub(super) fn extract(&self, child: &Resource) -> Option<(String, Vec<u8>)> {
        let value = match &self.source {
            Source::Value(value) => value.clone().into_bytes(),
            Source::SecretKey(key) => child.connection_details.get(key)?.clone(),
            Source::Field(path) => {
                text_or_json(Datum::read(path.as_ref().ok()?.get(&child.resource).ok()?, Numbers::Doubles)).ok()?
            }
        };
        Some((self.name.clone(), value))
    }
}

/// The input's `writeConnectionSecretToRef`.
pub(super) struct SecretTemplate {
    name: String,
    namespace: String,
    patches: Vec<Deferred<Patch>>,
}

impl SecretTemplate {
    pub(super) fn compile(written: schema::SecretRef) -> Result<Self, InvalidInput> {
        Ok(Self {
            name: written.name.unwrap_or_default(),
            namespace: written.namespace.unwrap_or_default(),
            patches: each("patches", written.patches, |patch| outside_a_resource(patch).map(Patch::compile))?,
        })
    }

    /// The Secret with its pipeline key. Legacy composites, which have no `spec.crossplane`, get theirs from core.
    pub(super) fn compose(
        &self,
        composite: &Object,
        details: &SecretData,
        budget: &mut Budget,
    ) -> Result<Option<(String, Resource)>, String> {
        if details.is_empty() || composite.document["spec"].get("crossplane").is_none() {
            return Ok(None);
        }
        let (name, namespace) = self.unpatched_identity(&composite.document);
        let reference = json!({"apiVersion": "v1", "kind": "SecretReference", "name": name, "namespace": namespace});
        let mut reference = Object::new(reference, Numbers::Integers);
        for (index, patch) in self.patches.iter().enumerate() {
            patch_reference(patch, composite, &mut reference, budget)
                .map_err(|why| format!("writeConnectionSecretToRef.patches[{index}]: {why}"))?;
        }
        let data: Value = details.iter().map(|(key, value)| (key.as_str(), go::strings::to_base64(value))).collect();
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "type": CONNECTION_SECRET_TYPE, "data": data});
        let mut secret = Object::new(secret, Numbers::Integers);
        let patched = |field: &str| reference.document[field].as_str();
        secret.set_identity(patched("name").unwrap_or(&name), patched("namespace").unwrap_or(&namespace));
        let key = format!("{}-connection-secret", composite.document.name());
        Ok(Some((key, Resource { ready: Ready::True.into(), ..secret.document.into() })))
    }

    /// What the composite asks for, or else the input, or else a name after the composite's.
    fn unpatched_identity(&self, composite: &Value) -> (String, String) {
        let own = composite["spec"].get("writeConnectionSecretToRef");
        let (name, namespace) = match own.filter(|own| own.is_object() || own.is_null()) {
            Some(own) => identity(own),
            None if !self.name.is_empty() || !self.namespace.is_empty() => (&*self.name, &*self.namespace),
            None => {
                return (format!("{}-connection", composite.name()), composite.namespace().unwrap_or_default().into());
            }
        };
        (name.into(), namespace.into())
    }
}

/// Patches the Secret's name or namespace. Any failure of an optional copy is ignored, and none of a combination.
fn patch_reference(patch: &Deferred<Patch>, from: &Object, to: &mut Object, budget: &mut Budget) -> Result<(), String> {
    let patch = patch.as_ref().map_err(InvalidInput::to_string)?;
    if !matches!(patch.r#type, Type::FromCompositeFieldPath | Type::CombineFromComposite) {
        return Err("only FromCompositeFieldPath and CombineFromComposite can name the Secret".into());
    }
    match patch.apply(from, to, budget) {
        Err(failure) if patch.required || patch.r#type.combines() => Err(failure.why().into()),
        _ => Ok(()),
    }
}

/// The `name` and `namespace` in a reference to a Secret.
fn identity(holder: &Value) -> (&str, &str) {
    (holder["name"].as_str().unwrap_or_default(), holder["namespace"].as_str().unwrap_or_default())
}
