//! Kubernetes events about one object.

use std::cmp::Reverse;

use jiff::Timestamp;
use plumb_object::TypeRef;
use plumb_object::json::text;
use plumb_runtime::ApiError;
use serde::Serialize;
use serde_json::Value;

use crate::session::{Filter, Scope};
use crate::timestamp::parse_time;
use crate::{Found, Node, Session};

/// How many warnings a cause shows.
const SHOWN: usize = 3;

/// One thing that happened, however often.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Event {
    pub(crate) is_warning: bool,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) count: u64,
    pub(crate) last: Option<Timestamp>,
}

impl Event {
    /// Events that were written through `events.k8s.io` keep their times and counts in other fields.
    fn read(event: &Value) -> Self {
        let times = [
            &event["series"]["lastObservedTime"],
            &event["lastTimestamp"],
            &event["eventTime"],
            &event["metadata"]["creationTimestamp"],
        ];
        Self {
            is_warning: event["type"] == "Warning",
            reason: text(&event["reason"]).to_owned(),
            message: text(&event["message"]).to_owned(),
            count: event["series"]["count"].as_u64().or(event["count"].as_u64()).unwrap_or(1),
            last: times.into_iter().find_map(|moment| parse_time(text(moment))),
        }
    }
}

/// Latest first, with equal ones counted together.
pub(crate) async fn events_about(session: &Session, object: &Value) -> Result<Vec<Event>, ApiError> {
    let Some(kind) = session.catalog().get(&TypeRef::new("v1", "Event")).cloned() else { return Ok(Vec::new()) };
    let metadata = &object["metadata"];
    let scope = Scope::new(kind, Some(metadata["namespace"].as_str().unwrap_or("default")));
    let listed =
        session.list(&scope, &Filter::Fields(format!("involvedObject.uid={}", text(&metadata["uid"])))).await?;
    let mut events: Vec<Event> = listed.iter().map(Event::read).collect();
    events.sort_by(|a, b| (&a.reason, &a.message, b.last).cmp(&(&b.reason, &b.message, a.last)));
    events.dedup_by(|earlier, latest| {
        let is_same = (&earlier.reason, &earlier.message) == (&latest.reason, &latest.message);
        latest.count = latest.count.saturating_add(if is_same { earlier.count } else { 0 });
        is_same
    });
    events.sort_by_key(|event| Reverse(event.last));
    Ok(events)
}

/// Events only add to a cause, so it does without them if they cannot be read.
pub(super) async fn warnings(session: &Session, node: &Node) -> Vec<Event> {
    let Found::Live(object) = &node.found else { return Vec::new() };
    events_about(session, object).await.unwrap_or_default().into_iter().filter(|event| event.is_warning).collect()
}

/// The latest few that say something other than the cause does.
pub(super) fn most_telling(events: Vec<Event>, message: &str) -> Vec<Event> {
    events.into_iter().filter(|event| !message.contains(&event.message)).take(SHOWN).collect()
}
