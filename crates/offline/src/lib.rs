//! Renders, validates and tests Compositions without a cluster.
//!
//! Each command reads manifests into a [`Library`], and runs the controller's engine on a backend that keeps objects in
//! memory. [`render`] stops after one run. [`test`] and [`validate`] go on until nothing changes.

mod declared;
mod diagnostic;
mod functions;
mod history;
mod identity;
mod library;
mod memory;
mod operation;
mod pipeline;
pub mod render;
mod sandbox;
mod schema_files;
pub mod test;
#[cfg(test)]
mod testing;
pub mod text;
pub mod validate;

pub use declared::Declared;
pub use diagnostic::{Diagnostic, Level, Place};
pub use functions::Functions;
pub use library::Library;
