//! Tells a standby that its Lease has changed, so that it need not wait for its next look.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use plumb_client::{ApiError, Cluster, Key, ListParams, ResourceVersion, WatchEvent};

const LIFETIME: Duration = Duration::from_secs(300);
const RETRY: Duration = Duration::from_secs(2);

/// A watch on one Lease. The cache's watches span all namespaces, and so would hear every node's heartbeat.
pub(crate) struct Bell {
    rung: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

impl Bell {
    pub(crate) fn on(cluster: Cluster, lease: Key) -> Self {
        let rung = Arc::new(Notify::new());
        let ring = rung.clone();
        let task = tokio::spawn(async move {
            loop {
                if let Ok(Err(error)) = timeout(LIFETIME, follow(&cluster, &lease, &ring)).await {
                    tracing::debug!(%lease, %error, "cannot watch the lease; polling it");
                }
                sleep(RETRY).await;
            }
        });
        Self { rung, _task: AbortOnDropHandle::new(task) }
    }

    pub(crate) async fn rung(&self) {
        self.rung.notified().await;
    }
}

async fn follow(cluster: &Cluster, lease: &Key, ring: &Notify) -> Result<(), ApiError> {
    let params = ListParams {
        namespace: lease.namespace().map(str::to_owned),
        fields: format!("metadata.name={}", lease.name()),
        ..ListParams::default()
    };
    let mut watch = super::api(cluster).await?.watch(&params, &ResourceVersion::default(), None).await?;
    while let Some(event) = watch.next().await? {
        if !matches!(event, WatchEvent::Bookmark(_)) {
            ring.notify_one();
        }
    }
    Ok(())
}
