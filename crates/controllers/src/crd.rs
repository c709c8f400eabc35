//! Reads the CRDs that other kinds define.

use std::sync::Arc;

use plumb_client::{Api, ApiError, Key, Object};
use plumb_runtime::{Predicate, ReconcileContext, WatchSpec};

/// The reason of a definition that is Stalled because no CRD can be made of it.
pub(crate) const INVALID_DEFINITION: &str = "InvalidDefinition";

const CRD: WatchSpec = WatchSpec { role: "CustomResourceDefinition", predicate: Predicate::Everything };

/// The client that sees the content of CRDs.
pub(crate) async fn api(ctx: &ReconcileContext) -> Result<Api, ApiError> {
    ctx.cluster().api(ctx.cluster().crd_changes().r#type()).await
}

/// Reads a CRD from the API server, since the cache has only its metadata. A change to it starts the next reconcile.
pub(crate) async fn live(ctx: &ReconcileContext, key: &Key) -> Result<Option<Arc<Object>>, ApiError> {
    ctx.get(ctx.cluster().crd_changes(), key, CRD).await?;
    api(ctx).await?.get(key).await
}
