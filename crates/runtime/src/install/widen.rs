//! Adds to one of our CRDs whatever the installed one has and ours lacks. Nothing here does I/O.
//!
//! The API server hides a field that its CRD lacks, and erases it at the object's next write. The installed CRD may be
//! a newer Crossplane's, ACK's or Plumbline's, so applying ours as it is would lose what users have stored.

use plumb_object::json::{fields, items};
use serde_json::Value;

use crate::supported_fields::PRESERVES;

pub(super) const SCHEMA: &str = "/schema/openAPIV3Schema";

/// `ours`, with every version and every field of `live`.
pub(super) fn widened(ours: &Value, live: &Value) -> Value {
    let live_versions = items(&live["spec"]["versions"]);
    let mut versions = items(&ours["spec"]["versions"]).to_vec();
    for version in &mut versions {
        // An object passes through the version that is asked for and the one that is stored, and must fit both.
        let name = version["name"].clone();
        let sources = live_versions.iter().filter(|live| live["name"] == name || live["storage"] == true);
        for source in sources.filter_map(|source| source.pointer(SCHEMA)) {
            if let Some(schema) = version.pointer_mut(SCHEMA) {
                widen_root(schema, source);
            }
        }
    }
    let stored = versions.iter().find(|version| version["storage"] == true);
    let stored = stored.and_then(|version| version.pointer(SCHEMA)).cloned().unwrap_or_default();
    for live in live_versions {
        if versions.iter().all(|version| version["name"] != live["name"]) {
            let mut kept = live.clone();
            kept["storage"] = false.into();
            // Otherwise a write in that version would erase the fields that only we have.
            if let Some(schema) = kept.pointer_mut(SCHEMA) {
                widen_root(schema, &stored);
            }
            versions.push(kept);
        }
    }
    let mut widened = ours.clone();
    widened["spec"]["versions"] = versions.into();
    widened
}

/// The server allows next to nothing in the schema of `metadata`, and prunes it by its own rules.
fn widen_root(ours: &mut Value, live: &Value) {
    let metadata = ours["properties"].get("metadata").cloned();
    widen(ours, live);
    if let Some(metadata) = metadata {
        ours["properties"]["metadata"] = metadata;
    }
}

fn widen(ours: &mut Value, live: &Value) {
    let is_collection = |schema: &Value| schema["type"] == "object" || schema["type"] == "array";
    if !ours.is_object() || !live.is_object() || (ours["type"].is_null() && ours[PRESERVES] == true) {
        return;
    }
    if live["type"].is_null() && live[PRESERVES] == true {
        return open(ours);
    }
    if ours["type"] != live["type"] {
        if is_collection(live) {
            *ours = without_rules(live);
        }
        return;
    }
    for keyword in ["items", "additionalProperties"] {
        if let Some(inner) = ours.get_mut(keyword) {
            widen(inner, &live[keyword]);
        }
    }
    if ours["type"] != "object" || ours.get("additionalProperties").is_some() {
        return;
    }

    let was_open = ours[PRESERVES] == true;
    let takes_any_field = live[PRESERVES] == true || live.get("additionalProperties").is_some();
    if takes_any_field {
        ours[PRESERVES] = true.into();
    }
    for (name, inner) in ours.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        match live["properties"].get(name) {
            Some(live_inner) => widen(inner, live_inner),
            None if takes_any_field => open(inner),
            None => {}
        }
    }
    for (name, live_inner) in fields(&live["properties"]) {
        if !was_open && ours["properties"].get(name).is_none() {
            ours["properties"][name] = without_rules(live_inner);
        }
    }
}

/// Lets every struct in a schema keep unknown fields. Pruning starts again wherever a schema lists properties.
fn open(schema: &mut Value) {
    if schema["type"] == "object" && schema.get("additionalProperties").is_none() {
        schema[PRESERVES] = true.into();
    }
    for_each_inner(schema, open);
}

/// The cost of a CEL rule depends on limits in the schema around it, so the server might refuse it inside ours.
fn without_rules(schema: &Value) -> Value {
    fn strip(schema: &mut Value) {
        if let Some(keywords) = schema.as_object_mut() {
            keywords.remove("x-kubernetes-validations");
        }
        for_each_inner(schema, strip);
    }
    let mut copy = schema.clone();
    strip(&mut copy);
    copy
}

fn for_each_inner(schema: &mut Value, visit: fn(&mut Value)) {
    for (keyword, inner) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), inner) {
            ("items" | "additionalProperties", inner) => visit(inner),
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(visit),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(properties: Value) -> Value {
        json!({"type": "object", "properties": properties})
    }

    fn version(name: &str, storage: bool, spec: Value) -> Value {
        let root = object(json!({"metadata": {"type": "object"}, "spec": spec}));
        json!({"name": name, "storage": storage, "schema": {"openAPIV3Schema": root}})
    }

    fn crd(versions: &[Value]) -> Value {
        json!({"spec": {"versions": versions}})
    }

    #[test]
    fn our_own_crds_are_left_as_they_are() {
        for crd in plumb_api::crds() {
            assert_eq!(widened(&crd, &crd), crd);
        }
    }

    #[test]
    fn fields_are_kept_at_any_depth_and_ours_stay_as_we_define_them() {
        let list = |item: Value| json!({"type": "array", "items": object(item)});
        let (text, number) = (json!({"type": "string"}), json!({"type": "integer"}));
        let ruled = json!({"type": "string", "x-kubernetes-validations": [{"rule": "true"}]});
        let ours = object(json!({"size": number, "steps": list(json!({"name": text})), "key": text}));
        let live = object(json!({"size": text, "steps": list(json!({"new": ruled})), "key": list(json!({}))}));
        let both = json!({"size": number, "steps": list(json!({"name": text, "new": text})), "key": list(json!({}))});
        let result = widened(&crd(&[version("v1", true, ours.clone())]), &crd(&[version("v1", true, live)]));
        assert_eq!(result, crd(&[version("v1", true, object(both))]));
        assert_eq!(widened(&crd(&[version("v1", true, ours)]), &result), result, "a restart changes nothing");
    }

    #[test]
    fn a_newer_version_stays_and_its_stored_fields_fit_ours() {
        let with = |names: &[&str]| object(names.iter().map(|name| (*name, json!({"type": "string"}))).collect());
        let ours = crd(&[version("v1", true, with(&["a"]))]);
        let live = crd(&[version("v1", false, with(&[])), version("v2", true, with(&["b"]))]);
        let result = widened(&ours, &live);
        assert_eq!(result, crd(&[version("v1", true, with(&["a", "b"])), version("v2", false, with(&["a", "b"]))]));
        assert_eq!(widened(&ours, &result), result);
    }

    #[test]
    fn a_schema_that_kept_everything_goes_on_doing_so() {
        let ours = crd(&[version("v1", true, object(json!({"inner": object(json!({}))})))]);
        let mut live = ours.clone();
        live["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = json!({"type": "object", PRESERVES: true});
        let result = widened(&ours, &live);
        let root = &result["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
        assert_eq!(root["spec"]["properties"]["inner"][PRESERVES], true);
        assert_eq!(root["metadata"], json!({"type": "object"}));
        assert_eq!(widened(&ours, &result), result);
    }
}
