//! The memory backend, through `plumb test` and `plumb render`.

use std::process::Command;

use super::manifests::Manifests;
use super::scenario::{Edit, Effect, Scenario};
use super::state::{Children, Conditions, conditions_of, effects_between};
use crate::prelude::*;

/// The `App`'s conditions in memory, which must be those in a cluster too.
pub(super) struct Statuses {
    pub(super) after_edit: Conditions,
    pub(super) in_the_end: Conditions,
}

/// Runs a scenario as a test that takes snapshots, and checks the effects that lie between them.
pub(super) fn test(scenario: &Scenario, manifests: &Manifests) -> Statuses {
    let steps = [first_steps(scenario, manifests), later_steps(scenario, manifests)].concat();
    let test = json!({"apiVersion": "plumbline.dev/v1", "kind": "Test", "name": "a", "files": [], "steps": steps});
    let folder = Scratch::default();
    folder.write("scenario.test.yaml", yaml(&[manifests.platform(), vec![test]].concat()));
    plumb(&folder, &["test", "--update"]);

    let before = match scenario.edit {
        Edit::Create => Children::new(),
        _ => Snapshot::read(&folder, "before").children,
    };
    let after_edit = Snapshot::read(&folder, "edited");
    let in_the_end = Snapshot::read(&folder, "end");
    // A snapshot leaves out what is no longer a child, so it is the test's own expectations that have checked this.
    let survives = |key: &str| scenario.planned_effects().get(key) == Some(&Effect::Released);
    assert_eq!(effects_between(&before, &after_edit.children, survives), scenario.effects_at_once(), "plumb test");
    assert_eq!(effects_between(&before, &in_the_end.children, survives), scenario.effects_in_the_end(), "plumb test");
    assert_eq!(after_edit.app.reason("UpToDate"), scenario.up_to_date, "plumb test");
    Statuses { after_edit: conditions_of(&after_edit.app), in_the_end: conditions_of(&in_the_end.app) }
}

/// The children that `plumb render` shows for the new `App`.
pub(super) fn render(manifests: &Manifests) -> Children {
    let folder = Scratch::default();
    folder.write("composite.yaml", manifests.composite.to_string());
    folder.write("platform.yaml", yaml(&manifests.platform()));
    let output = plumb(&folder, &["render", "--recursive", "composite.yaml", "platform.yaml"]);

    let mut children = Children::new();
    for document in plumb_api::manifest::parse("output", &output).unwrap() {
        if let Some(key) =
            document.object["metadata"]["annotations"]["crossplane.io/composition-resource-name"].as_str()
        {
            children.insert(key.to_owned(), document.object.clone());
        }
    }
    children
}

/// The steps up to the edit: the `App` is applied, and its widgets turn ready one by one.
fn first_steps(scenario: &Scenario, manifests: &Manifests) -> Vec<Value> {
    if matches!(scenario.edit, Edit::Create) {
        return Vec::new();
    }
    let mut steps = vec![json!({"apply": manifests.app})];
    for child in &scenario.children {
        match &child.nested {
            Some(nested) => steps.extend(nested.iter().map(|widget| report_on(scenario, &[widget.key]))),
            None => steps.push(report_on(scenario, &[child.key])),
        }
    }
    steps.push(json!({"expect": {"conditions": {"Ready": true, "UpToDate": true}, "snapshot": "before"}}));
    steps
}

/// The edit, the provider's answer to it, and its answer to the children that had to wait for that.
fn later_steps(scenario: &Scenario, manifests: &Manifests) -> Vec<Value> {
    let written = keys(scenario, |effect| matches!(effect, Effect::Created(_) | Effect::Changed(_)));
    let withheld = keys(scenario, |effect| matches!(effect, Effect::Withheld(_)));
    let released = keys(scenario, |effect| *effect == Effect::Released);
    let deleted = keys(scenario, |effect| *effect == Effect::Deleted);
    let pruned_later = keys(scenario, |effect| *effect == Effect::PruneWaits && scenario.error.is_none());

    let is_teardown = matches!(scenario.edit, Edit::Delete);
    let edit = if is_teardown { json!({"delete": {}}) } else { json!({"apply": manifests.edit}) };
    // What goes with its composite does not count as pruned.
    let pruned = Vec::from_iter(deleted.iter().filter(|key| !is_teardown && path(scenario, key) == **key));
    let mut children = json!({});
    for key in &deleted {
        children[path(scenario, key)] = Value::Null;
    }
    for key in &released {
        children[path(scenario, key)] = json!({});
    }
    let after_edit = json!({
        "exists": !is_teardown,
        "children": children,
        "pruned": pruned,
        "released": released,
        "deletedInOrder": scenario.deleted_in_order,
        "snapshot": "edited",
    });
    let mut in_the_end = json!({"snapshot": "end"});
    if let Some(size) = scenario.published_size {
        in_the_end["objects"] = json!([manifests.secret.clone().with(json!({"stringData": {"size": size}}))]);
    }

    let expecting = |step: Value, mut expect: Value| {
        expect["error"] = json!(scenario.error.as_slice());
        step.with(json!({"expect": expect}))
    };
    vec![
        expecting(edit, after_edit),
        expecting(report_on(scenario, &written), json!({"pruned": pruned_later})),
        expecting(report_on(scenario, &withheld), in_the_end),
    ]
}

/// The step in which a provider calls some widgets ready.
fn report_on(scenario: &Scenario, keys: &[&str]) -> Value {
    let statuses = keys.iter().map(|key| (path(scenario, key), scenario.ready_status(key, None)));
    json!({"status": Value::from_iter(statuses)})
}

/// The keys of the children that are to see certain effects.
fn keys(scenario: &Scenario, is_wanted: impl Fn(&Effect) -> bool) -> Vec<&'static str> {
    scenario.effects.iter().filter(|(_, effect)| is_wanted(effect)).map(|(key, _)| *key).collect()
}

/// What a test calls a child: its key or, beneath a nested composite, `PARENT/KEY`.
fn path(scenario: &Scenario, key: &str) -> String {
    let parent = scenario.children.iter().find(|parent| parent.nested.iter().flatten().any(|child| child.key == key));
    match parent {
        Some(parent) => format!("{}/{key}", parent.key),
        None => key.to_owned(),
    }
}

struct Snapshot {
    app: Value,
    children: Children,
}

impl Snapshot {
    fn read(folder: &Scratch, name: &str) -> Self {
        let snapshot = plumb_api::manifest::read_value(&folder.join(format!("scenario.{name}.snap"))).unwrap();
        let mut children = Children::new();
        for (path, child) in snapshot["children"].as_object().unwrap() {
            children.insert(path.rsplit('/').next().unwrap().to_owned(), child.clone());
        }
        Self { app: snapshot["subject"].clone(), children }
    }
}

fn yaml(documents: &[Value]) -> String {
    Vec::from_iter(documents.iter().map(plumb_api::yaml::to_string)).join("---\n")
}

/// Runs a command that must succeed, and returns its output. It can find no container engine, and asks no registry.
fn plumb(folder: &Scratch, arguments: &[&str]) -> Vec<u8> {
    let mut command = Command::new(PLUMB);
    command.args(arguments).current_dir(folder.join("")).env("PATH", folder.join(""));
    let output = command.env("PLUMB_OFFLINE", "true").env("XDG_CACHE_HOME", folder.join(".cache")).output().unwrap();
    let said = [output.stdout.as_slice(), &output.stderr].concat();
    assert!(output.status.success(), "plumb {}: {}", arguments[0], String::from_utf8_lossy(&said));
    output.stdout
}
