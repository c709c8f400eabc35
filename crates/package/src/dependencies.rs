//! Sees to it that what a revision depends on is installed.

mod graph;
mod versions;

use std::sync::Arc;

use plumb_api::package::{LockedDependency, LockedPackage, Package, PackageKind, PackageOptions};
use plumb_runtime::{Object, Predicate, ReconcileContext, ReconcileError, Selector, WatchSpec};
use plumb_status::Event;
use plumb_xpkg::{Meta, Reference};
use serde_json::json;

pub(crate) use self::graph::Graph;
use self::versions::{Wish, choose, is_digest};
use crate::outcome::{Findings, INSTALLED, INVALID_PACKAGE, Setback, holds};
use crate::source::Source;
use crate::{Context, lock};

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
struct Present {
    kind: PackageKind,
    object: Arc<Object>,
    package: Arc<Package>,
    image: Reference,
}

async fn present_packages(ctx: &ReconcileContext) -> Result<Vec<Present>, ReconcileError> {
    let mut present = Vec::new();
    for kind in PackageKind::ALL {
        let api = ctx.cluster().api(&kind.package()).await?;
        for object in ctx.select(&api, Selector::default(), PACKAGES).await? {
            let package = object.view::<Package>()?;
            present.extend(package.spec.package.parse().ok().map(|image| Present { kind, object, package, image }));
        }
    }
    Ok(present)
}

/// The packages that are in use and have no place in the Lock, such as built-ins. They meet dependencies all the same.
pub(crate) async fn unlocked_packages(ctx: &ReconcileContext) -> Result<Vec<LockedPackage>, ReconcileError> {
    let is_unlocked = |Present { package, .. }: &Present| {
        let has_no_revision = package.status.current_revision.as_deref().is_none_or(str::is_empty);
        holds(&package.status.conditions, INSTALLED)
            && (has_no_revision || package.spec.options.skip_dependency_resolution == Some(true))
    };
    let leaf = |Present { image, .. }| LockedPackage {
        source: image.source(),
        version: image.tag().unwrap_or(image.identifier()).to_owned(),
        ..LockedPackage::default()
    };
    Ok(present_packages(ctx).await?.into_iter().filter(is_unlocked).map(leaf).collect())
}

/// The dependencies of one revision.
pub(crate) struct Needs<'a> {
    pub(crate) ctx: &'a ReconcileContext,
    pub(crate) context: &'a Context,
    /// The revision, as it is or would be in the Lock.
    pub(crate) entry: &'a LockedPackage,
    /// False for a revision that is on its way out, which must not undo what its successor asks for.
    pub(crate) may_change_packages: bool,
}

impl Needs<'_> {
    /// Installs what is missing, and succeeds once all is there.
    pub(crate) async fn meet(&self, findings: &mut Findings) -> Result<(), Setback> {
        let mut graph = Graph::of(&lock::read(self.ctx).await?);
        graph.put(self.entry.clone());
        if !self.entry.dependencies.is_empty() {
            graph.add_leaves(unlocked_packages(self.ctx).await?);
        }
        let survey = graph.survey(&self.entry.source);
        findings.note("foundDependencies", survey.found);
        findings.note("installedDependencies", survey.found - survey.missing.len());
        findings.note("invalidDependencies", survey.conflicts.len());

        let Some(problem) = survey.problem() else { return Ok(()) };
        if survey.cycle.is_some() {
            return Err(Setback::Stalled("DependencyCycle", problem));
        }
        if !survey.conflicts.is_empty() && !self.context.settings.enable_dependency_version_upgrades {
            return Err(Setback::Stalled("DependencyConflict", problem));
        }
        if self.may_change_packages {
            let present = present_packages(self.ctx).await?;
            let find = |needed: &LockedDependency| present.iter().find(|it| it.image.source() == needed.package);
            for (needed, _) in &survey.conflicts {
                let Some(installed) = find(needed) else { continue };
                self.change_version(installed, &graph.constraints_on(&needed.package)).await?;
            }
            for needed in survey.missing.iter().filter(|it| self.entry.dependencies.contains(it) && find(it).is_none())
            {
                self.install(needed, &graph.constraints_on(&needed.package)).await?;
            }
        }
        Err(Setback::Waiting(problem))
    }

    async fn install(&self, needed: &LockedDependency, constraints: &[&str]) -> Result<(), Setback> {
        let unknown = || Setback::Stalled(INVALID_PACKAGE, format!("its dependency {} has no kind", needed.package));
        let kind = lock::kind_of(needed.kind.as_deref(), needed.r#type).ok_or_else(unknown)?;
        let source: Reference = needed.package.parse()?;
        let version = self.version_of(&source, &PackageOptions::default(), constraints, Wish::Newest).await?;
        let (image, name) = (source.with_version(&version)?.to_string(), plumb_xpkg::dns_label(source.repository()));

        let api = self.ctx.cluster().api(&kind.package()).await?;
        let (api_version, metadata) = (&api.r#type().api_version, json!({"name": name}));
        let package =
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": {"package": image}});
        let Err(error) = api.create(&package).await else {
            self.ctx.record(Event::normal("ResolveDependencies", format!("Created {kind} {name} for {image}")));
            return Ok(());
        };
        let namesake = api.get(&api.key(None, &name)).await?.map(|it| it.view::<Package>()).transpose()?;
        match namesake.map(|namesake| namesake.spec.package.clone()) {
            Some(other) if other.parse().is_ok_and(|other: Reference| other.source() == source.source()) => Ok(()),
            Some(other) => {
                let why = format!("cannot install its dependency {image}: {kind} {name} exists, and installs {other}");
                Err(Setback::Stalled("DependencyConflict", why))
            }
            None => Err(Setback::of_write(format!("{kind} {name}"), &error)),
        }
    }

    async fn change_version(&self, installed: &Present, constraints: &[&str]) -> Result<(), Setback> {
        let Present { kind, object, package, image } = installed;
        if constraints.iter().all(|constraint| versions::fits(constraint, image.identifier())) {
            return Ok(());
        }
        let may_go_back = self.context.settings.enable_dependency_version_downgrades;
        let wish = Wish::Nearest { installed: image.tag().unwrap_or_default(), may_go_back };
        let version = self.version_of(&image.source().parse()?, &package.spec.options, constraints, wish).await?;
        let (api, what) = (self.ctx.cluster().api(&kind.package()).await?, format!("{kind} {}", object.key()));
        let patch = json!({"spec": {"package": image.with_version(&version)?.to_string()}});
        api.merge(object, patch).await.map_err(|error| Setback::of_write(&what, &error))?;
        self.ctx.record(Event::normal("ResolveDependencies", format!("Moved {what} to {version}")));
        Ok(())
    }

    /// The registry is asked only if neither a digest nor a built-in settles it.
    async fn version_of(
        &self,
        repository: &Reference,
        options: &PackageOptions,
        constraints: &[&str],
        wish: Wish<'_>,
    ) -> Result<String, Setback> {
        let name = repository.source();
        let source = Source::of(self.ctx, self.context, &name, options).await?;
        let built_in = self.context.builtins.baseline(&name).filter(|_| source.treatment.runtime_config.is_none());
        let mut chosen = choose(constraints, built_in.as_slice(), wish);
        if chosen.is_none() && !constraints.iter().any(|constraint| is_digest(constraint)) {
            chosen = choose(constraints, &source.tags().await?, wish);
        }
        let none = || format!("no version of {name} that can be installed meets {}", constraints.join(" and "));
        chosen.ok_or_else(|| Setback::Failed(none()))
    }
}
