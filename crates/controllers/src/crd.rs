//! Reads the CRDs that other kinds define.

use std::sync::Arc;

use plumb_runtime::{Api, ApiError, Interest, Key, Object, Pass, Watch};

const CRD: Watch = Watch { role: "CustomResourceDefinition", interest: Interest::Everything };

/// The client that sees the content of CRDs.
pub(crate) async fn api(pass: &Pass) -> Result<Api, ApiError> {
    pass.cluster().api(pass.cluster().crd_changes().r#type()).await
}

/// The watch has only the headers of CRDs, so it wakes the pass and the server has the rest.
pub(crate) async fn live(pass: &Pass, key: &Key) -> Result<Option<Arc<Object>>, ApiError> {
    pass.get(pass.cluster().crd_changes(), key, CRD).await?;
    api(pass).await?.get(key).await
}
