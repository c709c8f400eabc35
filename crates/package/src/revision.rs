//! Installs and runs the revisions of packages.

mod active;
mod content;
mod establish;
mod inactive;
mod installed;
mod losses;
mod objects;
mod uninstall;

use std::sync::Arc;

use plumb_api::managed::State;
use plumb_api::names::{annotation, finalizer, label};
use plumb_api::package::{LockedDependency, LockedPackage, PackageKind, Revision};
use plumb_object::OwnerReference;
use plumb_runtime::{Object, Predicate, ReconcileContext, ReconcileError, Reconciler, Selector, WatchSpec};
use plumb_status::Report;
use plumb_xpkg::{Package, Reference};

use self::establish::Establisher;
use self::objects::{Claim, Webhooks};
use crate::dependencies::Needs;
use crate::outcome::{Findings, REVISION_HEALTHY, Setback, find};
use crate::package::is_active;
use crate::source::Source;
use crate::workload::{PORT, Workload};
use crate::{Context, lock, permanent_owner};

const SIBLINGS: WatchSpec = WatchSpec { role: "PackageRevision", predicate: Predicate::SpecOrMetadata };

pub(crate) struct Revisions {
    pub(crate) context: Arc<Context>,
    pub(crate) kind: PackageKind,
}

impl Reconciler for Revisions {
    type Memory = installed::Generations;

    /// One that was made by hand stands for something that its maker runs. One that `kubectl replace` has left
    /// without its label waits for its package to put that back.
    fn attends(&self, revision: &Object) -> bool {
        let metadata = revision.metadata();
        let is_ours =
            metadata.controller().is_some() || metadata.finalizers.iter().any(|it| it == finalizer::PACKAGE_REVISION);
        is_ours && (metadata.labels.contains_key(label::PACKAGE) || revision.is_deleting())
    }

    async fn reconcile(&self, ctx: &ReconcileContext, seen: &mut Self::Memory) -> Result<Report, ReconcileError> {
        let (context, kind, revision) = (&*self.context, self.kind, ctx.object().view::<Revision>()?);
        let siblings = siblings(ctx, kind, &revision).await?;
        let source = Source::of(ctx, context, &revision.spec.image, &revision.spec.options).await?;
        let subject = Subject { ctx, context, kind, revision: &revision, siblings: &siblings, source };
        if ctx.object().is_deleting() {
            if revision.metadata.finalizers.iter().any(|it| it == finalizer::PACKAGE_REVISION) {
                ctx.await_writes("its unused definitions to be deleted", subject.uninstall()).await?;
            }
            subject.leave_lock().await?;
            ctx.remove_finalizer(finalizer::PACKAGE_REVISION).await?;
            return Ok(Report::deleting("waiting for its other finalizers"));
        }
        ctx.add_finalizer(finalizer::PACKAGE_REVISION).await?;

        let mut findings = Findings::default();
        if let Some(digest) = revision.metadata.annotations.get(annotation::DIGEST) {
            findings.note("digest", digest);
        }
        let successor = siblings.iter().find(|it| is_active(it) && it.spec.revision > revision.spec.revision);
        let report = match successor {
            _ if !is_active(&revision) => subject.stand_by(&mut findings).await?,
            Some(successor) => Report::waiting(&format!("{} is active too, and newer", successor.metadata.name)),
            None => subject.activate(seen, &mut findings).await?,
        };
        findings.amend(report, &ctx.object())
    }
}

async fn siblings(
    ctx: &ReconcileContext,
    kind: PackageKind,
    revision: &Revision,
) -> Result<Vec<Arc<Revision>>, ReconcileError> {
    let Some(package) = revision.metadata.labels.get(label::PACKAGE) else { return Ok(Vec::new()) };
    let api = ctx.cluster().api(&kind.revision()).await?;
    let all = ctx.select(&api, Selector::label(label::PACKAGE, package), SIBLINGS).await?;
    let others = all.iter().filter(|other| other.uid() != revision.metadata.uid);
    Ok(others.map(|other| other.view()).collect::<Result<_, _>>()?)
}

/// A revision, during one pass.
struct Subject<'a> {
    ctx: &'a ReconcileContext,
    context: &'a Context,
    kind: PackageKind,
    revision: &'a Revision,
    siblings: &'a [Arc<Revision>],
    source: Source<'a>,
}

