//! Names one object.

use std::fmt;

use plumb_object::TypeRef;
use plumb_object::json::text;
use serde::Serialize;
use serde_json::Value;

/// Where an object is, or would be.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Address {
    /// Its kind.
    #[serde(flatten)]
    pub r#type: TypeRef,
    /// Its namespace, if its kind has them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

impl Address {
    /// An empty namespace counts as none.
    pub fn new(r#type: TypeRef, namespace: Option<&str>, name: &str) -> Self {
        Self { r#type, namespace: namespace.filter(|it| !it.is_empty()).map(str::to_owned), name: name.to_owned() }
    }

    /// The address of an object or manifest.
    pub fn of(object: &Value) -> Self {
        Self::new(type_of(object), object["metadata"]["namespace"].as_str(), text(&object["metadata"]["name"]))
    }

    /// Reads a reference, such as an entry of `resourceRefs`, that was found in an object of the namespace `home`.
    pub(crate) fn from_reference(reference: &Value, home: Option<&str>) -> Self {
        let namespace = reference["namespace"].as_str().filter(|it| !it.is_empty()).or(home);
        Self::new(type_of(reference), namespace, text(&reference["name"]))
    }

    /// `Kind.group/namespace/name`, which is equal for all versions of one object.
    pub fn id(&self) -> String {
        format!("{}/{}/{}", self.qualified_kind(), self.namespace.as_deref().unwrap_or_default(), self.name)
    }

    /// The inverse of [`Self::id`]. The version is left open.
    pub(crate) fn from_id(id: &str) -> Option<Self> {
        let [qualified, namespace, name] = id.splitn(3, '/').collect::<Vec<_>>().try_into().ok()?;
        let (kind, group) = qualified.split_once('.').unwrap_or((qualified, ""));
        Some(Self::new(TypeRef::new(format!("{group}/"), kind), Some(namespace), name))
    }

    /// `Kind.group`, as kubectl takes it.
    pub(crate) fn qualified_kind(&self) -> String {
        match self.r#type.group() {
            "" => self.r#type.kind.clone(),
            group => format!("{}.{group}", self.r#type.kind),
        }
    }

    /// `Kind/name`.
    pub(crate) fn short(&self) -> String {
        format!("{}/{}", self.r#type.kind, self.name)
    }

    /// `(Kind namespace/name): `, which in a composite's `UpToDate` comes before what is said of this child.
    pub(crate) fn mention(&self) -> String {
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        format!("({} {namespace}{}): ", self.r#type.kind, self.name)
    }
}

/// Reads `Kind/name (namespace)`.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.short())?;
        self.namespace.as_ref().map_or(Ok(()), |namespace| write!(f, " ({namespace})"))
    }
}

fn type_of(typed: &Value) -> TypeRef {
    TypeRef::new(text(&typed["apiVersion"]), text(&typed["kind"]))
}
