//! Writes Kubernetes events in the background, so that no reconcile waits for one.

use std::sync::Arc;

use plumb_client::{Api, ApiError, Cluster, Object};
use plumb_object::TypeRef;
use plumb_status::Event;
use serde_json::{Value, json};
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::task::TaskTracker;

use crate::Metrics;

/// Beyond this many unwritten events, new ones are only logged.
const MAX_BACKLOG: usize = 10_000;
/// Events take little of the API server while reconciles need it.
const MAX_IN_FLIGHT: usize = 2;
/// Leaves room for the suffix within the limit on names.
const MAX_NAME_PREFIX: usize = 230;

#[derive(Clone)]
pub(crate) struct Recorder(Arc<Inner>);

struct Inner {
    cluster: Cluster,
    /// This kind is not watched, so asking the cluster each time would repeat its discovery.
    api: OnceCell<Api>,
    cluster_scoped: bool,
    metrics: Arc<Metrics>,
    backlog: TaskTracker,
    in_flight: Semaphore,
}

impl Recorder {
    pub(crate) fn start(cluster: Cluster, cluster_scoped: bool, metrics: Arc<Metrics>) -> Self {
        let backlog = TaskTracker::new();
        let in_flight = Semaphore::new(MAX_IN_FLIGHT);
        Self(Arc::new(Inner { cluster, api: OnceCell::new(), cluster_scoped, metrics, backlog, in_flight }))
    }

    /// Queues an event for writing. It also logs it, which makes the log a record of changes rather than of reconciles.
    pub(crate) fn record(&self, controller: &str, r#type: &TypeRef, object: &Object, event: Event) {
        if event.warning {
            tracing::warn!(reason = event.reason, detail = event.message, "event");
        } else {
            tracing::debug!(reason = event.reason, detail = event.message, "event");
        }
        if object.key().namespace().is_none() && !self.0.cluster_scoped {
            return;
        }
        if self.0.backlog.len() >= MAX_BACKLOG {
            return self.0.metrics.event_lost();
        }
        let inner = self.0.clone();
        let body = body(controller, r#type, object, &event).to_string();
        self.0.backlog.spawn(async move {
            let _permit = inner.in_flight.acquire().await;
            if let Err(error) = Box::pin(inner.write(&body)).await {
                tracing::debug!(%error, "cannot write an event");
                inner.metrics.event_lost();
            }
        });
    }

    pub(crate) async fn flush(&self) {
        self.0.backlog.close();
        self.0.backlog.wait().await;
    }
}

impl Inner {
    async fn write(&self, body: &str) -> Result<(), ApiError> {
        let discover = || async { self.cluster.api(&TypeRef::new("v1", "Event")).await };
        let events = self.api.get_or_try_init(discover).await?;
        events.create(&serde_json::from_str(body)?).await.map(drop)
    }
}

fn body(controller: &str, r#type: &TypeRef, object: &Object, event: &Event) -> Value {
    let key = object.key();
    let now = jiff::Timestamp::now();
    let prefix = key.name()[..key.name().floor_char_boundary(MAX_NAME_PREFIX)].trim_end_matches(['.', '-']);
    let name = format!("{prefix}.{:x}", now.as_nanosecond());
    let time = format!("{now:.0}");
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "namespace": key.namespace().unwrap_or("default")},
        "involvedObject": {
            "apiVersion": r#type.api_version,
            "kind": r#type.kind,
            "name": key.name(),
            "namespace": key.namespace(),
            "uid": object.uid(),
        },
        "type": if event.warning { "Warning" } else { "Normal" },
        "reason": event.reason,
        "message": event.message,
        "source": {"component": controller},
        "count": 1,
        "firstTimestamp": time,
        "lastTimestamp": time,
    })
}
