//! Everything that a cluster test needs: a real API server, the real `plumb run`, functions served over real gRPC, a
//! proxy that injects faults, and the checker that holds every status write to the contract.
//!
//! A test starts from a [`World`]. All calls block, and panic when something is wrong.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a panic is how a test fails")]

mod audit;
pub mod aws;
mod browser;
mod call;
pub mod chart;
mod checker;
mod client;
mod collector;
mod engine;
mod failure;
pub mod faults;
mod following;
mod foreign;
mod function;
mod gate;
mod kubelet;
pub mod manifests;
pub mod node;
mod object;
mod other;
mod pinned;
mod proxy;
mod registry;
mod scratch;
mod server;
pub mod stored;
mod test_env;
mod tool;
mod upjet;
mod wait;
mod world;

pub use audit::Write;
pub use browser::Browser;
pub use call::Call;
pub use client::{Client, Refusal};
pub use collector::{Collector, Span};
pub use engine::{Engine, Replica};
pub use failure::explain_failure;
pub use following::Following;
pub use foreign::Foreign;
pub use function::{Protocol, TestFunction};
pub use gate::Gate;
pub use kubelet::Kubelet;
pub use object::Object;
pub use other::OtherCluster;
pub use pinned::pinned;
pub use proxy::{Effect, Fault, Proxy, Requests};
pub use registry::{PackageImage, Pushed, Registry, SigningKey};
pub use scratch::Scratch;
pub use test_env::{FUNCTION_SERVICE, binaries};
pub use tonic::Code;
pub use tool::tool;
pub use upjet::{Upjet, UpjetClient};
pub use wait::{consistently, eventually, until};
pub use world::World;

use std::sync::LazyLock;

/// Runs the servers and watches of the whole test process.
static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    tokio::runtime::Runtime::new().unwrap()
});

/// Runs a future to its end, for the few tests that call asynchronous code themselves.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}
