//! Finds the root causes in trees, and groups those that are alike.

mod advice;
mod conflicts;
mod events;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use futures::future::join_all;
use jiff::Timestamp;
use plumb_api::names::annotation::EXTERNAL_NAME;
use plumb_object::ObjectRef;
use plumb_status::types::{READY, UP_TO_DATE};
use plumb_status::{Condition, ConditionStatus};
use serde::Serialize;

use self::advice::Advice;
pub(crate) use self::conflicts::FieldConflict;
use crate::event::Event;
use crate::object_id::id;
use crate::state::FAILED_CREATE;
use crate::state::pod::PodFault;
use crate::tree::listed_as_unready;
use crate::{Found, Health, Node, Relation, Session, State, Tree};

/// The reason of a cause that is a parent's disagreement with its children.
pub(crate) const CONTRADICTION: &str = "Contradiction";
/// Events are looked up for at most this many causes.
const MAX_EVENT_LOOKUPS: usize = 20;

/// One thing that is wrong, with all the resources that it is wrong with.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    /// How bad it is.
    pub health: Health,
    /// The reason that the first resource gives.
    pub reason: String,
    /// The message that the first resource gives.
    pub message: String,
    /// Since when, for the resource that has had it longest.
    pub since: Option<Timestamp>,
    /// Whether it keeps a root from being Ready.
    pub blocks: bool,
    /// The resources, of which there is at least one.
    pub resources: Vec<ObjectRef>,
    /// The message of each resource, in the order of `resources`. They are alike, but may differ in what matters.
    pub messages: Vec<String>,
    /// The path from a root to the first resource, with both ends.
    pub path: Vec<ObjectRef>,
    /// How many roots it lies under.
    pub roots: usize,
    /// The pipeline step that fails.
    pub step: Option<String>,
    pub(crate) events: Vec<Event>,
    pub(crate) advice: Advice,
    /// Each resource as the index of its tree and of its node.
    #[serde(skip)]
    pub(crate) node_indices: Vec<(usize, usize)>,
}

/// The causes in some trees, most important first.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Diagnosis {
    /// The causes.
    pub causes: Vec<Cause>,
    #[serde(rename = "contests")]
    pub(crate) conflicts: Vec<FieldConflict>,
}

impl Diagnosis {
    /// Diagnoses the trees without any request. Suggested commands lead to the session's cluster.
    pub fn of(trees: &[Tree], session: &Session) -> Self {
        Self::with_flags(trees, session.flags())
    }

    /// Diagnoses the trees, reads the events of their causes, and for two seconds watches recently updated objects,
    /// to see whether their fields change owners.
    pub async fn investigate(trees: &[Tree], session: &Session) -> Self {
        let mut diagnosis = Self::of(trees, session);
        let first_nodes =
            diagnosis.causes.iter().take(MAX_EVENT_LOOKUPS).filter_map(|cause| cause.node_indices.first());
        let lookups = first_nodes.map(|(tree, node)| events::warnings(session, &trees[*tree].nodes()[*node]));
        let (events, mut conflicts) = tokio::join!(join_all(lookups), conflicts::observe(session, trees));
        for (cause, events) in diagnosis.causes.iter_mut().zip(events) {
            cause.events = events::most_relevant(events, &cause.reason, &cause.message);
            if cause.step.is_none() {
                cause.step = cause.events.iter().find_map(|event| advice::step_in(&event.message));
            }
        }
        diagnosis.conflicts.retain(|recorded| conflicts.iter().all(|observed| observed.resource != recorded.resource));
        conflicts.append(&mut diagnosis.conflicts);
        Self { causes: diagnosis.causes, conflicts }
    }

    pub(crate) fn with_flags(trees: &[Tree], flags: &str) -> Self {
        let mut causes: Vec<Cause> = Vec::new();
        let mut slots = HashMap::new();
        for (number, tree) in trees.iter().enumerate() {
            for (index, state) in root_causes(tree) {
                let node = &tree.nodes()[index];
                let key = (blocks(tree, index), grouping_key(node, &state));
                let slot = *slots.entry(key).or_insert(causes.len());
                if slot == causes.len() {
                    causes.push(Cause::new(tree, index, &state, flags));
                }
                causes[slot].include((number, index), node, state);
            }
        }
        causes.sort_by_key(|cause| Reverse((cause.blocks, cause.health, cause.resources.len())));

        let mut conflicts = Vec::new();
        let mut seen = BTreeSet::new();
        for (tree, node) in causes.iter().filter_map(|cause| cause.node_indices.first()) {
            for conflict in conflicts::near(&trees[*tree], *node) {
                if seen.insert(id(&conflict.resource)) {
                    conflicts.push(conflict);
                }
            }
        }
        Self { causes, conflicts }
    }
}

