//! Who else writes the fields of a composed resource.
//!
//! `managedFields` shows who holds a field now. A forced apply takes it over and leaves no trace of the loser, so a
//! fight can only be seen by watching the field change hands.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use plumb_api::names::manager;
use plumb_object::ObjectRef;
use plumb_object::json::{items, text};
use serde::Serialize;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::object_id::{id, id_of};
use crate::session::{Change, Content, Feeds};
use crate::timestamp::parse_time;
use crate::{Found, Node, Relation, Session, Tree};

const WATCHED_FOR: Duration = Duration::from_secs(2);
const MAX_WATCHED: usize = 16;
/// An object that was written this recently, and not merely created, may be fought over.
const RECENT: SignedDuration = SignedDuration::from_secs(10);
/// What stands for the field managers of Plumbline and Crossplane, whose names end in a long hash.
const COMPOSER: &str = "its composite";
/// Controllers fill in references under these names, and write the status under others.
const BOOKKEEPERS: [&str; 2] = [manager::CROSSPLANE, "managed.crossplane.io/api-simple-reference-resolver"];

/// Fields that more than one party writes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Contest {
    pub(crate) resource: ObjectRef,
    pub(crate) fields: BTreeSet<String>,
    /// The field managers.
    pub(crate) writers: BTreeSet<String>,
    /// Whether the fields were seen to change hands.
    pub(crate) is_fight: bool,
}

/// What one field manager holds, outside the status.
struct Holding {
    writer: String,
    fields: BTreeSet<String>,
    at: Option<Timestamp>,
}

/// The contests that show on a node and its children, without watching.
pub(super) fn near(tree: &Tree, index: usize) -> impl Iterator<Item = Contest> {
    let node = &tree.nodes()[index];
    [node].into_iter().chain(tree.below(node)).filter_map(Node::object).filter_map(recorded)
}

/// Others count if they share a field with the composite, or wrote after it and are not the object's own controller.
fn recorded(object: &Value) -> Option<Contest> {
    let holdings = holdings(object);
    let composer = holdings.iter().find(|holding| holding.writer == COMPOSER)?;
    let is_controller = |writer: &str| {
        BOOKKEEPERS.contains(&writer)
            || entries(object).any(|it| it["manager"] == writer && it["subresource"] == "status")
    };
    let mut contest = Contest::on(object, false);
    for other in holdings.iter().filter(|other| other.writer != COMPOSER) {
        let has_overruled = other.at > composer.at && !is_controller(&other.writer);
        let is_contested =
            |field: &&String| composer.fields.contains(*field) || has_overruled && !field.starts_with("metadata.");
        for field in other.fields.iter().filter(is_contested) {
            contest.add(field, [COMPOSER, &other.writer]);
        }
    }
    Some(contest).filter(|contest| !contest.fields.is_empty())
}

/// Watches what has just been written, and reports the fields that change hands meanwhile.
pub(super) async fn observe(session: &Session, trees: &[Tree]) -> Vec<Contest> {
    let (catalog, now) = (session.catalog(), Timestamp::now());
    let nodes = trees.iter().flat_map(Tree::nodes).filter(|node| is_restless(node, now));
    let suspects: Vec<_> =
        nodes.filter_map(|node| Some((catalog.scope_of(&node.reference)?, node))).take(MAX_WATCHED).collect();
    let mut feeds = Feeds::new(session.clone(), Content::Whole);
    let mut versions: HashMap<String, Vec<Value>> = HashMap::new();
    for (scope, node) in suspects {
        feeds.add_one(scope, &node.reference.name);
        versions.insert(id(&node.reference), node.object().into_iter().cloned().collect());
    }
    let end = Instant::now() + WATCHED_FOR;
    while !versions.is_empty() && Instant::now() < end {
        let seen = match timeout_at(end, feeds.next()).await {
            Ok((_, Change::Began(objects))) => objects,
            Ok((_, Change::Put(object))) => vec![object],
            _ => Vec::new(),
        };
        seen.into_iter().for_each(|object| versions.entry(id_of(&object)).or_default().push(object));
    }
    let mut fights: Vec<Contest> = versions.values().filter_map(|versions| fight(versions)).collect();
    fights.sort_by_key(|fight| id(&fight.resource));
    fights
}

fn is_restless(node: &Node, now: Timestamp) -> bool {
    let Found::Live(object) = &node.found else { return false };
    let created = parse_time(text(&object["metadata"]["creationTimestamp"]));
    let written =
        entries(object).filter(|it| it["subresource"] != "status").filter_map(|it| parse_time(text(&it["time"]))).max();
    node.relation != Relation::Root && written > created && written.is_some_and(|at| now.duration_since(at) < RECENT)
}

