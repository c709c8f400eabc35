//! Events mark changes: a pass does not repeat what the one before it said.

use std::sync::Arc;

use plumb_client::{Api, Object, digest};
use plumb_status::Event;

/// An event that a pass has recorded.
pub(super) struct Notice {
    pub(super) event: Event,
    /// Whom it is about, unless that is the subject.
    pub(super) about: Option<(Api, Arc<Object>)>,
}

/// Digests of the last reported pass's events.
#[derive(Default)]
pub(super) struct Told(Option<Vec<u64>>);

impl Told {
    /// Those of a pass's events that are news. A first pass that writes nothing has only found what was there before
    /// a restart.
    pub(super) fn news(&mut self, mut notices: Vec<Notice>, wrote: bool, reported: bool) -> Vec<Notice> {
        let mut seen = Vec::new();
        notices.retain(|Notice { event, about }| {
            let digest = digest((event, about.as_ref().map(|(_, object)| object.uid())));
            let is_first = !seen.contains(&digest);
            seen.extend(is_first.then_some(digest));
            is_first && self.0.as_ref().map_or(wrote, |last| !last.contains(&digest))
        });
        // A pass that was cut short has not shown that anything is over.
        if !reported {
            seen.extend(self.0.iter().flatten().filter(|last| !seen.contains(last)).collect::<Vec<_>>());
        }
        self.0 = (reported || wrote || self.0.is_some()).then_some(seen);
        notices
    }
}
