//! From a forecast's last passes to the effects that a person reads.

use std::collections::{BTreeMap, HashSet};

use plumb_compose::claim::Claim;
use plumb_compose::{Composite, Existing, Fate, Leaving, Prune, Rules, connection_secret_of};
use plumb_function::Document;
use plumb_object::ObjectRef;
use plumb_status::Condition;
use plumb_status::types::{SYNCED, UP_TO_DATE};

use super::pass::{COMPOSITE, CONNECTION_SECRET};
use super::{Forecast, Outcome, Pass, Place, Step};
use crate::Action;
use crate::effect::{Effect, address};
use crate::objects::{deleted_targets, former_target};
use crate::platform::Role;
use crate::unknown::{UNKNOWN, is_unknown, mark_differences};
use crate::world::{Id, id};

const LATER: &str = "only once the new resources have reported";
const BLOCKED: &str = "only once every other resource has been applied";
const REPLACED: &str = "only once its replacement is Ready";
const IGNORED: &str = "Crossplane runs this composite, and ignores plumbline.dev/prune";

/// A child's place, in a form that can be looked up.
type Slot = (Id, Vec<String>);

impl Forecast<'_> {
    /// `later` is a forecast with other assumptions, which tells what depends on them.
    pub(super) async fn effects(&self, later: Option<&Forecast<'_>>) -> Vec<Effect> {
        let (mut effects, mut gone) = (Vec::new(), HashSet::new());
        self.departures(None, &mut gone, &mut effects).await;
        if let Some(later) = later {
            later.departures(Some(LATER), &mut gone, &mut effects).await;
        }
        let mut otherwise = later.map(|later| later.steps(&gone)).unwrap_or_default();
        for (slot, (place, step)) in self.steps(&gone) {
            let other = otherwise.remove(&slot).map(|(_, step)| step);
            effects.extend(step.effect(other).map(|effect| place.own(effect, &step.key)));
            let former = step.trial.as_ref().ok().and_then(|it| former_target(step.stored.as_deref(), &it.object));
            effects.extend(former.map(|effect| place.own(effect, &step.key)));
        }
        for (place, step) in otherwise.into_values() {
            effects.extend(step.guessed_effect(&place).map(|effect| place.own(effect.noting(LATER), &step.key)));
        }
        effects.extend(self.surviving(&gone).flat_map(|pass| self.remarks_on(pass)));
        effects
    }

    fn surviving<'s>(&'s self, gone: &HashSet<Id>) -> impl Iterator<Item = &'s Pass> {
        self.passes.iter().filter(|(id, _)| !gone.contains(*id)).map(|(_, pass)| pass)
    }

    fn steps(&self, gone: &HashSet<Id>) -> BTreeMap<Slot, (Place, &Step)> {
        let mut steps = BTreeMap::new();
        for Pass { subject, outcome } in self.surviving(gone) {
            let place = self.place_of(subject);
            for step in &outcome.steps {
                let keys = place.keys.iter().chain([&step.key]).cloned().collect();
                steps.insert((id(&place.origin), keys), (place.clone(), step));
            }
        }
        steps
    }

    /// Failures, refusals and warnings, which are told of the composite itself.
    fn remarks_on(&self, Pass { subject, outcome }: &Pass) -> Vec<Effect> {
        let place = self.place_of(subject);
        let about = |action, note: String| place.itself(Effect::new(action, subject).noting(note));
        let Outcome { refusals, warnings, skipped, failure, .. } = outcome;
        let refusals = refusals.iter().map(|(key, why)| about(Action::Refuse, format!("resource {key:?}: {why}")));
        let warnings = warnings.iter().map(|warning| about(Action::Warn, warning.clone()));
        let failure = failure.as_ref().map(|why| about(Action::Fail, format!("{why:#}")));
        refusals.chain(warnings).chain(failure).chain(skipped.map(|why| about(Action::Skip, why.into()))).collect()
    }

    /// Adds the children that are no longer wanted, and all that goes with them, unless `gone` has them already.
    async fn departures(&self, note: Option<&str>, gone: &mut HashSet<Id>, effects: &mut Vec<Effect>) {
        let pruned = self.pruned.iter().map(|(parent, child)| (parent, child, note));
        let lingering = self.passes.values().flat_map(|Pass { subject, outcome }| {
            outcome.leaving.iter().map(move |child| match child.fate {
                Fate::AwaitsReplacement(_) => (subject, child, Some(REPLACED)),
                _ => (subject, child, note.or(outcome.is_blocked.then_some(BLOCKED))),
            })
        });
        for (parent, leaving, note) in pruned.chain(lingering) {
            let mut due = Vec::from_iter(action(leaving).map(|action| (parent.clone(), leaving.child.clone(), action)));
            while let Some((parent, child, asked)) = due.pop() {
                let is_ignored = asked == Action::Hold || (asked == Action::Release && has_owner(&child));
                let is_ignored = is_ignored && self.is_run_by_crossplane(&parent).await;
                let action = if is_ignored { Action::Delete } else { asked };
                if action == Action::Delete && gone.insert(id(&child.reference)) {
                    let below = self.dependents_of(&child.object).await.into_iter();
                    due.extend(below.map(|(below, action)| (child.reference.clone(), below, action)));
                }
                // One that this forecast has made and dropped again never comes to be.
                let is_told = |told: &Effect| told.member.resource == address(&child.reference);
                if !self.places.contains_key(&id(&child.reference)) && !effects.iter().any(is_told) {
                    let targets = if action == Action::Delete { deleted_targets(&child.object) } else { Vec::new() };
                    let unkeyed = if child.reference.r#type.kind == "Secret" { CONNECTION_SECRET } else { COMPOSITE };
                    for effect in [Effect::new(action, &child.reference)].into_iter().chain(targets) {
                        let notes = note.into_iter().chain(is_ignored.then_some(IGNORED));
                        let effect = notes.fold(effect, Effect::noting);
                        effects.push(self.place_of(&parent).own(effect, child.key().unwrap_or(unkeyed)));
                    }
                }
            }
        }
    }

    /// Plumbline gives every composite an `UpToDate` condition.
    async fn is_run_by_crossplane(&self, composite: &ObjectRef) -> bool {
        let stored = self.world.stored(composite).await.ok().flatten().unwrap_or_default();
        Condition::of(&stored, SYNCED).is_some() && Condition::of(&stored, UP_TO_DATE).is_none()
    }

    /// What becomes of the things that an object has made, when it is deleted.
    async fn dependents_of(&self, object: &Document) -> Vec<(Existing, Action)> {
        let made = match self.context.platform.role_of(&ObjectRef::to(object).r#type) {
            Some(Role::Composite(xrd)) => Composite::new(object.clone(), &Rules::from(xrd)).references(),
            Some(Role::Claim(xrd)) => Vec::from_iter(xrd.composite_type().and_then(|r#type| {
                let name = Claim { object, xrd: &xrd.spec, composite_type: &r#type }.composite_name()?.to_owned();
                Some(ObjectRef { r#type, namespace: None, name })
            })),
            None => Vec::new(),
        };
        let mut dependents = Vec::new();
        for reference in made.into_iter().chain(connection_secret_of(object).as_ref().map(ObjectRef::from)) {
            let child = match self.world.get(&reference).await {
                Ok(None) => continue,
                Ok(Some(found)) => Existing::new(found),
                // That it cannot be read does not spare it.
                Err(_) => Existing { reference, ..Existing::new(Document::default()) },
            };
            let action = if is_orphaned(&child) { Action::Release } else { Action::Delete };
            dependents.push((child, action));
        }
        dependents
    }
}

fn has_owner(child: &Existing) -> bool {
    child.object["metadata"]["ownerReferences"].is_array()
}

fn is_orphaned(child: &Existing) -> bool {
    child.object["metadata"]["annotations"][plumb_api::names::annotation::PRUNE] == Prune::Orphan.as_str()
}

/// What happens to a child in the end, unless that is under way already.
fn action(leaving: &Leaving) -> Option<Action> {
    match leaving.fate {
        _ if leaving.is_deleting() || leaving.has_expired => None,
        Fate::Deleting => None,
        Fate::Held | Fate::Protected(_) | Fate::Tangled(_) => Some(Action::Hold),
        Fate::Release => Some(Action::Release),
        Fate::After(_) if is_orphaned(leaving) => Some(Action::Release),
        Fate::Delete | Fate::After(_) | Fate::AwaitsReplacement(_) => Some(Action::Delete),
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
        let mut manifest = self.manifest.clone();
        other.iter().for_each(|other| mark_differences(&mut manifest, &self.manifest, &other.manifest));
        let mut trial = match &self.trial {
            Ok(trial) => trial.clone(),
            Err(why) => return Some(Effect::new(Action::Refuse, &ObjectRef::to(&manifest)).noting(format!("{why:#}"))),
        };
        for other in other.iter().filter(|other| other.manifest != self.manifest) {
            mark_differences(trial.object.make_mut(), &self.manifest, &other.manifest);
        }
        let effect = Effect::of_write(&manifest, self.stored.as_deref(), &trial)?;
        let waits =
            (!self.waits_for.is_empty()).then(|| format!("only once these are ready: {}", self.waits_for.join(", ")));
        Some(waits.into_iter().fold(effect, Effect::noting))
    }

    /// For a step that only one forecast has. A generated name is certain only under a composite that exists.
    fn guessed_effect(&self, place: &Place) -> Option<Effect> {
        let mut effect = self.effect(None)?;
        let owners = self.manifest["metadata"]["ownerReferences"].to_string();
        let is_under_new = !place.keys.is_empty() || is_unknown(&owners);
        if is_under_new && self.manifest["metadata"]["generateName"].is_string() {
            UNKNOWN.clone_into(&mut effect.member.resource.name);
        }
        Some(effect)
    }
}
