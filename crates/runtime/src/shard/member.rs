//! A replica of a shard at work: it starts and drains the controllers of the XRDs that it gains and gives up.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use plumb_client::{Cluster, Key, Object};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::assignments::{Action, Assignments, Observation};
use super::peers::Peers;
use super::{Duty, Shard, Work};
use crate::cache::Query;
use crate::lease::ShardInfo;
use crate::{Controller, Metrics, Runtime};

/// How often the other Leases are read while one of them is about to give up an XRD.
const HANDOVER_POLL: Duration = Duration::from_millis(500);
/// A slow answer must not keep the shard's own Lease from being renewed.
const PEERS_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Member {
    metrics: Arc<Metrics>,
    shard: Shard,
    peers: Peers,
    assignments: Assignments,
    /// What its Lease was last asked to list.
    announced: BTreeSet<String>,
    running: HashMap<String, (Runtime, Controller)>,
    draining: JoinSet<String>,
    /// The XRDs that it serves although another shard selects them too.
    contested: BTreeSet<String>,
    awaits_handover: bool,
    was_paused: bool,
}

impl Member {
    pub(crate) fn new(runtime: &Runtime, shard: Shard) -> Self {
        Self {
            peers: Peers::new(shard.lease(), shard.0.main_lease.clone()),
            metrics: runtime.metrics().clone(),
            shard,
            assignments: Assignments::default(),
            announced: BTreeSet::new(),
            running: HashMap::new(),
            draining: JoinSet::new(),
            contested: BTreeSet::new(),
            awaits_handover: false,
            was_paused: false,
        }
    }

    /// What its Lease is about to be written with.
    pub(crate) fn announce(&mut self) -> ShardInfo {
        self.announced = self.assignments.names();
        ShardInfo { selector: self.shard.0.selector.to_string(), holds: self.announced.clone() }
    }

    /// Reads the other Leases. Returns whether it could.
    pub(crate) async fn refresh_peers(&mut self, cluster: &Cluster) -> bool {
        let error = match timeout(PEERS_TIMEOUT, self.peers.refresh(cluster)).await {
            Ok(Ok(())) => return true,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "no answer in time".to_owned(),
        };
        tracing::warn!(error, "cannot read the leases of the other shards");
        false
    }

    /// The limit that the main Lease sets to any other shard.
    pub(crate) fn may_work_until(&self) -> Option<Instant> {
        (!self.shard.is_main()).then_some(self.peers.heartbeat.safe_until)
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.may_work_until().is_some_and(|end| end <= Instant::now())
    }

    /// The longest that it should go without reading the other Leases.
    pub(crate) fn retry_period(&self) -> Duration {
        if self.awaits_handover { HANDOVER_POLL } else { self.peers.heartbeat.retry_period().unwrap_or(Duration::MAX) }
    }

    /// Follows the XRDs until its Lease should list others than it does.
    pub(crate) async fn wait_for_change(&mut self) {
        while self.assignments.names() == self.announced {
            tokio::select! {
                () = self.shard.0.waker.notified() => {}
                Some(Ok(xrd)) = self.draining.join_next() => {
                    tracing::info!(xrd, "gave up an XRD");
                    self.assignments.drained(&xrd);
                }
            }
            self.advance(false);
        }
    }

    /// Starts and drains controllers to match the XRDs. `is_conclusive` says that the last announcement was written,
    /// and the other Leases have been read since.
    pub(crate) fn advance(&mut self, is_conclusive: bool) {
        let shard = self.shard.clone();
        let Some(work) = shard.0.work.get() else { return };
        let xrds = work.xrds.store.find(&Query::all());
        let wanted = xrds.iter().filter_map(|xrd| Some((xrd.key().name().to_owned(), self.duty_to(xrd)?))).collect();
        let others = self.peers.known.iter().map(|(lease, peer)| (lease.as_str(), &peer.holds)).collect();
        let lease = shard.lease();
        for next in
            self.assignments.advance(&Observation { lease: lease.name(), wanted: &wanted, others, is_conclusive })
        {
            self.perform(next, work);
        }
        self.publish_metrics(&xrds, &wanted);
    }

    fn duty_to(&self, xrd: &Object) -> Option<Duty> {
        let labels = &xrd.metadata().labels;
        if self.shard.0.selector.matches(labels) {
            return (!self.is_paused()).then_some(Duty::Serve);
        }
        (self.shard.is_main() && !self.is_selected_elsewhere(xrd)).then_some(Duty::ReportUnserved)
    }

    fn is_selected_elsewhere(&self, xrd: &Object) -> bool {
        self.peers.known.values().any(|peer| peer.selects(&xrd.metadata().labels))
    }

    fn perform(&mut self, next: Action, work: &Work) {
        // This runs on the thread of the Lease, where no controller may start.
        let _entered = work.tasks.enter();
        match next {
            Action::Start(xrd, duty) => {
                tracing::info!(xrd, ?duty, "took an XRD");
                let runtime = work.runtime.child();
                let controller = (work.start)(&runtime, Key::named(&xrd), duty);
                self.running.insert(xrd, (runtime, controller));
            }
            Action::Drain(xrd) => {
                let Some((runtime, _controller)) = self.running.remove(&xrd) else { return };
                self.draining.spawn(async move {
                    runtime.drain().await;
                    xrd
                });
            }
        }
    }

    /// Shows in metrics and in the log how things stand.
    fn publish_metrics(&mut self, xrds: &[Arc<Object>], wanted: &BTreeMap<String, Duty>) {
        let mut served = 0;
        let mut waiting = 0;
        let mut contested = BTreeSet::new();
        self.awaits_handover = false;
        for xrd in xrds.iter().filter(|xrd| wanted.get(xrd.key().name()) == Some(&Duty::Serve)) {
            let name = xrd.key().name();
            let is_shared = self.is_selected_elsewhere(xrd);
            if self.assignments.duty(name) != Some(Duty::Serve) {
                waiting += 1;
                self.awaits_handover |= !is_shared && self.peers.known.values().any(|peer| peer.holds.contains(name));
                continue;
            }
            served += 1;
            if is_shared {
                contested.insert(name.to_owned());
            }
        }
        for xrd in contested.difference(&self.contested) {
            tracing::warn!(xrd, "another shard selects this XRD too; it stays here");
        }
        let unserved = wanted.values().filter(|duty| **duty == Duty::ReportUnserved).count();
        let counts = [("served", served), ("waiting", waiting), ("contested", contested.len()), ("unserved", unserved)];
        for (state, count) in counts {
            self.metrics.leadership.set_xrds(self.shard.name(), state, count);
        }
        self.contested = contested;
        self.publish_pause();
    }

    fn publish_pause(&mut self) {
        let is_paused = self.is_paused();
        let lease = &self.shard.0.main_lease;
        self.metrics.leadership.set_paused(self.shard.name(), is_paused);
        match (std::mem::replace(&mut self.was_paused, is_paused), is_paused) {
            (false, true) => tracing::warn!(%lease, "paused until a Plumbline with --xrd-selector renews the lease"),
            (true, false) => tracing::info!(%lease, "the main deployment leads; no longer paused"),
            _ => {}
        }
    }
}
