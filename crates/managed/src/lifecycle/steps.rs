//! Carries out the decisions of one pass.

use std::pin::pin;

use jiff::Timestamp;
use plumb_api::names::annotation::EXTERNAL_NAME;
use plumb_api::names::finalizer;
use plumb_runtime::ReconcileContext;
use plumb_status::Event;
use serde_json::{Map, Value, json};

use super::{Managed, Memory};
use crate::attempt::{self, Marks};
use crate::decision::{Action, Facts, Standing, before_observing, decide};
use crate::observation::name_fields;
use crate::verdict::{Evidence, Sight};
use crate::{Creation, ErrorClass, External, Failure, Intent, Policy, Provider, Stage, connection};

pub(super) struct Steps<'a, P> {
    managed: &'a Managed<P>,
    ctx: &'a ReconcileContext,
    evidence: &'a mut Evidence,
    facts: Facts,
}

impl<'a, P: Provider> Steps<'a, P> {
    pub(super) fn new(managed: &'a Managed<P>, ctx: &'a ReconcileContext, evidence: &'a mut Evidence) -> Self {
        let (conventions, metadata) = (&managed.conventions, ctx.object().metadata());
        // A composite's order holds for every kind, even when foreground deletion marks all its children at once.
        let goes_first = |other: &String| {
            other == finalizer::DEPENDED_ON || (conventions.deletes_last && *other != conventions.finalizer)
        };
        let facts = Facts {
            deleting: evidence.deleting,
            claimed: metadata.finalizers.contains(&conventions.finalizer),
            held: metadata.finalizers.iter().any(goes_first),
            create_in_doubt: match conventions.creation {
                Creation::Repeatable => false,
                Creation::FoundWithin(lag) => attempt::is_in_doubt(&metadata.annotations, lag, Timestamp::now()),
            },
            ..Facts::default()
        };
        Self { managed, ctx, evidence, facts }
    }

    pub(super) async fn run(mut self, memory: &mut Memory<P::Memory>) -> Result<Standing, Failure> {
        let (ctx, provider) = (self.ctx, &self.managed.provider);
        if !self.facts.deleting
            && let Some(Intent { annotations, without_finalizer }) = provider.lost_intent(ctx)
        {
            self.save(annotations, !self.facts.claimed && !without_finalizer, None).await?;
            self.facts.claimed |= !without_finalizer;
        }
        let policy = provider.policy(ctx).await.map_err(|failure| failure.at(Stage::Policy))?;
        match before_observing(policy, self.facts) {
            Some(Action::Rest(standing)) => return Ok(standing),
            Some(_) => return self.release().await,
            None => {}
        }
        let connecting = provider.connect(ctx, policy, &mut memory.provider);
        let mut external = self.look("a connection", connecting).await.map_err(|failure| failure.at(Stage::Connect))?;
        let mut first = true;
        loop {
            self.observe(&mut external).await?;
            let action = decide(policy, self.facts, self.evidence.found());
            let involved = action == Action::Create || self.evidence.found().is_some();
            if std::mem::take(&mut first) && involved && !self.facts.deleting {
                self.commit(&mut external, policy, action).await?;
            }
            match action {
                Action::Create => self.create(&mut external).await?,
                Action::Update => {
                    self.update(&mut external).await?;
                    self.managed.metrics.updated(&mut memory.tally);
                }
                Action::Delete => self.delete(&mut external).await?,
                Action::Release => return self.release().await,
                Action::Rest(standing) => return self.rest(&mut external, standing).await,
            }
        }
    }

    async fn observe(&mut self, external: &mut P::External) -> Result<(), Failure> {
        (self.evidence.name, self.evidence.sight) = (external.name(), Sight::Unseen);
        let found = self.look(&self.evidence.name, external.observe(self.ctx)).await;
        let found = found.map_err(|failure| self.blame(failure, Stage::Observe, "observe"))?;
        self.evidence.sight = found.map_or(Sight::Absent, Sight::Present);
        Ok(())
    }

