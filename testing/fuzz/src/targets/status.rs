//! CEL, and the rules that judge objects which others wrote.

use plumb_schema::Rule;
use plumb_status::cel::Query;
use plumb_status::{Lag, PreviousStatus, Report, readiness};
use serde_json::{Value, json};

use crate::Outcome;

const SECRET: &str = "hunter2";

fn object() -> Value {
    json!({
        "spec": {"replicas": 2, "ratio": 0.5, "name": "shop", "items": [3, 1, 2], "none": null},
        "data": {"password": SECRET},
        "status": {"ready": true, "conditions": [{"type": "Ready", "status": "True"}, {"type": "Synced"}]},
    })
}

pub(super) fn cel(input: &[u8]) -> Outcome {
    let text = str::from_utf8(input)?;
    let answer = Query::compile(text)?.holds(&object());
    let reveals = |error: &plumb_status::cel::Error| error.to_string().contains(SECRET) && !text.contains(SECRET);
    assert!(!answer.as_ref().is_err_and(reveals), "{answer:?}");
    Ok(answer.map(drop)?)
}

pub(super) fn cel_rule(input: &[u8]) -> Outcome {
    let rule = Rule::compile(str::from_utf8(input)?)?;
    let object = object();
    assert!(rule.selections().iter().all(|fields| !fields.is_empty()));
    rule.evaluate(&Value::Null, &object, Some(&object).filter(|_| rule.is_transition()), input.len().is_multiple_of(2));
    Ok(())
}

pub(super) fn readiness(input: &[u8]) -> Outcome {
    let object: Value = serde_json::from_slice(input)?;
    for verdict in [readiness::derive(&object), readiness::all_true(&object)] {
        assert!(readiness::being_deleted(&object).is_none() || !verdict.is_usable());
    }
    std::hint::black_box((Lag::of(&object, true), Lag::of_unready(&object), readiness::rollout(&object)));
    for report in [Report::ready(), Report::failed("no"), Report::paused("paused")] {
        let status =
            report.merge(PreviousStatus { object: &object, owned: &object["status"], root_generation: true }, "now");
        assert!(status["conditions"].as_array().is_some_and(|conditions| conditions.len() >= 3));
    }
    Ok(())
}
