//! The other shards, as their Leases show them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plumb_client::{ApiError, Cluster, Key, Selector};
use plumb_object::LabelExpression;
use serde_json::json;
use tokio::time::Instant;

use super::LEASE_PREFIX;
use crate::lease::{self, Record, Sighting};

/// Another shard that has a leader, or had one a moment ago.
pub(super) struct Peer {
    sighting: Sighting,
    selector: Option<LabelExpression>,
    pub(super) holds: BTreeSet<String>,
}

impl Peer {
    pub(super) fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }

    /// Its own standby has the first turn, which spares its XRDs being reported as unserved.
    fn is_dead(&self) -> bool {
        Instant::now() > self.sighting.expires() + self.sighting.record.term.pause()
    }
}

pub(super) struct Peers {
    own: Key,
    main: Key,
    /// By the name of the Lease.
    pub(super) known: BTreeMap<String, Peer>,
    pub(super) pulse: Pulse,
}

impl Peers {
    pub(super) fn new(own: Key, main: Key) -> Self {
        Self { own, main, known: BTreeMap::new(), pulse: Pulse { last: None, safe_until: Instant::now() } }
    }

    /// Reads all Leases from the server, and empties those of dead shards.
    pub(super) async fn survey(&mut self, cluster: &Cluster) -> Result<(), ApiError> {
        let (api, asked) = (lease::api(cluster).await?, Instant::now());
        let namespace = self.main.namespace().map(str::to_owned);
        let mut leases = api.list(&Selector { namespace, ..Selector::default() }).await?;
        leases.retain(|it| {
            *it.key() != self.own && (*it.key() == self.main || it.key().name().starts_with(LEASE_PREFIX))
        });

        // One that has been deleted stays in force: its holder goes on working, and creates it again.
        self.known.retain(|name, peer| !peer.is_dead() || leases.iter().any(|lease| lease.key().name() == name));
        for record in leases.into_iter().map(Record::read) {
            if *record.object.key() == self.main {
                self.pulse.take(record.clone(), asked);
            }
            self.take_in(record);
        }

        let is_gone = |(name, peer): &(&String, &Peer)| *name != self.main.name() && peer.is_dead();
        for (name, peer) in self.known.iter().filter(is_gone) {
            // It fails if the holder has renewed after all. If not, the holder's next renewal does.
            if api.merge(&peer.sighting.record.object, json!({"spec": {"holderIdentity": ""}})).await.is_ok() {
                tracing::warn!(lease = name, "a shard has no leader any more; its XRDs are free");
            }
        }
        Ok(())
    }

    fn take_in(&mut self, record: Record) {
        let name = record.object.key().name().to_owned();
        let earlier = self.known.remove(&name).map(|peer| peer.sighting);
        if let Some(share) = record.note.share.clone() {
            let sighting = Sighting::after(earlier, record);
            self.known.insert(name, Peer { sighting, selector: share.selector.parse().ok(), holds: share.holds });
        }
    }
}

/// The renewals of the main Lease, as another shard sees them.
///
/// Crossplane knows nothing of shards, and starts as soon as that Lease expires. So does a Plumbline that is not
/// sharded. A shard therefore works only for as long as it can tell that neither could have taken it.
pub(super) struct Pulse {
    /// The version that was last read, and when that was asked for.
    last: Option<(Record, Instant)>,
    pub(super) safe_until: Instant,
}

impl Pulse {
    fn take(&mut self, record: Record, asked: Instant) {
        match &self.last {
            _ if record.note.share.is_none() => self.safe_until = self.safe_until.min(asked),
            // The renewal was made after the earlier version had been read, which is all that is known of its time.
            Some((earlier, then)) if record.renews(earlier) => self.safe_until = *then + record.term.tenure(),
            _ => {}
        }
        self.last = Some((record, asked));
    }

    /// How often the Lease must be read for that to be enough.
    pub(super) fn pause(&self) -> Option<Duration> {
        let (record, _) = self.last.as_ref()?;
        record.note.share.is_some().then(|| record.term.pause().max(Duration::from_millis(500)))
    }
}
