//! The runs of one pass: observe, plan, apply and judge, until a run leaves no [`News`] for the next.

use std::time::Duration;

use plumb_api::composition::CompositionRevision;
use plumb_api::names::RECORD;
use plumb_api::xrd::CrdStyle;
use plumb_compose::claim::with_audience;
use plumb_compose::selection::{Selection, current_revision};
use plumb_compose::{
    Composite, Existing, Keyed, MAX_RUNS, News, Observed, Outcome, Plan, Rules, judge, judge_failed_pipeline,
    run_pipeline,
};
use plumb_function::pipeline::{Cause, StepError, StepResults};
use plumb_object::ObjectRef;
use plumb_runtime::{ReconcileContext, ReconcileError};
use plumb_status::{Activity, Event, Report};

use super::apply::{Apis, Applies};
use super::draft::Draft;
use super::effort::Effort;
use super::host::ClusterHost;
use super::observe::{Descendants, Detail};
use super::publish::Publisher;
use super::{observe, rediscover, remove, tell};
use crate::Context;

/// What the status says that a pass waits for, when writes are slow: a webhook may hold them up for long.
const API_SERVER: &str = "the API server to answer for the composed resources";

/// The error is the pipeline's or the planner's.
type Planned = Result<(Plan, Apis), String>;

pub(super) struct Runs<'a> {
    ctx: &'a ReconcileContext,
    host: ClusterHost<'a>,
    rules: &'a Rules,
    selection: &'a Selection,
    revision: &'a CompositionRevision,
    detail: Detail,
    effort: Effort,
    draft: Draft,
    publisher: Publisher,
    /// Whether any run has changed something besides the status.
    wrote: bool,
    /// The keys of the children that exist, as far as is known.
    keys: Vec<Keyed>,
    /// Whether the composite's CRD has room for the record of its bookkeeping.
    keeps_record: bool,
}

struct Run {
    report: Report,
    ttl: Option<Duration>,
    settled: bool,
    /// It also keeps the children parsed while the next run reads them.
    outcome: Outcome,
}

impl Run {
    fn failed(report: Report, ttl: Option<Duration>) -> Self {
        Self { report, ttl, settled: true, outcome: Outcome::default() }
    }
}

impl<'a> Runs<'a> {
    pub(super) fn new(
        context: &'a Context,
        ctx: &'a ReconcileContext,
        rules: &'a Rules,
        selection: &'a Selection,
        revision: &'a CompositionRevision,
    ) -> Self {
        let host = ClusterHost::new(ctx, &context.functions);
        let (detail, effort, draft, publisher) = Default::default();
        let keeps_record = context.settings.crd_style == CrdStyle::Contract;
        Self {
            ctx,
            host,
            rules,
            selection,
            revision,
            detail,
            effort,
            draft,
            publisher,
            wrote: false,
            keys: Vec::new(),
            keeps_record,
        }
    }

    /// Returns the last run's report, and how long its functions say that it holds.
    pub(super) async fn until_settled(mut self) -> Result<(Report, Option<Duration>), ReconcileError> {
        self.keys = self.stored()?.recorded_keys();
        let mut run = self.run().await?;
        for count in 2..=MAX_RUNS {
            if run.settled {
                break;
            }
            if count == MAX_RUNS {
                self.host.begin_last_run();
            }
            run = match self.run().await {
                Err(ReconcileError::Failed(message)) => Run::failed(run.report.refused(&message), run.ttl),
                next => next?,
            };
        }
        if !run.settled {
            self.slow_down();
        }
        if run.outcome.children.len() > 1 && matches!(run.report.activity, Activity::Reconciling { .. }) {
            self.ctx.expect_burst();
        }
        // A child may hold a value from this status, and a later pass must not go back to the stored one.
        run.report.may_wait &= !self.wrote;
        if self.keeps_record {
            run.report.amendments.insert(RECORD.into(), self.stored()?.record(&self.keys));
        }
        Ok((self.draft.kept_in(run.report), run.ttl))
    }

    fn slow_down(&self) {
        self.ctx.slow_down();
        if let Some(step) = self.host.unstable_step() {
            let message = format!("The {step} gives different output for equal input, so it is run less often");
            self.ctx.record(Event::warning("UnstableFunction", message));
        }
    }

