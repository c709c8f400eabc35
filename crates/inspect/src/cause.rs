//! From trees to the few things that are really wrong in them.

mod advice;
mod events;
mod rivals;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use futures::future::join_all;
use jiff::Timestamp;
use plumb_api::names::annotation::EXTERNAL_NAME;
use plumb_object::ObjectRef;
use plumb_status::types::{READY, UP_TO_DATE};
use plumb_status::{Condition, Truth};
use serde::Serialize;

use self::advice::Advice;
pub(crate) use self::events::{Event, events_about};
pub(crate) use self::rivals::Contest;
use crate::object_id::id;
use crate::tree::listed_as_unready;
use crate::{Found, Health, Node, Relation, Session, Standing, Tree};

/// The reason of a cause that is a parent's disagreement with its children.
pub(crate) const CONTRADICTION: &str = "Contradiction";
/// Events are looked up for this many causes.
const MAX_RESEARCHED: usize = 20;

/// One thing that is wrong, with all the resources that it is wrong with.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cause {
    /// How bad it is.
    pub health: Health,
    /// The reason that the first resource gives.
    pub reason: String,
    /// Its message.
    pub message: String,
    /// Since when, for the resource that has had it longest.
    pub since: Option<Timestamp>,
    /// Whether it keeps a root from being Ready.
    pub blocks: bool,
    /// The resources, of which there is at least one.
    pub resources: Vec<ObjectRef>,
    /// The message of each, in the same order. They are alike, but may differ in what matters.
    pub messages: Vec<String>,
    /// The way from a root to the first of them, with both ends.
    pub path: Vec<ObjectRef>,
    /// How many roots it lies under.
    pub roots: usize,
    /// The pipeline step that fails.
    pub step: Option<String>,
    pub(crate) events: Vec<Event>,
    pub(crate) advice: Advice,
    /// Each resource as the index of its tree and of its node.
    #[serde(skip)]
    pub(crate) places: Vec<(usize, usize)>,
}

/// The causes in some trees, most important first.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Diagnosis {
    /// The causes.
    pub causes: Vec<Cause>,
    pub(crate) contests: Vec<Contest>,
}

impl Diagnosis {
    /// What the trees themselves tell. Suggested commands lead to the session's cluster.
    pub fn of(trees: &[Tree], session: &Session) -> Self {
        Self::with_flags(trees, session.flags())
    }

    /// Also reads events, and for two seconds watches what has just been written, to see who writes it.
    pub async fn researched(trees: &[Tree], session: &Session) -> Self {
        let mut diagnosis = Self::of(trees, session);
        let firsts = diagnosis.causes.iter().take(MAX_RESEARCHED).filter_map(|cause| cause.places.first());
        let lookups = firsts.map(|(tree, node)| events::warnings(session, &trees[*tree].nodes()[*node]));
        let (events, mut fights) = tokio::join!(join_all(lookups), rivals::observe(session, trees));
        for (cause, events) in diagnosis.causes.iter_mut().zip(events) {
            cause.events = events::most_telling(events, &cause.message);
            cause.step = cause.step.take().or_else(|| cause.events.iter().find_map(|it| advice::step_in(&it.message)));
        }
        diagnosis.contests.retain(|contest| fights.iter().all(|fight| fight.resource != contest.resource));
        fights.append(&mut diagnosis.contests);
        Self { contests: fights, ..diagnosis }
    }

    pub(crate) fn with_flags(trees: &[Tree], flags: &str) -> Self {
        let (mut causes, mut by_likeness) = (Vec::<Cause>::new(), HashMap::new());
        for (number, tree) in trees.iter().enumerate() {
            for (index, statement) in culprits(tree) {
                let node = &tree.nodes()[index];
                let blocks = blocks(tree, index);
                let slot = *by_likeness.entry((blocks, likeness(node, &statement))).or_insert_with(|| {
                    causes.push(Cause::new(tree, index, &statement, flags));
                    causes.len() - 1
                });
                causes[slot].include((number, index), node, statement);
            }
        }
        causes.sort_by_key(|cause| Reverse((cause.blocks, cause.health, cause.resources.len())));
        let contests = causes
            .iter()
            .filter_map(|it| it.places.first())
            .flat_map(|(tree, node)| rivals::near(&trees[*tree], *node));
        let mut named = BTreeSet::new();
        Self { contests: contests.filter(|contest| named.insert(id(&contest.resource))).collect(), causes }
    }
}

