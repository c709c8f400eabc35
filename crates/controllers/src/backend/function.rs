//! Calls a Composition's functions, built in or remote.

use std::time::Duration;

use plumb_api::composition::PipelineStep;
use plumb_client::digest;
use plumb_engine::backend::{Detail, ResponseCache};
use plumb_function::protocol::{Request, Response};
use plumb_function::{CallError, Function};
use plumb_runtime::{ReconcileContext, ReconcileError};

use super::ClusterBackend;
use crate::functions::{Functions, Local, Server};

/// Nothing announces that a function is back, and the contract promises to notice within 15 s.
const RETRY: Duration = Duration::from_secs(8);
/// A template may make anything. Until it has run once, it is expected to make the memory budget divided by this, so
/// that a whole fleet does not find out at the same time.
const FIRST_CALL: usize = 8;

#[tracing::instrument(name = "function", level = "trace", skip_all, fields(step = step.step, function = step.function_ref.name))]
pub(super) async fn call(
    backend: &ClusterBackend<'_>,
    step: &PipelineStep,
    request: &Request,
    cache: ResponseCache,
) -> Result<Response, ReconcileError> {
    let ClusterBackend { ctx, functions, footprint, .. } = backend;
    let name = &step.function_ref.name;
    let server = functions.for_composition(ctx, step).await?;
    let server = server.map_err(|unavailable| ReconcileError::Failed(unavailable.to_string()))?;
    let step_id = digest((*backend.revision.lock(), &step.step));
    let expected = functions.outputs.get(step_id);
    let bytes = match server {
        Server::Builtin(_) | Server::BuiltinFirst(..) => {
            footprint.lock().bytes_while_making(expected.unwrap_or(ctx.memory_budget() / FIRST_CALL))
        }
        Server::Remote(_) => footprint.lock().bytes_while_calling(expected),
    };
    ctx.reserve(bytes).await?;
    let describe = || format!("function {name:?} in pipeline step {:?}", step.step);
    let answer = match (server.try_built_in(ctx, step, request).await?, cache) {
        (Local::Answered(answer), _) => *answer,
        (Local::Unavailable(why), _) => return Err(ReconcileError::Failed(why.to_string())),
        (Local::Forward(remote), ResponseCache::Use) => ctx.await_cancellable(describe, remote.run(request)).await?,
        (Local::Forward(remote), ResponseCache::Bypass) => {
            ctx.await_cancellable(describe, remote.run_uncached(request)).await?
        }
    };
    let response = answer.map_err(|error| {
        if !matches!(error, CallError::Rounded { .. }) {
            ctx.run_again_within(RETRY);
        }
        ReconcileError::Failed(format!("function {name:?}: {error}"))
    })?;
    functions.outputs.set(step_id, footprint.lock().add_response(&response));
    let bytes = footprint.lock().bytes();
    ctx.reserve(bytes).await?;
    Ok(response)
}

/// Only built-ins can promise not to look at `managedFields`. A step that cannot be served fails when it is called.
pub(super) async fn detail_for(ctx: &ReconcileContext, functions: &Functions, steps: &[PipelineStep]) -> Detail {
    for step in steps {
        match functions.for_composition(ctx, step).await {
            Ok(Ok(Server::Builtin(builtin))) if !builtin.reads_managed_fields(step.input.as_ref()) => {}
            _ => return Detail::WithManagedFields,
        }
    }
    Detail::Content
}
