//! The pass of a revision that is not in use: one that was, or one that is to be.

use plumb_api::package::Package;
use plumb_runtime::{Key, Predicate, ReconcileError, WatchSpec};
use plumb_status::types::READY;
use plumb_status::{Condition, Report};

use super::{Subject, installed};
use crate::dependencies::declared_by;
use crate::outcome::{Findings, INACTIVE, REVISION_HEALTHY, RUNTIME_HEALTHY, Setback, find, healthy};
use crate::package::is_active;
use crate::workload;

const PARENT: WatchSpec = WatchSpec { role: "Package", predicate: Predicate::SpecOrMetadata };

impl Subject<'_> {
    pub(super) async fn stand_by(&self, findings: &mut Findings) -> Result<Report, ReconcileError> {
        let inactive = |r#type| Condition::new(r#type, false, INACTIVE).because("the revision is inactive");
        let report = match self.step_back_and_check(findings).await {
            Ok(health) => health.into_iter().fold(Report::ready(), Report::with),
            Err(setback) => setback.report(REVISION_HEALTHY)?,
        };
        let runtime = self.has_workload().then(|| inactive(RUNTIME_HEALTHY));
        Ok(runtime.into_iter().fold(report.with(inactive(READY)), Report::with))
    }

    /// Returns what is known of its health.
    async fn step_back_and_check(&self, findings: &mut Findings) -> Result<Option<Condition>, Setback> {
        let status = &self.revision.status;
        if self.has_workload() {
            workload::stop(self.ctx, self.context, self.revision, "").await?;
        }
        // Its successor takes its entry in one step, so that dependents never find the package missing.
        if self.is_newest() || !self.is_automatic().await? {
            self.leave_lock().await?;
        }
        let known = find(&status.conditions, REVISION_HEALTHY).cloned();
        let has_stepped_back = find(&status.conditions, READY).is_some_and(|ready| ready.reason == INACTIVE);
        if !has_stepped_back {
            installed::release(self.ctx, self.revision).await?;
        }
        let is_next = self.is_newest() && self.siblings.iter().any(|it| is_active(it)) && self.is_automatic().await?;
        if !is_next && (!self.is_newest() || self.was_healthy() || !status.object_refs.is_empty()) {
            return Ok(if status.object_refs.is_empty() { known } else { Some(healthy(REVISION_HEALTHY)) });
        }
        if !self.was_healthy() {
            self.check(is_next, findings).await?;
        }
        Ok(Some(healthy(REVISION_HEALTHY)))
    }

    /// Finds out whether it could be activated. One that `is_next` also gets its dependencies installed.
    async fn check(&self, is_next: bool, findings: &mut Findings) -> Result<(), Setback> {
        let package = self.content(findings).await?;
        self.note_source(findings);
        let workload = self.workload().await?;
        // Revisions share the certificate, so its webhooks are checked as they would be registered.
        let bundle = match &self.revision.spec.tls_server_secret_name {
            Some(secret) => self.certificate_in(secret).await?.ca_bundle,
            None => String::new(),
        };
        let establisher = self.establisher(&package, workload.as_ref(), &bundle).await?;
        if is_next {
            self.depend_on(declared_by(package.meta()), findings).await?;
            establisher.check().await?;
        } else {
            findings.note("objectRefs", establisher.join().await?);
        }
        if let Some(workload) = &workload {
            workload.try_out().await?;
            // It is the same for all revisions, and callers look for it the moment that this one is active.
            self.note_endpoint(workload, findings);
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
