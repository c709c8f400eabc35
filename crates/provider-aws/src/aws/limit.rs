//! A rate limit that serves callers in order of arrival.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// How much unused allowance is saved up.
const BURST: Duration = Duration::from_secs(1);

pub(super) struct RateLimiter {
    interval: Duration,
    /// When the calls that have been reserved so far would end, if they were spaced out evenly.
    reserved_until: Mutex<Instant>,
}

impl RateLimiter {
    pub(super) fn per_second(calls: u32) -> Self {
        Self { interval: Duration::from_secs(1) / calls.max(1), reserved_until: Mutex::new(Instant::now()) }
    }

    /// Reserves a call, and returns how long it must wait.
    pub(super) fn reserve(&self, now: Instant) -> Duration {
        let mut reserved_until = self.reserved_until.lock();
        *reserved_until = now.max(*reserved_until) + self.interval;
        reserved_until.saturating_duration_since(now + BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_the_rest_is_spaced_out() {
        let (limit, now) = (RateLimiter::per_second(2), Instant::now());
        assert_eq!([(); 4].map(|()| limit.reserve(now).as_millis()), [0, 0, 500, 1000]);
        let later = now + Duration::from_secs(60);
        assert_eq!([(); 3].map(|()| limit.reserve(later).as_millis()), [0, 0, 500]);
    }
}
