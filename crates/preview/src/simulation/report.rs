//! From a simulation's last reconciles to the effects that a person reads.

use std::collections::{BTreeMap, HashSet};

use plumb_api::names::annotation;
use plumb_object::{ObjectExt, ObjectRef};

use super::planned_removal::PlannedRemoval;
use super::reconcile::{DesiredObject, Outcome};
use super::{Simulation, TreePosition};
use crate::Action;
use crate::effect::{Effect, shown_ref};
use crate::unknown::{UNKNOWN, is_unknown, mark_differences};

const LATER: &str = "only once the new resources have reported";
const UNFORESEEN: &str = "more may change or be deleted once the new resources have reported: its pipeline fails on a \
                          made-up status, so that is not planned";

/// A child's [`TreePosition`], in a form that can be looked up.
type Slot = (ObjectRef, Vec<String>);

/// An object that should exist, with its key and the position of its composite.
struct Positioned<'a> {
    parent: TreePosition,
    key: &'a str,
    desired: &'a DesiredObject,
}

impl Simulation<'_> {
    /// `later` is a simulation with other assumptions, which tells what depends on them.
    pub(super) fn effects(&self, later: Option<&Simulation<'_>>) -> Vec<Effect> {
        let mut reported = HashSet::new();
        let mut effects = self.removal_effects(None, &mut reported);
        let mut gone: HashSet<ObjectRef> = self.deleted().collect();
        if let Some(later) = later {
            effects.extend(later.removal_effects(Some(LATER), &mut reported));
            gone.extend(later.deleted());
        }

        let mut otherwise = later.map(|later| later.desired_objects(&gone)).unwrap_or_default();
        for (slot, Positioned { parent, key, desired }) in self.desired_objects(&gone) {
            let other = otherwise.remove(&slot).map(|other| other.desired);
            if let Some(effect) = desired.effect(key, other) {
                effects.push(parent.on_child(effect, key));
            }
        }
        for Positioned { parent, key, desired } in otherwise.into_values() {
            if let Some(effect) = desired.guessed_effect(key, &parent) {
                effects.push(parent.on_child(effect.noting(LATER), key));
            }
        }
        effects.extend(self.surviving(&gone).flat_map(|outcome| self.problems_of(outcome)));
        effects
    }

    /// A warning for each composite that fails in this simulation, in which new objects report, and not in `now`.
    pub(super) fn warn_of_new_failures(&self, now: &Simulation<'_>) -> Vec<Effect> {
        let mut warnings = Vec::new();
        for (reference, outcome) in &self.outcomes {
            let fails_now = now.outcomes.get(reference).is_some_and(|outcome| outcome.failure.is_some());
            if outcome.failure.is_some() && !fails_now {
                let warning = Effect::incomplete(&outcome.reference, UNFORESEEN);
                warnings.push(self.position_of(&outcome.reference).on_itself(warning));
            }
        }
        warnings
    }

    fn surviving<'s>(&'s self, gone: &HashSet<ObjectRef>) -> impl Iterator<Item = &'s Outcome> {
        self.outcomes.iter().filter(|(reference, _)| !gone.contains(*reference)).map(|(_, outcome)| outcome)
    }

    fn desired_objects(&self, gone: &HashSet<ObjectRef>) -> BTreeMap<Slot, Positioned<'_>> {
        let mut desired_objects = BTreeMap::new();
        for outcome in self.surviving(gone) {
            let parent = self.position_of(&outcome.reference);
            for (key, desired) in outcome.desired_objects() {
                let keys = parent.keys.iter().chain([key]).cloned().collect();
                desired_objects
                    .insert((parent.origin.unversioned(), keys), Positioned { parent: parent.clone(), key, desired });
            }
        }
        desired_objects
    }

    /// Failures, refusals and warnings, which are shown on the composite itself.
    fn problems_of(&self, outcome: &Outcome) -> Vec<Effect> {
        let position = self.position_of(&outcome.reference);
        let about = |action, note: &str| position.on_itself(Effect::new(action, &outcome.reference).noting(note));
        let mut effects = Vec::new();
        for (key, why) in &outcome.refusals {
            effects.push(about(Action::Refuse, &format!("resource {key:?}: {why}")));
        }
        effects.extend(outcome.warnings.iter().map(|warning| about(Action::Warn, warning)));
        effects.extend(outcome.failure.as_deref().map(|why| about(Action::Fail, why)));
        effects.extend(outcome.skipped.map(|why| about(Action::Skip, why)));
        effects
    }

    /// What is deleted, released or held, unless it has been `reported` already. `note` holds for all of it.
    fn removal_effects(
        &self,
        note: Option<&str>,
        reported: &mut HashSet<(ObjectRef, Option<ObjectRef>)>,
    ) -> Vec<Effect> {
        let deletions = self.removals.iter().filter(|removal| removal.action == Action::Delete);
        let deleted: HashSet<_> = deletions.map(PlannedRemoval::identity).collect();
        let mut effects = Vec::new();
        for removal in &self.removals {
            // One that this simulation has made and dropped again never comes to be.
            if removal.remote_via.is_none() && self.has_created(&removal.reference) {
                continue;
            }
            // A child that its composite lets go may still be deleted, with its namespace for example.
            if matches!(removal.action, Action::Hold | Action::Release) && deleted.contains(&removal.identity()) {
                continue;
            }
            // A warning comes beside the removal of the same object, and only from the first simulation.
            let is_repeated = match removal.action {
                Action::Warn => note.is_some(),
                _ => !reported.insert(removal.identity()),
            };
            if is_repeated {
                continue;
            }
            let mut effect = Effect::new(removal.action, &removal.reference);
            effect.is_incomplete = removal.is_incomplete;
            effect.notes.extend(removal.notes.iter().chain(&removal.conditions).cloned());
            if removal.conditions.is_empty() {
                effect.notes.extend(note.map(str::to_owned));
            }
            effects.push(match &removal.parent {
                Some((parent, key)) => self.position_of(parent).on_child(effect, key),
                None => effect,
            });
        }
        effects
    }
}

