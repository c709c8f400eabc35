//! What the engine needs from the world: a cluster, objects in memory, or a cluster that is only asked for dry runs.

mod object;
mod trace;

use std::fmt::Display;
use std::time::Duration;

use jiff::Timestamp;
use plumb_api::composition::{CompositionRevision, PipelineStep};
use plumb_function::Document;
use plumb_function::protocol::{Request, Response};
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use plumb_status::fight::Fight;
use plumb_status::{Event, Report};
use serde_json::{Map, Value};

pub use self::object::{Snapshot, StoredObject};
pub use self::trace::{Judgement, Trace};
use crate::selection::Labels;
use crate::{Cascade, KindFacts};

/// The half of a backend that changes nothing. It is all that choosing a revision and running a pipeline take.
///
/// The methods with a body matter only to a backend that has a cache, a work queue or something to show.
pub trait Reader: Sync {
    /// One version of one object.
    type Object: StoredObject;

    /// What discovery says of a kind. It fails if that very version is not served.
    fn kind(&self, r#type: &TypeRef) -> impl Future<Output = Result<KindFacts>> + Send;

    /// An object, in another version if the one asked for is not served.
    fn get(&self, reference: &ObjectRef, from: Get) -> impl Future<Output = Result<Option<Self::Object>>> + Send;

    /// The objects that match, ordered by namespace and name.
    fn list(&self, query: Query<'_>, from: List) -> impl Future<Output = Result<Vec<Self::Object>>> + Send;

    /// The OpenAPI schema of a kind, if it is known.
    fn schema(&self, r#type: &TypeRef) -> impl Future<Output = Result<Option<Document>>> + Send;

    /// Calls the function of a pipeline step.
    fn call(
        &self,
        step: &PipelineStep,
        request: &Request,
        cache: ResponseCache,
    ) -> impl Future<Output = Result<Response>> + Send;

    /// Whether a kind is known to have no namespaces, in whichever version it is served.
    fn is_cluster_scoped(&self, r#type: &TypeRef) -> impl Future<Output = bool> + Send {
        async { self.kind(r#type).await.is_ok_and(|facts| facts.namespaced == Some(false)) }
    }

    /// An object as functions should see it: with the Secret values that an Object keeps out of its status.
    fn reveal(&self, object: Document) -> impl Future<Output = Result<Document>> + Send {
        async { Ok(object) }
    }

    /// Hears what the engine has decided.
    fn trace(&self, _trace: Trace<'_>) {}
}

/// The world of one reconcile of one composite or claim, which is called *the object* here.
pub trait Backend: Reader {
    /// How many steps of a teardown one reconcile takes before it reports.
    const TEARDOWN_STEPS: usize = 8;

    /// The object, with whatever this reconcile has patched.
    fn object(&self) -> Self::Object;

    /// Merges a patch into the object. If that has changed in the meantime, the error is [`Error::Stale`].
    fn patch_object(&self, patch: Value) -> impl Future<Output = Result<()>> + Send;

    /// The object's whole status as it would be after a report. Whoever started the reconcile writes the last report.
    fn status_after(&self, report: &Report) -> Result<Value>;

    /// Whether a server-side apply of `manifest` would change `live`.
    fn would_change(
        &self,
        manager: &str,
        manifest: &Value,
        live: &Self::Object,
    ) -> impl Future<Output = Result<bool>> + Send;

    /// The fight, if another writer keeps undoing what `manager` applies to an object, as of the last comparison or apply.
    fn fight(&self, _manager: &str, _live: &Self::Object) -> Option<Fight> {
        None
    }

    /// Makes a server-side apply. If the precondition fails, the error is [`Error::Stale`].
    fn apply(
        &self,
        manager: &str,
        manifest: &Value,
        precondition: Precondition<'_, Self::Object>,
    ) -> impl Future<Output = Result<Self::Object>> + Send;

    /// Merges a patch into this version of another object. If that has changed or gone, it returns nothing, and
    /// another reconcile follows.
    fn patch(&self, live: &Self::Object, patch: Value) -> impl Future<Output = Result<Option<Self::Object>>> + Send;

    /// Deletes this object, and never a later one of its name.
    fn delete(&self, live: &Self::Object, cascade: Cascade) -> impl Future<Output = Result<()>> + Send;

    /// Records an event on the object, or else on `other`.
    fn record(&self, event: Event, other: Option<&Self::Object>);

    /// Declares that what is read from now on is decided on afresh, and counts in place of earlier reads.
    fn begin_run(&self);

    /// Called before each run of a revision's pipeline. Returns whether its functions may look at `managedFields`,
    /// which double the cost of parsing an object.
    fn prepare(&self, revision: &CompositionRevision) -> impl Future<Output = Result<Detail>> + Send;

    /// Asks the API server whether something holds that the engine is about to act on.
    fn confirm(&self, assumption: Assumption) -> impl Future<Output = Result<()>> + Send;

    /// Awaits writes to children, which an admission webhook can hold up for long.
    fn await_writes<T: Send>(&self, writes: impl Future<Output = T> + Send) -> impl Future<Output = T> + Send {
        writes
    }

    /// The time.
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    /// Hears what bears on when the next reconcile is due.
    fn hint(&self, _hint: Hint) {}
}

/// Why a reconcile ended without a report.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// It was working on a view that is out of date, so a verdict would be about the past. A new reconcile follows.
    #[error("the object has changed")]
    Stale,
    /// It could not do its work. The message goes into `Synced`.
    #[error("{0}")]
    Failed(String),
}

/// The result of anything that involves a backend.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Says what was being tried.
    #[must_use]
    pub fn while_trying_to(self, action: impl Display) -> Self {
        match self {
            Self::Failed(message) => Self::Failed(format!("cannot {action}: {message}")),
            Self::Stale => self,
        }
    }
}

/// What something is read as. On a cluster, that decides which changes to it start the next reconcile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Watch {
    /// A composed resource.
    Child,
    /// A connection Secret, or a step's credentials.
    Secret,
    /// Something that a function requires.
    Required,
    /// A composite's claim, as the target of events.
    Claim,
    /// A claim's composite.
    Composite,
    /// A Composition, of which only the existence matters. An edit reaches composites as a revision.
    CompositionName,
    /// A Composition whose spec and labels matter.
    Composition,
    /// A CompositionRevision.
    Revision,
}

/// Where one object is read from. A backend without a cache can treat all alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Get {
    /// The cache.
    Cache(Watch),
    /// The cache, but absence is confirmed with the API server.
    CacheOrServer(Watch),
    /// The answer that this run first got, so that two steps of one decision agree.
    AsSeen(Watch),
    /// The API server. An object that can never be read, for lack of rights or of a valid name, counts as absent.
    ServerIfReadable(Watch),
    /// The API server. A change to the object starts no reconcile.
    Server,
}

/// Where a list is read from. A backend without a cache can treat the first three alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum List {
    /// The cache.
    Cache(Watch),
    /// The cache, for a choice that sticks: a change to the list starts no reconcile.
    CacheOnce(Watch),
    /// The API server. A change to the list starts no reconcile.
    Server,
    /// The cache's index of composed resources without an owner reference. A backend may return others too.
    Unowned,
}

/// Some objects of one kind.
#[derive(Clone, Copy, Debug)]
pub struct Query<'a> {
    /// Their kind.
    pub r#type: &'a TypeRef,
    /// The only namespace to look in. It is ignored for a cluster-scoped kind.
    pub namespace: Option<&'a str>,
    /// The labels that they must all have.
    pub labels: &'a Labels,
}

