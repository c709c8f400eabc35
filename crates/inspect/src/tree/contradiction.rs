//! Finds where what a parent says does not fit what its children say.

use jiff::Timestamp;
use plumb_api::names::annotation::READY_WHEN;
use plumb_api::wording::some_of;
use plumb_status::types::READY;
use plumb_status::{Condition, ConditionStatus};
use plumb_terminal::short_name;
use serde::Serialize;

use super::{Node, Relation, Tree};
use crate::Health;
use crate::timestamp::parse_time;

/// A parent's `Ready` that cannot be current together with its children's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Contradiction {
    /// The rest of a sentence that starts with the parent's name.
    pub(crate) message: String,
    /// When the later of the two conditions last changed.
    pub(crate) since: Option<Timestamp>,
    /// Whether the parent is the one that claims to be worse off.
    #[serde(skip)]
    pub(crate) is_parent_unready: bool,
}

impl Contradiction {
    pub(super) fn at(tree: &Tree, parent: &Node) -> Option<Self> {
        let ready = Condition::of(parent.object()?, READY)?;
        // An older status is marked as stale, and a child with a readiness query of its own is not judged by `Ready`.
        if parent.state.stale.is_some() || parent.state.health == Health::Deleting {
            return None;
        }
        let is_member =
            |child: &&Node| matches!(child.relation, Relation::Composite | Relation::Composed | Relation::Target);
        let members = tree.below(parent).filter(is_member).filter(|child| child.annotation(READY_WHEN).is_none());
        let (conflicting, message) = match (ready.is_true(), listed_as_unready(&ready.message)) {
            (true, _) => against_ready(members.collect()),
            (false, Some(keys)) => against_list(members.collect(), &keys),
            (false, None) => against_waiting(members.collect()),
        };
        let times =
            conflicting.iter().filter_map(|child| child.state.since).chain(parse_time(&ready.last_transition_time));
        (!conflicting.is_empty()).then(|| Self { message, since: times.max(), is_parent_unready: !ready.is_true() })
    }
}

/// The keys in `Unready resources: a, b, and c` or `Unready resources: a, b, c, and 4 more`.
pub(crate) fn listed_as_unready(message: &str) -> Option<Vec<&str>> {
    let list = message.strip_prefix("Unready resources: ")?;
    Some(list.split(", ").map(|key| key.strip_prefix("and ").unwrap_or(key)).collect())
}

fn is_ready(child: &Node) -> bool {
    child.state.ready == Some(ConditionStatus::True) && child.state.is_settled
}

fn against_list<'a>(mut children: Vec<&'a Node>, keys: &[&str]) -> (Vec<&'a Node>, String) {
    children.retain(|child| is_ready(child) && child.key().is_some_and(|key| keys.contains(&key)));
    children.sort_by_key(|child| child.key());
    let verb = match children.len() {
        1 => "it is",
        2 => "both are",
        _ => "all are",
    };
    let keys = some_of(children.iter().filter_map(|child| child.key()));
    (children, format!("lists {keys} as unready, but {verb} Ready"))
}

fn against_waiting(mut children: Vec<&Node>) -> (Vec<&Node>, String) {
    children.retain(|child| child.relation == Relation::Composite && is_ready(child));
    (children, "is not Ready, but its composite is".to_owned())
}

fn against_ready(mut children: Vec<&Node>) -> (Vec<&Node>, String) {
    children.retain(|child| child.state.health == Health::Missing || child.state.ready == Some(ConditionStatus::False));
    let names = some_of(children.iter().map(|child| short_name(&child.reference)));
    let message = format!("says that it is Ready, but {names} {} not", if children.len() == 1 { "is" } else { "are" });
    (children, message)
}
