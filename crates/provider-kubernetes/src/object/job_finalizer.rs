//! Takes off the finalizer that keeps a Job until its outcome is recorded. `job` says when a Job gets it.

use std::sync::Arc;
use std::time::Duration;

use plumb_client::{Api, ApiError, Object};
use plumb_managed::Failure;
use plumb_runtime::ReconcileContext;
use plumb_status::Event;
use serde_json::json;

use super::job::FINALIZER;
use super::record::RecordedTarget;
use crate::Context;
use crate::access::Connection;

const MAX_CONFLICTS: usize = 5;
/// An Object that orphans its target must be able to go though the cluster does not answer.
const TIMEOUT: Duration = Duration::from_secs(10);

/// Takes the finalizer off a Job. Returns the Job as it then is.
pub(super) async fn remove(api: &Api, mut job: Arc<Object>) -> Result<Arc<Object>, ApiError> {
    let mut conflicts = 0;
    loop {
        let metadata = job.metadata();
        let others: Vec<_> = metadata.finalizers.iter().filter(|name| *name != FINALIZER).collect();
        if others.len() == metadata.finalizers.len() {
            return Ok(job);
        }
        match api.merge(&job, json!({"metadata": {"finalizers": others}})).await {
            Err(error) if (error.is_conflict() || error.is_not_found()) && conflicts < MAX_CONFLICTS => conflicts += 1,
            outcome => return outcome,
        }
        match api.get(job.key()).await? {
            Some(newer) if newer.uid() == job.uid() => job = newer,
            _ => return Ok(job),
        }
    }
}

/// Takes the finalizer off a Job that the Object no longer follows. If its cluster is out of reach, an event says so.
///
/// `current_uid` is the UID of the Job that it does follow, to which an earlier config may lead as well.
pub(super) async fn release(
    context: &Context,
    ctx: &ReconcileContext,
    recorded: &RecordedTarget,
    current_uid: Option<&str>,
) -> Result<(), Failure> {
    let target = &recorded.target;
    // The outer error is a failure to connect, and the inner one the cluster's answer.
    let removal = async {
        let connection = Connection::open(context, ctx, &recorded.config).await?;
        let api = connection.api(ctx, &target.r#type).await?;
        Ok::<_, Failure>(match api.get(&api.key(target.namespace.as_deref(), &target.name)).await {
            Ok(Some(job)) if Some(job.uid()) != current_uid => remove(&api, job).await.map(drop),
            other => other.map(drop),
        })
    };
    let why = match tokio::time::timeout(TIMEOUT, removal).await {
        Ok(Ok(Ok(()))) => return Ok(()),
        Ok(Ok(Err(error @ ApiError::Refused { code: 409 | 429 | 500.., .. }))) => {
            return Err(Failure::from(error).while_trying_to(format_args!("take the finalizer off {target}")));
        }
        Ok(Ok(Err(error))) => error.to_string(),
        Ok(Err(failure)) => failure.message,
        Err(_) => "its cluster does not answer".to_owned(),
    };
    ctx.record(Event::warning("LeftFinalizer", format!("{target} may still have the finalizer {FINALIZER}: {why}")));
    Ok(())
}
