//! A kind's watch, for readers that are not reconciles.

use std::sync::Arc;

use plumb_client::{Api, ApiError, Object};

use super::{Query, Reflector};

/// Keeps the objects of one kind in memory for as long as it is held.
pub struct Watched {
    api: Api,
    reflector: Arc<Reflector>,
}

impl Watched {
    /// Starts the kind's watch, or joins it.
    pub fn new(api: Api) -> Self {
        Self { reflector: Reflector::of(&api), api }
    }

    /// The objects as last heard of, which is none before the first list has come.
    pub fn remembered(&self) -> Vec<Arc<Object>> {
        self.reflector.store.find(&Query::all())
    }

    /// The objects that the server has now. All who ask at about the same time share one list.
    pub async fn current(&self) -> Result<Vec<Arc<Object>>, ApiError> {
        self.reflector.shared_list.next(&self.api).await
    }
}
