//! The engine's backend for objects in memory. Functions, schemas and Compositions come from a [`Library`].

mod objects;
mod status;
mod store;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use plumb_api::composition::{Composition, CompositionRevision, PipelineStep};
use plumb_api::names::{annotation, manager};
use plumb_engine::backend::{
    Assumption, Backend, Detail, Error, Get, List, Precondition, Query, Reader, ResponseCache, Result, Snapshot, Trace,
    Watch,
};
use plumb_engine::{Cascade, Existing, KindFacts, Plan, RemovalCause, normalise};
use plumb_function::pipeline::Cause;
use plumb_function::protocol::{Request, Response};
use plumb_function::{Document, Function};
use plumb_object::{ObjectExt, ObjectRef, TypeRef, merge_patch};
use plumb_schema::Violation;
use plumb_status::{Event, Report};
use serde_json::Value;

pub(crate) use self::objects::Objects;
pub(crate) use self::status::write_status;
pub(crate) use self::store::Store;
use crate::diagnostic::ViolationExt;
use crate::identity::NOW;
use crate::pipeline::{Pipeline, StepOverrides, StepResponse};
use crate::{Declared, Diagnostic, Functions, Library};

/// Lasts for one reconcile, or one run of an Operation.
pub(crate) struct MemoryBackend<'a> {
    library: &'a Library,
    functions: &'a Functions,
    overrides: &'a StepOverrides,
    state: Mutex<State<'a>>,
}

struct State<'a> {
    objects: &'a mut Objects,
    /// The object that is reconciled. It stays here when it has gone from `objects`.
    object: Document,
    /// The Composition whose pipeline runs.
    composition: Option<&'a Declared<Composition>>,
    /// The function of each step of that pipeline, by the step's name.
    steps: BTreeMap<String, Arc<dyn Function>>,
    log: Log,
}

/// What happened, for people to read and tests to check.
#[derive(Default)]
pub(crate) struct Log {
    pub(crate) events: Vec<Event>,
    /// The children that were deleted because a pipeline no longer returned them.
    pub(crate) pruned: Vec<Existing>,
    pub(crate) released: Vec<Existing>,
    /// What the last run found wrong.
    pub(crate) problems: Vec<Diagnostic>,
    /// Why a function could not be called. That is no fault of the Composition, so nothing can be concluded.
    pub(crate) fatal: Option<Diagnostic>,
    /// The last response of each step of the last run, in order.
    pub(crate) responses: Vec<StepResponse>,
}

impl<'a> MemoryBackend<'a> {
    pub(crate) fn new(
        library: &'a Library,
        functions: &'a Functions,
        overrides: &'a StepOverrides,
        objects: &'a mut Objects,
        object: Document,
    ) -> Self {
        let state = State { objects, object, composition: None, steps: BTreeMap::new(), log: Log::default() };
        Self { library, functions, overrides, state: Mutex::new(state) }
    }

    /// Finds or starts the function of each step, which must come before any is called.
    pub(crate) async fn load(&self, pipeline: Pipeline<'_>) -> std::result::Result<(), Diagnostic> {
        let steps = pipeline.functions(self.library, self.functions, self.overrides).await?;
        self.state.lock().steps = steps;
        Ok(())
    }

    /// What happened. Problems without a place of their own point at the pipeline.
    pub(crate) fn into_log(self) -> Log {
        let State { composition, mut log, .. } = self.state.into_inner();
        if let Some(composition) = composition {
            let locate = |problem: Diagnostic| problem.or_at(&composition.manifest, "spec.pipeline");
            log.problems = log.problems.into_iter().map(locate).collect();
        }
        log
    }

    fn log_plan(&self, state: &mut State<'_>, plan: &Plan) {
        for (key, why) in &plan.refusals {
            state.log.problems.push(Diagnostic::error(format!("resource {key:?}: {why}")));
        }
        state.log.problems.extend(plan.faults.iter().map(Diagnostic::warning));
        // A cluster would find these only once the child's turn has come.
        for child in plan.withheld.iter().map(|withheld| &withheld.child) {
            let violations = self.library.schemas.admit(&mut child.manifest.clone(), None);
            state.log_violations(&child.key, violations);
        }
    }
}

