//! An object's resource in AWS, for the length of one pass.

use std::sync::Arc;

use plumb_managed::{Created, Difference, External, Failure, Intent, Observation, Phase};
use plumb_runtime::Pass;
use plumb_status::readiness::Readiness;
use plumb_status::types::READY;
use plumb_status::{Condition, reasons};
use serde_json::{Map, Value};

use super::adoption;
use super::claim::{Claim, Owner};
use super::directives::{ADOPTION_FIELDS, ADOPTION_POLICY, Adoption, Directives, invalid};
use super::references::Resolved;
use crate::aws::{Aws, Error};
use crate::model::shape::{Shape, object};
use crate::model::{Change, Creation, Deletion, Identity, Kind, Live, Purpose, Request, State};
use crate::patterns::set;
use crate::patterns::tags::{self, TagChange, Tags};

const CREATED_WITH: &str = "createdWith";
/// A create whose answer was lost is repeated, so what is in the way may be the first attempt's work.
const ALREADY_EXISTS: &[&str] = &["BucketAlreadyOwnedByYou", "EntityAlreadyExists", "ResourceInUseException"];

pub(super) struct Counterpart {
    kind: &'static Kind,
    aws: Aws,
    object: Arc<Value>,
    spec: Resolved,
    created_with: Value,
    default_tags: Tags,
    claim: Claim,
    directives: Directives,
    sight: Sight,
}

/// What is known of the resource.
enum Sight {
    Nothing,
    /// It was read right after its creation, which saves the next look.
    Fresh(Live),
    Observed(Live),
    /// It has been deleted, though reads may go on showing it.
    Gone,
}

impl Counterpart {
    pub(super) fn new(
        kind: &'static Kind,
        aws: Aws,
        spec: Resolved,
        default_tags: Tags,
        claim: Claim,
        directives: Directives,
        object: Arc<Value>,
    ) -> Self {
        let is_awaited = Condition::of(&object, READY).is_some_and(|ready| ready.reason == reasons::CREATING);
        let stored = object["status"].get(CREATED_WITH).filter(|_| claim.is_held() && !is_awaited);
        let created_with = stored.cloned().unwrap_or_else(|| kind.remembered(&spec.value));
        Self { kind, aws, object, spec, created_with, default_tags, claim, directives, sight: Sight::Nothing }
    }

    fn is_leaving(&self) -> bool {
        !self.object["metadata"]["deletionTimestamp"].is_null()
    }

    fn request<'a>(&'a self, id: Option<&'a str>) -> Request<'a> {
        let purpose = match self.directives.fills_spec() {
            _ if self.is_leaving() => Purpose::Delete,
            true => Purpose::Adopt,
            false => Purpose::Compare,
        };
        let Self { aws, kind, spec, created_with, claim, .. } = self;
        Request { aws, kind, spec: &spec.value, created_with, id, token: &claim.token, purpose }
    }

    fn failure(&self, error: Error) -> Failure {
        let error = self.kind.classify(error);
        Error { message: self.spec.redact(error.message), ..error }.into()
    }

    fn place(&self) -> (&str, &str) {
        (&self.aws.account, self.aws.region())
    }

    /// What an unanswered create made under a name that the spec no longer has.
    async fn find_attempted(&self) -> Result<Option<Live>, Failure> {
        let Some(spec) = self.claim.attempted_spec(&self.spec.value) else { return Ok(None) };
        let found = self.kind.resource.read(&Request { spec: &spec, ..self.request(None) }).await;
        let found = found.map_err(|error| self.failure(error))?;
        Ok(found.filter(|live| self.claim.judge(self.kind, live) != Owner::Another))
    }

