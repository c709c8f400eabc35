//! `plumb render`.

use std::fs::File;

use super::{Project, SET_URL, kinds};
use crate::prelude::*;

const RENDER: &str = "render app.yaml composition.yaml functions.yaml";

/// A child that exists and is ready. Its file has no extension, so it is read only where it is named.
fn observe(project: &Project, key: &str, annotations: Value) {
    let disk = object("cloud.example.org/v1", "Disk", "old").with(json!({
        "metadata": {"namespace": "default", "annotations": annotations.with(json!({"crossplane.io/composition-resource-name": key}))},
        "status": {"address": "here", "conditions": [{"type": "Ready", "status": "True", "reason": "Available"}]},
    }));
    project.write("observed", disk);
}

#[test]
fn it_shows_the_composite_and_its_children_with_the_defaults_of_an_xrd() {
    let project = Project::new();
    let plain = project.plumb(RENDER).documents();
    assert_eq!(kinds(&plain), ["App", "Disk"]);
    assert_eq!(plain[1]["spec"], json!({"forProvider": {"zone": "a"}}));
    assert_eq!(plain[1]["metadata"]["ownerReferences"][0]["name"], "shop");

    let defaulted = project.plumb(&format!("{RENDER} --xrd definitions.yaml -x")).documents();
    assert_eq!([&defaulted[0]["spec"]["size"], &defaulted[1]["spec"]["forProvider"]["capacity"]], [1, 1]);
    assert_eq!(project.plumb("render . -x").documents(), defaulted, "a folder is as good as its files");

    let unplaced = project.edit("app.yaml", "  namespace: default\n", "").plumb("render .").documents();
    assert_eq!(unplaced[1]["metadata"]["namespace"], Value::Null);
}

