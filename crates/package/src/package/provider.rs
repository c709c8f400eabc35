//! Decides what serves a Provider: a built-in, or its package.

use std::sync::Arc;
use std::time::Duration;

use plumb_api::names::annotation::{PAUSED, RUNTIME};
use plumb_api::names::label;
use plumb_api::package::{BUILT_IN, Package, PackageKind, Revision, runs_as_package};
use plumb_client::{Object, Selector};
use plumb_object::TypeRef;
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, Reconciler, WatchSpec};
use plumb_status::Report;

use super::switch::{built_in_serves, why_asked};
use super::{Installation, LastResolved, REVISIONS, adoption, health, is_active, unserved};
use crate::builtins::RegisteredProvider;
use crate::error::PackageError;
use crate::status::{HEALTHY, healthy, holds};
use crate::{BuiltinProvider, ProviderGuard, Shared, succession};

const PROVIDERS: WatchSpec = WatchSpec { role: "Package", predicate: Predicate::Everything };
/// How often to look whether the real provider has stopped. That happens once, so a watch would cost too much.
const DEPLOYMENT_POLL: Duration = Duration::from_secs(5);

pub(crate) struct ProviderReconciler {
    pub(crate) shared: Arc<Shared>,
}

#[derive(Debug, PartialEq)]
enum Choice {
    Builtin,
    Package,
    Neither(String),
}

/// What should serve a Provider. An annotation decides. Without one, a package that has been installed or has a runtime
/// config is preferred to the built-in.
fn choose(provider: &Package, builtin: Option<&BuiltinProvider>, runs_or_is_configured: bool) -> Choice {
    let image = &provider.spec.package;
    let needs_package =
        runs_or_is_configured || provider.spec.is_configured() || runs_as_package(&provider.metadata, &provider.status);
    match provider.metadata.annotations.get(RUNTIME).map(String::as_str) {
        Some("builtin") if builtin.is_some_and(|builtin| (builtin.is_package)(image)) => Choice::Builtin,
        Some("builtin") => Choice::Neither(format!("it asks for a built-in, and there is none for {image}")),
        None if builtin.is_some_and(|builtin| (builtin.is_known_release)(image)) && !needs_package => Choice::Builtin,
        None | Some("package") => Choice::Package,
        Some(other) => Choice::Neither(format!("it has {RUNTIME}: {other:?}, which must be builtin or package")),
    }
}

impl BuiltinProvider {
    /// Whether it serves a Provider, as far as that object alone can tell.
    pub fn serves(&self, provider: &Package) -> bool {
        choose(provider, Some(self), false) == Choice::Builtin
    }
}

impl Reconciler for ProviderReconciler {
    type Memory = (Option<ProviderGuard>, LastResolved);
    /// Pausing a package does not stop what it runs, and the built-in runs only while a reconcile holds it.
    const PAUSABLE: bool = false;

    async fn reconcile(
        &self,
        ctx: &ReconcileContext,
        (guard, resolved): &mut Self::Memory,
    ) -> Result<Report, ReconcileError> {
        if !ctx.object().view::<Package>()?.metadata.is_paused() {
            adoption::adopt_revisions(ctx, PackageKind::Provider).await?;
        }
        let installation = Installation::observe(ctx, &self.shared, PackageKind::Provider).await?;
        let registered = self.shared.builtins.provider(&installation.package.spec.package);
        let builtin = registered.map(|registered| &registered.images);
        let competitors = match builtin {
            Some(builtin) => competitors(&installation, builtin).await?,
            None => Vec::new(),
        };
        let other = installation.foreign().or(competitors.first().map(Arc::as_ref));
        let is_taken =
            installation.has_active_revision() || other.is_some() || installation.is_configured_by_image().await?;
        let choice = choose(&installation.package, builtin, is_taken);
        if let (Choice::Builtin, Some(registered)) = (&choice, registered) {
            if !installation.package.metadata.annotations.contains_key(RUNTIME)
                && let Some(name) = installed_competitor(&installation, &registered.images).await?
            {
                *guard = None;
                return installation.served(Err(format!("Provider {name} installs it, and has no active revision")));
            }
            return self.serve(&installation, registered, &competitors, guard, resolved).await;
        }
        let has_served = holds(&installation.package.status.conditions, BUILT_IN);
        let has_successor = installation.has_active_revision() || other.is_some();
        if let Some(registered) = registered.filter(|_| has_served && !has_successor) {
            if let Some(waiting) = self.start(&installation, registered, &competitors, guard).await? {
                return Ok(waiting);
            }
            if installation.package.metadata.is_paused() {
                return Ok(paused());
            }
            // A mistyped annotation stops nothing that runs.
            if let Choice::Neither(why) = &choice {
                let stalled = Report::stalled("InvalidRuntime", why).with(built_in_serves());
                return Ok(stalled.with(healthy(HEALTHY)).with(health::installed()));
            }
            let why = why_asked(&installation.package, &registered.images);
            return installation.begin_switch(registered, &why, resolved).await;
        }
        *guard = None;
        match (choice, other.filter(|_| !installation.has_active_revision())) {
            _ if installation.package.metadata.is_paused() => Ok(paused()),
            (Choice::Neither(why), _) => Ok(unserved(&why)),
            (_, Some(other)) => {
                // A revision that was made by hand has no reconcile of ours to do this.
                if let Some(registered) = registered.filter(|_| has_served) {
                    match succession::relieve(ctx, registered, &installation.package.metadata).await {
                        // The last Provider to let go of the built-in does it.
                        Ok(()) | Err(PackageError::Waiting(_)) => {}
                        Err(error) => return error.into_report(HEALTHY),
                    }
                }
                installation.served(health_of(other))
            }
            (_, None) => match registered {
                Some(registered) => installation.install_in_place_of(registered, resolved).await,
                None => installation.install(resolved).await,
            },
        }
    }
}

