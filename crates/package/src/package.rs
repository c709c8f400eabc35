//! Keeps the revisions of a package, and reports the health of the current one.

mod adoption;
mod demand;
mod function;
mod plan;
mod provider;
mod switch;

mod health;

use std::sync::Arc;
use std::time::{Duration, Instant};

use plumb_api::names::annotation::{RUNS_AS_PACKAGE, RUNTIME};
use plumb_api::names::label;
use plumb_api::package::{Package, PackageKind, Revision};
use plumb_client::{Api, Object, Propagation, Selector};
use plumb_object::MAX_LABEL_VALUE;
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, Reconciler, WatchSpec};
use plumb_status::{Condition, Event, Report};
use serde_json::json;

pub(crate) use self::function::FunctionReconciler;
use self::plan::{Step, Target};
pub(crate) use self::plan::{is_active, is_revision_name};
pub(crate) use self::provider::ProviderReconciler;
use crate::Shared;
use crate::error::PackageError;
use crate::source::Source;
use crate::status::{HEALTHY, INACTIVE, INSTALLED, StatusFields, healthy, unhealthy};

pub(crate) const REVISIONS: WatchSpec = WatchSpec { role: "PackageRevision", predicate: Predicate::Everything };
/// How often the policy Always looks at a tag.
const RECHECK: Duration = Duration::from_secs(60);

/// When the package's tag was last resolved.
type LastResolved = Option<Instant>;

pub(crate) struct ConfigurationReconciler {
    pub(crate) shared: Arc<Shared>,
}

impl Reconciler for ConfigurationReconciler {
    type Memory = LastResolved;

    async fn reconcile(&self, ctx: &ReconcileContext, resolved: &mut LastResolved) -> Result<Report, ReconcileError> {
        adoption::adopt_revisions(ctx, PackageKind::Configuration).await?;
        Installation::observe(ctx, &self.shared, PackageKind::Configuration).await?.install(resolved).await
    }
}

/// A package and the revisions that carry its label.
struct Installation<'a> {
    ctx: &'a ReconcileContext,
    shared: &'a Shared,
    kind: PackageKind,
    package: Arc<Package>,
    api: Api,
    labelled: Vec<(Arc<Object>, Arc<Revision>)>,
}

impl<'a> Installation<'a> {
    async fn observe(ctx: &'a ReconcileContext, shared: &'a Shared, kind: PackageKind) -> Result<Self, ReconcileError> {
        let package = ctx.object().view::<Package>()?;
        let api = ctx.cluster().api(&kind.revision()).await?;
        let selector = Selector::label(label::PACKAGE, &package.metadata.name);
        let mut labelled = Vec::new();
        for object in ctx.select(&api, selector, REVISIONS).await? {
            labelled.push((object.clone(), object.view()?));
        }
        Ok(Self { ctx, shared, kind, package, api, labelled })
    }

    /// The revisions that a package manager has made for it.
    fn own(&self) -> Vec<Arc<Revision>> {
        let revisions = self.labelled.iter().map(|(_, revision)| revision.clone());
        revisions.filter(|revision| plan::belongs(revision, &self.package)).collect()
    }

    fn has_active_revision(&self) -> bool {
        self.own().iter().any(|revision| is_active(revision))
    }

    /// An active revision that was made by hand, for something else to run.
    fn foreign(&self) -> Option<&Revision> {
        let revisions = self.labelled.iter().map(|(_, revision)| revision.as_ref());
        let mut foreign = revisions
            .filter(|revision| revision.metadata.controller().is_none() && !plan::belongs(revision, &self.package));
        foreign.find(|revision| is_active(revision))
    }