#[test]
fn a_dependent_is_withheld_until_its_dependency_is_observed_ready() {
    let project = Project::new();
    project.plumb(RENDER).expect(0, &[r#"resource "cache" is not created before these are ready: disk"#]);
    assert_eq!(kinds(&project.plumb(&format!("{RENDER} --include-withheld")).documents()), ["App", "Cache", "Disk"]);

    observe(&project, "disk", json!({}));
    let documents = project.plumb(&format!("{RENDER} -o observed")).documents();
    assert_eq!(kinds(&documents), ["App", "Cache", "Disk"]);
    assert_eq!([&documents[0]["status"]["url"], &documents[2]["metadata"]["name"]], ["here", "old"]);

    let demanding = "kind: Disk\n              metadata: {annotations: {plumbline.dev/ready-when: object.status.address == 'there'}}";
    project.edit("composition.yaml", "kind: Disk", demanding);
    assert_eq!(kinds(&project.plumb(&format!("{RENDER} -o observed")).documents()), ["App", "Disk"]);
}

#[test]
fn it_says_what_becomes_of_a_child_that_is_no_longer_returned() {
    let project = Project::new();
    project.edit("composition.yaml", "plumbline.dev/depends-on", "other");
    for (policy, fate) in [("delete", "deleted"), ("hold", "held"), ("orphan", "released")] {
        observe(&project, "former", json!({"plumbline.dev/prune": policy}));
        let note = format!("Disk default/old is no longer returned, and would be {fate}");
        project.plumb(&format!("{RENDER} -o observed")).expect(0, &[&note]);
    }
}

#[test]
fn recursive_renders_nested_composites_and_stops_at_one_that_composes_itself() {
    let project = Project::new();
    let documents = project.plumb("render . --recursive --include-withheld").documents();
    assert_eq!(kinds(&documents), ["App", "Cache", "Disk", "Disk"]);
    assert_eq!(documents[2]["spec"]["forProvider"]["capacity"], 2);
    assert_eq!(documents[2]["metadata"]["labels"]["crossplane.io/composite"], "shop");

    project.edit("cache.yaml", "cloud.example.org/v1, kind: Disk", "example.org/v1, kind: Cache");
    project.plumb("render . --recursive --include-withheld").expect(1, &["compose its own kind"]);
}

#[test]
fn results_and_the_context_follow_on_request() {
    let project = Project::new();
    project.write("value", "{a: 1}");
    let documents = project.plumb("render . -r -c --context-files one=value --context-values two=[1,2]").documents();
    assert_eq!(kinds(&documents)[2..], ["Result", "Result", "Result", "Context"]);
    assert_eq!([&documents[5]["fields"]["one"], &documents[5]["fields"]["two"]], [&json!({"a": 1}), &json!([1, 2])]);
}

#[test]
fn explain_says_what_each_step_did_and_leaves_the_output_alone() {
    let project = Project::new();
    let words = ["1. compose (patch)", "+ resource disk", r#"+ spec.forProvider.zone: "a""#];
    assert_eq!(project.plumb("render . --explain").expect(0, &words).out, project.plumb("render .").out);
}

#[test]
fn explain_hides_a_credential_wherever_it_is_copied() {
    let template = r#"{{ $it := (getCredentialData . "login").password | toString }}
apiVersion: meta.gotemplating.fn.crossplane.io/v1alpha1
kind: Context
data: {{ dict "url" (print "db://" $it "@a") "encoded" (b64enc $it) "secret" (dict "kind" "Secret" "data" (dict "a" "b")) | toJson }}"#;
    let words = [r#"url: "db://(hidden)@a""#, r#"encoded: "(hidden)""#, r#"secret.data.a: "(hidden)""#];
    let ran = Project::new().template(template).plumb("render . --explain").expect(0, &words);
    assert!(!ran.err.contains("ter2"), "{ran:?}");
}

#[test]
fn required_objects_come_in_crossplanes_order_and_the_composite_has_its_defaults() {
    let template = r#"{{ range getExtraResources . "all" }}{{ .resource.metadata.namespace }}={{ .resource.spec.size }};{{ end }}
---
apiVersion: meta.gotemplating.fn.crossplane.io/v1alpha1
kind: ExtraResources
requirements: {all: {apiVersion: example.org/v1, kind: App, matchLabels: {}}}"#;
    let project = Project::new();
    project.template(&format!("{SET_URL}all;{template}"));
    project.write("other", project.read("app.yaml").replace("default", "default-a") + "  size: 2");
    assert_eq!(project.plumb("render . -e other").documents()[0]["status"]["url"], "all;default-a=2;default=1;");
}

#[test]
fn the_flags_of_crossplanes_engine_are_accepted() {
    let flags = "--crossplane-docker-network a --cache-dir b --max-concurrency 2 -f c";
    Project::new().plumb(&format!("render . {flags}")).expect(0, &["have no effect", "kind: Disk"]);
}

#[test]
fn watch_renders_again_on_save_and_outlives_a_mistake() {
    let project = Project::new();
    let log = File::create(project.0.join("log")).unwrap();
    let mut watcher = project.command("render . --watch").stderr(log.try_clone().unwrap()).stdout(log).spawn().unwrap();
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let says = |words: &str| until(&format!("it says {words:?}"), || project.read("log").contains(words));
        says("zone: a");
        project.edit("composition.yaml", "{name: patch}", "{name: path}");
        says("did you mean `patch`?");
        project.edit("composition.yaml", "zone: a", "zone: bb").edit(
            "composition.yaml",
            "{name: path}",
            "{name: patch}",
        );
        says("zone: bb");
    }));
    watcher.kill().unwrap();
    watcher.wait().unwrap();
    outcome.unwrap();
}

#[test]
fn each_common_mistake_is_told_what_to_do() {
    let swapped = Project::new().plumb("render composition.yaml app.yaml functions.yaml");
    swapped.expect(1, &["the Composition comes second", "plumb render COMPOSITE COMPOSITION FUNCTIONS"]);
    Project::new().plumb("render app.yaml composition.yaml").expect(1, &["give the file that holds the Functions"]);
    Project::new().plumb("render nothing.yaml").expect(1, &["nothing.yaml", "cannot be read"]);
    let mistakes = [
        ("app.yaml", "kind: App", "kind: Ap", ["app.yaml:2:1", "agree with compositeTypeRef at composition.yaml:6"]),
        ("app.yaml", "  region", "\tregion", ["app.yaml:7", "spaces"]),
        ("functions.yaml", "name: patch", "name: other", ["composition.yaml:10", r#"add a Function named "patch""#]),
        (
            "composition.yaml",
            "kind: Composition",
            "kind: composition",
            ["composition.yaml:2", "did you mean Composition"],
        ),
        ("composition.yaml", "mode: Pipeline", "mode: Resources", ["composition.yaml:7:3", "set `mode: Pipeline`"]),
        ("composition.yaml", "depends-on: disk", "depends-on: cache", ["composition.yaml:8", "cycle: cache -> cache"]),
        ("composition.yaml", "ToCompositeFieldPath", "Sideways", ["composition.yaml:9", "patches[1].type"]),
    ];
    for (file, from, to, words) in mistakes {
        assert_eq!(Project::new().edit(file, from, to).plumb(RENDER).expect(1, &words).out, "");
    }
}

#[test]
fn two_keys_for_one_object_are_shown_with_a_warning_and_fail_validation() {
    let project = Project::new();
    let twin = |key| {
        format!("          - {{name: {key}, base: {{apiVersion: v1, kind: Secret, metadata: {{name: same}}}}}}\n")
    };
    project.write("composition.yaml", project.read("composition.yaml") + &twin("one") + &twin("two"));
    let documents = project.plumb(RENDER).expect(0, &[r#""one" and "two" are both Secret default/same"#]).documents();
    assert_eq!(kinds(&documents), ["App", "Disk", "Secret", "Secret"]);
    project.plumb("validate").expect(1, &[r#"is also resource "two""#]);
}