impl Cause {
    fn new(tree: &Tree, index: usize, state: &State, flags: &str) -> Self {
        let mut path: Vec<_> = tree.path_to_root(index).map(|index| tree.nodes()[index].reference.clone()).collect();
        path.reverse();
        Self {
            health: state.health,
            reason: state.reason.clone(),
            message: state.message.clone(),
            since: None,
            blocks: blocks(tree, index),
            resources: Vec::new(),
            messages: Vec::new(),
            path,
            roots: 0,
            step: advice::step_in(&state.message),
            events: Vec::new(),
            advice: Advice::on(tree, index, state, flags),
            node_indices: Vec::new(),
        }
    }

    fn include(&mut self, place: (usize, usize), node: &Node, state: State) {
        let (tree, _) = place;
        if self.node_indices.last().is_none_or(|(last_tree, _)| *last_tree != tree) {
            self.roots += 1;
        }
        self.since = self.since.into_iter().chain(state.since).min();
        self.messages.push(state.message);
        self.resources.push(node.reference.clone());
        self.node_indices.push(place);
    }
}

/// Whether waiting for the root is in vain.
///
/// A root that keeps the status contract says so itself. For any other, a stalled resource below it counts, once all
/// above that have acted on their latest spec, which might have been the cure.
pub fn is_stalled(tree: &Tree) -> bool {
    let keeps_contract = tree.root().object().is_some_and(|root| Condition::of(root, UP_TO_DATE).is_some());
    let is_final = |index: usize| {
        tree.nodes()[index].state.health == Health::Stalled
            && blocks(tree, index)
            && tree.ancestors(index).all(|above| tree.nodes()[above].state.stale.is_none())
    };
    if keeps_contract { is_final(0) } else { (0..tree.nodes().len()).any(is_final) }
}

/// Whether a node keeps the root from being Ready. It does not if an ancestor is Ready regardless, or waits for
/// something else.
fn blocks(tree: &Tree, index: usize) -> bool {
    let mut steps = tree.path_to_root(index).zip(tree.ancestors(index));
    !tree.root().state.is_settled && steps.all(|(child, parent)| waits_for(&tree.nodes()[parent], &tree.nodes()[child]))
}

/// A parent that does not list what is unready may be waiting for any child.
fn waits_for(parent: &Node, child: &Node) -> bool {
    let condition = parent.object().and_then(|object| Condition::of(object, READY));
    let listed = condition.as_ref().and_then(|ready| listed_as_unready(&ready.message));
    !parent.state.is_settled
        && (child.state.ready != Some(ConditionStatus::True)
            || listed.zip(child.key()).is_none_or(|(keys, key)| keys.contains(&key))
            || lag_condition(parent).is_some_and(|lag| lag.message.contains(&child.message_prefix())))
}

/// The nodes whose problem is not inherited from a child, each with the state that shows it.
fn root_causes(tree: &Tree) -> Vec<(usize, State)> {
    let nodes = || tree.nodes().iter().enumerate();
    let mut found: Vec<_> =
        nodes().filter_map(|(index, node)| Some((index, own_problem(tree, index, node)?))).collect();
    // When resources wait for each other, every problem looks inherited.
    if found.is_empty() && tree.root().state.is_unhealthy() {
        let deepest = nodes().rfind(|(_, node)| node.state.is_unhealthy() && node.object().is_some());
        if let Some((index, node)) = deepest {
            found.push((index, node.state.clone()));
        }
    }
    found
}

