//! Composition functions that run in-process, each standing in for a range of versions of a well-known package.

mod auto_ready;
mod catalog;
mod input;
#[cfg(test)]
mod testing;

pub use catalog::{Builtin, Versions, all, for_package, named};
