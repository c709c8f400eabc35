//! Follows each deletion to all that goes with it, and to all that goes with that.

use std::collections::{HashSet, VecDeque};

use plumb_engine::{Prune, PruneAction, PruneCandidate, destroys_on_deletion, is_managed};
use plumb_object::{ObjectExt, ObjectRef};
use plumb_provider_kubernetes::is_object;
use plumb_status::Condition;
use plumb_status::types::{SYNCED, UP_TO_DATE};
use serde_json::Value;

use super::Simulation;
use super::planned_removal::PlannedRemoval;
use super::reconcile::Outcome;
use super::usages::{Usages, may_be_refused};
use crate::Action;

const BLOCKED: &str = "only once every other resource has been applied";
const REPLACED: &str = "only once its replacement is Ready";
const IGNORED: &str = "Crossplane runs this composite, and ignores plumbline.dev/prune";

/// The removals that are yet to be followed.
struct Queue {
    pending: VecDeque<PlannedRemoval>,
    /// These come last, since the Usages that protect them may be deleted too.
    protected: Vec<PlannedRemoval>,
}

impl Queue {
    fn pop(&mut self, usages: &Usages) -> Option<PlannedRemoval> {
        while let Some(removal) = self.pending.pop_front() {
            if !may_be_refused(&removal) {
                return Some(removal);
            }
            self.protected.push(removal);
        }
        usages.decide_next(&mut self.protected)
    }
}

impl Simulation<'_> {
    /// To the children that have been pruned, adds those that are yet to be, the former targets of edited Objects, and
    /// all that goes with any of them.
    pub(super) async fn complete_removals(&mut self) {
        let mut pruned = std::mem::take(&mut self.removals);
        for outcome in self.outcomes.values() {
            pruned.extend(outcome.prune_candidates.iter().filter_map(|candidate| eventual_removal(outcome, candidate)));
        }
        self.correct_for_crossplane(&mut pruned).await;
        self.follow(pruned).await;

        let gone: HashSet<ObjectRef> = self.deleted().collect();
        let mut former_targets = Vec::new();
        for outcome in self.outcomes.values().filter(|outcome| !gone.contains(&outcome.reference.unversioned())) {
            for (key, child) in &outcome.children {
                if let (Some(stored), Ok(dry_run)) = (&child.apply.stored, &child.apply.dry_run)
                    && let Some(target) = self.removal_after_edit(stored, &dry_run.object).await
                {
                    former_targets
                        .push(PlannedRemoval { parent: Some((outcome.reference.clone(), key.clone())), ..target });
                }
            }
        }
        self.follow(former_targets).await;
    }

    /// Records some removals and, depth first, all that goes with them.
    pub(super) async fn follow(&mut self, removals: Vec<PlannedRemoval>) {
        if removals.is_empty() {
            return;
        }
        let mut usages = Usages::read(&self.view).await;
        let mut queue = Queue { pending: removals.into(), protected: Vec::new() };
        let mut deleted = HashSet::new();
        while let Some(mut removal) = queue.pop(&usages) {
            if removal.action == Action::Delete {
                if !deleted.insert(removal.identity()) {
                    continue;
                }
                self.cascade(&mut removal, &mut usages, &mut queue).await;
            }
            self.removals.push(removal);
        }
    }

    /// Takes a deleted object out of the view, and queues what goes with it.
    async fn cascade(&self, deleted: &mut PlannedRemoval, usages: &mut Usages, queue: &mut Queue) {
        let mut dependents = Vec::new();
        let mut replay = None;
        if deleted.deletes_locally() {
            self.view.remove(&deleted.reference);
            dependents = Box::pin(self.dependents_of(deleted)).await;
            dependents.extend(usages.note_deletion(&deleted.object));
            replay = usages.replay_after(&deleted.object, &self.view).await;
        }
        dependents.extend(self.targets_of(deleted).await);

        let mut conditions = deleted.conditions.clone();
        if self.waits_while_paused(deleted) {
            deleted.notes.push("it is paused, so its deletion waits until it is resumed".into());
            // A composite prunes in the foreground, and Kubernetes then takes a paused composite's children.
            if deleted.parent.is_none() || is_managed(&deleted.object) {
                conditions.push(format!("only once {} is resumed", deleted.reference));
            }
        }
        deleted.notes.extend(external_resource_note(&deleted.object).map(str::to_owned));

        for mut dependent in dependents.into_iter().rev() {
            dependent.conditions.extend(conditions.iter().cloned());
            queue.pending.push_front(dependent);
        }
        // It comes last, so that an object which is deleted anyway is shown for that reason.
        if let Some(mut replay) = replay {
            replay.conditions.extend(conditions);
            queue.pending.push_back(replay);
        }
    }

    /// The objects of this cluster that are deleted.
    pub(super) fn deleted(&self) -> impl Iterator<Item = ObjectRef> {
        self.removals.iter().filter(|removal| removal.deletes_locally()).map(|removal| removal.reference.unversioned())
    }

    /// Whether an object has a finalizer that its controller does not remove, because it is paused.
    fn waits_while_paused(&self, removal: &PlannedRemoval) -> bool {
        let object = &removal.object;
        let is_reconciled = self.context.definitions.role_of(&removal.reference.r#type).is_some() || is_managed(object);
        let has_no_policies = object["spec"]["managementPolicies"].as_array().is_some_and(Vec::is_empty);
        is_reconciled && (object.is_paused() || has_no_policies) && object.finalizers().next().is_some()
    }

    /// Crossplane deletes the children that Plumbline would hold or release.
    pub(super) async fn correct_for_crossplane(&self, children: &mut [PlannedRemoval]) {
        for child in children {
            let has_owner = child.object.owners().next().is_some();
            let needs_plumbline = child.action == Action::Hold || (child.action == Action::Release && has_owner);
            if needs_plumbline
                && let Some((parent, _)) = &child.parent
                && self.is_run_by_crossplane(parent).await
            {
                child.action = Action::Delete;
                child.notes = vec![IGNORED.into()];
            }
        }
    }

    /// Plumbline gives every composite an `UpToDate` condition.
    async fn is_run_by_crossplane(&self, composite: &ObjectRef) -> bool {
        let stored = self.view.stored(composite).await.ok().flatten().unwrap_or_default();
        Condition::of(&stored, SYNCED).is_some() && Condition::of(&stored, UP_TO_DATE).is_none()
    }
}

