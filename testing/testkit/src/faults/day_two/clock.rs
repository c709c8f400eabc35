//! Time as a round counts it, so that verdicts hold on a busy machine.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::Duration;

use crate::faults::invariants::Violation;

pub(super) const POLL: Duration = Duration::from_millis(250);
/// In ticks, twice the engine's longest delay before a retry.
pub(super) const TIMEOUT: usize = 60;
/// The garbage collector learns of a kind within 30 s, and by then backs off for about as long.
pub(super) const TIMEOUT_WITH_COLLECTOR: usize = 100;
/// A wait ends after so many times its timeout even if other schedules keep changing.
const LONGEST: usize = 5;

/// A *tick* is a second in which the programs and the API server were able to answer.
#[derive(Default)]
pub(super) struct Clock {
    ticks: AtomicUsize,
    /// The last tick before which an object of the round had changed.
    last_change: AtomicUsize,
}

impl Clock {
    pub(super) fn tick(&self, has_anything_changed: bool) {
        let now = self.ticks.fetch_add(1, Ordering::SeqCst) + 1;
        if has_anything_changed {
            self.last_change.store(now, Ordering::SeqCst);
        }
    }

    pub(super) fn now(&self) -> usize {
        self.ticks.load(Ordering::SeqCst)
    }

    pub(super) fn ticks_without_change(&self) -> usize {
        self.now().saturating_sub(self.last_change.load(Ordering::SeqCst))
    }

    /// Whether a wait that began at the tick `started` has timed out.
    pub(super) fn has_timed_out(&self, started: usize, timeout: usize) -> bool {
        let waited = self.now() - started;
        waited.min(self.ticks_without_change()) >= timeout || waited >= LONGEST * timeout
    }

    /// Waits until `blocker` finds none.
    pub(super) fn wait(&self, mut blocker: impl FnMut() -> Option<String>) -> Result<(), Violation> {
        let started = self.now();
        while let Some(why) = blocker() {
            if self.has_timed_out(started, TIMEOUT_WITH_COLLECTOR) {
                return Err(Violation::new(12, format!("it never ends: {why}")));
            }
            sleep(3 * POLL);
        }
        Ok(())
    }
}