impl Cause {
    fn new(tree: &Tree, index: usize, statement: &Standing, flags: &str) -> Self {
        let mut path: Vec<_> =
            [index].into_iter().chain(tree.ancestors(index)).map(|it| tree.nodes()[it].reference.clone()).collect();
        path.reverse();
        Self {
            health: statement.health,
            reason: statement.reason.clone(),
            message: statement.message.clone(),
            since: None,
            blocks: blocks(tree, index),
            resources: Vec::new(),
            messages: Vec::new(),
            path,
            roots: 0,
            step: advice::step_in(&statement.message),
            events: Vec::new(),
            advice: Advice::on(tree, index, statement, flags),
            places: Vec::new(),
        }
    }

    fn include(&mut self, place: (usize, usize), node: &Node, statement: Standing) {
        self.roots += usize::from(self.places.last().is_none_or(|last| last.0 != place.0));
        self.since = self.since.into_iter().chain(statement.since).min();
        self.messages.push(statement.message);
        self.resources.push(node.reference.clone());
        self.places.push(place);
    }
}

/// Whether waiting for the root is in vain.
///
/// A root that keeps the status contract says so itself. For any other, a stalled resource below it counts, once all
/// above that have acted on their latest spec, which might have been the cure.
pub fn stall(tree: &Tree) -> bool {
    let keeps_contract = tree.root().object().is_some_and(|root| Condition::of(root, UP_TO_DATE).is_some());
    let is_final = |index: usize| {
        tree.nodes()[index].standing.health == Health::Stalled
            && blocks(tree, index)
            && tree.ancestors(index).all(|above| tree.nodes()[above].standing.stale.is_none())
    };
    (0..if keeps_contract { 1 } else { tree.nodes().len() }).any(is_final)
}

/// Trouble stops at the first resource above it that is Ready regardless, or waits for something else.
fn blocks(tree: &Tree, index: usize) -> bool {
    let mut steps = [index].into_iter().chain(tree.ancestors(index)).zip(tree.ancestors(index));
    !tree.root().standing.is_settled
        && steps.all(|(child, parent)| waits_for(&tree.nodes()[parent], &tree.nodes()[child]))
}

/// A parent that does not list what is unready may be waiting for any child.
fn waits_for(parent: &Node, child: &Node) -> bool {
    let said = parent.object().and_then(|object| Condition::of(object, READY));
    let listed = said.as_ref().and_then(|ready| listed_as_unready(&ready.message));
    !parent.standing.is_settled
        && (child.standing.ready != Some(Truth::True)
            || listed.zip(child.key()).is_none_or(|(keys, key)| keys.contains(&key))
            || up_to_date(parent).is_some_and(|lag| lag.message.contains(&child.message_prefix())))
}

/// The nodes whose trouble is their own, each with the statement that shows it.
fn culprits(tree: &Tree) -> Vec<(usize, Standing)> {
    let nodes = || tree.nodes().iter().enumerate();
    let mut found: Vec<_> =
        nodes().filter_map(|(index, node)| Some((index, own_trouble(tree, index, node)?))).collect();
    // Resources that wait for each other all look like echoes.
    if found.is_empty() && tree.root().standing.is_troubled() {
        let deepest = nodes().rfind(|(_, node)| node.standing.is_troubled() && node.object().is_some());
        found.extend(deepest.map(|(index, node)| (index, node.standing.clone())));
    }
    found
}

