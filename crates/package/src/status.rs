//! The conditions and other status fields of packages and their revisions.

use plumb_api::package::Revision;
use plumb_client::Object;
use plumb_runtime::ReconcileError;
use plumb_status::types::{READY, UP_TO_DATE};
use plumb_status::{Activity, Completion, Condition, Report, reasons};

use serde::Serialize;
use serde_json::json;

pub(crate) const HEALTHY: &str = "Healthy";
pub(crate) const INSTALLED: &str = "Installed";
pub(crate) const REVISION_HEALTHY: &str = "RevisionHealthy";
pub(crate) const RUNTIME_HEALTHY: &str = "RuntimeHealthy";
pub(crate) const RUNTIME_ACTIVE: &str = "RuntimeActive";
pub(crate) const AWAITING_ACTIVATION: &str = "AwaitingActivation";
pub(crate) const INACTIVE: &str = "InactivePackageRevision";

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

/// A condition of a revision, unless it is about an earlier spec.
pub(crate) fn current_condition<'a>(revision: &'a Revision, r#type: &str) -> Option<&'a Condition> {
    let condition = find(&revision.status.conditions, r#type)?;
    condition.observed_generation.is_none_or(|at| at == revision.metadata.generation).then_some(condition)
}

/// Whether a revision was found healthy at its present generation.
pub(crate) fn has_passed_checks(revision: &Revision) -> bool {
    current_condition(revision, REVISION_HEALTHY).is_some_and(Condition::is_true)
}

/// The report on work that is under way. An update is no outage: what was true of the last generation stays,
/// under that generation.
pub(crate) fn catching_up(conditions: &[Condition], message: &str) -> Report {
    let is_unready = find(conditions, READY).is_some_and(Condition::is_false) || conditions.is_empty();
    let report = if is_unready {
        Report::waiting(message)
    } else {
        Report::synced()
            .with(Condition::new(UP_TO_DATE, false, reasons::CATCHING_UP).because(message))
            .with_activity(Activity::progressing(message))
    };
    Report { completion: Completion::Failed, ..report }
}

/// The status fields that a reconcile has found out. The others stay as they are.
#[derive(Default)]
pub(crate) struct StatusFields(serde_json::Map<String, serde_json::Value>);

impl StatusFields {
    pub(crate) fn set(&mut self, field: &str, value: impl Serialize) {
        self.0.insert(field.into(), json!(value));
    }

    /// Adds the fields to a report. An empty value is written only to blank out another.
    pub(crate) fn add_to(mut self, mut report: Report, object: &Object) -> Result<Report, ReconcileError> {
        let stored = object.json()?;
        let empty = [json!(""), json!([]), json!(0)];
        self.0.retain(|field, value| !empty.contains(value) || !stored["status"][field].is_null());
        report.amendments.extend(self.0);
        Ok(report)
    }
}
