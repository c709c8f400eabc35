//! The engine's writes, as the API server recorded them.

use std::path::Path;

use plumb_local::User;
use serde_json::{Value, json};

use crate::object::text;

/// One request to change something, whether or not it succeeded. Dry runs and leases do not count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    /// `create`, `update`, `patch` or `delete`.
    pub verb: String,
    /// The plural, with any subresource: `apps/status`.
    pub resource: String,
    /// The object's name.
    pub name: String,
    /// The answer's HTTP status.
    pub code: u64,
    /// The User-Agent, which tells replicas apart.
    pub agent: String,
}

pub(crate) fn policy() -> Value {
    json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [
        {"level": "None", "resources": [{"group": "coordination.k8s.io"}]},
        {
            "level": "Metadata",
            "users": [User::Plumbline.name()],
            "verbs": ["create", "update", "patch", "delete", "deletecollection"],
        },
    ]})
}

/// The writes that mention `id`, oldest first.
pub(crate) fn writes(log: &Path, id: &str) -> Vec<Write> {
    let log = std::fs::read_to_string(log).unwrap();
    let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n') && line.contains(id));
    let entries = whole_lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    entries.filter(|entry| !text(&entry["requestURI"]).contains("dryRun")).map(|entry| read(&entry)).collect()
}

fn read(entry: &Value) -> Write {
    let target = &entry["objectRef"];
    let resource = format!("{}/{}", text(&target["resource"]), text(&target["subresource"]));
    Write {
        verb: text(&entry["verb"]).to_owned(),
        resource: resource.trim_end_matches('/').to_owned(),
        name: text(&target["name"]).to_owned(),
        code: entry["responseStatus"]["code"].as_u64().unwrap_or_default(),
        agent: text(&entry["userAgent"]).to_owned(),
    }
}
