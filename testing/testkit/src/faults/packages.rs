//! The scenarios' side of the registry. Each scenario has a package of its own, in a version for each size.

use serde_json::{Value, json};

use super::constants::{HOST, WORKING};
use super::kinds::{PACKAGES, PLATFORM};
use super::scenario::Scenario;
use super::tree::{ROLE, ROOT, SIZE};
use crate::manifests::{With, object};
use crate::{PackageImage, Registry};

pub(super) fn image_config(registry: &Registry) -> Value {
    let spec = json!({"matchImages": [{"prefix": HOST}], "rewriteImage": {"prefix": registry.host()}});
    object("pkg.crossplane.io/v1beta1", "ImageConfig", "harness").with(json!({"spec": spec}))
}

/// Stores the versions that a scenario will ask for, if any.
pub(super) fn publish(registry: &Registry, scenario: &Scenario) {
    let workload = scenario.schedule.workload;
    for step in workload.steps.iter().filter(|_| workload.kind().api_version == PACKAGES) {
        let meta = object("meta.pkg.crossplane.io/v1", "Configuration", "harness");
        let composition = object("apiextensions.crossplane.io/v1", "Composition", &scenario.name).with(json!({
            "metadata": {"annotations": {ROLE: format!("{ROOT}/composition"), SIZE: step.size.to_string()}},
            "spec": {
                "compositeTypeRef": {"apiVersion": PLATFORM, "kind": "Unused"},
                "pipeline": [{"step": format!("size-{}", step.size), "functionRef": {"name": WORKING}}],
            },
        }));
        let image = PackageImage::new(format!("{meta}\n---\n{composition}\n"));
        registry.push(&format!("{}:v{}", scenario.name, step.size), &image);
    }
}
