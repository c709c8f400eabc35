//! Who else writes the fields of a composed resource.
//!
//! `managedFields` shows who holds a field now. A forced apply takes it over and leaves no trace of the loser, so a
//! running conflict can only be seen by watching the field change owners.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use plumb_api::names::manager;
use plumb_object::json::text;
use plumb_object::resolved::{RESOLVED_EARLIER, RESOLVER};
use plumb_object::{ObjectExt, ObjectRef};
use serde::Serialize;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::object_id::{id, id_of};
use crate::session::{Change, Content, Feeds};
use crate::timestamp::{last_spec_write, parse_time};
use crate::{Found, Node, Relation, Session, Tree};

const WATCHED_FOR: Duration = Duration::from_secs(2);
const MAX_WATCHED: usize = 16;
/// An object that was written this recently, and not merely created, may be fought over.
const RECENT: SignedDuration = SignedDuration::from_secs(10);
/// What stands for the field managers of Plumbline and Crossplane, whose names end in a long hash.
const COMPOSER: &str = "its composite";
/// Controllers fill in references under these names, and write the status under others.
const REFERENCE_RESOLVERS: [&str; 3] = [manager::CROSSPLANE, RESOLVER, RESOLVED_EARLIER];

/// Fields that more than one party writes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FieldConflict {
    pub(crate) resource: ObjectRef,
    pub(crate) fields: BTreeSet<String>,
    /// The field managers.
    pub(crate) writers: BTreeSet<String>,
    /// Whether the fields were seen to change owners.
    #[serde(rename = "isFight")]
    pub(crate) is_flapping: bool,
}

/// What one field manager holds, outside the status.
struct OwnedFields {
    writer: String,
    fields: BTreeSet<String>,
    at: Option<Timestamp>,
}

/// The conflicts that show on a node and its children, without watching.
pub(super) fn near(tree: &Tree, index: usize) -> impl Iterator<Item = FieldConflict> {
    let node = &tree.nodes()[index];
    [node].into_iter().chain(tree.below(node)).filter_map(Node::object).filter_map(recorded)
}

/// The conflict that `managedFields` shows.
///
/// Other managers count if they share a field with the composite, or wrote after it and are not the object's
/// own controller.
fn recorded(object: &Value) -> Option<FieldConflict> {
    let owned_fields = owned_fields(object);
    let composer = owned_fields.iter().find(|owned| owned.writer == COMPOSER)?;
    let is_controller = |writer: &str| {
        REFERENCE_RESOLVERS.contains(&writer)
            || object.managed_fields().iter().any(|entry| entry["manager"] == writer && is_status(entry))
    };
    let mut conflict = FieldConflict::on(object, false);
    for other in owned_fields.iter().filter(|other| other.writer != COMPOSER) {
        let wrote_later = other.at > composer.at && !is_controller(&other.writer);
        let is_conflicting =
            |field: &&String| composer.fields.contains(*field) || wrote_later && !field.starts_with("metadata.");
        for field in other.fields.iter().filter(is_conflicting) {
            conflict.add(field, [COMPOSER, &other.writer]);
        }
    }
    (!conflict.fields.is_empty()).then_some(conflict)
}

/// Watches what has just been written, and reports the fields that change hands meanwhile.
pub(super) async fn observe(session: &Session, trees: &[Tree]) -> Vec<FieldConflict> {
    let catalog = session.catalog();
    let now = Timestamp::now();
    let nodes = trees.iter().flat_map(Tree::nodes).filter(|node| was_recently_updated(node, now));
    let watched: Vec<_> =
        nodes.filter_map(|node| Some((catalog.scope_of(&node.reference)?, node))).take(MAX_WATCHED).collect();
    let mut feeds = Feeds::new(session.clone(), Content::Whole);
    let mut versions: HashMap<String, Vec<Value>> = HashMap::new();
    for (scope, node) in watched {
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
        for object in seen {
            versions.entry(id_of(&object)).or_default().push(object);
        }
    }
    let mut conflicts: Vec<FieldConflict> =
        versions.values().filter_map(|versions| ownership_changes(versions)).collect();
    conflicts.sort_by_key(|conflict| id(&conflict.resource));
    conflicts
}

