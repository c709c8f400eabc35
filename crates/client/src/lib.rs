//! The one Kubernetes client, for controllers and command-line tools alike.
//!
//! A [`Cluster`] is a connection to one API server. It discovers kinds and gives out an [`Api`] for each, which gets,
//! lists, watches and writes [`Object`]s. Every read goes to the server. A program that keeps a cache attaches it to the
//! `Api` as a [`Cache`], and so hears of every response.

mod api;
mod cache;
mod cluster;
mod connection;
mod depth;
mod discovery;
mod drift;
mod error;
pub mod fields;
mod gate;
mod http_client;
mod key;
mod object;
mod ownership;
mod path;
mod pool;
pub mod precondition;
mod redact;
mod selector;
pub mod semaphore;
mod stored;
mod transport;

pub use api::{Api, ListParams, Propagation, Watch, WatchEvent};
pub use cache::Cache;
pub use cluster::Cluster;
pub use connection::{Connection, KubeContext, kube_config};
pub use discovery::{Catalog, Resource};
pub use drift::drift;
pub use error::{ApiError, FieldError};
pub use gate::WriteGate;
pub use key::Key;
pub use object::{Compressor, Labels, ManagedFields, ManagedFieldsEntry, Object, ResourceVersion, Unreadable, digest};
pub use ownership::ended_conditions;
pub use selector::Selector;
pub use stored::{LOSS_POLL, Stored, loss_of};
pub use transport::RequestMetrics;
