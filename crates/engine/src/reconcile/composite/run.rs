//! The runs of one reconcile: observe, plan, apply and judge, until a run leaves no [`Changes`] for the next to see.

use std::time::Duration;

use plumb_api::composition::CompositionRevision;
use plumb_api::names::RECORD;
use plumb_function::Document;
use plumb_function::pipeline::StepResults;
use plumb_object::ObjectRef;
use plumb_status::{Activity, Event, Report};

use super::apply::Applies;
use super::draft::DraftStatus;
use super::planning::{PlanError, Planned, Planning, run_and_plan};
use super::publish::Publisher;
use super::{Reconciled, observe, rediscover, remove};
use crate::backend::{Assumption, Backend, Detail, Error, Get, Hint, Judgement, Result, StoredObject, Trace, Watch};
use crate::composite::record::KeyedRef;
use crate::judge::{Outcome, judge, judge_failed_pipeline};
use crate::reconcile::PipelineHost;
use crate::selection::{Selection, current_revision};
use crate::settling::{Changes, MAX_RUNS};
use crate::{Composite, Existing, Observed, Plan, Rules, claim, results};

pub(super) struct Runs<'a, B> {
    backend: &'a B,
    host: PipelineHost<'a, B>,
    rules: &'a Rules,
    selection: &'a Selection,
    revision: &'a CompositionRevision,
    keeps_record: bool,
    detail: Detail,
    draft: DraftStatus,
    publisher: Publisher,
    /// Whether any run has changed something besides the status.
    has_written: bool,
    /// The keys of the children that exist, as far as is known.
    keys: Vec<KeyedRef>,
}

struct Run {
    report: Report,
    ttl: Option<Duration>,
    /// Whether another run would be of no use.
    is_settled: bool,
    /// It also keeps the children parsed while the next run reads them.
    outcome: Outcome,
}

impl Run {
    fn failed(report: Report, ttl: Option<Duration>) -> Self {
        Self { report, ttl, is_settled: true, outcome: Outcome::default() }
    }
}

impl<'a, B: Backend> Runs<'a, B> {
    pub(super) fn new(
        backend: &'a B,
        rules: &'a Rules,
        selection: &'a Selection,
        revision: &'a CompositionRevision,
        keeps_record: bool,
    ) -> Self {
        Self {
            backend,
            host: PipelineHost::new(backend),
            rules,
            selection,
            revision,
            keeps_record,
            detail: Detail::Content,
            draft: DraftStatus::default(),
            publisher: Publisher::default(),
            has_written: false,
            keys: Vec::new(),
        }
    }

    /// Returns the last run's report.
    pub(super) async fn until_settled(mut self) -> Result<Reconciled> {
        self.keys = self.stored()?.recorded_keys();
        let mut run = self.run().await?;
        for count in 2..=MAX_RUNS {
            if run.is_settled {
                break;
            }
            if count == MAX_RUNS {
                self.host.begin_last_run();
            }
            run = match self.run().await {
                Err(Error::Failed(message)) => Run::failed(run.report.refused(&message), run.ttl),
                next => next?,
            };
        }
        if !run.is_settled {
            self.slow_down();
        }
        if run.outcome.children.len() > 1 && matches!(run.report.activity, Activity::Reconciling { .. }) {
            self.backend.hint(Hint::ExpectBurst);
        }
        // A child may hold a value from this status, and a later reconcile must not go back to the stored one.
        run.report.may_wait &= !self.has_written;
        if self.keeps_record {
            run.report.amendments.insert(RECORD.into(), self.stored()?.record(&self.keys));
        }
        Ok(Reconciled { report: self.draft.keep_in(run.report), has_run: true, ttl: run.ttl })
    }

    fn slow_down(&self) {
        let step = self.host.non_deterministic_step();
        self.backend.hint(Hint::Unsettled { is_deterministic: step.is_none() });
        if let Some(step) = step {
            let message = format!("The {step} gives different output for equal input, so it is run less often");
            self.backend.record(Event::warning("UnstableFunction", message), None);
        }
    }

