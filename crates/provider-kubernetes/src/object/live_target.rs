//! The target of an Object that is not being deleted.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;
use plumb_api::names::annotation;
use plumb_api::xrd::is_composing_category;
use plumb_client::{Api, ApiError, Object, Propagation};
use plumb_managed::hidden::Hidden;
use plumb_managed::{ConnectionDetails, Difference, Failure, Intent, Observation, Phase, Policy, Stage};
use plumb_object::redact::{SecretFields, redacted_fields};
use plumb_object::{ObjectExt, ObjectRef, resolved};
use plumb_runtime::ReconcileContext;
use plumb_status::change::{self, Patience};
use plumb_status::job::{expires, is_finished};
use plumb_status::readiness::Readiness;
use plumb_status::types::SYNCED;
use plumb_status::{Condition, Event};
use serde_json::{Map, Value, json};

use super::accessors::{has_observed, observed_target};
use super::connection_details::DetailSources;
use super::deletion_rules::{self, TargetAction};
use super::field_manager::FieldManager;
use super::job::{self, JobOutcome};
use super::manifest::Manifest;
use super::readiness::ReadinessCheck;
use super::record::{Record, RecordedTarget};
use super::referents::{self, Referent};
use super::{
    Memory, TARGETS, at_provider, commands, deletion, difference, job_finalizer, restore, secrecy, sharing,
    why_unwatched,
};
use crate::Context;
use crate::access::Connection;
use crate::api::object::Spec;
use crate::api::{Family, OBJECT};

pub(crate) struct LiveTarget {
    context: Arc<Context>,
    connection: Connection,
    api: Api,
    manifest: Manifest,
    manager: FieldManager,
    policy: Policy,
    propagation: Propagation,
    readiness: ReadinessCheck,
    details: DetailSources,
    referents: Vec<Referent>,
    /// The record that the Object had when this reconcile began.
    saved: Record,
    /// A record with nothing but the Object's identity.
    empty_record: Record,
    /// Whether this spec has been carried out before, so that any difference is drift.
    was_synced: bool,
    /// Whether this reconcile has applied the manifest.
    applied: bool,
    /// The target as last read.
    live: Option<Arc<Object>>,
    /// The content of `live`, kept so that it is parsed once.
    live_json: Option<Arc<Value>>,
    /// The digest of the Job's spec, if the target is a Job that the Object may create.
    job_digest: Option<String>,
    job_outcome: Option<JobOutcome>,
    /// Why the values that the status hides could not be stored. It is reported last, so that it holds up no update.
    hidden_values_failure: Option<Failure>,
    /// For each former target that is held, what a person has to decide.
    hold_messages: Vec<String>,
}

