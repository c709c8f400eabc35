//! The `crossplane_managed_resource_*` metrics.

use std::time::Instant;

use jiff::Timestamp;
use plumb_object::{ObjectExt, TypeRef};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use serde_json::Value;

type Labels = [(&'static str, String); 1];
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

/// The metrics of all managed kinds of a process.
#[derive(Clone)]
pub struct ManagedMetrics {
    /// How many objects exist, are Ready and are Synced.
    states: [Family<Labels, Gauge>; 3],
    to_reconcile: Histograms,
    to_readiness: Histograms,
    deletion: Histograms,
    drift: Histograms,
}

impl ManagedMetrics {
    /// Registers them, with the names and buckets that Crossplane's providers use.
    pub fn new(registry: &mut Registry) -> Self {
        let short = || Histograms::new_with_constructor(|| Histogram::new(exponential_buckets(1e-8, 10.0, 10)));
        let long = || {
            Histograms::new_with_constructor(|| {
                Histogram::new([1, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600].map(f64::from))
            })
        };
        let states = [("exists", "Managed objects"), ("ready", "Those Ready"), ("synced", "Those Synced")];
        Self {
            states: states.map(|(name, help)| add(registry, name, help, Family::default())),
            to_reconcile: add(registry, "first_time_to_reconcile_seconds", "From creation to the first pass", short()),
            to_readiness: add(registry, "first_time_to_readiness_seconds", "From creation to being Ready", long()),
            deletion: add(registry, "deletion_seconds", "From the request for deletion to its end", long()),
            drift: add(registry, "drift_seconds", "From last seeing a thing match to updating it", short()),
        }
    }

    pub(crate) fn of(&self, r#type: &TypeRef) -> KindMetrics {
        let labels = [("gvk", format!("{}, Kind={}", r#type.api_version, r#type.kind))];
        KindMetrics {
            states: self.states.each_ref().map(|gauges| gauges.get_or_create_owned(&labels)),
            to_reconcile: self.to_reconcile.get_or_create_owned(&labels),
            to_readiness: self.to_readiness.get_or_create_owned(&labels),
            deletion: self.deletion.get_or_create_owned(&labels),
            drift: self.drift.get_or_create_owned(&labels),
        }
    }
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(format!("crossplane_managed_resource_{name}"), help, metric.clone());
    metric
}

/// The series of one kind.
pub(crate) struct KindMetrics {
    states: [Gauge; 3],
    to_reconcile: Histogram,
    to_readiness: Histogram,
    deletion: Histogram,
    drift: Histogram,
}

/// What the metrics remember about one object. Dropping it takes the object out of the gauges.
#[derive(Default)]
pub(crate) struct ObjectMetrics {
    counted_in: [Option<Counted>; 3],
    awaits_readiness: bool,
    last_matched: Option<Instant>,
}

/// Adds one to a gauge until it is dropped.
struct Counted(Gauge);

impl Counted {
    fn new(gauge: &Gauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

impl KindMetrics {
    pub(crate) fn reconcile_started(&self, metrics: &mut ObjectMetrics, object: &Value) {
        if object["status"]["conditions"].is_null() && !metrics.awaits_readiness {
            metrics.awaits_readiness = true;
            observe_since(&self.to_reconcile, object.creation_timestamp());
        }
    }

    pub(crate) fn matched(&self, metrics: &mut ObjectMetrics, object: &Value, ready: bool) {
        metrics.last_matched = Some(Instant::now());
        if ready && metrics.awaits_readiness {
            metrics.awaits_readiness = false;
            observe_since(&self.to_readiness, object.creation_timestamp());
        }
    }

    pub(crate) fn updated(&self, metrics: &mut ObjectMetrics) {
        if let Some(matched) = metrics.last_matched.take() {
            self.drift.observe(matched.elapsed().as_secs_f64());
        }
    }

    pub(crate) fn released(&self, object: &Value) {
        observe_since(&self.deletion, object.deletion_timestamp());
    }

    pub(crate) fn count(&self, metrics: &mut ObjectMetrics, ready: bool, synced: bool) {
        for ((counted, gauge), holds) in metrics.counted_in.iter_mut().zip(&self.states).zip([true, ready, synced]) {
            if !holds {
                *counted = None;
            } else if counted.is_none() {
                *counted = Some(Counted::new(gauge));
            }
        }
    }
}

fn observe_since(histogram: &Histogram, timestamp: Option<&str>) {
    if let Some(then) = timestamp.and_then(|time| time.parse().ok()) {
        histogram.observe(Timestamp::now().duration_since(then).as_secs_f64().max(0.0));
    }
}
