//! Waits until a control plane has really stopped, or started.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Result, bail};
use plumb_client::{Cluster, Selector};
use plumb_object::json::text;
use plumb_object::{ObjectExt, TypeRef};
use plumb_terminal::display_name;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::edit::has_default;
use crate::installation::{ControlPlane, Installation, Workload};
use crate::read::{self, Stored};

const POLL: Duration = Duration::from_millis(500);
const CORE_LEASE: &str = "crossplane-leader-election-core";
const SHARD_LEASES: &str = "plumbline-shard-";
/// On a Lease: JSON that names the holder, if that is Plumbline.
const LEADER: &str = "plumbline.dev/leader";

pub(crate) struct Waiter<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) namespace: &'a str,
    pub(crate) timeout: Duration,
    /// Is called with what is waited for, whenever that changes.
    pub(crate) report: &'a dyn Fn(&str),
}

impl Waiter<'_> {
    /// A pod that is terminating still writes, and so does a leader that runs outside any Deployment.
    pub(crate) async fn until_stopped(&self, side: ControlPlane) -> Result<()> {
        let mut renewals = HashMap::new();
        self.until(async || {
            for workload in Installation::read(self.cluster, self.namespace).await?.of(side) {
                if self.has_pods(workload).await? {
                    return Ok(Some(format!("the pods of {} to end", display_name(&workload.deployment.object_ref()))));
                }
            }
            if side == ControlPlane::Plumbline { self.leader(&mut renewals).await } else { Ok(None) }
        })
        .await
    }

    /// A replica that stands by is available too, so Plumbline also has to have installed its CRDs.
    pub(crate) async fn until_started(&self, side: ControlPlane) -> Result<()> {
        self.until(async || {
            let installation = Installation::read(self.cluster, self.namespace).await?;

            if let Some(late) = installation.of(side).find(|workload| !workload.is_available()) {
                return Ok(Some(format!("{} to be available", display_name(&late.deployment.object_ref()))));
            }
            if side == ControlPlane::Crossplane || installation.core(side).is_none() {
                return Ok(None);
            }
            let crd = read::crd(self.cluster, "compositions.apiextensions.crossplane.io").await?;
            Ok(crd.is_none_or(|crd| !has_default(&crd.json())).then(|| "Plumbline to lead".to_owned()))
        })
        .await
    }

    async fn until(&self, mut pending: impl AsyncFnMut() -> Result<Option<String>>) -> Result<()> {
        let start = Instant::now();
        let mut last_reported = String::new();
        while let Some(what) = pending().await? {
            if start.elapsed() >= self.timeout {
                bail!("gave up waiting for {what}");
            }
            if what != last_reported {
                (self.report)(&what);
                last_reported = what;
            }
            sleep(POLL).await;
        }
        Ok(())
    }

    async fn has_pods(&self, workload: &Workload) -> Result<bool> {
        let deployment = workload.deployment.json();
        if ["spec", "status"].iter().any(|part| deployment[part]["replicas"].as_i64() > Some(0)) {
            return Ok(true);
        }
        let Ok(labels) = plumb_api::decode(&deployment["spec"]["selector"]["matchLabels"]) else { return Ok(false) };
        let pods =
            read::select(self.cluster, &TypeRef::new("v1", "Pod"), &Selector { labels, ..self.in_namespace() }).await?;
        Ok(pods.iter().any(|pod| !matches!(text(&pod.json()["status"]["phase"]), "Succeeded" | "Failed")))
    }

    /// No clocks are compared: a Lease has run out once it has been seen unchanged for its duration.
    async fn leader(&self, seen: &mut HashMap<String, Instant>) -> Result<Option<String>> {
        let leases =
            read::select(self.cluster, &TypeRef::new("coordination.k8s.io/v1", "Lease"), &self.in_namespace()).await?;
        // Every Lease is looked at every time, so that they run out together.
        let mut holders = Vec::new();
        for lease in &leases {
            let Some((holder, duration)) = held_by_plumbline(lease) else { continue };
            let since = seen.entry(lease.object.resource_version().to_owned()).or_insert_with(Instant::now);
            if since.elapsed() < duration {
                holders.push(format!("Plumbline ({holder}) to let go of {}", display_name(&lease.object_ref())));
            }
        }
        Ok(holders.into_iter().min())
    }

    fn in_namespace(&self) -> Selector {
        Selector { namespace: Some(self.namespace.to_owned()), ..Selector::default() }
    }
}

fn held_by_plumbline(lease: &Stored) -> Option<(String, Duration)> {
    if lease.name() != CORE_LEASE && !lease.name().starts_with(SHARD_LEASES) {
        return None;
    }
    let json = lease.json();
    let leader: Value = serde_json::from_str(json.annotation(LEADER)?).ok()?;
    let holder =
        json["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty() && leader["holder"] == *holder)?;
    Some((holder.to_owned(), Duration::from_secs(json["spec"]["leaseDurationSeconds"].as_u64()?)))
}
