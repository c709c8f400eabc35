//! From a simulation's last reconciles to the effects that a person reads.

use std::collections::{BTreeMap, HashSet};

use plumb_object::ObjectRef;

use super::backend::key_of;
use super::reconcile::{Outcome, Step};
use super::{Place, Simulation};
use crate::Action;
use crate::effect::{Effect, address};
use crate::objects::{deleted_targets, former_target};
use crate::unknown::{UNKNOWN, is_unknown, mark_differences};

const LATER: &str = "only once the new resources have reported";

/// A child's [`Place`], in a form that can be looked up.
type Slot = (ObjectRef, Vec<String>);

/// A step, with its key and the place of what it is for.
struct Placed<'a> {
    parent: Place,
    key: &'a str,
    step: &'a Step,
}

impl Simulation<'_> {
    /// `later` is a simulation with other assumptions, which tells what depends on them.
    pub(super) fn effects(&self, later: Option<&Simulation<'_>>) -> Vec<Effect> {
        let mut told = HashSet::new();
        let mut effects = self.departure_effects(None, &mut told);
        let mut gone: HashSet<ObjectRef> = self.deleted().collect();
        if let Some(later) = later {
            effects.extend(later.departure_effects(Some(LATER), &mut told));
            gone.extend(later.deleted());
        }

        let mut otherwise = later.map(|later| later.steps(&gone)).unwrap_or_default();
        for (slot, Placed { parent, key, step }) in self.steps(&gone) {
            let other = otherwise.remove(&slot).map(|other| other.step);
            effects.extend(step.effect(other).map(|effect| parent.own(effect, key)));
            if let Ok(trial) = &step.apply.trial
                && let Some(effect) = former_target(step.apply.stored.as_deref(), &trial.object)
            {
                effects.push(parent.own(effect, key));
            }
        }
        for Placed { parent, key, step } in otherwise.into_values() {
            effects.extend(step.guessed_effect(&parent).map(|effect| parent.own(effect.noting(LATER), key)));
        }
        effects.extend(self.surviving(&gone).flat_map(|outcome| self.problems_of(outcome)));
        effects
    }

    fn deleted(&self) -> impl Iterator<Item = ObjectRef> {
        let deletions = self.departures.iter().filter(|departure| departure.action == Action::Delete);
        deletions.map(|departure| departure.child.reference.unversioned())
    }

    fn surviving<'s>(&'s self, gone: &HashSet<ObjectRef>) -> impl Iterator<Item = &'s Outcome> {
        self.outcomes.iter().filter(|(reference, _)| !gone.contains(*reference)).map(|(_, outcome)| outcome)
    }

    fn steps(&self, gone: &HashSet<ObjectRef>) -> BTreeMap<Slot, Placed<'_>> {
        let mut steps = BTreeMap::new();
        for outcome in self.surviving(gone) {
            let parent = self.place_of(&outcome.reference);
            for (key, step) in outcome.steps() {
                let keys = parent.keys.iter().chain([key]).cloned().collect();
                steps.insert((parent.origin.unversioned(), keys), Placed { parent: parent.clone(), key, step });
            }
        }
        steps
    }

    /// Failures, refusals and warnings, which are told of the composite itself.
    fn problems_of(&self, outcome: &Outcome) -> Vec<Effect> {
        let place = self.place_of(&outcome.reference);
        let about = |action, note: &str| place.itself(Effect::new(action, &outcome.reference).noting(note));
        let mut effects = Vec::new();
        for (key, why) in &outcome.refusals {
            effects.push(about(Action::Refuse, &format!("resource {key:?}: {why}")));
        }
        effects.extend(outcome.warnings.iter().map(|warning| about(Action::Warn, warning)));
        effects.extend(outcome.failure.as_deref().map(|why| about(Action::Fail, why)));
        effects.extend(outcome.skipped.map(|why| about(Action::Skip, why)));
        effects
    }

    /// What is deleted, released or held, unless it has been `told` already. `note` holds for all of it.
    fn departure_effects(&self, note: Option<&str>, told: &mut HashSet<ObjectRef>) -> Vec<Effect> {
        let mut effects = Vec::new();
        for departure in &self.departures {
            let child = &departure.child;
            // One that this simulation has made and dropped again never comes to be.
            if self.has_created(&child.reference) || !told.insert(child.reference.unversioned()) {
                continue;
            }
            let mut own = vec![Effect::new(departure.action, &child.reference)];
            if departure.action == Action::Delete {
                own.extend(deleted_targets(&child.object));
            }
            let parent = self.place_of(&departure.parent);
            for mut effect in own {
                effect
                    .notes
                    .extend(departure.condition.or(note).into_iter().chain(departure.caveat).map(str::to_owned));
                effects.push(parent.own(effect, key_of(&child.object, &child.reference)));
            }
        }
        effects
    }
}

impl Place {
    /// Tells an effect as one on this object's child.
    fn own(&self, mut effect: Effect, key: &str) -> Effect {
        effect.member.composite = Some(address(&self.origin));
        effect.key = Some(self.keys.iter().map(String::as_str).chain([key]).collect::<Vec<_>>().join("/"));
        effect
    }

    /// Tells an effect as one on this object.
    fn itself(&self, mut effect: Effect) -> Effect {
        if !self.keys.is_empty() {
            UNKNOWN.clone_into(&mut effect.member.resource.name);
            (effect.member.composite, effect.key) = (Some(address(&self.origin)), Some(self.keys.join("/")));
        }
        effect
    }
}

impl Step {
    /// `other` is the same step under other assumptions.
    fn effect(&self, other: Option<&Self>) -> Option<Effect> {
        let mut manifest = self.apply.manifest.clone();
        other.iter().for_each(|other| mark_differences(&mut manifest, &self.apply.manifest, &other.apply.manifest));
        let mut trial = match &self.apply.trial {
            Ok(trial) => trial.clone(),
            Err(why) => return Some(Effect::new(Action::Refuse, &ObjectRef::to(&manifest)).noting(why)),
        };
        for other in other.iter().filter(|other| other.apply.manifest != self.apply.manifest) {
            mark_differences(trial.object.make_mut(), &self.apply.manifest, &other.apply.manifest);
        }
        let effect = Effect::of_write(&manifest, self.apply.stored.as_deref(), &trial)?;
        let waits =
            (!self.waits_for.is_empty()).then(|| format!("only once these are ready: {}", self.waits_for.join(", ")));
        Some(waits.into_iter().fold(effect, Effect::noting))
    }

    /// For a step that only one simulation has. A generated name is certain only under a composite that exists.
    fn guessed_effect(&self, place: &Place) -> Option<Effect> {
        let mut effect = self.effect(None)?;
        let owners = self.apply.manifest["metadata"]["ownerReferences"].to_string();
        let is_under_new = !place.keys.is_empty() || is_unknown(&owners);
        if is_under_new && self.apply.manifest["metadata"]["generateName"].is_string() {
            UNKNOWN.clone_into(&mut effect.member.resource.name);
        }
        Some(effect)
    }
}
