//! Runs the engine on the composites and claims of one tree, with dry runs for writes, until none changes another.

mod backend;
mod cascade;
mod contents;
mod dependents;
mod packages;
mod planned_removal;
mod reconcile;
mod report;
mod stored_secrets;
mod targets;
mod usages;
mod writes;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use plumb_api::composition::CompositionRevision;
use plumb_api::xrd::Xrd;
use plumb_engine::backend::{self as engine, StoredObject};
use plumb_engine::selection::{Labels, Selection};
use plumb_engine::{Composite, Definition, newest_revision, select_revision};
use plumb_function::Document;
use plumb_object::ObjectRef;
use serde_json::Value;

use self::backend::DryRunBackend;
pub(crate) use self::planned_removal::PlannedRemoval;
use self::reconcile::Outcome;
use self::writes::ApplyAttempt;
use crate::effect::Effect;
use crate::unknown::with_unknown_identity;
use crate::view::{ClusterView, Overlay};
use crate::{Action, Context};

/// Composites that keep changing each other would otherwise never end.
const MAX_RECONCILES: usize = 10_000;

/// Why a composite that is Ready would not be, if it were new.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReadinessWarning {
    /// The composite.
    pub composite: ObjectRef,
    /// Whether it stops being Ready for its generation at once, and not only at an edit.
    pub is_immediate: bool,
    /// The deepest cause.
    pub cause: String,
}

/// What would follow in one tree, starting from some of its members, and the objects as they would then be.
pub(crate) async fn effects(context: &Context<'_>, seeds: &[ObjectRef]) -> (Vec<Effect>, Overlay) {
    let now = Simulation::run(context, seeds, Assumption::Nothing).await;
    let plain = now.effects(None);
    if !plain.iter().any(|effect| matches!(effect.action, Action::Create | Action::Update | Action::Move)) {
        return (plain, now.into_changes());
    }
    Box::pin(now.learn_stored_secrets(&plain)).await;
    let mut later = Simulation::run(context, seeds, Assumption::NewObjectsReport).await;
    let mut effects = Vec::new();
    // A made-up status can upset a function, such as one that takes a number out of a text.
    if later.failures() > now.failures() {
        effects = later.warn_of_new_failures(&now);
        later = Simulation::run(context, seeds, Assumption::OtherUids).await;
    }
    effects.extend(now.effects(Some(&later)));
    (effects, now.into_changes())
}

/// What would follow at once in a tree that no file has changed, and which of its composites are Ready too easily.
pub(crate) async fn take_over(context: &Context<'_>, seeds: &[ObjectRef]) -> (Vec<Effect>, Vec<ReadinessWarning>) {
    let simulation = Simulation::run(context, seeds, Assumption::Takeover).await;
    let effects = simulation.effects(None);
    Box::pin(simulation.learn_stored_secrets(&effects)).await;
    (effects, simulation.outcomes.into_values().filter_map(|outcome| outcome.readiness_warning).collect())
}

/// What would go with some deletions, and the objects of this cluster that would then have gone.
pub(crate) async fn delete(context: &Context<'_>, requests: Vec<PlannedRemoval>) -> (Vec<Effect>, Vec<Document>) {
    let mut simulation = Simulation::new(context, Assumption::Nothing);
    Box::pin(simulation.follow(requests)).await;
    let effects = simulation.effects(None);
    let gone = simulation.removals.into_iter().filter(PlannedRemoval::deletes_locally);
    (effects, gone.map(|removal| removal.object).collect())
}

/// What providers would remove because of the edits to their resources, and all that goes with that.
pub(crate) async fn after_edits(context: &Context<'_>, edited: &[Document]) -> Vec<Effect> {
    let mut simulation = Simulation::new(context, Assumption::Nothing);
    let mut removals = Vec::new();
    for object in edited {
        if let Ok(Some(stored)) = context.view.stored(&ObjectRef::to(object)).await {
            removals.extend(simulation.removal_after_edit(&stored, object).await);
        }
    }
    Box::pin(simulation.follow(removals)).await;
    simulation.effects(None)
}

/// The revision that the controller would choose for a composite.
pub(crate) async fn select(
    context: &Context<'_>,
    composite: &Document,
    xrd: &Xrd,
) -> engine::Result<(Selection, Arc<CompositionRevision>)> {
    let simulation = Simulation::new(context, Assumption::Nothing);
    let definition = Definition::new(xrd);
    let backend = DryRunBackend::new(&simulation, composite.clone(), xrd);
    select_revision(&backend, &Composite::new(composite.clone(), &definition.rules), &definition).await
}

/// The name of a Composition's newest revision, which composites follow unless they are pinned or have a selector.
pub(crate) async fn newest(context: &Context<'_>, composition: &str, xrd: &Xrd) -> Option<String> {
    let simulation = Simulation::new(context, Assumption::Nothing);
    let backend = DryRunBackend::new(&simulation, Document::default(), xrd);
    let composition = context.definitions.compositions.iter().find(|known| known.name() == composition)?;
    let newest = newest_revision(&backend, composition, Labels::new()).await.ok()?;
    Some(newest.name().to_owned())
}

