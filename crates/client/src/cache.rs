//! The hook by which a cache hears of the responses to our own requests.

use std::any::Any;
use std::sync::Arc;

use crate::{Key, ManagedFields, Object};

/// A cache of the objects of one kind. Responses enter it at once, so it never lags our own writes as a watch would.
pub trait Cache: Any + Send + Sync {
    /// Takes in an object that the server has returned. Returns it, or the cache's own copy of that version.
    fn observe(&self, object: Arc<Object>) -> Arc<Object>;

    /// Takes in that we have deleted an object, and that it is gone.
    fn observe_deletion(&self, object: &Object);

    /// The cached version of an object.
    fn get(&self, key: &Key) -> Option<Arc<Object>>;

    /// What the `managedFields` of an object were, if they have been cleared while it was cached.
    fn former_managed_fields(&self, key: &Key) -> Option<ManagedFields>;

    /// Whether its watch is open, which shows that the kind is still defined as it was discovered.
    fn is_live(&self) -> bool;
}
