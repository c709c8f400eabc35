//! Bounds what reconciles hold at once. The cache is apart from that: it follows the number of objects.

mod budget;
mod limit;
mod shared_inputs;

pub(crate) use self::budget::{Budget, Claim, Lane};
pub use self::limit::default_memory_budget;
pub(crate) use self::shared_inputs::SharedInputs;
