//! Says on each config whether its credentials load and how many Objects use it, and keeps it while any does.

use std::sync::Arc;

use plumb_managed::ConfigName;
use plumb_runtime::{ReconcileContext, ReconcileError, Reconciler};
use plumb_status::types::READY;
use plumb_status::{Condition, Event, Report, reasons};

use crate::Context;
use crate::access::{Client, client_for, kubeconfig_copy};
use crate::api::Family;

pub(crate) struct Configs {
    pub(crate) context: Arc<Context>,
    pub(crate) family: Family,
    pub(crate) kind: &'static str,
}

impl Reconciler for Configs {
    type Memory = Option<Client>;
    const PAUSABLE: bool = false;

    async fn reconcile(&self, ctx: &ReconcileContext, client: &mut Self::Memory) -> Result<Report, ReconcileError> {
        let config = ctx.object();
        let usages = self.family.usages();
        let kind = (self.family == Family::Namespaced).then(|| self.kind.to_owned());
        let name = ConfigName { kind, name: config.key().name().to_owned() };
        if config.is_deleting() {
            let discard = async { Ok(kubeconfig_copy::discard(&self.context, ctx, &config).await?) };
            return usages.release(ctx, &name, discard).await;
        }
        let users = usages.count(ctx, &name).await?;
        let loaded =
            ctx.await_cancellable(|| "its credentials".into(), client_for(&self.context, ctx, &config)).await?;
        let report = match &loaded {
            Ok(_) => Report::ready(),
            Err(failure) => {
                failure.report().with(Condition::new(READY, false, reasons::UNAVAILABLE).because(&failure.message))
            }
        };
        // The config works without the copy, so a failure here does not change its status.
        if loaded.is_ok()
            && let Err(failure) = kubeconfig_copy::sync(&self.context, ctx, &config).await
        {
            ctx.record(Event::warning("CannotCopyKubeconfig", failure.message));
            ctx.retry();
        }
        *client = loaded.ok();
        Ok(Report { fields: Some([("users".to_owned(), users.into())].into_iter().collect()), ..report })
    }
}
