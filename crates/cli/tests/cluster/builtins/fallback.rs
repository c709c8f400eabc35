//! A step that needs what its built-in lacks goes to the package. No pod starts, so a test function listens for it.

use std::process::Command;

use plumb_testkit::chart::Release;

use crate::prelude::*;

const NEEDS_KEYS: &str = r#"{{ $authority := genCA "example" 1 }}"#;
const MAP: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata:
  annotations: { {{ setResourceNameAnnotation "map" }}, gotemplating.fn.crossplane.io/ready: "True" }
data: {value: built-in}
"#;

/// A step that calls the Function whose Service has the name in the test functions' certificate.
fn templating(name: &str, template: &str) -> Value {
    let input = object("gotemplating.fn.crossplane.io/v1beta1", "GoTemplate", "input")
        .with(json!({"source": "Inline", "inline": {"template": template}}));
    json!({"step": name, "functionRef": {"name": "function"}, "input": input})
}

fn deployments(w: &World) -> Vec<Value> {
    let mut all = w.list(&Release::handle("apps/v1", "Deployment", ""));
    all.retain(|deployment| deployment.name().starts_with("function-"));
    all
}

#[track_caller]
fn start_package(w: &World) {
    let deployment = eventually("the package has a Deployment", || deployments(w).pop());
    let available = json!({"type": "Available", "status": "True"});
    w.set_status(&deployment, json!({"observedGeneration": deployment.generation(), "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1, "conditions": [available]}));
}

#[track_caller]
fn await_stop(w: &World, function: &Value) {
    w.until(function, "built in alone", |it| it.holds("Healthy") && it.condition("BuiltIn").is_null());
    until("the package has stopped", || deployments(w).is_empty());
}

/// What a command that reads the cluster prints.
fn plumb(w: &World, arguments: &[&str]) -> String {
    let output = Command::new(PLUMB).env("KUBECONFIG", w.kubeconfig()).args(arguments).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn the_package_runs_only_while_some_step_needs_it_and_serves_only_that_step() {
    let (scratch, registry) = (Scratch::default(), Registry::start());
    let w = World::private(PLUMB, &[&format!("--function-addresses={}", scratch.join("addresses").display())]);
    let package = w.serve(Protocol::V1, |call| {
        if !call.composite().is_null() {
            call.set_status("text", "packaged");
        }
    });
    scratch.write("addresses", format!("{FUNCTION_SERVICE}:9443 {}\n", package.endpoint()));
    let capable = json!({"spec": {"capabilities": ["composition", "operation"]}});
    let meta = object("meta.pkg.crossplane.io/v1", "Function", "test").with(capable);
    let pushed =
        registry.push("crossplane-contrib/function-go-templating:v0.12.2", &PackageImage::new(meta.to_string()));
    let function = object("pkg.crossplane.io/v1", "Function", "function");
    let function = w.create(&function.with(json!({"spec": {"package": pushed.reference}})));
    let with_second = |template| w.composition("App", [templating("plain", MAP), templating("second", template)]);
    w.define(&w.xrd("App"));

    w.publish(&with_second("{{ genCAs }}"));
    let app = w.failing(&w.app(json!({})), "did you mean `genCA`");
    w.publish(&with_second(" "));
    w.ready(&app);
    assert_eq!(deployments(&w), [Value::Null; 0], "a mistake starts nothing");
    let file = scratch.write("composition.yaml", with_second(NEEDS_KEYS).to_string());
    let planned = plumb(&w, &["plan", "-f", file.to_str().unwrap()]);
    assert!(planned.contains("would start its package") && planned.contains("genCA"), "{planned}");

    let needy = w.publish(&with_second(NEEDS_KEYS));
    assert_eq!(w.failing(&app, "needs its package for this step").condition("Ready")["status"], "True");
    assert!(w.ready(&needy).message("ValidPipeline").contains(r#"serves step "second""#));
    start_package(&w);
    shows(&w, &app, "text", "packaged");
    let said = w.until(&function, "Healthy", |it| it.holds("Healthy") && it.fails("BuiltIn"));
    assert!([needy.name(), "second", "genCA"].iter().all(|word| said.message("BuiltIn").contains(word)), "{said}");

    // As after `kubectl replace`.
    w.engine().restart_after(|| drop(w.patch(&function, json!({"metadata": {"annotations": null}}))));
    w.until(&function, "marked again", |it| it["metadata"]["annotations"]["plumbline.dev/package-on-demand"] == "true");
    w.ready(&w.edit(&app, json!({"crossplane": {"compositionUpdatePolicy": "Manual"}})));
    w.child("map", &config_map("built-in"));
    assert!(
        package.requests().iter().all(|request| request.input.as_ref().unwrap()["inline"]["template"] == NEEDS_KEYS)
    );

    w.ready(&w.publish(&with_second(" ")));
    consistently("a pinned composite keeps the package", || deployments(&w).len() == 1);
    w.ready(&w.edit(&app, json!({"crossplane": {"compositionUpdatePolicy": "Automatic"}})));
    await_stop(&w, &function);

    let spec = json!({"retryLimit": 3, "pipeline": [templating("keys", NEEDS_KEYS)]});
    let operation_named = |name: &str| object("ops.crossplane.io/v1alpha1", "Operation", name);
    let operation = w.create(&operation_named(&w.id).with(json!({"spec": spec})));
    let waiting = w.until(&operation, "waiting", |it| it.reason("ValidPipeline") == "PackageStarting");
    assert_eq!(waiting["status"]["failures"], Value::Null);
    start_package(&w);
    assert!(w.until(&operation, "done", |it| it.holds("Succeeded")).message("ValidPipeline").contains("genCA"));
    await_stop(&w, &function);

    // What only a run can show goes to the package for that run alone.
    let by_data =
        w.publish(&with_second("{{ $_ := snakecase (.observed.composite.resource.spec.text | default \"a\") }}"));
    w.ready(&by_data);
    assert_eq!(deployments(&w), [Value::Null; 0]);
    let other = w.ready(&w.create(&w.composite("App", "other", json!({"text": "plain"}))));
    w.failing(&w.edit(&app, json!({"text": "é"})), "needs its package for this step");
    w.ready(&w.edit(&other, json!({"text": "still plain"})));
    start_package(&w);
    w.ready(&app);
    assert!(w.until(&function, "Healthy", |it| it.holds("Healthy")).message("BuiltIn").contains("not ASCII"));
    assert_eq!(w.ready(&w.edit(&other, json!({"text": "again"})))["status"]["text"], Value::Null);
    w.ready(&w.publish(&with_second(" ")));
    await_stop(&w, &function);
    assert!(!w.get(&function)["metadata"]["annotations"].to_string().contains("plumbline.dev/lack-"));

    let spec = json!({"retryLimit": 1, "pipeline": [templating("words", r#"{{ $_ := snakecase "é" }}"#)]});
    let operation = w.create(&operation_named(&format!("{}-late", w.id)).with(json!({"spec": spec})));
    w.until(&operation, "waiting", |it| it.reason("ValidPipeline") == "PackageStarting");
    start_package(&w);
    w.until(&operation, "done", |it| it.holds("Succeeded"));
    await_stop(&w, &function);

    w.annotate(&function, "plumbline.dev/runtime", "builtin");
    w.publish(&with_second(NEEDS_KEYS));
    w.failing(&app, "fatal result");
    assert_eq!(deployments(&w), [Value::Null; 0], "the annotation forbids it");
    w.delete(&function);
}
