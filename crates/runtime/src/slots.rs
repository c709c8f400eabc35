//! Bounds how much of something happens at once: the passes of a controller, or the requests for a kind.
//!
//! Work is served in order of arrival. Some further slots are kept for edits, so that a rollout to the whole fleet does
//! not stand between a user and their change.

use std::future::pending;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

tokio::task_local! {
    /// Whether the task is acting on an edit.
    pub(crate) static URGENT: bool;
}

/// The right to work. It is given back when dropped.
pub(crate) type Slot = Option<OwnedSemaphorePermit>;

pub(crate) struct Slots {
    regular: Arc<Semaphore>,
    express: Arc<Semaphore>,
}

impl Slots {
    pub(crate) fn new(regular: usize, express: usize) -> Self {
        let regular = Semaphore::new(regular.clamp(1, Semaphore::MAX_PERMITS));
        Self { regular: Arc::new(regular), express: Arc::new(Semaphore::new(express)) }
    }

    /// Joins the regular queue, and the express one too if the task is [`URGENT`].
    pub(crate) async fn take(&self) -> Slot {
        self.take_or_hurry(async {
            if URGENT.try_get().ok() != Some(true) {
                pending::<()>().await;
            }
        })
        .await
    }

    /// Joins the regular queue now, and the express one too once `urgent` returns.
    pub(crate) async fn take_or_hurry(&self, urgent: impl Future<Output = ()>) -> Slot {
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

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn only_urgent_work_gets_past_a_full_queue_and_only_so_much() {
        let slots = Slots::new(1, 1);
        let take = |urgent| URGENT.scope(urgent, slots.take()).now_or_never();
        let regular = take(false);
        assert!(regular.is_some() && take(false).is_none());
        let express = take(true);
        assert!(express.is_some() && take(true).is_none());
    }
}
