//! Metrics of function calls, under Crossplane's names of today and of 1.20.

use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use tonic::Code;

use super::Endpoint;
use super::wire::Version;
use crate::CallError;
use crate::protocol::{Response, Severity};

type Labels = Vec<(&'static str, String)>;

pub(super) struct Metrics {
    requests: Family<Labels, Counter>,
    responses: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram, fn() -> Histogram>,
}

impl Metrics {
    pub(super) fn new(registry: &mut Registry) -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.001, 2.5, 13));
        Self {
            requests: register(registry, "request", "Calls sent to functions", Family::default()),
            responses: register(registry, "response", "Calls that have ended", Family::default()),
            seconds: register(registry, "seconds", "How long calls took", Family::new_with_constructor(histogram)),
        }
    }
}

pub(super) fn register<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    for prefix in ["function", "composition"] {
        registry.register(format!("{prefix}_run_function_{name}"), help, metric.clone());
    }
    metric
}

/// One call in flight.
pub(super) struct Call<'a> {
    metrics: &'a Metrics,
    labels: Labels,
    started: Instant,
}

impl<'a> Call<'a> {
    pub(super) fn start(metrics: &'a Metrics, endpoint: &Endpoint, version: Version) -> Self {
        // Users choose these, and the encoder writes label values as they are.
        let plain = |text: &str| text.replace(['"', '\\', '\n'], "_");
        let labels = vec![
            ("function_name", plain(&endpoint.name)),
            ("function_package", plain(&endpoint.package)),
            ("grpc_target", plain(&endpoint.target)),
            ("grpc_method", version.method().to_owned()),
        ];
        metrics.requests.get_or_create(&labels).inc();
        Self { metrics, labels, started: Instant::now() }
    }

    pub(super) fn finish(mut self, outcome: Result<&Response, &CallError>) {
        let code = match outcome {
            Ok(_) | Err(CallError::Rounded { .. }) => "OK".to_owned(),
            Err(CallError::Unreachable { .. }) => format!("{:?}", Code::Unavailable),
            Err(CallError::Deadline(_)) => format!("{:?}", Code::DeadlineExceeded),
            Err(CallError::Refused { code, .. }) => format!("{code:?}"),
        };
        let has = |severity| {
            outcome.is_ok_and(|response| response.results.iter().any(|result| result.severity() == severity))
        };
        let worst = [Severity::Fatal, Severity::Warning].into_iter().find(|severity| has(*severity));
        self.labels.push(("grpc_code", code));
        self.labels.push(("result_severity", format!("{:?}", worst.unwrap_or(Severity::Normal))));
        self.metrics.responses.get_or_create(&self.labels).inc();
        self.metrics.seconds.get_or_create(&self.labels).observe(self.started.elapsed().as_secs_f64());
    }
}
