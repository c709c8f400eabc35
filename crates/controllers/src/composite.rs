//! The controller for the composites of one XRD.

mod apply;
mod draft;
mod effort;
mod host;
pub(crate) mod observe;
pub(crate) mod publish;
mod recover;
mod rediscover;
pub(crate) mod remove;
mod run;
pub(crate) mod select;
mod tell;

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use plumb_client::Key;

use plumb_compose::{Composite, Rules};
use plumb_runtime::{ReconcileContext, ReconcileError, Reconciler};
use plumb_status::{Report, reasons};

pub(crate) use self::host::{ClusterHost, api_or_wait};
use self::run::Runs;
use crate::Context;

/// How many requests one composite has in flight, so that a large one leaves room for others.
const PARALLEL: usize = 16;

pub(crate) struct Composites {
    context: Arc<Context>,
    xrd: Key,
}

impl Composites {
    pub(crate) fn new(context: Arc<Context>, xrd: &str) -> Self {
        Self { context, xrd: Key::named(xrd) }
    }

    /// The earliest of the functions' TTL and any polling that was asked for.
    fn schedule(&self, ctx: &ReconcileContext, ttl: Option<Duration>) {
        let poll = ctx.asked_poll_interval().or(self.context.settings.poll_interval);
        // Never before a TTL has ended, when the response cache would only repeat itself.
        for (delay, least) in [(ttl, 1.0), (poll, 0.9)] {
            let factor = least + fastrand::f64() * (1.1 - least);
            if let Some(Ok(jittered)) = delay.map(|delay| Duration::try_from_secs_f64(delay.as_secs_f64() * factor)) {
                ctx.run_again_within(jittered);
            }
        }
    }
}

impl Reconciler for Composites {
    type Memory = ();

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let xrd = crate::xrd::read(ctx, &self.xrd).await?;
        let rules = Rules::from(&*xrd);
        let composite = Composite::new(ctx.object().content()?, &rules);
        if composite.is_deleting() {
            return remove::tear_down(ctx, &composite.recovered()).await;
        }
        let composite = recover::bookkeeping(ctx, &rules).await?;
        if let Some(waiting) = recover::await_restore(ctx, &composite, self.context.settings.crd_style).await? {
            return Ok(waiting);
        }

        let (selection, revision) = select::revision(ctx, &composite, &xrd).await?;
        if let Some(question) = select::doubt_pin(ctx, &composite, &xrd, &selection, &revision).await? {
            return Ok(Report::stalled(reasons::INVALID_PIN, &question));
        }
        let rules = rules.clone().under(&revision.metadata);
        let (report, ttl) = Runs::new(&self.context, ctx, &rules, &selection, &revision).until_settled().await?;
        self.schedule(ctx, ttl);
        Ok(report)
    }
}

/// Awaits some requests, several at a time, and returns their answers in order.
pub(crate) async fn in_parallel<F: Future>(requests: Vec<F>) -> Vec<F::Output> {
    futures::stream::iter(requests).buffered(PARALLEL).collect().await
}
