//! Shows the composites turning Ready, or why they do not.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use plumb_api::wording::{count, printable};
use plumb_client::{Api, ApiError, Cluster, ListParams, Object, Watch, WatchEvent};
use plumb_object::ObjectExt;
use plumb_status::Condition;
use plumb_status::types::{READY, RECONCILING, SYNCED, UP_TO_DATE};
use serde_json::Value;

use super::apply::Applied;
use super::catalog::Resource;
use crate::output::print_line;

/// How many waiting composites a terminal shows at once.
const VISIBLE: usize = 10;
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
const UNSEEN: &str = "waiting for the controller";

/// The composites and Objects of the user's files.
pub(super) struct ReadinessTracker {
    rows: Vec<Row>,
    /// Their kinds.
    kinds: Vec<Resource>,
    /// What to call one of them.
    noun: &'static str,
}

struct Row {
    uid: String,
    /// A watch may start with an older version, whose verdict is not about the files.
    applied_generation: Option<i64>,
    title: String,
    /// Why it is not Ready, or `None` once it is.
    unready_reason: Option<String>,
}

impl Row {
    fn line(&self) -> String {
        printable(&format!("  {}: {}", self.title, self.unready_reason.as_deref().unwrap_or("Ready")))
    }
}

impl ReadinessTracker {
    pub(super) fn new(composites: Vec<Applied>) -> Self {
        let noun = if composites.iter().all(|applied| applied.resource.is_composite) { "composite" } else { "object" };
        let mut tracker = Self { rows: Vec::new(), kinds: Vec::new(), noun };
        for Applied { resource, object } in composites {
            let name = match object.namespace() {
                Some(namespace) => format!("{namespace}/{}", object.name()),
                None => object.name().to_owned(),
            };
            if !tracker.kinds.contains(&resource) {
                tracker.kinds.push(resource.clone());
            }
            // Files may hold one object twice.
            tracker.rows.retain(|row| row.uid != object.uid());
            tracker.rows.push(Row {
                uid: object.uid().to_owned(),
                applied_generation: object.generation(),
                title: format!("{} {name}", resource.type_ref.kind),
                unready_reason: Some(UNSEEN.to_owned()),
            });
        }
        tracker
    }

    /// Reports changes until all are Ready. A terminal shows the waiting ones in place; elsewhere each change is a line.
    pub(super) async fn follow(&mut self, cluster: &Cluster) {
        if self.rows.is_empty() {
            return;
        }
        let mut versions = stream::select_all(self.kinds.iter().map(|kind| versions(kind.api(cluster))));
        let spinner = spinner();
        let mut reported_errors = BTreeSet::new();
        while self.waiting().next().is_some() {
            spinner.set_message(self.summary());
            match versions.next().await {
                Some(Ok(object)) => {
                    if let Ok(object) = object.content()
                        && let Some(row) = self.update(&object)
                        && (row.unready_reason.is_none() || spinner.is_hidden())
                    {
                        spinner.suspend(|| print_line(row.line()));
                    }
                }
                Some(Err(error)) => {
                    let line = format!("Cannot watch the composites, and will retry: {error}");
                    if reported_errors.insert(line.clone()) {
                        spinner.suspend(|| print_line(line));
                    }
                }
                None => return,
            }
        }
        spinner.finish_and_clear();
        print_line(format!("All Ready: {}.", count(self.rows.len(), self.noun)));
    }

    /// A line for each that is not Ready.
    pub(super) fn pending(&self) -> String {
        self.waiting().map(Row::line).collect::<Vec<_>>().join("\n")
    }

    fn waiting(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.unready_reason.is_some())
    }

    fn summary(&self) -> String {
        let heading = format!("Waiting for {} of {}", self.waiting().count(), count(self.rows.len(), self.noun));
        [heading].into_iter().chain(self.waiting().take(VISIBLE).map(Row::line)).collect::<Vec<_>>().join("\n")
    }

    /// The object's row, if this version changes it.
    fn update(&mut self, object: &Value) -> Option<&Row> {
        let row = self.rows.iter_mut().find(|row| row.uid == object.uid())?;
        let unready_reason = unready_reason(object);
        if object.generation() < row.applied_generation || unready_reason == row.unready_reason {
            return None;
        }
        row.unready_reason = unready_reason;
        Some(row)
    }
}

/// Why a composite is not Ready for its current spec.
fn unready_reason(object: &Value) -> Option<String> {
    if object.is_deleting() {
        return Some("it is being deleted".to_owned());
    }
    let generation = object.generation();
    let current = |kind| Condition::of(object, kind).filter(|condition| condition.observed_generation == generation);
    let is_true = |kind| current(kind).is_some_and(|condition| condition.is_true());
    if is_true(READY) && is_true(SYNCED) && !is_true(RECONCILING) {
        return None;
    }
    let failing = [SYNCED, UP_TO_DATE, READY].into_iter().filter_map(current).find(Condition::is_false);
    Some(failing.or_else(|| current(RECONCILING)).as_ref().map_or(UNSEEN, Condition::explanation).to_owned())
}

type Versions = BoxStream<'static, Result<Arc<Object>, ApiError>>;

/// Every version of every object of a kind, without end. After a broken watch it begins again with what exists.
fn versions(api: Api) -> Versions {
    let pauses = stream::iter([Duration::ZERO]).chain(stream::repeat(RECONNECT_PAUSE));
    let attempts = pauses.then(move |pause| {
        let api = api.clone();
        async move {
            tokio::time::sleep(pause).await;
            list_and_watch(api).await.unwrap_or_else(|error| stream::iter([Err(error)]).boxed())
        }
    });
    attempts.flatten().boxed()
}

async fn list_and_watch(api: Api) -> Result<Versions, ApiError> {
    let all = ListParams::default();
    let (listed, version) = api.snapshot(&all).await?;
    let changes = stream::try_unfold(api.watch(&all, &version, None).await?, next_version);
    Ok(stream::iter(listed).map(Ok).chain(changes).boxed())
}

async fn next_version(mut watch: Watch) -> Result<Option<(Arc<Object>, Watch)>, ApiError> {
    while let Some(event) = watch.next().await? {
        if let WatchEvent::Changed(object) | WatchEvent::Deleted(object) = event {
            return Ok(Some((object, watch)));
        }
    }
    Ok(None)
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
    fn unready_reason_given(conditions: &[(&str, &str, i64)]) -> Option<String> {
        let condition =
            |&(kind, status, at)| json!({"type": kind, "status": status, "message": kind, "observedGeneration": at});
        let conditions: Value = conditions.iter().map(condition).collect();
        unready_reason(&json!({"metadata": {"generation": 2}, "status": {"conditions": conditions}}))
    }

    #[test]
    fn only_a_verdict_on_the_current_spec_is_ready() {
        assert_eq!(unready_reason_given(&[(READY, "True", 2), (SYNCED, "True", 2)]), None);
        assert_eq!(unready_reason_given(&[(READY, "True", 1), (SYNCED, "True", 1)]).unwrap(), UNSEEN);
        assert_eq!(
            unready_reason_given(&[(READY, "True", 2), (SYNCED, "True", 2), (RECONCILING, "True", 2)]).unwrap(),
            RECONCILING
        );
    }

    #[test]
    fn the_most_telling_message_is_shown() {
        let unready = [(READY, "False", 2), (UP_TO_DATE, "False", 2), (SYNCED, "False", 2)];
        assert_eq!(unready_reason_given(&unready).unwrap(), SYNCED);
        assert_eq!(unready_reason_given(&unready[..2]).unwrap(), UP_TO_DATE);
    }
}