impl State<'_> {
    fn log_violations(&mut self, key: &str, violations: Vec<Violation>) {
        let about = format!("resource {key:?} of {}", ObjectRef::to(&self.object));
        self.log.problems.extend(violations.into_iter().map(|violation| violation.about(&about)));
    }
}

impl Reader for MemoryBackend<'_> {
    type Object = Snapshot;

    async fn kind(&self, r#type: &TypeRef) -> Result<KindFacts> {
        let mut facts = self.library.schemas.facts(r#type);
        // A file may leave a composite's namespace to kubectl, and then its children have none either.
        if self.library.lacks_namespace(&self.state.lock().object) {
            facts.namespaced = None;
        }
        Ok(facts)
    }

    async fn get(&self, reference: &ObjectRef, from: Get) -> Result<Option<Snapshot>> {
        let state = self.state.lock();
        let store = state.objects.store();
        let found = match from {
            // The Compositions that run are the library's. The store holds only those that a pipeline has composed.
            Get::Cache(Watch::Composition | Watch::CompositionName) => {
                return Ok(self.library.history.composition(&reference.name).cloned());
            }
            Get::Cache(Watch::Revision) => {
                return Ok(self.library.history.revision(&reference.name).map(|revision| revision.object.clone()));
            }
            // Nothing converts between versions, and a function must get the one that it asks for.
            Get::CacheOrServer(Watch::Required) => store.get(reference).cloned(),
            Get::Cache(Watch::Secret) | Get::CacheOrServer(Watch::Secret) => {
                // A file may hold `stringData`, which the API server would have folded into `data`.
                let mut secret = store.get(reference).cloned();
                if let Some(secret) = &mut secret {
                    normalise(secret.make_mut());
                }
                secret
            }
            _ => store.find(reference).cloned(),
        };
        Ok(found.map(Snapshot::new))
    }

    async fn list(&self, query: Query<'_>, from: List) -> Result<Vec<Snapshot>> {
        let history = &self.library.history;
        let mut found: Vec<Snapshot> = match from {
            List::Cache(Watch::Composition) | List::CacheOnce(Watch::Composition) => {
                history.compositions().cloned().collect()
            }
            List::Cache(Watch::Revision) => history.revisions().map(|revision| revision.object.clone()).collect(),
            _ => self.state.lock().objects.store().of_type(query.r#type).cloned().map(Snapshot::new).collect(),
        };
        found.retain(|object| query.matches(object.document()));
        Ok(found)
    }

    async fn schema(&self, r#type: &TypeRef) -> Result<Option<Document>> {
        Ok(self.library.schemas.get(r#type).map(|kind| kind.schema))
    }

    async fn call(&self, step: &PipelineStep, request: &Request, _: ResponseCache) -> Result<Response> {
        let name = &step.function_ref.name;
        let function = self.state.lock().steps.get(&step.step).cloned();
        let function = function.ok_or_else(|| Error::Failed("the step is not part of this pipeline".into()))?;
        let response = function.run(request).await;
        let response = response.map_err(|error| Error::Failed(format!("function {name:?}: {error}")))?;

        let responses = &mut self.state.lock().log.responses;
        if let Some(earlier) = responses.iter().position(|earlier| earlier.step == step.step) {
            responses.truncate(earlier);
        }
        responses.push(StepResponse { step: step.step.clone(), function: name.clone(), response: response.clone() });
        Ok(response)
    }

    fn trace(&self, trace: Trace<'_>) {
        let state = &mut *self.state.lock();
        match trace {
            Trace::NoComposition(choice) => {
                state.log.problems.push(self.library.explain_no_composition(&state.object.type_ref(), choice));
            }
            Trace::PipelineFailed(error) => {
                let Some(composition) = state.composition else { return };
                let explained = Pipeline::of(composition).explain(error);
                match error.cause {
                    Cause::Call(_) => state.log.fatal = Some(explained),
                    _ => state.log.problems.push(explained),
                }
            }
            Trace::OutputRefused(why) => state.log.problems.push(Diagnostic::error(why)),
            Trace::Planned(plan) => self.log_plan(state, plan),
            Trace::Judged(judgement) => state.log.problems.extend(judgement.publishing_error().map(Diagnostic::error)),
            Trace::Removed(removal) => match removal.cause {
                RemovalCause::Prune => state.log.pruned.push(removal.child.clone()),
                RemovalCause::Release => state.log.released.push(removal.child.clone()),
                RemovalCause::Teardown | RemovalCause::Bookkeeping => {}
            },
        }
    }
}

impl Backend for MemoryBackend<'_> {
    /// A test tells the order of deletions by the round that each happens in.
    const TEARDOWN_STEPS: usize = 1;

    fn object(&self) -> Snapshot {
        Snapshot::new(self.state.lock().object.clone())
    }

    async fn patch_object(&self, patch: Value) -> Result<()> {
        let state = &mut *self.state.lock();
        let reference = ObjectRef::to(&state.object);
        let mut patched = Value::clone(state.objects.get(&reference).ok_or(Error::Stale)?);
        merge_patch::apply(&mut patched, &patch);
        // Defaults fill in what the patch has made room for, in the same generation.
        state.objects.put(objects::with_defaults(patched, &self.library.schemas));
        if let Some(stored) = state.objects.get(&reference) {
            state.object = stored.clone();
        }
        Ok(())
    }

    fn status_after(&self, report: &Report) -> Result<Value> {
        Ok(status::after(&self.state.lock().object, report, self.library))
    }

    async fn would_change(&self, _: &str, manifest: &Value, live: &Snapshot) -> Result<bool> {
        let applied = self.state.lock().objects.after_apply(manifest);
        Ok(**live.document() != objects::with_defaults(applied, &self.library.schemas))
    }

    /// Nothing else writes during a reconcile, so every precondition holds.
    async fn apply(&self, manager: &str, manifest: &Value, _: Precondition<'_, Snapshot>) -> Result<Snapshot> {
        let state = &mut *self.state.lock();
        match state.objects.apply(manifest.clone(), &self.library.schemas) {
            Ok(reference) => Ok(Snapshot::new(state.objects.get(&reference).cloned().unwrap_or_default())),
            Err(violations) => {
                let refusal = Error::Failed(Violation::joined(&violations));
                if manager.starts_with(manager::COMPOSED_PREFIX) {
                    let key = manifest.annotation(annotation::RESOURCE_NAME).unwrap_or_default();
                    state.log_violations(key, violations);
                }
                Err(refusal)
            }
        }
    }

    async fn patch(&self, live: &Snapshot, patch: Value) -> Result<Option<Snapshot>> {
        let reference = ObjectRef::to(live.document());
        let objects = &mut self.state.lock().objects;
        objects.patch(&reference, &patch);
        // A patch that takes the last finalizer leaves nothing to read back.
        Ok(Some(objects.get(&reference).cloned().map_or_else(|| live.clone(), Snapshot::new)))
    }

    async fn delete(&self, live: &Snapshot, cascade: Cascade) -> Result<()> {
        self.state.lock().objects.delete(&ObjectRef::to(live.document()), cascade);
        Ok(())
    }

    fn record(&self, event: Event, _: Option<&Snapshot>) {
        self.state.lock().log.events.push(event);
    }

    async fn prepare(&self, revision: &CompositionRevision) -> Result<Detail> {
        let name = &revision.metadata.name;
        let revision = self.library.history.revision(name);
        let composition = &revision.ok_or_else(|| Error::Failed(format!("there is no revision {name}")))?.source;
        self.state.lock().composition = Some(composition);
        if let Err(diagnostic) = self.load(Pipeline::of(composition)).await {
            let error = Error::Failed(diagnostic.message.clone());
            self.state.lock().log.fatal = Some(diagnostic);
            return Err(error);
        }
        Ok(Detail::WithManagedFields)
    }

    async fn confirm(&self, assumption: Assumption) -> Result<()> {
        let Assumption::StatusIsValid(fields) = assumption else { return Ok(()) };
        let state = &mut *self.state.lock();
        let report = Report { fields: Some(fields), ..Report::synced() };
        let Err(violations) = status::admit(state.objects, &state.object, &report, self.library) else { return Ok(()) };
        let refusal = Error::Failed(Violation::joined(&violations));
        state.log.problems.extend(status::explain(&state.object, violations, self.library));
        Err(refusal)
    }

    fn now(&self) -> Timestamp {
        NOW.parse().unwrap_or_default()
    }

    fn begin_run(&self) {
        self.state.lock().log.problems.clear();
    }
}
