//! Decides what serves a Function, and says on it whether it can be called.

use std::sync::Arc;
use std::time::Duration;

use plumb_api::names::annotation::{ENDPOINT, PACKAGE_ON_DEMAND, RUNTIME};
use plumb_api::package::{Function, FunctionRevision, PackageKind, package_needed, runs_on_demand};
use plumb_function::remote::{Endpoint, Remotes};
use plumb_runtime::{ReconcileContext, ReconcileError, Reconciler};
use plumb_status::{Condition, Report};
use serde_json::json;

use super::demand::Demand;
use super::{Installation, LastResolved, adoption, health, is_active, unserved};
use crate::source::image_configs;
use crate::status::{HEALTHY, unhealthy};
use crate::{FunctionBackend, Shared};

/// Nothing announces that an endpoint has died or come back, so it is tried this often.
const PROBE_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct FunctionReconciler {
    pub(crate) shared: Arc<Shared>,
    pub(crate) remotes: Remotes,
}

/// Closes a Function's connections when it is deleted.
pub(crate) struct ConnectionGuard {
    remotes: Remotes,
    name: String,
}

impl Drop for ConnectionGuard {
    fn drop(&mut self) {
        self.remotes.forget(&self.name);
    }
}

impl Reconciler for FunctionReconciler {
    type Memory = (Option<ConnectionGuard>, LastResolved, Demand);

    async fn reconcile(
        &self,
        ctx: &ReconcileContext,
        (connected, resolved, demand): &mut Self::Memory,
    ) -> Result<Report, ReconcileError> {
        let function = ctx.object().view::<Function>()?;
        let (name, annotations) = (&function.metadata.name, &function.metadata.annotations);
        connected.get_or_insert_with(|| ConnectionGuard { remotes: self.remotes.clone(), name: name.clone() });

        adoption::adopt_revisions(ctx, PackageKind::Function).await?;
        let (installation, backend) = self.observe(ctx, &function).await?;

        let is_installed = match annotations.get(RUNTIME).map(String::as_str) {
            _ if annotations.contains_key(ENDPOINT) || installation.foreign().is_some() => false,
            Some(runtime) => runtime == "package",
            None if matches!(backend, Ok(FunctionBackend::Builtin(_) | FunctionBackend::BuiltinFirst { .. })) => {
                installation.has_active_revision() && !runs_on_demand(&function.metadata, &function.status)
            }
            None => true,
        };
        if is_installed {
            if self.shared.builtins.functions.is_known_release(&function.spec.package) {
                installation.mark_as_package().await?;
            }
            let report = installation.install(resolved).await?;
            return self.confirmed(ctx, report, backend).await;
        }
        match backend {
            Ok(FunctionBackend::BuiltinFirst { builtin, .. }) if installation.foreign().is_none() => {
                let need = demand.read(ctx, &*self.shared.builtins.functions, &function).await?;
                if need.is_some() || runs_on_demand(&function.metadata, &function.status) {
                    mark_as_on_demand(ctx, &function).await?;
                }
                match need {
                    Some(why) => self.run_package(ctx, &function, &why, resolved).await,
                    None => self.stop_package(&installation, builtin).await,
                }
            }
            Ok(FunctionBackend::Builtin(builtin) | FunctionBackend::BuiltinFirst { builtin, .. }) => {
                self.stop_package(&installation, builtin).await
            }
            Ok(FunctionBackend::Remote(endpoint)) => {
                let health = self.probe(ctx, endpoint).await?;
                installation.served(health.map(|()| "its endpoint accepts connections".into()))
            }
            Err(why) => Ok(unserved(&format!("Function {name:?} {why}"))),
        }
    }
}

/// Comes before the first revision, which would otherwise be taken for a package that serves every step.
async fn mark_as_on_demand(ctx: &ReconcileContext, function: &Function) -> Result<(), ReconcileError> {
    let is_marked = function.metadata.annotations.get(PACKAGE_ON_DEMAND).is_some_and(|value| value == "true");
    if !is_marked && !ctx.object().is_deleting() {
        ctx.patch_object(json!({"metadata": {"annotations": {PACKAGE_ON_DEMAND: "true"}}})).await?;
    }
    Ok(())
}

impl FunctionReconciler {
    /// Its revisions, and what serves it as they stand.
    async fn observe<'a>(
        &'a self,
        ctx: &'a ReconcileContext,
        function: &Function,
    ) -> Result<(Installation<'a>, Result<FunctionBackend, String>), ReconcileError> {
        let installation = Installation::observe(ctx, &self.shared, PackageKind::Function).await?;
        let active = installation.labelled.iter().filter(|(_, revision)| is_active(revision));
        let active = active.max_by_key(|(_, revision)| revision.spec.revision);
        let active = active.map(|(object, _)| object.view::<FunctionRevision>()).transpose()?;
        let backend = self.shared.builtins.functions.backend(function, active.as_deref(), &image_configs(ctx).await?);
        Ok((installation, backend))
    }

    /// Runs the package beside the built-in, for the steps that need it.
    async fn run_package(
        &self,
        ctx: &ReconcileContext,
        function: &Function,
        why: &str,
        resolved: &mut LastResolved,
    ) -> Result<Report, ReconcileError> {
        // Installing confirms what has been read with the server, which for all pipelines might never succeed.
        ctx.start_over();
        let (installation, backend) = self.observe(ctx, function).await?;
        let report = installation.install(resolved).await?;
        Ok(self.confirmed(ctx, report, backend).await?.with(package_needed(why)))
    }

    /// Leaves every step to the built-in.
    async fn stop_package(&self, installation: &Installation<'_>, builtin: &str) -> Result<Report, ReconcileError> {
        installation.deactivate_all().await?;
        // Read again, so that the report that drops the condition BuiltIn also drops the current revision.
        let installation = Installation::observe(installation.ctx, &self.shared, PackageKind::Function).await?;
        installation.served(Ok(format!("served by the built-in {builtin}")))
    }

    /// Probes a Function that the report calls healthy, since a pod that is available may still refuse our calls.
    async fn confirmed(
        &self,
        ctx: &ReconcileContext,
        report: Report,
        backend: Result<FunctionBackend, String>,
    ) -> Result<Report, ReconcileError> {
        if !report.condition(HEALTHY).is_some_and(Condition::is_true) {
            return Ok(report);
        }
        let why = match backend {
            Ok(FunctionBackend::Remote(endpoint) | FunctionBackend::BuiltinFirst { package: Some(endpoint), .. }) => {
                match self.probe(ctx, endpoint).await? {
                    Ok(()) => return Ok(report),
                    Err(why) => why,
                }
            }
            _ => "its revision has no status.endpoint".into(),
        };
        let waiting = Report::waiting(&why).with(unhealthy(HEALTHY, &why)).with(health::installed());
        Ok(Report { amendments: report.amendments, ..waiting })
    }

    async fn probe(&self, ctx: &ReconcileContext, endpoint: Endpoint) -> Result<Result<(), String>, ReconcileError> {
        ctx.run_again_within(PROBE_INTERVAL);
        let remote = self.remotes.get(endpoint);
        Ok(ctx.await_cancellable(|| "its endpoint".into(), remote.probe()).await?.map_err(|error| error.to_string()))
    }
}
