//! What keeps a package from being healthy, and the words for it in a status.

use plumb_runtime::{ApiError, Object, ReconcileError, Unreadable};
use plumb_status::types::{READY, UP_TO_DATE};
use plumb_status::{Activity, Condition, Ending, Report, reasons};
use plumb_xpkg::ErrorKind;
use serde::Serialize;
use serde_json::json;

pub(crate) const HEALTHY: &str = "Healthy";
pub(crate) const INSTALLED: &str = "Installed";
pub(crate) const REVISION_HEALTHY: &str = "RevisionHealthy";
pub(crate) const RUNTIME_HEALTHY: &str = "RuntimeHealthy";
pub(crate) const INACTIVE: &str = "InactivePackageRevision";
pub(crate) const INVALID_PACKAGE: &str = "InvalidPackage";

/// Why work on a package has stopped short.
#[derive(Debug)]
pub(crate) enum Setback {
    /// Our own trouble with the API server, which says nothing about the package.
    Halted(ReconcileError),
    /// Something that was read has yet to change.
    Waiting(String),
    /// It may go better next time.
    Failed(String),
    /// A person has to act: a reason in one word, and a message.
    Stalled(&'static str, String),
}

impl Setback {
    /// The report that makes one condition of health False.
    pub(crate) fn report(self, r#type: &str) -> Result<Report, ReconcileError> {
        let (report, why) = match self {
            Self::Halted(error) => return Err(error),
            Self::Waiting(why) => (Report::waiting(&why), why),
            Self::Failed(why) => (Report::failed(&why), why),
            Self::Stalled(reason, why) => (Report::stalled(reason, &why), why),
        };
        Ok(report.with(unhealthy(r#type, &why)))
    }

    /// For a write to another object, whose refusal is the package's problem.
    pub(crate) fn of_write(what: impl std::fmt::Display, error: &ApiError) -> Self {
        match error {
            _ if error.is_conflict() => Self::Halted(ReconcileError::Stale),
            ApiError::Refused { code: 400..=428, .. } => Self::Failed(format!("cannot write {what}: {error}")),
            _ => Self::Halted(ReconcileError::Failed(format!("cannot write {what}: {error}"))),
        }
    }
}

impl From<ReconcileError> for Setback {
    fn from(error: ReconcileError) -> Self {
        Self::Halted(error)
    }
}

impl From<ApiError> for Setback {
    fn from(error: ApiError) -> Self {
        Self::Halted(error.into())
    }
}

impl From<Unreadable> for Setback {
    fn from(error: Unreadable) -> Self {
        Self::Halted(error.into())
    }
}

/// What is wrong with the content of a digest stays wrong.
impl From<plumb_xpkg::Error> for Setback {
    fn from(error: plumb_xpkg::Error) -> Self {
        match error.kind() {
            ErrorKind::Invalid | ErrorKind::TooLarge => Self::Stalled(INVALID_PACKAGE, error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }
}

pub(crate) fn healthy(r#type: &str) -> Condition {
    Condition::new(r#type, true, "HealthyPackageRevision")
}

pub(crate) fn unhealthy(r#type: &str, why: &str) -> Condition {
    Condition::new(r#type, false, "UnhealthyPackageRevision").because(why)
}

pub(crate) fn find<'a>(conditions: &'a [Condition], r#type: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.r#type == r#type)
}

pub(crate) fn holds(conditions: &[Condition], r#type: &str) -> bool {
    find(conditions, r#type).is_some_and(Condition::is_true)
}

/// An update is no outage: what was true of the last generation stays, under that generation.
pub(crate) fn catching_up(conditions: &[Condition], message: &str) -> Report {
    let report = match find(conditions, READY).is_some_and(Condition::is_false) || conditions.is_empty() {
        true => Report::waiting(message),
        false => Report::synced()
            .with(Condition::new(UP_TO_DATE, false, reasons::CATCHING_UP).because(message))
            .with_activity(Activity::progressing(message)),
    };
    Report { ending: Ending::Broken, ..report }
}

/// The status fields that a pass has found out. The others stay as they are.
#[derive(Default)]
pub(crate) struct Findings(serde_json::Map<String, serde_json::Value>);

impl Findings {
    pub(crate) fn note(&mut self, field: &str, value: impl Serialize) {
        self.0.insert(field.into(), json!(value));
    }

    /// An empty value is written only to blank out another.
    pub(crate) fn amend(mut self, mut report: Report, subject: &Object) -> Result<Report, ReconcileError> {
        let (subject, empty) = (subject.json()?, [json!(""), json!([]), json!(0)]);
        self.0.retain(|field, value| !empty.contains(value) || !subject["status"][field].is_null());
        report.amendments.extend(self.0);
        Ok(report)
    }
}