    /// One run. It starts again if its plan leads to children that exist and that the functions were not shown.
    async fn run(&mut self) -> Result<Run> {
        let status = self.draft.take();
        let mut rediscovered: Vec<ObjectRef> = Vec::new();
        loop {
            self.backend.begin_run();
            self.detail = self.backend.prepare(self.revision).await?;
            let stored = Composite::new(observe::parse(&self.backend.object(), self.detail)?, self.rules);
            let selected = stored.with_finalizer().with_selection(self.selection).with_more_references(&rediscovered);
            let mut observed = self.observe(&selected).await?;
            let mut shown = selected.without_bookkeeping();
            if let Some(status) = &status {
                shown = shown.with_status(status.clone());
            }

            let steps = &self.revision.spec.pipeline;
            let Planning { results, planned } =
                run_and_plan(self.backend, &self.host, steps, &Document::default(), &shown, &mut observed).await?;
            let planned = match planned {
                Ok(planned) => planned,
                Err(error) => return self.fail(&shown, &error, &results).await,
            };

            let mut unseen = rediscover::children(self.backend, &self.stored()?, &observed, &planned.plan).await?;
            unseen.retain(|(_, reference)| !rediscovered.iter().any(|known| known.is_same_as(reference)));
            if unseen.is_empty() {
                self.record_results(&shown, &results).await;
                return self.carry_out(&shown, observed, planned, &results).await;
            }
            rediscovered.extend(unseen.iter().map(|(_, reference)| reference.clone()));
            self.keys.extend(unseen);
        }
    }

    #[tracing::instrument(level = "trace", skip_all)]
    async fn observe(&self, composite: &Composite<'_>) -> Result<Observed> {
        let observed = observe::for_functions(self.backend, composite, &self.keys, self.detail).await?;
        // This comes before a finished Job can lose its finalizer.
        self.note_finished_jobs(&observed.children).await?;
        if !remove::unblock(self.backend, composite, &observed).await? {
            return Ok(observed);
        }
        self.backend.begin_run();
        let mut observed = observe::for_functions(self.backend, composite, &self.keys, self.detail).await?;
        // `composite` is from before the note on the Jobs that have just gone.
        observed.add_expired_jobs(&self.stored()?);
        Ok(observed)
    }

    async fn note_finished_jobs(&self, children: &[Existing]) -> Result<()> {
        let Some(patch) = self.stored()?.note_finished_jobs(children) else { return Ok(()) };
        self.backend.patch_object(patch).await.map_err(|error| error.while_trying_to("note its finished Jobs"))
    }

    /// Ends a run that has no plan. The finalizer and the selection are saved all the same.
    async fn fail(&self, shown: &Composite<'_>, error: &PlanError, results: &StepResults) -> Result<Run> {
        self.backend.trace(match error {
            PlanError::Pipeline(error) => Trace::PipelineFailed(error),
            PlanError::Output(why) => Trace::OutputRefused(why),
        });
        self.record_results(shown, results).await;
        self.save(|composite| composite).await?;
        let report = claim::with_audience(judge_failed_pipeline(&error.to_string(), results), shown, results);
        Ok(Run::failed(report, results.ttl))
    }

    /// Passes on what functions have to say, to the composite and to its claim.
    async fn record_results(&self, composite: &Composite<'_>, results: &StepResults) {
        for event in results::events(results) {
            self.backend.record(event, None);
        }
        let for_claim: Vec<Event> = claim::events(results).collect();
        // A claim that cannot be read misses an event, which is no reason to stop composing.
        if !for_claim.is_empty()
            && let Some(claim) = composite.claim()
            && let Ok(Some(claim)) = self.backend.get(&claim, Get::Cache(Watch::Claim)).await
        {
            for event in for_claim {
                self.backend.record(event, Some(&claim));
            }
        }
    }

    async fn carry_out(
        &mut self,
        shown: &Composite<'_>,
        observed: Observed,
        Planned { mut plan, .. }: Planned,
        results: &StepResults,
    ) -> Result<Run> {
        let backend = self.backend;
        for event in plan.events.drain(..) {
            backend.record(event, None);
        }
        if observed.children.iter().any(|child| child.has_expired) {
            // A finished Job may have moved to another key.
            self.note_finished_jobs(&observed.children).await?;
        }
        remove::perform(backend, plan.withdrawn_prunes(&observed)).await?;
        let (mut outcome, was_patched) = self.apply(shown, observed, &mut plan).await?;
        let stored = self.stored()?;
        let was_published = self.publish(&stored, &mut plan, &mut outcome).await;
        let mut report = judge(&stored, &plan, results, &outcome);
        let judgement = Judgement { report: &report, results, composite: &stored, plan: &plan, outcome: &outcome };
        backend.trace(Trace::Judged(judgement));

        let status = backend.status_after(&report)?;
        let changes = Changes {
            children: outcome.changed,
            composite: was_patched || was_published,
            ..Changes::in_status(&status, &shown.object["status"])
        };
        let mut is_settled = changes.is_none();
        self.has_written |= changes.children || changes.composite;
        let may_prune = report.error().is_none() && changes.allows_pruning(self.host.iteration());
        if may_prune && self.prune(&stored, &plan, &mut outcome).await? {
            report = judge(&stored, &plan, results, &outcome);
            is_settled = outcome.error.is_some();
        }
        self.draft.revise(status, plan.status, changes);
        Ok(Run { report, ttl: results.ttl, is_settled, outcome })
    }

