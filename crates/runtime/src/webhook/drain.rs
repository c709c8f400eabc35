//! Keeps a replica that is ending alive for the calls that still come to it.
//!
//! A pod is told to stop at the same moment as it is taken out of its Service, and nodes hear of that later. A call that
//! found the port closed meanwhile would fail a user's request.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

/// After this long without a call, the Service is taken to lead elsewhere.
const QUIET: Duration = Duration::from_secs(5);
/// What is left of a pod's usual 30 s, after the slowest end of its controllers and release of its Lease.
const LIMIT: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Drain {
    has_begun: AtomicBool,
    called: Notify,
}

impl Drain {
    /// Returns once calls have stopped coming, or time is up.
    pub(super) async fn run(&self) {
        self.has_begun.store(true, Ordering::Relaxed);
        let calls_end = async { while timeout(QUIET, self.called.notified()).await.is_ok() {} };
        drop(timeout(LIMIT, calls_end).await);
    }

    pub(super) fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::Relaxed)
    }

    pub(super) fn note_call(&self) {
        self.called.notify_waiters();
    }
}
