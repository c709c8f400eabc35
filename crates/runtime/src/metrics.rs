//! Metrics of controllers, queues and API calls, under the names that Crossplane's dashboards know.

mod leadership;
mod process;

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{Method, StatusCode};
use plumb_client::RequestMetrics;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;
type Gauges = Family<Labels, Gauge>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

/// The runtime's metrics.
pub struct Metrics {
    controllers_started: Counters,
    controllers_stopped: Counters,
    watches_started: Counters,
    watches_stopped: Counters,
    reconciles: Counters,
    reconcile_errors: Counters,
    reconcile_seconds: Histograms,
    active: Gauges,
    queue_depth: Gauges,
    queue_adds: Counters,
    queue_retries: Counters,
    queue_seconds: Histograms,
    wakes: Counters,
    requests: Counters,
    request_seconds: Histograms,
    status_write_failures: Counters,
    events_lost: Counter,
    memory_budget: Gauge,
    memory_reserved: Gauge,
    pub(crate) leadership: leadership::Leadership,
}

impl Metrics {
    /// Registers the runtime's metrics, and those of the process.
    pub fn new(registry: &mut Registry) -> Self {
        registry.register_collector(Box::new(process::Process::new()));
        let mut engine = |name: &str, help: &str| {
            let counters = add(registry, &format!("engine_{name}"), help, Counters::default());
            add(registry, &format!("composition_{name}"), help, counters)
        };
        let seconds = || Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 2.5, 13)));
        Self {
            controllers_started: engine("controllers_started", "Controllers started"),
            controllers_stopped: engine("controllers_stopped", "Controllers stopped"),
            watches_started: engine("watches_started", "Kinds that a controller began to watch"),
            watches_stopped: engine("watches_stopped", "Kinds that a controller no longer watches"),
            reconciles: add(registry, "controller_runtime_reconcile", "Passes, by result", Family::default()),
            reconcile_errors: add(
                registry,
                "controller_runtime_reconcile_errors",
                "Passes that failed",
                Family::default(),
            ),
            reconcile_seconds: add(
                registry,
                "controller_runtime_reconcile_time_seconds",
                "How long passes took",
                seconds(),
            ),
            active: add(registry, "controller_runtime_active_workers", "Passes under way", Family::default()),
            queue_depth: add(registry, "workqueue_depth", "Objects waiting for their turn", Family::default()),
            queue_adds: add(registry, "workqueue_adds", "Turns asked for", Family::default()),
            queue_retries: add(registry, "workqueue_retries", "Retries scheduled", Family::default()),
            queue_seconds: add(registry, "workqueue_queue_duration_seconds", "How long turns took to come", seconds()),
            wakes: add(registry, "circuit_breaker_events", "Wake-ups, by whether they were slowed", Family::default()),
            requests: add(registry, "rest_client_requests", "Requests to API servers", Family::default()),
            request_seconds: add(registry, "rest_client_request_duration_seconds", "How long they took", seconds()),
            status_write_failures: add(
                registry,
                "plumbline_status_write_failures",
                "Reports to be retried",
                Family::default(),
            ),
            events_lost: add(registry, "plumbline_events_lost", "Events that were not written", Counter::default()),
            memory_budget: add(registry, "plumbline_memory_budget_bytes", "What reconciles may hold", Gauge::default()),
            memory_reserved: add(registry, "plumbline_memory_reserved_bytes", "What they hold", Gauge::default()),
            leadership: leadership::Leadership::new(registry),
        }
    }

    /// Publishes the memory budget, and returns the gauge for how much of it is reserved.
    pub(crate) fn track_memory(&self, budget: usize) -> Gauge {
        self.memory_budget.set(budget.try_into().unwrap_or(i64::MAX));
        self.memory_reserved.clone()
    }

    pub(crate) fn event_lost(&self) {
        self.events_lost.inc();
    }
}

impl RequestMetrics for Metrics {
    fn count_request(&self, host: &str, method: &Method, code: Option<StatusCode>, took: Duration) {
        let code = code.as_ref().map_or("<error>", StatusCode::as_str);
        self.requests.get_or_create(&labels([("code", code), ("host", host), ("method", method.as_str())])).inc();
        let timed = labels([("host", host), ("verb", method.as_str())]);
        self.request_seconds.get_or_create(&timed).observe(took.as_secs_f64());
    }
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

/// One controller's share of the metrics.
pub(crate) struct ControllerMetrics {
    all: Arc<Metrics>,
    controller: Labels,
    queue: Labels,
}

impl ControllerMetrics {
    pub(crate) fn start(all: Arc<Metrics>, name: &str) -> Self {
        let controller = labels([("controller", name)]);
        let queue = labels([("controller", name), ("name", name)]);
        all.controllers_started.get_or_create(&controller).inc();
        Self { all, controller, queue }
    }

    pub(crate) fn controller_stopped(&self) {
        self.all.controllers_stopped.get_or_create(&self.controller).inc();
    }

    pub(crate) fn watch_started(&self, role: &str) {
        self.all.watches_started.get_or_create(&self.with("type", role)).inc();
    }

    pub(crate) fn watch_stopped(&self, role: &str) {
        self.all.watches_stopped.get_or_create(&self.with("type", role)).inc();
    }

    /// Crossplane's third result, Dropped, never happens here.
    pub(crate) fn woken(&self, slowed: bool) {
        self.all.wakes.get_or_create(&self.with("result", if slowed { "HalfOpenAllowed" } else { "Allowed" })).inc();
    }

    pub(crate) fn retried(&self) {
        self.all.queue_retries.get_or_create(&self.queue).inc();
    }

    pub(crate) fn status_write_failed(&self) {
        self.all.status_write_failures.get_or_create(&self.controller).inc();
    }

    pub(crate) fn queued(&self) -> GaugeGuard {
        self.all.queue_adds.get_or_create(&self.queue).inc();
        GaugeGuard::begin(&self.all.queue_depth, &self.all.queue_seconds, &self.queue)
    }

    pub(crate) fn reconcile_started(&self) -> GaugeGuard {
        GaugeGuard::begin(&self.all.active, &self.all.reconcile_seconds, &self.controller)
    }

    pub(crate) fn reconcile_ended(&self, result: &str) {
        self.all.reconciles.get_or_create(&self.with("result", result)).inc();
        self.all.reconcile_errors.get_or_create(&self.controller).inc_by(u64::from(result == "error"));
    }

    fn with(&self, name: &'static str, value: &str) -> Labels {
        self.controller.iter().cloned().chain([(name, value.to_owned())]).collect()
    }
}

/// Counts something as present until it is dropped, and then records how long it stayed.
pub(crate) struct GaugeGuard {
    present: Gauge,
    seconds: Histogram,
    since: Instant,
}

impl GaugeGuard {
    fn begin(present: &Gauges, seconds: &Histograms, labels: &Labels) -> Self {
        let present = present.get_or_create_owned(labels);
        present.inc();
        Self { present, seconds: seconds.get_or_create_owned(labels), since: Instant::now() }
    }
}

impl Drop for GaugeGuard {
    fn drop(&mut self) {
        self.present.dec();
        self.seconds.observe(self.since.elapsed().as_secs_f64());
    }
}
