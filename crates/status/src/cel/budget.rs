//! What the evaluation on this thread has cost so far.

use std::cell::Cell;

use cel::ExecutionError;

use super::MAX_COST;

/// How much text costs one unit.
pub(super) const BYTES_PER_UNIT: usize = 16;

thread_local! {
    /// The interpreter calls plain functions, which can carry no state of their own.
    static SPENT: Cell<u64> = const { Cell::new(0) };
}

pub(super) fn reset() {
    SPENT.set(0);
}

pub(super) fn is_exceeded() -> bool {
    SPENT.get() > MAX_COST
}

/// Charges the present evaluation, and fails once it is over [`MAX_COST`].
pub fn spend(cost: u64) -> Result<(), ExecutionError> {
    SPENT.set(SPENT.get().saturating_add(cost));
    if is_exceeded() { Err(refusal()) } else { Ok(()) }
}

/// The error that stops an evaluation. It needs no message, since the caller reports the exceeded limit instead.
pub(super) fn refusal() -> ExecutionError {
    ExecutionError::InternalError(String::new())
}
