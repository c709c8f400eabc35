//! Metrics of who leads, and of what a shard serves.

use prometheus_client::registry::Registry;

use super::{Gauges, add, labels};

pub(crate) struct Leadership {
    leads: Gauges,
    standing_by: Gauges,
    xrds: Gauges,
    paused: Gauges,
}

impl Leadership {
    pub(super) fn new(registry: &mut Registry) -> Self {
        let mut gauges = |name, help| add(registry, name, help, Gauges::default());
        Self {
            leads: gauges("leader_election_master_status", "Whether this replica holds the Lease"),
            standing_by: gauges(
                "plumbline_standing_by",
                "Whether this replica waits for another program to be scaled to zero",
            ),
            xrds: gauges("plumbline_shard_xrds", "XRDs that concern this shard, by how they stand"),
            paused: gauges("plumbline_shard_paused", "Whether this shard waits for the main deployment"),
        }
    }

    pub(crate) fn set_leading(&self, lease: &str, leads: bool) {
        self.leads.get_or_create(&labels([("name", lease)])).set(leads.into());
    }

    pub(crate) fn set_standing_by(&self, incumbent: &str, stands_by: bool) {
        self.standing_by.get_or_create(&labels([("incumbent", incumbent)])).set(stands_by.into());
    }

    pub(crate) fn set_xrds(&self, shard: &str, state: &str, count: usize) {
        let count = count.try_into().unwrap_or(i64::MAX);
        self.xrds.get_or_create(&labels([("shard", shard), ("state", state)])).set(count);
    }

    pub(crate) fn set_paused(&self, shard: &str, is_paused: bool) {
        self.paused.get_or_create(&labels([("shard", shard)])).set(is_paused.into());
    }
}