    /// Saves the references, then applies the children. Also returns whether the composite was patched.
    async fn apply(&mut self, shown: &Composite<'_>, observed: Observed, plan: &mut Plan) -> Result<(Outcome, bool)> {
        let backend = self.backend;
        self.keys = observed.keys();
        let applies = backend.await_writes(Applies::compare(backend, shown, plan)).await;
        // The parsed children are most of a reconcile's memory, and the writes can queue for long.
        drop(observed);
        if applies.any() {
            self.draft.check_before_acting(backend).await?;
        }
        let was_patched = self
            .save(|composite| composite.with_references(&plan.references()).with_ordered_teardown(plan.ordered))
            .await?;
        // A child may be missing because its composite is being deleted, which the cache has yet to hear.
        if applies.any_creates() && !was_patched {
            backend.confirm(Assumption::ObjectIsCurrent).await?;
        }
        let generation = self.stored()?.generation();
        let outcome = backend.await_writes(applies.send(backend, generation, self.detail)).await?;
        for child in &plan.children {
            if let Some(Ok(_)) = outcome.children.get(&child.key) {
                self.keys.push((child.key.clone(), child.reference.clone()));
            }
        }
        Ok((outcome, was_patched))
    }

    /// Returns whether the connection Secret changed.
    async fn publish(&mut self, composite: &Composite<'_>, plan: &mut Plan, outcome: &mut Outcome) -> bool {
        let published = self.publisher.publish(self.backend, composite, &plan.connection_details).await;
        self.publisher.note_in(&mut plan.status, composite);
        published.unwrap_or_else(|error| {
            outcome.error = Some(error.while_trying_to("publish the connection Secret").to_string());
            false
        })
    }

    /// Returns whether there was anything to prune.
    async fn prune(&mut self, composite: &Composite<'_>, plan: &Plan, outcome: &mut Outcome) -> Result<bool> {
        let removals = plan.removals(composite);
        if removals.is_empty() {
            return Ok(false);
        }
        self.draft.check_before_acting(self.backend).await?;
        // The pipeline may have dropped these children only because the cache has yet to hear of some change.
        self.backend.confirm(Assumption::ObjectIsCurrent).await?;
        self.backend.confirm(Assumption::ReadsAreCurrent).await?;
        self.has_written = true;
        if removals.iter().any(|removal| removal.child.has_expired) {
            let mut jobs = Observed::default();
            jobs.add_expired_jobs(composite);
            let is_pruned = |job: &Existing| removals.iter().any(|it| it.child.reference.is_same_as(&job.reference));
            jobs.children.retain(|job| !is_pruned(job));
            self.note_finished_jobs(&jobs.children).await?;
        }
        let pruned = self.backend.await_writes(remove::perform(self.backend, removals)).await;
        outcome.error = pruned.err().map(|error| error.to_string());
        Ok(true)
    }

    /// Saves the finalizer, the selection and an edit in one patch. Returns whether there was anything to save.
    async fn save(&self, edit: impl FnOnce(Composite<'a>) -> Composite<'a>) -> Result<bool> {
        let stored = self.stored()?;
        let edited = edit(stored.clone().with_finalizer().with_selection(self.selection));
        let Some(patch) = edited.patch_from(&stored) else { return Ok(false) };
        self.backend.patch_object(patch).await.map_err(|error| error.while_trying_to("save its references"))?;
        if current_revision(&stored) != Some(&self.selection.revision) {
            let message = format!("Selected composition revision: {}", self.selection.revision);
            self.backend.record(Event::normal("SelectComposition", message), None);
        }
        Ok(true)
    }

    fn stored(&self) -> Result<Composite<'a>> {
        Ok(Composite::new(self.backend.object().content()?, self.rules))
    }
}