fn own_trouble(tree: &Tree, index: usize, node: &Node) -> Option<Standing> {
    let standing = &node.standing;
    match node.found {
        _ if node.flaw().is_some() => return Some(standing.clone()),
        Found::Repeated(_) | Found::Cycle(_) | Found::Unobserved => return None,
        Found::Forbidden(_) | Found::Failed(_) => return Some(standing.clone()).filter(|_| blocks(tree, index)),
        _ if !standing.is_troubled() || is_expected(tree, node) => return None,
        _ => {}
    }
    if let Some(contradiction) = node.contradiction.as_ref().filter(|it| it.understates && standing.may_be_echo) {
        let statement = Standing::new(Health::Pending, CONTRADICTION, format!("it {}", contradiction.message));
        return Some(Standing { since: contradiction.since, ..statement });
    }
    let repeats =
        |child: &Node| !child.standing.message.is_empty() && standing.message.contains(&child.standing.message);
    let mut troubled = tree.below(node).filter(|child| child.standing.is_troubled() && !is_expected(tree, child));
    if troubled.any(|child| standing.may_be_echo || repeats(child)) {
        return beyond_echo(tree, node);
    }
    Some(best_statement(node))
}

/// What is left of a list of unready resources without those that have trouble of their own to explain it.
fn beyond_echo(tree: &Tree, node: &Node) -> Option<Standing> {
    let mut keys = listed_as_unready(&node.standing.message)?;
    keys.retain(|key| tree.below(node).any(|child| child.key() == Some(key) && !child.standing.is_troubled()));
    let message = format!("Unready resources: {}", keys.join(", "));
    (!keys.is_empty()).then(|| Standing { health: Health::Pending, message, ..node.standing.clone() })
}

/// Whether the parent already accounts for it: it failed before creating the child, is going, or says what lags.
fn is_expected(tree: &Tree, node: &Node) -> bool {
    let Some(parent) = node.parent.map(|parent| &tree.nodes()[parent]) else { return false };
    let is_halted = parent.standing.health > Health::Pending && !parent.standing.may_be_echo;
    match (&node.found, node.relation) {
        _ if node.need.is_some() => false,
        (Found::Missing, Relation::ConnectionSecret) => true,
        (Found::Missing, _) => is_halted || parent.standing.health == Health::Deleting || up_to_date(parent).is_some(),
        (_, Relation::PackagePart) => {
            // A revision stands beside the dependencies that it complains of.
            let is_unmet = |it: &Node| it.need.is_some() && it.standing.is_troubled();
            node.object().is_some_and(|it| it["spec"]["desiredState"] == "Inactive")
                || node.standing.message.to_lowercase().contains("dependenc") && tree.below(parent).any(is_unmet)
        }
        _ => false,
    }
}

fn up_to_date(node: &Node) -> Option<Condition> {
    Condition::of(node.object()?, UP_TO_DATE).filter(Condition::is_false)
}

/// `Ready` names what is not ready, and `UpToDate` says why.
fn best_statement(node: &Node) -> Standing {
    let ready = node.object().and_then(|object| Condition::of(object, READY));
    let is_from_ready = ready.is_some_and(|ready| ready.message == node.standing.message);
    match up_to_date(node).filter(|said| is_from_ready && node.standing.may_be_echo && !said.message.is_empty()) {
        Some(said) => Standing { message: said.message, ..node.standing.clone() },
        None => node.standing.clone(),
    }
}

/// Equal for two statements that differ only in whom they are about: in names, request IDs, times and addresses.
fn likeness(node: &Node, statement: &Standing) -> (Health, String) {
    if node.flaw().is_some() {
        return (statement.health, statement.message.clone());
    }
    let ObjectRef { r#type, namespace, name } = &node.reference;
    let own = [Some(name.as_str()), namespace.as_deref(), node.key(), node.annotation(EXTERNAL_NAME)];
    let is_particular = |word: &str| {
        own.contains(&Some(word))
            || word.len() > 4
                && (word.contains(name.as_str()) && name.len() > 4 || word.contains(|c: char| c.is_ascii_digit()))
    };
    let words = statement
        .message
        .split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c))
        .map(|word| word.trim_end_matches('.'));
    let words: Vec<&str> = words.map(|word| if is_particular(word) { "*" } else { word }).collect();
    // Where the message says little, the kind is part of the story.
    let kind = if statement.health == Health::Failing && !statement.message.is_empty() { "" } else { &r#type.kind };
    let step = advice::step_in(&statement.message).unwrap_or_default();
    (statement.health, format!("{kind} {step} {} {}", statement.reason, words.join(" ")))
}

#[cfg(test)]
mod tests;
