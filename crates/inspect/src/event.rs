//! Kubernetes events about one object.

use std::cmp::Reverse;

use jiff::Timestamp;
use plumb_client::ApiError;
use plumb_object::json::text;
use plumb_object::{ObjectExt, TypeRef};
use serde::Serialize;
use serde_json::Value;

use crate::Session;
use crate::session::{Filter, Scope};
use crate::timestamp::parse_time;

/// One thing that happened, however often.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Event {
    pub(crate) is_warning: bool,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) count: u64,
    pub(crate) last: Option<Timestamp>,
    /// The container that it is about, if its object is a pod.
    #[serde(skip)]
    pub(crate) container: Option<String>,
}

impl Event {
    /// Events that were written through `events.k8s.io` keep their times and counts in other fields.
    pub(crate) fn read(event: &Value) -> Self {
        let times = [
            text(&event["series"]["lastObservedTime"]),
            text(&event["lastTimestamp"]),
            text(&event["eventTime"]),
            event.creation_timestamp().unwrap_or_default(),
        ];
        // As in `spec.containers{app}`.
        let part = text(&event["involvedObject"]["fieldPath"]).strip_suffix('}').and_then(|path| path.split_once('{'));
        Self {
            is_warning: event["type"] == "Warning",
            reason: text(&event["reason"]).to_owned(),
            message: text(&event["message"]).to_owned(),
            count: event["series"]["count"].as_u64().or(event["count"].as_u64()).unwrap_or(1),
            last: times.into_iter().find_map(parse_time),
            container: part.map(|(_, container)| container.to_owned()),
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
