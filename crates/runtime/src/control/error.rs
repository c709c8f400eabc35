//! Why a reconcile ends early.

use plumb_client::{ApiError, Unreadable};

/// Why a reconcile ended without a report of its own.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ReconcileError {
    /// The object has changed or gone, so a verdict would be about the past. A new reconcile follows.
    #[error("the object has changed")]
    Stale,
    /// The reconcile could not do its work. The message goes into `Synced`, and the reconcile is retried.
    #[error("{0}")]
    Failed(String),
}

impl ReconcileError {
    /// Says what was being tried.
    #[must_use]
    pub fn while_trying_to(self, action: impl std::fmt::Display) -> Self {
        match self {
            Self::Failed(message) => Self::Failed(format!("cannot {action}: {message}")),
            Self::Stale => self,
        }
    }
}

impl From<ApiError> for ReconcileError {
    fn from(error: ApiError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<Unreadable> for ReconcileError {
    fn from(error: Unreadable) -> Self {
        Self::Failed(error.to_string())
    }
}
