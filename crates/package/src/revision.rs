//! Installs and runs the revisions of packages.

mod active;
mod content;
mod demand;
mod establish;
mod inactive;
mod installed;
mod losses;
mod objects;
mod uninstall;

use std::sync::Arc;

use plumb_api::crd::WOULD_DROP_VALUES;
use plumb_api::managed::State;
use plumb_api::names::{annotation, finalizer, label};
use plumb_api::package::{LockedDependency, LockedPackage, PackageKind, Revision, SAFE_START};
use plumb_client::{Object, Selector};
use plumb_object::OwnerReference;
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, Reconciler, WatchSpec};
use plumb_status::Report;
use plumb_status::types::STALLED;
use plumb_xpkg::{Package, Reference};

use self::establish::Establisher;
use self::objects::{Ownership, Webhooks};
use crate::dependencies::Resolver;
use crate::error::PackageError;
use crate::package::is_active;
use crate::source::Source;
use crate::status::{StatusFields, find, has_passed_checks};
use crate::succession::Succession;
use crate::workload::{PORT, Workload};
use crate::{Inheritance, Shared, lock, permanent_owner};

const SIBLINGS: WatchSpec = WatchSpec { role: "PackageRevision", predicate: Predicate::SpecOrMetadata };

pub(crate) struct RevisionReconciler {
    pub(crate) shared: Arc<Shared>,
    pub(crate) kind: PackageKind,
}

impl Reconciler for RevisionReconciler {
    type Memory = installed::Generations;

    /// A revision that was made by hand is left alone, since its maker runs it. One that `kubectl replace` has left
    /// without its label waits for its package to put that back.
    fn attends(&self, revision: &Object) -> bool {
        let metadata = revision.metadata();
        let is_ours = metadata.controller().is_some()
            || metadata.finalizers.iter().any(|name| name == finalizer::PACKAGE_REVISION);
        is_ours && (metadata.labels.contains_key(label::PACKAGE) || revision.is_deleting())
    }

    async fn reconcile(&self, ctx: &ReconcileContext, seen: &mut Self::Memory) -> Result<Report, ReconcileError> {
        let (shared, kind, revision) = (&*self.shared, self.kind, ctx.object().view::<Revision>()?);
        let siblings = siblings(ctx, kind, &revision).await?;
        let source = Source::of(ctx, shared, &revision.spec.image, &revision.spec.options).await?;
        let succession = Succession::of(ctx, shared, kind, &revision).await?;
        let scope = RevisionScope { ctx, shared, kind, revision: &revision, siblings: &siblings, source, succession };
        if ctx.object().is_deleting() {
            if revision.metadata.finalizers.iter().any(|name| name == finalizer::PACKAGE_REVISION) {
                ctx.await_writes("its unused definitions to be deleted", scope.uninstall()).await?;
            }
            scope.remove_from_lock().await?;
            ctx.remove_finalizer(finalizer::PACKAGE_REVISION).await?;
            return Ok(Report::deleting("waiting for its other finalizers"));
        }
        ctx.add_finalizer(finalizer::PACKAGE_REVISION).await?;

        let mut fields = StatusFields::default();
        if let Some(digest) = revision.metadata.annotations.get(annotation::DIGEST) {
            fields.set("digest", digest);
        }
        let successor =
            siblings.iter().find(|sibling| is_active(sibling) && sibling.spec.revision > revision.spec.revision);
        let report = match successor {
            _ if !is_active(&revision) => scope.reconcile_inactive(&mut fields).await?,
            Some(successor) => Report::waiting(&format!("{} is active too, and newer", successor.metadata.name)),
            None => scope.reconcile_active(seen, &mut fields).await?,
        };
        fields.add_to(report, &ctx.object())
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

/// A revision, and what one reconcile of it has read.
struct RevisionScope<'a> {
    ctx: &'a ReconcileContext,
    shared: &'a Shared,
    kind: PackageKind,
    revision: &'a Revision,
    siblings: &'a [Arc<Revision>],
    source: Source<'a>,
    succession: Option<Succession<'a>>,
}

impl RevisionScope<'_> {
    /// Whether an earlier reconcile found this very spec healthy.
    fn was_healthy(&self) -> bool {
        has_passed_checks(self.revision)
    }

    fn has_active_sibling(&self) -> bool {
        self.siblings.iter().any(|sibling| is_active(sibling))
    }

    fn is_newest(&self) -> bool {
        self.siblings.iter().all(|sibling| sibling.spec.revision < self.revision.spec.revision)
    }

