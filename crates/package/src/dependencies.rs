//! Installs the packages that a revision depends on.

mod graph;
mod versions;

use std::sync::Arc;

use plumb_api::package::{LockedDependency, LockedPackage, Package, PackageKind, PackageOptions, runs_on_demand};
use plumb_client::{Object, Selector};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use plumb_status::types::STALLED;
use plumb_status::{Condition, Event};
use plumb_xpkg::{Meta, Reference};
use serde_json::json;

pub(crate) use self::graph::Graph;
use self::versions::{Preference, choose, is_digest};
use crate::error::{INVALID_PACKAGE, PackageError};
use crate::source::Source;
use crate::status::{INSTALLED, StatusFields, holds};
use crate::{Shared, lock};

const DEPENDENCY_CONFLICT: &str = "DependencyConflict";
const PACKAGES: WatchSpec = WatchSpec { role: "Package", predicate: Predicate::Everything };

/// A package's dependencies as the Lock lists them.
pub(crate) fn declared_by(meta: &Meta) -> Vec<LockedDependency> {
    let locked = |dependency: &plumb_xpkg::Dependency| {
        let (kind, is_explicit) = (dependency.kind.to_string(), dependency.api_version.is_some());
        LockedDependency {
            package: dependency.package.clone(),
            api_version: dependency.api_version.clone(),
            r#type: PackageKind::named(&kind).filter(|_| !is_explicit),
            kind: is_explicit.then_some(kind),
            constraints: dependency.version.clone(),
        }
    };
    meta.depends_on.iter().map(locked).collect()
}

/// A package in the cluster, installed or not.
struct ClusterPackage {
    kind: PackageKind,
    object: Arc<Object>,
    package: Arc<Package>,
    image: Reference,
}

impl ClusterPackage {
    /// Whether it has a newer revision, which takes the place of this entry in the Lock once it has passed its checks.
    fn is_replacing(&self, locked: &LockedPackage) -> bool {
        let current = self.package.status.current_revision.as_deref().unwrap_or_default();
        // One that is stalled for a fault of its own never will, so the revision that runs must keep what it needs.
        let is_own_fault = |condition: &Condition| {
            condition.r#type == STALLED && condition.is_true() && condition.reason != DEPENDENCY_CONFLICT
        };
        self.image.source() == locked.source
            && !self.package.status.conditions.iter().any(is_own_fault)
            && self.package.spec.activates_automatically()
            && !current.is_empty()
            && current != locked.name
    }
}

async fn cluster_packages(ctx: &ReconcileContext) -> Result<Vec<ClusterPackage>, ReconcileError> {
    let mut present = Vec::new();
    for kind in PackageKind::ALL {
        let api = ctx.cluster().api(&kind.package()).await?;
        for object in ctx.select(&api, Selector::default(), PACKAGES).await? {
            let package = object.view::<Package>()?;
            if let Ok(image) = package.spec.package.parse() {
                present.push(ClusterPackage { kind, object, package, image });
            }
        }
    }
    Ok(present)
}

/// The packages that are in use and have no place in the Lock, such as built-ins. They meet dependencies all the same.
pub(crate) async fn unlocked_packages(ctx: &ReconcileContext) -> Result<Vec<LockedPackage>, ReconcileError> {
    let is_unlocked = |ClusterPackage { kind, package, .. }: &ClusterPackage| {
        // Its built-in goes on serving while its package comes and goes.
        if *kind == PackageKind::Function && runs_on_demand(&package.metadata, &package.status) {
            return true;
        }
        let has_no_revision = package.status.current_revision.as_deref().is_none_or(str::is_empty);
        holds(&package.status.conditions, INSTALLED)
            && (has_no_revision || package.spec.options.skip_dependency_resolution == Some(true))
    };
    let leaf = |ClusterPackage { image, .. }| LockedPackage {
        source: image.source(),
        version: image.tag().unwrap_or(image.identifier()).to_owned(),
        ..LockedPackage::default()
    };
    Ok(cluster_packages(ctx).await?.into_iter().filter(is_unlocked).map(leaf).collect())
}

/// The dependencies of one revision.
pub(crate) struct Resolver<'a> {
    pub(crate) ctx: &'a ReconcileContext,
    pub(crate) shared: &'a Shared,
    /// The revision, as it is or would be in the Lock.
    pub(crate) entry: &'a LockedPackage,
    /// False for a revision that is on its way out, which must not undo what its successor asks for.
    pub(crate) may_change_packages: bool,
}

