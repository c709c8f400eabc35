//! An object's resource in AWS, for the length of one reconcile.

mod acquisition;
mod plan;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use plumb_managed::{Created, Difference, External, Failure, Intent, Observation, Phase};
use plumb_object::ObjectExt;
use plumb_runtime::ReconcileContext;
use plumb_status::readiness::Readiness;
use plumb_status::types::READY;
use plumb_status::{Condition, Event, reasons};
use serde_json::{Map, Value, json};
use tokio::sync::OwnedMutexGuard;

use super::options::{ADOPTION_FIELDS, ADOPTION_POLICY, ResourceOptions, invalid_annotation};
use super::ownership::{Owner, Ownership};
use super::record::{self, FieldRecord, Paths};
use super::references::Resolved;
use super::resync::{CostShare, ResyncCost};
use super::{adoption, ignored, lost_id};
use crate::aws::{Aws, Error, counting_calls};
use crate::model::shape::{Shape, object};
use crate::model::{Change, Creation, Deletion, Identity, Kind, Live, Purpose, Request, State};
use crate::patterns::set;
use crate::patterns::tags::{self, Tags};

/// How long after an update a read may still show the old state. SQS's attributes take up to a minute.
pub(super) const SETTLES_WITHIN: Duration = Duration::from_secs(70);
const CREATED_WITH: &str = "createdWith";
/// A create whose answer was lost is repeated, so what is in the way may be the first attempt's work.
const ALREADY_EXISTS: &[&str] = &["BucketAlreadyOwnedByYou", "EntityAlreadyExists", "ResourceInUseException"];

/// What `Provider::connect` has found out, from which an [`ExternalResource`] is made.
pub(super) struct Setup {
    pub(super) kind: &'static Kind,
    pub(super) aws: Aws,
    pub(super) spec: Resolved,
    /// What the spec states, as it was written.
    pub(super) stated: Paths,
    /// The nested fields that this release lacks, as [`Kind::prune_unknown`] returns them.
    pub(super) unknown: BTreeMap<String, String>,
    pub(super) default_tags: Tags,
    pub(super) ownership: Ownership,
    pub(super) options: ResourceOptions,
    pub(super) history: Arc<Mutex<History>>,
    pub(super) resync_cost: Arc<ResyncCost>,
    /// Held from the search for other owners until ownership is saved, so that of two objects that adopt at once, one
    /// sees the other.
    pub(super) adoption_lock: Arc<tokio::sync::Mutex<()>>,
}

/// What an object's earlier reconciles have seen and done. A restart loses it.
#[derive(Default)]
pub(super) struct History {
    /// What the resource had beyond its spec when it was last read.
    pub(super) unstated: Paths,
    /// When the resource was last updated, and in what.
    last_update: Option<(Instant, Vec<Difference>)>,
    cost_share: Option<CostShare>,
}

/// The managed lifecycle's [`External`] for any [`Kind`].
pub(super) struct ExternalResource {
    kind: &'static Kind,
    aws: Aws,
    object: Arc<Value>,
    spec: Resolved,
    stated: Paths,
    unknown: BTreeMap<String, String>,
    /// The spec with defaults for what it has dropped, which must be read too.
    spec_to_read: Value,
    /// What an update aims at: see [`record::Target::spec`].
    target: Value,
    record: FieldRecord,
    created_with: Value,
    default_tags: Tags,
    ownership: Ownership,
    options: ResourceOptions,
    observed_state: ObservedState,
    history: Arc<Mutex<History>>,
    resync_cost: Arc<ResyncCost>,
    adoption_lock: Arc<tokio::sync::Mutex<()>>,
    adoption_guard: Option<OwnedMutexGuard<()>>,
    /// Whether another object may have taken the resource while this one was not managing it.
    may_have_other_owner: bool,
}

