//! The cluster, as a pipeline sees it.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use plumb_api::SecretRef;
use plumb_api::composition::PipelineStep;
use plumb_client::{Api, ApiError, Selector};
use plumb_compose::{Turn, secret_data};
use plumb_function::pipeline::Host;
use plumb_function::protocol::{Match, Request, ResourceSelector, Response, SchemaSelector, SecretData};
use plumb_function::{CallError, Document, Function};
use plumb_object::TypeRef;
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};

use super::observe::{self, Detail};
use crate::functions::{Functions, Server};

const REQUIRED: WatchSpec = WatchSpec { role: "RequiredResource", predicate: Predicate::Everything };
/// Nothing announces that a function is back, and the contract promises to notice within 15 s.
const FUNCTION_RETRY: Duration = Duration::from_secs(8);

pub(crate) struct ClusterHost<'a> {
    ctx: &'a ReconcileContext,
    functions: &'a Functions,
    /// OpenAPI documents are large, so a pass fetches each schema once.
    schemas: Mutex<HashMap<TypeRef, Option<Document>>>,
    stability: Mutex<Stability>,
}

/// Whether the functions answer one request in one way, which is asked only of a pass that does not settle.
#[derive(Default, PartialEq, Eq)]
enum Stability {
    #[default]
    Assumed,
    /// Each step is called twice.
    InDoubt,
    /// This step's answers differed.
    Disproved(String),
}

impl<'a> ClusterHost<'a> {
    pub(crate) fn new(ctx: &'a ReconcileContext, functions: &'a Functions) -> Self {
        Self { ctx, functions, schemas: Mutex::default(), stability: Mutex::default() }
    }

    pub(super) fn begin_last_run(&self) {
        *self.stability.lock() = Stability::InDoubt;
    }

    pub(super) fn turn(&self) -> Turn {
        match *self.stability.lock() {
            Stability::Assumed => Turn::Early,
            Stability::InDoubt => Turn::Last,
            Stability::Disproved(_) => Turn::Hopeless,
        }
    }

    pub(super) fn unstable_step(&self) -> Option<String> {
        match &*self.stability.lock() {
            Stability::Disproved(step) => Some(step.clone()),
            _ => None,
        }
    }

    /// Only built-ins can promise not to look at `managedFields`. A step that cannot be served fails when it is called.
    pub(super) async fn detail_for(&self, steps: &[PipelineStep]) -> Detail {
        for step in steps {
            match self.functions.for_composition(self.ctx, &step.function_ref.name).await {
                Ok(Ok(Server::Builtin(builtin))) if !builtin.reads_managed_fields(step.input.as_ref()) => {}
                _ => return Detail::WithManagedFields,
            }
        }
        Detail::Content
    }

    fn is_in_doubt(&self) -> bool {
        *self.stability.lock() == Stability::InDoubt
    }

    #[tracing::instrument(name = "function", level = "trace", skip_all, fields(step = step.step, function = step.function_ref.name))]
    async fn call_once(
        &self,
        server: &Server,
        step: &PipelineStep,
        request: &Request,
    ) -> Result<Response, ReconcileError> {
        let answer = match server {
            Server::Builtin(builtin) => builtin.function().run(request).await,
            Server::Remote(remote) if self.is_in_doubt() => {
                self.ctx.await_cancellable(|| describe(step), remote.run_uncached(request)).await?
            }
            Server::Remote(remote) => self.ctx.await_cancellable(|| describe(step), remote.run(request)).await?,
        };
        answer.map_err(|error| {
            if !matches!(error, CallError::Rounded { .. }) {
                self.ctx.run_again_within(FUNCTION_RETRY);
            }
            ReconcileError::Failed(format!("function {:?}: {error}", step.function_ref.name))
        })
    }
}

fn describe(step: &PipelineStep) -> String {
    format!("function {:?} in pipeline step {:?}", step.function_ref.name, step.step)
}

impl Host for ClusterHost<'_> {
    type Error = ReconcileError;

    async fn call(&self, step: &PipelineStep, request: &Request) -> Result<Response, ReconcileError> {
        let server = self.functions.for_composition(self.ctx, &step.function_ref.name).await?;
        let server = server.map_err(|unserved| ReconcileError::Failed(unserved.to_string()))?;
        let response = self.call_once(&server, step, request).await?;
        if self.is_in_doubt() {
            let again = self.call_once(&server, step, request).await?;
            if (&again.desired, &again.context) != (&response.desired, &response.context) {
                *self.stability.lock() = Stability::Disproved(describe(step));
            }
        }
        Ok(response)
    }

    async fn secret(&self, secret: &SecretRef) -> Result<Option<SecretData>, ReconcileError> {
        Ok(observe::secret(self.ctx, secret).await?.map(|secret| secret_data(&secret)))
    }

    async fn resources(&self, selector: &ResourceSelector) -> Result<Vec<Document>, ReconcileError> {
        let api = api_or_wait(self.ctx, &TypeRef::new(&selector.api_version, &selector.kind)).await?;
        let namespace = selector.namespace.clone();
        let found = match &selector.matching {
            Some(Match::Name(name)) => {
                Vec::from_iter(self.ctx.get_or_fetch(&api, &api.key(namespace.as_deref(), name), REQUIRED).await?)
            }
            Some(Match::Labels(matching)) => {
                self.ctx.select(&api, Selector { namespace, labels: matching.labels.clone() }, REQUIRED).await?
            }
            None => self.ctx.select(&api, Selector { namespace, ..Selector::default() }, REQUIRED).await?,
        };
        let mut documents = Vec::new();
        for object in found {
            documents.push(plumb_managed::hidden::reveal(self.ctx, object.json()?).await?.into());
        }
        Ok(documents)
    }

    async fn schema(&self, selector: &SchemaSelector) -> Result<Option<Document>, ReconcileError> {
        let r#type = TypeRef::new(&selector.api_version, &selector.kind);
        if let Some(known) = self.schemas.lock().get(&r#type) {
            return Ok(known.clone());
        }
        self.ctx.wake_on_crd_changes().await;
        let schema = self.ctx.cluster().schema(&r#type).await?.map(Document::from);
        // The server publishes a new kind's schema a little after it serves the kind.
        if schema.is_none() && self.ctx.cluster().api(&r#type).await.is_ok() {
            self.ctx.retry();
        }
        self.schemas.lock().insert(r#type, schema.clone());
        Ok(schema)
    }
}

/// The client for a kind. If there is none, the arrival of its CRD starts the next pass.
pub(crate) async fn api_or_wait(ctx: &ReconcileContext, r#type: &TypeRef) -> Result<Api, ApiError> {
    let api = ctx.cluster().api(r#type).await;
    if let Err(ApiError::UnknownKind { .. }) = api {
        ctx.wake_on_crd_changes().await;
    }
    api
}
