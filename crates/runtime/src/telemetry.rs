//! Logs, and OpenTelemetry traces of passes.

use opentelemetry::trace::Status;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// Notes a pass's result on its span. The message stays out: it may quote whatever a function has said.
pub(crate) fn pass_ended(result: &'static str) {
    let span = Span::current();
    span.set_attribute("result", result);
    if result == "error" {
        span.set_status(Status::error("see the object's Synced condition"));
    }
}
