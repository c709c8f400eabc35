//! A kind's watch, for readers that are not passes.

use std::sync::Arc;

use super::{Mirror, Target};
use crate::{Api, ApiError, Object, Selector};

/// Keeps the objects of one kind in memory for as long as it is held.
pub struct Watched {
    api: Api,
    mirror: Arc<Mirror>,
}

impl Watched {
    /// Starts the kind's watch, or joins it.
    pub fn new(api: Api) -> Self {
        Self { mirror: api.mirror(), api }
    }

    /// The objects as last heard of, which is none before the first list has come.
    pub fn remembered(&self) -> Vec<Arc<Object>> {
        self.mirror.store.find(&Target::all())
    }

    /// The objects that the server has now.
    pub async fn current(&self) -> Result<Vec<Arc<Object>>, ApiError> {
        self.api.list(&Selector::default()).await
    }
}
