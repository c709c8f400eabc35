//! The target of an Object that is not being deleted.

use std::borrow::Cow;
use std::sync::Arc;

use plumb_api::names::annotation;
use plumb_managed::hidden::Hidden;
use plumb_managed::{ConnectionDetails, Difference, Failure, Intent, Observation, Phase, Policy, Stage};
use plumb_object::ObjectRef;
use plumb_object::redact::{SecretFields, redacted_fields};
use plumb_runtime::{Api, ApiError, Object, Propagation, ReconcileContext};
use plumb_status::job::{expires, is_finished};
use plumb_status::readiness::Readiness;
use plumb_status::types::SYNCED;
use plumb_status::{Condition, Event};
use serde_json::{Map, Value, json};

use super::details::Details;
use super::former::{self, Fate};
use super::job::{self, Finished};
use super::manifest::Manifest;
use super::ownership::Owner;
use super::readiness::Judge;
use super::record::{Held, Record};
use super::references::{self, Referent};
use super::{
    Memory, TARGETS, cowriters, difference, disposal, namesakes, restore, secrecy, showing, shown, shows, why_unwatched,
};
use crate::Context;
use crate::access::Connection;
use crate::api::Family;
use crate::api::object::Spec;

pub(crate) struct Kept {
    context: Arc<Context>,
    connection: Connection,
    api: Api,
    manifest: Manifest,
    owner: Owner,
    policy: Policy,
    propagation: Propagation,
    judge: Judge,
    details: Details,
    referents: Vec<Referent>,
    /// What earlier specs held.
    past: Record,
    /// A record that says only whose it is.
    blank: Record,
    /// Whether this spec has been carried out before, so that any difference is drift.
    was_synced: bool,
    /// Whether this pass has applied it.
    applied: bool,
    live: Option<Arc<Object>>,
    /// The target as last read. It is held so that it is parsed once.
    parsed: Option<Arc<Value>>,
    /// The digest of its spec, if the target is a Job that the Object may create.
    job_spec: Option<String>,
    finished_job: Option<Finished>,
    /// Why the values that the status hides could not be stored. It is reported last, so that it holds up no update.
    unstored: Option<Failure>,
    /// For each former target that is held, what a person has to decide.
    questions: Vec<String>,
}

