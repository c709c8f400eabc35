//! Feeds damaged input to every parser and evaluator.
//!
//! A [`Target`] is a function of bytes. It may refuse them. It must not panic, break one of its assertions, or take
//! much time or memory. Whatever the bytes say, it touches only its own temporary folder and its own loopback server.

mod mutate;
mod seeds;
mod targets;

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

pub use crate::mutate::Mutator;
pub use crate::targets::TARGETS;

/// A value, or why the input was refused.
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// One way into the product.
pub struct Target {
    /// What `scripts/fuzz` calls it.
    pub name: &'static str,
    /// Runs one input.
    pub run: fn(&[u8]) -> Outcome,
    /// Inputs that it accepts.
    pub seeds: fn() -> Outcome<Vec<Vec<u8>>>,
}

fn block_on<T>(work: impl Future<Output = T>) -> Outcome<T> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> =
        LazyLock::new(|| Builder::new_current_thread().enable_all().build());
    Ok(RUNTIME.as_ref()?.block_on(work))
}
