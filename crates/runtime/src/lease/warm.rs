//! A standby watches whatever its leader watches, so that it has nothing to list when it takes over.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use plumb_client::{Api, Cluster, ResourceVersion};
use plumb_object::TypeRef;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::cache::Reflector;

/// Keeps the Lease small. Further kinds are listed when they are needed.
const MAX_KINDS: usize = 500;
const PARALLEL: usize = 8;
/// How long a new leader waits for a watch to tell it of its predecessor's last writes.
const CATCH_UP: Duration = Duration::from_millis(500);
/// How long a new leader keeps the watches for controllers that have yet to ask for them.
const LINGER: Duration = Duration::from_secs(300);

/// The latest change that a leader knows of, by API version and kind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct WatchedKinds(BTreeMap<String, BTreeMap<String, Box<str>>>);

impl WatchedKinds {
    pub(crate) fn of(cluster: &Cluster) -> Self {
        let mut watches = Self::default();
        // A kind that has never had an object has no latest change, and is left out.
        let latest_change = |api: Api| Some((api.r#type().clone(), api.cache::<Reflector>()?.store.newest()?));
        let watched = cluster.known_apis().into_iter().filter_map(latest_change);
        for (TypeRef { api_version, kind }, version) in watched.take(MAX_KINDS) {
            watches.0.entry(api_version).or_default().insert(kind, version.0);
        }
        watches
    }

    fn types(&self) -> Vec<TypeRef> {
        let all = self.0.iter().flat_map(|(version, kinds)| kinds.keys().map(move |kind| TypeRef::new(version, kind)));
        all.take(MAX_KINDS).collect()
    }

    fn newest(&self, r#type: &TypeRef) -> Option<ResourceVersion> {
        self.0.get(&r#type.api_version)?.get(&r#type.kind).cloned().map(ResourceVersion)
    }
}

#[derive(Default)]
pub(crate) struct WarmCaches(HashMap<TypeRef, Arc<Reflector>>);

impl WarmCaches {
    /// Starts and stops watches to match the leader's.
    pub(crate) async fn follow(&mut self, cluster: &Cluster, leaders: &WatchedKinds) {
        self.0.retain(|r#type, _| leaders.newest(r#type).is_some());
        let mut missing = leaders.types();
        missing.retain(|r#type| !self.0.contains_key(r#type));
        let discover = |r#type| async move { cluster.api(&r#type).await };
        let mut discovered = futures::stream::iter(missing).map(discover).buffer_unordered(PARALLEL);
        while let Some(api) = discovered.next().await {
            if let Ok(api) = api {
                self.0.insert(api.r#type().clone(), Reflector::of(&api));
            }
        }
    }

    pub(crate) fn are_synced(&self) -> bool {
        self.0.values().all(|reflector| reflector.store.is_live())
    }

    /// Leaves the watches to the controllers. One that knows less than the last leader did would undo that leader's
    /// work, so it is dropped, and its kind is listed afresh.
    pub(crate) async fn hand_over(mut self, leaders: &WatchedKinds) {
        let lags = |r#type: &TypeRef, reflector: &Reflector| {
            leaders.newest(r#type).is_some_and(|newest| !reflector.store.has_reached(&newest))
        };
        let give_up = Instant::now() + CATCH_UP;
        while Instant::now() < give_up
            && self.0.iter().any(|(r#type, cache)| cache.store.is_live() && lags(r#type, cache))
        {
            sleep(Duration::from_millis(10)).await;
        }
        self.0.retain(|r#type, reflector| !lags(r#type, reflector));
        tokio::spawn(async move {
            sleep(LINGER).await;
            drop(self);
        });
    }
}