impl Subject<'_> {
    /// Whether an earlier pass found this very spec healthy.
    fn was_healthy(&self) -> bool {
        let health = find(&self.revision.status.conditions, REVISION_HEALTHY).filter(|health| health.is_true());
        health.is_some_and(|it| it.observed_generation.is_none_or(|at| at == self.revision.metadata.generation))
    }

    fn is_newest(&self) -> bool {
        self.siblings.iter().all(|sibling| sibling.spec.revision < self.revision.spec.revision)
    }

    fn has_workload(&self) -> bool {
        self.kind != PackageKind::Configuration && !self.context.settings.package_runtime.is_external(self.kind)
    }

    async fn workload(&self) -> Result<Option<Workload<'_>>, Setback> {
        if !self.has_workload() {
            return Ok(None);
        }
        let (revision, treatment) = ((self.kind, self.revision), &self.source.treatment);
        Workload::observe(self.ctx, self.context, revision, self.siblings, treatment).await.map(Some)
    }

    fn note_endpoint(&self, workload: &Workload<'_>, findings: &mut Findings) {
        if self.kind == PackageKind::Function {
            findings.note("endpoint", format!("dns:///{}.{}:{PORT}", workload.service_name(), self.context.namespace));
        }
    }

    /// For after its signature has been checked.
    fn note_source(&self, findings: &mut Findings) {
        let treatment = &self.source.treatment;
        let mut applied = treatment.applied();
        applied.extend(treatment.verification.as_ref().map(|setting| setting.applied("VerifyImage")));
        let runtime_config = treatment.runtime_config.as_ref().filter(|_| self.has_workload());
        applied.extend(runtime_config.map(|setting| setting.applied("ConfigureRuntime")));
        findings.note("resolvedImage", &treatment.image);
        findings.note("appliedImageConfigRefs", applied);
    }

    async fn establisher<'s>(
        &'s self,
        package: &'s Package,
        workload: Option<&Workload<'_>>,
        bundle: &str,
    ) -> Result<Establisher<'s>, ReconcileError> {
        let metadata = &self.revision.metadata;
        let name = metadata.labels.get(label::PACKAGE).unwrap_or(&metadata.name);
        let converts =
            self.kind == PackageKind::Provider && self.context.settings.enable_custom_to_managed_resource_conversion;
        let state = if package.meta().has_capability("safe-start") { State::Inactive } else { State::Active };
        let claim = Claim {
            kind: self.kind,
            revision: OwnerReference::controlled_by(self.kind.revision(), metadata),
            package_name: name,
            package: metadata.owner_references.iter().find(|owner| owner.name == *name).cloned(),
            permanent_owner: permanent_owner::reference(self.ctx.cluster(), self.context).await?,
            siblings: self.siblings.iter().map(|sibling| sibling.metadata.uid.as_str()).collect(),
            options: &self.revision.spec.options,
            definitions: converts.then_some(state),
            webhooks: Webhooks {
                namespace: self.context.namespace.clone(),
                service: workload.map_or(name.as_str(), Workload::service_name).to_owned(),
                ca_bundle: bundle.to_owned(),
            },
        };
        Ok(Establisher { ctx: self.ctx, context: self.context, package, claim })
    }

    fn resolves_dependencies(&self) -> bool {
        self.revision.spec.options.skip_dependency_resolution != Some(true)
    }

    fn is_entry_of(&self, entry: &LockedPackage, revision: &Revision) -> bool {
        let kind = lock::kind_of(entry.kind.as_deref(), entry.r#type);
        entry.name == revision.metadata.name && kind.is_none_or(|kind| kind == self.kind)
    }

    async fn leave_lock(&self) -> Result<(), ReconcileError> {
        lock::edit(self.ctx, self.context, |all| all.retain(|entry| !self.is_entry_of(entry, self.revision))).await
    }

    /// Succeeds once its dependencies are installed. An active revision also takes its package's place in the Lock.
    async fn depend_on(&self, dependencies: Vec<LockedDependency>, findings: &mut Findings) -> Result<(), Setback> {
        let family = || self.siblings.iter().map(Arc::as_ref).chain([self.revision]);
        let is_family = |other: &LockedPackage| family().any(|revision| self.is_entry_of(other, revision));
        if !self.resolves_dependencies() {
            // A candidate must leave the entry of the revision that runs.
            let leave = |all: &mut Vec<LockedPackage>| all.retain(|it| !(is_active(self.revision) && is_family(it)));
            return Ok(lock::edit(self.ctx, self.context, leave).await?);
        }
        let image: Reference = self.revision.spec.image.parse()?;
        let entry = LockedPackage {
            name: self.revision.metadata.name.clone(),
            api_version: Some(self.kind.package().api_version),
            kind: Some(self.kind.to_string()),
            r#type: None,
            source: image.source(),
            version: image.identifier().to_owned(),
            dependencies,
        };
        let is_twin = |other: &LockedPackage| other.source == entry.source && !is_family(other);
        if is_active(self.revision) {
            let enter = |all: &mut Vec<LockedPackage>| {
                if !all.iter().any(|other| is_twin(other) || is_same_entry(other, &entry)) {
                    all.retain(|other| !is_family(other));
                    all.push(entry.clone());
                }
            };
            lock::edit(self.ctx, self.context, enter).await?;
        }
        if let Some(twin) = lock::read(self.ctx).await?.iter().find(|other| is_twin(other)) {
            let why = format!("{} is already installed, by the revision {}", entry.source, twin.name);
            return Err(Setback::Stalled("DuplicatePackage", why));
        }
        let needs =
            Needs { ctx: self.ctx, context: self.context, entry: &entry, may_change_packages: self.is_newest() };
        needs.meet(findings).await
    }
}

/// Older versions of Crossplane spell the kind another way, which is no reason to write.
fn is_same_entry(a: &LockedPackage, b: &LockedPackage) -> bool {
    (&a.name, &a.source, &a.version, &a.dependencies) == (&b.name, &b.source, &b.version, &b.dependencies)
}
