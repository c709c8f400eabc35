//! Bounds how many passes of a controller work at once. They are served in order of arrival.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Kept for edits, so that a rollout to the whole fleet does not stand between a user and their change.
const EXPRESS: usize = 4;

/// The right to work. It is given back when dropped.
pub(super) type Slot = Option<OwnedSemaphorePermit>;

pub(super) struct Slots {
    regular: Arc<Semaphore>,
    express: Arc<Semaphore>,
}

impl Slots {
    pub(super) fn new(concurrency: usize) -> Self {
        let regular = Semaphore::new(concurrency.clamp(1, Semaphore::MAX_PERMITS));
        Self { regular: Arc::new(regular), express: Arc::new(Semaphore::new(EXPRESS)) }
    }

    /// Joins the regular queue now, and the express one too once `urgent` returns.
    pub(super) async fn take(&self, urgent: impl Future<Output = ()>) -> Slot {
        let express = async {
            urgent.await;
            self.express.clone().acquire_owned().await
        };
        tokio::select! {
            biased;
            slot = self.regular.clone().acquire_owned() => slot.ok(),
            slot = express => slot.ok(),
        }
    }
}
