//! Keeps a store equal to the API server by listing and watching, for as long as anyone holds it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use http::StatusCode;
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::store::{Health, Store};
use crate::object::text_of;
use crate::{Api, ApiError, Object, Selector};

/// Watches last between one and two of these, so that they do not all end together.
const LIFETIME: Duration = Duration::from_secs(300);
/// The server sends a bookmark each minute, so a watch that is quiet for longer is opened again.
const SILENCE: Duration = Duration::from_secs(90);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY_IF_DISCONNECTED: Duration = Duration::from_secs(2);
const LAST_RETRY_IF_REFUSED: Duration = Duration::from_secs(15);

/// A store, and the task that feeds it.
pub(crate) struct Mirror {
    pub(crate) store: Arc<Store>,
    _task: AbortOnDropHandle<()>,
}

impl Mirror {
    pub(crate) fn start(api: Api) -> Self {
        let store = Arc::new(Store::new());
        let feed = Feed { api, store: store.clone(), must_list: true, opened: None };
        Self { store, _task: AbortOnDropHandle::new(tokio::spawn(feed.run())) }
    }
}

struct Feed {
    api: Api,
    store: Arc<Store>,
    must_list: bool,
    /// When the last try's watch was opened, if it got that far.
    opened: Option<Instant>,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Feed {
    async fn run(mut self) {
        let mut retry = Duration::ZERO;
        loop {
            let ceiling = match self.follow().await {
                Ok(()) => LAST_RETRY_IF_DISCONNECTED,
                Err(error) => self.recover_from(&error),
            };
            // A watch that ends at once, even cleanly, must not be reopened in a tight loop.
            let lasted = self.opened.take().is_some_and(|opened| opened.elapsed() > LAST_RETRY_IF_DISCONNECTED);
            retry = if lasted { Duration::ZERO } else { (retry * 2).clamp(FIRST_RETRY, ceiling) };
            sleep(retry.mul_f32(1.0 - fastrand::f32() / 4.0)).await;
        }
    }

    /// Returns the longest to wait before the next try.
    fn recover_from(&mut self, error: &ApiError) -> Duration {
        let health = match error {
            _ if error.has_code(StatusCode::GONE) => Health::Syncing,
            // One broken stream is no outage.
            ApiError::Unanswered(_) if self.api.is_remote() && !self.store.is_live() => Health::Lost,
            ApiError::Unanswered(_) | ApiError::Refused { code: 429, .. } => Health::Disconnected,
            // Nor is one bad answer from a server that restarts. A 504 may mean that our version is from its future.
            ApiError::Refused { code: 502 | 503, .. } if self.store.is_live() => Health::Disconnected,
            _ => Health::Refused(error.to_string().into()),
        };
        if health != Health::Syncing && health != self.store.health() {
            tracing::warn!(kind = %self.api.r#type(), %error, "cannot watch; reading directly and polling meanwhile");
        }
        self.must_list |= !matches!(health, Health::Disconnected | Health::Lost);
        let may_pass =
            !matches!(health, Health::Refused(_)) || matches!(error, ApiError::Refused { code: 404 | 500.., .. });
        self.store.set_health(health);
        if may_pass { LAST_RETRY_IF_DISCONNECTED } else { LAST_RETRY_IF_REFUSED }
    }

    async fn follow(&mut self) -> Result<(), ApiError> {
        if self.must_list {
            let keep = |object| self.store.packed(self.thinned(object));
            let (objects, version) = self.api.snapshot(&Selector::default(), keep).await?;
            self.store.on_list(objects, version);
            self.must_list = false;
        }
        let mut stream = self.api.watch(&self.store.watermark(), LIFETIME.mul_f32(1.0 + fastrand::f32())).await?;
        self.store.set_health(Health::Live);
        self.opened = Some(Instant::now());
        let mut pending = BytesMut::new();
        while let Ok(Some(frame)) = timeout(SILENCE, stream.body.frame()).await {
            let Ok(data) = frame.map_err(|error| ApiError::unanswered(&error))?.into_data() else { continue };
            pending.extend_from_slice(&data);
            let Some(newline) = memchr::memrchr(b'\n', &data) else { continue };
            let complete = pending.split_to(pending.len() - (data.len() - newline - 1));
            text_of(&complete).lines().filter(|line| !line.is_empty()).try_for_each(|line| self.take(line))?;
        }
        Ok(())
    }

    /// A cluster is full of Secrets and ConfigMaps that are none of our business. Of those, only the labels are kept,
    /// and the content is fetched if a read ever asks. Children are kept whole, which spares a restart those requests.
    fn thinned(&self, object: Arc<Object>) -> Arc<Object> {
        let r#type = self.api.r#type();
        if r#type.api_version != "v1" || !matches!(r#type.kind.as_str(), "Secret" | "ConfigMap") {
            return object;
        }
        if self.store.is_wanted(&object) || object.is_composed() { object } else { Arc::new(object.placeholder()) }
    }

    fn take(&self, line: &str) -> Result<(), ApiError> {
        let event: WatchEvent<'_> = serde_json::from_str(line)?;
        if event.r#type == "ERROR" {
            return Err(ApiError::from_body(500, event.object.get().as_bytes()));
        }
        let object = self.api.read_str(event.object.get())?;
        match event.r#type {
            "BOOKMARK" => self.store.on_bookmark(object.version().clone()),
            "DELETED" => self.store.on_deletion(&object),
            _ => self.store.on_change(self.thinned(object)),
        }
        Ok(())
    }
}
