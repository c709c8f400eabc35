//! Standing by for the program that this one replaces.
//!
//! A Lease is not enough for that. It falls free whenever its holder's pod restarts, and a restart is no decision to
//! switch. Scaling to zero is, so the other program's Deployments and pods are asked.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http::StatusCode;
use plumb_api::wording::count;
use plumb_client::{ApiError, Cluster, ListParams};
use plumb_object::json::text;
use plumb_object::{ObjectExt, TypeRef};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::{Metrics, Runtime};

/// How long the other program is taken to be there still, once it has been seen.
const POLL: Duration = Duration::from_secs(2);

/// Another program that serves the same objects, and keeps them until it is scaled to zero.
pub struct Incumbent {
    /// What it is called in the log and in metrics.
    pub name: &'static str,
    /// Where it is looked for. These must be administrators' namespaces, as whoever can create a Deployment in one can
    /// keep this program from starting.
    pub namespaces: Vec<String>,
    /// Where it is usually installed. These are searched too, as far as this program's rights reach.
    pub usual_namespaces: &'static [&'static str],
    /// Whether a Deployment or a Pod runs it.
    pub is_run_by: Box<dyn Fn(&Value) -> bool + Send + Sync>,
    /// How a person makes the switch.
    pub remedy: &'static str,
}

/// Finds out whether an [`Incumbent`] runs, and says so.
pub(super) struct Lookout {
    cluster: Cluster,
    metrics: Arc<Metrics>,
    incumbent: Incumbent,
    /// What last showed that it runs, and when.
    sighting: Option<(String, Instant)>,
}

impl Lookout {
    pub(super) fn new(runtime: &Runtime, incumbent: Incumbent) -> Self {
        runtime.metrics().leadership.set_standing_by(incumbent.name, false);
        Self { cluster: runtime.cluster().clone(), metrics: runtime.metrics().clone(), incumbent, sighting: None }
    }

    /// Whether the incumbent runs, or is meant to. A no always comes from the API server, and never from a cache.
    pub(super) async fn sees_incumbent(&mut self) -> Result<bool> {
        if self.sighting.as_ref().is_some_and(|(_, at)| at.elapsed() < POLL) {
            return Ok(true);
        }
        let Incumbent { name, remedy, .. } = self.incumbent;
        let sign = self.find_sign().await.with_context(|| format!("cannot tell whether {name} runs"))?;
        match (&sign, self.sighting.take()) {
            (Some(sign), Some((last, _))) if *sign == last => {}
            (Some(sign), _) => tracing::warn!(because = sign, remedy, "standing by until {name} is scaled to zero"),
            (None, Some(_)) => tracing::info!("{name} has stopped"),
            (None, None) => {}
        }
        self.sighting = sign.map(|sign| (sign, Instant::now()));
        self.metrics.leadership.set_standing_by(name, self.sighting.is_some());
        Ok(self.sighting.is_some())
    }

    /// Stops saying that the incumbent is waited for, when another replica has been the first to see it stop.
    pub(super) fn forget(&mut self) {
        self.sighting = None;
        self.metrics.leadership.set_standing_by(self.incumbent.name, false);
    }

    /// Returns once the incumbent has stopped, for a program without an election. `on_ready` is called if it has to
    /// wait. Only a failure of the first look is an error, like any other at the start.
    pub(super) async fn stand_by(&mut self, on_ready: impl FnOnce()) -> Result<()> {
        if !self.sees_incumbent().await? {
            return Ok(());
        }
        on_ready();
        loop {
            sleep(POLL).await;
            match self.sees_incumbent().await {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(error) => tracing::warn!(error = format!("{error:#}"), "still standing by"),
            }
        }
    }

    async fn find_sign(&self) -> Result<Option<String>, ApiError> {
        let Incumbent { namespaces, usual_namespaces, .. } = &self.incumbent;
        for namespace in namespaces {
            if let Some(sign) = self.find_sign_in(namespace).await? {
                return Ok(Some(sign));
            }
        }
        for namespace in usual_namespaces.iter().filter(|usual| namespaces.iter().all(|searched| searched != *usual)) {
            match self.find_sign_in(namespace).await {
                Ok(None) => {}
                Err(error) if error.has_code(StatusCode::FORBIDDEN) => {}
                found => return found,
            }
        }
        Ok(None)
    }

    async fn find_sign_in(&self, namespace: &str) -> Result<Option<String>, ApiError> {
        let deployments = self.list(&TypeRef::new("apps/v1", "Deployment"), namespace).await?;
        if let Some(sign) = deployments.iter().find_map(|deployment| wants_replicas(deployment)) {
            return Ok(Some(sign));
        }
        // Pods outlive their Deployment. But where there is no trace of the incumbent, no right to them is needed.
        let is_traceless = deployments.is_empty() && self.sighting.is_none();
        let pods = match self.list(&TypeRef::new("v1", "Pod"), namespace).await {
            Err(error) if is_traceless && error.has_code(StatusCode::FORBIDDEN) => return Ok(None),
            pods => pods?,
        };
        Ok(pods.iter().find_map(|pod| has_not_ended(pod)))
    }

    /// The incumbent's objects of one kind.
    async fn list(&self, r#type: &TypeRef, namespace: &str) -> Result<Vec<Arc<Value>>, ApiError> {
        let params = ListParams { namespace: Some(namespace.to_owned()), ..ListParams::default() };
        let (objects, _) = self.cluster.api(r#type).await?.snapshot(&params).await?;
        let mut found = Vec::new();
        for object in objects {
            let json = object.json()?;
            if (self.incumbent.is_run_by)(&json) {
                found.push(json);
            }
        }
        Ok(found)
    }
}

fn wants_replicas(deployment: &Value) -> Option<String> {
    let replicas = deployment["spec"]["replicas"].as_u64().unwrap_or(1);
    let wanted = count(replicas.try_into().unwrap_or(usize::MAX), "replica");
    (replicas > 0).then(|| format!("Deployment {} wants {wanted}", path(deployment)))
}

/// A pod that is being deleted still writes, and one that is pending is about to.
fn has_not_ended(pod: &Value) -> Option<String> {
    let has_ended = matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed");
    (!has_ended).then(|| format!("Pod {} has not ended", path(pod)))
}

fn path(object: &Value) -> String {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_deployment_counts_by_what_it_wants_and_not_by_what_it_has() {
        let metadata = json!({"namespace": "system", "name": "it"});
        let wanting = |replicas: Value| {
            wants_replicas(&json!({"metadata": metadata, "spec": {"replicas": replicas}, "status": {"replicas": 0}}))
        };
        assert_eq!(wanting(json!(2)).unwrap(), "Deployment system/it wants 2 replicas");
        assert_eq!(wanting(Value::Null).unwrap(), "Deployment system/it wants 1 replica");
        assert_eq!(wanting(json!(0)), None);
    }

    #[test]
    fn a_pod_counts_until_it_has_ended_even_while_it_is_deleted() {
        let metadata = json!({"deletionTimestamp": "2026-01-01T00:00:00Z"});
        let counts = |phase: &str| has_not_ended(&json!({"metadata": metadata, "status": {"phase": phase}})).is_some();
        assert_eq!(["", "Pending", "Running", "Unknown"].map(counts), [true; 4]);
        assert_eq!(["Succeeded", "Failed"].map(counts), [false; 2]);
    }
}