    async fn run(&mut self) -> Result<Run, ReconcileError> {
        let mut status = self.draft.take_status();
        let mut found: Vec<ObjectRef> = Vec::new();
        loop {
            self.ctx.start_over();
            self.detail = self.host.detail_for(&self.revision.spec.pipeline).await;
            let stored = Composite::new(self.detail.of(&self.ctx.object())?, self.rules);
            let selected = stored.with_finalizer().with_selection(self.selection).with_more_references(&found);
            let mut observed = self.observe(&selected).await?;
            let mut shown = selected.clone().without_bookkeeping();
            if let Some(status) = status.take() {
                shown = shown.with_status(status);
            }
            let (planned, remarks) = self.plan(&shown, &mut observed).await?;
            let (plan, apis) = match planned {
                Ok(planned) => planned,
                Err(why) => {
                    tell::results(self.ctx, &shown, &remarks).await;
                    self.save(|composite| composite).await?;
                    let report = with_audience(judge_failed_pipeline(&why, &remarks), &shown, &remarks);
                    return Ok(Run::failed(report, remarks.ttl));
                }
            };

            let mut unseen = rediscover::children(self.ctx, &self.stored()?, &observed, &plan, &apis).await?;
            unseen.retain(|(_, reference)| !found.iter().any(|known| known.is_same_as(reference)));
            if unseen.is_empty() {
                tell::results(self.ctx, &shown, &remarks).await;
                return self.carry_out(&shown, observed, plan, &apis, &remarks).await;
            }
            found.extend(unseen.iter().map(|(_, reference)| reference.clone()));
            self.keys.extend(unseen);
            status = shown.object.get("status").cloned();
        }
    }

    #[tracing::instrument(level = "trace", skip_all)]
    async fn observe(&self, composite: &Composite<'_>) -> Result<Observed, ReconcileError> {
        let observed = observe::children(self.ctx, composite, &self.keys, self.detail).await?;
        // Before a finished Job can lose its finalizer.
        self.note_finished_jobs(observed.children.iter()).await?;
        if !remove::unblock(self.ctx, composite, &observed).await? {
            return Ok(observed);
        }
        self.ctx.start_over();
        let mut observed = observe::children(self.ctx, composite, &self.keys, self.detail).await?;
        observed.add_expired_jobs(&self.stored()?);
        Ok(observed)
    }

    async fn note_finished_jobs(&self, children: impl Iterator<Item = &Existing>) -> Result<(), ReconcileError> {
        let patch = self.stored()?.note_finished_jobs(children);
        if let Some(patch) = patch {
            self.ctx.patch_object(patch).await.map_err(|error| error.while_trying_to("note its finished Jobs"))?;
        }
        Ok(())
    }

    /// Runs the pipeline and plans from its answer.
    #[tracing::instrument(level = "trace", skip_all)]
    async fn plan(
        &mut self,
        composite: &Composite<'_>,
        observed: &mut Observed,
    ) -> Result<(Planned, StepResults), ReconcileError> {
        let (output, remarks) = run_pipeline(&self.host, &self.revision.spec.pipeline, composite, observed).await;
        let desired = match output {
            Err(StepError { cause: Cause::Call(ReconcileError::Stale), .. }) => return Err(ReconcileError::Stale),
            Err(error) => return Ok((Err(error.to_string()), remarks)),
            Ok(output) => output.desired,
        };
        let apis = Apis::discover(self.ctx, &desired).await;
        self.effort = Effort::of(&desired);
        let planned = self.effort.spend(|| plumb_compose::plan(composite, observed, desired, &|it| apis.facts(it)));
        let mut plan = match planned {
            Ok(plan) => plan,
            Err(why) => return Ok((Err(why), remarks)),
        };
        plan.track_jobs(observed);
        plan.protect(composite, observed, &Descendants(self.ctx)).await?;
        Ok((Ok((plan, apis)), remarks))
    }

