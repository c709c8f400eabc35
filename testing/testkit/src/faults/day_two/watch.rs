//! The direct watch on a platform's own kinds, which change their versions, stop being served, and come and go.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::sleep;

use crate::faults::admin::Admin;
use crate::faults::kinds::revision;
use crate::faults::scenario::Scenarios;
use crate::faults::watch_state::WatchState;
use crate::manifests::plural;
use crate::object::items;

const RECONNECT_PAUSE: Duration = Duration::from_millis(500);

/// Puts every version of a kind's objects into the trace of its schedule, for ever.
pub(super) async fn follow(group: String, kind: &'static str, admin: Admin, scenarios: Arc<Scenarios>) {
    let mut follower = Follower { group, plural: plural(kind), admin, scenarios, state: WatchState::default() };
    loop {
        if let Some(path) = follower.list().await {
            follower.watch(&path).await;
        }
        sleep(RECONNECT_PAUSE).await;
    }
}

struct Follower {
    group: String,
    plural: String,
    admin: Admin,
    scenarios: Arc<Scenarios>,
    state: WatchState,
}

impl Follower {
    /// Returns the path at which the kind is served, if it is.
    async fn list(&mut self) -> Option<String> {
        for version in ["v2", "v1"] {
            let path = format!("/apis/{}/{version}/{}", self.group, self.plural);
            if let Ok(list) = self.admin.read(&path).await {
                self.record_list(items(&list["items"]).to_vec(), revision(&list));
                return Some(path);
            }
        }
        // The objects of a kind that is not served still exist, unless its CRD has gone.
        let crd = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}.{}", self.plural, self.group);
        if !self.state.is_empty() && self.admin.read(&crd).await.is_err() {
            self.record_list(Vec::new(), self.admin.revision().await.ok()?);
        }
        None
    }

    /// Resumes for as long as it can: a busy API server ends the watches that fall behind, and a list loses versions.
    async fn watch(&mut self, path: &str) {
        while let Some(mut watch) = self.admin.0.watch_since(path, self.state.reached).await {
            while let Some((event, object)) = watch.next().await {
                self.scenarios.record(self.state.on_event(&event, object));
            }
            if watch.has_failed {
                return;
            }
            sleep(RECONNECT_PAUSE).await;
        }
    }

    fn record_list(&mut self, listed: Vec<Value>, list_revision: u64) {
        for version in self.state.on_list(listed, list_revision) {
            self.scenarios.record(version);
        }
    }
}
