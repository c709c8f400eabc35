//! The engine's backend for a cluster: reads come from the runtime's cache, and writes go to the API server.

mod footprint;
mod function;
mod object;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use plumb_api::composition::{CompositionRevision, PipelineStep};
use plumb_api::xrd::is_composing_category;
use plumb_client::{Api, ApiError, Object, Propagation, Selector, digest};
use plumb_engine::backend::{
    Assumption, Backend, Detail, Error, Get, Hint, List, Precondition, Query, Reader, ResponseCache, Result, Watch,
};
use plumb_engine::{Cascade, KindFacts};
use plumb_function::Document;
use plumb_function::protocol::{Request, Response};
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use plumb_status::fight::Fight;
use plumb_status::{Event, Report};
use serde_json::Value;

use self::footprint::Footprint;
pub(crate) use self::footprint::StepOutputs;
use self::object::ClusterObject;
use crate::functions::Functions;

/// What the status says that a reconcile waits for, when writes are slow.
const API_SERVER: &str = "the API server to answer for the composed resources";

/// Lasts for one reconcile.
pub(crate) struct ClusterBackend<'a> {
    ctx: &'a ReconcileContext,
    functions: &'a Functions,
    /// OpenAPI documents are large, so a reconcile fetches each schema once.
    schemas: Mutex<HashMap<TypeRef, Option<Document>>>,
    footprint: Mutex<Footprint>,
    /// A digest of the UID of the revision that is run.
    revision: Mutex<u64>,
}

impl<'a> ClusterBackend<'a> {
    pub(crate) fn new(ctx: &'a ReconcileContext, functions: &'a Functions) -> Self {
        Self { ctx, functions, schemas: Mutex::default(), footprint: Mutex::default(), revision: Mutex::default() }
    }

    /// Waits for room for objects that the engine is about to parse.
    async fn make_room_for(&self, objects: &[Arc<Object>], watch: Watch) -> std::result::Result<(), ReconcileError> {
        let bytes = {
            let mut footprint = self.footprint.lock();
            match watch {
                Watch::Child => objects.iter().for_each(|child| footprint.add_child(child)),
                Watch::Required => objects.iter().for_each(|object| footprint.add_required(object)),
                _ => return Ok(()),
            }
            footprint.bytes()
        };
        if watch == Watch::Child { self.ctx.reserve(bytes).await } else { self.ctx.parse_shared(objects, bytes).await }
    }

