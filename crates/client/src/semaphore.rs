//! Bounds how much of something happens at once: the requests for a kind, or the reconciles of a controller.
//!
//! Work is served in order of arrival. Some further permits are reserved for urgent work, so that a rollout to the whole
//! fleet does not stand between a user and their edit.

use std::future::pending;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

tokio::task_local! {
    /// Whether the task is acting on a user's edit.
    pub static URGENT: bool;
}

/// The right to work. It is given back when dropped, or set to `None`.
pub type Permit = Option<OwnedSemaphorePermit>;

/// A fair semaphore with a reserve for urgent work.
pub struct PrioritySemaphore {
    regular: Arc<Semaphore>,
    reserved: Arc<Semaphore>,
}

impl PrioritySemaphore {
    /// It has at least one regular permit.
    pub fn new(regular: usize, reserved: usize) -> Self {
        let regular = Semaphore::new(regular.clamp(1, Semaphore::MAX_PERMITS));
        Self { regular: Arc::new(regular), reserved: Arc::new(Semaphore::new(reserved)) }
    }

    /// Waits for a regular permit or, if the task is [`URGENT`], for a reserved one too.
    pub async fn acquire(&self) -> Permit {
        self.acquire_or_escalate(async {
            if URGENT.try_get().ok() != Some(true) {
                pending::<()>().await;
            }
        })
        .await
    }

    /// Waits for a regular permit and, once `urgent` returns, for a reserved one too.
    pub async fn acquire_or_escalate(&self, urgent: impl Future<Output = ()>) -> Permit {
        let reserved = async {
            urgent.await;
            self.reserved.clone().acquire_owned().await
        };
        tokio::select! {
            biased;
            permit = self.regular.clone().acquire_owned() => permit.ok(),
            permit = reserved => permit.ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn only_urgent_work_gets_past_a_full_queue_and_only_so_much() {
        let semaphore = PrioritySemaphore::new(1, 1);
        let acquire = |urgent| URGENT.scope(urgent, semaphore.acquire()).now_or_never();
        let regular = acquire(false);
        assert!(regular.is_some() && acquire(false).is_none());
        let reserved = acquire(true);
        assert!(reserved.is_some() && acquire(true).is_none());
    }
}