/// What is known of the resource.
enum ObservedState {
    Unread,
    /// It was read right after its creation, which saves the next read.
    JustCreated(Live),
    Observed(Live),
    /// It has been deleted, though reads may go on showing it.
    Deleted,
}

impl ExternalResource {
    pub(super) fn new(ctx: &ReconcileContext, setup: Setup) -> Result<Self, Failure> {
        let Setup {
            kind,
            aws,
            spec,
            mut stated,
            unknown,
            default_tags,
            ownership,
            options,
            history,
            resync_cost,
            adoption_lock,
        } = setup;
        let metadata = ctx.object().metadata();
        let object = ctx.object().content()?;
        let is_creating = Condition::of(&object, READY).is_some_and(|ready| ready.reason == reasons::CREATING);
        let stored = object["status"].get(CREATED_WITH).filter(|_| ownership.has_resource() && !is_creating);
        let created_with = stored.cloned().unwrap_or_else(|| kind.remembered(&spec.value));

        let stored = FieldRecord::read(&metadata.annotations).filter(|_| ownership.is_recorded());
        let was_read_only = stored.as_ref().is_some_and(|record| !record.is_established());
        let may_have_other_owner = ownership.is_restored || was_read_only || (ownership.is_adopted && stored.is_none());
        let mut record = stored.clone().unwrap_or_default();
        if stored.is_none() && (ownership.has_resource() || ownership.has_lost_its_id()) {
            record.filled = adoption::inherited_fields(&metadata, &*ctx.object().json()?);
        }
        record.filled.retain(|name| !object["spec"][name].is_null());
        stated.extend(default_tag_paths(kind, &default_tags));
        Ok(Self {
            spec_to_read: spec.value.clone(),
            target: Value::Null,
            observed_state: ObservedState::Unread,
            adoption_guard: None,
            kind,
            aws,
            object,
            spec,
            stated,
            unknown,
            record,
            created_with,
            default_tags,
            ownership,
            options,
            history,
            resync_cost,
            adoption_lock,
            may_have_other_owner,
        })
    }

    fn is_deleting(&self) -> bool {
        self.object.is_deleting()
    }

    fn request<'a>(&'a self, id: Option<&'a str>) -> Request<'a> {
        let purpose = if self.is_deleting() {
            Purpose::Delete
        } else if self.options.fills_spec() {
            Purpose::Adopt
        } else {
            Purpose::Compare
        };
        let Self { aws, kind, spec_to_read, created_with, ownership, .. } = self;
        Request { aws, kind, spec: spec_to_read, created_with, id, token: &ownership.token, purpose }
    }

    fn failure(&self, error: Error) -> Failure {
        let error = self.kind.classify(error);
        Error { message: self.spec.redact(error.message), ..error }.into()
    }

    fn location(&self) -> (&str, &str) {
        (&self.aws.account, self.aws.region())
    }

    /// What an unanswered create made under a name that the spec no longer has.
    async fn find_attempted(&self) -> Result<Option<Live>, Failure> {
        let Some(spec) = self.ownership.attempted_spec(&self.spec_to_read) else { return Ok(None) };
        let found = self.kind.resource.read(&Request { spec: &spec, ..self.request(None) }).await;
        let found = found.map_err(|error| self.failure(error))?;
        Ok(found.filter(|live| self.ownership.owner_of(self.kind, live) != Owner::Other))
    }

    /// Looks under each known identifier. Before a create, it also looks for what the spec describes.
    async fn find(&self) -> Result<Option<Live>, Failure> {
        if let Some(live) = self.find_attempted().await? {
            return Ok(Some(live));
        }
        let mut ids: Vec<_> = match &self.options.id {
            Some(id) => vec![Some(id.as_str())],
            None => self.ownership.ids(self.kind).into_iter().map(Some).collect(),
        };
        let may_create = self.options.may_create(&self.ownership) && !self.is_deleting();
        let is_nameless = self.kind.is_nameless();
        if ids.is_empty() && is_nameless && self.options.is_read_only && !self.ownership.is_attempted() {
            return Err(invalid_annotation(
                ADOPTION_FIELDS,
                &format!("and {ADOPTION_POLICY} must say which resource to read"),
            ));
        }
        if ids.is_empty() || may_create {
            ids.push(None);
        }
        for id in ids {
            if let Some(live) = self.kind.resource.read(&self.request(id)).await.map_err(|error| self.failure(error))? {
                return Ok(Some(live));
            }
        }
        Ok(None)
    }

