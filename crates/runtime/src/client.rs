//! Talking to one API server.

mod api;
mod apply;
mod cluster;
mod error;
mod path;
mod redact;
mod transport;

pub use api::{Api, Propagation, segment};
pub(crate) use api::{NO_OBJECTS_VERSION, guard};
pub(crate) use apply::Apply;
pub use cluster::Cluster;
pub use error::ApiError;
pub use path::WatchLines;
