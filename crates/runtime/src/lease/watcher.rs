//! Tells a standby that its Lease has changed, so that it need not wait for its next poll.

use std::sync::Arc;
use std::time::Duration;

use plumb_client::{ApiError, Cluster, Key, ListParams, ResourceVersion, WatchEvent};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

const LIFETIME: Duration = Duration::from_secs(300);
const RETRY: Duration = Duration::from_secs(2);

/// A watch on one Lease. The cache's watches span all namespaces, and so would hear every node's heartbeat.
pub(crate) struct LeaseWatcher {
    changed: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

impl LeaseWatcher {
    pub(crate) fn start(cluster: Cluster, lease: Key) -> Self {
        let changed = Arc::new(Notify::new());
        let notify = changed.clone();
        let task = tokio::spawn(async move {
            loop {
                if let Ok(Err(error)) = timeout(LIFETIME, watch_lease(&cluster, &lease, &notify)).await {
                    tracing::debug!(%lease, %error, "cannot watch the lease; polling it");
                }
                sleep(RETRY).await;
            }
        });
        Self { changed, _task: AbortOnDropHandle::new(task) }
    }

    pub(crate) async fn changed(&self) {
        self.changed.notified().await;
    }
}

async fn watch_lease(cluster: &Cluster, lease: &Key, notify: &Notify) -> Result<(), ApiError> {
    let params = ListParams {
        namespace: lease.namespace().map(str::to_owned),
        fields: format!("metadata.name={}", lease.name()),
        ..ListParams::default()
    };
    let mut watch = super::api(cluster).await?.watch(&params, &ResourceVersion::default(), None).await?;
    while let Some(event) = watch.next().await? {
        if !matches!(event, WatchEvent::Bookmark(_)) {
            notify.notify_one();
        }
    }
    Ok(())
}