    /// Reads the resource, and notes what that costs at each resync.
    async fn read_resource(&mut self, ctx: &ReconcileContext) -> Result<Option<Live>, Failure> {
        if !self.is_deleting() && !self.options.is_read_only {
            self.spec_to_read = self.record.with_defaults(self.kind, &self.stated, &self.spec.value);
        }
        let (found, calls) = counting_calls(self.find()).await;
        let mut found = found?;
        self.history.lock().cost_share = Some(self.resync_cost.add(calls));
        // The serial and the tags may come from separate calls. A resource that was replaced between the two looks like
        // ours without its owner tag, and putting that back would make somebody else's ours for good.
        if found.as_ref().is_some_and(|live| self.ownership.rests_on_serial(self.kind, live)) {
            found = self.find().await?;
        }
        if found.is_none() && !self.is_deleting() {
            lost_id::check_safe_to_create(self.kind, &self.ownership, &self.options, &ctx.object().metadata())?;
        }
        Ok(found)
    }

    /// The annotations that hold the ownership and the field record. `creating` is as for [`Ownership::annotations`].
    fn annotations(&self, record: &FieldRecord, creating: Option<Value>) -> BTreeMap<String, Option<String>> {
        let mut annotations = self.ownership.annotations(self.location(), creating);
        // A read-only object may own nothing, and then the loss of the record is what shows a replace.
        if !annotations.is_empty() || self.options.is_read_only {
            annotations.insert(record::ANNOTATION.into(), Some(record.to_annotation()));
        }
        annotations
    }

    fn record_of_new_resource(&self) -> FieldRecord {
        let mut record = FieldRecord::of_new_resource(self.kind, &self.stated, !self.options.ignored.is_empty());
        record.filled.clone_from(&self.record.filled);
        record
    }

    fn observation(&mut self, live: &mut Live) -> Observation {
        for field in self.kind.spec.iter().filter(|field| field.unreported) {
            set(&mut live.spec, &field.name, self.created_with[&field.name].clone());
        }
        self.plan(live);
        let mut differences = self.kind.differences(&self.target, &live.spec, self.options.is_read_only);
        if let Some(at) = self.kind.tags
            && !self.tag_change(live).is_empty()
        {
            differences.push(Difference::at(format!("spec.{}", at.field())));
        }
        let (readiness, phase) = match live.state.clone() {
            State::Available => (Readiness::Ready, Phase::Steady),
            State::Pending(why) => (Readiness::NotReady(why.clone()), Phase::Changing(why)),
            State::Busy(why) => (Readiness::CatchingUp(why.clone()), Phase::Changing(why)),
            State::Blocked(why) => (Readiness::NotReady(why), Phase::Steady),
            State::Deleting => (Readiness::NotReady("it is being deleted".into()), Phase::Deleting),
        };
        Observation { differences, readiness, phase, fields: self.status(live), ..Observation::default() }
    }

    fn status(&self, live: &Live) -> Map<String, Value> {
        let mut status = live.status.as_object().cloned().unwrap_or_default();
        let location = [
            ("arn", live.arn.json()),
            ("ownerAccountID", self.aws.account.json()),
            ("partition", self.aws.partition.json()),
            ("region", self.aws.region().into()),
        ];
        status.insert("ackResourceMetadata".into(), object(location));
        if self.kind.spec.iter().any(|field| field.remembered) {
            status.insert(CREATED_WITH.into(), self.created_with.clone());
        }
        status
    }

