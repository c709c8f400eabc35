//! The lanes' side of the registry. Each lane has a package of its own, in a version for each size.

use serde_json::{Value, json};

use super::function::WORKING;
use super::kinds::{PACKAGES, PLATFORM};
use super::lane::Lane;
use super::tree::{ROLE, ROOT, SIZE};
use crate::manifests::{With, object};
use crate::{PackageImage, Registry};

/// Workloads are made before there is a registry, so they name this one, and an ImageConfig leads from here to that.
pub(super) const HOST: &str = "registry.invalid";

pub(super) fn image_config(registry: &Registry) -> Value {
    let spec = json!({"matchImages": [{"prefix": HOST}], "rewriteImage": {"prefix": registry.host()}});
    object("pkg.crossplane.io/v1beta1", "ImageConfig", "lab").with(json!({"spec": spec}))
}

/// Stores the versions that a lane will ask for, if any.
pub(super) fn publish(registry: &Registry, lane: &Lane) {
    let workload = lane.schedule.workload;
    for step in workload.steps.iter().filter(|_| workload.kind().api_version == PACKAGES) {
        let meta = object("meta.pkg.crossplane.io/v1", "Configuration", "lab");
        let composition = object("apiextensions.crossplane.io/v1", "Composition", &lane.name).with(json!({
            "metadata": {"annotations": {ROLE: format!("{ROOT}/composition"), SIZE: step.size.to_string()}},
            "spec": {
                "compositeTypeRef": {"apiVersion": PLATFORM, "kind": "Unused"},
                "pipeline": [{"step": format!("size-{}", step.size), "functionRef": {"name": WORKING}}],
            },
        }));
        let image = PackageImage::new(format!("{meta}\n---\n{composition}\n"));
        registry.push(&format!("{}:v{}", lane.name, step.size), &image);
    }
}
