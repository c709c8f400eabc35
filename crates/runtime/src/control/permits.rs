//! Decides which of a controller's objects may work, so that costly ones wait only for their like.

use std::future::{pending, poll_fn};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use plumb_client::semaphore::{Permit, PrioritySemaphore};
use rustix::time::{ClockId, clock_gettime};
use tokio::sync::Semaphore;

/// How many reconciles may work beyond the controller's concurrency, if an edit started them.
const URGENT_RECONCILES: usize = 4;
/// The CPU time of a reconcile at which each tier ends. The last tier, which is not listed, has no end.
const TIER_LIMITS: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(400), Duration::from_millis(1600)];
/// Each tier has this fraction of the controller's concurrency, and at least one permit.
const TIER_DIVISOR: usize = 4;

/// The permits of one controller.
///
/// Objects are sorted into tiers by the CPU time of their last reconcile, and each tier has a few permits of its own.
/// The common permits are for the cheapest tier, and for objects whose cost is not known.
pub(super) struct Permits {
    common: PrioritySemaphore,
    tiers: [Arc<Semaphore>; TIER_LIMITS.len() + 1],
}

impl Permits {
    pub(super) fn new(concurrency: usize) -> Self {
        Self {
            common: PrioritySemaphore::new(concurrency, URGENT_RECONCILES),
            tiers: std::array::from_fn(|_| Arc::new(Semaphore::new(concurrency.div_ceil(TIER_DIVISOR).max(1)))),
        }
    }

    /// Waits for a permit. `edited` returns once the object has been edited, which may change its cost and is urgent.
    pub(super) async fn acquire(&self, last_cost: Option<Duration>, edited: impl Future<Output = ()>) -> Permit {
        let tier = last_cost.map(|cost| TIER_LIMITS.partition_point(|limit| *limit <= cost));
        let own_tier = async {
            match tier {
                Some(tier) => self.tiers[tier].clone().acquire_owned().await.ok(),
                None => pending().await,
            }
        };
        let common = async {
            if tier.is_none_or(|tier| tier == 0) {
                return self.common.acquire_or_escalate(edited).await;
            }
            edited.await;
            self.common.acquire_or_escalate(async {}).await
        };
        tokio::select! {
            biased;
            permit = common => permit,
            permit = own_tier => permit,
        }
    }
}

/// Awaits a reconcile, and returns the CPU time that it took. Time spent waiting, also for a core, does not count.
pub(super) async fn cpu_time_of(mut reconcile: Pin<Box<impl Future<Output = ()>>>) -> Duration {
    let now = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let mut total = Duration::ZERO;
    poll_fn(|context| {
        let before = now();
        let poll = reconcile.as_mut().poll(context);
        total += now().saturating_sub(before);
        poll.map(|()| total)
    })
    .await
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const CHEAP: Option<Duration> = Some(Duration::from_millis(1));
    const MIDDLING: Option<Duration> = Some(Duration::from_millis(200));
    const COSTLY: Option<Duration> = Some(Duration::from_secs(20));

    /// Takes all the permits that objects of one cost can get without waiting.
    fn exhaust(permits: &Permits, cost: Option<Duration>) -> Vec<Permit> {
        std::iter::from_fn(|| permits.acquire(cost, pending()).now_or_never()).collect()
    }

    #[test]
    fn costly_objects_keep_no_cheaper_one_waiting_and_new_ones_no_known_one() {
        let permits = Permits::new(8);
        let taken = [COSTLY, None, MIDDLING, CHEAP].map(|cost| exhaust(&permits, cost));
        assert_eq!(taken.each_ref().map(Vec::len), [2, 8, 2, 2]);
    }

    #[test]
    fn an_edit_takes_an_object_out_of_its_tier() {
        let permits = Permits::new(8);
        let _taken = [COSTLY, None].map(|cost| exhaust(&permits, cost));
        assert!(permits.acquire(COSTLY, async {}).now_or_never().is_some());
    }

    #[tokio::test]
    async fn computing_counts_and_waiting_does_not() {
        let nap = Duration::from_millis(200);
        assert!(cpu_time_of(Box::pin(async { std::thread::sleep(nap) })).await < nap);
        let compute = async { assert!((0..1_000_000_u64).map(std::hint::black_box).sum::<u64>() > 0) };
        assert!(cpu_time_of(Box::pin(compute)).await > Duration::ZERO);
    }
}