impl Resolver<'_> {
    /// Installs what is missing, and succeeds once all is there.
    pub(crate) async fn resolve(&self, fields: &mut StatusFields) -> Result<(), PackageError> {
        let mut graph = Graph::of(&lock::read(self.ctx).await?);
        graph.put(self.entry.clone());
        if !self.entry.dependencies.is_empty() {
            graph.add_leaves(unlocked_packages(self.ctx).await?);
        }
        let report = graph.report_on(&self.entry.source);
        fields.set("foundDependencies", report.found);
        fields.set("installedDependencies", report.found - report.missing.len());
        fields.set("invalidDependencies", report.conflicts.len());

        let Some(problem) = report.problem() else { return Ok(()) };
        if report.cycle.is_some() {
            return Err(PackageError::Stalled("DependencyCycle", problem));
        }
        if !report.conflicts.is_empty() && !self.shared.settings.enable_dependency_version_upgrades {
            return Err(PackageError::Stalled(DEPENDENCY_CONFLICT, problem));
        }
        if self.may_change_packages {
            let present = cluster_packages(self.ctx).await?;
            let find =
                |needed: &LockedDependency| present.iter().find(|package| package.image.source() == needed.package);
            // The members of a family are upgraded together. If the old revision of each could hold their common
            // dependency back, no new one would ever pass its checks.
            let is_leaving = |locked: &LockedPackage| {
                locked.source != self.entry.source && present.iter().any(|package| package.is_replacing(locked))
            };
            for (needed, _) in &report.conflicts {
                let Some(installed) = find(needed) else { continue };
                self.change_version(installed, &graph.constraints_on(&needed.package, is_leaving)).await?;
            }
            for needed in &report.missing {
                if self.entry.dependencies.contains(needed) && find(needed).is_none() {
                    self.install(needed, &graph.constraints_on(&needed.package, is_leaving)).await?;
                }
            }
        }
        Err(PackageError::Waiting(problem))
    }

    async fn install(&self, needed: &LockedDependency, constraints: &[&str]) -> Result<(), PackageError> {
        let unknown =
            || PackageError::Stalled(INVALID_PACKAGE, format!("its dependency {} has no kind", needed.package));
        let kind = lock::kind_of(needed.kind.as_deref(), needed.r#type).ok_or_else(unknown)?;
        let source: Reference = needed.package.parse()?;
        let version = self.version_of(&source, &PackageOptions::default(), constraints, Preference::Newest).await?;
        let (image, name) = (source.with_version(&version)?.to_string(), plumb_xpkg::dns_label(source.repository()));

        let api = self.ctx.cluster().api(&kind.package()).await?;
        let (api_version, metadata) = (&api.r#type().api_version, json!({"name": name}));
        let package =
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": {"package": image}});
        let Err(error) = api.create(&package).await else {
            self.ctx.record(Event::normal("ResolveDependencies", format!("Created {kind} {name} for {image}")));
            return Ok(());
        };
        let existing = api.get(&api.key(None, &name)).await?.map(|object| object.view::<Package>()).transpose()?;
        match existing.map(|existing| existing.spec.package.clone()) {
            Some(other) if other.parse().is_ok_and(|other: Reference| other.source() == source.source()) => Ok(()),
            Some(other) => {
                let why = format!("cannot install its dependency {image}: {kind} {name} exists, and installs {other}");
                Err(PackageError::Stalled(DEPENDENCY_CONFLICT, why))
            }
            None => Err(PackageError::from_write(format!("{kind} {name}"), &error)),
        }
    }

    async fn change_version(&self, installed: &ClusterPackage, constraints: &[&str]) -> Result<(), PackageError> {
        let ClusterPackage { kind, object, package, image } = installed;
        if constraints.iter().all(|constraint| versions::fits(constraint, image.identifier())) {
            return Ok(());
        }
        let may_downgrade = self.shared.settings.enable_dependency_version_downgrades;
        let preference = Preference::Nearest { installed: image.tag().unwrap_or_default(), may_downgrade };
        let version = self.version_of(&image.source().parse()?, &package.spec.options, constraints, preference).await?;
        let (api, what) = (self.ctx.cluster().api(&kind.package()).await?, format!("{kind} {}", object.key()));
        let patch = json!({"spec": {"package": image.with_version(&version)?.to_string()}});
        api.merge(object, patch).await.map_err(|error| PackageError::from_write(&what, &error))?;
        self.ctx.record(Event::normal("ResolveDependencies", format!("Moved {what} to {version}")));
        Ok(())
    }

    /// The version to install. The registry is asked only if neither a digest nor a built-in settles it.
    async fn version_of(
        &self,
        repository: &Reference,
        options: &PackageOptions,
        constraints: &[&str],
        preference: Preference<'_>,
    ) -> Result<String, PackageError> {
        let name = repository.source();
        let source = Source::of(self.ctx, self.shared, &name, options).await?;
        let built_in = self.shared.builtins.baseline(&name).filter(|_| source.image_settings.runtime_config.is_none());
        let mut chosen = choose(constraints, built_in.as_slice(), preference);
        if chosen.is_none() && !constraints.iter().any(|constraint| is_digest(constraint)) {
            chosen = choose(constraints, &source.tags().await?, preference);
        }
        let none = || format!("no version of {name} that can be installed meets {}", constraints.join(" and "));
        chosen.ok_or_else(|| PackageError::Failed(none()))
    }
}
