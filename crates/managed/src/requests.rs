//! The annotations with which people ask for passes.

use std::time::Duration;

use plumb_api::names::annotation;
use plumb_api::parse_duration;
use plumb_runtime::Pass;
use plumb_status::{Event, Report};
use serde_json::Value;

const MIN_POLL: Duration = Duration::from_secs(1);
const LAST_HANDLED: &str = "lastHandledReconcileAt";

/// The object's poll interval, less up to a tenth, so that objects made together are not polled together.
pub fn poll_interval(pass: &Pass, object: &Value, default: Duration) -> Duration {
    let interval = match object["metadata"]["annotations"][annotation::POLL_INTERVAL].as_str().map(parse_duration) {
        Some(Ok(own)) => own.max(MIN_POLL),
        Some(Err(error)) => {
            let message = format!("The annotation {} is ignored: {error}", annotation::POLL_INTERVAL);
            pass.record(Event::warning("InvalidPollInterval", message));
            default
        }
        None => default,
    };
    interval - (interval / 10).mul_f64(fastrand::f64())
}

/// Says in the status which request the pass has answered.
pub fn acknowledge(pass: &Pass, object: &Value, report: &mut Report) {
    let handled = object["status"].get(LAST_HANDLED);
    let requested = object["metadata"]["annotations"].get(annotation::RECONCILE_REQUESTED_AT);
    let Some(token) = requested.or(handled) else { return };
    if handled != Some(token) {
        pass.record(Event::normal("ReconcileRequestHandled", format!("Handled the request {token}")));
    }
    let old_fields = || object["status"].as_object().cloned().unwrap_or_default();
    report.fields.get_or_insert_with(old_fields).insert(LAST_HANDLED.into(), token.clone());
}
