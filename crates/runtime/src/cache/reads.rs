//! What one object's passes read, and whether it still holds.
//!
//! A bell only says "look again". Whether a pass is due is decided by comparing what it last saw with what the cache
//! has now. So no change is lost, a burst costs one pass, and a write that the pass has read back costs none.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use plumb_client::{Api, ApiError, Key, Object, digest};
use tokio::sync::Notify;

use super::store::Health;
use super::{Listener, Subscription, Subscriptions, Target};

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
    /// Which changes start a pass.
    pub predicate: Predicate,
}

pub(crate) struct Reads {
    pub(crate) bell: Arc<Notify>,
    subscriptions: Arc<Subscriptions>,
    dependencies: Mutex<HashMap<Read, Dependency>>,
}

/// The client that was asked, for what, and which changes matter.
type Read = (usize, Target, Predicate);

struct Dependency {
    /// The fingerprint of the answer that counts, unless it could not come from the cache.
    seen: Option<u64>,
    /// That answer, while later reads must not take its place: the pass may already have acted on it.
    standing: Option<Answer>,
    read_in_this_pass: bool,
    subscription: Arc<Subscription>,
    _listener: Listener,
}

type Answer = Vec<Arc<Object>>;

impl Reads {
    pub(crate) fn new(subscriptions: Arc<Subscriptions>) -> Self {
        Self { bell: Arc::default(), subscriptions, dependencies: Mutex::default() }
    }

    /// Answers from the cache if it is live, and else from the server. A failed read is a dependency too.
    pub(crate) async fn read(&self, api: &Api, target: Target, watch: WatchSpec) -> Result<Answer, ApiError> {
        let subscription = self.subscriptions.to(api, watch.role);
        let store = subscription.store();
        store.synced().await;
        let live = store.is_live();
        let found =
            if live { with_content(api, &target, store.find(&target)).await } else { from_server(api, &target).await };
        // A failure to fetch content is retried by whoever asked, and must not look like a change.
        let seen = live.then(|| fingerprint(&found.clone().unwrap_or_else(|_| store.find(&target)), watch.predicate));
        self.record((api.id(), target, watch.predicate), subscription, seen, found.as_ref().ok());
        found
    }

    /// Depends on the state of a watch alone, by reading a name that no object has.
    pub(crate) async fn refusal(&self, api: &Api, watch: WatchSpec) -> Option<String> {
        let subscription = self.subscriptions.to(api, watch.role);
        subscription.store().synced().await;
        let health = subscription.store().health();
        let refusal = match &health {
            Health::Refused(why) => Some(why.to_string()),
            _ => None,
        };
        let seen = (refusal.is_none() && health != Health::Lost).then(|| fingerprint(&[], watch.predicate));
        self.record((api.id(), Target::One(Key::named("")), watch.predicate), subscription, seen, None);
        refusal
    }

    fn record(&self, read: Read, subscription: Arc<Subscription>, seen: Option<u64>, answer: Option<&Answer>) {
        let mut dependencies = self.dependencies.lock();
        let dependency = dependencies.entry(read).or_insert_with_key(|(_, target, _)| {
            let _listener = subscription.store().listen(target.clone(), self.bell.clone());
            Dependency { seen, standing: None, read_in_this_pass: true, subscription, _listener }
        });
        dependency.read_in_this_pass = true;
        if dependency.standing.is_none() {
            (dependency.seen, dependency.standing) = (seen, answer.cloned());
        }
    }

    pub(crate) fn standing(&self, api: &Api, target: Target, watch: WatchSpec) -> Option<Answer> {
        self.dependencies.lock().get(&(api.id(), target, watch.predicate))?.standing.clone()
    }

    /// For each answer that the pass stands on, a request that tells whether the server would give the same.
    pub(crate) fn confirmations(&self) -> Vec<impl Future<Output = Result<bool, ApiError>> + use<>> {
        let mut requests = Vec::new();
        for ((_, target, predicate), dependency) in self.dependencies.lock().iter() {
            let api = dependency.subscription.api.clone();
            // CRDs are read only to be woken by them.
            let Some(answer) = dependency.standing.as_ref().filter(|_| !api.is_metadata_only()) else { continue };
            let (target, predicate, seen) = (target.clone(), *predicate, fingerprint(answer, *predicate));
            requests.push(async move { Ok(fingerprint(&from_server(&api, &target).await?, predicate) == seen) });
        }
        requests
    }

    /// Lets the next read of one object count.
    pub(crate) fn reopen(&self, api: &Api, key: &Key) {
        let mut dependencies = self.dependencies.lock();
        for predicate in [Predicate::Existence, Predicate::SpecOrMetadata, Predicate::Everything] {
            if let Some(dependency) = dependencies.get_mut(&(api.id(), Target::One(key.clone()), predicate)) {
                dependency.standing = None;
            }
        }
    }

    /// Lets the next read of everything count.
    pub(crate) fn reopen_all(&self) {
        self.dependencies.lock().values_mut().for_each(|dependency| dependency.standing = None);
    }

    pub(crate) fn forget(&self, api: &Api, target: Target, watch: WatchSpec) {
        self.dependencies.lock().remove(&(api.id(), target, watch.predicate));
    }

    /// Lets go of whatever the pass that has ended did not read.
    pub(crate) fn end_pass(&self) {
        self.reopen_all();
        self.dependencies.lock().retain(|_, dependency| std::mem::take(&mut dependency.read_in_this_pass));
    }

    /// Whether some read would now give another answer.
    pub(crate) fn have_changed(&self) -> bool {
        self.dependencies.lock().iter().any(|(read, dependency)| dependency.has_changed(read))
    }

    /// The same for what the pass under way has read, leaving out whatever changes with a status.
    pub(crate) fn intents_have_changed(&self) -> bool {
        self.dependencies.lock().iter().any(|(read @ (_, _, predicate), dependency)| {
            *predicate != Predicate::Everything && dependency.read_in_this_pass && dependency.has_changed(read)
        })
    }

    pub(crate) fn has_changed(&self, api: &Api, target: Target, watch: WatchSpec) -> bool {
        let read = (api.id(), target, watch.predicate);
        self.dependencies.lock().get(&read).is_some_and(|dependency| dependency.has_changed(&read))
    }

    /// Whether some read has no watch behind it, and must be polled.
    pub(crate) fn are_unwatched(&self) -> bool {
        self.dependencies.lock().values().any(|dependency| dependency.seen.is_none())
    }
}

impl Dependency {
    fn has_changed(&self, (_, target, predicate): &Read) -> bool {
        let store = self.subscription.store();
        match store.health() {
            Health::Live => self.seen != Some(fingerprint(&store.find(target), *predicate)),
            Health::Lost | Health::Refused(_) => self.seen.is_some(),
            Health::Syncing | Health::Disconnected => false,
        }
    }
}

/// Replaces the objects that the cache knows only by their labels.
async fn with_content(api: &Api, target: &Target, found: Answer) -> Result<Answer, ApiError> {
    if found.iter().all(|object| !object.is_placeholder()) { Ok(found) } else { from_server(api, target).await }
}

async fn from_server(api: &Api, target: &Target) -> Result<Answer, ApiError> {
    match target {
        Target::One(key) => api.get(key).await.map(Vec::from_iter),
        Target::Matching(selector) => api.list(selector).await,
    }
}

fn fingerprint(found: &[Arc<Object>], predicate: Predicate) -> u64 {
    found.iter().fold(0, |so_far, object| digest((so_far, predicate.fingerprint(object))))
}