    /// Saves, in one patch, all that a later pass would need to find the thing and clean up after it.
    async fn commit(&mut self, external: &mut P::External, policy: Policy, action: Action) -> Result<(), Failure> {
        let (conventions, metadata) = (&self.managed.conventions, self.ctx.object().metadata());
        let Intent { mut annotations, without_finalizer } = external.intent();
        if conventions.defaults_external_name && !metadata.annotations.contains_key(EXTERNAL_NAME) {
            annotations.entry(EXTERNAL_NAME.into()).or_insert_with(|| Some(metadata.name.clone()));
        }
        if action == Action::Create && conventions.creation != Creation::Repeatable {
            annotations.extend(attempt::begun(Timestamp::now()));
        }
        let spec = self.evidence.found().and_then(|found| found.late_initialized.clone());
        let finalize = !self.facts.claimed && !without_finalizer;
        self.save(annotations, finalize, spec.filter(|_| policy.late_initialize)).await?;
        external.acquire(self.ctx).await.map_err(|failure| failure.at(Stage::References))
    }

    async fn create(&mut self, external: &mut P::External) -> Result<(), Failure> {
        let outcome = self.change(external.create(self.ctx)).await;
        self.facts.created = true;
        let recorded = self.managed.conventions.creation != Creation::Repeatable;
        let mut marks = match &outcome {
            Ok(_) if recorded => attempt::succeeded(Timestamp::now()),
            Err(failure) if recorded && failure.class == ErrorClass::InDoubt => attempt::begun(Timestamp::now()),
            Err(failure) if recorded && failure.class != ErrorClass::Stale => attempt::failed(Timestamp::now()),
            _ => Marks::new(),
        };
        if let Ok(created) = &outcome {
            self.ctx.record(Event::normal("CreatedExternalResource", format!("Created {}", self.evidence.name)));

            marks.extend(created.annotations.clone());
        }
        let saved = self.save_outcome(marks).await;
        outcome.map_err(|failure| self.blame(failure, Stage::Create, "create")).and(saved)
    }

    async fn update(&mut self, external: &mut P::External) -> Result<(), Failure> {
        (self.facts.updated, self.evidence.was_updated) = (true, true);
        let Some(found) = self.evidence.found() else { return Ok(()) };
        let (name, fields) = (&self.evidence.name, name_fields(&found.differences));
        let updated = self.change(external.update(self.ctx, found)).await;
        updated.map_err(|failure| self.blame(failure, Stage::Update, &format!("update {fields} of")))?;
        let message = format!("Updated {fields} of {name} for generation {}", self.ctx.object().generation());
        self.ctx.record(Event::normal("UpdatedExternalResource", message));
        Ok(())
    }

    async fn delete(&mut self, external: &mut P::External) -> Result<(), Failure> {
        self.facts.deleted = true;
        // The cache may not have heard yet that the object was paused, or told to orphan.
        self.ctx.confirm_object().await?;
        self.change(external.delete(self.ctx)).await.map_err(|failure| self.blame(failure, Stage::Delete, "delete"))?;
        self.ctx.record(Event::normal("DeletedExternalResource", format!("Deleted {}", self.evidence.name)));
        Ok(())
    }

    async fn release(&mut self) -> Result<Standing, Failure> {
        self.managed.provider.release(self.ctx).await.map_err(|failure| failure.at(Stage::References))?;
        let object = self.ctx.object().content()?;
        let removed = self.ctx.remove_finalizer(&self.managed.conventions.finalizer).await;
        if self.facts.claimed && !matches!(removed, Err(plumb_runtime::ReconcileError::Failed(_))) {
            self.managed.metrics.released(&object);
        }
        removed.map_err(|error| Failure::from(error).at(Stage::Save).while_trying_to("remove the finalizer"))?;
        Ok(Standing::AwaitingOtherFinalizers)
    }

