//! Waiting. Limits are generous, because tests share a small machine: they judge what happens, not how fast.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Long enough for the garbage collector, which looks for new kinds only every 30 s.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(90);
/// How long nothing must happen for a test to conclude that nothing will.
pub(crate) const QUIET: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(300);

/// Asks until there is an answer, or [`TIMEOUT`] has passed.
pub(crate) fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        let answer = probe();
        if answer.is_some() || started.elapsed() > TIMEOUT {
            return answer;
        }
        sleep((started.elapsed() / 4).clamp(Duration::from_millis(20), LONGEST_PAUSE));
    }
}

/// Waits for `probe` to find something, and returns it.
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(found) = poll(probe) else { panic!("gave up waiting until {what}") };
    found
}

/// Waits for something to hold.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// Asserts that something holds, and keeps holding for a while.
#[track_caller]
pub fn consistently(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while started.elapsed() < QUIET {
        assert!(holds(), "it stopped being true that {what}");
        sleep(LONGEST_PAUSE / 2);
    }
}
