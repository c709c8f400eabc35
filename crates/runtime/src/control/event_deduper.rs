//! Events mark changes: a reconcile does not repeat what the one before it said.

use std::sync::Arc;

use plumb_client::{Api, Object, digest};
use plumb_status::Event;

/// An event that a reconcile has recorded.
pub(super) struct PendingEvent {
    pub(super) event: Event,
    /// The object that it is about, unless that is the one being reconciled.
    pub(super) about: Option<(Api, Arc<Object>)>,
}

/// Drops the events of one object's reconcile that the last one had too.
#[derive(Default)]
pub(super) struct EventDeduper {
    /// Digests of the last reconcile's events, once one has reported or written.
    last: Option<Vec<u64>>,
}

impl EventDeduper {
    /// Those of a reconcile's events that are new. If it is the first and has written nothing, none is: it has only
    /// found what was there before a restart.
    pub(super) fn filter(&mut self, events: Vec<PendingEvent>, wrote: bool, reported: bool) -> Vec<PendingEvent> {
        let mut seen = Vec::new();
        let mut new = Vec::new();
        for pending in events {
            let digest = digest((&pending.event, pending.about.as_ref().map(|(_, object)| object.uid())));
            if seen.contains(&digest) {
                continue;
            }
            seen.push(digest);
            if self.last.as_ref().map_or(wrote, |last| !last.contains(&digest)) {
                new.push(pending);
            }
        }
        // A reconcile that was cut short has not shown that anything is over.
        if !reported {
            for digest in self.last.iter().flatten() {
                if !seen.contains(digest) {
                    seen.push(*digest);
                }
            }
        }
        if reported || wrote || self.last.is_some() {
            self.last = Some(seen);
        }
        new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn emitted(deduper: &mut EventDeduper, reasons: &[&str], wrote: bool, reported: bool) -> Vec<String> {
        let events = reasons.iter().map(|reason| PendingEvent { event: Event::normal(*reason, ""), about: None });
        deduper.filter(events.collect(), wrote, reported).into_iter().map(|pending| pending.event.reason).collect()
    }

    #[test]
    fn an_event_is_emitted_again_only_after_a_whole_reconcile_without_it() {
        let deduper = &mut EventDeduper::default();
        assert_eq!(emitted(deduper, &["A", "A"], true, true), ["A"]);
        assert!(emitted(deduper, &[], false, false).is_empty());
        assert_eq!(emitted(deduper, &["A", "B"], false, true), ["B"]);
        assert!(emitted(deduper, &["B"], false, true).is_empty());
        assert_eq!(emitted(deduper, &["A"], false, true), ["A"]);
    }

    #[test]
    fn a_restart_repeats_nothing() {
        assert!(emitted(&mut EventDeduper::default(), &["A"], false, true).is_empty());
    }
}
