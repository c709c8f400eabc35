//! Finds the fields of an object that its installed CRD allows and this program does not know. Nothing here does I/O.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use plumb_client::Cluster;
use plumb_object::TypeRef;
use plumb_object::json::{fields, items};
use plumb_status::types::SUPPORTED_FIELDS;
use plumb_status::{Condition, reasons};
use serde_json::Value;

/// The keyword by which a schema keeps fields that it does not list.
pub(crate) const PRESERVES: &str = "x-kubernetes-preserve-unknown-fields";

/// For each kind whose CRD this process has installed in a cluster, the fields that it acts on.
type ByKind = Mutex<HashMap<TypeRef, Arc<Supported>>>;

/// The fields that we act on, in far less memory than their schema takes.
#[derive(Debug)]
pub(crate) enum Supported {
    /// A scalar, or a value of any shape.
    Everything,
    /// A struct.
    Fields(Box<[(Box<str>, Supported)]>),
    /// A list or a map.
    Each(Box<Supported>),
    /// A field that we do not know, and that the server gives this value unasked.
    OnlyDefault(Box<Value>),
}

impl Supported {
    /// The fields of a kind that we act on, if this process has installed its CRD.
    pub(crate) fn lookup(cluster: &Cluster, r#type: &TypeRef) -> Option<Arc<Self>> {
        cluster.extension::<ByKind>().lock().get(r#type).cloned()
    }

    /// Keeps it for [`Supported::lookup`].
    pub(crate) fn register(self, cluster: &Cluster, r#type: TypeRef) {
        cluster.extension::<ByKind>().lock().insert(r#type, Arc::new(self));
    }

    /// From our own schema, and the `installed` one that has been widened from it.
    pub(crate) fn of(ours: &Value, installed: &Value) -> Self {
        for keyword in ["items", "additionalProperties"] {
            if let Some(inner) = ours.get(keyword) {
                return Self::Each(Box::new(Self::of(inner, &installed[keyword])));
            }
        }
        if ours[PRESERVES] == true || ours.get("properties").is_none() {
            return Self::Everything;
        }
        let mut known = Vec::new();
        for (name, inner) in fields(&installed["properties"]) {
            match (ours["properties"].get(name), inner.get("default")) {
                (Some(ours), _) => known.push((name.as_str().into(), Self::of(ours, inner))),
                (None, Some(default)) => {
                    known.push((name.as_str().into(), Self::OnlyDefault(Box::new(defaulted(default, inner)))));
                }
                (None, None) => {}
            }
        }
        Self::Fields(known.into())
    }

    /// The condition for an object that uses any other field outside its metadata and status.
    pub(crate) fn condition(&self, object: &Value) -> Option<Condition> {
        let mut found = BTreeSet::new();
        for (name, value) in fields(object).filter(|(name, _)| !matches!(name.as_str(), "metadata" | "status")) {
            self.search_field(name, value, "", &mut found);
        }
        let found = Vec::from_iter(found);
        (!found.is_empty()).then(|| {
            let message = format!("this version of Plumbline stores but does not act on {}", found.join(", "));
            Condition::new(SUPPORTED_FIELDS, false, reasons::UNSUPPORTED_FIELD).because(message)
        })
    }

    fn search(&self, value: &Value, path: &str, found: &mut BTreeSet<String>) {
        match self {
            Self::Everything => {}
            Self::Fields(_) => {
                for (name, field) in fields(value) {
                    self.search_field(name, field, path, found);
                }
            }
            Self::Each(inner) => {
                let path = format!("{path}[*]");
                for member in items(value).iter().chain(fields(value).map(|(_, member)| member)) {
                    inner.search(member, &path, found);
                }
            }
            Self::OnlyDefault(default) if **default == *value => {}
            Self::OnlyDefault(_) => {
                found.insert(path.to_owned());
            }
        }
    }

    fn search_field(&self, name: &str, value: &Value, parent: &str, found: &mut BTreeSet<String>) {
        let Self::Fields(known) = self else { return };
        let path = || if parent.is_empty() { name.to_owned() } else { format!("{parent}.{name}") };
        match known.iter().find(|(known, _)| **known == *name) {
            Some((_, Self::Everything)) => {}
            Some((_, inner)) => inner.search(value, &path(), found),
            None if value.is_null() || value.as_array().is_some_and(Vec::is_empty) => {}
            None => {
                found.insert(path());
            }
        }
    }
}

/// A default with the defaults of its own fields, as the server fills them in.
fn defaulted(default: &Value, schema: &Value) -> Value {
    let Value::Object(mut filled) = default.clone() else { return default.clone() };
    for (name, inner) in fields(&schema["properties"]) {
        if let Some(value) = default.get(name).or(inner.get("default")) {
            filled.insert(name.clone(), defaulted(value, inner));
        }
    }
    filled.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unknown_fields_are_named_unless_they_are_defaults_or_in_an_open_value() {
        let spec = json!({"properties": {
            "input": {"type": "object", PRESERVES: true},
            "steps": {"items": {"properties": {"name": {"type": "string"}}}},
        }});
        let ours = json!({"properties": {"spec": spec}});
        let mut installed = ours.clone();
        installed["properties"]["spec"]["properties"]["store"] =
            json!({"default": {}, "properties": {"name": {"default": "default"}}});
        let supported = Supported::of(&ours, &installed);
        let told = |spec: Value| supported.condition(&json!({"spec": spec, "status": {"new": 1}})).map(|it| it.message);

        assert_eq!(told(json!({"input": {"a": 1}, "steps": [{"name": "a"}], "store": {"name": "default"}})), None);
        let used = json!({"new": true, "steps": [{"retry": 1}, {"retry": 2}], "store": {"name": "vault"}});
        assert!(told(used).unwrap().ends_with("act on spec.new, spec.steps[*].retry, spec.store"));
    }
}