    async fn source(&self) -> Result<Source<'_>, ReconcileError> {
        Source::of(self.ctx, self.shared, &self.package.spec.package, &self.package.spec.options).await
    }

    /// Whether an ImageConfig gives it a runtime config, which only a real package could honour.
    async fn is_configured_by_image(&self) -> Result<bool, ReconcileError> {
        Ok(self.source().await?.image_settings.runtime_config.is_some())
    }

    /// Notes on a package with a built-in that it has revisions, since a restore may bring it back before them.
    async fn mark_as_package(&self) -> Result<(), ReconcileError> {
        let annotations = &self.package.metadata.annotations;
        let is_decided = annotations.contains_key(RUNTIME) || annotations.contains_key(RUNS_AS_PACKAGE);
        if !is_decided && !self.own().is_empty() && !self.ctx.object().is_deleting() {
            self.ctx.patch_object(json!({"metadata": {"annotations": {RUNS_AS_PACKAGE: "true"}}})).await?;
        }
        Ok(())
    }

    async fn install(&self, resolved: &mut LastResolved) -> Result<Report, ReconcileError> {
        if self.ctx.object().is_deleting() {
            return Ok(Report::deleting("waiting for its revisions and objects to go"));
        }
        let source = self.source().await?;
        let mut fields = StatusFields::default();
        let report = match self.sync_revisions(&source, resolved).await {
            Ok((current, unchecked)) => {
                fields.set("currentRevision", &current);
                fields.set("currentIdentifier", &self.package.spec.package);
                fields.set("resolvedPackage", &source.image_settings.image);
                fields.set("appliedImageConfigRefs", source.image_settings.applied());
                let report = health::of(self.kind, &self.package, &current, &self.reread_own().await?);
                match unchecked {
                    None => report,
                    // A failure to resolve the tag again says nothing against the revision that runs.
                    Some(why) => {
                        let mut failed = Report::failed(&why);
                        for r#type in [HEALTHY, INSTALLED] {
                            if let Some(condition) = report.condition(r#type) {
                                failed = failed.with(condition.clone());
                            }
                        }
                        failed
                    }
                }
            }
            Err(error) => {
                let report = error.into_report(HEALTHY)?;
                let why = report.condition(HEALTHY).map(|health| health.message.clone()).unwrap_or_default();
                let report = report.with(Condition::new(INSTALLED, false, "UnpackingPackage").because(why));
                if self.has_active_revision() { report } else { report.unusable() }
            }
        };
        fields.add_to(report, &self.ctx.object())
    }

    /// Reads the revisions again, so that this reconcile's own changes to them trigger no other.
    async fn reread_own(&self) -> Result<Vec<Arc<Revision>>, ReconcileError> {
        self.ctx.start_over();
        let now = Installation::observe(self.ctx, self.shared, self.kind).await?;
        let versions = |installation: &Installation<'_>| -> Vec<String> {
            installation.labelled.iter().map(|(object, _)| object.resource_version().to_owned()).collect()
        };
        // The plan was made from the earlier ones.
        if versions(&now) != versions(self) {
            self.ctx.run_again_within(Duration::ZERO);
        }
        Ok(now.own())
    }

    /// Returns the name of the revision that the spec asks for, and why its tag could not be looked at again, if so.
    async fn sync_revisions(
        &self,
        source: &Source<'_>,
        resolved: &mut LastResolved,
    ) -> Result<(String, Option<String>), PackageError> {
        let (target, unchecked) = self.target(source, resolved).await?;
        self.apply_steps(plan::plan(self.kind, &self.package, &target, &self.own(), false)).await?;
        Ok((target.name, unchecked))
    }

    /// The revision that the spec asks for, and why its tag could not be looked at again, if so.
    async fn target(
        &self,
        source: &Source<'_>,
        resolved: &mut LastResolved,
    ) -> Result<(Target, Option<String>), PackageError> {
        if self.package.metadata.name.len() > MAX_LABEL_VALUE {
            let why = format!(
                "its name has more than {MAX_LABEL_VALUE} characters, and its revisions need it in a label: \
                 install it under a shorter name"
            );
            return Err(PackageError::Stalled("InvalidName", why));
        }
        let own = self.own();
        let follows_tag = source.has_policy("Always");
        let mut unchecked = None;
        let known = plan::known_revision(&self.package, &source.image_settings.image, &own);
        if known.is_none() {
            // Its revision may have just been restored, and the tag may have moved since that was made.
            self.ctx.confirm_reads().await?;
        }
        let mut target = Target { name: known.unwrap_or_default().to_owned(), digest: None };
        if known.is_none() || follows_tag && resolved.is_none_or(|at| at.elapsed() >= RECHECK) {
            match source.resolve().await {
                Ok(digest) => {
                    let name = plan::name_for(&self.package, &digest, &own);
                    target = Target { name, digest: Some(digest.to_string()) };
                    *resolved = Some(Instant::now());
                }
                Err(PackageError::Failed(why)) if known.is_some() => unchecked = Some(why),
                Err(error) => return Err(error),
            }
        }
        if follows_tag
            && unchecked.is_none()
            && let Some(at) = *resolved
        {
            self.ctx.run_again_within(RECHECK.saturating_sub(at.elapsed()));
        }
        Ok((target, unchecked))
    }

    /// Stops the package, for a built-in to take its place.
    async fn deactivate_all(&self) -> Result<(), ReconcileError> {
        let own = self.own();
        if let Err(error) = self.apply_steps(plan::deactivate(&own, "")).await {
            return Err(ReconcileError::Failed(error.into_report(HEALTHY)?.error().unwrap_or_default().to_owned()));
        }
        if self.package.metadata.annotations.contains_key(RUNS_AS_PACKAGE) {
            self.ctx.patch_object(json!({"metadata": {"annotations": {RUNS_AS_PACKAGE: null}}})).await?;
        }
        if own.is_empty() {
            return Ok(());
        }
        let is_own = |name: &String| own.iter().any(|revision| revision.metadata.name == *name);
        crate::lock::edit(self.ctx, self.shared, |all| all.retain(|entry| !is_own(&entry.name))).await
    }

    async fn apply_steps(&self, steps: Vec<Step>) -> Result<(), PackageError> {
        for step in steps {
            let name = step.name().to_owned();
            let what = format!("{} {name}", self.kind.revision().kind);
            let live = self.labelled.iter().map(|(object, _)| object).find(|object| object.key().name() == name);
            let done = match (step, live) {
                (Step::Create(revision), _) => match self.api.create(&revision).await {
                    Err(error) if error.is_conflict() && self.belongs_to_another(&name).await? => {
                        return Err(PackageError::Failed(format!("{what} exists, and belongs to another package")));
                    }
                    Err(error) => Err(error),
                    Ok(_) => {
                        self.ctx.record(Event::normal("InstallPackageRevision", format!("Created {what}")));
                        Ok(())
                    }
                },
                (Step::Patch(_, patch), Some(live)) => self.api.merge(live, patch).await.map(drop),
                (Step::Delete(_), Some(live)) => self.api.delete(live, Propagation::Background).await,
                (_, None) => Ok(()),
            };
            done.map_err(|error| PackageError::from_write(what, &error))?;
        }
        Ok(())
    }

    async fn belongs_to_another(&self, name: &str) -> Result<bool, ReconcileError> {
        let Some(live) = self.api.get(&self.api.key(None, name)).await? else { return Ok(false) };
        Ok(!plan::belongs(&*live.view()?, &self.package))
    }

    /// The report on a package that something serves without a revision of ours.
    fn served(&self, health: Result<String, String>) -> Result<Report, ReconcileError> {
        let report = match health {
            Ok(how) => Report::ready().with(healthy(HEALTHY).because(how)),
            Err(why) => Report::waiting(&why).with(unhealthy(HEALTHY, &why)),
        };
        let mut fields = StatusFields::default();
        if !self.has_active_revision() {
            fields.set("currentRevision", "");
        }
        fields.add_to(report.with(health::installed()), &self.ctx.object())
    }
}

/// The report on a package that nothing can serve as it asks.
fn unserved(why: &str) -> Report {
    Report::waiting(why).with(unhealthy(HEALTHY, why)).with(Condition::new(INSTALLED, false, INACTIVE).because(why))
}