impl LiveTarget {
    /// Finds every mistake in the spec, before anything is touched.
    pub(super) async fn new(
        context: &Arc<Context>,
        ctx: &ReconcileContext,
        spec: Spec,
        policy: Policy,
        memory: &mut Memory,
    ) -> Result<Self, Failure> {
        let object = ctx.object().content()?;
        let config = spec.config_name();
        let saved = Record::of(&object, &spec);
        let readiness = ReadinessCheck::new(&spec.readiness, &mut memory.query)?;
        let details = DetailSources::new(&spec.connection_details)?;
        let referents = referents::resolve(context, ctx, &spec.references).await?;
        let manifest = Manifest::new(spec.for_provider.manifest, object.name(), &referents::patches(&referents))?;

        let connection = Connection::open(context, ctx, &config).await?;
        memory.client = Some(connection.client.clone());
        let api = connection.api(ctx, &manifest.target.r#type).await?;
        memory.unwatched = why_unwatched(ctx, &api, TARGETS).await;
        let mut manifest = manifest.normalized(api.is_namespaced(), api.has_status())?;
        // A kind may compose itself through an Object, and is stopped only if the way from the root is handed down.
        if let Some(nesting) = object.annotation(annotation::NESTING)
            && policy.create
            && may_nest(&api)
        {
            manifest.body.set_annotation(annotation::NESTING, nesting);
        }
        let job_digest = if policy.create { job::spec_digest(&manifest) } else { None };
        let job_outcome =
            job_digest.as_deref().and_then(|digest| JobOutcome::best_match(&saved.finished_jobs, digest, &config));
        let generation = ctx.object().generation();
        let was_synced = Condition::of(&object, SYNCED).is_some_and(|synced| {
            synced.is_true() && synced.observed_generation.is_none_or(|observed| observed == generation)
        });
        Ok(Self {
            job_digest,
            job_outcome,
            empty_record: Record::new(&object),
            hidden_values_failure: None,
            hold_messages: Vec::new(),
            manifest,
            manager: FieldManager::new(object.name(), &context.settings.legacy_csa_field_managers),
            propagation: spec.for_provider.deletion_propagation_policy.into(),
            was_synced,
            context: context.clone(),
            applied: false,
            live: None,
            live_json: None,
            connection,
            api,
            policy,
            readiness,
            details,
            referents,
            saved,
        })
    }

    pub(super) fn name(&self) -> String {
        self.manifest.target.to_string()
    }

    pub(super) async fn observe(&mut self, ctx: &ReconcileContext) -> Result<Option<Observation>, Failure> {
        let ObjectRef { namespace, name, .. } = &self.manifest.target;
        let key = self.api.key(namespace.as_deref(), name);
        // Where creating and updating are the same apply, it does not matter if the cache is late.
        let found = if self.policy.create && self.policy.update {
            ctx.get(&self.api, &key, TARGETS).await
        } else {
            ctx.get_or_fetch(&self.api, &key, TARGETS).await
        };
        self.live = found.map_err(|error| self.connection.failure(error))?;
        self.live_json = self.live.as_ref().map(|live| live.json()).transpose()?;
        if let Some(finished) = self.removed_job(ctx)? {
            let job = self.job_placeholder(ctx, &finished).await?;
            return self.observation(ctx, &job, Vec::new(), Phase::Steady).await.map(Some);
        }
        let (Some(live), Some(json)) = (self.live.clone(), self.live_json.clone()) else {
            let object = ctx.object().content()?;
            if self.saved.is_restored(&object) && self.policy.create {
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
    fn removed_job(&mut self, ctx: &ReconcileContext) -> Result<Option<JobOutcome>, Failure> {
        let Some(spec) = self.job_digest.as_deref() else { return Ok(None) };
        let config = &self.connection.config;
        if let Some(job) = &self.live_json {
            let is_current =
                self.was_synced || difference::between(&self.manifest.body["spec"], &job["spec"]).is_empty();
            self.job_outcome = JobOutcome::of(job, self.job_outcome.as_ref(), is_current.then_some(spec), config);
        } else if let Some(finished) = self.job_outcome.take_if(|finished| finished.spec == spec) {
            self.job_outcome = finished.under_config(&*ctx.object().content()?, config)?;
        }
        let is_removed = self.live.as_ref().is_none_or(|live| live.is_deleting());
        Ok(self.job_outcome.clone().filter(|finished| is_removed && finished.spec == spec))
    }

    /// What the status shows for a Job that has gone.
    async fn job_placeholder(&self, ctx: &ReconcileContext, finished: &JobOutcome) -> Result<Value, Failure> {
        let mut object = ctx.object().content()?;
        if let Some(hidden) = Hidden::of(&object) {
            let secret = hidden.secret(ctx, ctx.cluster()).await?;
            object = hidden.restore_available(&object, secret.as_deref()).0.into();
        }
        Ok(finished.placeholder(observed_target(&object), &self.manifest.body))
    }

    async fn observation(
        &mut self,
        ctx: &ReconcileContext,
        target: &Value,
        differences: Vec<Difference>,
        phase: Phase,
    ) -> Result<Observation, Failure> {
        let (target, mut known) = self.reveal_target(ctx, target).await?;
        // A target that is not as the spec says may still hold what an earlier spec patched in.
        let is_applied = self.policy.update && phase == Phase::Steady && differences.is_empty() && self.live.is_some();
        let object = ctx.object().content()?;
        if observed_target(&object).uid() == target.uid() {
            // A field that this spec does not set may hold a secret too, after the Object that patched it has gone.
            let may_remain = |field: &String| !is_applied || self.manifest.body.pointer(field).is_none();
            known.extend(redacted_fields(observed_target(&object)).into_iter().filter(may_remain));
        }
        let mut secrets = SecretFields::new(&target, &self.manifest.body, &self.manifest.secret_paths, known);
        if let Some(live) = &self.live {
            for pointer in sharing::secrets_patched_by_others(ctx, live, &target, &self.manager, self.policy).await? {
                secrets.add_patched(&target, pointer);
            }
        }
        let mut readiness = self.readiness.evaluate(&target, self.api.has_status(), self.policy.update);
        if let Readiness::CatchingUp(why) | Readiness::NotReady(why) | Readiness::Failed(why) = &mut readiness {
            secrets.censor(why);
        }
        let (at_provider, hidden_values_failure) = at_provider::build(&self.context, ctx, &target, &secrets).await?;
        self.hidden_values_failure = hidden_values_failure;
        let fields = Map::from_iter([("atProvider".to_owned(), at_provider)]);
        Ok(Observation { differences, readiness, phase, fields, late_initialized: None })
    }

    /// A target that is itself an Object gets its hidden values back, as far as the config's identity may read them.
    /// Returns the pointers to them too.
    async fn reveal_target<'a>(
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
        self.job_digest.is_some() && (expires(&self.manifest.body) || self.live_json.as_deref().is_some_and(expires))
    }

    /// The target, if it exists and is a provider's managed resource.
    fn managed_resource(&self) -> Option<&Value> {
        self.live_json.as_deref().filter(|_| change::is_tracked(&self.manifest.body))
    }

    /// The body that is applied: the manifest, with a digest and a finalizer if it is a Job that will be removed, and
    /// with what must stay as it is if it is a managed resource.
    fn desired(&self) -> Cow<'_, Value> {
        if let Some(live) = self.managed_resource() {
            let mut desired = self.manifest.body.clone();
            change::keep(&mut desired, live);
            resolved::keep(&mut desired, live);
            return Cow::Owned(desired);
        }
        match &self.job_digest {
            Some(digest) if self.is_expiring_job() => {
                Cow::Owned(job::with_tracking(&self.manifest.body, digest, self.live_json.as_deref()))
            }
            _ => Cow::Borrowed(&self.manifest.body),
        }
    }

    async fn differences(
        &self,
        ctx: &ReconcileContext,
        live: &Object,
        json: &Value,
    ) -> Result<Vec<Difference>, Failure> {
        let values = difference::between(&self.manifest.body, json);
        if !self.policy.update {
            return Ok(values);
        }
        match self.managed_resource().and_then(|live| change::patience(live, Timestamp::now())) {
            Some(Patience::Over(event)) => {
                ctx.record(event);
                return Ok(vec![Difference::at(annotation::LAST_CHANGE)]);
            }
            Some(Patience::Left(left)) => ctx.run_again_within(left),
            None => {}
        }
        let desired = &*self.desired();
        let differs = match self.manager.migrated_entries(json) {
            // A takeover alone is no reason to touch a target, so its fields change hands with the next real change.
            Some(_) if !self.was_synced || self.manager.has_surplus(json, desired, &self.manifest.patched_paths) => {
                true
            }
            // The server stores some values in another form, such as 1000m as 1.
            Some(_) => !values.is_empty() && self.api.would_alter(&self.manager.name, &self.manifest.body, live).await,
            None => ctx.would_change(&self.api, &self.manager.name, desired, live).await?,
        };
        let is_new_target = !self.applied && !has_observed(&*ctx.object().content()?, live.uid());
        if (differs || is_new_target) && self.manager.has_applied(json) {
            sharing::check_name_conflict(ctx, live).await?;
        }
        if !differs {
            return Ok(Vec::new());
        }
        Ok(if values.is_empty() { vec![Difference::at("the set of managed fields")] } else { values })
    }

    pub(super) async fn apply(&mut self, ctx: &ReconcileContext) -> Result<(), Failure> {
        if let Some(live) = &self.live
            && let Some(entries) = self.manager.migrated_entries(&*live.json()?)
        {
            let folded = self.api.merge(live, json!({"metadata": {"managedFields": entries}})).await;
            folded.map_err(|error| self.connection.failure(secrecy::redact_error(error, &self.manifest)))?;
        }
        let mut desired = self.desired();
        if let Some(live) = self.managed_resource() {
            change::record(desired.to_mut(), live, Timestamp::now());
        }
        if self.is_expiring_job() {
            match &self.live {
                // If its TTL has just removed it, the apply must not make it again.
                Some(live) if self.job_outcome.is_some() => desired.to_mut().set_metadata("uid", live.uid()),
                Some(_) => {}
                // The cache may not have heard yet that another replica has recorded its outcome.
                None => ctx.confirm_object().await?,
            }
        }
        let applied = ctx.apply(&self.api, &self.manager.name, &desired).await;
        applied.map_err(|error| self.connection.failure(secrecy::redact_error(error, &self.manifest)))?;
        self.applied = true;
        if self.was_synced {
            // Another controller may be changing it back just as promptly.
            ctx.slow_down();
        }
        Ok(())
    }

    /// The record for the present spec alone. It lacks a target that would not be deleted with the Object, so that one
    /// is not deleted when it is replaced either.
    fn current_record(&self) -> Record {
        let target = || RecordedTarget::new(&self.manifest, self.connection.config.clone(), self.policy);
        let mut record = self.empty_record.clone();
        if self.policy.delete {
            record.targets.push(target());
        }
        record.referents = self.referents.iter().map(|referent| referent.object_ref.clone()).collect();
        if self.is_expiring_job() {
            record.jobs.push(target());
        }
        if let Some(outcome) = &self.job_outcome {
            record.finished_jobs.push(outcome.clone());
        }
        record
    }

    pub(super) fn intent(&self) -> Intent {
        self.current_record().union(&self.saved).intent()
    }

    pub(super) async fn acquire(&mut self, ctx: &ReconcileContext) -> Result<(), Failure> {
        // The outcome has been saved with the intent. A Job that is deleted before its end has none to wait for.
        if let Some(live) = self.live.clone()
            && self.job_digest.is_some()
            && (live.is_deleting() || self.live_json.as_deref().is_some_and(is_finished))
        {
            let released = job_finalizer::remove(&self.api, live).await.map_err(|error| {
                let failure = self.connection.failure(secrecy::redact_error(error, &self.manifest)).at(Stage::Update);
                failure.while_trying_to(format_args!("take the finalizer off {}", self.manifest.target))
            })?;
            self.live_json = Some(released.json()?);
            self.live = Some(released);
        }
        let usages = Family::of(ctx).usages();
        usages.track(ctx, &self.connection.config).await.map_err(|failure| failure.at(Stage::Connect))?;
        let previous_uid = self.saved.previous_uid(&*ctx.object().content()?);
        for referent in &self.referents {
            referents::acquire(&self.context, ctx, referent, previous_uid).await?;
        }
        Ok(())
    }

    /// Lets go of the Jobs, targets and referents that only earlier specs had, and takes them out of the record.
    pub(super) async fn clean_up(&mut self, ctx: &ReconcileContext) -> Result<(), Failure> {
        let mut record = self.current_record();
        let former = self.saved.without(&record);
        let current_job_uid = if self.is_expiring_job() { self.live.as_deref().map(Object::uid) } else { None };
        for job in &former.jobs {
            job_finalizer::release(&self.context, ctx, job, current_job_uid).await?;
        }
        if deletion_rules::deletes_former_targets(self.policy) {
            for recorded in former.targets {
                let outcome = self.delete_former_target(ctx, &recorded).await;
                let action = format!("delete its former target {}", recorded.target);
                if let Some(message) = outcome.map_err(|failure| failure.while_trying_to(action))? {
                    self.hold_messages.push(message);
                    record.targets.push(recorded);
                }
            }
        }
        for referent in &former.referents {
            referents::release(&self.context, ctx, referent).await?;
        }
        let record = record.to_string();
        if ctx.object().metadata().annotations.get(annotation::HOLDS) != Some(&record) {
            ctx.patch_object(json!({"metadata": {"annotations": {annotation::HOLDS: record}}})).await?;
        }
        match self.hidden_values_failure.take() {
            Some(failure) => Err(failure),
            None => Ok(()),
        }
    }

    /// Deletes or leaves a former target. If it is held instead, returns what a person has to decide.
    async fn delete_former_target(
        &self,
        ctx: &ReconcileContext,
        recorded: &RecordedTarget,
    ) -> Result<Option<String>, Failure> {
        let found = deletion::find_deletable(ctx, &self.connection, &self.manager, recorded).await?;
        let Some((api, former)) = found else { return Ok(None) };
        // Some objects are served under two groups, so the former target may be the present one.
        if self.live.as_ref().is_some_and(|live| live.uid() == former.uid()) {
            return Ok(None);
        }
        let target = &recorded.target;
        let action = deletion_rules::former_target_action(&*former.json_to_limit()?, &self.manager);
        match action {
            None | Some(TargetAction::Orphan) => Ok(None),
            Some(TargetAction::Hold(why)) => {
                let how = commands::how_to_decide(target, api.plural());
                Ok(Some(format!("its former target {target} is held, as {why}. {how}")))
            }
            Some(TargetAction::Delete) => {
                ctx.confirm_object().await?;
                api.delete(&former, self.propagation).await.map_err(|error| self.connection.failure(error))?;
                ctx.record(Event::normal("DeletedExternalResource", format!("Deleted its former target {target}")));
                Ok(None)
            }
        }
    }

    pub(super) fn held_deletion(&self) -> Option<String> {
        match self.hold_messages.as_slice() {
            [] => None,
            [only] => Some(only.clone()),
            [first, ..] => Some(format!("{} former targets are held. First, {first}", self.hold_messages.len())),
        }
    }

    pub(super) async fn connection_details(&self, ctx: &ReconcileContext) -> Result<ConnectionDetails, Failure> {
        self.details.gather(ctx, &self.connection).await
    }
}

/// Whether a kind is a composite, a claim or an Object.
fn may_nest(api: &Api) -> bool {
    api.categories().iter().any(|category| is_composing_category(category)) || api.r#type().kind == OBJECT
}
