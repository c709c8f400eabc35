//! What one object's reconciles read, and whether it still holds.
//!
//! A waker only says "look again". Whether a reconcile is due is decided by comparing what it last saw with what the
//! cache has now. So no change is lost, a burst costs one reconcile, and a write that the reconcile has read back costs
//! none.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use plumb_client::{Api, ApiError, Key, Object, Selector, digest};
use tokio::sync::Notify;

use super::store::Health;
use super::{Listener, Query, Subscription, Subscriptions};

/// Which changes to an object matter to its reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Predicate {
    /// Only that it comes, goes or is replaced.
    Existence,
    /// Its spec and metadata, but not its status.
    SpecOrMetadata,
    /// Any change.
    Everything,
}

impl Predicate {
    /// A digest that is equal for two versions of an object which differ in nothing that matters.
    pub(crate) fn fingerprint(self, object: &Object) -> u64 {
        match self {
            Self::Existence => digest(object.uid()),
            Self::SpecOrMetadata => object.spec_and_metadata_digest(),
            Self::Everything => digest((object.uid(), object.version())),
        }
    }
}

/// Why a controller reads something.
#[derive(Clone, Copy, Debug)]
pub struct WatchSpec {
    /// The `type` label of the watch metrics.
    pub role: &'static str,
    /// Which changes start a reconcile.
    pub predicate: Predicate,
}

/// The reads of one object's reconciles.
pub(crate) struct ReadTracker {
    /// Notified whenever one of them may have changed.
    pub(crate) waker: Arc<Notify>,
    subscriptions: Arc<Subscriptions>,
    dependencies: Mutex<HashMap<Read, Dependency>>,
}

/// The ID of the client that was asked, for what, and which changes matter.
type Read = (usize, Query, Predicate);

struct Dependency {
    /// The fingerprint of the answer that counts, unless it could not come from the cache.
    seen: Option<u64>,
    /// The answer that counts, while later reads must not take its place: the reconcile may already have acted on it.
    pinned: Option<Answer>,
    read_in_this_reconcile: bool,
    subscription: Arc<Subscription>,
    _listener: Listener,
}

type Answer = Vec<Arc<Object>>;

impl ReadTracker {
    pub(crate) fn new(subscriptions: Arc<Subscriptions>) -> Self {
        Self { waker: Arc::default(), subscriptions, dependencies: Mutex::default() }
    }

    /// Answers from the cache if it is live, and else from the server. A failed read is a dependency too.
    pub(crate) async fn read(&self, api: &Api, query: Query, watch: WatchSpec) -> Result<Answer, ApiError> {
        let subscription = self.subscriptions.subscribe(api, watch.role);
        let store = subscription.store();
        store.synced().await;
        let live = store.is_live();
        let found =
            if live { with_content(api, &query, store.find(&query)).await } else { from_server(api, &query).await };
        // A failure to fetch content is retried by whoever asked, and must not look like a change.
        let seen = match &found {
            _ if !live => None,
            Ok(found) => Some(fingerprint(found, watch.predicate)),
            Err(_) => Some(fingerprint(&store.find(&query), watch.predicate)),
        };
        self.record((api.id(), query, watch.predicate), subscription, seen, found.as_ref().ok());
        found
    }

    /// Why the server refuses the kind's watch, if it does. It depends on that alone, by reading a name that no object
    /// has.
    pub(crate) async fn refusal(&self, api: &Api, watch: WatchSpec) -> Option<String> {
        let subscription = self.subscriptions.subscribe(api, watch.role);
        subscription.store().synced().await;
        let health = subscription.store().health();
        let refusal = match &health {
            Health::Refused(why) => Some(why.to_string()),
            _ => None,
        };
        let seen = (refusal.is_none() && health != Health::Unreachable).then(|| fingerprint(&[], watch.predicate));
        self.record((api.id(), Query::One(Key::named("")), watch.predicate), subscription, seen, None);
        refusal
    }

    fn record(&self, read: Read, subscription: Arc<Subscription>, seen: Option<u64>, answer: Option<&Answer>) {
        let mut dependencies = self.dependencies.lock();
        let dependency = dependencies.entry(read).or_insert_with_key(|(_, query, _)| {
            let _listener = subscription.store().listen(query.clone(), self.waker.clone());
            Dependency { seen, pinned: None, read_in_this_reconcile: true, subscription, _listener }
        });
        dependency.read_in_this_reconcile = true;
        if dependency.pinned.is_none() {
            dependency.seen = seen;
            dependency.pinned = answer.cloned();
        }
    }