    async fn carry_out(
        &mut self,
        shown: &Composite<'_>,
        observed: Observed,
        mut plan: Plan,
        apis: &Apis,
        remarks: &StepResults,
    ) -> Result<Run, ReconcileError> {
        plan.events.drain(..).for_each(|event| self.ctx.record(event));
        if observed.children.iter().any(|child| child.has_expired) {
            // One may have moved to another key.
            self.note_finished_jobs(observed.children.iter()).await?;
        }
        remove::perform(self.ctx, observed.withdrawn_prunes(&plan)).await?;
        self.keys = observed.keys();
        let (mut outcome, patched) = self.apply(shown, observed, apis, &mut plan).await?;
        let applied = plan.children.iter().filter(|child| matches!(outcome.children.get(&child.key), Some(Ok(_))));
        self.keys.extend(applied.map(|child| (child.key.clone(), child.reference.clone())));
        let stored = self.stored()?;
        let published = self.publish(&stored, &mut plan, &mut outcome).await;
        let mut report = self.effort.spend(|| judge(&stored, &plan, remarks, &outcome));

        let status = self.ctx.status_after(&report)?;
        let in_status = News::in_status(&status, &shown.object["status"]);
        let news = News { children: outcome.changed, composite: patched || published, ..in_status };
        let mut settled = news.is_none();
        self.wrote |= news.children || news.composite;
        let may_prune = report.error().is_none() && news.allows_pruning(self.host.turn());
        if may_prune && self.prune(&stored, &plan, &mut outcome).await? {
            report = self.effort.spend(|| judge(&stored, &plan, remarks, &outcome));
            settled = outcome.error.is_some();
        }
        self.draft.revise(status, plan.status, news);
        Ok(Run { report, ttl: remarks.ttl, settled, outcome })
    }

    /// Saves the references, then applies the children. Also returns whether the composite was patched.
    async fn apply(
        &mut self,
        composite: &Composite<'_>,
        observed: Observed,
        apis: &Apis,
        plan: &mut Plan,
    ) -> Result<(Outcome, bool), ReconcileError> {
        let ctx = self.ctx;
        let applies = ctx.await_writes(API_SERVER, Applies::work_out(ctx, composite, apis, plan)).await;
        // The parsed children are most of a pass's memory, and the writes can queue for long.
        drop(observed);
        if applies.any() {
            self.draft.before_acting(ctx).await?;
        }
        let patched =
            self.save(|composite| composite.with_references(&plan.references()).with_order(plan.ordered)).await?;
        // A child may be missing because its composite is being deleted, which the cache has yet to hear.
        if applies.any_creates() && !patched {
            ctx.confirm_object().await?;
        }
        let sending = applies.send(ctx, ctx.object().generation(), self.detail);
        Ok((ctx.await_writes(API_SERVER, sending).await?, patched))
    }

    /// Returns whether the connection Secret changed.
    async fn publish(&mut self, composite: &Composite<'_>, plan: &mut Plan, outcome: &mut Outcome) -> bool {
        let published = self.publisher.publish(self.ctx, composite, &plan.connection_details).await;
        self.publisher.note_in(&mut plan.status, composite);
        published.unwrap_or_else(|error| {
            outcome.error = Some(error.while_trying_to("publish the connection Secret").to_string());
            false
        })
    }

    /// Returns whether there was anything to prune.
    async fn prune(
        &mut self,
        composite: &Composite<'_>,
        plan: &Plan,
        outcome: &mut Outcome,
    ) -> Result<bool, ReconcileError> {
        let removals = plan.removals(composite);
        if removals.is_empty() {
            return Ok(false);
        }
        self.draft.before_acting(self.ctx).await?;
        // The pipeline may have dropped these children only because the cache has yet to hear of some change.
        self.ctx.confirm_object().await?;
        self.ctx.confirm_reads().await?;
        self.wrote = true;
        if removals.iter().any(|removal| removal.child.has_expired) {
            let mut jobs = Observed::default();
            jobs.add_expired_jobs(composite);
            jobs.children.retain(|job| !removals.iter().any(|it| it.child.reference.is_same_as(&job.reference)));
            self.note_finished_jobs(jobs.children.iter()).await?;
        }
        let pruned = self.ctx.await_writes(API_SERVER, remove::perform(self.ctx, removals)).await;
        outcome.error = pruned.err().map(|error| error.to_string());
        Ok(true)
    }

    /// Saves the finalizer, the selection and an edit in one patch. Returns whether there was anything to save.
    async fn save(&self, edit: impl FnOnce(Composite<'a>) -> Composite<'a>) -> Result<bool, ReconcileError> {
        let stored = self.stored()?;
        let Some(patch) = edit(stored.clone().with_finalizer().with_selection(self.selection)).patch_from(&stored)
        else {
            return Ok(false);
        };
        self.ctx.patch_object(patch).await.map_err(|error| error.while_trying_to("save its references"))?;
        if current_revision(&stored) != Some(&self.selection.revision) {
            self.ctx.record(Event::normal(
                "SelectComposition",
                format!("Selected composition revision: {}", self.selection.revision),
            ));
        }
        Ok(true)
    }

    fn stored(&self) -> Result<Composite<'a>, ReconcileError> {
        Ok(Composite::new(self.ctx.object().content()?, self.rules))
    }
}
