//! What a Lease says, and for how long that holds.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use plumb_client::Object;
use plumb_object::ObjectExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::warm::WatchedKinds;

const LEADER_INFO: &str = "plumbline.dev/leader";

/// A Lease's duration, in whole seconds, from which all other timing follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LeaseTiming(u32);

impl LeaseTiming {
    pub(crate) const DEFAULT: Self = Self(15);

    pub(crate) fn of(duration: Duration) -> Self {
        Self(duration.as_secs().try_into().unwrap_or(u32::MAX))
    }

    pub(super) fn seconds(self) -> u32 {
        self.0
    }

    pub(crate) fn duration(self) -> Duration {
        Duration::from_secs(self.0.into())
    }

    /// How long after a renewal its holder may write. The rest is for writes in flight, and for clocks that drift.
    pub(crate) fn renew_deadline(self) -> Duration {
        self.duration() * 2 / 3
    }

    /// The time between two renewals.
    pub(crate) fn retry_period(self) -> Duration {
        (self.renew_deadline() / 5).min(Duration::from_secs(2))
    }
}

/// What a leader tells the other replicas and shards with each renewal, so that it costs no write of its own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct LeaderInfo {
    #[serde(rename = "shard", skip_serializing_if = "Option::is_none")]
    pub(crate) shard_info: Option<ShardInfo>,
    pub(crate) watches: WatchedKinds,
}

/// One shard's part of the XRDs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ShardInfo {
    pub(crate) selector: String,
    /// The XRDs that it works on, or is about to.
    pub(crate) holds: BTreeSet<String>,
}

/// Crossplane keeps the annotations of a Lease that it takes, so ours names the holder that it is about.
#[derive(Default, Serialize, Deserialize)]
struct Annotation {
    holder: String,
    #[serde(flatten)]
    info: LeaderInfo,
}

impl LeaderInfo {
    pub(super) fn annotations(&self, holder: &str) -> Value {
        json!({LEADER_INFO: json!(Annotation { holder: holder.to_owned(), info: self.clone() }).to_string()})
    }
}

/// One version of a Lease.
#[derive(Clone)]
pub(crate) struct LeaseRecord {
    pub(crate) object: Arc<Object>,
    pub(crate) holder: String,
    /// Whether its holder is a process of Plumbline.
    pub(crate) is_plumblines: bool,
    pub(crate) timing: LeaseTiming,
    pub(crate) info: LeaderInfo,
    pub(super) transitions: i64,
    renewed: Value,
}

impl LeaseRecord {
    pub(crate) fn read(object: Arc<Object>) -> Self {
        let json = object.json().unwrap_or_default();
        let spec = &json["spec"];
        let text = json.annotation(LEADER_INFO).unwrap_or_default();
        let holder = spec["holderIdentity"].as_str().unwrap_or_default().to_owned();
        let Annotation { holder: author, mut info } = serde_json::from_str(text).unwrap_or_default();
        let is_plumblines = author == holder;
        if !is_plumblines {
            info.shard_info = None;
        }
        Self {
            timing: spec["leaseDurationSeconds"]
                .as_u64()
                .map(Duration::from_secs)
                .map_or(LeaseTiming::DEFAULT, LeaseTiming::of),
            transitions: spec["leaseTransitions"].as_i64().unwrap_or_default(),
            renewed: spec["renewTime"].clone(),
            object,
            holder,
            is_plumblines,
            info,
        }
    }

    /// Whether a holder has written it since that version. Someone who edits its labels has not.
    pub(crate) fn renews(&self, earlier: &Self) -> bool {
        (&self.holder, &self.renewed) != (&earlier.holder, &earlier.renewed)
    }
}

/// Another holder's Lease, and since when it has been seen without a renewal.
pub(crate) struct ObservedRecord {
    pub(crate) record: LeaseRecord,
    since: Instant,
}

impl ObservedRecord {
    pub(crate) fn after(earlier: Option<Self>, record: LeaseRecord) -> Self {
        let unrenewed = earlier.filter(|earlier| !record.renews(&earlier.record));
        Self { since: unrenewed.map_or_else(Instant::now, |earlier| earlier.since), record }
    }

    pub(crate) fn expires(&self) -> Instant {
        self.since + self.record.timing.duration()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    fn lease(holder: &str, renewed: &str, annotations: Value) -> LeaseRecord {
        let spec = json!({"holderIdentity": holder, "renewTime": renewed, "leaseDurationSeconds": 60});
        LeaseRecord::read(object(&json!({"metadata": {"annotations": annotations}, "spec": spec})))
    }

    #[test]
    fn a_share_counts_only_under_the_holder_that_wrote_it() {
        let info = LeaderInfo { shard_info: Some(ShardInfo::default()), ..LeaderInfo::default() };
        assert!(lease("plumbline", "1", info.annotations("plumbline")).info.shard_info.is_some());
        assert!(lease("crossplane", "2", info.annotations("plumbline")).info.shard_info.is_none());
        assert!(lease("plumbline", "1", json!({LEADER_INFO: "{"})).info.shard_info.is_none());
    }

    #[test]
    fn only_a_renewal_puts_off_the_expiry_which_the_holder_has_chosen() {
        let first = ObservedRecord::after(None, lease("a", "1", json!({})));
        let first = ObservedRecord { since: first.since - Duration::from_secs(1), ..first };
        let expiry = first.since + Duration::from_secs(60);
        let edited = ObservedRecord::after(Some(first), lease("a", "1", json!({"note": "edited"})));
        assert_eq!(edited.expires(), expiry);
        assert!(ObservedRecord::after(Some(edited), lease("a", "2", json!({}))).expires() > expiry);
    }
}
