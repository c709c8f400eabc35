//! When an object's next reconcile may and must start.

use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::Settings;

const MIN_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// No timer is set further ahead than this, which keeps the arithmetic on instants safe.
const MAX_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);
/// A burst of changes counts as over after a pause this long.
const DEBOUNCE: Duration = Duration::from_millis(100);
/// With the time that a report of progress may be delayed, this must stay within the contract's 3 s.
const MAX_DEBOUNCE: Duration = Duration::from_millis(500);

/// What a reconcile asks of the schedule.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Requeue {
    /// Run again after this long, at the latest.
    pub(super) within: Option<Duration>,
    /// Run again after a delay that grows while reconciles keep asking this.
    pub(super) retry: bool,
    /// From the second retry in a row, let only an edit start a reconcile before the retry is due.
    pub(super) ignores_changes: bool,
    /// More changes are likely to follow the next, and one reconcile can take them all.
    pub(super) expects_burst: bool,
}

impl Requeue {
    pub(super) fn run_within(&mut self, delay: Duration) {
        self.within = Some(self.within.map_or(delay, |earlier| earlier.min(delay)));
    }
}

/// The schedule of one object: a token bucket, a backoff and a timer.
pub(super) struct RateLimiter {
    /// A token bucket. A burst of changes is slowed by it, never dropped.
    tokens: f64,
    refilled: Instant,
    backoff: Duration,
    /// No reconcile starts before this.
    pub(super) earliest: Instant,
    /// No reconcile starts before this, unless the object was edited.
    pub(super) ignore_changes_until: Instant,
    /// A reconcile starts at this time if none has before.
    pub(super) due: Instant,
    expects_burst: bool,
}

impl RateLimiter {
    pub(super) fn new(settings: &Settings, now: Instant) -> Self {
        Self {
            tokens: settings.burst,
            refilled: now,
            backoff: Duration::ZERO,
            earliest: now,
            ignore_changes_until: now,
            due: now,
            expects_burst: false,
        }
    }

    pub(super) fn after_reconcile(&mut self, requeue: Requeue, settings: &Settings, now: Instant) {
        let earned = (now - self.refilled).as_secs_f64() * settings.reconciles_per_second;
        self.tokens = ((self.tokens + earned).min(settings.burst) - 1.0).max(0.0);
        self.refilled = now;
        let shortfall = (1.0 - self.tokens).max(0.0) / settings.reconciles_per_second;
        self.earliest = now + Duration::try_from_secs_f64(shortfall).unwrap_or(MAX_BACKOFF).min(MAX_BACKOFF);

        self.backoff = if requeue.retry { (self.backoff * 2).clamp(MIN_BACKOFF, MAX_BACKOFF) } else { Duration::ZERO };
        self.ignore_changes_until =
            if requeue.ignores_changes && self.backoff > MIN_BACKOFF { now + self.backoff } else { now };
        // Objects that were started together drift apart.
        let mut delay = settings.sync_interval.min(MAX_DELAY).mul_f64(1.0 - fastrand::f64() / 10.0);
        if let Some(within) = requeue.within {
            delay = delay.min(within);
        }
        if requeue.retry {
            delay = delay.min(self.backoff);
        }
        self.due = now + delay;
        self.expects_burst = requeue.expects_burst;
    }

    /// After a change, waits for the rest of the burst that the last reconcile expected. An edit ends the wait.
    pub(super) async fn debounce(&self, waker: &Notify, is_edited: impl Fn() -> bool) {
        if self.expects_burst {
            let quiet = async { while !is_edited() && timeout(DEBOUNCE, waker.notified()).await.is_ok() {} };
            drop(timeout(MAX_DEBOUNCE, quiet).await);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const SETTINGS: Settings = Settings {
        min_poll_interval: Duration::ZERO,
        sync_interval: Duration::from_secs(3600),
        concurrency: 1,
        memory_budget: 1,
        burst: 3.0,
        reconciles_per_second: 2.0,
        cluster_scoped_events: true,
    };

    /// What `read` gives, in milliseconds from now, after each of some reconciles that take no time.
    fn after_each(reconciles: &[Requeue], read: fn(&RateLimiter) -> Instant) -> Vec<u128> {
        let now = Instant::now();
        let mut rate_limiter = RateLimiter::new(&SETTINGS, now);
        let after = |requeue: &Requeue| {
            rate_limiter.after_reconcile(*requeue, &SETTINGS, now);
            (read(&rate_limiter) - now).as_millis()
        };
        reconciles.iter().map(after).collect()
    }

    #[test]
    fn a_burst_is_slowed_to_the_refill_rate() {
        assert_eq!(after_each(&[Requeue::default(); 5], |rate_limiter| rate_limiter.earliest), [0, 0, 500, 500, 500]);
    }

    #[test]
    fn retries_back_off_and_start_over_after_a_success() {
        let (failed, good) = (Requeue { retry: true, ..Requeue::default() }, Requeue::default());
        let due = after_each(&[failed, failed, failed, failed, failed, failed, good, failed], |rate_limiter| {
            rate_limiter.due
        });
        assert_eq!(due[..6], [1000, 2000, 4000, 8000, 16000, 30000]);
        assert!(due[6] >= 3_240_000);
        assert_eq!(due[7], 1000);
    }

    #[tokio::test]
    async fn only_an_expected_burst_is_waited_for_and_neither_after_an_edit_nor_for_ever() {
        let (mut rate_limiter, waker) = (RateLimiter::new(&SETTINGS, Instant::now()), Notify::new());
        let waits =
            |rate_limiter: &RateLimiter, edited| rate_limiter.debounce(&waker, || edited).now_or_never().is_none();
        assert!(!waits(&rate_limiter, false));
        rate_limiter.after_reconcile(Requeue { expects_burst: true, ..Requeue::default() }, &SETTINGS, Instant::now());
        assert!(waits(&rate_limiter, false) && !waits(&rate_limiter, true));

        let wake_for_ever = async {
            loop {
                waker.notify_one();
                tokio::time::sleep(DEBOUNCE / 10).await;
            }
        };
        tokio::select! {
            () = rate_limiter.debounce(&waker, || false) => {}
            () = wake_for_ever => {}
        }
    }

    #[test]
    fn an_endless_ttl_does_not_outlast_the_sync_interval() {
        let endless = Requeue { within: Some(Duration::MAX), ..Requeue::default() };
        assert!(after_each(&[endless], |rate_limiter| rate_limiter.due)[0] <= 3_600_000);
    }
}