/// A field is fought over when one writer loses it to another.
fn fight(versions: &[Value]) -> Option<Contest> {
    let mut contest = Contest::on(versions.first()?, true);
    let owners: Vec<_> = versions.iter().map(owners).collect();
    for (before, after) in owners.iter().zip(&owners[1..]) {
        for (field, (losers, winners)) in
            before.iter().filter_map(|(field, old)| Some((field, (old, after.get(field)?))))
        {
            if losers.is_disjoint(winners) {
                contest.add(field, losers.union(winners).map(String::as_str));
            }
        }
    }
    Some(contest).filter(|contest| !contest.fields.is_empty())
}

impl Contest {
    fn on(object: &Value, is_fight: bool) -> Self {
        Self { resource: ObjectRef::to(object), fields: BTreeSet::new(), writers: BTreeSet::new(), is_fight }
    }

    fn add<'a>(&mut self, field: &str, writers: impl IntoIterator<Item = &'a str>) {
        self.fields.insert(field.to_owned());
        self.writers.extend(writers.into_iter().map(str::to_owned));
    }
}

fn entries(object: &Value) -> impl Iterator<Item = &Value> {
    items(&object["metadata"]["managedFields"]).iter()
}

fn owners(object: &Value) -> BTreeMap<String, BTreeSet<String>> {
    let mut owners: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for Holding { writer, fields, .. } in holdings(object) {
        for field in fields {
            owners.entry(field).or_default().insert(writer.clone());
        }
    }
    owners
}

fn holdings(object: &Value) -> Vec<Holding> {
    let holding = |entry: &Value| {
        let (name, mut fields) = (text(&entry["manager"]), BTreeSet::new());
        collect_leaves("", &entry["fieldsV1"], &mut fields);
        let writer = if name.starts_with(manager::COMPOSED_PREFIX) { COMPOSER } else { name };
        Holding { writer: writer.to_owned(), fields, at: parse_time(text(&entry["time"])) }
    };
    entries(object).filter(|entry| entry["subresource"] != "status").map(holding).collect()
}

/// In a field set, `f:` starts a field's name, `.` is the node itself, and anything else picks an item of a list.
fn collect_leaves(path: &str, set: &Value, leaves: &mut BTreeSet<String>) {
    let members = set.as_object().into_iter().flatten();
    if members.clone().next().is_none() && !path.is_empty() {
        leaves.insert(path.trim_start_matches('.').to_owned());
    }
    for (member, below) in members {
        match member.split_once(':') {
            Some(("f", name)) => collect_leaves(&format!("{path}.{name}"), below, leaves),
            Some((_, item)) => collect_leaves(&format!("{path}[{}]", item.replace(['{', '}', '"'], "")), below, leaves),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const OURS: &str = "apiextensions.crossplane.io/composed/0a1b";

    /// Each entry is a manager, the second at which it wrote, and its one field of the spec or `status`.
    fn held(entries: &[(&str, u8, &str)]) -> Value {
        let entry = |&(manager, second, field): &(&str, u8, &str)| {
            json!({
                "manager": manager,
                "time": format!("2026-01-01T00:00:{second:02}Z"),
                "subresource": if field == "status" { "status" } else { "" },
                "fieldsV1": {"f:spec": {".": {}, format!("f:{field}"): {}}},
            })
        };
        json!({"metadata": {"managedFields": entries.iter().map(entry).collect::<Value>()}})
    }

    fn told(contest: Option<Contest>) -> String {
        contest.map(|it| format!("{:?} {:?}", it.fields, it.writers)).unwrap_or_default()
    }

    #[test]
    fn an_edit_by_hand_and_a_shared_field_count_but_late_initialisation_does_not() {
        let edited = held(&[(OURS, 1, "region"), ("kubectl-edit", 2, "size")]);
        assert_eq!(told(recorded(&edited)), r#"{"spec.size"} {"its composite", "kubectl-edit"}"#);
        assert!(told(recorded(&held(&[(OURS, 2, "size"), ("helm", 1, "size")]))).contains("helm"));
        assert_eq!(recorded(&held(&[(OURS, 1, "size"), ("provider", 2, "zone"), ("provider", 2, "status")])), None);
    }

    #[test]
    fn a_controller_that_fills_in_references_is_a_rival_only_for_the_composites_own_fields() {
        for controller in ["crossplane", "managed.crossplane.io/api-simple-reference-resolver"] {
            assert_eq!(recorded(&held(&[(OURS, 1, "size"), (controller, 2, "refs")])), None);
            assert!(told(recorded(&held(&[(OURS, 1, "size"), (controller, 2, "size")]))).contains(controller));
        }
    }

    #[test]
    fn a_fight_is_a_field_that_changes_hands() {
        let (ours, theirs) = (held(&[(OURS, 1, "size")]), held(&[("autoscaler", 2, "size")]));
        assert_eq!(
            told(fight(&[ours.clone(), theirs, ours.clone()])),
            r#"{"spec.size"} {"autoscaler", "its composite"}"#
        );
        assert_eq!(fight(&[ours, held(&[(OURS, 5, "size"), ("other", 6, "zone")])]), None);
    }
}
