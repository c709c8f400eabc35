//! A replica's life under leader election: it stands by, leads, and resigns.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use plumb_client::{Cluster, Key};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::lease::{Bell, Lease, Note, Term, WarmCaches, Watches};
use crate::shard::Member;
use crate::{Metrics, Runtime, Shard};

/// How long a standby may put off being ready while its caches fill.
const WARM_UP: Duration = Duration::from_secs(10);
/// How long each of the two steps of a resignation may take.
const PATIENCE: Duration = Duration::from_secs(4);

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
        Self { lease, duration: Term::USUAL.duration(), shard: None }
    }
}

/// One process's part in an election. From its making, the process writes to the cluster only while it leads.
pub(super) struct Candidate {
    cluster: Cluster,
    metrics: Arc<Metrics>,
    lease: Lease,
    member: Option<Member>,
}

impl Candidate {
    pub(super) fn new(runtime: &Runtime, Election { lease, duration, shard }: Election) -> Self {
        let candidate = Self {
            cluster: runtime.cluster().clone(),
            metrics: runtime.metrics().clone(),
            lease: Lease::new(runtime.cluster().clone(), lease, Term::of(duration)),
            member: shard.map(|shard| Member::new(runtime, shard)),
        };
        candidate.stop_writing();
        candidate
    }

    pub(super) fn lease(&self) -> &Key {
        &self.lease.key
    }

    /// Returns once this process leads. `is_fit` is called whenever it stands by, fit to take over.
    pub(super) async fn stand_by(&mut self, mut is_fit: impl FnMut()) {
        tracing::info!(lease = %self.lease(), "waiting to lead");
        let (bell, mut caches) = (Bell::on(self.cluster.clone(), self.lease().clone()), WarmCaches::default());
        let fit_anyway = Instant::now() + WARM_UP;
        loop {
            match self.try_to_lead().await {
                Some(true) => break,
                Some(false) => {
                    let leaders = self.leaders_watches();
                    drop(timeout(self.pause(), caches.follow(&self.cluster, &leaders)).await);
                    let is_warm = caches.are_filled() && !self.member.as_ref().is_some_and(Member::is_paused);
                    if is_warm || Instant::now() > fit_anyway {
                        is_fit();
                    }
                }
                None => {}
            }
            drop(timeout_at(self.next_look(), bell.rung()).await);
        }
        tracing::info!(lease = %self.lease(), identity = self.lease.identity, "leading");
        self.metrics.leadership.set_leading(self.lease().name(), true);
        self.allow_writing();
        caches.hand_over(&self.leaders_watches()).await;
    }

    /// Whether it now leads, if that could be found out.
    async fn try_to_lead(&mut self) -> Option<bool> {
        if let Some(member) = &mut self.member {
            member.look_around().await;
        }
        let note = self.note();
        let error = match timeout(self.lease.term.tenure(), self.lease.try_acquire(&note)).await {
            Ok(Ok(leads)) => return Some(leads),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "no answer in time".to_owned(),
        };
        tracing::warn!(lease = %self.lease(), error, "cannot acquire the lease");
        None
    }

    fn next_look(&self) -> Instant {
        let (now, expiry) = (Instant::now(), self.lease.predecessor().map(|seen| seen.expires()));
        expiry.filter(|expiry| *expiry > now).map_or(now + self.pause(), |expiry| expiry.min(now + self.pause()))
    }

    /// Keeps renewing the Lease, and returns once it is lost.
    pub(super) async fn lead(&mut self) {
        loop {
            self.rest().await;
            let note = self.note();
            // One request that hangs must leave time for another.
            let give_up = self.lease.leads_until().min(Instant::now() + self.lease.term.tenure() / 2);
            let is_renewed = match timeout_at(give_up, self.lease.renew(&note)).await {
                Ok(Ok(true)) => true,
                Ok(Ok(false)) => return self.stop_writing(),
                _ if Instant::now() >= self.lease.leads_until() => return self.stop_writing(),
                failed => {
                    let error =
                        failed.ok().and_then(Result::err).map_or("no answer in time".into(), |it| it.to_string());
                    tracing::warn!(lease = %self.lease(), error, "cannot renew the lease");
                    false
                }
            };
            self.allow_writing();
            let Some(member) = &mut self.member else { continue };
            let is_current = member.look_around().await;
            self.allow_writing();
            self.member.iter_mut().for_each(|member| member.advance(is_renewed && is_current));
        }
    }

    /// Until the next renewal is due, or a shard has something to announce.
    async fn rest(&mut self) {
        let pause = sleep(self.pause());
        let news = async {
            match &mut self.member {
                Some(member) => member.has_news().await,
                None => pending().await,
            }
        };
        tokio::select! {
            () = pause => {}
            () = news => {}
        }
    }

    /// Lets the next leader start at once, unless a write of ours could still land after one of theirs.
    pub(super) async fn resign(mut self) {
        self.stop_writing();
        let released = if timeout(PATIENCE, self.cluster.write_gate().drain()).await.is_ok() {
            let mut note = self.note();
            note.share.iter_mut().for_each(|share| share.holds.clear());
            match timeout(PATIENCE, self.lease.release(&note)).await {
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

    fn note(&mut self) -> Note {
        Note { share: self.member.as_mut().map(Member::announce), watches: Watches::of(&self.cluster) }
    }

    fn leaders_watches(&self) -> Watches {
        self.lease.predecessor().map(|seen| seen.record.note.watches.clone()).unwrap_or_default()
    }

    fn pause(&self) -> Duration {
        self.member.iter().map(Member::pause).fold(self.lease.term.pause(), Duration::min)
    }

    fn allow_writing(&self) {
        let end = self.member.iter().filter_map(Member::may_work_until).fold(self.lease.leads_until(), Instant::min);
        self.cluster.write_gate().open_until(end.into_std());
    }

    fn stop_writing(&self) {
        self.cluster.write_gate().open_until(std::time::Instant::now());
        self.metrics.leadership.set_leading(self.lease().name(), false);
    }
}