    /// Looks under each known identifier. Before a create, it also looks for what the spec describes.
    async fn find(&self) -> Result<Option<Live>, Failure> {
        if let Some(live) = self.find_attempted().await? {
            return Ok(Some(live));
        }
        let mut ids: Vec<_> = match &self.directives.id {
            Some(id) => vec![Some(id.as_str())],
            None => self.claim.ids(self.kind).into_iter().map(Some).collect(),
        };
        let may_create = self.directives.may_create(&self.claim) && !self.is_leaving();
        let is_nameless = matches!(self.kind.identity, Identity::Generated { .. }) && self.kind.tags.is_some();
        if ids.is_empty() && is_nameless && self.directives.is_read_only && !self.claim.is_attempted() {
            return Err(invalid(ADOPTION_FIELDS, &format!("and {ADOPTION_POLICY} must say which resource to read")));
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

    /// Takes a resource as the object's own, or refuses to. Returns false if a leaving object has nothing to do with it.
    fn admit(&mut self, live: &Live) -> Result<bool, Failure> {
        match self.claim.judge(self.kind, live) {
            _ if self.directives.is_read_only => {}
            Owner::Us => self.claim.prove(&live.id),
            Owner::Unclear => return Err(Failure::retryable("its tags do not tell yet whether it is this object's")),
            Owner::Another if self.is_leaving() => return Ok(false),
            Owner::Another if self.directives.adoption == Some(Adoption::AdoptOrCreate) => {
                check_adoptable(self.kind, live)?;
                self.claim.adopt(&live.id);
            }
            Owner::Another => {
                let message = format!(
                    "it already exists, and this object did not create it; set the annotation {ADOPTION_POLICY} to adopt-or-create to manage it"
                );
                return Err(Failure::terminal("AlreadyExists", message));
            }
        }
        Ok(true)
    }

    /// From here on the pass goes by the filled spec. Returns the patch that saves it.
    fn fill_spec(&mut self, live: &Live) -> Result<Value, Failure> {
        check_adoptable(self.kind, live)?;
        let filled = adoption::spec_of(self.kind, live, &self.spec.value, &self.default_tags);
        let patch = adoption::patch(&self.spec.value, &filled);
        self.spec.value = filled;
        self.kind.prepare(&mut self.spec.value)?;
        self.created_with = self.kind.remembered(&self.spec.value);
        self.claim.adopt(&live.id);
        (self.directives.adoption, self.directives.id) = (None, None);
        Ok(patch)
    }

    fn wanted_tags(&self) -> Tags {
        let mut wanted = if self.directives.is_read_only { Tags::new() } else { self.default_tags.clone() };
        wanted.retain(|_, value| !value.is_empty());
        wanted.extend(self.kind.tags.iter().flat_map(|at| at.read(&self.spec.value)));
        wanted.remove(tags::OWNER);
        wanted
    }

    /// A read-only spec speaks only of what it states.
    fn tag_change(&self, live: &Live) -> TagChange {
        let Some((at, have)) = self.kind.tags.zip(live.tags.as_ref()) else { return TagChange::default() };
        let mut wanted = self.wanted_tags();
        if self.claim.is_maker() && !self.directives.is_read_only {
            wanted.insert(tags::OWNER.into(), self.claim.token.clone());
        }
        let mut change = TagChange::between(&wanted, have);
        if at.is_frozen(&live.spec) {
            // A default tag changes with every release, and is not worth a call that can only fail.
            let stated = at.read(&self.spec.value);
            change.set.retain(|key, _| stated.contains_key(key));
            change.remove.retain(|key| !self.default_tags.contains_key(key));
        }
        if self.directives.is_read_only { TagChange { remove: Vec::new(), ..change } } else { change }
    }

    fn observation(&self, live: &mut Live) -> Observation {
        for field in self.kind.spec.iter().filter(|field| field.unreported) {
            set(&mut live.spec, &field.name, self.created_with[&field.name].clone());
        }
        let mut differences = self.kind.differences(&self.spec.value, &live.spec, self.directives.is_read_only);
        let tags = self.kind.tags.filter(|_| !self.tag_change(live).is_empty());
        differences.extend(tags.map(|at| Difference::at(format!("spec.{}", at.field()))));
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
        let place = [
            ("arn", live.arn.json()),
            ("ownerAccountID", self.aws.account.json()),
            ("partition", self.aws.partition.json()),
            ("region", self.aws.region().into()),
        ];
        status.insert("ackResourceMetadata".into(), object(place));
        if self.kind.spec.iter().any(|field| field.remembered) {
            status.insert(CREATED_WITH.into(), self.created_with.clone());
        }
        status
    }

    fn live(&self) -> Result<&Live, Failure> {
        match &self.sight {
            Sight::Observed(live) => Ok(live),
            _ => Err(Failure::retryable("it has not been read")),
        }
    }

    /// Whatever fails here is met again by the look that follows.
    async fn verify(&mut self, id: &str) {
        if let Ok(Some(live)) = self.kind.resource.read(&self.request(Some(id))).await {
            if self.claim.judge(self.kind, &live) == Owner::Us {
                self.claim.prove(id);
            }
            self.sight = Sight::Fresh(live);
        }
    }
}

/// A spec filled from half an answer would have the other half removed.
fn check_adoptable(kind: &Kind, live: &Live) -> Result<(), Failure> {
    let why = match &live.state {
        State::Pending(why) => why,
        State::Blocked(why) if live.id.is_empty() => why,
        State::Deleting => "it is being deleted",
        _ if kind.tags.is_some() && live.tags.is_none() => "its tags cannot be read",
        _ => return Ok(()),
    };
    Err(Failure::retryable(format!("it cannot be adopted while {why}")))
}

impl External for Counterpart {
    fn name(&self) -> String {
        let named = self.kind.spec.first().filter(|_| !matches!(self.kind.identity, Identity::Generated { .. }));
        let name = named.and_then(|field| self.spec.value[&field.name].as_str()).or(self.directives.id.as_deref());
        format!("{} {}", self.kind.name, name.or(self.object["metadata"]["name"].as_str()).unwrap_or_default())
    }

    async fn observe(&mut self, pass: &Pass) -> Result<Option<Observation>, Failure> {
        let found = match std::mem::replace(&mut self.sight, Sight::Nothing) {
            Sight::Gone => None,
            Sight::Fresh(live) => Some(live),
            Sight::Nothing | Sight::Observed(_) => self.find().await?,
        };
        let Some(mut live) = found else { return Ok(None) };
        let late_initialized = self.directives.fills_spec().then(|| self.fill_spec(&live)).transpose()?;
        if !self.admit(&live)? {
            return Ok(None);
        }
        if live.state != State::Available {
            pass.retry();
        }
        let observation = Observation { late_initialized, ..self.observation(&mut live) };
        self.sight = Sight::Observed(live);
        Ok(Some(observation))
    }

    fn intent(&self) -> Intent {
        let creating = (!matches!(self.sight, Sight::Observed(_))).then(|| self.kind.naming(&self.spec.value));
        let annotations = self.claim.annotations(self.place(), creating);
        Intent { annotations, without_finalizer: self.directives.is_read_only && !self.claim.is_adopted }
    }

    async fn create(&mut self, _: &Pass) -> Result<Created, Failure> {
        let has_waited = self.claim.has_waited();
        self.claim.attempt();
        (self.created_with, self.directives.id) = (self.kind.remembered(&self.spec.value), None);
        let mut tags = self.wanted_tags();
        tags.insert(tags::OWNER.into(), self.claim.token.clone());
        match self.kind.resource.create(&self.request(None), &tags).await {
            Ok(Creation::NewOrExisting(id)) if self.kind.tags.is_some() => self.verify(&id).await,
            Ok(Creation::New(id) | Creation::NewOrExisting(id)) => self.claim.prove(&id),
            // No read shows what is in the way, such as a policy of that name under another path.
            Err(error) if error.is(ALREADY_EXISTS) && has_waited => {
                return Err(Failure::terminal("AlreadyExists", error.message));
            }
            Err(error) if error.is(ALREADY_EXISTS) => return Err(self.failure(Error::uncertain(error.message))),
            Err(error) => return Err(self.failure(error)),
        }
        Ok(Created { annotations: self.claim.annotations(self.place(), None) })
    }

    async fn update(&mut self, _: &Pass, observed: &Observation) -> Result<(), Failure> {
        let live = self.live()?;
        let change = Change { live, differences: &observed.differences, tags: self.tag_change(live) };
        self.kind.resource.update(&self.request(Some(&live.id)), &change).await.map_err(|error| self.failure(error))
    }

    async fn delete(&mut self, pass: &Pass) -> Result<(), Failure> {
        let live = self.live()?;
        match self
            .kind
            .resource
            .delete(&self.request(Some(&live.id)), live)
            .await
            .map_err(|error| self.failure(error))?
        {
            Deletion::Done => self.sight = Sight::Gone,
            Deletion::UnderWay => pass.retry(),
        }
        Ok(())
    }
}
