//! One lifecycle for external resources, which live outside the cluster.
//!
//! A [`Provider`] says what an object permits and connects to its [`External`] resource, which can be observed,
//! created, updated and deleted. [`Managed`] turns that into a reconciler: it decides what to do, saves the intent
//! before doing it, and reports under the status contract.

mod connection;
mod conventions;
mod create_attempt;
mod decision;
mod failure;
pub mod hidden;
mod lifecycle;
mod metrics;
mod observation;
mod policy;
mod provider;
mod report;
mod requests;
mod usage;

pub use connection::{ConnectionDetails, secret_entry};
pub use conventions::{Conventions, Creation, FINALIZER};
pub use create_attempt::LastCreate;
pub use failure::{ErrorClass, Failure, Stage};
pub use lifecycle::Managed;
pub use metrics::ManagedMetrics;
pub use observation::{Difference, Observation, Phase};
pub use policy::{DeletionPolicy, ManagementAction, Policy};
pub use provider::{Created, External, Intent, Provider};
pub use requests::{acknowledge, poll_interval};
pub use usage::{ConfigName, Usages};
