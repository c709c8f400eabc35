//! The target of an Object that is not being deleted.

use std::sync::Arc;

use plumb_api::ObjectRef;
use plumb_api::names::annotation;
use plumb_managed::{ConnectionDetails, Difference, Failure, Intent, Observation, Phase, Policy, Stage};
use plumb_runtime::{Api, Object, Pass, Propagation};
use plumb_status::types::SYNCED;
use plumb_status::{Condition, Event};
use serde_json::{Value, json};

use super::details::Details;
use super::manifest::Manifest;
use super::ownership::Owner;
use super::readiness::Judge;
use super::record::{Held, Record};
use super::references::{self, Referent};
use super::{Memory, TARGETS, difference, disposal, namesakes, secrecy, shows, why_unwatched};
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
    /// Whether this spec has been carried out before, so that any difference is drift.
    was_synced: bool,
    /// Whether this pass has applied it.
    applied: bool,
    live: Option<Arc<Object>>,
    /// The target as last read. It is held so that it is parsed once.
    parsed: Option<Arc<Value>>,
}

impl Kept {
    /// Finds every mistake in the spec, before anything is touched.
    pub(super) async fn new(
        context: &Arc<Context>,
        pass: &Pass,
        spec: Spec,
        policy: Policy,
        memory: &mut Memory,
    ) -> Result<Self, Failure> {
        let (subject, object) = (pass.subject(), pass.subject().content()?);
        let past = Record::of(&object, &spec);
        let judge = Judge::new(&spec.readiness, &mut memory.query)?;
        let details = Details::new(&spec.connection_details)?;
        let referents = references::resolve(context, pass, &spec.references).await?;
        let manifest = Manifest::new(spec.for_provider.manifest, subject.key().name(), &referents)?;

        let connection = Connection::open(context, pass, &(&spec.provider_config_ref).into()).await?;
        memory.client = Some(connection.client.clone());
        let api = connection.api(pass, &manifest.place.r#type()).await?;
        memory.unwatched = why_unwatched(pass, &api, TARGETS).await;
        let is_current = |it: &Condition| it.observed_generation.is_none_or(|seen| seen == subject.generation());
        Ok(Self {
            manifest: manifest.fitted(api.is_namespaced(), api.has_status())?,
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

    pub(super) async fn observe(&mut self, pass: &Pass) -> Result<Option<Observation>, Failure> {
        let ObjectRef { namespace, name, .. } = &self.manifest.place;
        let key = self.api.key(namespace.as_deref(), name);
        // Where creating and updating are the same apply, it does not matter if the cache is late.
        let found = match self.policy.create && self.policy.update {
            true => pass.get(&self.api, &key, TARGETS).await,
            false => pass.get_for_certain(&self.api, &key, TARGETS).await,
        };
        self.live = found.map_err(|error| self.connection.failure(error))?;
        let Some(live) = &self.live else { return Ok(None) };
        let json = self.parsed.insert(live.json()?).clone();
        let differences = if live.is_deleting() { Vec::new() } else { self.differences(pass, live, &json).await? };
        let is_applied = self.policy.update && !live.is_deleting() && differences.is_empty();
        let object = pass.subject().content()?;
        let last_shown = (!is_applied).then(|| super::shown(&object));
        Ok(Some(Observation {
            differences,
            readiness: self.judge.verdict(&json, self.api.has_status()),
            phase: if live.is_deleting() { Phase::Deleting } else { Phase::Steady },
            fields: secrecy::status_fields(&json, &self.manifest, last_shown, &self.context.settings),
            late_initialized: None,
        }))
    }

    async fn differences(&self, pass: &Pass, live: &Object, json: &Value) -> Result<Vec<Difference>, Failure> {
        let (desired, values) = (&self.manifest.body, difference::between(&self.manifest.body, json));
        let differs = match self.owner.inheritance(json) {
            _ if !self.policy.update => return Ok(values),
            // A takeover alone is no reason to touch a target, so its fields change hands with the next real change.
            Some(_) if !self.was_synced || self.owner.has_surplus(json, desired, &self.manifest.patched_paths) => true,
            // The server stores some values in another form, such as 1000m as 1.
            Some(_) => !values.is_empty() && self.api.would_alter(&self.owner.manager, desired, live).await,
            None => pass.would_change(&self.api, &self.owner.manager, desired, live).await?,
        };
        let is_newcomer = !self.applied && !shows(&*pass.subject().content()?, live);
        if (differs || is_newcomer) && self.owner.has_applied(json) {
            namesakes::give_way(pass, live).await?;
        }
        if !differs {
            return Ok(Vec::new());
        }
        Ok(if values.is_empty() { vec![Difference::at("the set of managed fields")] } else { values })
    }

    pub(super) async fn apply(&mut self, pass: &Pass) -> Result<(), Failure> {
        if let Some(live) = &self.live
            && let Some(entries) = self.owner.inheritance(&*live.json()?)
        {
            let folded = self.api.merge(live, json!({"metadata": {"managedFields": entries}})).await;
            folded.map_err(|error| self.connection.failure(secrecy::discreet(error, &self.manifest)))?;
        }
        let applied = pass.apply(&self.api, &self.owner.manager, &self.manifest.body).await;
        applied.map_err(|error| self.connection.failure(secrecy::discreet(error, &self.manifest)))?;
        self.applied = true;
        if self.was_synced {
            // Another controller may be changing it back just as promptly.
            pass.slow_down();
        }
        Ok(())
    }

    /// What this spec holds. A target that would not be deleted with the Object is not deleted when replaced either.
    fn present(&self) -> Record {
        let held = || Held::new(&self.manifest, self.connection.config.clone(), self.policy);
        Record {
            uid: self.past.uid.clone(),
            targets: self.policy.delete.then(held).into_iter().collect(),
            referents: self.referents.iter().map(|referent| referent.place.clone()).collect(),
        }
    }

    pub(super) fn intent(&self) -> Intent {
        let both = self.present().beside(&self.past).to_string();
        Intent { annotations: [(annotation::HOLDS.to_owned(), Some(both))].into(), ..Intent::default() }
    }

    pub(super) async fn claim(&self, pass: &Pass) -> Result<(), Failure> {
        let usages = Family::of(pass).usages();
        usages.track(pass, &self.connection.config).await.map_err(|failure| failure.at(Stage::Connect))?;
        for referent in &self.referents {
            references::hold(&self.context, pass, referent).await?;
        }
        Ok(())
    }

    pub(super) async fn tidy(&self, pass: &Pass) -> Result<(), Failure> {
        let present = self.present();
        let former = self.past.without(&present);
        if former.targets.is_empty() && former.referents.is_empty() {
            return Ok(());
        }
        for held in former.targets.iter().filter(|_| self.policy.create && self.policy.delete) {
            let (place, deleted) = (&held.place, self.delete_former(pass, held).await);
            deleted.map_err(|failure| failure.while_trying_to(format_args!("delete its former target {place}")))?;
        }
        for place in &former.referents {
            references::let_go(&self.context, pass, place).await?;
        }
        pass.patch_subject(json!({"metadata": {"annotations": {annotation::HOLDS: present.to_string()}}})).await?;
        Ok(())
    }

    async fn delete_former(&self, pass: &Pass, held: &Held) -> Result<(), Failure> {
        let found = disposal::find_own(pass, &self.connection, &self.owner, held).await?;
        let Some((api, former)) = found else { return Ok(()) };
        // Some objects are served under two groups.
        let is_the_target = self.live.as_ref().is_some_and(|live| live.uid() == former.uid());
        if is_the_target || former.is_deleting() || self.owner.shares(&*former.json()?) {
            return Ok(());
        }
        pass.confirm_subject().await?;
        api.delete(&former, self.propagation).await.map_err(|error| self.connection.failure(error))?;
        pass.record(Event::normal("DeletedExternalResource", format!("Deleted its former target {}", held.place)));
        Ok(())
    }

    pub(super) async fn connection_details(&self, pass: &Pass) -> Result<ConnectionDetails, Failure> {
        self.details.gather(pass, &self.connection).await
    }
}
