//! One controller's share in the watches. Reads hold it, so a watch stops only when nothing depends on it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use plumb_client::Api;

use super::{Reflector, Store};
use crate::metrics::ControllerMetrics;

/// How long an unused watch stays, in case a reconcile that failed early needs it again.
const LINGER: Duration = Duration::from_secs(30);

/// The kinds that one controller watches, and in which role.
pub(crate) struct Subscriptions {
    held: Mutex<HashMap<(usize, &'static str), Weak<Subscription>>>,
    metrics: Arc<ControllerMetrics>,
}

pub(crate) struct Subscription {
    pub(super) api: Api,
    reflector: Arc<Reflector>,
    role: &'static str,
    metrics: Arc<ControllerMetrics>,
}

impl Subscriptions {
    pub(crate) fn new(metrics: Arc<ControllerMetrics>) -> Self {
        Self { held: Mutex::default(), metrics }
    }

    pub(crate) fn subscribe(&self, api: &Api, role: &'static str) -> Arc<Subscription> {
        let mut held = self.held.lock();
        if let Some(subscription) = held.get(&(api.id(), role)).and_then(Weak::upgrade) {
            return subscription;
        }
        self.metrics.watch_started(role);
        let subscription = Arc::new(Subscription {
            api: api.clone(),
            reflector: Reflector::of(api),
            role,
            metrics: self.metrics.clone(),
        });
        held.retain(|_, other| other.strong_count() > 0);
        held.insert((api.id(), role), Arc::downgrade(&subscription));
        subscription
    }
}

impl Subscription {
    pub(crate) fn store(&self) -> &Arc<Store> {
        &self.reflector.store
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.metrics.watch_stopped(self.role);
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let reflector = self.reflector.clone();
        runtime.spawn(async move {
            // A watch that is broken has nothing worth keeping.
            if reflector.store.is_live() {
                tokio::time::sleep(LINGER).await;
            }
        });
    }
}
