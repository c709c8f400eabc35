//! What keeps a package from being healthy.

use plumb_client::{ApiError, Key, Unreadable};
use plumb_runtime::ReconcileError;
use plumb_status::Report;
use plumb_xpkg::ErrorKind;

use crate::status::unhealthy;

pub(crate) const INVALID_PACKAGE: &str = "InvalidPackage";

/// Why the reconcile of a package or a revision has stopped early.
#[derive(Debug)]
pub(crate) enum PackageError {
    /// Our own trouble with the API server, which says nothing about the package.
    Reconcile(ReconcileError),
    /// It can go on once something that it watches has changed.
    Waiting(String),
    /// A failure that is retried.
    Failed(String),
    /// A person has to act: a reason in one word, and a message.
    Stalled(&'static str, String),
}

impl PackageError {
    /// The report in which the health condition of this type is False.
    pub(crate) fn into_report(self, r#type: &str) -> Result<Report, ReconcileError> {
        let (report, why) = match self {
            Self::Reconcile(error) => return Err(error),
            Self::Waiting(why) => (Report::waiting(&why), why),
            Self::Failed(why) => (Report::failed(&why), why),
            Self::Stalled(reason, why) => (Report::stalled(reason, &why), why),
        };
        Ok(report.with(unhealthy(r#type, &why)))
    }

    /// The error for an object of the package that the API server did not take.
    pub(crate) fn refused_object(kind: &str, key: &Key, error: &ApiError) -> Self {
        if error.is_invalid() {
            Self::invalid_object(kind, key, error)
        } else {
            Self::from_write(format!("{kind} {key}"), error)
        }
    }

    /// The error for an object of the package that can never be written as it is.
    pub(crate) fn invalid_object(kind: &str, key: &Key, error: &impl std::fmt::Display) -> Self {
        Self::Stalled(INVALID_PACKAGE, format!("its {kind} {key} is refused: {error}"))
    }

    /// The error for a failed write to another object. A refusal counts against the package's health.
    pub(crate) fn from_write(what: impl std::fmt::Display, error: &ApiError) -> Self {
        match error {
            _ if error.is_conflict() => Self::Reconcile(ReconcileError::Stale),
            ApiError::Refused { code: 400..=428, .. } => Self::Failed(format!("cannot write {what}: {error}")),
            _ => Self::Reconcile(ReconcileError::Failed(format!("cannot write {what}: {error}"))),
        }
    }
}

impl From<ReconcileError> for PackageError {
    fn from(error: ReconcileError) -> Self {
        Self::Reconcile(error)
    }
}

impl From<ApiError> for PackageError {
    fn from(error: ApiError) -> Self {
        Self::Reconcile(error.into())
    }
}

impl From<Unreadable> for PackageError {
    fn from(error: Unreadable) -> Self {
        Self::Reconcile(error.into())
    }
}

/// The content of a digest never changes, so an invalid package is not retried.
impl From<plumb_xpkg::Error> for PackageError {
    fn from(error: plumb_xpkg::Error) -> Self {
        match error.kind() {
            ErrorKind::Invalid | ErrorKind::TooLarge => Self::Stalled(INVALID_PACKAGE, error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}
