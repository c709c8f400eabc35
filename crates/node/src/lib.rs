//! Stands in for a kubelet, a Deployment controller and the cluster's network, as far as packages need them.
//!
//! The package manager makes the same Deployments and Services as on any cluster. A [`Node`] runs one pod for each
//! such Deployment, in a container or as a local process, writes its status, and routes its Services' traffic to it.

mod api;
mod container;
mod environment;
mod files;
mod gateway;
mod host;
mod layout;
mod node;
mod pod;
mod port;
mod program;
mod routes;
mod shared;
mod sources;
mod status;
#[cfg(test)]
mod testing;
mod volumes;
mod workload;

pub use container::EngineChoice;
pub use layout::Layout;
pub use node::Node;
pub use shared::Settings;
