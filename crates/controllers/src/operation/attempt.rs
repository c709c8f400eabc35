//! One attempt of an Operation: the pipeline, and then the applies.

use plumb_api::SecretRef;
use plumb_api::composition::PipelineStep;
use plumb_api::names::manager;
use plumb_api::operation::Operation;
use plumb_engine::PipelineHost;
use plumb_engine::backend::Error;
use plumb_engine::operation::{self, Apply};
use plumb_function::Document;
use plumb_function::pipeline::{self, Cause, Host, StepError};
use plumb_function::protocol::{Request, ResourceSelector, Response, SchemaSelector, SecretData, State};
use plumb_object::ObjectRef;
use plumb_runtime::{ReconcileContext, ReconcileError};
use plumb_status::Report;

use crate::Context;
use crate::backend::{ClusterBackend, to_engine};
use crate::functions::{Capability, Functions, Local};

/// Makes one attempt, and returns its report. An attempt that ends in a [`ReconcileError`] is not counted as a failure.
pub(super) async fn run(
    context: &Context,
    ctx: &ReconcileContext,
    operation: &Operation,
) -> Result<Report, ReconcileError> {
    confirm_current(ctx, operation).await?;
    let functions = &context.functions;
    let backend = ClusterBackend::new(ctx, functions);
    let host = OperationHost { ctx, functions, cluster: PipelineHost::new(&backend) };
    let (output, results) = pipeline::run(&host, &operation.spec.pipeline, State::default(), Document::default()).await;
    let planned = match output {
        Err(StepError { cause: Cause::Call(Error::Stale), .. }) => return Err(ReconcileError::Stale),
        Err(error) => Err(error.to_string()),
        Ok(output) => operation::plan(output.desired, &results),
    };
    for event in operation::events(&results) {
        ctx.record(event);
    }

    let mut applied = Vec::new();
    let error = match planned {
        Ok(applies) => {
            match ctx.await_writes("its resources to be applied", apply_all(ctx, applies, &mut applied)).await {
                Ok(()) => None,
                Err(ReconcileError::Failed(why)) => Some(why),
                Err(stale) => return Err(stale),
            }
        }
        Err(why) => Some(why),
    };
    Ok(operation::judge(operation, &results, &applied, error.as_deref()))
}

/// Checks that the cache is current. Just after a change of leader, it may not know that the Operation has finished.
async fn confirm_current(ctx: &ReconcileContext, operation: &Operation) -> Result<(), ReconcileError> {
    let live = ctx.cluster().api_of::<Operation>().await?.get(ctx.object().key()).await?;
    let live = live.map(|live| live.view::<Operation>()).transpose()?;
    if live.as_deref() == Some(operation) { Ok(()) } else { Err(ReconcileError::Stale) }
}

/// Once an Operation is deleted its replacement may start, whose values it must not overwrite.
async fn confirm_not_deleted(ctx: &ReconcileContext) -> Result<(), ReconcileError> {
    let object = ctx.object();
    let live = ctx.cluster().api_of::<Operation>().await?.get(object.key()).await?;
    match live {
        Some(live) if live.uid() == object.uid() && !live.is_deleting() => Ok(()),
        _ => Err(ReconcileError::Stale),
    }
}

/// Applies the resources in order, and stops at the first that fails.
async fn apply_all(
    ctx: &ReconcileContext,
    applies: Vec<Apply>,
    applied: &mut Vec<ObjectRef>,
) -> Result<(), ReconcileError> {
    let manager = format!("{}/{}", manager::OPERATION_PREFIX, ctx.object().uid());
    for planned in applies {
        let refused = |error: ReconcileError| {
            error.while_trying_to(format_args!("apply resource {:?} ({})", planned.key, planned.reference))
        };
        applied.push(apply(ctx, &manager, &planned).await.map_err(refused)?);
    }
    Ok(())
}

async fn apply(
    ctx: &ReconcileContext,
    manager: &str,
    Apply { reference, manifest, .. }: &Apply,
) -> Result<ObjectRef, ReconcileError> {
    let api = ctx.cluster().api(&reference.r#type).await?;
    let key = api.key(reference.namespace.as_deref(), &reference.name);
    if api.is_namespaced() && key.namespace().is_none() {
        return Err(ReconcileError::Failed("it has no metadata.namespace".into()));
    }
    // Each Operation is a new field manager, so even an apply that alters nothing would make a new version. A
    // WatchOperation that applies to what it watches would then never stop.
    let is_needed = match api.get(&key).await? {
        Some(live) => api.would_alter(manager, manifest, &live).await,
        None => true,
    };
    if is_needed {
        confirm_not_deleted(ctx).await?;
        api.apply(manager, manifest).await?;
    }
    Ok(ObjectRef { namespace: key.namespace().map(str::to_owned), ..reference.clone() })
}

/// The host of an Operation's pipeline. It reads as a composite's does, but its functions need the capability
/// `operation`, and their responses are never cached.
struct OperationHost<'a> {
    ctx: &'a ReconcileContext,
    functions: &'a Functions,
    cluster: PipelineHost<'a, ClusterBackend<'a>>,
}

impl Host for OperationHost<'_> {
    type Error = Error;

    async fn call(&self, step: &PipelineStep, request: &Request) -> Result<Response, Error> {
        let name = &step.function_ref.name;
        let server = self.functions.resolve(Capability::Operation, self.ctx, step).await.map_err(to_engine)?;
        let server = server.map_err(|unavailable| Error::Failed(unavailable.to_string()))?;
        let answer = match server.try_built_in(self.ctx, step, request).await.map_err(to_engine)? {
            Local::Answered(answer) => *answer,
            // The next reconcile waits for the package, and no failure is counted.
            Local::Unavailable(_) => return Err(Error::Stale),
            Local::Forward(remote) => self
                .ctx
                .await_once(|| format!("pipeline step {:?}", step.step), remote.run_uncached(request))
                .await
                .map_err(to_engine)?,
        };
        answer.map_err(|error| Error::Failed(format!("function {name:?}: {error}")))
    }

    async fn secret(&self, secret: &SecretRef) -> Result<Option<SecretData>, Error> {
        self.cluster.secret(secret).await
    }

    async fn resources(&self, selector: &ResourceSelector) -> Result<Vec<Document>, Error> {
        self.cluster.resources(selector).await
    }

    async fn schema(&self, selector: &SchemaSelector) -> Result<Option<Document>, Error> {
        self.cluster.schema(selector).await
    }
}
