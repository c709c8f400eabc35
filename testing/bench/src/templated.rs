//! A Composition as most are written: an EnvironmentConfig, and a Go template whose children all differ.

use plumb_testkit::Client;
use plumb_testkit::manifests::{With, object};
use serde_json::{Value, json};

use crate::platform::{Design, install_function};

const TEMPLATE: &str = include_str!("fleet.tmpl");
const ENVIRONMENT: &str = "production";

/// Installs the functions and the EnvironmentConfig, and returns the steps that use them.
pub(crate) fn pipeline(client: &Client, design: Design) -> Vec<Value> {
    let data = json!({"region": "north", "network": "10.1", "tags": {"team": "storage", "stage": ENVIRONMENT}});
    let environment = object("apiextensions.crossplane.io/v1beta1", "EnvironmentConfig", ENVIRONMENT);
    client.apply(&environment.with(json!({"data": data})));
    let template = TEMPLATE
        .replace("CHILDREN", &design.children.to_string())
        .replace("RULES", &design.settings.to_string())
        .replace("RELEASE", design.release);
    vec![
        json!({
            "step": "environment",
            "functionRef": install_function(client, "function-environment-configs", "v0.7.1"),
            "input": {
                "apiVersion": "environmentconfigs.fn.crossplane.io/v1beta1",
                "kind": "Input",
                "spec": {"environmentConfigs": [{"type": "Reference", "ref": {"name": ENVIRONMENT}}]},
            },
        }),
        json!({
            "step": "compose",
            "functionRef": install_function(client, "function-go-templating", "v0.12.2"),
            "input": {
                "apiVersion": "gotemplating.fn.crossplane.io/v1beta1",
                "kind": "GoTemplate",
                "source": "Inline",
                "inline": {"template": template},
            },
        }),
    ]
}
