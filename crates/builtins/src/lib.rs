//! Composition functions that run in-process, each standing in for a range of versions of a well-known package.

mod auto_ready;
mod catalog;
mod context;
mod environment_configs;
mod extra_resources;
mod go_templating;
mod input;
mod managed_fields;
mod patch_and_transform;
mod raw;
mod run_env;
mod selection;
mod serving;
#[cfg(test)]
mod testing;

pub use catalog::{Builtin, Versions, all, for_package, named, release_unused};
pub use input::{InputProblem, lack_in};
pub use patch_and_transform::paths::{PatchPath, PatchPaths, Side, ValueType, patch_paths};
pub use plumb_go_template::Position;
pub use serving::{Serving, StepServing};