impl TreePosition {
    /// Attributes an effect to this composite's child.
    fn on_child(&self, mut effect: Effect, key: &str) -> Effect {
        effect.composite = Some(shown_ref(&self.origin));
        effect.key = Some(self.keys.iter().map(String::as_str).chain([key]).collect::<Vec<_>>().join("/"));
        effect
    }

    /// Attributes an effect to this composite. A new one is shown under its nearest ancestor that exists.
    fn on_itself(&self, mut effect: Effect) -> Effect {
        if !self.keys.is_empty() {
            UNKNOWN.clone_into(&mut effect.resource.name);
            effect.composite = Some(shown_ref(&self.origin));
            effect.key = Some(self.keys.join("/"));
        }
        effect
    }
}

impl DesiredObject {
    /// `other` is the same object in a simulation with other assumptions.
    fn effect(&self, key: &str, other: Option<&Self>) -> Option<Effect> {
        let applied = &self.apply.manifest;
        let otherwise = other.map(|other| &other.apply.manifest).filter(|otherwise| *otherwise != applied);
        let mut manifest = applied.clone();
        if let Some(otherwise) = otherwise {
            mark_differences(&mut manifest, applied, otherwise);
        }
        let mut dry_run = match &self.apply.dry_run {
            Ok(dry_run) => dry_run.clone(),
            Err(why) => return Some(Effect::new(Action::Refuse, &ObjectRef::to(&manifest)).noting(why)),
        };
        if let Some(otherwise) = otherwise {
            mark_differences(dry_run.object.make_mut(), applied, otherwise);
        }
        let mut effect = Effect::of_write(&manifest, self.apply.stored.as_deref(), &dry_run)?;
        if let Some(old_key) = self.old_key(key) {
            effect.action = Action::Move;
            effect.moved_from = Some(old_key.to_owned());
        }
        if !self.waits_for.is_empty() {
            effect.notes.push(format!("only once these are ready: {}", self.waits_for.join(", ")));
        }
        Some(effect)
    }

    /// The key that a child has today, if the pipeline now returns it under another.
    fn old_key(&self, key: &str) -> Option<&str> {
        let stored_key = self.apply.stored.as_ref()?.annotation(annotation::RESOURCE_NAME)?;
        // A composed claim passes its own key down to its composite, which does not move with it.
        let is_child = self.apply.manifest.annotation(annotation::RESOURCE_NAME) == Some(key);
        (is_child && stored_key != key).then_some(stored_key)
    }

    /// The effect on an object that only the second simulation has. A generated name is certain only under a composite
    /// that exists.
    fn guessed_effect(&self, key: &str, position: &TreePosition) -> Option<Effect> {
        let mut effect = self.effect(key, None)?;
        let manifest = &self.apply.manifest;
        let is_under_new = !position.keys.is_empty() || manifest.owners().any(|owner| is_unknown(owner.uid));
        if is_under_new && manifest["metadata"]["generateName"].is_string() {
            UNKNOWN.clone_into(&mut effect.resource.name);
        }
        Some(effect)
    }
}