impl Kept {
    /// Finds every mistake in the spec, before anything is touched.
    pub(super) async fn new(
        context: &Arc<Context>,
        ctx: &ReconcileContext,
        spec: Spec,
        policy: Policy,
        memory: &mut Memory,
    ) -> Result<Self, Failure> {
        let (subject, object) = (ctx.object(), ctx.object().content()?);
        let past = Record::of(&object, &spec);
        let judge = Judge::new(&spec.readiness, &mut memory.query)?;
        let details = Details::new(&spec.connection_details)?;
        let referents = references::resolve(context, ctx, &spec.references).await?;
        let manifest = Manifest::new(spec.for_provider.manifest, subject.key().name(), &referents)?;

        let connection = Connection::open(context, ctx, &(&spec.provider_config_ref).into()).await?;
        memory.client = Some(connection.client.clone());
        let api = connection.api(ctx, &manifest.place.r#type).await?;
        memory.unwatched = why_unwatched(ctx, &api, TARGETS).await;
        let is_current = |it: &Condition| it.observed_generation.is_none_or(|seen| seen == subject.generation());
        let manifest = manifest.fitted(api.is_namespaced(), api.has_status())?;
        let job_spec = job::spec_digest(&manifest).filter(|_| policy.create);
        let finished_job =
            job_spec.as_deref().and_then(|spec| Finished::closest(&past.finished_jobs, spec, &connection.config));
        Ok(Self {
            job_spec,
            finished_job,
            blank: Record::new(&object),
            unstored: None,
            questions: Vec::new(),
            manifest,
            owner: Owner::new(subject.key().name(), &context.settings.legacy_csa_field_managers),
            propagation: spec.for_provider.deletion_propagation_policy.into(),
            was_synced: Condition::of(&object, SYNCED).filter(is_current).is_some_and(|synced| synced.is_true()),
            context: context.clone(),
            applied: false,
            live: None,
            parsed: None,
            connection,
            api,
            policy,
            judge,
            details,
            referents,
            past,
        })
    }

    pub(super) fn name(&self) -> String {
        self.manifest.place.to_string()
    }

    pub(super) async fn observe(&mut self, ctx: &ReconcileContext) -> Result<Option<Observation>, Failure> {
        let ObjectRef { namespace, name, .. } = &self.manifest.place;
        let key = self.api.key(namespace.as_deref(), name);
        // Where creating and updating are the same apply, it does not matter if the cache is late.
        let found = match self.policy.create && self.policy.update {
            true => ctx.get(&self.api, &key, TARGETS).await,
            false => ctx.get_or_fetch(&self.api, &key, TARGETS).await,
        };
        self.live = found.map_err(|error| self.connection.failure(error))?;
        self.parsed = self.live.as_ref().map(|live| live.json()).transpose()?;
        if let Some(finished) = self.removed_job(ctx)? {
            let job = self.stand_in(ctx, &finished).await?;
            return self.observation(ctx, &job, Vec::new(), Phase::Steady).await.map(Some);
        }
        let (Some(live), Some(json)) = (self.live.clone(), self.parsed.clone()) else {
            let object = ctx.object().content()?;
            if self.past.is_restored(&object) && self.policy.create {
                restore::check_creation(&object, &self.manifest)?;
            }
            return Ok(None);
        };
        if live.is_deleting() {
            return self.observation(ctx, &json, Vec::new(), Phase::Deleting).await.map(Some);
        }
        let differences = self.differences(ctx, &live, &json).await?;
        self.observation(ctx, &json, differences, Phase::Steady).await.map(Some)
    }

    /// Notes the outcome of a Job. Returns it if the Job has run this very spec, and has gone or is going.
    fn removed_job(&mut self, ctx: &ReconcileContext) -> Result<Option<Finished>, Failure> {
        let Some(spec) = self.job_spec.as_deref() else { return Ok(None) };
        let config = &self.connection.config;
        if let Some(job) = &self.parsed {
            let is_current =
                self.was_synced || difference::between(&self.manifest.body["spec"], &job["spec"]).is_empty();
            self.finished_job = Finished::of(job, self.finished_job.as_ref(), is_current.then_some(spec), config);
        } else if let Some(finished) = self.finished_job.take_if(|finished| finished.spec == spec) {
            self.finished_job = finished.carried_over(&*ctx.object().content()?, config)?;
        }
        let is_removed = self.live.as_ref().is_none_or(|live| live.is_deleting());
        Ok(self.finished_job.clone().filter(|finished| is_removed && finished.spec == spec))
    }

    async fn stand_in(&self, ctx: &ReconcileContext, finished: &Finished) -> Result<Value, Failure> {
        let mut object = ctx.object().content()?;
        if let Some(hidden) = Hidden::of(&object) {
            let secret = hidden.secret(ctx, ctx.cluster()).await?;
            object = hidden.restore_available(&object, secret.as_deref()).0.into();
        }
        Ok(finished.stand_in(shown(&object), &self.manifest.body))
    }

    async fn observation(
        &mut self,
        ctx: &ReconcileContext,
        target: &Value,
        differences: Vec<Difference>,
        phase: Phase,
    ) -> Result<Observation, Failure> {
        let (target, mut known) = self.revealed(ctx, target).await?;
        // A target that is not as the spec says may still hold what an earlier spec patched in.
        let is_applied = self.policy.update && phase == Phase::Steady && differences.is_empty() && self.live.is_some();
        let object = ctx.object().content()?;
        if shown(&object)["metadata"]["uid"] == target["metadata"]["uid"] {
            // So may a field that this spec does not set, after the Object that patched it has gone.
            let may_remain = |field: &String| !is_applied || self.manifest.body.pointer(field).is_none();
            known.extend(redacted_fields(shown(&object)).into_iter().filter(may_remain));
        }
        let mut secrets = SecretFields::new(&target, &self.manifest.body, &self.manifest.secret_paths, known);
        // An Object that only observes finds its own field manager where a namesake or the real provider has written.
        let has_other_writers = self.owner.shares(&target) || (!self.policy.update && self.owner.has_applied(&target));
        if let Some(live) = self.live.as_ref().filter(|_| has_other_writers) {
            for place in cowriters::secret_places(ctx, live, &target).await? {
                secrets.add_patched(&target, place);
            }
        }
        let mut readiness = self.judge.verdict(&target, self.api.has_status());
        if let Readiness::CatchingUp(why) | Readiness::NotReady(why) | Readiness::Failed(why) = &mut readiness {
            secrets.censor(why);
        }
        let (at_provider, unstored) = showing::at_provider(&self.context, ctx, &target, &secrets).await?;
        self.unstored = unstored;
        let fields = Map::from_iter([("atProvider".to_owned(), at_provider)]);
        Ok(Observation { differences, readiness, phase, fields, late_initialized: None })
    }

    /// A target that is itself an Object gets its hidden values back, as far as the config's identity may read them.
    /// Returns the pointers to them too.
    async fn revealed<'a>(
        &self,
        ctx: &ReconcileContext,
        target: &'a Value,
    ) -> Result<(Cow<'a, Value>, Vec<String>), Failure> {
        let Some(hidden) = Hidden::of(target) else { return Ok((Cow::Borrowed(target), Vec::new())) };
        let secret = match hidden.secret(ctx, &self.connection.client.cluster).await {
            Err(ApiError::Refused { code: 403, .. }) => None,
            found => found.map_err(|error| self.connection.failure(error))?,
        };
        let (revealed, is_whole) = hidden.restore_available(target, secret.as_deref());
        if !is_whole {
            ctx.record(Event::warning("CannotReadHiddenValues", "Its status lacks the values that its target hides"));
        }
        let fields = hidden.fields.iter().map(|field| format!("/status/atProvider/manifest{field}")).collect();
        Ok((Cow::Owned(revealed), fields))
    }