/// What a simulation assumes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Assumption {
    /// Nothing: the server answers each write, and new objects have no status.
    Nothing,
    /// The server answers each write, and each composite's readiness is judged as if it were new.
    Takeover,
    /// New objects get other UIDs. The server is not asked.
    OtherUids,
    /// New objects get other UIDs, become ready, and fill in their status. The server is not asked.
    NewObjectsReport,
}

impl Assumption {
    fn asks_the_server(self) -> bool {
        matches!(self, Self::Nothing | Self::Takeover)
    }
}

/// The reconciles of one tree under one assumption. Its maps are keyed by [`ObjectRef::unversioned`].
struct Simulation<'a> {
    context: &'a Context<'a>,
    assumption: Assumption,
    view: ClusterView<'a>,
    /// What a reconcile changes while it runs.
    state: Mutex<State>,
    /// What came of the last reconcile of each composite and claim.
    outcomes: BTreeMap<ObjectRef, Outcome>,
    /// All that is deleted, released or held.
    removals: Vec<PlannedRemoval>,
}

#[derive(Default)]
struct State {
    queue: VecDeque<ObjectRef>,
    /// Where the new objects are, whose names may differ between simulations.
    positions: HashMap<ObjectRef, TreePosition>,
    /// The last apply that was tried on each object, so that the server is asked once.
    attempts: HashMap<ObjectRef, ApplyAttempt>,
    /// The last manifest that each object was given.
    applied: HashMap<ObjectRef, Value>,
}

/// Names an object alike in all simulations: by the nearest ancestor whose name is certain, and the keys from there.
#[derive(Clone)]
struct TreePosition {
    origin: ObjectRef,
    keys: Vec<String>,
}

impl<'a> Simulation<'a> {
    fn new(context: &'a Context<'a>, assumption: Assumption) -> Self {
        Self {
            context,
            assumption,
            view: context.view.clone(),
            state: Mutex::default(),
            outcomes: BTreeMap::new(),
            removals: Vec::new(),
        }
    }

    async fn run(context: &'a Context<'a>, seeds: &[ObjectRef], assumption: Assumption) -> Self {
        let mut simulation = Self::new(context, assumption);
        for seed in seeds {
            if !assumption.asks_the_server() {
                simulation.give_another_uid_if_new(seed).await;
            }
            simulation.enqueue(seed.clone());
        }
        for count in 1.. {
            let Some(reference) = simulation.state.get_mut().queue.pop_front() else { break };
            if count <= MAX_RECONCILES {
                Box::pin(simulation.reconcile(&reference)).await;
            } else {
                let failure = format!("its tree was still changing after {MAX_RECONCILES} reconciles");
                simulation.outcome_of(&reference).failure = Some(failure);
            }
        }
        Box::pin(simulation.complete_removals()).await;
        simulation
    }

    async fn give_another_uid_if_new(&self, seed: &ObjectRef) {
        if let (Ok(Some(object)), Ok(None)) = (self.view.get(seed).await, self.view.stored(seed).await) {
            self.view.put(with_unknown_identity(object.into_value()).into());
        }
    }

    fn outcome_of(&mut self, reference: &ObjectRef) -> &mut Outcome {
        self.outcomes.entry(reference.unversioned()).or_insert_with(|| Outcome::new(reference))
    }

    /// The objects that this simulation has written or deleted.
    fn into_changes(self) -> Overlay {
        let mut own: HashSet<ObjectRef> = self.state.into_inner().applied.into_keys().collect();
        own.extend(self.outcomes.into_keys());
        own.extend(self.removals.iter().map(|removal| removal.reference.unversioned()));
        self.view.into_overlay().into_iter().filter(|(reference, _)| own.contains(reference)).collect()
    }

    fn failures(&self) -> usize {
        self.outcomes.values().filter(|outcome| outcome.failure.is_some()).count()
    }

    /// Whether it is this simulation that has created an object.
    fn has_created(&self, reference: &ObjectRef) -> bool {
        self.state.lock().positions.contains_key(&reference.unversioned())
    }

    fn position_of(&self, reference: &ObjectRef) -> TreePosition {
        let known = self.state.lock().positions.get(&reference.unversioned()).cloned();
        known.unwrap_or_else(|| TreePosition { origin: reference.clone(), keys: Vec::new() })
    }

    fn enqueue(&self, reference: ObjectRef) {
        let queue = &mut self.state.lock().queue;
        if !queue.iter().any(|queued| queued.is_same_as(&reference)) {
            queue.push_back(reference);
        }
    }

    fn enqueue_parent_of(&self, object: &Value) {
        if let Some(parent) = self.context.definitions.parent_of(object) {
            self.enqueue(parent);
        }
    }
}
