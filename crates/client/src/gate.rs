//! Keeps a replica that does not lead from writing, so that no reconciler has to remember that it may have lost the lead.

use std::time::Instant;

use parking_lot::Mutex;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

/// The check that every request passes which is not a GET. It is open until it is given a time to close.
#[derive(Default)]
pub struct WriteGate {
    closes_at: Mutex<Option<Instant>>,
    in_flight: TaskTracker,
}

impl WriteGate {
    /// Whether writes are let through at present.
    pub fn is_open(&self) -> bool {
        self.closes_at.lock().is_none_or(|end| Instant::now() < end)
    }

    /// Lets writes through until this time, and none after it.
    pub fn open_until(&self, end: Instant) {
        *self.closes_at.lock() = Some(end);
    }

    /// Returns once every write that was sent has had its response.
    pub async fn drain(&self) {
        self.in_flight.close();
        self.in_flight.wait().await;
    }

    /// Counts a write as in flight until the token is dropped.
    pub(crate) fn track_write(&self) -> TaskTrackerToken {
        self.in_flight.token()
    }
}
