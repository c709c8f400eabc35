//! Carries out the decisions of one reconcile.

use jiff::Timestamp;
use plumb_object::ObjectExt;
use plumb_runtime::{ReconcileContext, ReconcileError};
use plumb_status::Event;
use serde_json::{Value, json};

use super::{Managed, Memory, patches};
use crate::create_attempt::AnnotationPatch;
use crate::decision::{Action, Facts, State, before_observing, decide};
use crate::observation::list_fields;
use crate::report::{ObservedState, ReportBuilder};
use crate::{ErrorClass, External, Failure, Intent, Policy, Provider, Stage, connection};

/// One reconcile of one object: it observes, decides and acts until there is nothing more to do.
pub(super) struct Steps<'a, P> {
    managed: &'a Managed<P>,
    ctx: &'a ReconcileContext,
    builder: &'a mut ReportBuilder,
    facts: Facts,
}

impl<'a, P: Provider> Steps<'a, P> {
    pub(super) fn new(managed: &'a Managed<P>, ctx: &'a ReconcileContext, builder: &'a mut ReportBuilder) -> Self {
        let facts = Facts::new(&ctx.object().metadata(), builder.deleting, &managed.conventions, Timestamp::now());
        Self { managed, ctx, builder, facts }
    }

    pub(super) async fn run(mut self, memory: &mut Memory<P::Memory>) -> Result<State, Failure> {
        let ctx = self.ctx;
        // A provider that talks to several systems says which, as it connects.
        ctx.set_callee(ctx.api().r#type().group());
        let provider = &self.managed.provider;
        if !self.facts.deleting
            && let Some(Intent { annotations, without_finalizer }) = provider.lost_intent(ctx)
        {
            self.save(annotations, !self.facts.has_finalizer && !without_finalizer, None).await?;
            self.facts.has_finalizer |= !without_finalizer;
        }
        let policy = provider.policy(ctx).await.map_err(|failure| failure.at(Stage::Policy))?;
        match before_observing(policy, self.facts) {
            Some(Action::Stop(state)) => return Ok(state),
            Some(_) => return self.release().await,
            None => {}
        }
        let connecting = provider.connect(ctx, policy, &mut memory.provider);
        let mut external =
            self.await_read("a connection", connecting).await.map_err(|failure| failure.at(Stage::Connect))?;
        let mut is_first_step = true;
        loop {
            self.observe(&mut external).await?;
            let action = decide(policy, self.facts, self.builder.found());
            let will_exist = action == Action::Create || self.builder.found().is_some();
            if is_first_step && will_exist && !self.facts.deleting {
                self.save_intent(&mut external, policy, action).await?;
                external.acquire(ctx).await.map_err(|failure| failure.at(Stage::References))?;
            }
            is_first_step = false;
            match action {
                Action::Create => self.create(&mut external).await?,
                Action::Update => {
                    self.update(&mut external).await?;
                    self.managed.metrics.updated(&mut memory.metrics);
                }
                Action::Delete => self.delete(&mut external).await?,
                Action::Release => return self.release().await,
                Action::Stop(state) => return self.stop(&mut external, state).await,
            }
        }
    }

    async fn observe(&mut self, external: &mut P::External) -> Result<(), Failure> {
        self.builder.name = external.name();
        self.builder.observed = ObservedState::Unknown;
        let found = self.await_read(&self.builder.name, external.observe(self.ctx)).await;
        let found = found.map_err(|failure| self.with_context(failure, Stage::Observe, "observe"))?;
        self.builder.observed = found.map_or(ObservedState::Absent, ObservedState::Present);
        Ok(())
    }

    /// Saves, in one patch, all that a later reconcile would need to find the resource and clean up after it.
    async fn save_intent(&mut self, external: &mut P::External, policy: Policy, action: Action) -> Result<(), Failure> {
        let stored = self.ctx.object().metadata();
        let Intent { annotations, without_finalizer } = external.intent();
        let annotations =
            patches::before_action(annotations, &stored, &self.managed.conventions, action, Timestamp::now());
        let spec = match self.builder.found() {
            Some(found) if policy.late_initialize => found.late_initialized.clone(),
            _ => None,
        };
        self.save(annotations, !self.facts.has_finalizer && !without_finalizer, spec).await
    }

    async fn create(&mut self, external: &mut P::External) -> Result<(), Failure> {
        let outcome = self.await_write(external.create(self.ctx)).await;
        self.facts.created = true;
        if outcome.is_ok() {
            self.ctx.record(Event::normal("CreatedExternalResource", format!("Created {}", self.builder.name)));
        }
        let annotations = patches::after_create(&outcome, self.managed.conventions.creation, Timestamp::now());
        let saved = self.save_create_outcome(annotations).await;
        // If both have failed, the create's failure is the one to report.
        outcome.map_err(|failure| self.with_context(failure, Stage::Create, "create"))?;
        saved
    }

    async fn update(&mut self, external: &mut P::External) -> Result<(), Failure> {
        self.facts.updated = true;
        self.builder.was_updated = true;
        let Some(found) = self.builder.found() else { return Ok(()) };
        let name = &self.builder.name;
        let fields = list_fields(&found.differences);
        let updated = self.await_write(external.update(self.ctx, found)).await;
        updated.map_err(|failure| self.with_context(failure, Stage::Update, &format!("update {fields} of")))?;
        let message = format!("Updated {fields} of {name} for generation {}", self.ctx.object().generation());
        self.ctx.record(Event::normal("UpdatedExternalResource", message));
        Ok(())
    }

    async fn delete(&mut self, external: &mut P::External) -> Result<(), Failure> {
        self.facts.deleted = true;
        // The cache may not have heard yet that the object was paused, or told to orphan.
        self.ctx.confirm_object().await?;
        self.await_write(external.delete(self.ctx))
            .await
            .map_err(|failure| self.with_context(failure, Stage::Delete, "delete"))?;
        self.ctx.record(Event::normal("DeletedExternalResource", format!("Deleted {}", self.builder.name)));
        Ok(())
    }

    async fn release(&mut self) -> Result<State, Failure> {
        self.managed.provider.release(self.ctx).await.map_err(|failure| failure.at(Stage::References))?;
        let object = self.ctx.object().content()?;
        let removed = self.ctx.remove_finalizer(&self.managed.conventions.finalizer).await;
        if self.facts.has_finalizer && !matches!(removed, Err(ReconcileError::Failed(_))) {
            self.managed.metrics.released(&object);
        }
        removed.map_err(|error| Failure::from(error).at(Stage::Save).while_trying_to("remove the finalizer"))?;
        Ok(State::AwaitingOtherFinalizers)
    }

    async fn stop(&mut self, external: &mut P::External, state: State) -> Result<State, Failure> {
        if let Some(failure) = self.builder.failure_for(state) {
            return Err(failure);
        }
        if state == State::AwaitingCreation {
            let message = format!("Waiting for {} to appear", self.builder.name);
            self.ctx.record(Event::normal("PendingExternalResource", message));
        }
        if state.is_converged() {
            self.await_write(external.clean_up(self.ctx)).await.map_err(|failure| failure.at(Stage::Delete))?;
            self.builder.held_deletion = external.held_deletion();
            self.publish(external).await.map_err(|failure| failure.at(Stage::Publish))?;
        }
        Ok(state)
    }

    async fn publish(&self, external: &mut P::External) -> Result<(), Failure> {
        let Some(key) = connection::destination(&*self.ctx.object().content()?) else { return Ok(()) };
        let published = match self.await_read("connection details", external.connection_details(self.ctx)).await {
            Ok(details) => connection::publish(self.ctx, &key, details).await,
            Err(failure) => Err(failure),
        };
        published.map_err(|failure| failure.while_trying_to(format_args!("publish Secret {key}")))
    }

    /// Patches the object, unless it has all of this already.
    async fn save(
        &self,
        annotations: AnnotationPatch,
        add_finalizer: bool,
        spec: Option<Value>,
    ) -> Result<(), Failure> {
        let finalizer = add_finalizer.then_some(self.managed.conventions.finalizer.as_str());
        let Some(patch) = patches::object_patch(&self.ctx.object().metadata(), annotations, finalizer, spec) else {
            return Ok(());
        };
        let saved = self.ctx.patch_object(patch).await;
        saved.map_err(|error| Failure::from(error).at(Stage::Save).while_trying_to("save its intent"))?;
        Ok(())
    }

    /// Saves a create's outcome even if the object was edited meanwhile, as it may be the only way to find the resource.
    async fn save_create_outcome(&self, annotations: AnnotationPatch) -> Result<(), Failure> {
        let saved = self.save(annotations.clone(), false, None).await;
        if saved.as_ref().is_err_and(|failure| failure.class == ErrorClass::Stale) {
            let object = self.ctx.object();
            let api = self.ctx.cluster().api(&object.content()?.type_ref()).await?;
            let patch = json!({"metadata": {"annotations": annotations}});
            let merged = api.merge_regardless(object.key(), object.uid(), patch).await;
            merged.map_err(|error| Failure::from(error).at(Stage::Save).while_trying_to("save what it created"))?;
        }
        saved
    }

    /// Awaits a read, and abandons it if the object is edited meanwhile.
    async fn await_read<T>(&self, what: &str, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        self.ctx.await_cancellable(|| what.to_owned(), self.with_deadline(call)).await?
    }

    /// Awaits a change to its end. If it were abandoned, it could land after whatever the next reconcile does.
    async fn await_write<T>(&self, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        if !self.ctx.cluster().may_write() {
            return Err(Failure::retryable("this replica is not the leader"));
        }
        self.ctx.await_change(|| format!("a change to {}", self.builder.name), self.with_deadline(call)).await
    }

    async fn with_deadline<T>(&self, call: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let deadline = self.managed.conventions.deadline;
        match tokio::time::timeout(deadline, call).await {
            Ok(outcome) => outcome,
            Err(_) => Err(Failure::in_doubt(format!("no answer within {deadline:?}"))),
        }
    }

    /// Adds the stage, and starts the message with "cannot `verb` the resource".
    fn with_context(&self, failure: Failure, stage: Stage, verb: &str) -> Failure {
        failure.at(stage).while_trying_to(format_args!("{verb} {}", self.builder.name))
    }
}
