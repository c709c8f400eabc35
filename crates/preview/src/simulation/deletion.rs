//! Follows each deletion to all that goes with it: what the engine's teardown deletes or releases, and what Kubernetes'
//! garbage collector then takes.

use std::collections::{HashSet, VecDeque};

use plumb_api::names::{annotation, finalizer};
use plumb_engine::{Composite, Existing, Prune, PruneAction, PruneCandidate, Rules, connection_secret_of};
use plumb_function::Document;
use plumb_object::{ObjectExt, ObjectRef};
use plumb_status::Condition;
use plumb_status::types::{SYNCED, UP_TO_DATE};
use serde_json::Value;

use super::Simulation;
use crate::Action;
use crate::platform::Role;

const BLOCKED: &str = "only once every other resource has been applied";
const REPLACED: &str = "only once its replacement is Ready";
const IGNORED: &str = "Crossplane runs this composite, and ignores plumbline.dev/prune";

/// An object that is deleted, released or held.
#[derive(Clone)]
pub(super) struct Departure {
    /// What has made it.
    pub(super) parent: ObjectRef,
    pub(super) child: Existing,
    pub(super) action: Action,
    /// What must happen first, if it does not go at once.
    pub(super) condition: Option<&'static str>,
    /// Why the action is not the one that its annotations ask for.
    pub(super) caveat: Option<&'static str>,
}

impl Departure {
    pub(super) fn new(parent: &ObjectRef, child: Existing, action: Action) -> Self {
        Self { parent: parent.clone(), child, action, condition: None, caveat: None }
    }
}

impl Simulation<'_> {
    /// To the children that have been pruned, adds those that are yet to be, and all that goes with either.
    pub(super) async fn complete_departures(&mut self) {
        let mut pending = VecDeque::from(std::mem::take(&mut self.departures));
        for outcome in self.outcomes.values() {
            for candidate in &outcome.prune_candidates {
                let Some(action) = eventual_action(candidate) else { continue };
                let condition = match candidate.action {
                    PruneAction::AwaitsReplacement(_) => Some(REPLACED),
                    _ => outcome.is_blocked.then_some(BLOCKED),
                };
                pending.push_back(Departure {
                    condition,
                    ..Departure::new(&outcome.reference, candidate.child.clone(), action)
                });
            }
        }

        let mut deleted = HashSet::new();
        while let Some(mut departure) = pending.pop_front() {
            let has_owner = departure.child.object.owners().next().is_some();
            let needs_plumbline =
                departure.action == Action::Hold || (departure.action == Action::Release && has_owner);
            if needs_plumbline && self.is_run_by_crossplane(&departure.parent).await {
                departure.action = Action::Delete;
                departure.caveat = Some(IGNORED);
            }
            if departure.action == Action::Delete && deleted.insert(departure.child.reference.unversioned()) {
                self.world.remove(&departure.child.reference);
                for dependent in self.dependents_of(&departure.child).await.into_iter().rev() {
                    pending.push_front(Departure { condition: departure.condition, ..dependent });
                }
            }
            self.departures.push(departure);
        }
    }

    /// Plumbline gives every composite an `UpToDate` condition.
    async fn is_run_by_crossplane(&self, composite: &ObjectRef) -> bool {
        let stored = self.world.stored(composite).await.ok().flatten().unwrap_or_default();
        Condition::of(&stored, SYNCED).is_some() && Condition::of(&stored, UP_TO_DATE).is_none()
    }

    /// What becomes of the things that an object has made, when it is deleted.
    async fn dependents_of(&self, deleted: &Existing) -> Vec<Departure> {
        let mut dependents = Vec::new();
        let mut made = Vec::from_iter(connection_secret_of(&deleted.object).as_ref().map(ObjectRef::from));
        if let Some(role) = self.context.platform.role_of(&deleted.reference.r#type) {
            dependents = self.tear_down(deleted, role).await;
            if let Role::Composite(xrd) = role {
                made.extend(Composite::new(deleted.object.clone(), &Rules::from(xrd)).recovered().references());
            }
        }
        for reference in made {
            let collected = match self.world.get(&reference).await {
                Ok(Some(found)) if is_collected_with(&found, &deleted.object) => Existing::new(found),
                Ok(_) => continue,
                // That it cannot be read does not spare it.
                Err(_) => Existing { reference, ..Existing::new(Document::default()) },
            };
            dependents.push(Departure::new(&deleted.reference, collected, Action::Delete));
        }
        dependents
    }

    /// Reconciles a composite or claim as it is once its deletion has begun and its turn has come.
    async fn tear_down(&self, deleted: &Existing, role: Role<'_>) -> Vec<Departure> {
        let mut object = deleted.object.clone();
        let others: Value = object.finalizers().filter(|name| *name != finalizer::DEPENDED_ON).collect();
        object.make_mut().set_metadata("finalizers", others);
        object.make_mut().set_metadata("deletionTimestamp", format!("{:.0}", jiff::Timestamp::now()));
        let mut departures = Vec::new();
        // Each round takes at least one child out of the world, so it ends.
        loop {
            let (_, _, log) = self.run_engine(object.clone(), role).await;
            if log.removed.is_empty() {
                return departures;
            }
            let removed = log.removed.into_iter();
            departures.extend(removed.map(|(child, action)| Departure::new(&deleted.reference, child, action)));
        }
    }
}

fn is_collected_with(dependent: &Value, owner: &Value) -> bool {
    !dependent.is_deleting() && dependent.owners().any(|known| known.uid == owner.uid())
}

/// What happens to a child in the end, unless that is under way already.
fn eventual_action(candidate: &PruneCandidate) -> Option<Action> {
    let is_orphan = candidate.object.annotation(annotation::PRUNE) == Some(Prune::Orphan.as_str());
    match candidate.action {
        _ if candidate.is_deleting() || candidate.has_expired => None,
        PruneAction::Deleting => None,
        PruneAction::Held | PruneAction::Protected(_) | PruneAction::Cycle(_) => Some(Action::Hold),
        PruneAction::Release => Some(Action::Release),
        PruneAction::After(_) if is_orphan => Some(Action::Release),
        PruneAction::Delete | PruneAction::After(_) | PruneAction::AwaitsReplacement(_) => Some(Action::Delete),
    }
}
