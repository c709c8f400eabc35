//! Keeps the revisions of a package, and says how the current one stands.

mod function;
mod plan;
mod provider;
mod reclaim;
mod verdict;

use std::sync::Arc;
use std::time::{Duration, Instant};

use plumb_api::names::annotation::{RUNS_AS_PACKAGE, RUNTIME};
use plumb_api::names::label;
use plumb_api::package::{Package, PackageKind, Revision};
use plumb_object::MAX_LABEL_VALUE;
use plumb_runtime::{
    Api, Object, Predicate, Propagation, ReconcileContext, ReconcileError, Reconciler, Selector, WatchSpec,
};
use plumb_status::{Condition, Event, Report};
use serde_json::json;

pub(crate) use self::function::Functions;
use self::plan::{Step, Target};
pub(crate) use self::plan::{is_active, is_revision_name};
pub(crate) use self::provider::Providers;
use crate::Context;
use crate::outcome::{Findings, HEALTHY, INACTIVE, INSTALLED, Setback, healthy, unhealthy};
use crate::source::Source;

pub(crate) const REVISIONS: WatchSpec = WatchSpec { role: "PackageRevision", predicate: Predicate::Everything };
/// How often the policy Always looks at a tag.
const RECHECK: Duration = Duration::from_secs(60);

/// When the package's tag was last resolved.
type Resolved = Option<Instant>;

pub(crate) struct Configurations(pub(crate) Arc<Context>);

impl Reconciler for Configurations {
    type Memory = Resolved;

    async fn reconcile(&self, ctx: &ReconcileContext, resolved: &mut Resolved) -> Result<Report, ReconcileError> {
        reclaim::revisions(ctx, PackageKind::Configuration).await?;
        Installation::observe(ctx, &self.0, PackageKind::Configuration).await?.install(resolved).await
    }
}

/// A package and the revisions that carry its label.
struct Installation<'a> {
    ctx: &'a ReconcileContext,
    context: &'a Context,
    kind: PackageKind,
    package: Arc<Package>,
    api: Api,
    labelled: Vec<(Arc<Object>, Arc<Revision>)>,
}

impl<'a> Installation<'a> {
    async fn observe(
        ctx: &'a ReconcileContext,
        context: &'a Context,
        kind: PackageKind,
    ) -> Result<Self, ReconcileError> {
        let package = ctx.object().view::<Package>()?;
        let api = ctx.cluster().api(&kind.revision()).await?;
        let selector = Selector::label(label::PACKAGE, &package.metadata.name);
        let mut labelled = Vec::new();
        for object in ctx.select(&api, selector, REVISIONS).await? {
            labelled.push((object.clone(), object.view()?));
        }
        Ok(Self { ctx, context, kind, package, api, labelled })
    }

    /// The revisions that a package manager has made for it.
    fn own(&self) -> Vec<Arc<Revision>> {
        let revisions = self.labelled.iter().map(|(_, revision)| revision.clone());
        revisions.filter(|revision| plan::belongs(revision, &self.package)).collect()
    }

    fn runs(&self) -> bool {
        self.own().iter().any(|revision| is_active(revision))
    }

    /// An active revision that was made by hand, for something else to run.
    fn foreign(&self) -> Option<&Revision> {
        let revisions = self.labelled.iter().map(|(_, revision)| revision.as_ref());
        let mut foreign =
            revisions.filter(|it| it.metadata.controller().is_none() && !plan::belongs(it, &self.package));
        foreign.find(|revision| is_active(revision))
    }