    /// What an update would change, with each tag on its own.
    pub(super) fn changed_paths(&self, observed: &Observation) -> Result<Vec<String>, Failure> {
        let mut paths: Vec<_> = observed.differences.iter().map(|difference| difference.field.clone()).collect();
        if let Some(at) = self.kind.tags {
            let change = self.tag_change(self.live()?);
            paths.retain(|path| path.strip_prefix("spec.") != Some(at.field()));
            paths.extend(
                change.set.keys().chain(&change.remove).map(|key| format!("spec.{}", record::tag_path(at, key))),
            );
        }
        Ok(paths)
    }

    fn live(&self) -> Result<&Live, Failure> {
        match &self.observed_state {
            ObservedState::Observed(live) => Ok(live),
            _ => Err(Failure::retryable("it has not been read")),
        }
    }

    /// After a create that also succeeds on an existing resource, reads whether this one is the object's own. An error
    /// is left to the read that follows.
    async fn verify_created(&mut self, id: &str) {
        if let Ok(Some(live)) = self.kind.resource.read(&self.request(Some(id))).await {
            if self.ownership.owner_of(self.kind, &live) == Owner::Us {
                self.ownership.confirm(id);
            }
            self.observed_state = ObservedState::JustCreated(live);
        }
    }
}

/// A default tag is stated by the flags, unless its value comes out empty.
fn default_tag_paths(kind: &Kind, default_tags: &Tags) -> Paths {
    let Some(at) = kind.tags else { return Paths::new() };
    default_tags.iter().filter(|(_, value)| !value.is_empty()).map(|(key, _)| record::tag_path(at, key)).collect()
}

impl External for ExternalResource {
    fn name(&self) -> String {
        let named = self.kind.spec.first().filter(|_| !matches!(self.kind.identity, Identity::Generated { .. }));
        let name = named.and_then(|field| self.spec.value[&field.name].as_str()).or(self.options.id.as_deref());
        format!("{} {}", self.kind.name, name.unwrap_or(self.object.name()))
    }

    async fn observe(&mut self, ctx: &ReconcileContext) -> Result<Option<Observation>, Failure> {
        let found = match std::mem::replace(&mut self.observed_state, ObservedState::Unread) {
            ObservedState::Deleted => None,
            ObservedState::JustCreated(live) => Some(live),
            ObservedState::Unread | ObservedState::Observed(_) => self.read_resource(ctx).await?,
        };
        let Some(mut live) = found else {
            self.history.lock().unstated.clear();
            return Ok(None);
        };
        if !self.check_ownership(ctx, &live).await? {
            return Ok(None);
        }
        let late_initialized = if self.options.fills_spec() { Some(self.fill_spec(&live)?) } else { None };
        if live.state != State::Available {
            ctx.retry();
        }
        let observation = Observation { late_initialized, ..self.observation(&mut live) };
        self.observed_state = ObservedState::Observed(live);
        Ok(Some(observation))
    }

    fn intent(&self) -> Intent {
        let annotations = match self.observed_state {
            ObservedState::Observed(_) => self.annotations(&self.record, None),
            _ => self.annotations(&self.record_of_new_resource(), Some(self.kind.naming(&self.spec.value))),
        };
        Intent { annotations, without_finalizer: self.options.is_read_only && !self.ownership.is_adopted }
    }

    async fn acquire(&mut self, ctx: &ReconcileContext) -> Result<(), Failure> {
        self.adoption_guard = None;
        let misspelt = self.options.ignored.unknown(self.kind);
        if !misspelt.is_empty() {
            let (annotation, paths) = (ignored::ANNOTATION, misspelt.join(", "));
            let message = format!("The annotation {annotation} names no field of a {} with: {paths}", self.kind.name);
            ctx.record(Event::warning("UnknownIgnoredField", message));
        }
        Ok(())
    }

