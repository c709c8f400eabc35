//! Builds the CRD of a Rust type. Doc comments become descriptions, and `#[schemars(extend(..))]` adds defaults, list
//! types and [`rule`]s.

mod column;
mod loss;
mod names;
mod narrowing;
mod structural;

use plumb_object::{Kind, TypeRef};
use schemars::JsonSchema;
use serde_json::{Value, json};

pub use self::column::Column;
pub use self::loss::{Loss, LossApproval, WOULD_DROP_VALUES, unaccepted};
pub use self::names::Names;
pub use self::narrowing::{Narrowing, storage_version};
pub use self::structural::schema_of;

/// The group and version of CRDs.
pub const API_VERSION: &str = "apiextensions.k8s.io/v1";

/// The kind of CRDs.
pub const KIND: &str = "CustomResourceDefinition";

/// An entry for `x-kubernetes-validations`: a CEL expression, and what to say when it is false.
pub fn rule(expression: &str, message: &str) -> Value {
    json!({"rule": expression, "message": message})
}

/// The [`rule`] that a field keeps its value.
pub fn immutable() -> Value {
    rule("self == oldSelf", "cannot be changed")
}

/// A CRD in the making: cluster-scoped, with the type's own version, and a status subresource if it has a status.
#[derive(Clone, Debug)]
#[must_use]
pub struct Crd {
    type_ref: TypeRef,
    names: Names,
    namespaced: bool,
    schema: Value,
    columns: Vec<Column>,
    versions: Vec<Version>,
}

impl Crd {
    /// Starts the CRD of a type.
    pub fn of<T: Kind + JsonSchema>() -> Self {
        Self::shaped_like::<T>(TypeRef::of::<T>(), T::PLURAL)
    }

    /// Starts the CRD of one of several kinds that share a type.
    pub fn shaped_like<T: JsonSchema>(type_ref: TypeRef, plural: &str) -> Self {
        let names = Names {
            kind: type_ref.kind.clone(),
            plural: plural.into(),
            singular: Some(type_ref.kind.to_lowercase()),
            list_kind: Some(format!("{}List", type_ref.kind)),
            ..Names::default()
        };
        let versions = vec![Version::new(type_ref.version())];
        Self { type_ref, names, namespaced: false, schema: root_schema::<T>(), columns: Vec::new(), versions }
    }

    /// Puts the objects in namespaces.
    pub fn namespaced(mut self) -> Self {
        self.namespaced = true;
        self
    }

    /// Sets the abbreviations for kubectl.
    pub fn short_names(mut self, names: &[&str]) -> Self {
        self.names.short_names = names.iter().map(ToString::to_string).collect();
        self
    }

    /// Sets the groups of kinds that kubectl lists together.
    pub fn categories(mut self, categories: &[&str]) -> Self {
        self.names.categories = categories.iter().map(ToString::to_string).collect();
        self
    }

    /// Adds columns to `kubectl get`.
    pub fn columns(mut self, columns: impl IntoIterator<Item = Column>) -> Self {
        self.columns.extend(columns);
        self
    }

    /// Marks a kind that Plumbline reconciles, whose `status.observedGeneration` is -1 until the first reconcile.
    pub fn reconciled(mut self) -> Self {
        default_observed_generation(&mut self.schema["properties"]["status"]);
        self
    }

    /// Leaves out a field, given as dotted names, for a kind that shares its type with another.
    pub fn without(mut self, field: &str) -> Self {
        let (parents, name) = field.rsplit_once('.').unwrap_or(("", field));
        let parent = field_schema(&mut self.schema, parents);
        remove(&mut parent["properties"], name);
        self
    }

    /// Serves another version, or replaces the one of the same name.
    pub fn version(mut self, version: Version) -> Self {
        self.versions.retain(|other| other.name != version.name);
        self.versions.push(version);
        self.versions.sort_by(|a, b| a.name.cmp(&b.name));
        self
    }

