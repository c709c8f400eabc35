//! Kubernetes events about one object.

use std::cmp::Reverse;

use jiff::Timestamp;
use plumb_client::ApiError;
use plumb_object::json::text;
use plumb_object::{ObjectExt, TypeRef};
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
            text(&event["series"]["lastObservedTime"]),
            text(&event["lastTimestamp"]),
            text(&event["eventTime"]),
            event.creation_timestamp().unwrap_or_default(),
        ];
        Self {
            is_warning: event["type"] == "Warning",
            reason: text(&event["reason"]).to_owned(),
            message: text(&event["message"]).to_owned(),
            count: event["series"]["count"].as_u64().or(event["count"].as_u64()).unwrap_or(1),
            last: times.into_iter().find_map(parse_time),
        }
    }
}

/// The events about an object, latest first, with equal ones counted together.
pub(crate) async fn events_about(session: &Session, object: &Value) -> Result<Vec<Event>, ApiError> {
    let Some(kind) = session.catalog().get(&TypeRef::new("v1", "Event")).cloned() else { return Ok(Vec::new()) };

    let scope = Scope::new(kind, Some(object.namespace().unwrap_or("default")));
    let listed = session.list(&scope, &Filter::Fields(format!("involvedObject.uid={}", object.uid()))).await?;
    let mut events: Vec<Event> = listed.iter().map(Event::read).collect();
    events.sort_by(|a, b| (&a.reason, &a.message, b.last).cmp(&(&b.reason, &b.message, a.last)));
    let mut merged: Vec<Event> = Vec::new();
    for event in events {
        match merged.last_mut() {
            Some(latest) if latest.reason == event.reason && latest.message == event.message => {
                latest.count = latest.count.saturating_add(event.count);
            }
            _ => merged.push(event),
        }
    }
    merged.sort_by_key(|event| Reverse(event.last));
    Ok(merged)
}

/// The warnings about a node. They only add to a cause, so a failure to read them is ignored.
pub(super) async fn warnings(session: &Session, node: &Node) -> Vec<Event> {
    let Found::Live(object) = &node.found else { return Vec::new() };
    events_about(session, object).await.unwrap_or_default().into_iter().filter(|event| event.is_warning).collect()
}

/// The latest few that say something other than the cause does.
pub(super) fn most_relevant(events: Vec<Event>, message: &str) -> Vec<Event> {
    events.into_iter().filter(|event| !message.contains(&event.message)).take(SHOWN).collect()
}
