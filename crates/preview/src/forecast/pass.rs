//! One pass of a composite or claim, in the controller's order.

use std::collections::HashMap;
use std::mem::take;

use anyhow::{Context, Result, anyhow, bail};
use futures::{StreamExt, TryStreamExt};
use plumb_api::composition::CompositionRevision;
use plumb_api::names::{annotation, manager};
use plumb_api::xrd::Xrd;
use plumb_compose::claim::{Binding, Claim, Secrets};
use plumb_compose::selection::{Labels, PinMismatch, current_revision};
use plumb_compose::{
    Composite, Existing, Fate, Leaving, MAX_RUNS, News, Observed, Plan, Rules, connection_secret, connection_secret_of,
    judge, run_pipeline,
};
use plumb_function::Document;
use plumb_function::pipeline::StepResults;
use plumb_function::protocol::{SecretData, Severity};
use plumb_object::ObjectRef;
use plumb_status::types::STALLED;
use plumb_status::{Condition, PreviousStatus, reasons};

use super::doubt::doubt;
use super::host::PreviewHost;
use super::{Forecast, MAX_PASSES, Outcome, Outlook, Step};
use crate::PARALLEL;
use crate::platform::Role;
use crate::trial::Trial;
use crate::world::id;

/// The keys of the children that no pipeline names.
pub(super) const COMPOSITE: &str = "(composite)";
pub(super) const CONNECTION_SECRET: &str = "(connection Secret)";

