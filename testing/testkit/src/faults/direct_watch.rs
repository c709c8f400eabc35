//! The direct watch, which no fault touches. It also stands in for the controllers of Widgets and Jobs.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::admin::Admin;
use super::kinds::{Kind, revision};
use super::scenario::Scenarios;
use super::trace::Version;
use super::tree::size;
use super::watch_state::WatchState;
use crate::Object;
use crate::manifests::With;
use crate::object::{items, text};

const RECONNECT_PAUSE: Duration = Duration::from_millis(100);
/// How long a Widget or a Job takes, so that there is a time when it has not caught up.
const WORK: Duration = Duration::from_millis(150);
/// One of an even size takes this long. By then the engine has fallen asleep, and only the watch can wake it.
const LONG_WORK: Duration = Duration::from_secs(3);
const LONG_AGO: &str = "2026-01-01T00:00:00Z";

/// Shows the scenarios every version of a kind's objects, for ever.
pub(super) async fn follow(kind: &'static Kind, admin: Admin, scenarios: Arc<Scenarios>) {
    Follower { kind, admin, scenarios, state: WatchState::default() }.run().await;
}

struct Follower {
    kind: &'static Kind,
    admin: Admin,
    scenarios: Arc<Scenarios>,
    state: WatchState,
}

impl Follower {
    /// A watch goes on where the last ended. Only a restart of the server, or a new CRD, leaves a gap.
    async fn run(mut self) {
        let path = self.kind.everywhere();
        let mut must_list = true;
        loop {
            if must_list {
                must_list = !self.list().await;
            }
            if !must_list && let Some(mut watch) = self.admin.0.watch_since(&path, self.state.reached).await {
                while let Some((event, object)) = watch.next().await {
                    let version = self.state.on_event(&event, object);
                    self.record(version);
                }
                must_list = watch.has_failed;
            }
            sleep(RECONNECT_PAUSE).await;
        }
    }

    /// Returns whether the kind could be listed.
    async fn list(&mut self) -> bool {
        let Ok(list) = self.admin.read(&self.kind.everywhere()).await else { return false };
        // The items of a built-in kind's list do not state their type.
        let typed =
            |item: &Value| item.clone().with(json!({"apiVersion": self.kind.api_version, "kind": self.kind.name}));
        let listed = items(&list["items"]).iter().map(typed).collect();
        for version in self.state.on_list(listed, revision(&list)) {
            self.record(version);
        }
        for scenario in self.scenarios.all() {
            scenario.update(|state| state.saw_list(self.kind, self.state.reached));
        }
        true
    }

    fn record(&self, version: Version) {
        if !version.is_last
            && let Some(status) = finished(&version.object)
        {
            tokio::spawn(report(self.admin.clone(), version.object.clone(), status));
        }
        self.scenarios.record(version);
    }
}

/// The status that a Widget or a Job is still to get.
fn finished(object: &Value) -> Option<Value> {
    let holding = |(kind, reason): (&str, &str)| json!({"type": kind, "status": "True", "reason": reason, "lastTransitionTime": LONG_AGO});
    match text(&object["kind"]) {
        "Widget" if !object.holds("Ready") => {
            let conditions = [("Ready", "Available"), ("Synced", "ReconcileSuccess")].map(holding);
            Some(
                json!({"conditions": conditions.map(|it| it.with(json!({"observedGeneration": object.generation()})))}),
            )
        }
        "Job" if object.conditions().is_empty() => {
            let conditions = ["SuccessCriteriaMet", "Complete"].map(|kind| holding((kind, "CompletionsReached")));
            Some(json!({"startTime": LONG_AGO, "completionTime": LONG_AGO, "succeeded": 1, "conditions": conditions}))
        }
        _ => None,
    }
}

/// If the object has changed meanwhile, the watch brings the next try.
async fn report(admin: Admin, object: Arc<Value>, status: Value) {
    sleep(if size(&object).is_some_and(|size| size % 2 == 0) { LONG_WORK } else { WORK }).await;
    let guard = json!({"resourceVersion": object["metadata"]["resourceVersion"]});
    let _ = admin.merge(&object, "/status", &json!({"metadata": guard, "status": status})).await;
}
