//! What an XRD says of the kinds that it defines.

use plumb_api::crd::WOULD_DROP_VALUES;
use plumb_api::xrd::AppliedDefinition;
use plumb_status::types::READY;
use plumb_status::{Activity, Completion, Condition, Report, reasons};
use serde_json::{Map, json};

use super::kind::KindStatus;

pub(super) fn serving(statuses: &[KindStatus], applied: Option<AppliedDefinition>, shard: Option<&str>) -> Report {
    let by_whom = shard.map(|shard| format!("served by the shard {shard}")).unwrap_or_default();
    let failure = statuses.iter().find_map(|status| status.failure.clone());
    let waiting = statuses.iter().find_map(|status| status.waiting.as_deref());
    let mut report = failure.unwrap_or_else(|| waiting.map_or_else(Report::ready, Report::waiting));
    for KindStatus { role, served, failure, waiting } in statuses {
        let error = failure.as_ref().and_then(Report::error);
        match (served, error.or(waiting.as_deref())) {
            (Some(_), None) => {
                let watching = Condition::new(role.condition, true, format!("Watching{}", role.title));
                report = report.with(watching.because(&by_whom));
            }
            // Nothing is wrong with the kind, and `Ready` and `Stalled` tell of the edit.
            (Some(_), Some(_)) if waiting.is_none() && failure.as_ref().is_some_and(is_held) => {
                let watching = Condition::new(role.condition, true, format!("Watching{}", role.title));
                report = report.with(watching.because("it is served as it was before the last edit: see Stalled"));
            }
            // The condition stays True, with the generation that is being served.
            (Some(_), Some(_)) => report.completion = Completion::Failed,
            (None, why) => {
                let unserved = Condition::new(role.condition, false, "NotServed").because(why.unwrap_or_default());
                report = report.with(unserved);
                if let Some(error) = error {
                    report = report.with(Condition::new(READY, false, reasons::UNAVAILABLE).because(error));
                }
            }
        }
    }
    let mut types = Map::new();
    for status in statuses {
        if let Some(served) = &status.served {
            types.insert(status.role.field.to_owned(), json!(served));
        }
    }
    let mut fields = Map::new();
    if !types.is_empty() {
        fields.insert("controllers".into(), types.into());
    }
    if let Some(applied) = applied {
        fields.insert("applied".into(), json!(applied));
    }
    report.fields = Some(fields);
    report
}

fn is_held(failure: &Report) -> bool {
    matches!(&failure.activity, Activity::Stalled { reason, .. } if reason == WOULD_DROP_VALUES)
}

pub(super) fn terminating(statuses: &[KindStatus], why: &str) -> Report {
    let mut report = Report::deleting(why);
    for KindStatus { role, .. } in statuses {
        report = report.with(Condition::new(role.condition, false, format!("Terminating{}", role.title)).because(why));
    }
    report
}