    /// The answer that an earlier read of this reconcile got, if that still counts.
    pub(crate) fn pinned(&self, api: &Api, query: Query, watch: WatchSpec) -> Option<Answer> {
        self.dependencies.lock().get(&(api.id(), query, watch.predicate))?.pinned.clone()
    }

    /// For each answer that is pinned, a request that tells whether the server would give the same.
    pub(crate) fn confirmations(&self) -> Vec<impl Future<Output = Result<bool, ApiError>> + use<>> {
        let mut requests = Vec::new();
        for ((_, query, predicate), dependency) in self.dependencies.lock().iter() {
            let api = dependency.subscription.api.clone();
            // CRDs are read only to be woken by them.
            let Some(answer) = dependency.pinned.as_ref().filter(|_| !api.is_metadata_only()) else { continue };
            let query = query.clone();
            let predicate = *predicate;
            let seen = fingerprint(answer, predicate);
            requests.push(async move { Ok(fingerprint(&from_server(&api, &query).await?, predicate) == seen) });
        }
        requests
    }

    /// Lets the next read of one object count.
    pub(crate) fn unpin(&self, api: &Api, key: &Key) {
        let mut dependencies = self.dependencies.lock();
        for predicate in [Predicate::Existence, Predicate::SpecOrMetadata, Predicate::Everything] {
            if let Some(dependency) = dependencies.get_mut(&(api.id(), Query::One(key.clone()), predicate)) {
                dependency.pinned = None;
            }
        }
    }

    /// Lets the next read of everything count.
    pub(crate) fn unpin_all(&self) {
        for dependency in self.dependencies.lock().values_mut() {
            dependency.pinned = None;
        }
    }

    pub(crate) fn forget(&self, api: &Api, query: Query, watch: WatchSpec) {
        self.dependencies.lock().remove(&(api.id(), query, watch.predicate));
    }

    /// Lets go of whatever the reconcile that has ended did not read.
    pub(crate) fn end_reconcile(&self) {
        self.unpin_all();
        self.dependencies.lock().retain(|_, dependency| std::mem::take(&mut dependency.read_in_this_reconcile));
    }

    /// Whether some read would now give another answer.
    pub(crate) fn have_changed(&self) -> bool {
        self.dependencies.lock().iter().any(|(read, dependency)| dependency.has_changed(read))
    }

    /// Whether a read of the reconcile under way would now give another answer, leaving out reads of a status.
    pub(crate) fn specs_have_changed(&self) -> bool {
        self.dependencies.lock().iter().any(|(read @ (_, _, predicate), dependency)| {
            *predicate != Predicate::Everything && dependency.read_in_this_reconcile && dependency.has_changed(read)
        })
    }

    pub(crate) fn has_changed(&self, api: &Api, query: Query, watch: WatchSpec) -> bool {
        let read = (api.id(), query, watch.predicate);
        self.dependencies.lock().get(&read).is_some_and(|dependency| dependency.has_changed(&read))
    }

    /// Whether some read has no watch behind it, and must be polled.
    pub(crate) fn are_unwatched(&self) -> bool {
        self.dependencies.lock().values().any(|dependency| dependency.seen.is_none())
    }
}

impl Dependency {
    fn has_changed(&self, (_, query, predicate): &Read) -> bool {
        let store = self.subscription.store();
        match store.health() {
            Health::Live => self.seen != Some(fingerprint(&store.find(query), *predicate)),
            Health::Unreachable | Health::Refused(_) => self.seen.is_some(),
            Health::Syncing | Health::Disconnected => false,
        }
    }
}

/// Replaces the objects that the cache knows only by their labels.
async fn with_content(api: &Api, query: &Query, found: Answer) -> Result<Answer, ApiError> {
    if found.iter().all(|object| !object.is_placeholder()) { Ok(found) } else { from_server(api, query).await }
}

async fn from_server(api: &Api, query: &Query) -> Result<Answer, ApiError> {
    match query {
        Query::One(key) => api.get(key).await.map(Vec::from_iter),
        Query::Matching(selector) => api.list(selector).await,
        Query::WithField(_) => {
            let mut objects = api.list(&Selector::default()).await?;
            objects.retain(|object| query.matches(object));
            Ok(objects)
        }
    }
}

fn fingerprint(found: &[Arc<Object>], predicate: Predicate) -> u64 {
    found.iter().fold(0, |so_far, object| digest((so_far, predicate.fingerprint(object))))
}