/// What deleting a managed resource does outside the cluster. An Object's targets are listed one by one instead.
fn external_resource_note(object: &Value) -> Option<&'static str> {
    if !is_managed(object) {
        None
    } else if is_object(&object.type_ref()) {
        (!destroys_on_deletion(object)).then_some("its target stays, because of its policies")
    } else if destroys_on_deletion(object) {
        Some("its external resource is deleted too")
    } else {
        Some("its external resource stays, because of its policies")
    }
}

/// What happens in the end to a child that is no longer wanted, unless that is under way already.
fn eventual_removal(outcome: &Outcome, candidate: &PruneCandidate) -> Option<PlannedRemoval> {
    if candidate.is_deleting() || candidate.has_expired {
        return None;
    }
    let action = match candidate.action {
        PruneAction::Deleting => return None,
        PruneAction::Held | PruneAction::Protected(_) | PruneAction::Cycle(_) => Action::Hold,
        PruneAction::Release => Action::Release,
        PruneAction::After(_) if candidate.policy == Prune::Orphan => Action::Release,
        PruneAction::Delete | PruneAction::After(_) | PruneAction::AwaitsReplacement(_) => Action::Delete,
    };
    let mut removal = PlannedRemoval::of_child(&outcome.reference, candidate.child.clone(), action);
    match &candidate.action {
        PruneAction::Held => {}
        PruneAction::Protected(why) | PruneAction::Cycle(why) => removal.notes.push(why.clone()),
        PruneAction::AwaitsReplacement(_) => removal.conditions.push(REPLACED.into()),
        _ if outcome.is_blocked => removal.conditions.push(BLOCKED.into()),
        PruneAction::After(keys) => removal.conditions.push(format!("only once these have gone: {}", keys.join(", "))),
        _ => {}
    }
    Some(removal)
}
