//! When an object's next pass may and must start.

use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::Settings;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_secs(30);
/// No timer is set further ahead than this, which keeps the arithmetic on instants safe.
const HORIZON: Duration = Duration::from_secs(365 * 24 * 3600);
/// A burst of changes counts as over after a pause this long.
const LULL: Duration = Duration::from_millis(100);
/// With the time that a report of progress may be held, this must stay within the contract's 3 s.
const LONGEST_BURST: Duration = Duration::from_millis(500);

/// What a pass asks of the schedule.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Wishes {
    /// Run again after this long, at the latest.
    pub(super) within: Option<Duration>,
    /// Run again after a delay that grows while passes keep asking this.
    pub(super) retry: bool,
    /// If that happens twice in a row, only an edit starts a pass before the retry.
    pub(super) muted: bool,
    /// More changes are likely to follow the next, and one pass can take them all.
    pub(super) expects_burst: bool,
}

impl Wishes {
    pub(super) fn run_within(&mut self, delay: Duration) {
        self.within = Some(self.within.map_or(delay, |earlier| earlier.min(delay)));
    }
}

pub(super) struct Pacing {
    /// A token bucket. A burst of changes is slowed by it, never dropped.
    tokens: f64,
    refilled: Instant,
    retry: Duration,
    /// No pass starts before this.
    pub(super) earliest: Instant,
    /// Nor before this, unless the object was edited.
    pub(super) muted_until: Instant,
    /// A pass starts at this time if none has before.
    pub(super) due: Instant,
    expects_burst: bool,
}

impl Pacing {
    pub(super) fn new(settings: &Settings, now: Instant) -> Self {
        let (tokens, retry) = (settings.burst, Duration::ZERO);
        Self { tokens, refilled: now, retry, earliest: now, muted_until: now, due: now, expects_burst: false }
    }

    pub(super) fn after_pass(&mut self, wishes: Wishes, settings: &Settings, now: Instant) {
        let earned = (now - self.refilled).as_secs_f64() * settings.reconciles_per_second;
        (self.tokens, self.refilled) = (((self.tokens + earned).min(settings.burst) - 1.0).max(0.0), now);
        let shortfall = (1.0 - self.tokens).max(0.0) / settings.reconciles_per_second;
        self.earliest = now + Duration::try_from_secs_f64(shortfall).unwrap_or(LAST_RETRY).min(LAST_RETRY);

        self.retry = if wishes.retry { (self.retry * 2).clamp(FIRST_RETRY, LAST_RETRY) } else { Duration::ZERO };
        self.muted_until = if wishes.muted && self.retry > FIRST_RETRY { now + self.retry } else { now };
        // Objects that were started together drift apart.
        let sync = settings.sync_interval.min(HORIZON).mul_f64(1.0 - fastrand::f64() / 10.0);
        let delays = wishes.within.into_iter().chain(wishes.retry.then_some(self.retry));
        self.due = now + delays.fold(sync, Duration::min);
        self.expects_burst = wishes.expects_burst;
    }

    /// After a change, waits for the rest of the burst that the last pass expected. An edit ends the wait.
    pub(super) async fn let_burst_pass(&self, bell: &Notify, is_edited: impl Fn() -> bool) {
        if self.expects_burst {
            let lull = async { while !is_edited() && timeout(LULL, bell.notified()).await.is_ok() {} };
            drop(timeout(LONGEST_BURST, lull).await);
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
        burst: 3.0,
        reconciles_per_second: 2.0,
        cluster_scoped_events: true,
    };

    /// What `read` gives, in milliseconds from now, after each of some passes that take no time.
    fn after_each(passes: &[Wishes], read: fn(&Pacing) -> Instant) -> Vec<u128> {
        let now = Instant::now();
        let mut pacing = Pacing::new(&SETTINGS, now);
        let after = |wishes: &Wishes| {
            pacing.after_pass(*wishes, &SETTINGS, now);
            (read(&pacing) - now).as_millis()
        };
        passes.iter().map(after).collect()
    }

    #[test]
    fn a_burst_is_slowed_to_the_refill_rate() {
        assert_eq!(after_each(&[Wishes::default(); 5], |pacing| pacing.earliest), [0, 0, 500, 500, 500]);
    }

    #[test]
    fn retries_back_off_and_start_over_after_a_good_pass() {
        let (failed, good) = (Wishes { retry: true, ..Wishes::default() }, Wishes::default());
        let due = after_each(&[failed, failed, failed, failed, failed, failed, good, failed], |pacing| pacing.due);
        assert_eq!(due[..6], [1000, 2000, 4000, 8000, 16000, 30000]);
        assert!(due[6] >= 3_240_000);
        assert_eq!(due[7], 1000);
    }

    #[tokio::test]
    async fn only_an_expected_burst_is_waited_for_and_neither_after_an_edit_nor_for_ever() {
        let (mut pacing, bell) = (Pacing::new(&SETTINGS, Instant::now()), Notify::new());
        let waits = |pacing: &Pacing, edited| pacing.let_burst_pass(&bell, || edited).now_or_never().is_none();
        assert!(!waits(&pacing, false));
        pacing.after_pass(Wishes { expects_burst: true, ..Wishes::default() }, &SETTINGS, Instant::now());
        assert!(waits(&pacing, false) && !waits(&pacing, true));

        let ring_for_ever = async {
            loop {
                bell.notify_one();
                tokio::time::sleep(LULL / 10).await;
            }
        };
        tokio::select! {
            () = pacing.let_burst_pass(&bell, || false) => {}
            () = ring_for_ever => {}
        }
    }

    #[test]
    fn an_endless_ttl_does_not_outlast_the_sync_interval() {
        let endless = Wishes { within: Some(Duration::MAX), ..Wishes::default() };
        assert!(after_each(&[endless], |pacing| pacing.due)[0] <= 3_600_000);
    }
}
