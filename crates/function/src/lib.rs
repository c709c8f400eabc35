//! The composition function protocol, its gRPC client and the pipeline that runs functions in turn.

mod document;
mod error;
mod footprint;
mod function;
pub mod pipeline;
pub mod protocol;
pub mod remote;

pub use document::{Document, Parts};
pub use error::CallError;
pub use function::Function;
