//! The direct watch, which no fault touches. It also stands in for the controllers of Widgets and Jobs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::admin::Admin;
use super::kinds::{Kind, revision};
use super::lane::Lanes;
use super::trace::Version;
use super::tree::size;
use crate::Object;
use crate::manifests::With;
use crate::object::{items, text};

const RECONNECT_PAUSE: Duration = Duration::from_millis(100);
/// How long a Widget or a Job takes, so that there is a time when it has not caught up.
const WORK: Duration = Duration::from_millis(150);
/// One of an even size takes this long. By then the engine has fallen asleep, and only the watch can wake it.
const LONG_WORK: Duration = Duration::from_secs(3);
const LONG_AGO: &str = "2026-01-01T00:00:00Z";

/// Shows the lanes every version of a kind's objects, for ever.
pub(super) async fn follow(kind: &'static Kind, admin: Admin, lanes: Arc<Lanes>) {
    Follower { kind, admin, lanes, known: HashMap::new(), reached: 0 }.run().await;
}

struct Follower {
    kind: &'static Kind,
    admin: Admin,
    lanes: Arc<Lanes>,
    /// By UID.
    known: HashMap<String, Arc<Value>>,
    reached: u64,
}

impl Follower {
    /// A watch goes on where the last ended. Only a restart of the server, or a new CRD, leaves a gap.
    async fn run(mut self) {
        let mut must_list = true;
        loop {
            must_list = must_list && !self.list().await;
            if !must_list && let Some(mut watch) = self.admin.0.watch_since(&self.kind.everywhere(), self.reached).await
            {
                while let Some((event, object)) = watch.next().await {
                    self.reached = revision(&object);
                    self.saw(self.reached, Arc::new(object), event == "DELETED");
                }
                must_list = watch.has_failed;
            }
            sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn list(&mut self) -> bool {
        let Ok(list) = self.admin.read(&self.kind.everywhere()).await else { return false };
        let listed = items(&list["items"]);
        let gone: Vec<_> =
            self.known.values().filter(|it| listed.iter().all(|now| now.uid() != it.uid())).cloned().collect();
        gone.into_iter().for_each(|object| self.saw(self.reached, object, true));
        for object in listed {
            if self.known.get(object.uid()).is_none_or(|known| revision(known) < revision(object)) {
                let typed = object.clone().with(json!({"apiVersion": self.kind.api_version, "kind": self.kind.name}));
                self.saw(revision(object), Arc::new(typed), false);
            }
        }
        self.reached = revision(&list);
        self.lanes.all().iter().for_each(|lane| lane.update(|state| state.saw_list(self.kind, self.reached)));
        true
    }

    fn saw(&mut self, revision: u64, object: Arc<Value>, is_last: bool) {
        if is_last {
            self.known.remove(object.uid());
        } else {
            self.known.insert(object.uid().to_owned(), object.clone());
            if let Some(status) = finished(&object) {
                tokio::spawn(report(self.admin.clone(), object.clone(), status));
            }
        }
        if let Some(lane) = self.lanes.of(object.name(), &object) {
            lane.update(|state| state.saw(Version::new(revision, object, is_last)));
        }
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
