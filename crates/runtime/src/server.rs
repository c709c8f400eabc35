//! The HTTP endpoints for probes and metrics.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// `/healthz`, which answers while the process does, and `/readyz`, which answers once it is told to.
#[derive(Clone)]
pub struct Probes(Arc<AtomicBool>);

impl Probes {
    /// Serves both in the background, not ready.
    pub fn serve(listener: TcpListener) -> Self {
        let ready = Arc::new(AtomicBool::new(false));
        let probes = Self(ready.clone());
        let readyz = move || async move {
            if ready.load(Ordering::Relaxed) {
                (StatusCode::OK, "ok")
            } else {
                (StatusCode::SERVICE_UNAVAILABLE, "not ready")
            }
        };
        serve(listener, Router::new().route("/healthz", get(async || "ok")).route("/readyz", get(readyz)));
        probes
    }

    /// Sets what `/readyz` answers.
    pub fn set_ready(&self, ready: bool) {
        self.0.store(ready, Ordering::Relaxed);
    }
}

/// Serves `/metrics` in the background.
pub fn serve_metrics(listener: TcpListener, registry: Registry) {
    let registry = Arc::new(registry);
    let metrics = move || async move {
        let mut text = String::new();
        let encoded = prometheus_client::encoding::text::encode(&mut text, &registry);
        encoded.map(|()| ([(CONTENT_TYPE, OPEN_METRICS)], text)).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    serve(listener, Router::new().route("/metrics", get(metrics)));
}

fn serve(listener: TcpListener, routes: Router) {
    tokio::spawn(axum::serve(listener, routes).into_future());
}
