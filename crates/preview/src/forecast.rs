//! Runs the composites and claims of one tree until none changes another.

mod doubt;
mod host;
mod pass;
mod report;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use anyhow::{Result, anyhow};
use plumb_compose::{Leaving, changed_at, normalise, stamp};
use plumb_function::Document;
use plumb_object::ObjectRef;
use serde_json::Value;

use crate::affected::parent_of;
use crate::effect::Effect;
use crate::platform::Role;
use crate::trial::{Trial, Write};
use crate::unknown::{reported_status, with_unknown_identity};
use crate::world::{Id, Overlay, World, id};
use crate::{Action, Context, Doubt};

/// A Composition that composes its own kind would otherwise never end.
const MAX_PASSES: usize = 2000;

/// What would follow in one tree, starting from some of its members, and the objects as they would then be.
pub(crate) async fn effects(context: &Context<'_>, seeds: &[ObjectRef]) -> (Vec<Effect>, Overlay) {
    let now = Forecast::run(context, seeds, Outlook::Now).await;
    let plain = now.effects(None).await;
    if !plain.iter().any(|effect| matches!(effect.action, Action::Create | Action::Update)) {
        return (plain, now.into_changes());
    }
    let mut later = Forecast::run(context, seeds, Outlook::Reported).await;
    // A made-up status can upset a function, such as one that takes a number out of a text.
    if later.failures() > now.failures() {
        later = Forecast::run(context, seeds, Outlook::Again).await;
    }
    (now.effects(Some(&later)).await, now.into_changes())
}

/// What would follow at once in a tree that no file has changed, and which of its composites are Ready too easily.
pub(crate) async fn rehearse(context: &Context<'_>, seeds: &[ObjectRef]) -> (Vec<Effect>, Vec<Doubt>) {
    let forecast = Forecast::run(context, seeds, Outlook::Rehearsal).await;
    (forecast.effects(None).await, forecast.passes.into_values().filter_map(|pass| pass.outcome.doubt).collect())
}

/// What a forecast assumes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outlook {
    /// Nothing: the server answers each write, and new objects have no status.
    Now,
    /// The same, and each composite's readiness is put to the test.
    Rehearsal,
    /// New objects get other UIDs. The server is not asked.
    Again,
    /// New objects also become ready, and fill in their status.
    Reported,
}

impl Outlook {
    fn asks_the_server(self) -> bool {
        matches!(self, Self::Now | Self::Rehearsal)
    }
}

struct Forecast<'a> {
    context: &'a Context<'a>,
    outlook: Outlook,
    world: World<'a>,
    queue: VecDeque<ObjectRef>,
    /// Where the objects are whose names may differ between forecasts.
    places: HashMap<Id, Place>,
    /// The last manifest that each child was given, and what came of it.
    applied: HashMap<Id, (Value, Trial)>,
    /// The children that have been pruned, each after its composite.
    pruned: Vec<(ObjectRef, Leaving)>,
    /// The last pass of each composite and claim.
    passes: BTreeMap<Id, Pass>,
}

/// Names an object alike in all forecasts: by the nearest ancestor whose name is certain, and the keys from there.
#[derive(Clone)]
struct Place {
    origin: ObjectRef,
    keys: Vec<String>,
}

/// What came of running one composite or claim.
struct Pass {
    subject: ObjectRef,
    outcome: Outcome,
}

#[derive(Default)]
struct Outcome {
    steps: Vec<Step>,
    /// The children that are no longer wanted, and still there.
    leaving: Vec<Leaving>,
    /// Whether something keeps them from being pruned.
    is_blocked: bool,
    /// Why the planner refuses other children, by key.
    refusals: BTreeMap<String, String>,
    warnings: Vec<String>,
    doubt: Option<Doubt>,
    /// Why it does nothing.
    skipped: Option<&'static str>,
    /// Why it got no further. What earlier runs did is done by then.
    failure: Option<anyhow::Error>,
}

/// One child that should exist.
struct Step {
    key: String,
    manifest: Value,
    stored: Option<Document>,
    trial: Result<Trial>,
    /// The siblings that must be ready before it is created.
    waits_for: Vec<String>,
}

