//! What one object's passes read, and whether it still holds.
//!
//! A bell only says "look again". Whether a pass is due is decided by comparing what it last saw with what the cache
//! has now. So no change is lost, a burst costs one pass, and a write that the pass has read back costs none.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::store::Health;
use super::{Listener, Subscription, Subscriptions, Target};
use crate::object::digest;
use crate::{Api, ApiError, Object};

/// How long a read waits for a list before it asks the server itself.
const SYNC_PATIENCE: Duration = Duration::from_secs(10);

/// Which changes to an object matter to its reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Interest {
    /// Only that it comes, goes or is replaced.
    Existence,
    /// Its spec and metadata, but not its status.
    Intent,
    /// Any change.
    Everything,
}

/// Why a controller reads something.
#[derive(Clone, Copy, Debug)]
pub struct Watch {
    /// The `type` label of the watch metrics.
    pub role: &'static str,
    /// Which changes start a pass.
    pub interest: Interest,
}

pub(crate) struct Reads {
    pub(crate) bell: Arc<Notify>,
    subscriptions: Arc<Subscriptions>,
    dependencies: Mutex<HashMap<(usize, Target, Interest), Dependency>>,
}

struct Dependency {
    /// The fingerprint of the last answer, unless it could not come from the cache.
    seen: Option<u64>,
    read_in_this_pass: bool,
    subscription: Arc<Subscription>,
    _listener: Listener,
}

impl Reads {
    pub(crate) fn new(subscriptions: Arc<Subscriptions>) -> Self {
        Self { bell: Arc::default(), subscriptions, dependencies: Mutex::default() }
    }

    /// Answers from the cache if it is live, and else from the server. A failed read is a dependency too.
    pub(crate) async fn read(&self, api: &Api, target: Target, watch: Watch) -> Result<Vec<Arc<Object>>, ApiError> {
        let subscription = self.subscriptions.to(api, watch.role);
        let store = subscription.store().clone();
        if store.health() == Health::Syncing {
            drop(tokio::time::timeout(SYNC_PATIENCE, store.synced()).await);
        }
        let cached = store.is_live().then(|| store.find(&target));
        let seen = cached.as_deref().map(|found| fingerprint(found, watch.interest));
        self.record((api.id(), target.clone(), watch.interest), subscription, seen);
        match (cached, &target) {
            (Some(found), _) => Ok(found),
            (None, Target::One(key)) => Ok(api.get(key).await?.into_iter().collect()),
            (None, Target::Matching(selector)) => api.list(selector).await,
        }
    }

    fn record(&self, read: (usize, Target, Interest), subscription: Arc<Subscription>, seen: Option<u64>) {
        let mut dependencies = self.dependencies.lock();
        let dependency = dependencies.entry(read).or_insert_with_key(|(_, target, _)| {
            let _listener = subscription.store().listen(target.clone(), self.bell.clone());
            Dependency { seen, read_in_this_pass: true, subscription, _listener }
        });
        (dependency.seen, dependency.read_in_this_pass) = (seen, true);
    }

    pub(crate) fn forget(&self, api: &Api, target: Target, watch: Watch) {
        self.dependencies.lock().remove(&(api.id(), target, watch.interest));
    }

    /// Lets go of whatever the pass that has ended did not read.
    pub(crate) fn end_pass(&self) {
        self.dependencies.lock().retain(|_, dependency| std::mem::take(&mut dependency.read_in_this_pass));
    }

    /// Whether some read would now give another answer.
    pub(crate) fn have_changed(&self) -> bool {
        self.dependencies.lock().iter().any(|((_, target, interest), dependency)| {
            let store = dependency.subscription.store();
            match store.health() {
                Health::Live => dependency.seen != Some(fingerprint(&store.find(target), *interest)),
                Health::Refused => dependency.seen.is_some(),
                Health::Syncing | Health::Disconnected => false,
            }
        })
    }

    /// Whether some read has no watch behind it, and must be polled.
    pub(crate) fn are_unwatched(&self) -> bool {
        self.dependencies.lock().values().any(|dependency| dependency.seen.is_none())
    }
}

fn fingerprint(found: &[Arc<Object>], interest: Interest) -> u64 {
    found.iter().fold(0, |so_far, object| digest((so_far, object.fingerprint(interest))))
}
