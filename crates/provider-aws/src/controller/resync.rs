//! How often a settled resource is read again, where no flag says.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(600);
/// Resyncs take a tenth of a rate limit at most. Each comes up to a tenth early, so the plan is for nine hundredths.
const PERCENT_OF_LIMIT: u64 = 9;

/// What it costs to read all resources of one service once.
pub(crate) struct ResyncCost {
    calls: AtomicU64,
    /// The service's rate limit.
    calls_per_second: u32,
}

/// One object's part in a [`ResyncCost`], until it is dropped.
pub(super) struct CostShare {
    resync_cost: Arc<ResyncCost>,
    calls: u64,
}

impl ResyncCost {
    pub(crate) fn new(calls_per_second: u32) -> Self {
        Self { calls: AtomicU64::new(0), calls_per_second }
    }

    pub(super) fn add(self: &Arc<Self>, calls: u64) -> CostShare {
        self.calls.fetch_add(calls, Ordering::Relaxed);
        CostShare { resync_cost: self.clone(), calls }
    }

    pub(super) fn interval(&self) -> Duration {
        let allowed_per_100_seconds = u64::from(self.calls_per_second.max(1)) * PERCENT_OF_LIMIT;
        let seconds = (self.calls.load(Ordering::Relaxed) * 100).div_ceil(allowed_per_100_seconds);
        DEFAULT_INTERVAL.max(Duration::from_secs(seconds))
    }
}

impl Drop for CostShare {
    fn drop(&mut self) {
        self.resync_cost.calls.fetch_sub(self.calls, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_stretches_with_the_fleet_and_shrinks_again() {
        let iam = Arc::new(ResyncCost::new(10));
        let mut roles: Vec<_> = (0..180).map(|_| iam.add(3)).collect();
        assert_eq!(iam.interval(), DEFAULT_INTERVAL);

        roles.extend((180..3000).map(|_| iam.add(3)));
        let earliest = iam.interval().as_secs() * 9 / 10;
        assert_eq!(earliest, 9000, "9,000 calls at one a second");

        roles.truncate(1);
        assert_eq!(iam.interval(), DEFAULT_INTERVAL);
    }
}
