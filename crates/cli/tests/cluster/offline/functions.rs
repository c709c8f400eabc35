//! Functions that are not built in, over real gRPC, and the Operations that they serve.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::{Project, kinds};
use crate::prelude::*;

/// A project whose Function is some package that has no built-in.
fn foreign() -> Project {
    let project = Project::new();
    project.edit("functions.yaml", "crossplane-contrib/function-patch-and-transform", "acme/function");
    project
}

fn in_development(project: &Project, function: &TestFunction) {
    let annotations = json!({
        "render.crossplane.io/runtime": "Development",
        "render.crossplane.io/runtime-development-target": function.endpoint(),
    });
    project.edit("functions.yaml", "name: patch", &format!("name: patch\n  annotations: {annotations}"));
}

/// Gives the project a `podman` that notes its calls, and whose every container is this function.
fn with_container_engine(project: &Project, function: &TestFunction) {
    let engine = format!(
        "#!/bin/sh\necho \"$*\" >>calls\ncase $1 in run) echo c1;; port) echo {};; esac\n",
        function.endpoint()
    );
    // A file cannot be run while any process has it open for writing, and other tests' children would inherit it.
    let script = project.0.write("script", engine);
    std::process::Command::new("cp").arg(script).arg(project.0.join("podman")).status().unwrap();
    fs::set_permissions(project.0.join("podman"), Permissions::from_mode(0o755)).unwrap();
}

fn one_map(call: &mut Call) {
    call.compose("map", config_map(call.spec("region")));
}

#[test]
fn a_function_is_reached_by_either_kind_of_annotation() {
    let (project, function) = (foreign(), TestFunction::insecure(one_map));
    let by_endpoint =
        format!("render . -a plumbline.dev/endpoint={} -a plumbline.dev/insecure=true", function.endpoint());
    assert_eq!(kinds(&project.plumb(&by_endpoint).documents()), ["App", "ConfigMap"]);
    in_development(&project, &function);
    assert_eq!(kinds(&project.plumb("render .").documents()), ["App", "ConfigMap"]);
    function.fail_with(Some((Code::Internal, "out of order")));
    project.plumb("render .").expect(1, &["out of order", "composition.yaml:9"]);
}

#[test]
fn a_container_is_started_for_any_other_package_and_removed_afterwards() {
    let (project, function) = (foreign(), TestFunction::insecure(one_map));
    project.plumb("render .").expect(1, &["neither docker nor podman is installed", "run the function yourself"]);

    with_container_engine(&project, &function);
    assert_eq!(kinds(&project.plumb("render .").documents()), ["App", "ConfigMap"]);
    let run = "run --detach --pull=missing --publish=127.0.0.1::9443 registry.invalid/acme/function:v0.10.8 --insecure";
    assert_eq!(Vec::from_iter(project.read("calls").lines()), ["--version", run, "port c1 9443/tcp", "rm --force c1"]);
}

