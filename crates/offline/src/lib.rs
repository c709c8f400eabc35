//! Renders, validates and tests Compositions without a cluster.
//!
//! Each command reads manifests into a [`Library`], runs pipelines through a [`FileHost`], and leaves every decision
//! to the planner that the controller uses. [`render`] shows one run. [`test`] and [`validate`] carry plans out on
//! objects in memory, until nothing changes.

mod diagnostic;
mod functions;
mod host;
mod identity;
mod library;
mod operation;
pub mod render;
mod sandbox;
mod schema_files;
mod store;
pub mod test;
#[cfg(test)]
mod testing;
pub mod text;
pub mod validate;

pub use diagnostic::{Diagnostic, Level, Place};
pub use functions::Functions;
pub use host::{Answer, FileHost, Pipeline, StandIns, Surroundings};
pub use library::{Declared, Library};
pub use plumb_schema::{KindSchema, Schemas, apply_defaults};
pub use store::Store;
