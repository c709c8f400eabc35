//! A replica's life under leader election: it stands by, leads, and resigns.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use plumb_client::{Cluster, Key};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use super::incumbent::Lookout;
use crate::lease::{LeaderInfo, Lease, LeaseTiming, LeaseWatcher, WarmCaches, WatchedKinds};
use crate::shard::Member;
use crate::{Metrics, Runtime, Shard};

/// How long a standby may put off being ready while its caches fill.
const WARM_UP: Duration = Duration::from_secs(10);
/// How long each of the two steps of a resignation may take.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(4);

/// What the replicas of a deployment compete for.
pub struct Election {
    /// The Lease that the leader holds.
    pub lease: Key,
    /// How long a Lease that is not renewed keeps others waiting.
    pub duration: Duration,
    /// The deployment's part of the work, if that is split.
    pub shard: Option<Shard>,
}

impl From<Key> for Election {
    fn from(lease: Key) -> Self {
        Self { lease, duration: LeaseTiming::DEFAULT.duration(), shard: None }
    }
}

/// One process's part in an election. From its making, the process writes to the cluster only while it leads.
pub(super) struct LeaderElector {
    cluster: Cluster,
    metrics: Arc<Metrics>,
    lease: Lease,
    member: Option<Member>,
    lookout: Option<Lookout>,
}

impl LeaderElector {
    pub(super) fn new(
        runtime: &Runtime,
        Election { lease, duration, shard }: Election,
        lookout: Option<Lookout>,
    ) -> Self {
        let elector = Self {
            cluster: runtime.cluster().clone(),
            metrics: runtime.metrics().clone(),
            lease: Lease::new(runtime.cluster().clone(), lease, LeaseTiming::of(duration)),
            member: shard.map(|shard| Member::new(runtime, shard)),
            lookout,
        };
        elector.stop_writing();
        elector
    }

    pub(super) fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub(super) fn lease(&self) -> &Key {
        &self.lease.key
    }

    /// Returns once this process leads. `on_ready` is called whenever it stands by, ready to take over.
    pub(super) async fn stand_by(&mut self, mut on_ready: impl FnMut()) {
        tracing::info!(lease = %self.lease(), "waiting to lead");
        let watcher = LeaseWatcher::start(self.cluster.clone(), self.lease().clone());
        let mut caches = WarmCaches::default();
        let ready_anyway = Instant::now() + WARM_UP;
        loop {
            match self.try_to_lead().await {
                Some(true) => break,
                Some(false) => {
                    let leaders = self.leaders_watches();
                    drop(timeout(self.retry_period(), caches.follow(&self.cluster, &leaders)).await);
                    let is_warm = caches.are_synced() && !self.member.as_ref().is_some_and(Member::is_paused);
                    if is_warm || Instant::now() > ready_anyway {
                        on_ready();
                    }
                }
                None => {}
            }
            drop(timeout_at(self.next_attempt(), watcher.changed()).await);
        }
        tracing::info!(lease = %self.lease(), identity = self.lease.identity, "leading");
        self.metrics.leadership.set_leading(self.lease().name(), true);
        self.allow_writing();
        caches.hand_over(&self.leaders_watches()).await;
    }

    /// Whether this process now leads, if that could be found out.
    async fn try_to_lead(&mut self) -> Option<bool> {
        if let Some(member) = &mut self.member {
            member.refresh_peers(&self.lease.cluster).await;
        }
        let error = match timeout(self.lease.timing.renew_deadline(), self.try_to_acquire()).await {
            Ok(Ok(leads)) => return Some(leads),
            Ok(Err(error)) => format!("{error:#}"),
            Err(_) => "no answer in time".to_owned(),
        };
        tracing::warn!(lease = %self.lease(), error, "cannot acquire the lease");
        None
    }

    async fn try_to_acquire(&mut self) -> Result<bool> {
        let info = self.info();
        let found = self.lease.read().await?;
        let is_taken = self.lease.is_taken(&info);
        // Behind a leader of our own there is nothing to decide or to explain, so a standby reads only the Lease.
        if is_taken && self.lease.predecessor().is_some_and(|seen| seen.record.is_plumblines) {
            if let Some(lookout) = &mut self.lookout {
                lookout.forget();
            }
            return Ok(false);
        }
        if let Some(lookout) = &mut self.lookout
            && lookout.sees_incumbent().await?
        {
            return Ok(false);
        }
        Ok(!is_taken && self.lease.try_acquire(found, &info).await?)
    }

