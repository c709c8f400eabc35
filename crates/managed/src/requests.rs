//! The annotations with which people ask for reconciles.

use std::time::Duration;

use plumb_api::names::annotation;
use plumb_object::ObjectExt;
use plumb_runtime::ReconcileContext;
use plumb_status::{Event, Report};
use serde_json::Value;

const LAST_HANDLED: &str = "lastHandledReconcileAt";

/// The object's poll interval, less up to a tenth, so that objects made together are not polled together.
pub fn poll_interval(ctx: &ReconcileContext, default: Duration) -> Duration {
    let interval = ctx.asked_poll_interval().unwrap_or(default);
    interval - (interval / 10).mul_f64(fastrand::f64())
}

/// Says in the status which request the reconcile has answered.
pub fn acknowledge(ctx: &ReconcileContext, object: &Value, report: &mut Report) {
    let handled = object["status"].get(LAST_HANDLED);
    let requested = object.annotation(annotation::RECONCILE_REQUESTED_AT).map(Value::from);
    let Some(token) = requested.or_else(|| handled.cloned()) else { return };
    if handled != Some(&token) {
        ctx.record(Event::normal("ReconcileRequestHandled", format!("Handled the request {token}")));
    }
    let old_fields = || object["status"].as_object().cloned().unwrap_or_default();
    report.fields.get_or_insert_with(old_fields).insert(LAST_HANDLED.into(), token);
}
