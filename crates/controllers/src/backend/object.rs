//! An object from the runtime's cache, as the engine reads it.

use std::sync::Arc;

use plumb_client::{Api, Object};
use plumb_engine::backend::{Result, StoredObject};
use plumb_function::Document;
use plumb_object::Metadata;
use serde::de::DeserializeOwned;

use super::to_engine;

/// One version of an object, with the client that it was read through.
#[derive(Clone)]
pub(crate) struct ClusterObject {
    pub(super) api: Api,
    pub(super) object: Arc<Object>,
}

impl StoredObject for ClusterObject {
    fn name(&self) -> &str {
        self.object.key().name()
    }

    fn uid(&self) -> &str {
        self.object.uid()
    }

    fn is_deleting(&self) -> bool {
        self.object.is_deleting()
    }

    fn is_same_version(&self, other: &Self) -> bool {
        self.object.resource_version() == other.object.resource_version()
    }

    fn metadata(&self) -> Arc<Metadata> {
        self.object.metadata()
    }

    fn json(&self) -> Result<Document> {
        Ok(self.object.json().map_err(to_engine)?.into())
    }

    fn content(&self) -> Result<Document> {
        Ok(self.object.content().map_err(to_engine)?.into())
    }

    fn json_to_limit(&self) -> Result<Document> {
        Ok(self.object.json_to_limit().map_err(to_engine)?.into())
    }

    fn view<T: DeserializeOwned + Send + Sync + 'static>(&self) -> Result<Arc<T>> {
        self.object.view().map_err(to_engine)
    }
}