    /// Whether the target is a Job that will be removed. A webhook may have given it the TTL.
    fn is_expiring_job(&self) -> bool {
        self.job_spec.is_some() && (expires(&self.manifest.body) || self.parsed.as_deref().is_some_and(expires))
    }

    /// What is applied.
    fn desired(&self) -> Cow<'_, Value> {
        match self.job_spec.as_deref().filter(|_| self.is_expiring_job()) {
            Some(digest) => Cow::Owned(job::marked(&self.manifest.body, digest, self.parsed.as_deref())),
            None => Cow::Borrowed(&self.manifest.body),
        }
    }

    async fn differences(
        &self,
        ctx: &ReconcileContext,
        live: &Object,
        json: &Value,
    ) -> Result<Vec<Difference>, Failure> {
        let (desired, values) = (&*self.desired(), difference::between(&self.manifest.body, json));
        let differs = match self.owner.inheritance(json) {
            _ if !self.policy.update => return Ok(values),
            // A takeover alone is no reason to touch a target, so its fields change hands with the next real change.
            Some(_) if !self.was_synced || self.owner.has_surplus(json, desired, &self.manifest.patched_paths) => true,
            // The server stores some values in another form, such as 1000m as 1.
            Some(_) => !values.is_empty() && self.api.would_alter(&self.owner.manager, &self.manifest.body, live).await,
            None => ctx.would_change(&self.api, &self.owner.manager, desired, live).await?,
        };
        let is_newcomer = !self.applied && !shows(&*ctx.object().content()?, live);
        if (differs || is_newcomer) && self.owner.has_applied(json) {
            namesakes::give_way(ctx, live).await?;
        }
        if !differs {
            return Ok(Vec::new());
        }
        Ok(if values.is_empty() { vec![Difference::at("the set of managed fields")] } else { values })
    }

    pub(super) async fn apply(&mut self, ctx: &ReconcileContext) -> Result<(), Failure> {
        if let Some(live) = &self.live
            && let Some(entries) = self.owner.inheritance(&*live.json()?)
        {
            let folded = self.api.merge(live, json!({"metadata": {"managedFields": entries}})).await;
            folded.map_err(|error| self.connection.failure(secrecy::discreet(error, &self.manifest)))?;
        }
        let mut desired = self.desired();
        if self.is_expiring_job() {
            match &self.live {
                // If its TTL has just removed it, the apply must not make it again.
                Some(live) if self.finished_job.is_some() => desired.to_mut()["metadata"]["uid"] = live.uid().into(),
                Some(_) => {}
                // The cache may not have heard yet that another replica has recorded its outcome.
                None => ctx.confirm_object().await?,
            }
        }
        let applied = ctx.apply(&self.api, &self.owner.manager, &desired).await;
        applied.map_err(|error| self.connection.failure(secrecy::discreet(error, &self.manifest)))?;
        self.applied = true;
        if self.was_synced {
            // Another controller may be changing it back just as promptly.
            ctx.slow_down();
        }
        Ok(())
    }

    /// What this spec holds. A target that would not be deleted with the Object is not deleted when replaced either.
    fn present(&self) -> Record {
        let held = || Held::new(&self.manifest, self.connection.config.clone(), self.policy);
        let mut record = self.blank.clone();
        record.targets.extend(self.policy.delete.then(held));
        record.referents.extend(self.referents.iter().map(|referent| referent.place.clone()));
        record.jobs.extend(self.is_expiring_job().then(held));
        record.finished_jobs.extend(self.finished_job.clone());
        record
    }

    pub(super) fn intent(&self) -> Intent {
        self.present().beside(&self.past).intent()
    }

    pub(super) async fn claim(&mut self, ctx: &ReconcileContext) -> Result<(), Failure> {
        // The outcome has been saved with the intent. A Job that is deleted before its end has none to wait for.
        if let Some(live) = self.live.clone()
            && self.job_spec.is_some()
            && (live.is_deleting() || self.parsed.as_deref().is_some_and(is_finished))
        {
            let released = job::remove_finalizer(&self.api, live).await.map_err(|error| {
                let failure = self.connection.failure(secrecy::discreet(error, &self.manifest)).at(Stage::Update);
                failure.while_trying_to(format_args!("take the finalizer off {}", self.manifest.place))
            })?;
            self.parsed = Some(released.json()?);
            self.live = Some(released);
        }
        let usages = Family::of(ctx).usages();
        usages.track(ctx, &self.connection.config).await.map_err(|failure| failure.at(Stage::Connect))?;
        let previous_uid = self.past.previous_uid(&*ctx.object().content()?);
        for referent in &self.referents {
            references::hold(&self.context, ctx, referent, previous_uid).await?;
        }
        Ok(())
    }

    pub(super) async fn tidy(&mut self, ctx: &ReconcileContext) -> Result<(), Failure> {
        let mut record = self.present();
        let former = self.past.without(&record);
        let followed = self.live.as_deref().filter(|_| self.is_expiring_job()).map(Object::uid);
        for held in &former.jobs {
            job::let_go(&self.context, ctx, held, followed).await?;
        }
        if self.policy.create && self.policy.delete {
            for held in former.targets {
                let retired = self.retire(ctx, &held).await;
                let action = format!("delete its former target {}", held.place);
                if let Some(question) = retired.map_err(|failure| failure.while_trying_to(action))? {
                    self.questions.push(question);
                    record.targets.push(held);
                }
            }
        }
        for place in &former.referents {
            references::let_go(&self.context, ctx, place).await?;
        }
        let record = record.to_string();
        if ctx.object().metadata().annotations.get(annotation::HOLDS) != Some(&record) {
            ctx.patch_object(json!({"metadata": {"annotations": {annotation::HOLDS: record}}})).await?;
        }
        self.unstored.take().map_or(Ok(()), Err)
    }

    /// Deletes or leaves a former target. If it is held instead, returns what a person has to decide.
    async fn retire(&self, ctx: &ReconcileContext, held: &Held) -> Result<Option<String>, Failure> {
        let found = disposal::find_own(ctx, &self.connection, &self.owner, held).await?;
        let Some((api, former)) = found else { return Ok(None) };
        let json = former.json()?;
        // Some objects are served under two groups.
        let is_the_target = self.live.as_ref().is_some_and(|live| live.uid() == former.uid());
        if is_the_target || former.is_deleting() || self.owner.shares(&json) {
            return Ok(None);
        }
        match former::fate(&json, &self.owner) {
            Fate::Hold(why) => return Ok(Some(former::question(&held.place, api.plural(), why))),
            Fate::Orphan => return Ok(None),
            Fate::Delete => ctx.confirm_object().await?,
        }
        api.delete(&former, self.propagation).await.map_err(|error| self.connection.failure(error))?;
        ctx.record(Event::normal("DeletedExternalResource", format!("Deleted its former target {}", held.place)));
        Ok(None)
    }

    pub(super) fn held(&self) -> Option<String> {
        match self.questions.as_slice() {
            [] => None,
            [only] => Some(only.clone()),
            [first, ..] => Some(format!("{} former targets are held. First, {first}", self.questions.len())),
        }
    }

    pub(super) async fn connection_details(&self, ctx: &ReconcileContext) -> Result<ConnectionDetails, Failure> {
        self.details.gather(ctx, &self.connection).await
    }
}
