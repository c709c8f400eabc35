//! Tests of the image and the chart on a node whose pods really run. They share one node and one release.
//!
//! The node needs root and namespaces of its own, so `cargo test` ignores them and `make e2e` runs them. As in the
//! cluster tests, the contract's checker judges every status that is written meanwhile.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a panic is how a test fails")]

mod chart;
mod functions;
mod load;
mod migrating;
mod platform;
mod providers;
mod replicas;
mod workloads;

/// What nearly every test uses.
mod prelude {
    pub(crate) use plumb_testkit::chart::{NAMESPACE, Release};
    pub(crate) use plumb_testkit::manifests::*;
    pub(crate) use plumb_testkit::node::{Container, Site};
    pub(crate) use plumb_testkit::{Object, consistently, eventually, until};
    pub(crate) use serde_json::{Value, json};

    pub(crate) use crate::platform::Platform;

    pub(crate) const PLUMB: &str = env!("CARGO_BIN_EXE_plumb");
    pub(crate) const PKG: &str = "pkg.crossplane.io/v1";
    /// The release's Deployments, with their replicas.
    pub(crate) const DEPLOYMENTS: [(&str, usize); 4] =
        [("plumbline", 2), ("plumbline-shard-data", 1), ("plumbline-rbac-manager", 1), ("plumbline-aws", 1)];

    /// A handle to a Deployment in Plumbline's namespace.
    pub(crate) fn deployment(name: &str) -> Value {
        Release::handle("apps/v1", "Deployment", name)
    }

    /// A handle to the Deployment of a package's current revision.
    pub(crate) fn deployment_of(package: &Value) -> Value {
        deployment(package["status"]["currentRevision"].as_str().unwrap())
    }

    /// Waits until a package is Healthy for its current spec.
    #[track_caller]
    pub(crate) fn healthy(site: &Site, package: &Value) -> Value {
        site.until(package, "Healthy", |package| package.holds("Healthy") && package.holds("Ready"))
    }

    /// The name of the pod that holds the main Lease, if any does.
    pub(crate) fn leader(site: &Site) -> Option<String> {
        let lease =
            site.find(&Release::handle("coordination.k8s.io/v1", "Lease", "crossplane-leader-election-core"))?;
        Some(lease["spec"]["holderIdentity"].as_str()?.split_once('_')?.0.to_owned())
    }

    /// The status of a pod's first container.
    pub(crate) fn container_status(pod: &Value) -> &Value {
        &pod["status"]["containerStatuses"][0]
    }

    pub(crate) fn image_of(pod: &Value) -> &str {
        pod["spec"]["containers"][0]["image"].as_str().unwrap()
    }

    /// Waits until the kubelet has started a pod's container once more than `pod` shows, and that is ready.
    #[track_caller]
    pub(crate) fn restarted(site: &Site, pod: &Value) -> Value {
        let restarts = |pod: &Value| container_status(pod)["restartCount"].as_i64();
        site.until(pod, "restarted", |now| restarts(now) > restarts(pod) && now.condition("Ready")["status"] == "True")
    }
}
