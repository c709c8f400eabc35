//! The other shards, as their Leases show them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plumb_client::{ApiError, Cluster, Key, Selector};
use plumb_object::LabelExpression;
use serde_json::json;
use tokio::time::Instant;

use super::LEASE_PREFIX;
use crate::lease::{self, LeaseRecord, ObservedRecord};

/// Another shard that has a leader, or had one a moment ago.
pub(super) struct Peer {
    observed: ObservedRecord,
    selector: Option<LabelExpression>,
    pub(super) holds: BTreeSet<String>,
}

impl Peer {
    pub(super) fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }

    /// Whether its Lease has expired, and its own standby has had time to take it, which spares its XRDs being reported
    /// as unserved.
    fn is_dead(&self) -> bool {
        Instant::now() > self.observed.expires() + self.observed.record.timing.retry_period()
    }
}

pub(super) struct Peers {
    own: Key,
    main: Key,
    /// By the name of the Lease.
    pub(super) known: BTreeMap<String, Peer>,
    pub(super) heartbeat: Heartbeat,
}

impl Peers {
    pub(super) fn new(own: Key, main: Key) -> Self {
        Self { own, main, known: BTreeMap::new(), heartbeat: Heartbeat { last: None, safe_until: Instant::now() } }
    }

    /// Reads all Leases from the server, and empties those of dead shards.
    pub(super) async fn refresh(&mut self, cluster: &Cluster) -> Result<(), ApiError> {
        let api = lease::api(cluster).await?;
        let asked = Instant::now();
        let namespace = self.main.namespace().map(str::to_owned);
        let mut leases = api.list(&Selector { namespace, ..Selector::default() }).await?;
        leases.retain(|lease| {
            *lease.key() != self.own && (*lease.key() == self.main || lease.key().name().starts_with(LEASE_PREFIX))
        });

        // A Lease that has been deleted stays in force: its holder goes on working, and creates it again.
        self.known.retain(|name, peer| !peer.is_dead() || leases.iter().any(|lease| lease.key().name() == name));
        for record in leases.into_iter().map(LeaseRecord::read) {
            if *record.object.key() == self.main {
                self.heartbeat.observe(record.clone(), asked);
            }
            self.observe(record);
        }

        let is_gone = |(name, peer): &(&String, &Peer)| *name != self.main.name() && peer.is_dead();
        let gone: Vec<(&String, &Peer)> = self.known.iter().filter(is_gone).collect();
        for (name, peer) in gone {
            // It fails if the holder has renewed after all. If not, the holder's next renewal does.
            if api.merge(&peer.observed.record.object, json!({"spec": {"holderIdentity": ""}})).await.is_ok() {
                tracing::warn!(lease = name, "a shard has no leader any more; its XRDs are free");
            }
        }
        Ok(())
    }

    fn observe(&mut self, record: LeaseRecord) {
        let name = record.object.key().name().to_owned();
        let earlier = self.known.remove(&name).map(|peer| peer.observed);
        if let Some(shard_info) = record.info.shard_info.clone() {
            let observed = ObservedRecord::after(earlier, record);
            self.known
                .insert(name, Peer { observed, selector: shard_info.selector.parse().ok(), holds: shard_info.holds });
        }
    }
}

/// The renewals of the main Lease, as another shard sees them.
///
/// Crossplane knows nothing of shards, and starts as soon as that Lease expires. So does a Plumbline that is not
/// sharded. A shard therefore works only for as long as it can tell that neither could have taken it.
pub(super) struct Heartbeat {
    /// The version that was last read, and when that was asked for.
    last: Option<(LeaseRecord, Instant)>,
    pub(super) safe_until: Instant,
}

impl Heartbeat {
    fn observe(&mut self, record: LeaseRecord, asked: Instant) {
        match &self.last {
            _ if record.info.shard_info.is_none() => self.safe_until = self.safe_until.min(asked),
            // The renewal was made after the earlier version had been read, which is all that is known of its time.
            Some((earlier, then)) if record.renews(earlier) => self.safe_until = *then + record.timing.renew_deadline(),
            _ => {}
        }
        self.last = Some((record, asked));
    }

    /// How often the Lease must be read for `safe_until` to stay ahead.
    pub(super) fn retry_period(&self) -> Option<Duration> {
        let (record, _) = self.last.as_ref()?;
        record.info.shard_info.is_some().then(|| record.timing.retry_period().max(Duration::from_millis(500)))
    }
}