    async fn create(&mut self, _: &ReconcileContext) -> Result<Created, Failure> {
        self.record = self.record_of_new_resource();
        self.spec_to_read = self.spec.value.clone();
        let create_has_settled = self.ownership.create_has_settled();
        self.ownership.begin_create();
        self.created_with = self.kind.remembered(&self.spec.value);
        self.options.id = None;
        let mut tags = self.wanted_tags();
        tags.insert(tags::OWNER.into(), self.ownership.token.clone());
        match self.kind.resource.create(&self.request(None), &tags).await {
            Ok(Creation::NewOrExisting(id)) if self.kind.tags.is_some() => self.verify_created(&id).await,
            Ok(Creation::New(id) | Creation::NewOrExisting(id)) => self.ownership.confirm(&id),
            // No read shows what is in the way, such as a policy of that name under another path.
            Err(error) if error.is(ALREADY_EXISTS) && create_has_settled => {
                return Err(Failure::terminal("AlreadyExists", error.message));
            }
            Err(error) if error.is(ALREADY_EXISTS) => return Err(self.failure(Error::in_doubt(error.message))),
            Err(error) => return Err(self.failure(error)),
        }
        Ok(Created { annotations: self.annotations(&self.record, None) })
    }

    async fn update(&mut self, _: &ReconcileContext, observed: &Observation) -> Result<(), Failure> {
        // Without the unknown part the rest may mean something else, as a rule does that has lost its filter.
        if let Some(path) = observed.differences.iter().find_map(|difference| self.unknown.get(&difference.field)) {
            let message = format!("this release does not know {path}, and will not send the rest without it");
            return Err(Failure::terminal("UnsupportedField", message));
        }
        let live = self.live()?;
        let is_creator = self.ownership.is_creator() || (self.ownership.has_tagged(live) && !self.ownership.is_adopted);
        let change = Change { live, differences: &observed.differences, tags: self.tag_change(live), is_creator };
        let request = Request { spec: &self.target, ..self.request(Some(&live.id)) };
        self.history.lock().last_update = Some((Instant::now(), observed.differences.clone()));
        self.kind.resource.update(&request, &change).await.map_err(|error| self.failure(error))
    }

    /// The resource matches, so what the spec has dropped is back at its default, and is for others to set again.
    async fn clean_up(&mut self, ctx: &ReconcileContext) -> Result<(), Failure> {
        if self.options.is_read_only || self.live()?.state != State::Available {
            return Ok(());
        }
        let last_update = self.history.lock().last_update.clone();
        // A match may be a stale read from before the field was ever set, unless the last update was its removal.
        let is_reset = |field: &str| match &last_update {
            Some((at, differences)) if at.elapsed() < SETTLES_WITHIN => {
                differences.iter().any(|difference| difference.field.strip_prefix("spec.") == Some(field))
            }
            _ => true,
        };
        self.record.forget_dropped(&self.stated, is_reset);
        self.record.creating = false;
        let stored = FieldRecord::read(&ctx.object().metadata().annotations);
        if stored.is_some_and(|stored| stored != self.record) {
            let annotations = json!({record::ANNOTATION: self.record.to_annotation()});
            ctx.patch_object(json!({"metadata": {"annotations": annotations}})).await?;
        }
        Ok(())
    }

    async fn delete(&mut self, ctx: &ReconcileContext) -> Result<(), Failure> {
        if let ObservedState::Observed(live) = &mut self.observed_state {
            self.record.hide_foreign_members(self.kind, &self.stated, &mut live.spec);
        }
        let live = self.live()?;
        let deletion = self.kind.resource.delete(&self.request(Some(&live.id)), live).await;
        match deletion.map_err(|error| self.failure(error))? {
            Deletion::Done => self.observed_state = ObservedState::Deleted,
            Deletion::UnderWay => ctx.retry(),
        }
        Ok(())
    }
}
