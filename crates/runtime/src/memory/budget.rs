//! The memory budget of a process, and one object's claim on it.

mod ledger;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::Notify;
use tokio::time::timeout;

pub(crate) use self::ledger::Lane;
use self::ledger::{Ledger, Owner, PATIENCE, Ticket};

/// The bytes that all reconciles of a process may hold at once.
pub(crate) struct Budget {
    ledger: Mutex<Ledger>,
    reserved: Gauge,
}

impl Budget {
    /// `reserved` is kept at the number of bytes that are given out.
    pub(crate) fn new(bytes: usize, reserved: Gauge) -> Self {
        Self { ledger: Mutex::new(Ledger::new(bytes, Instant::now())), reserved }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.ledger.lock().budget
    }

    /// Counts what is kept for all reconciles, and so belongs to no claim.
    pub(super) fn set_shared(&self, bytes: usize) {
        self.change(|ledger, _| ledger.shared = bytes);
    }

    /// Makes a change, and then gives room to whoever can now have it.
    fn change<T>(&self, change: impl FnOnce(&mut Ledger, Instant) -> T) -> T {
        let (mut ledger, now) = (self.ledger.lock(), Instant::now());
        let result = change(&mut ledger, now);
        ledger.admit(now);
        self.reserved.set(ledger.reserved().try_into().unwrap_or(i64::MAX));
        result
    }
}

/// The room of one object's reconcile. It is empty between reconciles.
pub(crate) struct Claim {
    budget: Arc<Budget>,
    owner: Owner,
    open: Mutex<Option<(Ticket, Arc<Notify>)>>,
}

impl Claim {
    /// `controller` only tells the claims of one controller from those of another.
    pub(crate) fn new<T>(budget: Arc<Budget>, controller: &Arc<T>) -> Self {
        Self { budget, owner: Arc::as_ptr(controller).addr(), open: Mutex::default() }
    }

    /// Asks for this much in all. Returns whether it has that at once; otherwise [`Claim::granted`] tells when it does.
    pub(crate) fn resize(&self, bytes: usize) -> bool {
        let (ticket, _) = self.open();
        self.budget.change(|ledger, now| ledger.resize(ticket, bytes, now))
    }

    /// Returns once it has all that it has asked for.
    pub(crate) async fn granted(&self) {
        let (ticket, waker) = self.open();
        loop {
            let woken = waker.notified();
            if self.budget.change(|ledger, _| ledger.is_granted(ticket)) {
                return;
            }
            // Time alone can give it room.
            drop(timeout(PATIENCE, woken).await);
        }
    }

    /// Says that its reconcile waits for something slow. Returns whether there is room for it among those that do.
    pub(crate) fn step_aside(&self, lane: Lane) -> bool {
        let (ticket, _) = self.open();
        self.budget.change(|ledger, _| ledger.step_aside(ticket, lane))
    }

    /// Says that the wait is over.
    pub(crate) fn resume(&self) {
        let (ticket, _) = self.open();
        self.budget.change(|ledger, _| ledger.resume(ticket));
    }

    /// Gives back its room, and queues for as much among those that wait. [`Claim::granted`] tells when it has that.
    pub(crate) fn park(&self, lane: Lane, is_urgent: bool) {
        let (ticket, _) = self.open();
        self.budget.change(|ledger, now| ledger.park(ticket, lane, is_urgent, now));
    }

    pub(crate) fn release(&self) {
        if let Some((ticket, _)) = self.open.lock().take() {
            self.budget.change(|ledger, now| ledger.close(ticket, now));
        }
    }

    fn open(&self) -> (Ticket, Arc<Notify>) {
        let open = || {
            let waker = Arc::<Notify>::default();
            (self.budget.ledger.lock().open(self.owner, waker.clone()), waker)
        };
        self.open.lock().get_or_insert_with(open).clone()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.release();
    }
}
