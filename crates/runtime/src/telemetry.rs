//! Logs, and OpenTelemetry traces of reconciles.
//!
//! The steps of a reconcile are spans at the level TRACE. Without an exporter nothing listens at that level, so each
//! costs one comparison.

mod otlp;

use std::io::IsTerminal;
use std::sync::OnceLock;
use std::time::Duration;

use opentelemetry::trace::{Status, TracerProvider};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Span, Subscriber};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::util::SubscriberInitExt;

/// What the names of all our crates begin with.
const OURS: &str = "plumb";
/// How long a collector that is down can hold up the exit.
const FLUSH: Duration = Duration::from_secs(2);

static TRACES: OnceLock<SdkTracerProvider> = OnceLock::new();

/// JSON lines for collectors, and text for a person at a terminal or one who asks for it. Also traces, if the `OTEL_*`
/// variables ask for them.
pub fn start_logging(level: Level, as_text: bool) {
    start_logging_and_tracing(level, as_text, None);
}

/// Starts logs and traces, with a collector that takes the place of the one in the `OTEL_*` variables.
pub fn start_logging_and_tracing(level: Level, as_text: bool, collector: Option<&str>) {
    let provider = otlp::provider(collector);
    let traces = provider.as_ref().ok().and_then(Option::as_ref).map(traces);
    tracing_subscriber::registry().with(logs(level, as_text)).with(traces).init();
    // Traces are not worth failing to start for.
    if let Err(error) = provider {
        tracing::warn!(error = format!("{error:#}"), "traces are off");
    }
}

fn logs<S: Subscriber + for<'a> LookupSpan<'a>>(level: Level, as_text: bool) -> impl Layer<S> {
    // Libraries stay quiet even when debugging: their messages quote requests, which can hold secrets.
    let filter = Targets::new().with_default(level.min(Level::WARN)).with_target(OURS, level);
    let is_terminal = std::io::stderr().is_terminal();
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let layer = if as_text || is_terminal {
        layer.with_ansi(is_terminal).boxed()
    } else {
        layer.json().flatten_event(true).with_span_list(false).boxed()
    };
    layer.with_filter(filter)
}

/// Spans only. A message may quote whatever a function has said, and traces have more readers than logs.
fn traces<S: Subscriber + for<'a> LookupSpan<'a>>(provider: &SdkTracerProvider) -> impl Layer<S> + use<S> {
    opentelemetry::global::set_text_map_propagator(TraceContextPropagator::new());
    let tracer = TRACES.get_or_init(|| provider.clone()).tracer("plumbline");
    let layer = tracing_opentelemetry::layer().with_tracer(tracer);
    let layer = layer.with_location(false).with_threads(false).with_target(false).with_tracked_inactivity(false);
    layer.with_filter(filter_fn(|what| what.is_span() && what.target().starts_with(OURS)))
}

/// Notes a reconcile's result on its span.
pub(crate) fn reconcile_ended(result: &'static str) {
    if TRACES.get().is_none() {
        return;
    }
    let span = Span::current();
    span.set_attribute("result", result);
    if result == "error" {
        span.set_status(Status::error("see the object's Synced condition"));
    }
}

/// Sends the spans that are still waiting.
pub(crate) async fn flush() {
    if let Some(provider) = TRACES.get() {
        drop(tokio::task::spawn_blocking(|| provider.shutdown_with_timeout(FLUSH)).await);
    }
}