impl ProviderReconciler {
    async fn serve(
        &self,
        installation: &Installation<'_>,
        builtin: &RegisteredProvider,
        competitors: &[Arc<Revision>],
        guard: &mut Option<ProviderGuard>,
        resolved: &mut LastResolved,
    ) -> Result<Report, ReconcileError> {
        if installation.has_active_revision() && installation.package.metadata.is_paused() {
            return Ok(paused());
        }
        installation.deactivate_all().await?;
        if let Some(waiting) = self.start(installation, builtin, competitors, guard).await? {
            return Ok(waiting);
        }
        let provider = &installation.package;
        let may_switch = !provider.metadata.annotations.contains_key(RUNTIME) && !provider.metadata.is_paused();
        if may_switch && let Some(lack) = builtin.controllers.lack(installation.ctx).await? {
            // Installing confirms what has been read with the server, which for all Objects might never succeed.
            installation.ctx.start_over();
            let installation = Installation::observe(installation.ctx, &self.shared, PackageKind::Provider).await?;
            return installation.begin_switch(builtin, &lack, resolved).await;
        }
        if let Err(error) = installation.call_off_switch().await {
            return Ok(error.into_report(HEALTHY)?.with(built_in_serves()));
        }
        let report = installation.served(Ok(format!("served by the built-in {}", builtin.images.name)))?;
        Ok(report.with(built_in_serves()))
    }

    /// Holds the built-in's controllers. If the real provider still runs, returns the report that says so instead.
    async fn start(
        &self,
        installation: &Installation<'_>,
        builtin: &RegisteredProvider,
        competitors: &[Arc<Revision>],
        guard: &mut Option<ProviderGuard>,
    ) -> Result<Option<Report>, ReconcileError> {
        if let Some(awaited) = self.awaited_stop(installation, competitors, guard.is_some()).await? {
            *guard = None;
            let why = format!("the built-in waits until {awaited}");
            return installation.served(Err(why)).map(Some);
        }
        let started = installation.ctx.await_cancellable(|| "its CRDs".into(), builtin.controllers.start()).await?;
        *guard = Some(started.map_err(|error| ReconcileError::from(error).while_trying_to("install its CRDs"))?);
        Ok(None)
    }