    fn next_attempt(&self) -> Instant {
        let now = Instant::now();
        let next_poll = now + self.retry_period();
        match self.lease.predecessor().map(|seen| seen.expires()) {
            Some(expiry) if expiry > now => expiry.min(next_poll),
            _ => next_poll,
        }
    }

    /// Keeps the Lease until it is lost, or releases it when told to resign. All of that goes through `connections`.
    pub(super) async fn hold(mut self, connections: Cluster, resign: CancellationToken) {
        self.lease.cluster = connections;
        if resign.run_until_cancelled(self.lead()).await.is_none() {
            self.release().await;
        }
    }

    /// Keeps renewing the Lease, and returns once it is lost.
    async fn lead(&mut self) {
        loop {
            self.wait_for_renewal().await;
            let info = self.info();
            // One request that hangs must leave time for another.
            let give_up = self.lease.leads_until().min(Instant::now() + self.lease.timing.renew_deadline() / 2);
            let is_renewed = match timeout_at(give_up, self.lease.renew(&info)).await {
                Ok(Ok(true)) => true,
                Ok(Ok(false)) => return self.stop_writing(),
                _ if Instant::now() >= self.lease.leads_until() => return self.stop_writing(),
                failed => {
                    let error = match failed {
                        Ok(Err(error)) => error.to_string(),
                        _ => "no answer in time".to_owned(),
                    };
                    tracing::warn!(lease = %self.lease(), error, "cannot renew the lease");
                    false
                }
            };
            self.allow_writing();
            let Some(member) = &mut self.member else { continue };
            let is_current = member.refresh_peers(&self.lease.cluster).await;
            self.allow_writing();
            if let Some(member) = &mut self.member {
                member.advance(is_renewed && is_current);
            }
        }
    }

    /// Sleeps until the next renewal is due, or a shard has something to announce.
    async fn wait_for_renewal(&mut self) {
        let pause = sleep(self.retry_period());
        let shard_changed = async {
            match &mut self.member {
                Some(member) => member.wait_for_change().await,
                None => pending().await,
            }
        };
        tokio::select! {
            () = pause => {}
            () = shard_changed => {}
        }
    }

    /// Lets the next leader start at once, unless a write of ours could still land after one of theirs.
    pub(super) async fn release(mut self) {
        self.stop_writing();
        let released = if timeout(RELEASE_TIMEOUT, self.cluster.write_gate().drain()).await.is_ok() {
            let mut info = self.info();
            if let Some(shard_info) = &mut info.shard_info {
                shard_info.holds.clear();
            }
            match timeout(RELEASE_TIMEOUT, self.lease.release(&info)).await {
                Ok(released) => released.map_err(|error| error.to_string()),
                Err(_) => Err("no answer in time".to_owned()),
            }
        } else {
            Err("some writes have had no answer".to_owned())
        };
        if let Err(error) = released {
            tracing::warn!(lease = %self.lease(), error, "cannot release the lease; the next leader waits until it expires");
        }
    }

    fn info(&mut self) -> LeaderInfo {
        LeaderInfo { shard_info: self.member.as_mut().map(Member::announce), watches: WatchedKinds::of(&self.cluster) }
    }

    fn leaders_watches(&self) -> WatchedKinds {
        self.lease.predecessor().map(|seen| seen.record.info.watches.clone()).unwrap_or_default()
    }

    fn retry_period(&self) -> Duration {
        let period = self.lease.timing.retry_period();
        self.member.as_ref().map_or(period, |member| member.retry_period().min(period))
    }

    fn allow_writing(&self) {
        let mut end = self.lease.leads_until();
        if let Some(limit) = self.member.as_ref().and_then(Member::may_work_until) {
            end = end.min(limit);
        }
        self.cluster.write_gate().open_until(end.into_std());
    }

    fn stop_writing(&self) {
        self.cluster.write_gate().open_until(std::time::Instant::now());
        self.metrics.leadership.set_leading(self.lease().name(), false);
    }
}
