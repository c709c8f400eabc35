//! Waits for packages, on behalf of objects that cannot be applied without them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use kube::api::ListParams;
use kube::core::Request;
use plumb_api::manifest::Manifest;
use plumb_inspect::{Health, Standing};
use plumb_object::ObjectRef;
use serde_json::Value;

use crate::screen::say;

/// A Healthy Configuration's XRDs have yet to be served, and a Healthy provider's webhook may have yet to listen.
const AFTERMATH: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(500);

/// Whether it is the Provider that Plumbline serves itself, whose kinds are known beforehand.
pub(super) fn is_builtin(object: &Value) -> bool {
    plumb_api::decode(object).is_ok_and(|provider| plumb_package::is_builtin_provider(&provider))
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
    last_unwell: Instant,
    said: BTreeSet<String>,
}

impl Wait {
    pub(super) fn new(timeout: Option<Duration>) -> Self {
        let deadline = timeout.and_then(|timeout| Some((Instant::now().checked_add(timeout)?, timeout)));
        Self { deadline, last_unwell: Instant::now(), said: BTreeSet::new() }
    }

    /// Returns when it is worth trying again, or else fails with the `obstacle`.
    pub(super) async fn pause(&mut self, client: &kube::Client, obstacle: anyhow::Error) -> Result<()> {
        let packages = installed(client).await?;
        let unwell: Vec<String> = packages.iter().filter_map(complaint).collect();
        if !unwell.is_empty() {
            self.last_unwell = Instant::now();
        } else if packages.is_empty() || self.last_unwell.elapsed() > AFTERMATH {
            return Err(obstacle);
        }
        if let Some((_, timeout)) = self.deadline.filter(|(deadline, _)| *deadline < Instant::now()) {
            let lines: Vec<String> = unwell.into_iter().chain([obstacle.to_string()]).collect();
            return Err(anyhow!("not Ready within {timeout:?}:\n{}", lines.join("\n")));
        }
        let heading = "Some objects wait for packages to be Healthy.".to_owned();
        [heading].into_iter().chain(unwell).filter(|line| self.said.insert(line.clone())).for_each(say);
        tokio::time::sleep(PAUSE).await;
        Ok(())
    }
}

/// Also those that came as dependencies, or in an earlier run.
async fn installed(client: &kube::Client) -> Result<Vec<Value>> {
    let mut packages = Vec::new();
    for plural in ["configurations", "providers"] {
        let request = Request::new(format!("/apis/pkg.crossplane.io/v1/{plural}")).list(&ListParams::default())?;
        let list: Value = client.request(request).await.with_context(|| format!("cannot list {plural}"))?;
        packages.extend(list["items"].as_array().into_iter().flatten().filter(|it| !is_builtin(it)).cloned());
    }
    Ok(packages)
}

fn complaint(package: &Value) -> Option<String> {
    let (standing, ObjectRef { r#type, name, .. }) = (Standing::of(package, None), ObjectRef::to(package));
    (standing.health != Health::Ready).then(|| format!("  {} {name}: {}", r#type.kind, standing.summary()))
}