    async fn source(&self) -> Result<Source<'_>, ReconcileError> {
        Source::of(self.ctx, self.context, &self.package.spec.package, &self.package.spec.options).await
    }

    /// Whether an ImageConfig gives it a runtime config, which only a real package could honour.
    async fn is_configured_by_image(&self) -> Result<bool, ReconcileError> {
        Ok(self.source().await?.treatment.runtime_config.is_some())
    }

    /// Notes on a package with a built-in that it has revisions, since a restore may bring it back before them.
    async fn note_that_it_runs_as_package(&self) -> Result<(), ReconcileError> {
        let annotations = &self.package.metadata.annotations;
        let is_decided = annotations.contains_key(RUNTIME) || annotations.contains_key(RUNS_AS_PACKAGE);
        if !is_decided && !self.own().is_empty() && !self.ctx.object().is_deleting() {
            self.ctx.patch_object(json!({"metadata": {"annotations": {RUNS_AS_PACKAGE: "true"}}})).await?;
        }
        Ok(())
    }

    async fn install(&self, resolved: &mut Resolved) -> Result<Report, ReconcileError> {
        if self.ctx.object().is_deleting() {
            return Ok(Report::deleting("waiting for its revisions and objects to go"));
        }
        let source = self.source().await?;
        let mut findings = Findings::default();
        let report = match self.advance(&source, resolved).await {
            Ok((current, unchecked)) => {
                findings.note("currentRevision", &current);
                findings.note("currentIdentifier", &self.package.spec.package);
                findings.note("resolvedPackage", &source.treatment.image);
                findings.note("appliedImageConfigRefs", source.treatment.applied());
                let report = verdict::of(self.kind, &self.package, &current, &self.own_now().await?);
                // That its tag could not be looked at again says nothing against what runs.
                let health = [HEALTHY, INSTALLED].map(|r#type| report.condition(r#type).cloned());
                unchecked.map_or(report, |why| health.into_iter().flatten().fold(Report::failed(&why), Report::with))
            }
            Err(setback) => {
                let report = setback.report(HEALTHY)?;
                let why = report.condition(HEALTHY).map(|health| health.message.clone()).unwrap_or_default();
                let report = report.with(Condition::new(INSTALLED, false, "UnpackingPackage").because(why));
                if self.runs() { report } else { report.unusable() }
            }
        };
        findings.amend(report, &self.ctx.object())
    }

    /// The revisions with this pass's changes, which then start no other pass.
    async fn own_now(&self) -> Result<Vec<Arc<Revision>>, ReconcileError> {
        self.ctx.start_over();
        let now = Installation::observe(self.ctx, self.context, self.kind).await?;
        let versions = |it: &Installation<'_>| -> Vec<String> {
            it.labelled.iter().map(|(object, _)| object.resource_version().to_owned()).collect()
        };
        // The plan was made from the earlier ones.
        if versions(&now) != versions(self) {
            self.ctx.run_again_within(Duration::ZERO);
        }
        Ok(now.own())
    }

    /// Returns the name of the revision that the spec asks for, and why its tag could not be looked at again, if so.
    async fn advance(&self, source: &Source<'_>, resolved: &mut Resolved) -> Result<(String, Option<String>), Setback> {
        if self.package.metadata.name.len() > MAX_LABEL_VALUE {
            let why = format!(
                "its name has more than {MAX_LABEL_VALUE} characters, and its revisions need it in a label: \
                 install it under a shorter name"
            );
            return Err(Setback::Stalled("InvalidName", why));
        }
        let (own, follows_tag, mut unchecked) = (self.own(), source.has_policy("Always"), None);
        let known = plan::known_revision(&self.package, &source.treatment.image, &own);
        if known.is_none() {
            // Its revision may have just been restored, and the tag may have moved since that was made.
            self.ctx.confirm_reads().await?;
        }
        let mut target = Target { name: known.unwrap_or_default().to_owned(), digest: None };
        if known.is_none() || follows_tag && resolved.is_none_or(|at| at.elapsed() >= RECHECK) {
            match source.resolve().await {
                Ok(digest) => {
                    let name = plumb_xpkg::friendly_id(&self.package.metadata.name, digest.hex());
                    (target, *resolved) = (Target { name, digest: Some(digest.to_string()) }, Some(Instant::now()));
                }
                Err(Setback::Failed(why)) if known.is_some() => unchecked = Some(why),
                Err(setback) => return Err(setback),
            }
        }
        if let Some(at) = resolved.filter(|_| follows_tag && unchecked.is_none()) {
            self.ctx.run_again_within(RECHECK.saturating_sub(at.elapsed()));
        }
        self.perform(plan::plan(self.kind, &self.package, &target, &own)).await?;
        Ok((target.name, unchecked))
    }

    /// Stops the package, for a built-in to take its place.
    async fn retire(&self) -> Result<(), ReconcileError> {
        let own = self.own();
        if let Err(setback) = self.perform(plan::deactivate(&own, "")).await {
            return Err(ReconcileError::Failed(setback.report(HEALTHY)?.error().unwrap_or_default().to_owned()));
        }
        if self.package.metadata.annotations.contains_key(RUNS_AS_PACKAGE) {
            self.ctx.patch_object(json!({"metadata": {"annotations": {RUNS_AS_PACKAGE: null}}})).await?;
        }
        if own.is_empty() {
            return Ok(());
        }
        let is_own = |name: &String| own.iter().any(|revision| revision.metadata.name == *name);
        crate::lock::edit(self.ctx, self.context, |all| all.retain(|entry| !is_own(&entry.name))).await
    }

    async fn perform(&self, steps: Vec<Step>) -> Result<(), Setback> {
        for step in steps {
            let name = step.name().to_owned();
            let what = format!("{} {name}", self.kind.revision().kind);
            let live = self.labelled.iter().map(|(object, _)| object).find(|object| object.key().name() == name);
            let done = match (step, live) {
                (Step::Create(revision), _) => match self.api.create(&revision).await {
                    Err(error) if error.is_conflict() && self.is_anothers(&name).await? => {
                        return Err(Setback::Failed(format!("{what} exists, and belongs to another package")));
                    }
                    created => created.map(|_| {
                        self.ctx.record(Event::normal("InstallPackageRevision", format!("Created {what}")));
                    }),
                },
                (Step::Patch(_, patch), Some(live)) => self.api.merge(live, patch).await.map(drop),
                (Step::Delete(_), Some(live)) => self.api.delete(live, Propagation::Background).await,
                (_, None) => Ok(()),
            };
            done.map_err(|error| Setback::of_write(what, &error))?;
        }
        Ok(())
    }

    async fn is_anothers(&self, name: &str) -> Result<bool, ReconcileError> {
        let Some(live) = self.api.get(&self.api.key(None, name)).await? else { return Ok(false) };
        Ok(!plan::belongs(&*live.view()?, &self.package))
    }

    /// The report on a package that something serves without a revision of ours.
    fn served(&self, health: Result<String, String>) -> Result<Report, ReconcileError> {
        let report = match health {
            Ok(how) => Report::ready().with(healthy(HEALTHY).because(how)),
            Err(why) => Report::waiting(&why).with(unhealthy(HEALTHY, &why)),
        };
        let mut findings = Findings::default();
        if !self.runs() {
            findings.note("currentRevision", "");
        }
        findings.amend(report.with(verdict::installed()), &self.ctx.object())
    }
}

/// The report on a package that nothing can serve as it asks.
fn unserved(why: &str) -> Report {
    Report::waiting(why).with(unhealthy(HEALTHY, why)).with(Condition::new(INSTALLED, false, INACTIVE).because(why))
}
