//! The controllers for Operations and for the two kinds that create them.

mod attempt;
mod cron;
mod reconciler;
mod trigger;
mod watch;

use std::sync::Arc;

use plumb_api::operation::{CronOperation, Operation, WatchOperation};
use plumb_client::ApiError;
use plumb_object::Kind;
use plumb_runtime::{Controller, Profile};

use crate::Context;

pub(crate) async fn start(context: &Arc<Context>) -> Result<[Controller; 3], ApiError> {
    let runtime = &context.runtime;
    let cluster = runtime.cluster();
    let profile = |kind: &'static str, failure_reason| {
        Profile::new(format!("ops/{}.ops.crossplane.io", kind.to_lowercase()), kind, failure_reason)
    };
    Ok([
        runtime.start(
            profile(Operation::KIND, "RunPipelineStep"),
            cluster.api_of::<Operation>().await?,
            reconciler::Operations(context.clone()),
        ),
        runtime.start(
            profile(CronOperation::KIND, trigger::CREATE_OPERATION),
            cluster.api_of::<CronOperation>().await?,
            cron::CronOperations,
        ),
        runtime.start(
            profile(WatchOperation::KIND, trigger::CREATE_OPERATION),
            cluster.api_of::<WatchOperation>().await?,
            watch::WatchOperations,
        ),
    ])
}
