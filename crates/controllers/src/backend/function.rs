//! Calls a Composition's functions, built in or remote.

use std::time::Duration;

use plumb_api::composition::PipelineStep;
use plumb_engine::backend::{Detail, ResponseCache};
use plumb_function::protocol::{Request, Response};
use plumb_function::{CallError, Function};
use plumb_runtime::{ReconcileContext, ReconcileError};

use crate::functions::{Functions, Local, Server};

/// Nothing announces that a function is back, and the contract promises to notice within 15 s.
const RETRY: Duration = Duration::from_secs(8);

#[tracing::instrument(name = "function", level = "trace", skip_all, fields(step = step.step, function = step.function_ref.name))]
pub(super) async fn call(
    ctx: &ReconcileContext,
    functions: &Functions,
    step: &PipelineStep,
    request: &Request,
    cache: ResponseCache,
) -> Result<Response, ReconcileError> {
    let name = &step.function_ref.name;
    let server = functions.for_composition(ctx, step).await?;
    let server = server.map_err(|unavailable| ReconcileError::Failed(unavailable.to_string()))?;
    let describe = || format!("function {name:?} in pipeline step {:?}", step.step);
    let answer = match (server.try_built_in(ctx, step, request).await?, cache) {
        (Local::Answered(answer), _) => *answer,
        (Local::Unavailable(why), _) => return Err(ReconcileError::Failed(why.to_string())),
        (Local::Forward(remote), ResponseCache::Use) => ctx.await_cancellable(describe, remote.run(request)).await?,
        (Local::Forward(remote), ResponseCache::Bypass) => {
            ctx.await_cancellable(describe, remote.run_uncached(request)).await?
        }
    };
    answer.map_err(|error| {
        if !matches!(error, CallError::Rounded { .. }) {
            ctx.run_again_within(RETRY);
        }
        ReconcileError::Failed(format!("function {name:?}: {error}"))
    })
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
