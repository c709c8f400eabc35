//! Waits for packages, on behalf of objects that cannot be applied without them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use plumb_api::manifest::Manifest;
use plumb_client::{Cluster, Selector};
use plumb_inspect::{Health, State};
use plumb_object::{ObjectExt, TypeRef};
use serde_json::Value;

use crate::builtins::PROVIDER_KUBERNETES;
use crate::output::print_line;

/// How long to keep trying once all packages are Healthy.
///
/// A Healthy Configuration's XRDs have yet to be served, and a Healthy provider's webhook may have yet to listen.
const GRACE_PERIOD: Duration = Duration::from_secs(20);
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// Whether it is the Provider that Plumbline serves itself, whose kinds are known beforehand.
pub(super) fn is_builtin(object: &Value) -> bool {
    plumb_api::decode(object).is_ok_and(|provider| PROVIDER_KUBERNETES.serves(&provider))
}

/// Whether it is a package that may bring any kind.
pub(super) fn brings_kinds(manifest: &Manifest) -> bool {
    let r#type = manifest.type_ref();
    r#type.group() == "pkg.crossplane.io"
        && matches!(&*r#type.kind, "Provider" | "Configuration")
        && !is_builtin(&manifest.object)
}

/// One wait, which lasts for as long as some package is not Healthy, and a little longer.
pub(super) struct Wait {
    /// When the wait ends regardless, and how long that is from its start.
    deadline: Option<(Instant, Duration)>,
    last_unhealthy: Instant,
    printed: BTreeSet<String>,
}

impl Wait {
    pub(super) fn new(timeout: Option<Duration>) -> Self {
        let deadline = timeout.and_then(|timeout| Some((Instant::now().checked_add(timeout)?, timeout)));
        Self { deadline, last_unhealthy: Instant::now(), printed: BTreeSet::new() }
    }

    /// Returns when it is worth trying again, or else fails with the `blocker`.
    pub(super) async fn wait_before_retry(&mut self, cluster: &Cluster, blocker: anyhow::Error) -> Result<()> {
        let packages = installed(cluster).await?;
        let unhealthy: Vec<String> = packages.iter().filter_map(|package| describe_if_unhealthy(package)).collect();
        if !unhealthy.is_empty() {
            self.last_unhealthy = Instant::now();
        } else if packages.is_empty() || self.last_unhealthy.elapsed() > GRACE_PERIOD {
            return Err(blocker);
        }
        if let Some((_, timeout)) = self.deadline.filter(|(deadline, _)| *deadline < Instant::now()) {
            let lines: Vec<String> = unhealthy.into_iter().chain([blocker.to_string()]).collect();
            return Err(anyhow!("not Ready within {timeout:?}:\n{}", lines.join("\n")));
        }
        let heading = "Some objects wait for packages to be Healthy.".to_owned();
        for line in [heading].into_iter().chain(unhealthy) {
            if self.printed.insert(line.clone()) {
                print_line(line);
            }
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        Ok(())
    }
}

/// The Configurations and Providers in the cluster, including dependencies and those of an earlier run.
async fn installed(cluster: &Cluster) -> Result<Vec<Arc<Value>>> {
    let mut packages = Vec::new();
    for (kind, plural) in [("Configuration", "configurations"), ("Provider", "providers")] {
        let api = cluster.api(&TypeRef::new("pkg.crossplane.io/v1", kind)).await?;
        for package in api.list(&Selector::default()).await.with_context(|| format!("cannot list {plural}"))? {
            packages.push(package.content()?);
        }
    }
    packages.retain(|package| !is_builtin(package));
    Ok(packages)
}

fn describe_if_unhealthy(package: &Value) -> Option<String> {
    let state = State::of(package, None);
    (state.health != Health::Ready).then(|| format!("  {} {}: {}", package.kind(), package.name(), state.summary()))
}