impl Forecast<'_> {
    pub(super) async fn pass(&mut self, subject: &ObjectRef) -> Result<Outcome> {
        let Some(object) = self.world.get(subject).await? else { return Ok(Outcome::default()) };
        let skipped = |why| Ok(Outcome { skipped: Some(why), ..Outcome::default() });
        match self.context.platform.role_of(&subject.r#type) {
            _ if object["metadata"]["annotations"][annotation::PAUSED] == "true" => skipped("it is paused"),
            _ if object["metadata"]["deletionTimestamp"].is_string() => skipped("it is being deleted"),
            _ if Condition::of(&object, STALLED).is_some_and(|it| it.reason == reasons::AWAITING_RESTORE) => {
                skipped("it waits for the rest of its backup")
            }
            Some(Role::Composite(xrd)) => self.compose(subject, object, xrd).await,
            Some(Role::Claim(xrd)) => self.bind(subject, &object, xrd).await,
            None => Ok(Outcome::default()),
        }
    }

    async fn bind(&mut self, subject: &ObjectRef, object: &Document, xrd: &Xrd) -> Result<Outcome> {
        let r#type = xrd.composite_type().context("its XRD has no referenceable version")?;
        let claim = Claim { object, xrd: &xrd.spec, composite_type: &r#type };
        let name = claim.composite_name().map(str::to_owned).or_else(|| claim.names().next()).unwrap_or_default();
        let reference = ObjectRef { r#type: r#type.clone(), namespace: None, name };
        let stored = self.world.stored(&reference).await?;
        if stored.as_ref().is_some_and(|stored| claim.binding(stored) == Binding::Taken) {
            bail!("{reference} belongs to another claim or composite");
        }
        let manifest = claim.composite(&reference.name, stored.as_deref());
        let step = self.try_out(manager::CLAIM, COMPOSITE.to_owned(), manifest).await?;
        self.take(subject, &step).await?;
        let copy = self.copy_secret(claim, &reference).await?;
        Ok(Outcome { steps: [step].into_iter().chain(copy).collect(), ..Outcome::default() })
    }

    async fn copy_secret(&self, claim: Claim<'_>, composite: &ObjectRef) -> Result<Option<Step>> {
        let composite = self.world.get(composite).await?.unwrap_or_default();
        let Some(Secrets { source: Some(source), copy }) = claim.secrets(&composite) else { return Ok(None) };
        let Some(source) = self.world.get(&ObjectRef::from(&source)).await? else { return Ok(None) };
        let stored = self.world.stored(&ObjectRef::from(&copy)).await?;
        match claim.copy_of(&composite, &source, stored.as_deref()).map_err(|why| anyhow!(why))? {
            Some(manifest) => self.try_out(manager::CLAIM, CONNECTION_SECRET.to_owned(), manifest).await.map(Some),
            None => Ok(None),
        }
    }

    async fn compose(&mut self, subject: &ObjectRef, object: Document, xrd: &Xrd) -> Result<Outcome> {
        let rules = Rules::from(xrd);
        let object = Composite::new(object, &rules).recovered().object;
        let stored = Composite::new(object.clone(), &rules);
        let (selection, revision) = self.context.platform.select(&stored, xrd)?;
        if let Some(mismatch) = PinMismatch::of(&selection, revision, &xrd.spec) {
            let newest = self.context.platform.newest(&mismatch.composition, Labels::new())?;
            bail!(mismatch.message(&stored, &newest.metadata.name));
        }
        self.learn_old_secrets(&stored, &selection.revision).await;
        let rules = rules.clone().under(&revision.metadata);
        let mut composite = Composite::new(object.clone(), &rules).with_finalizer().with_selection(&selection);
        let outcome = self.settle(subject, &mut composite, revision).await;

        let news = News::in_status(&composite.object["status"], &object["status"]);
        let publishes = outcome.steps.iter().any(|step| step.key == CONNECTION_SECRET);
        // The conditions of a composite that exists say only that it is catching up, which passes.
        if news.fields || publishes || (news.truths && self.places.contains_key(&id(subject))) {
            self.wake_parent_of(&composite.object);
        }
        self.world.put(composite.object);
        Ok(outcome)
    }

    /// The children may hold values from Secrets that only the present revision reads.
    async fn learn_old_secrets(&self, composite: &Composite<'_>, next: &str) {
        let old = current_revision(composite).filter(|old| *old != next && self.outlook.asks_the_server());
        if let Some(old) = old.and_then(|old| self.context.platform.pinned(old).ok()) {
            drop(self.plan(composite, old).await);
        }
    }

    /// Runs until nothing is news, then prunes, and goes on for what follows from that.
    async fn settle(
        &mut self,
        subject: &ObjectRef,
        composite: &mut Composite<'_>,
        revision: &CompositionRevision,
    ) -> Outcome {
        let (mut outcome, mut runs) = (Outcome::default(), 0);
        for _ in 0..MAX_PASSES {
            let (next, news) = match self.run_once(subject, composite, revision).await {
                Ok(run) => run,
                Err(error) => return Outcome { failure: Some(error), is_blocked: true, ..outcome },
            };
            (outcome, runs) = (next, runs + 1);
            if !news.is_none() && runs < MAX_RUNS {
                continue;
            }
            if !self.prune(subject, &mut outcome) {
                break;
            }
            runs = 0;
        }
        outcome
    }

    /// Returns whether any child went that exists today.
    fn prune(&mut self, subject: &ObjectRef, outcome: &mut Outcome) -> bool {
        let is_due = |child: &mut Leaving| !outcome.is_blocked && matches!(child.fate, Fate::Delete | Fate::Release);
        let mut any = false;
        for child in outcome.leaving.extract_if(.., is_due) {
            any |= !self.places.contains_key(&id(&child.reference));
            self.world.remove(&child.reference);
            self.applied.remove(&id(&child.reference));
            self.pruned.push((subject.clone(), child));
        }
        any
    }

    /// Leaves the composite as the next run would see it.
    async fn run_once(
        &mut self,
        subject: &ObjectRef,
        composite: &mut Composite<'_>,
        revision: &CompositionRevision,
    ) -> Result<(Outcome, News)> {
        let (mut plan, remarks) = self.plan(composite, revision).await?;
        let steps = self.try_children(composite, &mut plan).await?;
        let mut done = plumb_compose::Outcome::default();
        for step in steps.iter().filter(|step| step.waits_for.is_empty()) {
            done.changed |= self.take(subject, step).await?;
            let stands = self.world.get(&ObjectRef::to(&step.manifest)).await?.unwrap_or_default();
            done.children.insert(step.key.clone(), step.trial.as_ref().map(|_| stands).map_err(ToString::to_string));
        }

        let saved = composite.clone().with_references(&plan.references()).with_order(plan.ordered);
        let root_generation = !saved.rules.declares_observed_generation;
        let past = PreviousStatus { object: &saved.object, owned: &saved.object["status"], root_generation };
        let report = judge(&saved, &plan, &remarks, &done);
        let status = report.merge(past, &format!("{:.0}", jiff::Timestamp::now()));
        let stored = if self.outlook == Outlook::Rehearsal { self.world.stored(subject).await? } else { None };
        let doubt = stored.and_then(|it| doubt(&Composite::new(it, saved.rules), &report, (&plan, &remarks, &done)));
        let news = News { children: done.changed, ..News::in_status(&status, &composite.object["status"]) };
        *composite = saved.with_status(status);

        let warnings = remarks.results.iter().filter(|(_, result)| result.severity() == Severity::Warning);
        let warnings = warnings.map(|(step, result)| format!("pipeline step {step:?}: {}", result.message));
        let is_blocked = !plan.may_prune() || steps.iter().any(|step| step.trial.is_err());
        let Plan { leaving, refusals, faults, .. } = plan;
        let warnings = warnings.chain(faults).collect();
        Ok((Outcome { steps, leaving, is_blocked, refusals, warnings, doubt, ..Outcome::default() }, news))
    }

    async fn plan(&self, composite: &Composite<'_>, revision: &CompositionRevision) -> Result<(Plan, StepResults)> {
        let mut observed = self.observe(composite).await?;
        let host = PreviewHost { world: &self.world, functions: &self.context.functions };
        let shown = composite.clone().without_bookkeeping();
        let (output, remarks) = run_pipeline(&host, &revision.spec.pipeline, &shown, &mut observed).await;
        let desired = output.map_err(|error| anyhow!("{error}"))?.desired;
        let mut facts = HashMap::new();
        for resource in desired.resources.values() {
            let r#type = ObjectRef::to(&resource.resource).r#type;
            facts.insert(r#type.clone(), self.world.facts(&r#type).await.map_err(|error| error.to_string()));
        }
        let kinds = |r#type: &_| facts.get(r#type).cloned().unwrap_or_else(|| Err("its kind is unknown".into()));
        let mut plan = plumb_compose::plan(composite, &observed, desired, &kinds).map_err(|why| anyhow!(why))?;
        plan.track_jobs(&observed);
        plan.protect(composite, &observed, &self.world).await?;
        Ok((plan, remarks))
    }

    async fn observe(&self, composite: &Composite<'_>) -> Result<Observed> {
        let keys = composite.recorded_keys();
        let read = async |reference: ObjectRef| -> Result<Option<Existing>> {
            let known_key = keys.iter().find(|(_, known)| known.is_same_as(&reference)).map(|(key, _)| key.as_str());
            let found = self.world.get(&reference).await?.and_then(|object| Existing::of(composite, object, known_key));
            let Some(mut child) = found else { return Ok(None) };
            child.object = self.world.reveal(child.object).await?;
            let connection_details = self.connection_details(connection_secret_of(&child.object)).await?;
            Ok(Some(Existing { connection_details, ..child }))
        };
        let reads = futures::stream::iter(composite.references()).map(read).buffered(PARALLEL);
        let children = reads.try_collect::<Vec<_>>().await?.into_iter().flatten().collect();
        let connection_details = self.connection_details(composite.connection_secret()).await?;
        let mut observed = Observed { children, connection_details };
        observed.add_expired_jobs(composite);
        Ok(observed)
    }

    async fn connection_details(&self, secret: Option<plumb_api::SecretRef>) -> Result<SecretData> {
        let Some(secret) = secret else { return Ok(SecretData::new()) };
        Ok(self.world.secret(&secret).await?.unwrap_or_default())
    }

    /// It takes the manifests out of the plan, and refuses children that something else controls.
    async fn try_children(&self, composite: &Composite<'_>, plan: &mut Plan) -> Result<Vec<Step>> {
        let manager = composite.child_manager();
        let due = plan.children.iter_mut().filter(|child| child.finished.is_none()).map(|child| (child, Vec::new()));
        let withheld = plan.withheld.iter_mut().map(|it| (&mut it.child, it.waits_for.clone()));
        let trials = due.chain(withheld).map(async |(child, waits_for)| -> Result<Step> {
            let mut step = self.try_out(&manager, child.key.clone(), take(&mut child.manifest)).await?;
            if let Some(rival) = step.stored.as_ref().and_then(|stored| composite.rival_for(stored)) {
                step.trial = Err(anyhow!("it is controlled by {rival}"));
            }
            if !waits_for.is_empty() && self.world.facts(&child.reference.r#type).await.is_err() {
                let object = step.manifest.clone().into();
                step.trial = Ok(Trial { object, unchecked: Some("its kind is not served yet") });
            }
            Ok(Step { waits_for, ..step })
        });
        let mut steps: Vec<Step> = futures::stream::iter(trials).buffered(PARALLEL).try_collect().await?;
        if let Some(secret) = composite.connection_secret() {
            let stored = self.world.stored(&ObjectRef::from(&secret)).await?;
            let wanted = connection_secret(composite, &plan.connection_details, stored.as_deref());
            if let Some(manifest) = wanted.map_err(|why| anyhow!(why))? {
                steps.push(self.try_out(manager::COMPOSITE, CONNECTION_SECRET.to_owned(), manifest).await?);
            }
        }
        Ok(steps)
    }
}
