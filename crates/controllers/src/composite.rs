//! The controller for the composites of one XRD. The engine does the work, through a [`ClusterBackend`].

use std::sync::Arc;
use std::time::Duration;

use plumb_client::Key;
use plumb_engine::{Reconciled, reconcile_composite};
use plumb_runtime::{ReconcileContext, ReconcileError, Reconciler};
use plumb_status::Report;

use crate::backend::{ClusterBackend, to_runtime};
use crate::{Context, definition};

pub(crate) struct Composites {
    context: Arc<Context>,
    xrd: Key,
}

impl Composites {
    pub(crate) fn new(context: Arc<Context>, xrd: &str) -> Self {
        Self { context, xrd: Key::named(xrd) }
    }

    /// Requeues for the end of the functions' TTL, and for any polling that was asked for.
    fn requeue(&self, ctx: &ReconcileContext, ttl: Option<Duration>) {
        // Never before a TTL has ended, when the response cache would only repeat itself.
        if let Some(delay) = ttl.and_then(|ttl| with_jitter(ttl, 1.0)) {
            ctx.run_again_within(delay);
        }
        let poll_interval = ctx.asked_poll_interval().or(self.context.settings.poll_interval);
        if let Some(delay) = poll_interval.and_then(|interval| with_jitter(interval, 0.9)) {
            ctx.run_again_within(delay);
        }
    }
}

/// Between `least` times the delay and a tenth more than the delay, so that a fleet does not run in step. A delay too
/// long to count is as good as never.
fn with_jitter(delay: Duration, least: f64) -> Option<Duration> {
    let factor = least + fastrand::f64() * (1.1 - least);
    Duration::try_from_secs_f64(delay.as_secs_f64() * factor).ok()
}

impl Reconciler for Composites {
    type Memory = ();

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let xrd = definition::read(ctx, &self.xrd).await?;
        let definition = definition::of(&xrd, self.context.settings.crd_style);
        let backend = ClusterBackend::new(ctx, &self.context.functions);
        let Reconciled { report, has_run, ttl } =
            reconcile_composite(&backend, &definition).await.map_err(to_runtime)?;
        if has_run {
            self.requeue(ctx, ttl);
        }
        Ok(report)
    }
}