fn own_problem(tree: &Tree, index: usize, node: &Node) -> Option<State> {
    let state = &node.state;
    if node.problem().is_some() {
        return Some(state.clone());
    }
    match node.found {
        Found::Repeated(_) | Found::Cycle(_) | Found::Unobserved => return None,
        Found::Forbidden(_) | Found::Failed(_) => return blocks(tree, index).then(|| state.clone()),
        _ => {}
    }
    if !state.is_unhealthy() || is_expected(tree, node) {
        return None;
    }
    if let Some(contradiction) = &node.contradiction
        && contradiction.is_parent_unready
        && state.may_be_inherited
    {
        let pending = State::new(Health::Pending, CONTRADICTION, format!("it {}", contradiction.message));
        return Some(State { since: contradiction.since, ..pending });
    }
    // A pod that merely waits does not explain an error, and no pod explains why others are refused.
    let explains = |pod: &Node| pod.state.health >= Health::Failing || state.health == Health::Pending;
    if state.reason != FAILED_CREATE && tree.below(node).any(|child| child.relation == Relation::Pod && explains(child))
    {
        return None;
    }
    let repeats = |child: &Node| !child.state.message.is_empty() && state.message.contains(&child.state.message);
    let mut unhealthy = tree.below(node).filter(|child| child.state.is_unhealthy() && !is_expected(tree, child));
    if unhealthy.any(|child| state.may_be_inherited || repeats(child)) {
        return unexplained_unready(tree, node);
    }
    Some(detailed_state(node))
}

/// The node's state, listing as unready only the children that look healthy. The others are causes themselves.
fn unexplained_unready(tree: &Tree, node: &Node) -> Option<State> {
    let mut keys = listed_as_unready(&node.state.message)?;
    keys.retain(|key| tree.below(node).any(|child| child.key() == Some(key) && !child.state.is_unhealthy()));
    let message = format!("Unready resources: {}", keys.join(", "));
    (!keys.is_empty()).then(|| State { health: Health::Pending, message, ..node.state.clone() })
}

/// Whether the parent already accounts for it: it failed before creating the child, is going, or says what lags.
fn is_expected(tree: &Tree, node: &Node) -> bool {
    let Some(parent) = node.parent.map(|parent| &tree.nodes()[parent]) else { return false };
    let has_own_failure = parent.state.health > Health::Pending && !parent.state.may_be_inherited;
    match (&node.found, node.relation) {
        _ if node.requirement.is_some() => false,
        (Found::Missing, Relation::ConnectionSecret) => true,
        (Found::Missing, _) => {
            has_own_failure || parent.state.health == Health::Deleting || lag_condition(parent).is_some()
        }
        (_, Relation::PackagePart) => {
            // A revision stands beside the dependencies that it complains of.
            let is_unmet = |sibling: &Node| sibling.requirement.is_some() && sibling.state.is_unhealthy();
            node.object().is_some_and(|revision| revision["spec"]["desiredState"] == "Inactive")
                || node.state.message.to_lowercase().contains("dependenc") && tree.below(parent).any(is_unmet)
        }
        _ => false,
    }
}

fn lag_condition(node: &Node) -> Option<Condition> {
    Condition::of(node.object()?, UP_TO_DATE).filter(Condition::is_false)
}

/// Prefers the message of `UpToDate` to that of `Ready`, which names what is not ready and does not say why.
fn detailed_state(node: &Node) -> State {
    let ready = node.object().and_then(|object| Condition::of(object, READY));
    let is_from_ready = ready.is_some_and(|ready| ready.message == node.state.message);
    match lag_condition(node)
        .filter(|condition| is_from_ready && node.state.may_be_inherited && !condition.message.is_empty())
    {
        Some(condition) => State { message: condition.message, ..node.state.clone() },
        None => node.state.clone(),
    }
}

/// A key that is equal for two states that differ only in names, request IDs, times and addresses.
fn grouping_key(node: &Node, state: &State) -> (Health, String) {
    if node.problem().is_some() {
        return (state.health, state.message.clone());
    }
    // The kubelet's words differ between an attempt to pull and the pause before the next.
    if let Some(PodFault::Pull(image)) = &state.pod_fault {
        return (state.health, image.clone());
    }
    let ObjectRef { r#type, namespace, name } = &node.reference;
    let own = [Some(name.as_str()), namespace.as_deref(), node.key(), node.annotation(EXTERNAL_NAME)];
    let is_variable = |word: &str| {
        own.contains(&Some(word))
            || word.len() > 4
                && (word.contains(name.as_str()) && name.len() > 4 || word.contains(|c: char| c.is_ascii_digit()))
    };
    let words = state
        .message
        .split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c))
        .map(|word| word.trim_end_matches('.'));
    let words: Vec<&str> = words.map(|word| if is_variable(word) { "*" } else { word }).collect();
    // Where the message says little, only resources of one kind are grouped.
    let kind = if state.health == Health::Failing && !state.message.is_empty() { "" } else { &r#type.kind };
    let step = advice::step_in(&state.message).unwrap_or_default();
    (state.health, format!("{kind} {step} {} {}", state.reason, words.join(" ")))
}

#[cfg(test)]
mod tests;
