//! Tells a standby that its Lease has changed, so that it need not wait for its next look.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{ApiError, Cluster, Key, segment};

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
    let (namespace, name) = (segment(lease.namespace().unwrap_or_default())?, segment(lease.name())?);
    let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases");
    let path = format!("{leases}?watch=true&fieldSelector=metadata.name%3D{name}");
    let mut events = cluster.watch_path(path, "application/json").await?;
    while events.next().await?.is_some() {
        ring.notify_one();
    }
    Ok(())
}
