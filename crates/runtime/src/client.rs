//! Talking to one API server.

mod api;
mod cluster;
mod error;
mod path;
mod transport;

pub use api::{Api, Propagation, segment};
pub(crate) use api::{Apply, guard};
pub use cluster::Cluster;
pub use error::ApiError;
pub use path::WatchLines;
