//! The reconcile of a revision that is not in use: one that was, or one that is to be.

use plumb_api::package::Package;
use plumb_client::Key;
use plumb_runtime::{Predicate, ReconcileError, WatchSpec};
use plumb_status::types::READY;
use plumb_status::{Condition, Report};

use super::{RevisionScope, installed};
use crate::dependencies::declared_by;
use crate::error::PackageError;
use crate::status::{INACTIVE, REVISION_HEALTHY, RUNTIME_ACTIVE, RUNTIME_HEALTHY, StatusFields, find, healthy};
use crate::workload;

const PARENT: WatchSpec = WatchSpec { role: "Package", predicate: Predicate::SpecOrMetadata };

impl RevisionScope<'_> {
    pub(super) async fn reconcile_inactive(&self, fields: &mut StatusFields) -> Result<Report, ReconcileError> {
        let inactive = |r#type| Condition::new(r#type, false, INACTIVE).because("the revision is inactive");
        let mut report = match self.deactivate_and_check(fields).await {
            Ok(Some(health)) => Report::ready().with(health),
            Ok(None) => Report::ready(),
            Err(error) => error.into_report(REVISION_HEALTHY)?,
        };
        report = report.with(inactive(READY));
        if self.has_workload() {
            report = report.with(inactive(RUNTIME_HEALTHY)).with(inactive(RUNTIME_ACTIVE));
        }
        Ok(report)
    }

    /// Stops the revision, and checks it if it may be activated next. Returns what is known of its health.
    async fn deactivate_and_check(&self, fields: &mut StatusFields) -> Result<Option<Condition>, PackageError> {
        let status = &self.revision.status;
        if self.has_workload() {
            workload::stop(self.ctx, self.shared, self.revision, "").await?;
        }
        // Its successor takes its entry in one step, so that dependents never find the package missing.
        if self.is_newest() || !self.is_automatic().await? {
            self.remove_from_lock().await?;
        }
        let known = find(&status.conditions, REVISION_HEALTHY).cloned();
        let is_deactivated = find(&status.conditions, READY).is_some_and(|ready| ready.reason == INACTIVE);
        if !is_deactivated {
            installed::release(self.ctx, self.revision).await?;
        }
        let has_predecessor = self.has_active_sibling() || self.inheritance().is_some();
        let is_next = self.is_newest() && has_predecessor && self.is_automatic().await?;
        if !is_next && (!self.is_newest() || self.was_healthy() || !status.object_refs.is_empty()) {
            return Ok(if status.object_refs.is_empty() { known } else { Some(healthy(REVISION_HEALTHY)) });
        }
        if !self.was_healthy() {
            self.check(is_next, fields).await?;
        }
        Ok(Some(healthy(REVISION_HEALTHY)))
    }

    /// Finds out whether it could be activated. One that `is_next` also gets its dependencies installed.
    async fn check(&self, is_next: bool, fields: &mut StatusFields) -> Result<(), PackageError> {
        let package = self.content(fields).await?;
        self.set_source_fields(fields);
        let workload = self.workload().await?;
        // Revisions share the certificate, so its webhooks are checked as they would be registered.
        let bundle = match &self.revision.spec.tls_server_secret_name {
            Some(secret) => self.certificate_in(secret).await?.ca_bundle,
            None => String::new(),
        };
        let establisher = self.establisher(&package, workload.as_ref(), &bundle).await?;
        if is_next {
            self.resolve_dependencies(declared_by(package.meta()), fields).await?;
            establisher.check().await?;
        } else if self.succession.is_some() && !self.has_active_sibling() {
            // The CRDs may be the built-in's, which must not be collected with a revision.
            establisher.check().await?;
        } else {
            fields.set("objectRefs", establisher.add_as_owner().await?);
        }
        if let Some(workload) = &workload {
            workload.dry_run(self.checked_digest()?.as_ref()).await?;
            // It is the same for all revisions, and callers look for it the moment that this one is active.
            self.set_endpoint_field(workload, fields);
        }
        Ok(())
    }

    async fn is_automatic(&self) -> Result<bool, ReconcileError> {
        let Some(parent) = self.revision.metadata.controller() else { return Ok(false) };
        let api = self.ctx.cluster().api(&self.kind.package()).await?;
        let Some(parent) = self.ctx.get(&api, &Key::named(&parent.name), PARENT).await? else { return Ok(false) };
        Ok(parent.view::<Package>()?.spec.activates_automatically())
    }
}
