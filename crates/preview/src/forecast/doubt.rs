//! Whether a composite that another controller calls Ready would be so by the status contract.

use plumb_compose::{Composite, Outcome, Plan, judge};
use plumb_function::pipeline::StepResults;
use plumb_status::types::{READY, UP_TO_DATE};
use plumb_status::{Condition, Report};
use serde_json::json;

use crate::Doubt;

/// `stored` is the composite before any run of ours, and `report` what this run says of it.
pub(super) fn doubt(stored: &Composite<'_>, report: &Report, run: (&Plan, &StepResults, &Outcome)) -> Option<Doubt> {
    Condition::of(&stored.object, READY).filter(Condition::is_true)?;
    let is_ready = |report: &Report| report.condition(READY).is_some_and(Condition::is_true);
    let (plan, remarks, outcome) = run;
    // A composite that is Ready already is held back only by the children that an edit has touched.
    let anew = judge(&stored.clone().with_status(json!({"conditions": []})), plan, remarks, outcome);
    let cause = anew.condition(UP_TO_DATE).filter(|_| !is_ready(&anew) && anew.error().is_none())?;
    Some(Doubt::about(stored, !is_ready(report), cause.message.clone()))
}
