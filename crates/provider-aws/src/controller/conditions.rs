//! ACK's conditions, derived from a report. No I/O.

use std::collections::BTreeSet;

use plumb_managed::{ErrorClass, Failure};
use plumb_status::types::{READY, SYNCED, UP_TO_DATE};
use plumb_status::{Condition, ConditionStatus, Report, reasons};
use serde_json::Value;

pub(crate) const TERMINAL: &str = "ACK.Terminal";
pub(crate) const RECOVERABLE: &str = "ACK.Recoverable";
pub(crate) const REFERENCES_RESOLVED: &str = "ACK.ReferencesResolved";
pub(crate) const ADVISORY: &str = "ACK.Advisory";
pub(crate) const ROLE_SELECTED: &str = "ACK.IAMRoleSelected";
pub(crate) const ADOPTED: &str = "ACK.Adopted";
const LATE_INITIALIZED: &str = "ACK.LateInitialized";

/// How many fields a message names before it only counts them.
const MAX_NAMED: usize = 20;

/// What a condition that has been set says once there is no more occasion for it. `ACK.LateInitialized` is only ever
/// inherited, as no spec is initialised here.
const IDLE_CONDITIONS: [(&str, bool, &str); 5] = [
    (REFERENCES_RESOLVED, true, "NoReferences"),
    (ADVISORY, false, "NoAdvice"),
    (ROLE_SELECTED, false, "NotSelected"),
    (ADOPTED, false, "NotAdopted"),
    (LATE_INITIALIZED, true, "NotNeeded"),
];

/// Adds ACK's conditions to a report on `object`.
pub(crate) fn complete(report: Report, failure: Option<&Failure>, object: &Value) -> Report {
    let mut added = error_conditions(failure, object);
    match failure {
        Some(failure) => added.extend(ready_after(failure, &report, object)),
        None => {
            for (r#type, holds, reason) in IDLE_CONDITIONS {
                if report.condition(r#type).is_none() && Condition::of(object, r#type).is_some() {
                    added.push(Condition::new(r#type, holds, reason));
                }
            }
            // Synced is about state, so a reconcile that did its work may still have to deny it.
            if let Some(behind) = report.condition(UP_TO_DATE).filter(|up_to_date| !up_to_date.is_true()) {
                added.push(Condition { r#type: SYNCED.into(), ..behind.clone() });
            }
        }
    }
    added.into_iter().fold(report, Report::with)
}

/// `ACK.Terminal` and `ACK.Recoverable`. Those that the object has are cleared, and a failure then sets one again.
fn error_conditions(failure: Option<&Failure>, object: &Value) -> Vec<Condition> {
    let mut conditions = Vec::new();
    for r#type in [TERMINAL, RECOVERABLE] {
        if Condition::of(object, r#type).is_some() {
            conditions.push(Condition::new(r#type, false, "Cleared"));
        }
    }
    if let Some(failure) = failure {
        let (r#type, reason) = match &failure.class {
            ErrorClass::Terminal(reason) => (TERMINAL, reason.as_str()),
            _ => (RECOVERABLE, reasons::RECONCILE_ERROR),
        };
        conditions.push(Condition::new(r#type, true, reason).because(&failure.message));
    }
    conditions
}

/// A refused edit is no outage. But a resource that was never usable, or can no longer be looked at, will not turn
/// ready by waiting if the error is terminal.
fn ready_after(failure: &Failure, report: &Report, object: &Value) -> Option<Condition> {
    let status = match report.condition(READY) {
        Some(stated) if stated.status == ConditionStatus::Unknown => ConditionStatus::Unknown,
        None if failure.is_terminal() && !Condition::of(object, READY).is_some_and(|old| old.is_true()) => {
            ConditionStatus::False
        }
        _ => return None,
    };
    let (status, reason) = if failure.is_terminal() {
        (ConditionStatus::False, reasons::UNAVAILABLE)
    } else {
        (status, reasons::UNOBSERVED)
    };
    Some(Condition::new(READY, status, reason).because(&failure.message))
}

/// Reports what the resource has beyond its spec, and keeps. Earlier advice among `stated` stays in the message.
pub(super) fn advise_of_unstated(stated: &mut Vec<Condition>, unstated: &BTreeSet<String>) {
    if unstated.is_empty() {
        return;
    }
    let named: Vec<_> = unstated.iter().take(MAX_NAMED).map(|path| format!("spec.{path}")).collect();
    let mut fields = named.join(", ");
    if unstated.len() > MAX_NAMED {
        fields = format!("{fields} and {} more", unstated.len() - MAX_NAMED);
    }
    let mut message = format!(
        "left as found in AWS, because the spec never stated it: {fields}; add it to the spec to manage it, and drop it again to remove it"
    );
    if let Some(earlier) = stated.iter().rfind(|condition| condition.r#type == ADVISORY) {
        message = format!("{message}. Also, {}", earlier.message);
    }
    stated.push(Condition::new(ADVISORY, true, "UnstatedFieldsKept").because(message));
}

/// The advisory for a reference or an export that leaves its namespace, or the failure if that is not `allowed`.
pub(crate) fn cross_namespace_advisory(allowed: bool, field: &str, namespace: &str) -> Result<Condition, Failure> {
    let fact = format!("{field} names another namespace, {namespace}");
    if !allowed {
        return Err(Failure::terminal("CrossNamespace", format!("{fact}, and --enable-cross-namespace is false")));
    }
    let advice = format!("{fact}, which works only while --enable-cross-namespace is true");
    Ok(Condition::new(ADVISORY, true, "CrossNamespaceOptInRequired").because(advice))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn having(types: &[&str]) -> Value {
        json!({"status": {"conditions": types.iter().map(|it| json!({"type": it, "status": "True"})).collect::<Value>()}})
    }

    fn status(report: &Report, r#type: &str) -> Option<ConditionStatus> {
        report.condition(r#type).map(|condition| condition.status)
    }

    #[test]
    fn synced_is_denied_while_anything_is_under_way() {
        assert_eq!(status(&complete(Report::ready(), None, &Value::Null), SYNCED), Some(ConditionStatus::True));
        for report in [Report::waiting("soon"), Report::deleting("bye")] {
            assert_eq!(status(&complete(report, None, &Value::Null), SYNCED), Some(ConditionStatus::False));
        }
    }

    #[test]
    fn what_was_once_set_is_restated_and_nothing_else() {
        let report = complete(Report::ready(), None, &having(&[TERMINAL, ADVISORY]));
        assert_eq!(
            [TERMINAL, ADVISORY, RECOVERABLE].map(|it| status(&report, it)),
            [Some(ConditionStatus::False), Some(ConditionStatus::False), None]
        );
    }

    #[test]
    fn a_terminal_error_denies_ready_unless_the_resource_was_usable() {
        let after = |object| complete(Report::stalled("Bad", "no"), Some(&Failure::terminal("Bad", "no")), &object);
        assert_eq!(status(&after(having(&[])), READY), Some(ConditionStatus::False));
        let report = after(having(&[READY, RECOVERABLE]));
        assert_eq!(
            [READY, TERMINAL, RECOVERABLE].map(|it| status(&report, it)),
            [None, Some(ConditionStatus::True), Some(ConditionStatus::False)]
        );
    }
}
