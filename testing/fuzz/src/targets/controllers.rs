//! The small languages that controllers read.

use jiff::{SignedDuration, Timestamp};
use plumb_client::fields;
use plumb_engine::operation::Schedule;
use plumb_jq::Query;
use plumb_object::LabelExpression;
use serde_json::{Value, json};

use crate::Outcome;

pub(super) fn selector(input: &[u8]) -> Outcome {
    let text = str::from_utf8(input)?;
    assert_eq!(text.parse::<LabelExpression>()?.to_string(), text);
    Ok(())
}

pub(super) fn managed_fields(input: &[u8]) -> Outcome {
    let input: Value = serde_json::from_slice(input)?;
    let (live, desired) = (&input["live"], &input["desired"]);
    std::hint::black_box(fields::is_applied(live, "us", desired));
    let after = fields::after_apply(live, "us", desired);
    assert!(plumb_object::json::fields(desired).all(|(name, _)| after.get(name).is_some()));
    Ok(())
}

pub(super) fn schedule(input: &[u8]) -> Outcome {
    let schedule: Schedule = str::from_utf8(input)?.parse()?;
    let last: Timestamp = "2026-03-28T12:00:00Z".parse()?;
    let now = last.checked_add(SignedDuration::from_hours(5050))?;
    assert!(schedule.after(last).is_none_or(|next| next > last));
    assert!(schedule.last_between(last, now).is_none_or(|missed| last < missed && missed <= now));
    Ok(())
}

pub(super) fn export_query(input: &[u8]) -> Outcome {
    let object = json!({"a.b": {"on": false}, "arn": "x:é:z", "tags": [{"key": "k", "value": 1}, {"key": "l"}]});
    Query::parse(str::from_utf8(input)?)?.first(&object).ok_or("no result")?;
    Ok(())
}
