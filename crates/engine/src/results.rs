//! Turns what functions say into events and conditions.

use plumb_function::pipeline::StepResults;
use plumb_function::protocol;
use plumb_function::protocol::{FunctionResult, Severity};
use plumb_status::types::{READY, SYNCED, UP_TO_DATE};
use plumb_status::{Condition, ConditionStatus, Event};

/// The reason of events about composing, unless a function gives its own.
pub const COMPOSE_RESOURCES: &str = "ComposeResources";
/// The condition types that functions cannot set.
const RESERVED: [&str; 5] = [READY, SYNCED, UP_TO_DATE, "Healthy", "Responsive"];

/// One event for each result.
pub fn events(results: &StepResults) -> impl Iterator<Item = Event> {
    results.results.iter().map(|(step, result)| event(result, format!("Pipeline step {step:?}: {}", result.message)))
}

pub(crate) fn event(result: &FunctionResult, message: String) -> Event {
    let reason = result.reason.as_deref().filter(|reason| !reason.is_empty()).unwrap_or(COMPOSE_RESOURCES);
    if result.severity() == Severity::Normal { Event::normal(reason, message) } else { Event::warning(reason, message) }
}

/// The conditions that were returned, in order. A later one replaces an earlier one of its type.
pub(crate) fn conditions(results: &StepResults) -> impl Iterator<Item = Condition> {
    results.conditions.iter().map(convert).filter(is_allowed)
}

pub(crate) fn is_allowed(condition: &Condition) -> bool {
    may_set(&condition.r#type)
}

pub(crate) fn may_set(r#type: &str) -> bool {
    !r#type.is_empty() && !RESERVED.contains(&r#type)
}

fn convert(condition: &protocol::Condition) -> Condition {
    let status = match condition.status() {
        protocol::ConditionStatus::True => ConditionStatus::True,
        protocol::ConditionStatus::False => ConditionStatus::False,
        protocol::ConditionStatus::Unknown | protocol::ConditionStatus::Unspecified => ConditionStatus::Unknown,
    };
    Condition::new(&condition.r#type, status, &condition.reason).because(condition.message())
}
