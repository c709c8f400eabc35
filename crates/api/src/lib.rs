//! Resource types, their CRDs, reading manifests and writing YAML. Only [`manifest::read`] does I/O.

pub mod composition;
pub mod crd;
mod crds;
mod decode;
mod duration;
pub mod environment;
mod kind_facts;
pub mod managed;
pub mod manifest;
mod meta;
pub mod names;
pub mod openapi;
pub mod operation;
pub mod package;
#[cfg(test)]
mod testing;
pub mod usage;
pub mod wording;
pub mod xrd;
pub mod yaml;

pub use crds::crds;
pub use decode::{DecodeError, decode};
pub use duration::{DurationError, parse_duration};
pub use kind_facts::KindFacts;
pub use meta::{NameRef, SecretRef, UpdatePolicy};
