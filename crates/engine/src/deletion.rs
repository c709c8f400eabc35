//! Decides which children are deleted or released, and in which order.
//!
//! [`prune`] gives each child that is to go its next action, and [`removal`] turns an action into writes. The planner
//! uses both for children that the pipeline no longer returns, and [`teardown`] for those of a deleted composite.

pub(crate) mod prune;
pub(crate) mod removal;
pub(crate) mod teardown;
