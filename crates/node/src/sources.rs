//! The Secrets and ConfigMaps that a pod's variables and volumes come from.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use plumb_object::ObjectExt;
use plumb_object::json::{fields, items, text};
use serde_json::Value;

use crate::api::{Api, core};
use crate::workload::Workload;

pub(crate) type Data = BTreeMap<String, Vec<u8>>;

const SECRET: &str = "Secret";
const CONFIG_MAP: &str = "ConfigMap";
/// The fields by which a variable or a volume refers to a source, each with its kind and the field for its name.
const FIELDS: [(&str, &str, &str); 6] = [
    ("secretKeyRef", SECRET, "name"),
    ("secretRef", SECRET, "name"),
    ("secret", SECRET, "secretName"),
    ("configMapKeyRef", CONFIG_MAP, "name"),
    ("configMapRef", CONFIG_MAP, "name"),
    ("configMap", CONFIG_MAP, "name"),
];

/// A pod's reference to a Secret or ConfigMap.
pub(crate) struct SourceRef<'a> {
    kind: &'static str,
    name: &'a str,
    /// Has `optional`, and `key` or `items`.
    pub(crate) details: &'a Value,
}

impl<'a> SourceRef<'a> {
    pub(crate) fn find_in(parent: &'a Value) -> Option<Self> {
        let (field, kind, name) = FIELDS.into_iter().find(|(field, ..)| parent[field].is_object())?;
        Some(Self { kind, name: text(&parent[field][name]), details: &parent[field] })
    }

    fn is_optional(&self) -> bool {
        self.details["optional"] == true
    }
}

/// The data of Secrets and ConfigMaps, by kind and name.
#[derive(Default)]
pub(crate) struct Sources(pub(crate) BTreeMap<(&'static str, String), Data>);

impl Sources {
    pub(crate) async fn read(api: &Api, workload: &Workload) -> Result<Self> {
        let container = workload.container();
        let variables = items(&container["env"]).iter().map(|variable| &variable["valueFrom"]);
        let parents = variables.chain(items(&container["envFrom"])).chain(items(&workload.pod()["volumes"]));
        let references: Vec<SourceRef<'_>> = parents.filter_map(SourceRef::find_in).collect();
        let mut sources = Self::default();
        for SourceRef { kind, name, .. } in references {
            if let Some(object) = api.get(&core(kind, workload.namespace(), name)).await? {
                sources.0.insert((kind, name.to_owned()), data_of(&object)?);
            }
        }
        Ok(sources)
    }

    /// All keys of a source, which are none if it is optional and absent.
    pub(crate) fn all(&self, source: &SourceRef<'_>) -> Result<Data> {
        match self.0.get(&(source.kind, source.name.to_owned())) {
            None if !source.is_optional() => {
                bail!("it needs the {} {}, which does not exist", source.kind, source.name)
            }
            data => Ok(data.cloned().unwrap_or_default()),
        }
    }

    pub(crate) fn one(&self, source: &SourceRef<'_>, key: &str) -> Result<Option<Vec<u8>>> {
        match self.all(source)?.remove(key) {
            None if !source.is_optional() => bail!("the {} {} has no key {key}", source.kind, source.name),
            value => Ok(value),
        }
    }
}

pub(crate) fn data_of(object: &Value) -> Result<Data> {
    let mut data = Data::new();
    for (field, is_encoded) in [("data", object.kind() == SECRET), ("binaryData", true)] {
        for (key, value) in fields(&object[field]) {
            // The decoder's own error would quote a byte of the value.
            let bytes = if is_encoded { BASE64_STANDARD.decode(text(value)).ok() } else { Some(text(value).into()) };
            data.insert(key.clone(), bytes.with_context(|| format!("the key {key} is not base64"))?);
        }
    }
    Ok(data)
}
