//! Whether Plumbline's CRDs can replace Crossplane's without losing anything that is stored.

use anyhow::{Result, bail};
use plumb_client::{Cluster, Selector};
use plumb_object::ObjectExt;
use plumb_object::json::{fields, items, text};
use serde_json::Value;

use crate::read::{self, Stored};
use crate::{Findings, Level};

const XRDS: &str = "compositeresourcedefinitions.apiextensions.crossplane.io";
const GROUPS: [&str; 5] = ["apiextensions", "ops", "pkg", "protection", "secrets"];

/// Returns whether the cluster is of a Crossplane whose objects Plumbline can read at all.
pub(super) async fn check(cluster: &Cluster, findings: &mut Findings) -> Result<bool> {
    let Some(xrds) = read::crd(cluster, XRDS).await? else {
        bail!("this is no Crossplane cluster: it has no CRD {XRDS}");
    };
    let is_supported = version(&xrds.json(), "v2").is_some();
    if !is_supported {
        findings.add(Level::Blocker.finding("Version", "the CRDs are those of Crossplane 1: upgrade to 2 first"));
    }
    let ours = plumb_api::crds();
    for header in cluster.crd_changes().list(&Selector::default()).await? {
        let name = header.key().name();
        let group = name.split_once('.').and_then(|(_, group)| group.strip_suffix(".crossplane.io"));
        if group.is_some_and(|group| GROUPS.contains(&group))
            && let Some(theirs) = read::crd(cluster, name).await?
        {
            let objects = read::objects_of(cluster, &theirs.json()).await?;
            match ours.iter().find(|crd| crd.name() == name) {
                Some(ours) => compare(&theirs, ours, &objects, findings),
                None => {
                    let message = "Plumbline does not know these kinds, so they stay and have no effect";
                    for object in &objects {
                        findings.about(object.object_ref(), Level::Warning.finding("UnknownKind", message));
                    }
                }
            }
        }
    }
    Ok(is_supported)
}

fn compare(theirs: &Stored, ours: &Value, objects: &[Stored], findings: &mut Findings) {
    for stored in items(&theirs.json()["status"]["storedVersions"]).iter().map(text) {
        if version(ours, stored).is_none() {
            let message = format!("objects may be stored as {stored}, which Plumbline does not serve");
            findings.about(theirs.object_ref(), Level::Blocker.finding("StoredVersion", message));
        }
    }
    for object in objects {
        let Some(version) = version(ours, object.api.r#type().version()) else { continue };
        let schema = &version["schema"]["openAPIV3Schema"]["properties"]["spec"];
        let mut lost = Vec::new();
        unknown_fields(&object.json()["spec"], schema, "spec", &mut lost);
        if !lost.is_empty() {
            let message = "Plumbline does not know some of their fields, and its CRDs would drop them";
            findings.about(object.object_ref(), Level::Blocker.finding("UnknownField", message).with(lost));
        }
    }
}

fn version<'a>(crd: &'a Value, name: &str) -> Option<&'a Value> {
    items(&crd["spec"]["versions"]).iter().find(|version| version["name"] == name)
}

/// Adds the paths of the fields that the server would prune under a schema, except those that hold nothing.
fn unknown_fields(value: &Value, schema: &Value, path: &str, found: &mut Vec<String>) {
    let is_open = ["x-kubernetes-preserve-unknown-fields", "x-kubernetes-embedded-resource", "additionalProperties"]
        .iter()
        .any(|keyword| schema[keyword] == true);
    if schema["items"].is_object() {
        for item in items(value) {
            unknown_fields(item, &schema["items"], &format!("{path}[*]"), found);
        }
    }
    for (name, field) in fields(value) {
        let path = format!("{path}.{name}");
        let is_empty = field.is_null() || field.as_object().is_some_and(serde_json::Map::is_empty);
        match [&schema["properties"][name], &schema["additionalProperties"]].into_iter().find(|inner| inner.is_object())
        {
            Some(inner) => unknown_fields(field, inner, &path, found),
            None if is_open || is_empty || found.contains(&path) => {}
            None => found.push(path),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_field_that_would_be_dropped_is_named_once() {
        let step = json!({"properties": {"step": {}, "input": {"x-kubernetes-preserve-unknown-fields": true}}});
        let schema = json!({"properties": {"pipeline": {"items": step}, "labels": {"additionalProperties": {}}}});
        let step = json!({"step": "a", "input": {"any": 1}, "retries": 3});
        let spec = json!({"pipeline": [step, step], "labels": {"a": "b"}, "resources": [1], "nothing": {}});
        let mut found = Vec::new();
        unknown_fields(&spec, &schema, "spec", &mut found);
        found.sort();
        assert_eq!(found, ["spec.pipeline[*].retries", "spec.resources"]);
    }
}