    /// The CRD, ready to be applied.
    pub fn build(&self) -> Value {
        let stored = self.versions.iter().find(|version| version.stored);
        let stored = stored.map_or(self.type_ref.version(), |version| &version.name);
        let versions: Vec<_> = self.versions.iter().map(|each| self.build_version(each, each.name == stored)).collect();
        json!({
            "apiVersion": API_VERSION,
            "kind": KIND,
            "metadata": {"name": format!("{}.{}", self.names.plural, self.type_ref.group())},
            "spec": {
                "group": self.type_ref.group(),
                "names": self.names,
                "scope": if self.namespaced { "Namespaced" } else { "Cluster" },
                "versions": versions,
            },
        })
    }

    fn build_version(&self, version: &Version, stored: bool) -> Value {
        let mut built = json!({
            "name": version.name,
            "served": true,
            "storage": stored,
            "schema": {"openAPIV3Schema": version.amended(self.schema.clone())},
        });
        if !self.columns.is_empty() {
            built["additionalPrinterColumns"] = json!(self.columns);
        }
        if self.schema["properties"].get("status").is_some() {
            built["subresources"] = json!({"status": {}});
        }
        if let Some(warning) = &version.deprecation {
            built["deprecated"] = true.into();
            built["deprecationWarning"] = json!(warning);
        }
        built
    }
}

/// A served version of a [`Crd`]. It has the type's schema unless amended.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Version {
    name: String,
    stored: bool,
    deprecation: Option<String>,
    amendments: Vec<(&'static str, &'static str, Value)>,
}

impl Version {
    /// A version such as `v1beta1`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    /// Stores objects in this version instead of the type's own.
    pub fn stored(mut self) -> Self {
        self.stored = true;
        self
    }

    /// Warns its clients.
    pub fn deprecated(mut self, warning: impl Into<String>) -> Self {
        self.deprecation = Some(warning.into());
        self
    }

    /// Sets one keyword in the schema of a field, given as dotted names such as `spec.scope`, or empty for the root.
    pub fn amend(mut self, field: &'static str, keyword: &'static str, value: Value) -> Self {
        self.amendments.push((field, keyword, value));
        self
    }

    fn amended(&self, mut schema: Value) -> Value {
        for (field, keyword, value) in &self.amendments {
            field_schema(&mut schema, field)[keyword] = value.clone();
        }
        schema
    }
}

/// The API server owns the schema of metadata, and Kubernetes' convention is to require nothing at the top level.
fn root_schema<T: JsonSchema>() -> Value {
    let mut schema = schema_of::<T>();
    remove(&mut schema, "required");
    let fields = &mut schema["properties"];
    fields["apiVersion"] = json!({"type": "string", "description": "The group and version of this object's schema."});
    fields["kind"] = json!({"type": "string", "description": "The kind of this object."});
    fields["metadata"] = json!({"type": "object"});
    if let Some(status) = fields.get_mut("status") {
        remove(status, "default");
        if let Some(conditions) = status.pointer_mut("/properties/conditions") {
            conditions["x-kubernetes-list-type"] = json!("map");
            conditions["x-kubernetes-list-map-keys"] = json!(["type"]);
        }
    }
    schema
}

/// The schema of a field, given as dotted names. The empty text stands for the root.
fn field_schema<'a>(root: &'a mut Value, field: &str) -> &'a mut Value {
    let mut schema = root;
    for name in field.split_terminator('.') {
        schema = &mut schema["properties"][name];
    }
    schema
}

fn remove(schema: &mut Value, keyword: &str) {
    if let Some(keywords) = schema.as_object_mut() {
        keywords.remove(keyword);
    }
}

/// Makes `observedGeneration` default to -1 in the schema of a status.
///
/// Without the default, kstatus takes an object that nobody has looked at yet for a healthy one.
pub fn default_observed_generation(status: &mut Value) {
    status["default"] = json!({});
    status["properties"]["observedGeneration"] = json!({
        "description": "The last generation that was acted on, successfully or not. It is -1 before the first.",
        "type": "integer",
        "format": "int64",
        "default": -1,
    });
}
