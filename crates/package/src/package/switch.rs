//! A Provider's part in the switch from its built-in to its package. [`crate::succession`] has the revision's.
//!
//! The built-in counts as the active revision. It serves while the package's revision is checked, and until nothing stands
//! to be lost. That revision's becoming active is what stops it.

use plumb_api::names::annotation::{REPLACES_BUILT_IN, RUNTIME};
use plumb_api::package::{BUILT_IN, Package, package_needed, replaces_built_in, runs_as_package};
use plumb_runtime::ReconcileError;
use plumb_status::{Condition, Event, Report};
use serde_json::json;

use super::plan::{self, Step};
use super::{Installation, LastResolved, health, is_active};
use crate::BuiltinProvider;
use crate::builtins::RegisteredProvider;
use crate::error::PackageError;
use crate::status::{HEALTHY, has_passed_checks, holds};
use crate::succession::check_blockers;

/// The condition of a Provider that its built-in serves.
pub(super) fn built_in_serves() -> Condition {
    Condition::new(BUILT_IN, true, "BuiltInServes")
}

/// Why a Provider's own spec or annotations now call for its package.
pub(super) fn why_asked(provider: &Package, builtin: &BuiltinProvider) -> String {
    if provider.metadata.annotations.contains_key(RUNTIME) {
        format!("the Provider has {RUNTIME}: package")
    } else if !(builtin.is_known_release)(&provider.spec.package) {
        format!("the built-in does not stand in for {}", provider.spec.package)
    } else if let Some(why) =
        replaces_built_in(&provider.metadata, &provider.status).filter(|_| !provider.spec.is_configured())
    {
        why.to_owned()
    } else {
        "the Provider has a runtime config of its own".to_owned()
    }
}

impl Installation<'_> {
    /// Installs the package of a Provider whose built-in is running, if it is fit to take over.
    pub(super) async fn begin_switch(
        &self,
        builtin: &RegisteredProvider,
        why: &str,
        resolved: &mut LastResolved,
    ) -> Result<Report, ReconcileError> {
        if self.ctx.object().is_deleting() {
            return self.install(resolved).await;
        }
        self.set_replacement_mark(Some(why)).await?;
        let report = match self.advance_successor(builtin, why, resolved).await {
            Ok(report) => report,
            Err(error) => error.into_report(HEALTHY)?.with(health::installed()),
        };
        Ok(report.with(built_in_serves().because(format!("it serves until the package can take over, since {why}"))))
    }

    /// Makes the revision that is to follow the built-in, and activates it once it may. The Provider does not name it as
    /// its current one before that, or the package would stay when the reason for it has gone.
    async fn advance_successor(
        &self,
        builtin: &RegisteredProvider,
        why: &str,
        resolved: &mut LastResolved,
    ) -> Result<Report, PackageError> {
        let (target, _) = self.target(&self.source().await?, resolved).await?;
        let own = self.own();
        if own.iter().any(|revision| revision.metadata.name == target.name && has_passed_checks(revision)) {
            check_blockers(self.ctx, builtin, &self.package.metadata).await?;
        }
        self.apply_steps(plan::plan(self.kind, &self.package, &target, &own, true)).await?;
        let own = self.reread_own().await?;
        Ok(match own.iter().find(|revision| revision.metadata.name == target.name) {
            Some(successor) if !is_active(successor) => {
                health::of_inactive(self.kind, &self.package, successor, Some("the built-in"), true)
            }
            successor => {
                if successor.is_some() {
                    self.ctx.record(Event::normal("ReplaceBuiltIn", format!("The package takes over, since {why}")));
                }
                health::of(self.kind, &self.package, &target.name, &own)
            }
        })
    }

    /// Leaves the Provider to its built-in. The revisions of a switch that never came about go, or one that fails its
    /// checks would be tried for ever.
    pub(super) async fn call_off_switch(&self) -> Result<(), PackageError> {
        let Package { metadata, status, .. } = &*self.package;
        if metadata.annotations.contains_key(REPLACES_BUILT_IN) && holds(&status.conditions, BUILT_IN) {
            let own = self.own();
            let unused = own.iter().filter(|revision| !is_active(revision) && revision.status.object_refs.is_empty());
            self.apply_steps(unused.map(|revision| Step::Delete(revision.metadata.name.clone())).collect()).await?;
        }
        Ok(self.set_replacement_mark(None).await?)
    }

    /// Installs a package that has a built-in, which does not serve this Provider.
    pub(super) async fn install_in_place_of(
        &self,
        builtin: &RegisteredProvider,
        resolved: &mut LastResolved,
    ) -> Result<Report, ReconcileError> {
        let Package { metadata, spec, status } = &*self.package;
        // The built-in may be serving another Provider, or have served one that was deleted.
        if !self.has_active_revision()
            && !runs_as_package(metadata, status)
            && let Err(error) = check_blockers(self.ctx, builtin, metadata).await
        {
            return error.into_report(HEALTHY);
        }
        if (builtin.images.is_known_release)(&spec.package) {
            self.mark_as_package().await?;
        }
        let Some(why) = replaces_built_in(metadata, status) else { return self.install(resolved).await };
        self.set_replacement_mark(Some(why)).await?;
        Ok(self.install(resolved).await?.with(package_needed(why)))
    }

    /// Says why the package replaces the built-in, or that it does not. Its revisions go by this.
    async fn set_replacement_mark(&self, why: Option<&str>) -> Result<(), ReconcileError> {
        let is_set = self.package.metadata.annotations.get(REPLACES_BUILT_IN).map(String::as_str) == why;
        if !is_set && !self.ctx.object().is_deleting() {
            self.ctx.patch_object(json!({"metadata": {"annotations": {REPLACES_BUILT_IN: why}}})).await?;
        }
        Ok(())
    }
}
