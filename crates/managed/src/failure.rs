//! Why a step of the lifecycle could not be done.

use plumb_client::{ApiError, Unreadable};
use plumb_runtime::ReconcileError;
use plumb_status::Report;

/// Why a step could not be done. The message goes into conditions and events, so it must hold no Secret value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// What went wrong. Equal causes give equal messages.
    pub message: String,
    /// Whether a retry can help.
    pub class: ErrorClass,
    /// Where it went wrong. The lifecycle fills this in, unless the provider knows better.
    pub stage: Option<Stage>,
}

/// Whether a failure is retried, and what the failed call may have done.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// A retry may succeed, and nothing was created.
    Retryable,
    /// A retry may succeed, but the call may have taken effect, or part of it.
    InDoubt,
    /// No retry can succeed until a person acts. The object is Stalled, with this reason.
    Terminal(String),
    /// The object has changed, so there is nothing to report, and a new reconcile follows.
    Stale,
}

/// A step of the lifecycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Reading what the object permits.
    Policy,
    /// Parsing and validating the spec.
    Initialize,
    /// Reading or holding what the spec refers to.
    References,
    /// Getting credentials and a client.
    Connect,
    /// Observing the resource.
    Observe,
    /// Patching the object itself.
    Save,
    /// Creating the resource.
    Create,
    /// Updating the resource.
    Update,
    /// Deleting the resource.
    Delete,
    /// Writing the connection Secret.
    Publish,
}

impl Stage {
    /// The reason of the warning event, as Crossplane's providers spell it.
    pub(crate) fn event_reason(self) -> &'static str {
        match self {
            Self::Policy => "CannotUseInvalidManagementPolicy",
            Self::Initialize => "CannotInitializeManagedResource",
            Self::References => "CannotResolveResourceReferences",
            Self::Connect => "CannotConnectToProvider",
            Self::Observe => "CannotObserveExternalResource",
            Self::Save => "CannotUpdateManagedResource",
            Self::Create => "CannotCreateExternalResource",
            Self::Update => "CannotUpdateExternalResource",
            Self::Delete => "CannotDeleteExternalResource",
            Self::Publish => "CannotPublishConnectionDetails",
        }
    }
}

impl Failure {
    /// A failure that is retried with backoff.
    pub fn retryable(message: impl Into<String>) -> Self {
        Self { message: message.into(), class: ErrorClass::Retryable, stage: None }
    }

    /// A call that may have taken effect.
    pub fn in_doubt(message: impl Into<String>) -> Self {
        Self { class: ErrorClass::InDoubt, ..Self::retryable(message) }
    }

    /// A failure that no retry would cure. The reason is one word.
    pub fn terminal(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { class: ErrorClass::Terminal(reason.into()), ..Self::retryable(message) }
    }

    /// Says where it went wrong, unless that is known already.
    #[must_use]
    pub fn at(self, stage: Stage) -> Self {
        Self { stage: self.stage.or(Some(stage)), ..self }
    }

    /// Says what was being tried.
    #[must_use]
    pub fn while_trying_to(self, action: impl std::fmt::Display) -> Self {
        Self { message: format!("cannot {action}: {}", self.message), ..self }
    }

    /// The report of a reconcile that ends with it, which says nothing of `Ready` yet.
    pub fn report(&self) -> Report {
        match &self.class {
            ErrorClass::Terminal(reason) => Report::stalled(reason, &self.message),
            _ => Report::failed(&self.message),
        }
    }

    /// Whether only a person can help.
    pub fn is_terminal(&self) -> bool {
        matches!(self.class, ErrorClass::Terminal(_))
    }
}

impl From<ReconcileError> for Failure {
    fn from(error: ReconcileError) -> Self {
        match error {
            ReconcileError::Stale => Self { class: ErrorClass::Stale, ..Self::retryable(error.to_string()) },
            ReconcileError::Failed(message) => Self::retryable(message),
        }
    }
}

impl From<Failure> for ReconcileError {
    fn from(failure: Failure) -> Self {
        if failure.class == ErrorClass::Stale { Self::Stale } else { Self::Failed(failure.message) }
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::Unanswered(_) => Self::in_doubt(error.to_string()),
            _ => Self::retryable(error.to_string()),
        }
    }
}

impl From<Unreadable> for Failure {
    fn from(error: Unreadable) -> Self {
        Self::retryable(error.to_string())
    }
}
