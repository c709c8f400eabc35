//! Composition functions that run in-process, each standing in for a range of versions of a well-known package.

mod auto_ready;
mod catalog;
mod go;
mod input;
mod patch_and_transform;
#[cfg(test)]
mod testing;

pub use catalog::{Builtin, Versions, all, for_package, named};
