//! Spreads requests over threads, and lets threads wait for what a watch shows.

use std::ops::Range;
use std::thread;

use parking_lot::{Condvar, Mutex};

use crate::testbed::TIMEOUT;

/// How many requests the user has in flight, and how many the provider has.
pub(crate) const CLIENTS: usize = 8;

/// What a watch has shown, for threads that wait on it.
#[derive(Default)]
pub(crate) struct Watched<T>(Mutex<T>, Condvar);

impl<T> Watched<T> {
    pub(crate) fn change<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let outcome = change(&mut self.0.lock());
        self.1.notify_all();
        outcome
    }

    pub(crate) fn wait(&self, what: &str, holds: impl Fn(&T) -> bool) {
        let waited = self.1.wait_while_for(&mut self.0.lock(), |state| !holds(state), TIMEOUT);
        assert!(!waited.timed_out(), "gave up waiting until {what}");
    }
}

/// Does the work for each number, on [`CLIENTS`] threads.
pub(crate) fn in_parallel<T>(numbers: Range<usize>, work: impl Fn(usize) -> T + Sync) {
    let numbers = Mutex::new(numbers);
    let next = || numbers.lock().next();
    thread::scope(|scope| {
        for _ in 0..CLIENTS {
            scope.spawn(|| {
                while let Some(number) = next() {
                    work(number);
                }
            });
        }
    });
}
