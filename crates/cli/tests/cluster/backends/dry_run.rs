//! The dry-run backend, through `plumb plan`.

use std::process::Command;

use super::manifests::Manifests;
use super::scenario::{Edit, Effect, Effects, Scenario};
use crate::prelude::*;

/// Plans a scenario's edit against the cluster, and checks that just its effects are foretold.
pub(super) fn plan(w: &World, scenario: &Scenario, manifests: &Manifests) {
    let folder = Scratch::default();
    let mut command = Command::new(PLUMB);
    command.env("KUBECONFIG", w.kubeconfig()).args(["plan", "--output", "json"]);
    if matches!(scenario.edit, Edit::Delete) {
        command.arg("--delete");
    }
    let output = command.arg("-f").arg(folder.write("edit.yaml", manifests.edit.to_string())).output().unwrap();
    let said = String::from_utf8([output.stdout.as_slice(), &output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(if scenario.error.is_some() { 1 } else { 2 }), "plumb plan: {said}");

    let plan: Value = serde_json::from_slice(&output.stdout).unwrap();
    let groups = plan["groups"].as_array().unwrap();
    let mut effects = Effects::new();
    for group in groups {
        // The files' own objects have no key. A claim's composite and connection Secrets have one in parentheses.
        if let Some(key) = group["key"].as_str().filter(|key| !key.starts_with('(')) {
            let earlier = effects.insert(key.to_owned(), effect_of(group));
            assert_eq!(earlier, None, "plumb plan tells of {key} twice: {said}");
        }
    }
    assert_eq!(effects, scenario.planned_effects(), "plumb plan: {said}");

    if let Some(words) = scenario.error {
        assert!(groups.iter().any(|group| has_note(group, words)), "plumb plan lacks {words:?}: {said}");
    }
    if scenario.published_size.is_some() {
        let updates_secret = |group: &Value| {
            let is_secret = |member: &Value| member["resource"]["name"] == manifests.secret.name();
            group["action"] == "update" && group["members"].as_array().unwrap().iter().any(is_secret)
        };
        assert!(groups.iter().any(updates_secret), "plumb plan leaves out the claim's Secret: {said}");
    }
}

fn effect_of(group: &Value) -> Effect {
    let waits = has_note(group, "only once");
    let size = change(group, "spec.size")["after"].as_i64();
    match (group["action"].as_str().unwrap(), size) {
        ("create", Some(size)) if waits => Effect::Withheld(size),
        ("create", Some(size)) => Effect::Created(size),
        ("update", Some(size)) if !waits => Effect::Changed(size),
        ("move", None) if !waits => Effect::MovedFrom(group["movedFrom"].as_str().unwrap().to_owned()),
        ("delete", _) if waits => Effect::PruneWaits,
        ("delete", _) => Effect::Deleted,
        ("release", _) if !waits => Effect::Released,
        ("hold", _) => Effect::Held,
        ("refuse", _) => Effect::Refused,
        _ => panic!("plumb plan foretells what no scenario expects: {group:#}"),
    }
}

/// A group's change of one field, or null.
fn change<'a>(group: &'a Value, path: &str) -> &'a Value {
    group["changes"].as_array().unwrap().iter().find(|change| change["path"] == path).unwrap_or(&Value::Null)
}

fn has_note(group: &Value, words: &str) -> bool {
    group["notes"].as_array().unwrap().iter().any(|note| note.as_str().unwrap().contains(words))
}
