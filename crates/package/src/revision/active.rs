//! The reconcile of the revision that is in use.

use plumb_api::package::{InstalledObject, PackageKind};
use plumb_client::{Key, LOSS_POLL};
use plumb_runtime::ReconcileError;
use plumb_status::types::READY;
use plumb_status::{Condition, ConditionStatus, Event, Report};

use super::installed::{self, Generations};
use super::{RevisionScope, demand};
use crate::certificates::{IssuedCertificate, secret_type};
use crate::dependencies::declared_by;
use crate::error::PackageError;
use crate::lock;
use crate::source::SECRET;
use crate::status::{
    AWAITING_ACTIVATION, REVISION_HEALTHY, RUNTIME_ACTIVE, RUNTIME_HEALTHY, StatusFields, catching_up, find, healthy,
    holds,
};
use crate::succession::{self, Succession};
use crate::workload::{Rollout, Workload};

const UNKNOWN_HEALTH: &str = "UnknownPackageRevisionHealth";

/// What the objects of a revision say, once they are established.
struct Established {
    /// Why some kind of theirs is not served, if so.
    unserved: Option<String>,
    /// Whether they give its pods nothing to do yet.
    awaits_activation: bool,
    /// A CRD that is not written until the revision's pod serves its conversion webhook.
    postponed: Option<Key>,
}

