//! Leader election through a Lease, by the protocol that every Kubernetes controller follows.
//!
//! No clocks are compared. A candidate takes a lease that it has itself seen unchanged for its whole duration, and the
//! holder stops writing well before that could have happened, counted from when it asked for its last renewal.

use std::sync::Arc;
use std::time::Duration;

use plumb_api::TypeRef;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::{Api, ApiError, Cluster, Interest, Key, Object};

const DURATION: Duration = Duration::from_secs(15);
/// How long after a renewal its holder may write.
const TENURE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);

/// One process's part in an election. From its making, the process writes to the cluster only while it leads.
pub(crate) struct Lease {
    cluster: Cluster,
    key: Key,
    identity: String,
    /// The version that was last seen, and since when.
    seen: Option<(u64, Instant)>,
    leads_until: Instant,
}

impl Lease {
    pub(crate) fn new(cluster: Cluster, key: Key) -> Self {
        let identity = format!("{}_{:016x}", std::env::var("HOSTNAME").unwrap_or_default(), fastrand::u64(..));
        let mut lease = Self { cluster, key, identity, seen: None, leads_until: Instant::now() };
        lease.lead_until(Instant::now());
        lease
    }

    /// Returns once this process leads. `standing_by` is called whenever another is found to.
    pub(crate) async fn acquire(&mut self, mut standing_by: impl FnMut()) {
        loop {
            match timeout(TENURE, self.claim()).await {
                Ok(Ok(true)) => return tracing::info!(lease = %self.key, identity = self.identity, "leading"),
                Ok(Ok(false)) => standing_by(),
                Ok(Err(error)) => tracing::warn!(lease = %self.key, %error, "cannot acquire the lease"),
                Err(_) => tracing::warn!(lease = %self.key, "cannot acquire the lease in time"),
            }
            sleep(RETRY).await;
        }
    }

    /// Keeps renewing it, and returns once it is lost.
    pub(crate) async fn hold(&mut self) {
        loop {
            sleep(RETRY).await;
            match timeout_at(self.leads_until, self.claim()).await {
                Ok(Ok(true)) => {}
                Ok(Err(error)) if Instant::now() < self.leads_until => {
                    tracing::warn!(lease = %self.key, %error, "cannot renew the lease");
                }
                _ => return self.lead_until(Instant::now()),
            }
        }
    }

    /// Lets the next leader start at once.
    pub(crate) async fn release(mut self) {
        self.lead_until(Instant::now());
        let released = async {
            let api = self.api().await?;
            if let Some(lease) =
                api.get(&self.key).await?.filter(|lease| spec(lease)["holderIdentity"] == *self.identity)
            {
                api.merge(&lease, json!({"spec": {"holderIdentity": "", "leaseDurationSeconds": 1}})).await?;
            }
            Ok::<_, ApiError>(())
        };
        if !matches!(timeout(2 * RETRY, released).await, Ok(Ok(()))) {
            tracing::warn!(lease = %self.key, "cannot release the lease; the next leader waits until it expires");
        }
    }

    /// Takes or renews the lease, unless another holds it.
    async fn claim(&mut self) -> Result<bool, ApiError> {
        let (api, asked) = (self.api().await?, Instant::now());
        let found = api.get(&self.key).await?;
        let old = found.as_deref().map(spec).unwrap_or_default();
        let is_ours = old["holderIdentity"] == *self.identity;
        if !is_ours && found.as_ref().is_some_and(|lease| self.is_in_force(lease, &old)) {
            return Ok(false);
        }
        let now = format!("{:.6}", jiff::Timestamp::now());
        let mut new =
            json!({"holderIdentity": self.identity, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now});
        if !is_ours {
            new["acquireTime"] = now.into();
            new["leaseTransitions"] =
                old["leaseTransitions"].as_i64().map_or(0, |count| count.saturating_add(1)).into();
        }
        self.write(&api, found, new).await?;
        self.lead_until(asked + TENURE);
        Ok(true)
    }

    fn is_in_force(&mut self, lease: &Object, spec: &Value) -> bool {
        let version = lease.fingerprint(Interest::Everything);
        let (_, since) =
            *self.seen.insert(self.seen.filter(|(seen, _)| *seen == version).unwrap_or((version, Instant::now())));
        let duration = spec["leaseDurationSeconds"].as_u64().map_or(DURATION, Duration::from_secs);
        spec["holderIdentity"].as_str().is_some_and(|holder| !holder.is_empty()) && since.elapsed() < duration
    }

    /// Of two candidates, the server lets only one create it or replace the version that both read.
    async fn write(&self, api: &Api, found: Option<Arc<Object>>, spec: Value) -> Result<Arc<Object>, ApiError> {
        if let Some(lease) = found {
            return api.merge(&lease, json!({"spec": spec})).await;
        }
        let (TypeRef { api_version, kind }, key) = (api.r#type(), &self.key);
        let metadata = json!({"namespace": key.namespace(), "name": key.name()});
        api.create(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})).await
    }

    fn lead_until(&mut self, end: Instant) {
        self.leads_until = end;
        self.cluster.allow_writes_until(end.into_std());
    }

    async fn api(&self) -> Result<Api, ApiError> {
        self.cluster.api(&TypeRef::new("coordination.k8s.io/v1", "Lease")).await
    }
}

fn spec(lease: &Object) -> Value {
    lease.json().map(|json| json["spec"].clone()).unwrap_or_default()
}
