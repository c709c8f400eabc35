//! What becomes of children that are to go, whether they are pruned or their composite is deleted.

use std::collections::{BTreeSet, HashMap};
use std::ops::Deref;

use plumb_api::names::annotation::PRUNE;
use plumb_object::ObjectExt;
use plumb_status::types::{SYNCED, UP_TO_DATE};
use plumb_status::{Condition, Lag, Severity, reasons};
use serde_json::Value;

use crate::child::order;
use crate::message::listed;
use crate::{Existing, Prune};

/// A child that is to go, and how far it is.
#[derive(Clone, Debug)]
pub struct PruneCandidate {
    /// The child.
    pub child: Existing,
    /// What happens to it next.
    pub action: PruneAction,
    /// Its prune policy, from its annotation or else the defaults.
    pub policy: Prune,
}

/// What happens next to a child that is to go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PruneAction {
    /// It is deleted.
    Delete,
    /// It stays, and stops being a child.
    Release,
    /// Nothing, until a person decides.
    Held,
    /// Nothing, until a person decides, because deleting it has this risk.
    Protected(String),
    /// Nothing, until these new keys, which may be its replacement, are Ready.
    AwaitsReplacement(Vec<String>),
    /// Its deletion is under way.
    Deleting,
    /// Nothing, until these keys, which depend on it, have gone.
    After(Vec<String>),
    /// Nothing, because the annotations on the live objects form this cycle.
    Cycle(String),
}

impl PruneAction {
    /// Whether it waits for a person to approve the deletion.
    pub(crate) fn is_held(&self) -> bool {
        matches!(self, Self::Held | Self::Protected(_))
    }

    /// Whether it waits for the new child with this key.
    pub(crate) fn awaits(&self, key: &str) -> bool {
        matches!(self, Self::AwaitsReplacement(keys) if keys.iter().any(|awaited| awaited == key))
    }
}

impl Deref for PruneCandidate {
    type Target = Existing;

    fn deref(&self) -> &Existing {
        &self.child
    }
}

/// Why children are going.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RemovalTrigger {
    /// The pipeline no longer returns them.
    Prune,
    /// Their composite is being deleted.
    Teardown,
}

/// Gives each child its next action. A child goes only once none of the others depends on it.
pub(crate) fn assign_actions(
    children: &[&Existing],
    trigger: RemovalTrigger,
    policy: impl Fn(&Existing) -> Prune,
) -> Vec<PruneCandidate> {
    // In a teardown a Usage outlasts its user, so whatever waited for the Usage might wait for ever.
    let outlasts_user = |child: &Existing| child.is_usage() && child.object["spec"]["by"].is_object();
    let ordering = children.iter().filter(|child| trigger == RemovalTrigger::Prune || !outlasts_user(child));
    let graph = order::graph(ordering.map(|child| (child.label(), &*child.object)));
    let mut dependents: HashMap<&str, Vec<String>> = HashMap::new();
    for (key, dependencies) in &graph {
        for dependency in dependencies {
            dependents.entry(dependency).or_default().push((*key).to_owned());
        }
    }
    let cycle = order::cycle(&graph).unwrap_or_default();
    let keys_in_cycle = BTreeSet::from_iter(&cycle);
    let cycle_message = order::describe(&cycle);
    let action = |child: &Existing| match (policy(child), dependents.get(child.label())) {
        (Prune::Hold, _) if !child.is_deleting() => PruneAction::Held,
        _ if keys_in_cycle.contains(&child.label()) => PruneAction::Cycle(cycle_message.clone()),
        (_, Some(dependents)) => PruneAction::After(dependents.clone()),
        _ if child.is_deleting() => PruneAction::Deleting,
        (Prune::Orphan, _) => PruneAction::Release,
        _ => PruneAction::Delete,
    };
    children
        .iter()
        .map(|child| PruneCandidate { action: action(child), policy: policy(child), child: (*child).clone() })
        .collect()
}

impl PruneCandidate {
    /// Why it is still there.
    pub(crate) fn lag(&self) -> Lag {
        let stalled = |cause| Lag { severity: Severity::Stalled, cause };

        match &self.action {
            PruneAction::Delete => Lag::pending("is being deleted"),
            PruneAction::Release => Lag::pending("is being released"),
            PruneAction::Deleting => deletion_lag(&self.object),
            PruneAction::After(keys) => {
                Lag::pending(format!("goes after what depends on it: {}", listed(keys.iter().map(String::as_str))))
            }
            PruneAction::Cycle(cycle) => stalled(format!("{cycle}. Remove the annotation from one of them")),
            PruneAction::Held => {
                let typo = Prune::fault(&self.object).map(|fault| format!(" ({fault})")).unwrap_or_default();
                stalled(format!(
                    "is no longer returned by the pipeline, and is held{typo}. \
                     Set its annotation {PRUNE} to delete or orphan, or return it again: \
                     {}",
                    self.reference.kubectl_annotate().set(PRUNE, Prune::Delete.as_str())
                ))
            }
            PruneAction::Protected(risk) => stalled(format!(
                "is no longer returned by the pipeline, and is held, because {risk}. To keep it: \
                 {}. To delete it: kubectl delete {}",
                self.reference.kubectl_annotate().set(PRUNE, Prune::Orphan.as_str()),
                self.reference.for_kubectl()
            )),
            PruneAction::AwaitsReplacement(_) => Lag::pending("waits for its replacement"),
        }
    }
}

/// Why an object that is being deleted is still there. Its own conditions lead to the deepest cause. Without any, its
/// finalizers say whom it waits for.
pub(crate) fn deletion_lag(object: &Value) -> Lag {
    let false_condition = |r#type| Condition::of(object, r#type).filter(Condition::is_false);
    if let Some(error) = false_condition(SYNCED) {
        return Lag { severity: Severity::Failing, cause: format!("is being deleted: {}", error.explanation()) };
    }
    Lag::pending(match false_condition(UP_TO_DATE).filter(|waiting| waiting.reason == reasons::DELETING) {
        Some(waiting) => format!("is being deleted: {}", waiting.explanation()),
        None if object.finalizers().next().is_none() => "is being deleted".to_owned(),
        None => format!("is being deleted, and has the finalizers {}", listed(object.finalizers())),
    })
}