impl RevisionScope<'_> {
    pub(super) async fn reconcile_active(
        &self,
        seen: &mut Generations,
        fields: &mut StatusFields,
    ) -> Result<Report, ReconcileError> {
        let (workload, certificate) = match self.prepare_runtime(fields).await {
            Ok(prepared) => prepared,
            Err(error) => return Ok(self.keeping_revision_health(unusable(error.into_report(RUNTIME_HEALTHY)?))),
        };
        let established = match self.install(workload.as_ref(), &certificate, seen, fields).await {
            Ok(established) => established,
            Err(error) => {
                let unknown = Condition::new(RUNTIME_HEALTHY, ConditionStatus::Unknown, UNKNOWN_HEALTH);
                let mut report = unusable(error.into_report(REVISION_HEALTHY)?);
                if workload.is_some() {
                    report = report.with(unknown.because(format!("see {REVISION_HEALTHY}")));
                }
                return Ok(report);
            }
        };
        let mut report = match &workload {
            Some(workload) => {
                self.set_endpoint_field(workload, fields);
                self.run_workload(workload, &certificate, established.awaits_activation).await?
            }
            None => self.report_without_workload(),
        };
        let mut health = healthy(REVISION_HEALTHY);
        let mut unserved = established.unserved;
        if let Some(crd) = established.postponed {
            let why =
                format!("CRD {crd} is updated once its conversion webhook answers, so that its objects can be checked");
            health = Condition::new(REVISION_HEALTHY, ConditionStatus::Unknown, UNKNOWN_HEALTH).because(&why);
            unserved = Some(why);
            self.ctx.run_again_within(LOSS_POLL);
        }
        if let Some(why) = unserved
            && !report.condition(READY).is_some_and(Condition::is_false)
        {
            let of_runtime = [RUNTIME_HEALTHY, RUNTIME_ACTIVE].map(|r#type| report.condition(r#type).cloned());
            report = of_runtime.into_iter().flatten().fold(Report::waiting(&why), Report::with);
        }
        Ok(report.with(health))
    }

    /// Reads the workload's settings and issues its certificate, without which its webhooks cannot be registered.
    async fn prepare_runtime(
        &self,
        fields: &mut StatusFields,
    ) -> Result<(Option<Workload<'_>>, IssuedCertificate), PackageError> {
        let Some(workload) = self.workload().await? else {
            let Some(name) = &self.revision.status.tls_server_secret_name else {
                return Ok((None, IssuedCertificate::default()));
            };
            return Ok((None, self.certificate_in(name).await?.treated_as_ours()));
        };
        let (certificate, spec) =
            (workload.ensure_certificates().await?.served_at(workload.service_name()), &self.revision.spec);
        fields.set("tlsServerSecretName", spec.tls_server_secret_name.as_deref().unwrap_or_default());
        fields.set("tlsClientSecretName", spec.tls_client_secret_name.as_deref().unwrap_or_default());
        Ok((Some(workload), certificate))
    }

    /// What a Secret of the package holds now, which is nothing if it does not exist.
    pub(super) async fn certificate_in(&self, secret: &str) -> Result<IssuedCertificate, ReconcileError> {
        let api = self.ctx.cluster().api(&secret_type()).await?;
        let secret = self.ctx.get(&api, &self.shared.key(secret), SECRET).await?;
        Ok(IssuedCertificate::of(&secret.map(|secret| secret.json()).transpose()?.unwrap_or_default()))
    }

    /// Meets its dependencies and establishes its objects.
    ///
    /// The status and the Lock say enough of a revision that has got this far before, so nothing is pulled again.
    async fn install(
        &self,
        workload: Option<&Workload<'_>>,
        certificate: &IssuedCertificate,
        seen: &mut Generations,
        fields: &mut StatusFields,
    ) -> Result<Established, PackageError> {
        let (ctx, status) = (self.ctx, &self.revision.status);
        let locked = lock::read(ctx).await?.into_iter().find(|entry| self.is_entry_of(entry, self.revision));
        let is_settled = self.was_healthy()
            && (locked.is_some() || !self.resolves_dependencies())
            && status.ca_fingerprint.as_deref().unwrap_or_default() == certificate.ca_fingerprint
            && installed::are_intact(ctx, self.revision, seen).await?;
        if is_settled {
            self.verify(None).await?;
            self.set_source_fields(fields);
            self.resolve_dependencies(locked.map(|entry| entry.dependencies).unwrap_or_default(), fields).await?;
            return Ok(self.established(&status.capabilities, &status.object_refs).await?);
        }
        let package = self.content(fields).await?;
        self.set_source_fields(fields);
        self.resolve_dependencies(declared_by(package.meta()), fields).await?;
        if let Some(Succession { builtin, provider }) = &self.succession {
            succession::relieve(ctx, builtin, &provider.metadata).await?;
        }
        let establisher = self.establisher(&package, workload, &certificate.ca_bundle).await?;
        let mut writes = establisher.check().await?;
        let objects = establisher.establish(&writes).await?;
        let postponed = writes.postponed.pop_first();
        installed::record_generations(ctx, &objects, seen).await?;
        if !self.was_healthy() && postponed.is_none() {
            ctx.record(Event::normal("SyncPackage", format!("Established {} objects", objects.len())));
        }
        fields.set("objectRefs", &objects);
        if self.kind != PackageKind::Configuration {
            fields.set("caFingerprint", &certificate.ca_fingerprint);
        }
        let established = self.established(&package.meta().capabilities, &objects).await?;
        let awaits_activation = established.awaits_activation && postponed.is_none();
        Ok(Established { postponed, awaits_activation, ..established })
    }

    async fn established(
        &self,
        capabilities: &[String],
        objects: &[InstalledObject],
    ) -> Result<Established, ReconcileError> {
        let was_ready = holds(&self.revision.status.conditions, READY);
        Ok(Established {
            unserved: installed::unserved(self.ctx, objects, was_ready).await?,
            awaits_activation: demand::awaits_activation(self.ctx, capabilities, objects).await?,
            postponed: None,
        })
    }

    async fn run_workload(
        &self,
        workload: &Workload<'_>,
        certificate: &IssuedCertificate,
        awaits_activation: bool,
    ) -> Result<Report, ReconcileError> {
        let active = Condition::new(RUNTIME_ACTIVE, true, "ActiveRuntime");
        Ok(match workload.run(certificate, self.checked_digest()?.as_ref(), awaits_activation).await {
            Ok(Rollout::Done) => Report::ready().with(healthy(RUNTIME_HEALTHY)).with(active),
            Ok(Rollout::UnderWay(why)) => {
                catching_up(&self.revision.status.conditions, &why).with(healthy(RUNTIME_HEALTHY)).with(active)
            }
            Ok(Rollout::NotStarted) => {
                let why = "it is scaled to zero until one of its ManagedResourceDefinitions is activated";
                let idle = Condition::new(RUNTIME_ACTIVE, false, AWAITING_ACTIVATION).because(why);
                Report::ready().with(healthy(RUNTIME_HEALTHY)).with(idle)
            }
            Err(unavailable @ PackageError::Waiting(_)) => unavailable.into_report(RUNTIME_HEALTHY)?.with(active),
            // The objects are established, and that must be recorded.
            Err(PackageError::Reconcile(ReconcileError::Failed(why))) => Report::failed(&why),
            Err(error) => unusable(error.into_report(RUNTIME_HEALTHY)?),
        })
    }

    /// The report on a revision that has no runtime, or whose runtime is another controller's.
    fn report_without_workload(&self) -> Report {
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
