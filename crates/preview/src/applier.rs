//! Guesses how a file will be applied from how its object last was. That decides whether a dropped field goes.

use plumb_api::names::manager;
use plumb_engine::normalise;
use plumb_object::{ObjectExt, ObjectRef};
use serde_json::{Value, json};

use crate::Action;
use crate::effect::{Effect, LAST_APPLIED};

/// Of the tools that have applied more than metadata on the server, the one that says the most.
pub(crate) fn last_applier(object: &Value) -> Option<&str> {
    let has_content = |entry: &&Value| members(&entry["fieldsV1"]).any(|(name, _)| name != "metadata");
    let applies = users_entries(object).filter(|entry| entry["operation"] == "Apply").filter(has_content);
    applies.max_by_key(|entry| entry["fieldsV1"].to_string().len())?["manager"].as_str()
}

/// What `kubectl apply` said last, if it is the client-side kind.
pub(crate) fn last_applied(object: &Value) -> Value {
    let text = object.annotation(LAST_APPLIED).unwrap_or_default();
    let mut applied = serde_json::from_str(text).unwrap_or_default();
    normalise(&mut applied);
    applied
}

/// Turns a manifest into a merge patch that also removes what only the earlier one had.
pub(crate) fn withdraw_dropped(manifest: &mut Value, earlier: &Value) {
    let (Value::Object(now), Value::Object(earlier)) = (manifest, earlier) else { return };
    for (name, old) in earlier {
        // These also hold what controllers have put there, which kubectl leaves.
        let is_shared = matches!(name.as_str(), "annotations" | "labels") && old.is_object();
        let absent = if is_shared { Value::Object(serde_json::Map::new()) } else { Value::Null };
        withdraw_dropped(now.entry(name).or_insert(absent), old);
    }
}

/// Some tools, such as Helm 3, keep elsewhere what they applied. Whether they remove what a file lacks is unknown.
pub(crate) fn warn_of_dropped(manifest: &Value, stored: &Value) -> Option<Effect> {
    let mut lacking = Vec::new();
    for entry in users_entries(stored) {
        find_lacking(&entry["fieldsV1"]["f:spec"], &manifest["spec"], "spec", &mut lacking);
    }
    let note = format!("the file lacks {}; this plan keeps that, and your tool may remove it", lacking.join(", "));
    (!lacking.is_empty()).then(|| Effect::new(Action::Warn, &ObjectRef::to(manifest)).noting(note))
}

/// The merge patch of a tool that does remove the fields which [`warn_of_dropped`] names.
pub(crate) fn without_lacking(manifest: &Value, stored: &Value) -> Value {
    let mut patch = manifest.clone();
    for entry in users_entries(stored) {
        if let Some(spec) = entry["fieldsV1"].get("f:spec") {
            withdraw_dropped(&mut patch, &json!({"spec": fields_of(spec)}));
        }
    }
    patch
}

/// A field set as nested maps of its named fields.
fn fields_of(set: &Value) -> Value {
    members(set).map(|(name, inner)| (name, fields_of(inner))).collect()
}

fn find_lacking(owned: &Value, stated: &Value, path: &str, lacking: &mut Vec<String>) {
    for (name, inner) in members(owned) {
        match stated.get(name) {
            Some(stated) => find_lacking(inner, stated, &format!("{path}.{name}"), lacking),
            None => lacking.push(format!("{path}.{name}")),
        }
    }
}

/// The entries of `managedFields` that are neither a controller's of ours, nor about the status.
fn users_entries(object: &Value) -> impl Iterator<Item = &Value> {
    let is_ours = |name: &str| name == manager::CROSSPLANE || name.starts_with("apiextensions.crossplane.io/");
    let entries = object.managed_fields().iter();
    entries.filter(move |entry| entry["subresource"].is_null() && !entry["manager"].as_str().is_some_and(is_ours))
}

/// The named fields of a field set.
fn members(fields: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let all = fields.as_object().into_iter().flatten();
    all.filter_map(|(member, inner)| Some((member.strip_prefix("f:")?, inner)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_last_apply_had_and_this_one_lacks_is_removed() {
        let earlier = json!({"metadata": {"labels": {"a": "1"}}, "spec": {"size": 1, "tier": {"x": 1}}});
        let mut manifest = json!({"metadata": {}, "spec": {"size": 2}});
        withdraw_dropped(&mut manifest, &earlier);
        assert_eq!(manifest, json!({"metadata": {"labels": {"a": null}}, "spec": {"size": 2, "tier": null}}));
    }

    #[test]
    fn the_last_applier_is_never_a_controller_of_ours() {
        let entry = |manager, fields| json!({"manager": manager, "operation": "Apply", "fieldsV1": fields});
        let ours = entry("apiextensions.crossplane.io/claim", json!({"f:spec": {"f:a": {}, "f:b": {}, "f:c": {}}}));
        let labeller = entry("labeller", json!({"f:metadata": {"f:labels": {"f:a-long-name": {}}}}));
        let entries = [ours.clone(), entry("flux", json!({"f:spec": {"f:a": {}}})), labeller.clone()];
        assert_eq!(last_applier(&json!({"metadata": {"managedFields": entries}})), Some("flux"));
        assert_eq!(last_applier(&json!({"metadata": {"managedFields": [ours, labeller]}})), None);
    }

    #[test]
    fn without_a_record_the_fields_that_a_file_lacks_are_named() {
        let owned = json!({"f:spec": {".": {}, "f:size": {}, "f:cache": {"f:size": {}}}});
        let stored = json!({"metadata": {"managedFields": [{"manager": "helm", "fieldsV1": owned}]}});
        let warning = |spec| warn_of_dropped(&json!({"spec": spec}), &stored).map(|effect| effect.notes.concat());
        assert!(warning(json!({"size": 1})).unwrap().starts_with("the file lacks spec.cache;"));
        assert_eq!(warning(json!({"size": 1, "cache": {"size": 1}})), None);
        assert_eq!(
            without_lacking(&json!({"spec": {"size": 1}}), &stored),
            json!({"spec": {"size": 1, "cache": null}})
        );
    }
}