impl Query<'_> {
    /// Whether an object of the right kind is in the namespace and has the labels.
    pub fn matches(&self, object: &Value) -> bool {
        let namespace = self.namespace.filter(|namespace| !namespace.is_empty());
        (namespace.is_none() || object.namespace() == namespace)
            && self.labels.iter().all(|(name, value)| object.label(name) == Some(value))
    }
}

/// Whether a call may be answered with an earlier response to the same request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResponseCache {
    /// It may, within that response's TTL.
    Use,
    /// The function must run.
    Bypass,
}

/// How much of an object functions are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    /// Its `managedFields` may be left out.
    Content,
    /// All of it.
    WithManagedFields,
}

/// What must be so for an apply to take effect.
#[derive(Debug)]
pub enum Precondition<'a, O> {
    /// Nothing.
    None,
    /// The object does not exist.
    Absent,
    /// This is the object's present version.
    Version(&'a O),
}

impl<'a, O> Precondition<'a, O> {
    /// The object is as it was read: this version, or absent.
    pub fn unchanged(live: Option<&'a O>) -> Self {
        live.map_or(Self::Absent, Self::Version)
    }
}

/// What a cache cannot vouch for. If one of the first two no longer holds, the error is [`Error::Stale`].
#[derive(Clone, Debug)]
pub enum Assumption {
    /// The object's spec and metadata are those that were evaluated.
    ObjectIsCurrent,
    /// Everything that this run has read still holds.
    ReadsAreCurrent,
    /// The object's schema accepts these status fields.
    StatusIsValid(Map<String, Value>),
}

/// What the engine knows about the next reconcile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// Several children are about to change, so the next reconcile may wait briefly for them all.
    ExpectBurst,
    /// The claim's composite is about to answer, so this report may wait briefly for the next.
    ExpectAnswer,
    /// A wait ends after this long, and nothing that was read will change then.
    Deadline(Duration),
    /// The runs have not settled. Another reconcile is due, after a growing delay.
    Unsettled {
        /// False if a function gives different output for equal input, so that none ever will.
        is_deterministic: bool,
    },
}
