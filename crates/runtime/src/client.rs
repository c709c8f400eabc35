//! Talking to one API server.

mod api;
mod cluster;
mod error;
mod transport;

pub use api::{Api, Propagation};
pub(crate) use api::{Apply, guard, segment};
pub use cluster::Cluster;
pub use error::ApiError;
