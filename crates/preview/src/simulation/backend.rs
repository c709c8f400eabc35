//! The engine's backend for dry runs: it reads a simulation's view, and changes nothing but that.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use plumb_api::composition::{CompositionRevision, PipelineStep};
use plumb_api::names::manager;
use plumb_api::xrd::Xrd;
use plumb_client::Selector;
use plumb_engine::backend::{
    Backend, Detail, Error, Get, Hint, Judgement, List, Precondition, Query, Reader, ResponseCache, Result, Snapshot,
    StoredObject, Trace, Watch,
};
use plumb_engine::{Cascade, Child, Existing, KindFacts, Plan, PruneCandidate, RemovalCause};
use plumb_function::Document;
use plumb_function::protocol::{Request, Response, Severity};
use plumb_object::{ObjectExt, ObjectRef, TypeRef, merge_patch};
use plumb_status::types::{READY, UP_TO_DATE};
use plumb_status::{Condition, Event, PreviousStatus, Report};
use serde_json::Value;

use super::planned_removal::{COMPOSITE, key_of};
use super::writes::ApplyAttempt;
use super::{Assumption, ReadinessWarning, Simulation};
use crate::Action;
use crate::effect::shown_ref;

/// The backend of one reconcile.
pub(super) struct DryRunBackend<'a> {
    simulation: &'a Simulation<'a>,
    xrd: &'a Xrd,
    /// The object as it was before this reconcile.
    before: Document,
    object: Mutex<Snapshot>,
    log: Mutex<Log>,
}

/// What the engine did and decided.
#[derive(Default)]
pub(super) struct Log {
    /// The last run that had a plan.
    pub(super) run: Option<PlannedRun>,
    /// Whether no later run has ended without one.
    pub(super) is_last_run: bool,
    /// The applies to objects that no pipeline names, by their key.
    pub(super) other_applies: BTreeMap<String, ApplyAttempt>,
    /// What has been deleted or released.
    pub(super) removed: Vec<(Existing, Action)>,
    pub(super) readiness_warning: Option<ReadinessWarning>,
    /// Whether the controller would run again at once.
    pub(super) is_unsettled: bool,
    /// Whether a function gives different output for equal input, so that no further run would settle.
    pub(super) is_non_deterministic: bool,
}

/// What a person should hear of one run's plan.
pub(super) struct PlannedRun {
    /// The children that should exist, each with the siblings that must be ready before it is created.
    pub(super) children: Vec<(Child, Vec<String>)>,
    pub(super) prune_candidates: Vec<PruneCandidate>,
    pub(super) may_prune: bool,
    pub(super) refusals: BTreeMap<String, String>,
    pub(super) warnings: Vec<String>,
}

impl PlannedRun {
    fn of(plan: &Plan) -> Self {
        let due = plan.children.iter().filter(|child| child.finished.is_none());
        let mut children = Vec::from_iter(due.map(|child| (child.clone(), Vec::new())));
        children.extend(plan.withheld.iter().map(|withheld| (withheld.child.clone(), withheld.waits_for.clone())));
        Self {
            children,
            prune_candidates: plan.prune_candidates.clone(),
            may_prune: plan.may_prune(),
            refusals: plan.refusals.clone(),
            warnings: plan.faults.clone(),
        }
    }
}

fn failed(error: anyhow::Error) -> Error {
    Error::Failed(format!("{error:#}"))
}

impl<'a> DryRunBackend<'a> {
    pub(super) fn new(simulation: &'a Simulation<'a>, object: Document, xrd: &'a Xrd) -> Self {
        Self {
            simulation,
            xrd,
            before: object.clone(),
            object: Mutex::new(Snapshot::new(object)),
            log: Mutex::default(),
        }
    }

    /// The object as it is now, and what has happened.
    pub(super) fn finish(self) -> (Document, Log) {
        (self.object.into_inner().document().clone(), self.log.into_inner())
    }

    fn note_judgement(&self, judgement: Judgement<'_>) {
        let log = &mut *self.log.lock();
        if let Some(run) = &mut log.run {
            for (step, result) in &judgement.results.results {
                if result.severity() == Severity::Warning {
                    run.warnings.push(format!("pipeline step {step:?}: {}", result.message));
                }
            }
        }
        if self.simulation.assumption == Assumption::Takeover {
            log.readiness_warning = self.readiness_warning(judgement);
        }
    }

