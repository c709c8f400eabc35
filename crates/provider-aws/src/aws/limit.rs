//! A rate limit that serves callers in order of arrival.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// How much unused allowance is saved up.
const BURST: Duration = Duration::from_secs(1);

pub(super) struct Limit {
    interval: Duration,
    /// When all turns that have been given out are paid for.
    paid: Mutex<Instant>,
}

impl Limit {
    pub(super) fn per_second(calls: u32) -> Self {
        Self { interval: Duration::from_secs(1) / calls.max(1), paid: Mutex::new(Instant::now()) }
    }

    /// Books a turn, and returns how long it is until then.
    pub(super) fn book(&self, now: Instant) -> Duration {
        let mut paid = self.paid.lock();
        *paid = now.max(*paid) + self.interval;
        paid.saturating_duration_since(now + BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_and_the_rest_is_spaced_out() {
        let (limit, now) = (Limit::per_second(2), Instant::now());
        assert_eq!([(); 4].map(|()| limit.book(now).as_millis()), [0, 0, 500, 1000]);
        let later = now + Duration::from_secs(60);
        assert_eq!([(); 3].map(|()| limit.book(later).as_millis()), [0, 0, 500]);
    }
}