    /// The client for a kind in any version. If none is served, the next change to a CRD starts a reconcile.
    async fn api_in_any_version(&self, r#type: &TypeRef) -> std::result::Result<Option<Api>, ApiError> {
        let api = self.ctx.cluster().api_in_any_version(r#type).await;
        if matches!(api, Ok(None) | Err(ApiError::Unserved { .. })) {
            self.ctx.wake_on_crd_changes().await;
        }
        api
    }

    async fn read(&self, reference: &ObjectRef, from: Get) -> std::result::Result<Option<ClusterObject>, ApiError> {
        let Some(api) = self.api_in_any_version(&reference.r#type).await? else { return Ok(None) };
        let key = api.key(reference.namespace.as_deref(), &reference.name);
        let found = match from {
            Get::Cache(watch) => self.ctx.get(&api, &key, watch_spec(watch)).await?,
            Get::CacheOrServer(watch) => self.ctx.get_or_fetch(&api, &key, watch_spec(watch)).await?,
            Get::AsSeen(watch) => self.ctx.get_as_seen(&api, &key, watch_spec(watch)).await?,
            Get::Server => api.get(&key).await?,
            Get::ServerIfReadable(watch) => match api.get(&key).await? {
                // The server's answer has entered the cache, and reading it from there starts the watch.
                Some(_) => self.ctx.get_or_fetch(&api, &key, watch_spec(watch)).await?,
                None => None,
            },
        };
        Ok(found.map(|object| ClusterObject { api, object }))
    }
}

impl Reader for ClusterBackend<'_> {
    type Object = ClusterObject;

    async fn kind(&self, r#type: &TypeRef) -> Result<KindFacts> {
        let api = api_or_wait(self.ctx, r#type).await.map_err(to_engine)?;
        Ok(KindFacts {
            namespaced: Some(api.is_namespaced()),
            has_status: api.has_status(),
            composes: api.categories().iter().any(|category| is_composing_category(category)),
        })
    }

    async fn get(&self, reference: &ObjectRef, from: Get) -> Result<Option<ClusterObject>> {
        match (self.read(reference, from).await, from) {
            (Err(ApiError::Refused { code: 403 | 405, .. } | ApiError::Malformed(_)), Get::ServerIfReadable(_)) => {
                Ok(None)
            }
            (Ok(Some(found)), Get::Cache(watch) | Get::CacheOrServer(watch)) => {
                self.make_room_for(std::slice::from_ref(&found.object), watch).await.map_err(to_engine)?;
                Ok(Some(found))
            }
            (found, _) => found.map_err(to_engine),
        }
    }

    async fn list(&self, query: Query<'_>, from: List) -> Result<Vec<ClusterObject>> {
        let api = api_or_wait(self.ctx, query.r#type).await.map_err(to_engine)?;
        let selector = Selector { namespace: query.namespace.map(str::to_owned), labels: query.labels.clone() };
        let found = match from {
            List::Cache(watch) => {
                let found = self.ctx.select(&api, selector, watch_spec(watch)).await.map_err(to_engine)?;
                self.make_room_for(&found, watch).await.map_err(to_engine)?;
                found
            }
            List::CacheOnce(watch) => {
                let found = self.ctx.select(&api, selector.clone(), watch_spec(watch)).await.map_err(to_engine)?;
                self.ctx.forget(&api, selector, watch_spec(watch));
                found
            }
            List::Server => api.list(&selector).await.map_err(to_engine)?,
            List::Unowned => self.ctx.unowned_children(&api, &selector),
        };
        Ok(found.into_iter().map(|object| ClusterObject { api: api.clone(), object }).collect())
    }

    async fn schema(&self, r#type: &TypeRef) -> Result<Option<Document>> {
        if let Some(known) = self.schemas.lock().get(r#type) {
            return Ok(known.clone());
        }
        self.ctx.wake_on_crd_changes().await;
        let schema = self.ctx.cluster().schema(r#type).await.map_err(to_engine)?.map(Document::from);
        // The server publishes a new kind's schema a little after it serves the kind.
        if schema.is_none() && self.ctx.cluster().api(r#type).await.is_ok() {
            self.ctx.retry();
        }
        self.schemas.lock().insert(r#type.clone(), schema.clone());
        Ok(schema)
    }

    async fn call(&self, step: &PipelineStep, request: &Request, cache: ResponseCache) -> Result<Response> {
        function::call(self, step, request, cache).await.map_err(to_engine)
    }

    async fn is_cluster_scoped(&self, r#type: &TypeRef) -> bool {
        matches!(self.ctx.cluster().api_in_any_version(r#type).await, Ok(Some(api)) if !api.is_namespaced())
    }

    async fn reveal(&self, object: Document) -> Result<Document> {
        let revealed = plumb_managed::hidden::reveal(self.ctx, object.shared().clone()).await;
        Ok(revealed.map_err(to_engine)?.into())
    }
}

impl Backend for ClusterBackend<'_> {
    fn object(&self) -> ClusterObject {
        ClusterObject { api: self.ctx.api().clone(), object: self.ctx.object() }
    }

    async fn patch_object(&self, patch: Value) -> Result<()> {
        self.ctx.patch_object(patch).await.map_err(to_engine)?;
        Ok(())
    }

    fn status_after(&self, report: &Report) -> Result<Value> {
        self.ctx.status_after(report).map_err(to_engine)
    }

    async fn would_change(&self, manager: &str, manifest: &Value, live: &ClusterObject) -> Result<bool> {
        self.ctx.would_change(&live.api, manager, manifest, &live.object).await.map_err(to_engine)
    }

    fn fight(&self, manager: &str, live: &ClusterObject) -> Option<Fight> {
        self.ctx.fight(manager, live.object.uid())
    }

    async fn apply(
        &self,
        manager: &str,
        manifest: &Value,
        precondition: Precondition<'_, ClusterObject>,
    ) -> Result<ClusterObject> {
        let api = self.ctx.cluster().api(&manifest.type_ref()).await.map_err(to_engine)?;
        let applied = match precondition {
            Precondition::None => self.ctx.apply(&api, manager, manifest).await.map_err(ReconcileError::from),
            Precondition::Absent => self.ctx.apply_over(&api, manager, manifest, None).await,
            Precondition::Version(live) => self.ctx.apply_over(&api, manager, manifest, Some(&live.object)).await,
        };
        Ok(ClusterObject { object: applied.map_err(to_engine)?, api })
    }

    async fn patch(&self, live: &ClusterObject, patch: Value) -> Result<Option<ClusterObject>> {
        match live.api.merge(&live.object, patch).await {
            Ok(object) => Ok(Some(ClusterObject { api: live.api.clone(), object })),
            Err(error) if error.is_conflict() || error.is_not_found() => {
                self.ctx.retry();
                Ok(None)
            }
            Err(error) => Err(to_engine(error)),
        }
    }

    async fn delete(&self, live: &ClusterObject, cascade: Cascade) -> Result<()> {
        let propagation = match cascade {
            Cascade::Background => Propagation::Background,
            Cascade::Foreground => Propagation::Foreground,
        };
        live.api.delete(&live.object, propagation).await.map_err(to_engine)
    }

    fn record(&self, event: Event, other: Option<&ClusterObject>) {
        match other {
            Some(other) => self.ctx.record_about(&other.api, &other.object, event),
            None => self.ctx.record(event),
        }
    }

    fn begin_run(&self) {
        self.footprint.lock().begin_run();
        self.ctx.start_over();
    }

    async fn prepare(&self, revision: &CompositionRevision) -> Result<Detail> {
        *self.revision.lock() = digest(&revision.metadata.uid);
        Ok(function::detail_for(self.ctx, self.functions, &revision.spec.pipeline).await)
    }

    async fn confirm(&self, assumption: Assumption) -> Result<()> {
        let confirmed = match assumption {
            Assumption::ObjectIsCurrent => self.ctx.confirm_object().await,
            Assumption::ReadsAreCurrent => self.ctx.confirm_reads().await,
            Assumption::StatusIsValid(fields) => self.ctx.check_status(fields).await,
        };
        confirmed.map_err(to_engine)
    }

    fn await_writes<T: Send>(&self, writes: impl Future<Output = T> + Send) -> impl Future<Output = T> + Send {
        self.ctx.await_writes(API_SERVER, writes)
    }

    fn hint(&self, hint: Hint) {
        match hint {
            Hint::ExpectBurst => self.ctx.expect_burst(),
            Hint::ExpectAnswer => self.ctx.expect_answer(),
            Hint::Deadline(left) => self.ctx.run_again_within(left),
            Hint::Unsettled { .. } => self.ctx.slow_down(),
        }
    }
}

fn watch_spec(watch: Watch) -> WatchSpec {
    let (role, predicate) = match watch {
        Watch::Child => ("ComposedResource", Predicate::Everything),
        Watch::Secret => ("Secret", Predicate::Everything),
        Watch::Required => ("RequiredResource", Predicate::Everything),
        Watch::Claim => ("Claim", Predicate::Existence),
        Watch::Composite => ("CompositeResource", Predicate::Everything),
        Watch::CompositionName => ("Composition", Predicate::Existence),
        Watch::Composition => ("Composition", Predicate::SpecOrMetadata),
        Watch::Revision => ("CompositionRevision", Predicate::SpecOrMetadata),
    };
    WatchSpec { role, predicate }
}

/// The client for a kind. If there is none, the arrival of its CRD starts the next reconcile.
pub(crate) async fn api_or_wait(ctx: &ReconcileContext, r#type: &TypeRef) -> std::result::Result<Api, ApiError> {
    let api = ctx.cluster().api(r#type).await;
    if let Err(ApiError::UnknownKind { .. }) = api {
        ctx.wake_on_crd_changes().await;
    }
    api
}

/// An error of the runtime or its client, as the engine knows it.
pub(crate) fn to_engine(error: impl Into<ReconcileError>) -> Error {
    match error.into() {
        ReconcileError::Stale => Error::Stale,
        ReconcileError::Failed(message) => Error::Failed(message),
    }
}

/// An error of the engine, as the runtime knows it.
pub(crate) fn to_runtime(error: Error) -> ReconcileError {
    match error {
        Error::Stale => ReconcileError::Stale,
        Error::Failed(message) => ReconcileError::Failed(message),
    }
}
