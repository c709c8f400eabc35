//! The warnings that are shown beside a cause.

use crate::event::{Event, events_about};
use crate::state::FAILED_CREATE;
use crate::{Found, Node, Session};

/// How many warnings a cause shows.
const SHOWN: usize = 3;

/// The warnings about a node. They only add to a cause, so a failure to read them is ignored.
pub(super) async fn warnings(session: &Session, node: &Node) -> Vec<Event> {
    let Found::Live(object) = &node.found else { return Vec::new() };
    events_about(session, object).await.unwrap_or_default().into_iter().filter(|event| event.is_warning).collect()
}

/// The latest few that say something other than the cause does.
pub(super) fn most_relevant(events: Vec<Event>, reason: &str, message: &str) -> Vec<Event> {
    // Each refusal names another pod, and is otherwise the same.
    let repeats = |event: &Event| message.contains(&event.message) || reason == FAILED_CREATE && event.reason == reason;
    events.into_iter().filter(|event| !repeats(event)).take(SHOWN).collect()
}
