//! Leader election through a Lease, by the protocol that every Kubernetes controller follows.
//!
//! No clocks are compared. A candidate takes a lease that it has itself seen unchanged for its whole duration, and the
//! holder stops writing well before that could have happened, counted from when it asked for its last renewal.

mod record;
mod warm;
mod watcher;

use std::sync::Arc;

use plumb_client::{Api, ApiError, Cluster, Key, Object};
use plumb_object::{ObjectExt, TypeRef};
use serde_json::{Value, json};
use tokio::time::Instant;

pub(crate) use self::record::{LeaderInfo, LeaseRecord, LeaseTiming, ObservedRecord, ShardInfo};
pub(crate) use self::warm::{WarmCaches, WatchedKinds};
pub(crate) use self::watcher::LeaseWatcher;

/// The holder that a shard's leader leaves behind. A sharded replica takes over from it at once. Anything else, such as
/// Crossplane, waits for it to expire, and by then the other shards have stopped.
const VACANT: &str = "plumbline-vacant";

/// One process's view of one Lease.
pub(crate) struct Lease {
    pub(crate) cluster: Cluster,
    pub(crate) key: Key,
    pub(crate) timing: LeaseTiming,
    pub(crate) identity: String,
    /// The Lease as another holder last wrote it.
    seen: Option<ObservedRecord>,
    /// The Lease as we last wrote it.
    written: Option<Arc<Object>>,
    leads_until: Instant,
}

impl Lease {
    pub(crate) fn new(cluster: Cluster, key: Key, timing: LeaseTiming) -> Self {
        let identity = format!("{}_{:016x}", std::env::var("HOSTNAME").unwrap_or_default(), fastrand::u64(..));
        Self { cluster, key, timing, identity, seen: None, written: None, leads_until: Instant::now() }
    }

    /// When the right to write ends, or has ended.
    pub(crate) fn leads_until(&self) -> Instant {
        self.leads_until
    }

    /// The Lease as the last leader left it.
    pub(crate) fn predecessor(&self) -> Option<&ObservedRecord> {
        self.seen.as_ref()
    }

    /// The Lease as it is now, if it exists.
    pub(crate) async fn read(&mut self) -> Result<Option<LeaseRecord>, ApiError> {
        let found = api(&self.cluster).await?.get(&self.key).await?.map(LeaseRecord::read);
        // A Lease that has been deleted stays in force: its holder goes on working, and creates it again.
        if let Some(record) = &found {
            self.seen = Some(ObservedRecord::after(self.seen.take(), record.clone()));
        }
        Ok(found)
    }

    /// Whether another holds it, as it was last read.
    pub(crate) fn is_taken(&self, info: &LeaderInfo) -> bool {
        self.seen.as_ref().is_some_and(|seen| {
            let holder = seen.record.holder.as_str();
            let is_free =
                holder.is_empty() || holder == self.identity || (holder == VACANT && info.shard_info.is_some());
            !is_free && Instant::now() < seen.expires()
        })
    }

    /// Takes a Lease that was `found` not to be taken, unless it has been written since.
    pub(crate) async fn try_acquire(
        &mut self,
        found: Option<LeaseRecord>,
        info: &LeaderInfo,
    ) -> Result<bool, ApiError> {
        let api = api(&self.cluster).await?;
        let asked = Instant::now();
        let mut body = self.body(&self.identity, info);
        body["spec"]["acquireTime"] = body["spec"]["renewTime"].clone();
        body["spec"]["leaseTransitions"] =
            found.as_ref().map_or(0, |record| record.transitions.saturating_add(1)).into();
        match self.write(&api, found.map(|record| record.object), body).await {
            Err(error) if error.is_conflict() => return Ok(false),
            written => self.written = Some(written?),
        }
        self.leads_until = asked + self.timing.renew_deadline();
        Ok(true)
    }

    /// Renews the Lease, and returns whether it is still ours.
    pub(crate) async fn renew(&mut self, info: &LeaderInfo) -> Result<bool, ApiError> {
        let asked = Instant::now();
        // An answer that comes after the renew deadline does not count: another may have led in between.
        let is_ours = self.rewrite(self.body(&self.identity, info)).await? && Instant::now() < self.leads_until;
        self.leads_until = if is_ours { asked + self.timing.renew_deadline() } else { asked };
        Ok(is_ours)
    }

    /// Lets the next leader start at once, if it is ours. The caller has stopped writing.
    pub(crate) async fn release(&mut self, info: &LeaderInfo) -> Result<(), ApiError> {
        let found = api(&self.cluster).await?.get(&self.key).await?.map(LeaseRecord::read);
        let Some(ours) = found.filter(|record| record.holder == self.identity) else { return Ok(()) };
        self.written = Some(ours.object);
        self.rewrite(self.body(if info.shard_info.is_some() { VACANT } else { "" }, info)).await.map(drop)
    }

    /// Writes over our last version, or else over whatever has replaced it, unless that has another holder.
    async fn rewrite(&mut self, body: Value) -> Result<bool, ApiError> {
        let api = api(&self.cluster).await?;
        let written = match self.write(&api, self.written.clone(), body.clone()).await {
            Err(error) if error.is_conflict() || error.is_not_found() => {
                let found = api.get(&self.key).await?.map(LeaseRecord::read);
                if found.as_ref().is_some_and(|record| record.holder != self.identity) {
                    return Ok(false);
                }
                self.write(&api, found.map(|record| record.object), body).await?
            }
            written => written?,
        };
        self.written = Some(written);
        Ok(true)
    }

    /// Of two candidates, the server lets only one create it or replace the version that both read.
    async fn write(&self, api: &Api, over: Option<Arc<Object>>, mut body: Value) -> Result<Arc<Object>, ApiError> {
        if let Some(lease) = over {
            return api.merge(&lease, body).await;
        }
        body["apiVersion"] = json!(api.r#type().api_version);
        body["kind"] = json!(api.r#type().kind);
        body.set_metadata("namespace", self.key.namespace());
        body.set_metadata("name", self.key.name());
        api.create(&body).await
    }

    fn body(&self, holder: &str, info: &LeaderInfo) -> Value {
        json!({
            "metadata": {"annotations": info.annotations(holder)},
            "spec": {
                "holderIdentity": holder,
                "leaseDurationSeconds": self.timing.seconds(),
                "renewTime": format!("{:.6}", jiff::Timestamp::now()),
            },
        })
    }
}

/// The client for the Leases of an election, which a replica must write before it may write anything else.
pub(crate) async fn api(cluster: &Cluster) -> Result<Api, ApiError> {
    Ok(cluster.api(&TypeRef::new("coordination.k8s.io/v1", "Lease")).await?.bypassing_write_gate())
}