    /// Whether a composite that another controller calls Ready would be so by the status contract.
    fn readiness_warning(&self, judgement: Judgement<'_>) -> Option<ReadinessWarning> {
        Condition::of(&self.before, READY).filter(Condition::is_true)?;
        let is_ready = |report: &Report| report.condition(READY).is_some_and(Condition::is_true);
        let if_new = judgement.report_if_new();
        if is_ready(&if_new) || if_new.error().is_some() {
            return None;
        }
        Some(ReadinessWarning {
            composite: shown_ref(&ObjectRef::to(&self.before)),
            is_immediate: !is_ready(judgement.report),
            cause: if_new.condition(UP_TO_DATE)?.message.clone(),
        })
    }
}

impl Reader for DryRunBackend<'_> {
    type Object = Snapshot;

    async fn kind(&self, r#type: &TypeRef) -> Result<KindFacts> {
        self.simulation.view.facts(r#type).await.map_err(failed)
    }

    async fn get(&self, reference: &ObjectRef, from: Get) -> Result<Option<Snapshot>> {
        let definitions = &self.simulation.context.definitions;
        let named = |all: &[Snapshot]| all.iter().find(|object| object.name() == reference.name).cloned();
        let mut reference = reference.clone();
        match from {
            Get::Cache(Watch::Composition | Watch::CompositionName) => return Ok(named(&definitions.compositions)),
            Get::Cache(Watch::Revision) => return Ok(named(&definitions.revisions)),
            // A function may name a namespace for a kind that has none.
            Get::CacheOrServer(Watch::Required) if self.kind(&reference.r#type).await?.namespaced != Some(true) => {
                reference.namespace = None;
            }
            _ => {}
        }
        match self.simulation.view.get(&reference).await {
            Ok(found) => Ok(found.map(Snapshot::new)),
            Err(_) if matches!(from, Get::ServerIfReadable(_)) => Ok(None),
            Err(error) => Err(failed(error)),
        }
    }

    async fn list(&self, query: Query<'_>, from: List) -> Result<Vec<Snapshot>> {
        let definitions = &self.simulation.context.definitions;
        let matching =
            |all: &[Snapshot]| all.iter().filter(|object| query.matches(object.document())).cloned().collect();
        match from {
            List::Cache(Watch::Composition) | List::CacheOnce(Watch::Composition) => {
                Ok(matching(&definitions.compositions))
            }
            List::Cache(Watch::Revision) => Ok(matching(&definitions.revisions)),
            _ => {
                let is_namespaced = self.kind(query.r#type).await?.namespaced == Some(true);
                let namespace = query.namespace.filter(|namespace| is_namespaced && !namespace.is_empty());
                let selector = Selector { namespace: namespace.map(str::to_owned), labels: query.labels.clone() };
                match self.simulation.view.list(query.r#type, &selector).await {
                    Ok(found) => Ok(found.into_iter().map(Snapshot::new).collect()),
                    // Whoever plans a new claim need not have the right to list everybody's composites.
                    Err(_) if from == List::CacheOnce(Watch::Composite) => Ok(Vec::new()),
                    Err(error) => Err(failed(error)),
                }
            }
        }
    }

    async fn schema(&self, r#type: &TypeRef) -> Result<Option<Document>> {
        self.simulation.view.schema(r#type).await.map_err(failed)
    }

    async fn call(&self, step: &PipelineStep, request: &Request, _: ResponseCache) -> Result<Response> {
        // All simulations share the functions, so none may look one up in a view of its own.
        let context = self.simulation.context;
        context.functions.call(step, request, &context.view).await.map_err(Error::Failed)
    }

    async fn reveal(&self, object: Document) -> Result<Document> {
        self.simulation.view.reveal(object).await.map_err(failed)
    }

    fn trace(&self, trace: Trace<'_>) {
        match trace {
            Trace::Planned(plan) => {
                let log = &mut *self.log.lock();
                log.run = Some(PlannedRun::of(plan));
                log.is_last_run = true;
            }
            Trace::Judged(judgement) => self.note_judgement(judgement),
            Trace::Removed(removal) if removal.cause == RemovalCause::Release => {
                self.log.lock().removed.push((removal.child.clone(), Action::Release));
            }
            // Deletions are noted where they are made, and failures are in the report.
            Trace::Removed(_) | Trace::NoComposition(_) | Trace::PipelineFailed(_) | Trace::OutputRefused(_) => {}
        }
    }
}

impl Backend for DryRunBackend<'_> {
    fn object(&self) -> Snapshot {
        self.object.lock().clone()
    }

    async fn patch_object(&self, patch: Value) -> Result<()> {
        let mut object = self.object.lock();
        let mut patched = object.document().clone();
        merge_patch::apply(patched.make_mut(), &patch);
        *object = Snapshot::new(patched);
        Ok(())
    }

    fn status_after(&self, report: &Report) -> Result<Value> {
        let object = self.object().document().clone();
        let root_generation = !self.xrd.declares_observed_generation();
        let past = PreviousStatus { object: &object, owned: &object["status"], root_generation };
        Ok(report.merge(past, &format!("{:.0}", jiff::Timestamp::now())))
    }

    async fn would_change(&self, manager: &str, manifest: &Value, _: &Snapshot) -> Result<bool> {
        let attempt = self.simulation.try_apply(manager, manifest.clone()).await.map_err(failed)?;
        Ok(self.simulation.would_change(&attempt))
    }

    /// Nothing else writes to a simulation during a reconcile, so every precondition holds.
    async fn apply(&self, manager: &str, manifest: &Value, _: Precondition<'_, Snapshot>) -> Result<Snapshot> {
        let attempt = self.simulation.try_apply(manager, manifest.clone()).await.map_err(failed)?;
        let is_child = manager.starts_with(manager::COMPOSED_PREFIX);
        // A composed claim passes its own key down to its composite.
        let key = if is_child || manifest.is_secret() { key_of(manifest, &ObjectRef::to(manifest)) } else { COMPOSITE };
        if !is_child {
            self.log.lock().other_applies.insert(key.to_owned(), attempt.clone());
        }
        let dry_run = attempt.dry_run.as_ref().map_err(|why| Error::Failed(why.clone()))?;
        let object =
            self.simulation.commit(&ObjectRef::to(&self.before), key, &attempt, dry_run).await.map_err(failed)?;
        Ok(Snapshot::new(object))
    }

    async fn patch(&self, live: &Snapshot, patch: Value) -> Result<Option<Snapshot>> {
        let mut patched = live.document().clone();
        merge_patch::apply(patched.make_mut(), &patch);
        self.simulation.view.put(patched.clone());
        Ok(Some(Snapshot::new(patched)))
    }

    /// It goes at once, as if no finalizer were in the way. What goes with it is worked out afterwards.
    async fn delete(&self, live: &Snapshot, _: Cascade) -> Result<()> {
        let deleted = Existing::new(live.document().clone());
        self.simulation.view.remove(&deleted.reference);
        self.simulation.state.lock().applied.remove(&deleted.reference.unversioned());
        self.log.lock().removed.push((deleted, Action::Delete));
        Ok(())
    }

    fn record(&self, _: Event, _: Option<&Snapshot>) {}

    async fn prepare(&self, _: &CompositionRevision) -> Result<Detail> {
        Ok(Detail::WithManagedFields)
    }

    fn begin_run(&self) {
        self.log.lock().is_last_run = false;
    }

    /// A simulation reads each thing once, from the server, and nobody else changes it.
    async fn confirm(&self, _: plumb_engine::backend::Assumption) -> Result<()> {
        Ok(())
    }

    fn hint(&self, hint: Hint) {
        let log = &mut *self.log.lock();
        match hint {
            Hint::Unsettled { is_deterministic } => {
                log.is_unsettled = true;
                log.is_non_deterministic = !is_deterministic;
            }
            Hint::ExpectBurst | Hint::ExpectAnswer | Hint::Deadline(_) => {}
        }
    }
}
