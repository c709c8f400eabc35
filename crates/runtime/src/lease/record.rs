//! What a Lease says, and for how long that holds.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use plumb_client::Object;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Watches;

const NOTE: &str = "plumbline.dev/leader";

/// A Lease's duration, in whole seconds, from which all other timing follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Term(u32);

impl Term {
    pub(crate) const USUAL: Self = Self(15);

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
    pub(crate) fn tenure(self) -> Duration {
        self.duration() * 2 / 3
    }

    /// The time between two renewals.
    pub(crate) fn pause(self) -> Duration {
        (self.tenure() / 5).min(Duration::from_secs(2))
    }
}

/// What a leader tells the other replicas and shards with each renewal, so that it costs no write of its own.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Note {
    #[serde(rename = "shard", skip_serializing_if = "Option::is_none")]
    pub(crate) share: Option<Share>,
    pub(crate) watches: Watches,
}

/// One shard's part of the XRDs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Share {
    pub(crate) selector: String,
    /// The XRDs that it works on, or is about to.
    pub(crate) holds: BTreeSet<String>,
}

/// Crossplane keeps the annotations of a Lease that it takes, so a note names the holder that it is about.
#[derive(Default, Serialize, Deserialize)]
struct Signed {
    holder: String,
    #[serde(flatten)]
    note: Note,
}

impl Note {
    pub(super) fn annotations(&self, holder: &str) -> Value {
        json!({NOTE: json!(Signed { holder: holder.to_owned(), note: self.clone() }).to_string()})
    }
}

/// One version of a Lease.
#[derive(Clone)]
pub(crate) struct Record {
    pub(crate) object: Arc<Object>,
    pub(crate) holder: String,
    pub(crate) term: Term,
    pub(crate) note: Note,
    pub(super) transitions: i64,
    renewed: Value,
}

impl Record {
    pub(crate) fn read(object: Arc<Object>) -> Self {
        let json = object.json().unwrap_or_default();
        let (spec, text) = (&json["spec"], json["metadata"]["annotations"][NOTE].as_str().unwrap_or_default());
        let holder = spec["holderIdentity"].as_str().unwrap_or_default().to_owned();
        let Signed { holder: author, mut note } = serde_json::from_str(text).unwrap_or_default();
        note.share.take_if(|_| author != holder);
        Self {
            term: spec["leaseDurationSeconds"].as_u64().map(Duration::from_secs).map_or(Term::USUAL, Term::of),
            transitions: spec["leaseTransitions"].as_i64().unwrap_or_default(),
            renewed: spec["renewTime"].clone(),
            object,
            holder,
            note,
        }
    }

    /// Whether a holder has written it since that version. Someone who edits its labels has not.
    pub(crate) fn renews(&self, earlier: &Self) -> bool {
        (&self.holder, &self.renewed) != (&earlier.holder, &earlier.renewed)
    }
}

/// Another's Lease, and since when it has been seen without a renewal.
pub(crate) struct Sighting {
    pub(crate) record: Record,
    since: Instant,
}

impl Sighting {
    pub(crate) fn after(earlier: Option<Self>, record: Record) -> Self {
        let unrenewed = earlier.filter(|earlier| !record.renews(&earlier.record));
        Self { since: unrenewed.map_or_else(Instant::now, |earlier| earlier.since), record }
    }

    pub(crate) fn expires(&self) -> Instant {
        self.since + self.record.term.duration()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    fn lease(holder: &str, renewed: &str, annotations: Value) -> Record {
        let spec = json!({"holderIdentity": holder, "renewTime": renewed, "leaseDurationSeconds": 60});
        Record::read(object(&json!({"metadata": {"annotations": annotations}, "spec": spec})))
    }

    #[test]
    fn a_share_counts_only_under_the_holder_that_wrote_it() {
        let note = Note { share: Some(Share::default()), ..Note::default() };
        assert!(lease("plumbline", "1", note.annotations("plumbline")).note.share.is_some());
        assert!(lease("crossplane", "2", note.annotations("plumbline")).note.share.is_none());
        assert!(lease("plumbline", "1", json!({NOTE: "{"})).note.share.is_none());
    }

    #[test]
    fn only_a_renewal_puts_off_the_expiry_which_the_holder_has_chosen() {
        let first = Sighting::after(None, lease("a", "1", json!({})));
        let first = Sighting { since: first.since - Duration::from_secs(1), ..first };
        let expiry = first.since + Duration::from_secs(60);
        let edited = Sighting::after(Some(first), lease("a", "1", json!({"note": "edited"})));
        assert_eq!(edited.expires(), expiry);
        assert!(Sighting::after(Some(edited), lease("a", "2", json!({}))).expires() > expiry);
    }
}
