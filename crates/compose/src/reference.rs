//! Names a composed resource.

use std::fmt;

use plumb_api::{SecretRef, TypeRef};
use serde_json::{Value, json};

/// Where a composed resource lives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    /// Its kind, in the version that it is read and written in.
    pub r#type: TypeRef,
    /// Its namespace, if its kind has them.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

/// What makes two references the same object: group, kind, namespace and name. Never the version or pipeline key.
pub type Identity<'a> = (&'a str, &'a str, Option<&'a str>, &'a str);

impl Reference {
    /// The reference to an object or manifest. Missing fields are empty.
    pub fn to(object: &Value) -> Self {
        Self::read(object, &object["metadata"])
    }

    /// The reference to a Secret.
    pub fn to_secret(secret: &SecretRef) -> Self {
        Self {
            r#type: TypeRef::new("v1", "Secret"),
            namespace: Some(secret.namespace.clone()),
            name: secret.name.clone(),
        }
    }

    /// The arguments by which kubectl knows it, quoted for a shell.
    pub fn for_kubectl(&self) -> String {
        let kind = format!("{}.{}", self.r#type.kind.to_lowercase(), self.r#type.group());
        let mut words = vec![kind.trim_end_matches('.'), &self.name];
        if let Some(namespace) = &self.namespace {
            words.extend(["--namespace", namespace]);
        }
        shlex::try_join(words).unwrap_or_default()
    }

    /// Whether it names the same object as another, in whichever version.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }

    /// Reads an entry of `resourceRefs`.
    pub(crate) fn from_entry(entry: &Value) -> Self {
        Self::read(entry, entry)
    }

    pub(crate) fn to_entry(&self, with_namespace: bool) -> Value {
        let mut entry = json!({"apiVersion": self.r#type.api_version, "kind": self.r#type.kind, "name": self.name});
        if let Some(namespace) = self.namespace.as_deref().filter(|_| with_namespace) {
            entry["namespace"] = namespace.into();
        }
        entry
    }

    /// What makes two references the same object.
    pub fn identity(&self) -> Identity<'_> {
        (self.r#type.group(), &self.r#type.kind, self.namespace.as_deref(), &self.name)
    }

    pub(crate) fn is_of_kind(&self, r#type: &TypeRef) -> bool {
        (self.r#type.group(), &self.r#type.kind) == (r#type.group(), &r#type.kind)
    }

    /// Crossplane's order, so that neither rewrites the other's list.
    pub(crate) fn sort_key(&self) -> String {
        [&self.r#type.api_version, &self.r#type.kind, &self.name, self.namespace.as_deref().unwrap_or_default()]
            .concat()
    }

    fn read(typed: &Value, named: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Self {
            r#type: TypeRef::new(text(&typed["apiVersion"]), text(&typed["kind"])),
            namespace: Some(text(&named["namespace"])).filter(|namespace| !namespace.is_empty()),
            name: text(&named["name"]),
        }
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.r#type.kind, self.name),
            None => write!(f, "{} {}", self.r#type.kind, self.name),
        }
    }
}

/// The owner reference that makes an object the controller of another.
pub(crate) fn as_controller(owner: &Value) -> Value {
    json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"].as_str().unwrap_or_default(),
        "uid": owner["metadata"]["uid"].as_str().unwrap_or_default(),
        "controller": true,
        "blockOwnerDeletion": true,
    })
}

/// The owner reference of the object that controls this one.
pub(crate) fn controller_of(object: &Value) -> Option<&Value> {
    object["metadata"]["ownerReferences"].as_array()?.iter().find(|owner| owner["controller"] == true)
}

/// Whether an object names this controller in its present API version. The garbage collector cannot follow a reference
/// to a version that has been retired.
pub(crate) fn is_controlled_by(object: &Value, owner: &Value) -> bool {
    controller_of(object)
        .is_some_and(|it| it["uid"] == owner["metadata"]["uid"] && it["apiVersion"] == owner["apiVersion"])
}

/// Describes an object's controller, unless it has none or that has this UID.
pub(crate) fn other_controller(object: &Value, uid: &str) -> Option<String> {
    let other = controller_of(object).filter(|controller| controller["uid"] != uid)?;
    let text = |field: &str| other[field].as_str().unwrap_or_default();
    Some(format!("{} {} (UID {})", text("kind"), text("name"), text("uid")))
}
