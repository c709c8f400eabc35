//! Conditions, the status contract's merge rules and readiness rules. Nothing here does I/O.

pub mod cel;
pub mod change;
mod condition;
mod dialect;
mod event;
pub mod fight;
pub mod job;
mod lag;
mod merge;
pub mod readiness;
pub mod reasons;
mod report;

pub use condition::{Condition, ConditionStatus, types};
pub use dialect::Dialect;
pub use event::Event;
pub use lag::{Lag, Severity};
pub use merge::{PreviousStatus, is_progress_only};
pub use report::{Activity, Completion, Report};
