//! Writing objects that others may add to, such as Secrets and Services.

use std::sync::Arc;

use plumb_client::{Api, Key, Object};
use plumb_object::ObjectExt;
use serde_json::{Value, json};

use crate::error::PackageError;

/// Merges a patch into the live object, or creates the object from the patch if there is none.
pub(crate) async fn create_or_merge(
    api: &Api,
    key: &Key,
    live: Option<&Object>,
    mut patch: Value,
) -> Result<Arc<Object>, PackageError> {
    let written = if let Some(live) = live {
        api.merge(live, patch).await
    } else {
        patch["apiVersion"] = json!(api.r#type().api_version);
        patch["kind"] = json!(api.r#type().kind);
        patch.set_metadata("namespace", key.namespace());
        patch.set_metadata("name", key.name());
        api.create(&patch).await
    };
    written.map_err(|error| PackageError::from_write(format!("{} {key}", api.r#type().kind), &error))
}