    /// What it gets from the built-in that it replaces, if it does.
    fn inheritance(&self) -> Option<Inheritance<'_>> {
        self.succession.as_ref()?.inheritance()
    }

    fn has_workload(&self) -> bool {
        self.kind != PackageKind::Configuration && !self.shared.settings.package_runtime.is_external(self.kind)
    }

    async fn workload(&self) -> Result<Option<Workload<'_>>, PackageError> {
        if !self.has_workload() {
            return Ok(None);
        }
        let (revision, image_settings) = ((self.kind, self.revision), &self.source.image_settings);
        let workload = Workload::observe(self.ctx, self.shared, revision, self.siblings, image_settings).await?;
        Ok(Some(workload.inheriting(self.inheritance())))
    }

    fn set_endpoint_field(&self, workload: &Workload<'_>, fields: &mut StatusFields) {
        if self.kind == PackageKind::Function {
            fields.set("endpoint", format!("dns:///{}.{}:{PORT}", workload.service_name(), self.shared.namespace));
        }
    }

    /// Sets the resolved image and the ImageConfigs that applied. Call it only once the signature has been verified,
    /// since it lists the verification as applied.
    fn set_source_fields(&self, fields: &mut StatusFields) {
        let image_settings = &self.source.image_settings;
        let mut applied = image_settings.applied();
        if let Some(setting) = &image_settings.verification {
            applied.push(setting.applied("VerifyImage"));
        }
        if self.has_workload()
            && let Some(setting) = &image_settings.runtime_config
        {
            applied.push(setting.applied("ConfigureRuntime"));
        }
        fields.set("resolvedImage", &image_settings.image);
        fields.set("appliedImageConfigRefs", applied);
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
            self.kind == PackageKind::Provider && self.shared.settings.enable_custom_to_managed_resource_conversion;
        // The kinds that the built-in has served must not wait for a policy.
        let awaits_policy = package.meta().has_capability(SAFE_START) && self.inheritance().is_none();
        let state = if awaits_policy { State::Inactive } else { State::Active };
        let ownership = Ownership {
            kind: self.kind,
            revision: OwnerReference::controlled_by(self.kind.revision(), metadata),
            package_name: name,
            package: metadata.owner_references.iter().find(|owner| owner.name == *name).cloned(),
            permanent_owner: permanent_owner::reference(self.ctx.cluster(), self.shared).await?,
            siblings: self.siblings.iter().map(|sibling| sibling.metadata.uid.as_str()).collect(),
            options: &self.revision.spec.options,
            definitions: converts.then_some(state),
            webhooks: Webhooks {
                namespace: self.shared.namespace.clone(),
                service: workload.map_or(name.as_str(), Workload::service_name).to_owned(),
                ca_bundle: bundle.to_owned(),
            },
        };
        let is_active = is_active(self.revision);
        let awaits_hand_over = !is_active && !self.has_active_sibling();
        let cleaned_fields = match &self.succession {
            Some(succession) if awaits_hand_over => succession.builtin.controllers.cleaned_fields(),
            _ => &[],
        };
        // A loss that was found while the objects could be read is still one, however the revision came to be active.
        let stalled = find(&self.revision.status.conditions, STALLED);
        let has_no_pod = is_active || !cleaned_fields.is_empty();
        let may_start_unchecked = has_no_pod && stalled.is_none_or(|it| it.reason != WOULD_DROP_VALUES);
        Ok(Establisher { ctx: self.ctx, shared: self.shared, package, ownership, may_start_unchecked, cleaned_fields })
    }

    fn resolves_dependencies(&self) -> bool {
        self.revision.spec.options.skip_dependency_resolution != Some(true)
    }

    fn is_entry_of(&self, entry: &LockedPackage, revision: &Revision) -> bool {
        let kind = lock::kind_of(entry.kind.as_deref(), entry.r#type);
        entry.name == revision.metadata.name && kind.is_none_or(|kind| kind == self.kind)
    }

    async fn remove_from_lock(&self) -> Result<(), ReconcileError> {
        lock::edit(self.ctx, self.shared, |all| all.retain(|entry| !self.is_entry_of(entry, self.revision))).await
    }

    /// Succeeds once its dependencies are installed. An active revision also takes its package's place in the Lock.
    async fn resolve_dependencies(
        &self,
        dependencies: Vec<LockedDependency>,
        fields: &mut StatusFields,
    ) -> Result<(), PackageError> {
        let same_package = || self.siblings.iter().map(Arc::as_ref).chain([self.revision]);
        let is_same_package = |other: &LockedPackage| same_package().any(|revision| self.is_entry_of(other, revision));
        if !self.resolves_dependencies() {
            // A candidate must leave the entry of the revision that runs.
            let leave = |all: &mut Vec<LockedPackage>| {
                all.retain(|locked| !(is_active(self.revision) && is_same_package(locked)))
            };
            return Ok(lock::edit(self.ctx, self.shared, leave).await?);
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
        let is_duplicate = |other: &LockedPackage| other.source == entry.source && !is_same_package(other);
        if is_active(self.revision) {
            let enter = |all: &mut Vec<LockedPackage>| {
                if !all.iter().any(|other| is_duplicate(other) || is_same_entry(other, &entry)) {
                    all.retain(|other| !is_same_package(other));
                    all.push(entry.clone());
                }
            };
            lock::edit(self.ctx, self.shared, enter).await?;
        }
        if let Some(duplicate) = lock::read(self.ctx).await?.iter().find(|other| is_duplicate(other)) {
            let why = format!("{} is already installed, by the revision {}", entry.source, duplicate.name);
            return Err(PackageError::Stalled("DuplicatePackage", why));
        }
        let resolver =
            Resolver { ctx: self.ctx, shared: self.shared, entry: &entry, may_change_packages: self.is_newest() };
        resolver.resolve(fields).await
    }
}

/// Older versions of Crossplane spell the kind another way, which is no reason to write.
fn is_same_entry(a: &LockedPackage, b: &LockedPackage) -> bool {
    (&a.name, &a.source, &a.version, &a.dependencies) == (&b.name, &b.source, &b.version, &b.dependencies)
}