impl<'a> Forecast<'a> {
    async fn run(context: &'a Context<'a>, seeds: &[ObjectRef], outlook: Outlook) -> Self {
        let (world, queue) = (context.world.clone(), seeds.iter().cloned().collect());
        let (places, applied, pruned, passes) = Default::default();
        let mut forecast = Self { context, outlook, world, queue, places, applied, pruned, passes };
        for seed in seeds.iter().filter(|_| !outlook.asks_the_server()) {
            forecast.doubt_identity_of(seed).await;
        }
        for count in 1.. {
            let Some(subject) = forecast.queue.pop_front() else { break };
            let outcome = match count {
                ..=MAX_PASSES => Box::pin(forecast.pass(&subject)).await,
                _ => Err(anyhow!("its tree was still changing after {MAX_PASSES} passes")),
            };
            let outcome = outcome.unwrap_or_else(|error| Outcome { failure: Some(error), ..Outcome::default() });
            forecast.passes.insert(id(&subject), Pass { subject, outcome });
        }
        forecast
    }

    async fn doubt_identity_of(&mut self, seed: &ObjectRef) {
        if let (Ok(Some(object)), Ok(None)) = (self.world.get(seed).await, self.world.stored(seed).await) {
            self.world.put(with_unknown_identity(object.into_value()).into());
        }
    }

    fn into_changes(self) -> Overlay {
        let written = self.applied.keys().chain(self.passes.keys()).cloned();
        let own: HashSet<Id> = written.chain(self.pruned.iter().map(|(_, child)| id(&child.reference))).collect();
        self.world.into_overlay().into_iter().filter(|(id, _)| own.contains(id)).collect()
    }

    fn failures(&self) -> usize {
        self.passes.values().filter(|pass| pass.outcome.failure.is_some()).count()
    }

    fn place_of(&self, reference: &ObjectRef) -> Place {
        let own = || Place { origin: reference.clone(), keys: Vec::new() };
        self.places.get(&id(reference)).cloned().unwrap_or_else(own)
    }

    fn wake(&mut self, reference: ObjectRef) {
        if !self.queue.iter().any(|queued| id(queued) == id(&reference)) {
            self.queue.push_back(reference);
        }
    }

    fn wake_parent_of(&mut self, object: &Value) {
        parent_of(object, &self.context.platform).into_iter().for_each(|parent| self.wake(parent));
    }

    /// Tries an apply, and leaves the world as it is.
    async fn try_out(&self, manager: &str, key: String, mut manifest: Value) -> Result<Step> {
        let reference = ObjectRef::to(&manifest);
        let stored = self.world.stored(&reference).await?;
        normalise(&mut manifest);
        stamp(&mut manifest, stored.as_deref().and_then(changed_at));
        self.world.live.secrets.learn_from(&manifest);
        let write = Write::Apply { manager, manifest: &manifest };
        let trial = match self.applied.get(&id(&reference)) {
            Some((earlier, trial)) if *earlier == manifest => Ok(trial.clone()),
            _ if self.outlook.asks_the_server() => write.try_on(stored.as_ref(), &self.world).await,
            _ => Ok(Trial { object: write.estimate(stored.as_ref()), unchecked: None }),
        };
        Ok(Step { key, manifest, stored, trial, waits_for: Vec::new() })
    }

    /// Makes the world what a step would. Returns whether that is news.
    async fn take(&mut self, parent: &ObjectRef, step: &Step) -> Result<bool> {
        let (reference, Ok(trial)) = (ObjectRef::to(&step.manifest), &step.trial) else { return Ok(false) };
        let earlier = self.applied.insert(id(&reference), (step.manifest.clone(), trial.clone()));
        let is_news = match &earlier {
            Some((manifest, _)) => *manifest != step.manifest,
            None => Effect::of_write(&step.manifest, step.stored.as_deref(), trial).is_some(),
        };
        if !is_news {
            return Ok(false);
        }
        let role = self.context.platform.role_of(&reference.r#type);
        let mut object = trial.object.clone();
        // Of two children that share a key, this is the one that stands for it.
        stamp(object.make_mut(), Some(i64::MAX));
        if step.stored.is_none() {
            self.settle_in(&mut object, role).await?;
            let mut place = self.place_of(parent);
            place.keys.push(step.key.clone());
            self.places.insert(id(&reference), place);
        }
        self.world.put(object);
        role.into_iter().for_each(|_| self.wake(reference.clone()));
        Ok(true)
    }

    /// A new object keeps its first UID, which its children's names are made from, and may report a status.
    async fn settle_in(&self, object: &mut Document, role: Option<Role<'_>>) -> Result<()> {
        let reference = ObjectRef::to(object);
        if let Some(first) = self.world.get(&reference).await? {
            object.make_mut()["metadata"]["uid"] = first["metadata"]["uid"].clone();
        }
        if self.outlook == Outlook::Reported && role.is_none() {
            let schema = self.world.schema(&reference.r#type).await.ok().flatten();
            object.make_mut()["status"] = reported_status(&schema.unwrap_or_default());
        }
        Ok(())
    }
}
