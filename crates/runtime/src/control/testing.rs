//! Controllers of a [`FakeServer`]'s things, for unit tests.

use std::sync::Arc;
use std::time::Duration;

use plumb_client::{Key, Object};
use prometheus_client::registry::Registry;

use super::shared::Shared;
use crate::testing::FakeServer;
use crate::{Metrics, Profile, Runtime, Settings};

pub(super) const MEMORY_BUDGET: usize = 64 << 20;

pub(super) fn runtime(server: &FakeServer) -> Runtime {
    let settings = Settings {
        sync_interval: Duration::from_secs(3600),
        min_poll_interval: Duration::ZERO,
        concurrency: 1,
        memory_budget: MEMORY_BUDGET,
        burst: 100.0,
        reconciles_per_second: 1.0,
        cluster_scoped_events: false,
    };
    Runtime::new(server.cluster.clone(), settings, Arc::new(Metrics::new(&mut Registry::default())))
}

pub(super) fn profile() -> Profile {
    Profile::new("things", "Thing", "ReconcileThing")
}

/// The state of a controller that runs no worker, and the thing `a` from its cache.
pub(super) async fn idle_controller(server: &FakeServer) -> (Arc<Shared>, Arc<Object>) {
    let shared = runtime(server).controller_state(profile(), server.api.clone());
    shared.store().synced().await;
    let object = shared.store().get(&Key::named("a")).unwrap();
    (Arc::new(shared), object)
}