    /// What has to happen before the real provider has no pod, and is about to get none.
    async fn awaited_stop(
        &self,
        installation: &Installation<'_>,
        competitors: &[Arc<Revision>],
        is_serving: bool,
    ) -> Result<Option<String>, ReconcileError> {
        let revisions: Vec<_> = installation.labelled.iter().map(|(_, revision)| revision).chain(competitors).collect();
        if revisions.is_empty() {
            return Ok(None);
        }
        if let Some(revision) = revisions.iter().find(|revision| !is_serving && may_be_starting(revision)) {
            installation.ctx.run_again_within(DEPLOYMENT_POLL);
            return Ok(Some(format!("ProviderRevision {} has stopped", revision.metadata.name)));
        }
        if revisions.iter().any(|revision| is_active(revision)) {
            installation.ctx.run_again_within(DEPLOYMENT_POLL);
        }
        let api = installation.ctx.cluster().api(&TypeRef::new("apps/v1", "Deployment")).await?;
        let here = Selector { namespace: Some(self.shared.namespace.clone()), ..Selector::default() };
        let is_owned = |deployment: &&Arc<Object>| {
            let owners = &deployment.metadata().owner_references;
            owners.iter().any(|owner| revisions.iter().any(|revision| revision.metadata.uid == owner.uid))
        };
        for deployment in api.list(&here).await?.iter().filter(is_owned) {
            let json = deployment.json()?;
            if ["spec", "status"].iter().any(|part| json[part]["replicas"].as_i64() > Some(0)) {
                installation.ctx.run_again_within(DEPLOYMENT_POLL);
                return Ok(Some(format!("Deployment {} is scaled to zero", deployment.key())));
            }
        }
        // A pod that is terminating still works, and its Deployment no longer counts it or has gone already.
        let api = installation.ctx.cluster().api(&TypeRef::new("v1", "Pod")).await?;
        for pod in api.list(&here).await? {
            let is_theirs = |revision: &&Arc<Revision>| pod.has_label(label::PACKAGE_REVISION, &revision.metadata.name);
            if revisions.iter().any(is_theirs)
                && !matches!(pod.json()?["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
            {
                installation.ctx.run_again_within(DEPLOYMENT_POLL);
                return Ok(Some(format!("pod {} has ended", pod.key())));
            }
        }
        Ok(None)
    }
}

/// Whether a revision has been deactivated and has yet to notice, so that it may still take the CRDs and start a pod.
fn may_be_starting(revision: &Revision) -> bool {
    let (metadata, observed) = (&revision.metadata, revision.status.observed_generation);
    !is_active(revision) && !metadata.is_paused() && metadata.generation > 1 && observed < Some(metadata.generation)
}

/// The active revisions of other Providers of the same package, since two could only fight over the same objects.
async fn competitors(
    installation: &Installation<'_>,
    builtin: &BuiltinProvider,
) -> Result<Vec<Arc<Revision>>, ReconcileError> {
    let all = installation.ctx.select(&installation.api, Selector::default(), REVISIONS).await?;
    let others = all.iter().filter(|other| !installation.labelled.iter().any(|(own, _)| own.uid() == other.uid()));
    let mut competitors = others.map(|revision| revision.view()).collect::<Result<Vec<Arc<Revision>>, _>>()?;
    competitors.retain(|revision| is_active(revision) && (builtin.is_package)(&revision.spec.image));
    Ok(competitors)
}

/// Another Provider that installs the built-in's real package, which may be between two revisions.
async fn installed_competitor(
    installation: &Installation<'_>,
    builtin: &BuiltinProvider,
) -> Result<Option<String>, ReconcileError> {
    let api = installation.ctx.cluster().api(&PackageKind::Provider.package()).await?;
    for other in installation.ctx.select(&api, Selector::default(), PROVIDERS).await? {
        let provider = other.view::<Package>()?;
        if other.uid() != installation.package.metadata.uid
            && !other.is_deleting()
            && (builtin.is_package)(&provider.spec.package)
            && runs_as_package(&provider.metadata, &provider.status)
        {
            return Ok(Some(provider.metadata.name.clone()));
        }
    }
    Ok(None)
}

fn health_of(revision: &Revision) -> Result<String, String> {
    let (name, conditions) = (&revision.metadata.name, &revision.status.conditions);
    let mut health = conditions.iter().filter(|condition| condition.r#type.ends_with("Healthy")).peekable();
    if health.peek().is_none() {
        return Err(format!("ProviderRevision {name} reports nothing"));
    }
    match health.find(|condition| !condition.is_true()) {
        Some(bad) => Err(format!("ProviderRevision {name}: {}", bad.explanation())),
        None => Ok(format!("served by ProviderRevision {name}")),
    }
}

fn paused() -> Report {
    Report::paused(&format!("Reconciliation is paused by the annotation {PAUSED}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUILTIN: BuiltinProvider = BuiltinProvider {
        name: "provider-kubernetes",
        baseline: "v1.2.1",
        is_package: |image| image.contains("/provider-kubernetes:"),
        is_known_release: |image| image.ends_with("/crossplane-contrib/provider-kubernetes:v1.2.1"),
    };

    #[test]
    fn the_built_in_serves_known_releases_that_nothing_else_runs_and_any_that_ask() {
        for (path, runtime, runs, expected) in [
            ("crossplane-contrib/provider-kubernetes:v1.2.1", None, false, true),
            ("crossplane-contrib/provider-kubernetes:v1.2.1", None, true, false),
            ("crossplane-contrib/provider-kubernetes:v1.2.1", Some("package"), false, false),
            ("crossplane-contrib/provider-kubernetes:v1.3.0", None, false, false),
            ("fork/provider-kubernetes:v1.2.1", None, false, false),
            ("fork/provider-kubernetes:latest", Some("builtin"), true, true),
            ("crossplane-contrib/provider-helm:v1.0.0", Some("builtin"), false, false),
        ] {
            let mut provider = Package::default();
            provider.spec.package = format!("registry.example.org/{path}");
            provider.metadata.annotations.extend(runtime.map(|value: &str| (RUNTIME.into(), value.into())));
            assert_eq!(choose(&provider, Some(&BUILTIN), runs) == Choice::Builtin, expected, "{path} {runtime:?}");
        }
    }

    #[test]
    fn a_provider_between_two_revisions_stays_a_package() {
        let mut provider = Package::default();
        provider.spec.package = "registry.example.org/crossplane-contrib/provider-kubernetes:v1.2.1".into();
        assert!(BUILTIN.serves(&provider));
        provider.status.current_revision = Some("provider-kubernetes-0123456789ab".into());
        assert_eq!(choose(&provider, Some(&BUILTIN), false), Choice::Package);
    }
}
