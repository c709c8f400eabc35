//! What a composite's functions aim at its claim, with the target `COMPOSITE_AND_CLAIM`.

use std::collections::HashSet;

use plumb_api::xrd::Scope;
use plumb_function::pipeline::StepResults;
use plumb_function::protocol::Target;
use plumb_object::json::items;
use plumb_status::{Event, Report};
use serde_json::Value;

use crate::{Composite, results};

/// The field of a legacy composite's status that lists the conditions which its claim shows too.
pub(super) const CLAIM_CONDITION_TYPES: &str = "claimConditionTypes";

/// The events for the claim. They leave out the step, which is the platform's business.
pub(crate) fn events(results: &StepResults) -> impl Iterator<Item = Event> {
    let results = results.results.iter().map(|(_, result)| result);
    let aimed = results.filter(|result| result.target() == Target::CompositeAndClaim);
    aimed.map(|result| results::event(result, result.message.clone()))
}

/// Lists in a composite's report which of its conditions are for the claim too.
///
/// A failed run can only add to the list. It often has the most to tell, and it has not shown that the rest is over.
pub(crate) fn with_audience(mut report: Report, composite: &Composite<'_>, results: &StepResults) -> Report {
    if composite.rules.scope != Scope::LegacyCluster {
        return report;
    }
    let listed = match &report.fields {
        Some(fields) => fields.get(CLAIM_CONDITION_TYPES),
        None => composite.object["status"].get(CLAIM_CONDITION_TYPES),
    };
    let aimed = results.conditions.iter().filter(|condition| condition.target() == Target::CompositeAndClaim);
    let aimed = aimed.map(|condition| condition.r#type.as_str()).filter(|r#type| results::may_set(r#type));
    let mut seen = HashSet::new();
    let mut types = Vec::new();
    for r#type in condition_types(listed.unwrap_or(&Value::Null)).chain(aimed) {
        if seen.insert(r#type) {
            types.push(r#type);
        }
    }
    if !types.is_empty() {
        let types = Value::from_iter(types);
        report.amendments.insert(CLAIM_CONDITION_TYPES.into(), types);
    }
    report
}

pub(super) fn condition_types(list: &Value) -> impl Iterator<Item = &str> {
    items(list).iter().filter_map(Value::as_str)
}
