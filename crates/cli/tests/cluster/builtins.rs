//! The built-in functions, with no server behind them.

mod fallback;

use crate::prelude::*;

const TEMPLATE: &str = r#"
{{- $stage := (index .context "apiextensions.crossplane.io/environment").stage }}
{{- $widget := index .context "apiextensions.crossplane.io/extra-resources" "widgets" 0 }}
apiVersion: v1
kind: ConfigMap
metadata:
  annotations:
    {{ setResourceNameAnnotation "map" }}
    gotemplating.fn.crossplane.io/ready: "True"
data:
  value: {{ $stage }}-{{ div $widget.spec.size .observed.composite.resource.spec.size }}
"#;

/// Installs a package, and gives the step that calls it.
fn built_in(w: &World, package: &str, input: Value) -> Value {
    let name = format!("{}-{}", w.id, package.split(':').next().unwrap());
    let spec = json!({"package": format!("registry.example/crossplane-contrib/function-{package}")});
    w.create(&object("pkg.crossplane.io/v1", "Function", &name).with(json!({"spec": spec})));
    json!({"functionRef": {"name": name}, "input": input.with(json!({"apiVersion": "example.org/v1", "kind": "Input"}))})
}

#[test]
fn a_template_follows_what_earlier_steps_fetch_and_its_failure_prunes_nothing() {
    let w = world();
    let config = object("apiextensions.crossplane.io/v1beta1", "EnvironmentConfig", &w.id);
    w.create(&config.with(json!({"data": {"stage": "test"}})));
    let part = w.create(&w.here(widget(6).named("shared")));
    let widgets = json!({
        "apiVersion": part["apiVersion"], "kind": "Widget", "namespace": w.id, "ref": {"name": "shared"}, "into": "widgets",
    });
    let steps = [
        built_in(&w, "environment-configs:v0.7.1", json!({"spec": {"environmentConfigs": [{"ref": {"name": w.id}}]}})),
        built_in(&w, "extra-resources:v0.3.0", json!({"spec": {"extraResources": [widgets]}})),
        built_in(&w, "go-templating:v0.12.2", json!({"source": "Inline", "inline": {"template": TEMPLATE}})),
    ];
    w.define(&w.xrd("App"));
    w.publish(&w.composition("App", steps));
    let app = w.ready(&w.app(json!({"size": 2})));
    w.child("map", &config_map("test-3"));

    w.edit(&part, json!({"size": 8}));
    w.child("map", &config_map("test-4"));

    w.failing(&w.edit(&app, json!({"size": 0})), "line 11, column 26: div: division by zero");
    w.child("map", &config_map("test-4"));
}

#[test]
fn a_query_that_a_patch_brings_can_read_managed_fields() {
    let w = world();
    let patch = json!({"fromFieldPath": "spec.text", "toFieldPath": "metadata.annotations[plumbline.dev/ready-when]"});
    let resources = json!([{"name": "map", "base": config_map("a"), "patches": [patch]}]);
    let step = built_in(&w, "patch-and-transform:v0.10.8", json!({"resources": resources}));
    w.define(&w.xrd("App"));
    w.publish(&w.composition("App", [step]));
    w.ready(&w.app(json!({"text": "object.metadata.managedFields.exists(entry, entry.operation == 'Apply')"})));
}

#[test]
fn a_patch_can_read_managed_fields() {
    let w = world();
    let from = "metadata.managedFields[0].operation";
    let patch = json!({"type": "ToCompositeFieldPath", "fromFieldPath": from, "toFieldPath": "status.text"});
    let resources = json!([{"name": "map", "base": config_map("a"), "patches": [patch]}]);
    let step = built_in(&w, "patch-and-transform:v0.10.8", json!({"resources": resources}));
    w.define(&w.xrd("App"));
    w.publish(&w.composition("App", [step]));
    shows(&w, &w.app(json!({})), "text", "Apply");
}