    async fn rest(&mut self, external: &mut P::External, standing: Standing) -> Result<Standing, Failure> {
        if let Some(failure) = self.evidence.objection(standing) {
            return Err(failure);
        }
        if standing == Standing::AwaitingCreation {
            let message = format!("Waiting for {} to appear", self.evidence.name);
            self.ctx.record(Event::normal("PendingExternalResource", message));
        }
        if matches!(standing, Standing::Matching | Standing::Tolerated) {
            self.change(external.clean_up(self.ctx)).await.map_err(|failure| failure.at(Stage::Delete))?;
            self.evidence.held = external.held_deletion();
            self.publish(external).await.map_err(|failure| failure.at(Stage::Publish))?;
        }
        Ok(standing)
    }

    async fn publish(&self, external: &mut P::External) -> Result<(), Failure> {
        let Some(key) = connection::destination(&*self.ctx.object().content()?) else { return Ok(()) };
        let published = match self.look("connection details", external.connection_details(self.ctx)).await {
            Ok(details) => connection::publish(self.ctx, &key, details).await,
            Err(failure) => Err(failure),
        };
        published.map_err(|failure| failure.while_trying_to(format_args!("publish Secret {key}")))
    }

    /// Patches the object, unless it has all of this already.
    async fn save(&self, mut annotations: Marks, finalize: bool, spec: Option<Value>) -> Result<(), Failure> {
        let stored = self.ctx.object().metadata();
        annotations.retain(|key, value| stored.annotations.get(key) != value.as_ref());
        let mut metadata = Map::new();
        if !annotations.is_empty() {
            metadata.insert("annotations".into(), json!(annotations));
        }
        if finalize {
            let finalizers = stored.finalizers.iter().chain([&self.managed.conventions.finalizer]);
            metadata.insert("finalizers".into(), finalizers.map(String::as_str).collect());
        }
        let patch = match spec {
            Some(spec) => json!({"metadata": metadata, "spec": spec}),
            None if metadata.is_empty() => return Ok(()),
            None => json!({"metadata": metadata}),
        };
        let saved = self.ctx.patch_object(patch).await;
        saved.map(drop).map_err(|error| Failure::from(error).at(Stage::Save).while_trying_to("save its intent"))
    }

    /// What a create has made is so even if the object was edited meanwhile, and may be the only way to find the thing.
    async fn save_outcome(&self, marks: Marks) -> Result<(), Failure> {
        let saved = self.save(marks.clone(), false, None).await;
        if saved.as_ref().is_err_and(|failure| failure.class == ErrorClass::Stale) {
            let subject = self.ctx.object();
            let api = self.ctx.cluster().api(&connection::type_of(&*subject.content()?)).await?;
            let merged =
                api.merge_regardless(subject.key(), subject.uid(), json!({"metadata": {"annotations": marks}}));
            merged
                .await
                .map_err(|error| Failure::from(error).at(Stage::Save).while_trying_to("save what it created"))?;
        }
        saved
    }

    /// Awaits a read, which an edit to the object makes pointless.
    async fn look<T>(&self, what: &str, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        self.ctx.await_cancellable(|| what.to_owned(), self.in_time(call)).await?
    }

    /// Awaits a change to its end. If it were abandoned, it could land after whatever the next pass does.
    async fn change<T>(&self, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        if !self.ctx.cluster().may_write() {
            return Err(Failure::retryable("this replica is not the leader"));
        }
        let mut call = pin!(self.in_time(call));
        match self.ctx.await_cancellable(|| format!("a change to {}", self.evidence.name), &mut call).await {
            Ok(outcome) => outcome,
            Err(_) => call.await,
        }
    }

    async fn in_time<T>(&self, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let deadline = self.managed.conventions.deadline;
        let late = |_| Err(Failure::in_doubt(format!("no answer within {deadline:?}")));
        tokio::time::timeout(deadline, call).await.unwrap_or_else(late)
    }

    fn blame(&self, failure: Failure, stage: Stage, verb: &str) -> Failure {
        failure.at(stage).while_trying_to(format_args!("{verb} {}", self.evidence.name))
    }
}
