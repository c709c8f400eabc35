//! Follows each deletion to all that goes with it: what the engine's teardown deletes or releases, and what other
//! controllers and Kubernetes' garbage collector then take.

use std::collections::{HashSet, VecDeque};

use plumb_api::names::finalizer;
use plumb_engine::{
    Composite, Existing, Prune, PruneAction, PruneCandidate, Rules, connection_secret_of, destroys_on_deletion,
    is_managed,
};
use plumb_function::Document;
use plumb_managed::hidden::Hidden;
use plumb_object::{ObjectExt, ObjectRef};
use plumb_provider_kubernetes::is_object;
use plumb_status::Condition;
use plumb_status::types::{SYNCED, UP_TO_DATE};
use serde_json::Value;

use super::Simulation;
use super::reconcile::Outcome;
use super::removal::Removal;
use super::usages::{Usages, may_be_refused};
use crate::Action;
use crate::definitions::Role;

const BLOCKED: &str = "only once every other resource has been applied";
const REPLACED: &str = "only once its replacement is Ready";
const IGNORED: &str = "Crossplane runs this composite, and ignores plumbline.dev/prune";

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
                    && let Some(target) = self.former_target(stored, &dry_run.object).await
                {
                    former_targets.push(Removal { parent: Some((outcome.reference.clone(), key.clone())), ..target });
                }
            }
        }
        self.follow(former_targets).await;
    }

    /// Records some removals and, depth first, all that goes with them.
    pub(super) async fn follow(&mut self, removals: Vec<Removal>) {
        if removals.is_empty() {
            return;
        }
        let mut usages = Usages::read(&self.view).await;
        let mut pending = VecDeque::from(removals);
        // These come last, since the Usages that protect them may be deleted too.
        let mut protected = Vec::new();
        let mut deleted = HashSet::new();
        loop {
            let mut removal = match pending.pop_front() {
                Some(removal) if may_be_refused(&removal) => {
                    protected.push(removal);
                    continue;
                }
                Some(removal) => removal,
                None => match usages.decide_next(&mut protected) {
                    Some(removal) => removal,
                    None => return,
                },
            };
            if removal.action == Action::Delete {
                if !deleted.insert(removal.identity()) {
                    continue;
                }
                let mut dependents = Vec::new();
                if removal.deletes_locally() {
                    self.view.remove(&removal.reference);
                    dependents = Box::pin(self.dependents_of(&removal)).await;
                    dependents.extend(usages.note_deletion(&removal.object));
                }
                dependents.extend(self.targets_of(&removal).await);
                let mut conditions = removal.conditions.clone();
                if self.waits_while_paused(&removal) {
                    removal.notes.push("it is paused, so its deletion waits until it is resumed".into());
                    // A composite prunes in the foreground, and Kubernetes then takes a paused composite's children.
                    if removal.parent.is_none() || is_managed(&removal.object) {
                        conditions.push(format!("only once {} is resumed", removal.reference));
                    }
                }
                removal.notes.extend(external_resource_note(&removal.object).map(str::to_owned));
                for mut dependent in dependents.into_iter().rev() {
                    dependent.conditions.extend(conditions.iter().cloned());
                    pending.push_front(dependent);
                }
            }
            self.removals.push(removal);
        }
    }

    /// The objects of this cluster that are deleted.
    pub(super) fn deleted(&self) -> impl Iterator<Item = ObjectRef> {
        self.removals.iter().filter(|removal| removal.deletes_locally()).map(|removal| removal.reference.unversioned())
    }

    /// Whether an object has a finalizer that its controller does not remove, because it is paused.
    fn waits_while_paused(&self, removal: &Removal) -> bool {
        let object = &removal.object;
        let is_reconciled = self.context.definitions.role_of(&removal.reference.r#type).is_some() || is_managed(object);
        let has_no_policies = object["spec"]["managementPolicies"].as_array().is_some_and(Vec::is_empty);
        is_reconciled && (object.is_paused() || has_no_policies) && object.finalizers().next().is_some()
    }

    /// Crossplane deletes the children that Plumbline would hold or release.
    async fn correct_for_crossplane(&self, children: &mut [Removal]) {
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

    /// What becomes of the things that an object of this cluster has made or holds, when it is deleted.
    async fn dependents_of(&self, deleted: &Removal) -> Vec<Removal> {
        let object = &deleted.object;
        let mut dependents = Vec::new();
        let mut owned = Vec::from_iter(connection_secret_of(object).as_ref().map(ObjectRef::from));
        if let Some(role) = self.context.definitions.role_of(&deleted.reference.r#type) {
            dependents = self.tear_down(deleted, role).await;
            self.correct_for_crossplane(&mut dependents).await;
            if let Role::Composite(xrd) = role {
                owned.extend(Composite::new(object.clone(), &Rules::from(xrd)).recovered().references());
            }
        }
        if object.has_finalizer(finalizer::CASCADE_ORPHAN) {
            return dependents;
        }
        for reference in owned {
            let collected = match self.view.get(&reference).await {
                Ok(Some(found)) if is_collected_with(&found, object) => Existing::new(found),
                Ok(_) => continue,
                // That it cannot be read does not spare it.
                Err(_) => Existing { reference, ..Existing::new(Document::default()) },
            };
            dependents.push(Removal::of_child(&deleted.reference, collected, Action::Delete));
        }
        if let Some(hidden) = Hidden::of(object)
            && let Ok(Some(secret)) = self.view.get(&ObjectRef::from(&hidden.secret_ref)).await
            && is_collected_with(&secret, object)
        {
            let secret = Removal { parent: deleted.parent.clone(), ..Removal::new(Action::Delete, secret) };
            dependents.push(secret.noting("it holds the values that a deleted Object's status hides"));
        }
        match self.contents_of(object).await {
            Ok(contents) => dependents.extend(contents),
            Err(error) => dependents.push(Removal::unlisted(&deleted.reference, &error)),
        }
        dependents
    }

    /// Reconciles a composite or claim as it is once its deletion has begun and its turn has come.
    async fn tear_down(&self, deleted: &Removal, role: Role<'_>) -> Vec<Removal> {
        let mut object = deleted.object.clone();
        let others: Value = object.finalizers().filter(|name| *name != finalizer::DEPENDED_ON).collect();
        object.make_mut().set_metadata("finalizers", others);
        object.make_mut().set_metadata("deletionTimestamp", format!("{:.0}", jiff::Timestamp::now()));
        let mut removals = Vec::new();
        // Each round takes at least one child out of the view, so it ends.
        loop {
            let (report, _, log) = self.run_engine(object.clone(), role).await;
            if log.removed.is_empty() {
                if let Some(error) = report.as_ref().ok().and_then(|report| report.error()) {
                    removals.push(Removal::unlisted(&deleted.reference, &anyhow::anyhow!("{error}")));
                }
                return removals;
            }
            for (child, action) in log.removed {
                removals.push(Removal::of_child(&deleted.reference, child, action));
            }
        }
    }
}

fn is_collected_with(dependent: &Value, owner: &Value) -> bool {
    !dependent.is_deleting() && dependent.owners().any(|known| known.uid == owner.uid())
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
fn eventual_removal(outcome: &Outcome, candidate: &PruneCandidate) -> Option<Removal> {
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
    let mut removal = Removal::of_child(&outcome.reference, candidate.child.clone(), action);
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