#[test]
fn only_a_step_that_needs_what_its_built_in_lacks_gets_a_container() {
    let (project, function) = (Project::new(), TestFunction::insecure(one_map));
    project.template("{{/* plain */}}");
    let last = project.read("composition.yaml").lines().last().unwrap().to_owned();
    let needy = last.replace(r#""step":"template""#, r#""step":"keys""#).replace("/* plain */", "genPrivateKey `rsa`");
    project.write("composition.yaml", format!("{}{needy}\n", project.read("composition.yaml")));
    project.plumb("validate").expect(0, &["genPrivateKey", "package serves this step", "what it makes is not checked"]);
    project.plumb("render .").expect(1, &[r#"needs a container for step "keys""#, "genPrivateKey"]);

    with_container_engine(&project, &function);
    assert_eq!(kinds(&project.plumb("render .").documents()), ["App", "Disk", "ConfigMap"]);
    project.write("a.test.yaml", "{apiVersion: plumbline.dev/v1, kind: Test, name: a, steps: [{apply: App/shop}]}");
    project.plumb("test a.test.yaml").expect(0, &["1 passed"]);
    let inputs = Vec::from_iter(function.requests().into_iter().filter_map(|request| request.input));
    assert!(!inputs.is_empty() && inputs.iter().all(|input| input.to_string().contains("genPrivateKey")));

    project.edit("go.yaml", "name: go", "name: go\n  annotations: {plumbline.dev/runtime: builtin}");
    project.plumb("validate").expect(1, &["genPrivateKey", "off the Function"]);
    project.plumb("render .").expect(1, &["fatal result", "genPrivateKey"]);
}

#[test]
fn a_run_that_meets_what_its_built_in_lacks_is_repeated_in_a_container() {
    let (project, function) = (Project::new(), TestFunction::insecure(one_map));
    project.template("{{ $_ := snakecase `é` }}");
    project.plumb("render .").expect(1, &["not ASCII", "needs a container"]);
    with_container_engine(&project, &function);
    assert_eq!(kinds(&project.plumb("render .").documents()), ["App", "Disk", "ConfigMap"]);
    assert!(project.read("calls").ends_with("rm --force c1\n"));
}

#[test]
fn validate_calls_a_function_only_on_request() {
    let disk = json!({"apiVersion": "cloud.example.org/v1", "kind": "Disk", "spec": {"forProvider": {"capacity": 21}}});
    let (project, function) = (foreign(), TestFunction::insecure(move |call| call.compose("disk", disk.clone())));
    in_development(&project, &function);
    project.plumb("validate").expect(0, &["what it makes is not checked"]);
    assert_eq!(function.calls(), 0);
    project.plumb("validate --run-functions").expect(1, &["spec.forProvider.capacity: must be at most 20"]);
}

#[test]
fn a_function_that_never_settles_fails_its_test() {
    let counter = std::sync::atomic::AtomicUsize::new(0);
    let function = TestFunction::insecure(move |call| {
        call.set_status("url", counter.fetch_add(1, std::sync::atomic::Ordering::Relaxed).to_string());
    });
    let project = foreign();
    in_development(&project, &function);
    project.write("a.test.yaml", "{apiVersion: plumbline.dev/v1, kind: Test, name: a, steps: [{apply: App/shop}]}");
    project.plumb("test").expect(1, &["still changing after"]);
}

#[test]
fn an_operation_is_rendered_and_tested_for_the_object_that_it_watches() {
    let function = TestFunction::insecure(|call| {
        let watched = &call.request.required_resources["ops.crossplane.io/watched-resource"].items[0].resource;
        call.compose("copy", object("v1", "ConfigMap", &format!("{}-copy", watched.name())));
    });
    let project = foreign();
    in_development(&project, &function);
    let template = json!({"spec": {"pipeline": [{"step": "copy", "functionRef": {"name": "patch"}}]}});
    let spec = json!({"watch": {"apiVersion": "v1", "kind": "ConfigMap"}, "operationTemplate": template});
    project.write(
        "watch.yaml",
        object("ops.crossplane.io/v1alpha1", "WatchOperation", "backup").with(json!({"spec": spec})),
    );
    project.write("map.yaml", object("v1", "ConfigMap", "settings"));

    project.plumb("render watch.yaml functions.yaml").expect(1, &["--watched-resource"]);
    let documents = project.plumb("render watch.yaml functions.yaml -w map.yaml").documents();
    assert_eq!(kinds(&documents), ["Operation", "ConfigMap"]);
    assert_eq!(documents[0].condition("Succeeded")["status"], "True");
    assert_eq!(documents[1].name(), "settings-copy");

    let steps = json!([{
        "run": {"operation": "WatchOperation/backup", "watched": "ConfigMap/settings"},
        "expect": {"conditions": {"Succeeded": true}, "objects": [object("v1", "ConfigMap", "settings-copy")]},
    }]);
    project
        .write("a.test.yaml", json!({"apiVersion": "plumbline.dev/v1", "kind": "Test", "name": "a", "steps": steps}));
    project.plumb("test").expect(0, &["1 passed"]);
}
