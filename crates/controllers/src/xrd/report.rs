//! What an XRD says of the kinds that it defines.

use plumb_api::crd::WOULD_DROP_VALUES;
use plumb_api::xrd::AppliedDefinition;
use plumb_status::types::READY;
use plumb_status::{Activity, Completion, Condition, Report, reasons};
use serde_json::{Map, Value, json};

use super::kind::Standing;

pub(super) fn serving(standings: &[Standing], applied: Option<AppliedDefinition>, shard: Option<&str>) -> Report {
    let by_whom = shard.map(|shard| format!("served by the shard {shard}")).unwrap_or_default();
    let failure = standings.iter().find_map(|standing| standing.failure.clone());
    let waiting = standings.iter().find_map(|standing| standing.waiting.as_deref());
    let mut report = failure.unwrap_or_else(|| waiting.map_or_else(Report::ready, Report::waiting));
    for Standing { role, served, failure, waiting } in standings {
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
            // It stays True under the generation that is being served.
            (Some(_), Some(_)) => report.completion = Completion::Failed,
            (None, why) => {
                let unready = error.map(|error| Condition::new(READY, false, reasons::UNAVAILABLE).because(error));
                let unserved = Condition::new(role.condition, false, "NotServed").because(why.unwrap_or_default());
                report = unready.into_iter().fold(report.with(unserved), Report::with);
            }
        }
    }
    let type_of = |standing: &Standing| Some((standing.role.field.to_owned(), json!(standing.served.as_ref()?)));
    let types: Map<String, Value> = standings.iter().filter_map(type_of).collect();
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

pub(super) fn terminating(standings: &[Standing], why: &str) -> Report {
    let ending = |it: &Standing| Condition::new(it.role.condition, false, format!("Terminating{}", it.role.title));
    standings.iter().map(|standing| ending(standing).because(why)).fold(Report::deleting(why), Report::with)
}
