//! Shows the composites turning Ready, or why they do not.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use kube::api::{WatchEvent, WatchParams};
use kube::core::Request;
use plumb_api::wording::{count, printable};
use plumb_status::Condition;
use plumb_status::types::{READY, RECONCILING, SYNCED, UP_TO_DATE};
use serde_json::Value;

use super::apply::Applied;
use crate::screen::say;

/// How many waiting composites a terminal shows at once.
const VISIBLE: usize = 10;
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
const UNSEEN: &str = "waiting for the controller";

/// The composites and Objects of the user's files.
pub(super) struct Board {
    rows: Vec<Row>,
    /// The paths of their kinds.
    collections: BTreeSet<String>,
    /// What to call one of them.
    noun: &'static str,
}

struct Row {
    uid: Value,
    /// A watch may start with an older version, whose verdict is not about the files.
    applied_generation: Option<i64>,
    title: String,
    /// Nothing once it is Ready.
    obstacle: Option<String>,
}

impl Row {
    fn line(&self) -> String {
        printable(&format!("  {}: {}", self.title, self.obstacle.as_deref().unwrap_or("Ready")))
    }
}

impl Board {
    pub(super) fn new(composites: Vec<Applied>) -> Self {
        let noun = if composites.iter().all(|it| it.resource.is_composite) { "composite" } else { "object" };
        let mut board = Self { rows: Vec::new(), collections: BTreeSet::new(), noun };
        for Applied { resource, object } in composites {
            let metadata = &object["metadata"];
            let place: Vec<_> = ["namespace", "name"].iter().filter_map(|field| metadata[field].as_str()).collect();
            board.collections.insert(resource.path(None));
            // Files may hold one object twice.
            board.rows.retain(|row| row.uid != metadata["uid"]);
            board.rows.push(Row {
                uid: metadata["uid"].clone(),
                applied_generation: metadata["generation"].as_i64(),
                title: format!("{} {}", resource.type_ref.kind, place.join("/")),
                obstacle: Some(UNSEEN.to_owned()),
            });
        }
        board
    }

    /// Reports changes until all are Ready. A terminal shows the waiting ones in place; elsewhere each change is a line.
    pub(super) async fn follow(&mut self, client: &kube::Client) {
        if self.rows.is_empty() {
            return;
        }
        let mut versions =
            stream::select_all(self.collections.iter().map(|path| versions(client.clone(), path.clone())));
        let (spinner, mut complaints) = (spinner(), BTreeSet::new());
        while self.waiting().next().is_some() {
            spinner.set_message(self.summary());
            let news = match versions.next().await {
                Some(Ok(object)) => {
                    self.update(&object).filter(|row| row.obstacle.is_none() || spinner.is_hidden()).map(Row::line)
                }
                Some(Err(error)) => Some(format!("Cannot watch the composites, and will retry: {error}"))
                    .filter(|complaint| complaints.insert(complaint.clone())),
                None => return,
            };
            if let Some(line) = news {
                spinner.suspend(|| say(line));
            }
        }
        spinner.finish_and_clear();
        say(format!("All Ready: {}.", count(self.rows.len(), self.noun)));
    }

    /// A line for each that is not Ready.
    pub(super) fn pending(&self) -> String {
        self.waiting().map(Row::line).collect::<Vec<_>>().join("\n")
    }

    fn waiting(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.obstacle.is_some())
    }

    fn summary(&self) -> String {
        let heading = format!("Waiting for {} of {}", self.waiting().count(), count(self.rows.len(), self.noun));
        [heading].into_iter().chain(self.waiting().take(VISIBLE).map(Row::line)).collect::<Vec<_>>().join("\n")
    }

    /// The object's row, if this version changes it.
    fn update(&mut self, object: &Value) -> Option<&Row> {
        let row = self.rows.iter_mut().find(|row| row.uid == object["metadata"]["uid"])?;
        let obstacle = obstacle(object);
        if object["metadata"]["generation"].as_i64() < row.applied_generation || obstacle == row.obstacle {
            return None;
        }
        row.obstacle = obstacle;
        Some(row)
    }
}

/// Why a composite is not Ready for its current spec.
fn obstacle(object: &Value) -> Option<String> {
    if !object["metadata"]["deletionTimestamp"].is_null() {
        return Some("it is being deleted".to_owned());
    }
    let generation = object["metadata"]["generation"].as_i64();
    let current = |kind| Condition::of(object, kind).filter(|condition| condition.observed_generation == generation);
    let holds = |kind| current(kind).is_some_and(|condition| condition.is_true());
    if holds(READY) && holds(SYNCED) && !holds(RECONCILING) {
        return None;
    }
    let failing = [SYNCED, UP_TO_DATE, READY].into_iter().filter_map(current).find(Condition::is_false);
    Some(failing.or_else(|| current(RECONCILING)).as_ref().map_or(UNSEEN, Condition::explanation).to_owned())
}

/// Every version of every object under `path`, without end. Each new watch begins with what exists.
fn versions(client: kube::Client, path: String) -> BoxStream<'static, kube::Result<Value>> {
    let watch = move |pause| {
        // With bookmarks, the API server takes this for a streaming list, which an old etcd cannot serve.
        let request = Request::new(&path).watch(&WatchParams::default().disable_bookmarks(), "0");
        let client = client.clone();
        let open = async move {
            tokio::time::sleep(pause).await;
            client.request_events::<Value>(request.map_err(kube::Error::BuildRequest)?).await
        };
        stream::once(open).flat_map(|opened| match opened {
            Ok(events) => events.boxed(),
            Err(error) => stream::iter([Err(error)]).boxed(),
        })
    };
    let object = |event| match event? {
        WatchEvent::Added(object) | WatchEvent::Modified(object) | WatchEvent::Deleted(object) => Ok(object),
        WatchEvent::Bookmark(_) => Ok(Value::Null),
        WatchEvent::Error(status) => Err(kube::Error::Api(status)),
    };
    let pauses = stream::iter([Duration::ZERO]).chain(stream::repeat(RECONNECT_PAUSE));
    pauses.flat_map(watch).map(object).boxed()
}

fn spinner() -> ProgressBar {
    let spinner = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout());
    spinner.set_style(ProgressStyle::default_spinner());
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner.with_finish(ProgressFinish::AndClear)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A composite at generation 2, whose conditions' messages are their types.
    fn obstacle_given(conditions: &[(&str, &str, i64)]) -> Option<String> {
        let condition =
            |&(kind, status, at)| json!({"type": kind, "status": status, "message": kind, "observedGeneration": at});
        let conditions: Value = conditions.iter().map(condition).collect();
        obstacle(&json!({"metadata": {"generation": 2}, "status": {"conditions": conditions}}))
    }

    #[test]
    fn only_a_verdict_on_the_current_spec_is_ready() {
        assert_eq!(obstacle_given(&[(READY, "True", 2), (SYNCED, "True", 2)]), None);
        assert_eq!(obstacle_given(&[(READY, "True", 1), (SYNCED, "True", 1)]).unwrap(), UNSEEN);
        assert_eq!(
            obstacle_given(&[(READY, "True", 2), (SYNCED, "True", 2), (RECONCILING, "True", 2)]).unwrap(),
            RECONCILING
        );
    }

    #[test]
    fn the_most_telling_message_is_shown() {
        let unready = [(READY, "False", 2), (UP_TO_DATE, "False", 2), (SYNCED, "False", 2)];
        assert_eq!(obstacle_given(&unready).unwrap(), SYNCED);
        assert_eq!(obstacle_given(&unready[..2]).unwrap(), UP_TO_DATE);
    }
}
