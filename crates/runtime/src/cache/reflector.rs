//! Keeps a store equal to the API server by listing and watching, for as long as anyone holds it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use plumb_client::{Api, ApiError, Cache, Key, ListParams, ManagedFields, Object, WatchEvent};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::composed;
use super::shared_list::SharedList;
use super::store::{Health, Store};
use crate::executor::preemptible;

/// Watches last between one and two of these, so that they do not all end together.
const WATCH_TIMEOUT: Duration = Duration::from_secs(300);
/// The server sends a bookmark each minute, so a watch that is quiet for longer is opened again.
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
const MIN_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF_IF_DISCONNECTED: Duration = Duration::from_secs(2);
const MAX_BACKOFF_IF_REFUSED: Duration = Duration::from_secs(15);
/// What was parsed of an object goes when it has not been used for between one and two of these.
const VIEW_LIFETIME: Duration = Duration::from_secs(60);

/// A store, and the task that feeds it.
pub(crate) struct Reflector {
    pub(crate) store: Arc<Store>,
    pub(crate) shared_list: SharedList,
    _sweeper: AbortOnDropHandle<()>,
    _task: AbortOnDropHandle<()>,
}

impl Reflector {
    /// The kind's one reflector, which is started if nobody holds it.
    pub(crate) fn of(api: &Api) -> Arc<Self> {
        api.cache_or_attach(|| {
            let store = Arc::new(Store::new());
            let list_watch = ListWatch { api: api.clone(), store: store.clone(), must_list: true, opened: None };
            Self {
                shared_list: SharedList::default(),
                _sweeper: AbortOnDropHandle::new(tokio::spawn(preemptible(sweep(store.clone())))),
                _task: AbortOnDropHandle::new(tokio::spawn(preemptible(list_watch.run()))),
                store,
            }
        })
    }
}

/// An old revision stays in the cache for good, and what was parsed of it would too.
async fn sweep(store: Arc<Store>) {
    loop {
        sleep(VIEW_LIFETIME).await;
        store.sweep();
    }
}

impl Cache for Reflector {
    fn observe(&self, object: Arc<Object>) -> Arc<Object> {
        self.store.observe(object)
    }

    fn observe_deletion(&self, object: &Object) {
        self.store.observe_deletion(object);
    }

    fn get(&self, key: &Key) -> Option<Arc<Object>> {
        self.store.get(key)
    }

    fn former_managed_fields(&self, key: &Key) -> Option<ManagedFields> {
        self.store.former_managed_fields(key)
    }

    fn is_live(&self) -> bool {
        self.store.is_live()
    }
}

struct ListWatch {
    api: Api,
    store: Arc<Store>,
    must_list: bool,
    /// When the last try's watch was opened, if it got that far.
    opened: Option<Instant>,
}

impl ListWatch {
    async fn run(mut self) {
        let mut retry = Duration::ZERO;
        loop {
            let ceiling = match self.list_and_watch().await {
                Ok(()) => MAX_BACKOFF_IF_DISCONNECTED,
                Err(error) => self.recover_from(&error),
            };
            // A watch that ends at once, even cleanly, must not be reopened in a tight loop.
            let lasted = self.opened.take().is_some_and(|opened| opened.elapsed() > MAX_BACKOFF_IF_DISCONNECTED);
            retry = if lasted { Duration::ZERO } else { (retry * 2).clamp(MIN_BACKOFF, ceiling) };
            sleep(retry.mul_f32(1.0 - fastrand::f32() / 4.0)).await;
        }
    }