fn was_recently_updated(node: &Node, now: Timestamp) -> bool {
    let Found::Live(object) = &node.found else { return false };
    let created = object.creation_timestamp().and_then(parse_time);
    let written = last_spec_write(object);
    node.relation != Relation::Root && written > created && written.is_some_and(|at| now.duration_since(at) < RECENT)
}

/// The fields that one writer loses to another in successive versions of an object.
fn ownership_changes(versions: &[Value]) -> Option<FieldConflict> {
    let mut conflict = FieldConflict::on(versions.first()?, true);
    let owners: Vec<_> = versions.iter().map(owners).collect();
    for (before, after) in owners.iter().zip(&owners[1..]) {
        for (field, losers) in before {
            if let Some(winners) = after.get(field)
                && losers.is_disjoint(winners)
            {
                conflict.add(field, losers.union(winners).map(String::as_str));
            }
        }
    }
    (!conflict.fields.is_empty()).then_some(conflict)
}

impl FieldConflict {
    fn on(object: &Value, is_flapping: bool) -> Self {
        Self { resource: ObjectRef::to(object), fields: BTreeSet::new(), writers: BTreeSet::new(), is_flapping }
    }

    fn add<'a>(&mut self, field: &str, writers: impl IntoIterator<Item = &'a str>) {
        self.fields.insert(field.to_owned());
        self.writers.extend(writers.into_iter().map(str::to_owned));
    }
}

fn is_status(entry: &Value) -> bool {
    entry["subresource"] == "status"
}

fn owners(object: &Value) -> BTreeMap<String, BTreeSet<String>> {
    let mut owners: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for OwnedFields { writer, fields, .. } in owned_fields(object) {
        for field in fields {
            owners.entry(field).or_default().insert(writer.clone());
        }
    }
    owners
}

fn owned_fields(object: &Value) -> Vec<OwnedFields> {
    let mut owned_fields = Vec::new();
    for entry in object.managed_fields().iter().filter(|entry| !is_status(entry)) {
        let name = text(&entry["manager"]);
        let writer = if name.starts_with(manager::COMPOSED_PREFIX) { COMPOSER } else { name };
        let mut fields = BTreeSet::new();
        collect_leaves("", &entry["fieldsV1"], &mut fields);
        owned_fields.push(OwnedFields { writer: writer.to_owned(), fields, at: parse_time(text(&entry["time"])) });
    }
    owned_fields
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
    fn managed_by(entries: &[(&str, u8, &str)]) -> Value {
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

    fn describe(conflict: Option<FieldConflict>) -> String {
        conflict.map(|conflict| format!("{:?} {:?}", conflict.fields, conflict.writers)).unwrap_or_default()
    }

    #[test]
    fn an_edit_by_hand_and_a_shared_field_count_but_late_initialisation_does_not() {
        let edited = managed_by(&[(OURS, 1, "region"), ("kubectl-edit", 2, "size")]);
        assert_eq!(describe(recorded(&edited)), r#"{"spec.size"} {"its composite", "kubectl-edit"}"#);
        assert!(describe(recorded(&managed_by(&[(OURS, 2, "size"), ("helm", 1, "size")]))).contains("helm"));
        assert_eq!(
            recorded(&managed_by(&[(OURS, 1, "size"), ("provider", 2, "zone"), ("provider", 2, "status")])),
            None
        );
    }

    #[test]
    fn a_controller_that_fills_in_references_conflicts_only_for_the_composites_own_fields() {
        for controller in ["crossplane", "managed.crossplane.io/api-simple-reference-resolver"] {
            assert_eq!(recorded(&managed_by(&[(OURS, 1, "size"), (controller, 2, "refs")])), None);
            assert!(
                describe(recorded(&managed_by(&[(OURS, 1, "size"), (controller, 2, "size")]))).contains(controller)
            );
        }
    }

    #[test]
    fn a_field_that_changes_owners_is_flapping() {
        let (ours, theirs) = (managed_by(&[(OURS, 1, "size")]), managed_by(&[("autoscaler", 2, "size")]));
        assert_eq!(
            describe(ownership_changes(&[ours.clone(), theirs, ours.clone()])),
            r#"{"spec.size"} {"autoscaler", "its composite"}"#
        );
        assert_eq!(ownership_changes(&[ours, managed_by(&[(OURS, 5, "size"), ("other", 6, "zone")])]), None);
    }
}
