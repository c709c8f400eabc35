//! A real Kubernetes control plane on loopback: etcd, kube-apiserver and kube-controller-manager as child processes.
//!
//! `plumb up` and the tests both start clusters through this crate, so the tests run on what users get.

mod binaries;
mod cluster;
mod controllers;
mod disk;
mod download;
mod error;
mod folder;
mod pki;
mod port;
mod process;
mod user;

pub use binaries::{Binaries, ensure_pinned};
pub use cluster::{Cluster, Options, is_service_address};
pub use controllers::Controllers;
pub use disk::{check_not_full, check_room};
pub use download::Package;
pub use error::Error;
pub use folder::Folder;
pub use pki::{Authority, Credentials};
pub use port::free as free_port;
pub use process::Process;
pub use user::User;
