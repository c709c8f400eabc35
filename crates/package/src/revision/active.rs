//! The pass of the revision that is in use.

use plumb_api::package::PackageKind;
use plumb_runtime::ReconcileError;
use plumb_status::types::READY;
use plumb_status::{Condition, Event, Report, Truth};

use super::installed::{self, Generations};
use super::{Subject, Workload};
use crate::certificates::{Issued, secret_type};
use crate::dependencies::declared_by;
use crate::lock;
use crate::outcome::{Findings, REVISION_HEALTHY, RUNTIME_HEALTHY, Setback, catching_up, find, healthy, holds};
use crate::source::SECRET;
use crate::workload::Rollout;

impl Subject<'_> {
    pub(super) async fn activate(
        &self,
        seen: &mut Generations,
        findings: &mut Findings,
    ) -> Result<Report, ReconcileError> {
        let (workload, certificate) = match self.prepare_runtime(findings).await {
            Ok(prepared) => prepared,
            Err(setback) => return Ok(self.keeping_revision_health(unusable(setback.report(RUNTIME_HEALTHY)?))),
        };
        let unserved = match self.install(workload.as_ref(), &certificate, seen, findings).await {
            Ok(unserved) => unserved,
            Err(setback) => {
                let unknown = Condition::new(RUNTIME_HEALTHY, Truth::Unknown, "UnknownPackageRevisionHealth");
                let unknown = workload.map(|_| unknown.because(format!("see {REVISION_HEALTHY}")));
                return Ok(unknown.into_iter().fold(unusable(setback.report(REVISION_HEALTHY)?), Report::with));
            }
        };
        let mut report = match &workload {
            Some(workload) => {
                self.note_endpoint(workload, findings);
                self.run(workload, &certificate).await?
            }
            None => self.left_to_others(),
        };
        if let Some(why) = unserved.filter(|_| !report.condition(READY).is_some_and(Condition::is_false)) {
            report = report.condition(RUNTIME_HEALTHY).cloned().into_iter().fold(Report::waiting(&why), Report::with);
        }
        Ok(report.with(healthy(REVISION_HEALTHY)))
    }

    /// Its webhooks cannot be registered before its certificate exists.
    async fn prepare_runtime(&self, findings: &mut Findings) -> Result<(Option<Workload<'_>>, Issued), Setback> {
        let Some(workload) = self.workload().await? else {
            let Some(name) = &self.revision.status.tls_server_secret_name else { return Ok((None, Issued::default())) };
            return Ok((None, self.certificate_in(name).await?.counted_as_ours()));
        };
        let (certificate, spec) = (workload.certify().await?.served_at(workload.service_name()), &self.revision.spec);
        findings.note("tlsServerSecretName", spec.tls_server_secret_name.as_deref().unwrap_or_default());
        findings.note("tlsClientSecretName", spec.tls_client_secret_name.as_deref().unwrap_or_default());
        Ok((Some(workload), certificate))
    }

    /// What a Secret of the package holds now, which is nothing if it does not exist.
    pub(super) async fn certificate_in(&self, secret: &str) -> Result<Issued, ReconcileError> {
        let api = self.ctx.cluster().api(&secret_type()).await?;
        let secret = self.ctx.get(&api, &self.context.key(secret), SECRET).await?;
        Ok(Issued::of(&secret.map(|secret| secret.json()).transpose()?.unwrap_or_default()))
    }

    /// Meets its dependencies and establishes its objects. Returns why some kind of theirs is not served, if so.
    ///
    /// The status and the Lock say enough of a revision that has got this far before, so nothing is pulled again.
    async fn install(
        &self,
        workload: Option<&Workload<'_>>,
        certificate: &Issued,
        seen: &mut Generations,
        findings: &mut Findings,
    ) -> Result<Option<String>, Setback> {
        let (ctx, status) = (self.ctx, &self.revision.status);
        let was_ready = holds(&status.conditions, READY);
        let locked = lock::read(ctx).await?.into_iter().find(|entry| self.is_entry_of(entry, self.revision));
        let is_settled = self.was_healthy()
            && (locked.is_some() || !self.resolves_dependencies())
            && status.ca_fingerprint.as_deref().unwrap_or_default() == certificate.ca_fingerprint
            && installed::are_intact(ctx, self.revision, seen).await?;
        if is_settled {
            self.verify(None).await?;
            self.note_source(findings);
            self.depend_on(locked.map(|entry| entry.dependencies).unwrap_or_default(), findings).await?;
            return Ok(installed::unserved(ctx, &status.object_refs, was_ready).await?);
        }
        let package = self.content(findings).await?;
        self.note_source(findings);
        self.depend_on(declared_by(package.meta()), findings).await?;
        let objects = self.establisher(&package, workload, &certificate.ca_bundle).await?.establish().await?;
        installed::note(ctx, &objects, seen).await?;
        if !self.was_healthy() {
            ctx.record(Event::normal("SyncPackage", format!("Established {} objects", objects.len())));
        }
        findings.note("objectRefs", &objects);
        if self.kind != PackageKind::Configuration {
            findings.note("caFingerprint", &certificate.ca_fingerprint);
        }
        Ok(installed::unserved(ctx, &objects, was_ready).await?)
    }

    async fn run(&self, workload: &Workload<'_>, certificate: &Issued) -> Result<Report, ReconcileError> {
        Ok(match workload.run(certificate).await {
            Ok(Rollout::Done) => Report::ready().with(healthy(RUNTIME_HEALTHY)),
            Ok(Rollout::UnderWay(why)) => {
                catching_up(&self.revision.status.conditions, &why).with(healthy(RUNTIME_HEALTHY))
            }
            // The objects are established, and that must be recorded.
            Err(Setback::Halted(ReconcileError::Failed(why))) => Report::failed(&why),
            Err(setback) => unusable(setback.report(RUNTIME_HEALTHY)?),
        })
    }

    /// The report on a revision that has no runtime, or whose runtime is another controller's.
    fn left_to_others(&self) -> Report {
        match find(&self.revision.status.conditions, RUNTIME_HEALTHY) {
            _ if self.kind == PackageKind::Configuration => Report::ready(),
            Some(runtime) if runtime.is_true() => Report::ready(),
            Some(runtime) => Report::waiting(runtime.explanation()),
            None => Report::waiting(&format!("waiting for an external runtime to set {RUNTIME_HEALTHY}")),
        }
    }

    fn keeping_revision_health(&self, report: Report) -> Report {
        if self.was_healthy() { report.with(healthy(REVISION_HEALTHY)) } else { report }
    }
}

fn unusable(report: Report) -> Report {
    if report.error().is_some() { report.unusable() } else { report }
}
