//! The Secrets and ConfigMaps that a pod's variables and volumes come from.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use plumb_object::json::{items, text};
use serde_json::Value;

use crate::api::{Api, core};
use crate::workload::Workload;

pub(crate) type Data = BTreeMap<String, Vec<u8>>;

const SECRET: &str = "Secret";
const CONFIG_MAP: &str = "ConfigMap";
/// The fields by which a variable, a set of variables or a volume refers to one, and their fields for its name.
const FIELDS: [(&str, &str, &str); 6] = [
    ("secretKeyRef", SECRET, "name"),
    ("secretRef", SECRET, "name"),
    ("secret", SECRET, "secretName"),
    ("configMapKeyRef", CONFIG_MAP, "name"),
    ("configMapRef", CONFIG_MAP, "name"),
    ("configMap", CONFIG_MAP, "name"),
];

/// A pod's mention of one.
pub(crate) struct Mention<'a> {
    kind: &'static str,
    name: &'a str,
    /// Has `optional`, and `key` or `items`.
    pub(crate) details: &'a Value,
}

impl<'a> Mention<'a> {
    pub(crate) fn within(parent: &'a Value) -> Option<Self> {
        let (field, kind, name) = FIELDS.into_iter().find(|(field, ..)| parent[field].is_object())?;
        Some(Self { kind, name: text(&parent[field][name]), details: &parent[field] })
    }

    fn is_optional(&self) -> bool {
        self.details["optional"] == true
    }
}

/// By kind and name.
#[derive(Default)]
pub(crate) struct Sources(pub(crate) BTreeMap<(&'static str, String), Data>);

impl Sources {
    pub(crate) async fn read(api: &Api, workload: &Workload) -> Result<Self> {
        let container = workload.container();
        let variables = items(&container["env"]).iter().map(|variable| &variable["valueFrom"]);
        let parents = variables.chain(items(&container["envFrom"])).chain(items(&workload.pod()["volumes"]));
        let mentions: Vec<Mention<'_>> = parents.filter_map(Mention::within).collect();
        let mut sources = Self::default();
        for Mention { kind, name, .. } in mentions {
            let collection = core(workload.namespace(), &format!("{}s", kind.to_lowercase()));
            if let Some(object) = api.get(&collection, name).await? {
                sources.0.insert((kind, name.to_owned()), data_of(&object)?);
            }
        }
        Ok(sources)
    }

    /// All of its keys, which are none if it is optional and absent.
    pub(crate) fn all(&self, mention: &Mention<'_>) -> Result<Data> {
        match self.0.get(&(mention.kind, mention.name.to_owned())) {
            None if !mention.is_optional() => {
                bail!("it needs the {} {}, which does not exist", mention.kind, mention.name)
            }
            data => Ok(data.cloned().unwrap_or_default()),
        }
    }

    pub(crate) fn one(&self, mention: &Mention<'_>, key: &str) -> Result<Option<Vec<u8>>> {
        match self.all(mention)?.remove(key) {
            None if !mention.is_optional() => bail!("the {} {} has no key {key}", mention.kind, mention.name),
            value => Ok(value),
        }
    }
}

pub(crate) fn data_of(object: &Value) -> Result<Data> {
    let mut data = Data::new();
    for (field, is_encoded) in [("data", object["kind"] == SECRET), ("binaryData", true)] {
        for (key, value) in object[field].as_object().into_iter().flatten() {
            // The decoder's own error would quote a byte of the value.
            let bytes = if is_encoded { BASE64_STANDARD.decode(text(value)).ok() } else { Some(text(value).into()) };
            data.insert(key.clone(), bytes.with_context(|| format!("the key {key} is not base64"))?);
        }
    }
    Ok(data)
}
