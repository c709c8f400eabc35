//! Conditions, the status contract's merge rules and readiness rules. Nothing here does I/O.

mod condition;
pub mod readiness;

pub use condition::{Condition, Truth, types};
