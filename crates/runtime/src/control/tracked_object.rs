//! Which version of its object a reconcile has evaluated.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use plumb_client::Object;
use serde_json::Value;

use super::shared::Shared;
use crate::{Predicate, ReconcileError};

/// The object that a worker reconciles. A reconcile's own writes move it on, so that they do not look like changes.
pub(super) struct TrackedObject {
    shared: Arc<Shared>,
    /// The version that was evaluated, or what our own guarded writes have made of it.
    current: Mutex<Arc<Object>>,
    /// Whether `current` has taken in another writer's status, which the reconcile has not evaluated.
    has_unevaluated_status: AtomicBool,
}

impl TrackedObject {
    pub(super) fn new(shared: Arc<Shared>, object: Arc<Object>) -> Self {
        Self { shared, current: Mutex::new(object), has_unevaluated_status: AtomicBool::new(false) }
    }

    pub(super) fn current(&self) -> Arc<Object> {
        self.current.lock().clone()
    }

    /// Takes in the result of a write of our own, which had the current version as its precondition.
    pub(super) fn set_written(&self, written: Arc<Object>) {
        *self.current.lock() = written;
    }

    /// The newest version in the cache, unless the object has gone.
    pub(super) fn latest(&self) -> Option<Arc<Object>> {
        let current = self.current();
        self.shared.store().get(current.key()).filter(|latest| latest.uid() == current.uid())
    }

    /// Moves to the newest version, for a new reconcile.
    pub(super) fn advance(&self) -> Option<Arc<Object>> {
        let latest = self.latest()?;
        self.has_unevaluated_status.store(false, Ordering::Relaxed);
        *self.current.lock() = latest.clone();
        Some(latest)
    }

    /// Whether the object has changed since it was evaluated, as far as the cache knows.
    pub(super) fn has_changed(&self, predicate: Predicate) -> bool {
        if predicate == Predicate::Everything && self.has_unevaluated_status.load(Ordering::Relaxed) {
            return true;
        }
        self.latest().is_none_or(|latest| predicate.fingerprint(&latest) != predicate.fingerprint(&self.current()))
    }

    /// Merges a patch into the current version.
    pub(super) async fn patch(&self, patch: Value) -> Result<Arc<Object>, ReconcileError> {
        match self.shared.api.merge(&self.current(), patch).await {
            Ok(patched) => {
                self.set_written(patched.clone());
                Ok(patched)
            }
            Err(error) if error.is_conflict() || error.is_not_found() => {
                // The answer enters the cache, so the next reconcile does not depend on the watch to see it.
                self.shared.api.get(self.current().key()).await?;
                Err(ReconcileError::Stale)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The version that the server has, unless more than its status has changed since it was evaluated.
    pub(super) async fn confirm(&self) -> Result<Arc<Object>, ReconcileError> {
        let evaluated = self.current();
        match self.shared.api.get(evaluated.key()).await? {
            Some(live) if live.spec_and_metadata_digest() == evaluated.spec_and_metadata_digest() => Ok(live),
            _ => Err(ReconcileError::Stale),
        }
    }

    /// Moves past another writer's status after a conflict. A report still holds if nothing else has changed.
    pub(super) async fn refresh_status(&self) -> Result<(), ReconcileError> {
        let live = self.confirm().await?;
        *self.current.lock() = live;
        self.has_unevaluated_status.store(true, Ordering::Relaxed);
        Ok(())
    }
}
