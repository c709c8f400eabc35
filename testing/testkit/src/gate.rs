//! Stops a function call or a request in mid-flight, so that a test can set up a race.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use crate::wait::{TIMEOUT, until};

/// A gate that starts closed. Clones are the same gate.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<(Mutex<State>, Condvar)>);

#[derive(Debug, Default)]
struct State {
    is_open: bool,
    arrivals: usize,
}

impl Gate {
    /// Blocks until the gate is open, or for so long that the test has failed already.
    pub fn pass(&self) {
        let (state, opened) = &*self.0;
        let mut state = state.lock();
        state.arrivals += 1;
        opened.wait_while_for(&mut state, |state| !state.is_open, 2 * TIMEOUT);
    }

    /// Waits until so many have come to the gate.
    #[track_caller]
    pub fn await_arrivals(&self, count: usize) {
        until("the gate is reached", || self.0.0.lock().arrivals >= count);
    }

    /// Opens it for good.
    pub fn open(&self) {
        self.0.0.lock().is_open = true;
        self.0.1.notify_all();
    }
}