    /// Returns the longest to wait before the next try.
    fn recover_from(&mut self, error: &ApiError) -> Duration {
        let health = match error {
            _ if error.has_code(StatusCode::GONE) => Health::Syncing,
            // One broken stream is no outage.
            ApiError::Unanswered(_) if self.api.is_remote() && !self.store.is_live() => Health::Unreachable,
            ApiError::Unanswered(_) | ApiError::Refused { code: 429, .. } => Health::Disconnected,
            // One bad answer from a server that restarts is no outage. A 504 may mean that our version is from its
            // future.
            ApiError::Refused { code: 502 | 503, .. } if self.store.is_live() => Health::Disconnected,
            _ => Health::Refused(error.to_string().into()),
        };
        if health != Health::Syncing && health != self.store.health() {
            tracing::warn!(kind = %self.api.r#type(), %error, "cannot watch; reading directly and polling meanwhile");
        }
        // After an outage, etcd may hold another history under the same versions, in which a watch finds nothing amiss.
        let is_outage = self.opened.is_none() && !error.has_code(StatusCode::TOO_MANY_REQUESTS);
        self.must_list |= is_outage || !matches!(health, Health::Disconnected | Health::Unreachable);
        let is_transient =
            !matches!(health, Health::Refused(_)) || matches!(error, ApiError::Refused { code: 404 | 500.., .. });
        self.store.set_health(health);
        if is_transient { MAX_BACKOFF_IF_DISCONNECTED } else { MAX_BACKOFF_IF_REFUSED }
    }

    async fn list_and_watch(&mut self) -> Result<(), ApiError> {
        let all = ListParams::default();
        if self.must_list || self.is_ahead_of_server().await? {
            self.must_list = true;
            self.store.before_list();
            let shrink = |object| self.store.compressed(self.strip_if_unused(object));
            let (objects, version) = self.api.snapshot_with(&all, shrink).await?;
            self.store.on_list(objects, version);
            self.must_list = false;
        }
        let lifetime = WATCH_TIMEOUT.mul_f32(1.0 + fastrand::f32());
        let mut watch = self.api.watch(&all, &self.store.watermark(), Some(lifetime)).await?;
        self.store.set_health(Health::Live);
        self.opened = Some(Instant::now());
        while let Ok(event) = timeout(IDLE_TIMEOUT, watch.next()).await {
            match event? {
                Some(WatchEvent::Changed(object)) => self.store.on_change(self.strip_if_unused(object)),
                Some(WatchEvent::Deleted(object)) => self.store.on_deletion(&object),
                Some(WatchEvent::Bookmark(version)) => self.store.on_bookmark(version),
                None => break,
            }
        }
        Ok(())
    }

    /// Whether etcd has gone back, in an outage that we have slept through. The server accepts a watch from a version
    /// that it has yet to reach, and tells it nothing until then.
    async fn is_ahead_of_server(&self) -> Result<bool, ApiError> {
        let watermark = self.store.watermark();
        let current = self.api.current_version(&ListParams { metadata_only: true, ..ListParams::default() }).await?;
        let is_ahead = watermark.is_after(&current);
        if is_ahead {
            self.store.set_health(Health::Syncing);
        }
        Ok(is_ahead)
    }

    /// A cluster is full of Secrets and ConfigMaps that are none of our business. Of those, only the labels are kept,
    /// and the content is fetched if a read ever asks. Children are kept whole, which spares a restart those requests.
    fn strip_if_unused(&self, object: Arc<Object>) -> Arc<Object> {
        let r#type = self.api.r#type();
        if r#type.api_version != "v1" || !matches!(r#type.kind.as_str(), "Secret" | "ConfigMap") {
            return object;
        }
        if self.store.is_wanted(&object) || composed::is_child(&object) {
            object
        } else {
            Arc::new(object.placeholder())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{FakeServer, eventually};

    /// A server whose thing `a` has been given a size since the backup, and a cache that knows that.
    async fn edited_since_backup() -> (FakeServer, Arc<Reflector>, impl FnOnce()) {
        let server = FakeServer::with(&["a"]).await;
        let reflector = Reflector::of(&server.api);
        eventually(|| reflector.store.is_live()).await;
        let restore = server.back_up();
        server.edit("a", json!({"spec": {"size": 2}})).await;
        assert!(has_size(&reflector));
        (server, reflector, restore)
    }

    fn has_size(reflector: &Reflector) -> bool {
        reflector.store.get(&Key::named("a")).unwrap().json().unwrap()["spec"]["size"] == 2
    }

    #[tokio::test]
    async fn a_restore_is_noticed_even_if_the_outage_was_not() {
        let (_server, reflector, restore) = edited_since_backup().await;
        restore();
        eventually(|| !has_size(&reflector)).await;
    }

    #[tokio::test]
    async fn a_restore_is_noticed_even_if_other_writes_have_used_the_lost_versions_again() {
        let (server, reflector, restore) = edited_since_backup().await;
        server.set_down(true);
        eventually(|| !reflector.store.is_live()).await;
        restore();
        for name in ["b", "c"] {
            server.edit(name, json!({})).await;
        }
        server.set_down(false);
        eventually(|| !has_size(&reflector) && reflector.store.get(&Key::named("b")).is_some()).await;
    }
}
