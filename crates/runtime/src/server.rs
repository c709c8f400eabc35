//! The HTTP endpoints for probes and metrics.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::runtime::Handle;

use crate::executor::preemptible;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// How long the controllers' tasks may go without a turn before the process counts as hung. No load comes near it.
const HUNG_AFTER: Duration = Duration::from_secs(60);

/// `/healthz`, which passes unless the controllers hang, and `/readyz`, which passes once it is told to.
#[derive(Clone)]
pub(crate) struct Probes(Arc<AtomicBool>);

impl Probes {
    /// Serves both on another runtime than the controllers', which is the current one. It is not ready yet.
    pub(crate) fn serve(listener: TcpListener, on: &Handle) -> std::io::Result<Self> {
        let ready = Arc::new(AtomicBool::new(false));
        let probes = Self(ready.clone());
        let heartbeat = Heartbeat { controllers: Handle::current(), unanswered_since: Arc::default() };
        let healthz = move || async move { verdict(heartbeat.silence() < HUNG_AFTER, "the controllers hang") };
        let readyz = move || async move { verdict(ready.load(Ordering::Relaxed), "not ready") };
        // A socket is served by the runtime in which it was made.
        let listener = listener.into_std()?;
        let _entered = on.enter();
        let routes = Router::new().route("/healthz", get(healthz)).route("/readyz", get(readyz));
        serve(TcpListener::from_std(listener)?, routes);
        Ok(probes)
    }

    /// Sets what `/readyz` answers.
    pub(crate) fn set_ready(&self, ready: bool) {
        self.0.store(ready, Ordering::Relaxed);
    }
}

fn verdict(passes: bool, why_not: &'static str) -> (StatusCode, &'static str) {
    if passes { (StatusCode::OK, "ok") } else { (StatusCode::SERVICE_UNAVAILABLE, why_not) }
}

/// Finds out whether tasks still get their turns. Otherwise a leader that hangs would renew its Lease for ever.
#[derive(Clone)]
struct Heartbeat {
    controllers: Handle,
    unanswered_since: Arc<Mutex<Option<Instant>>>,
}

impl Heartbeat {
    /// How long an earlier call's task has been waiting for its turn. If none is, it starts one.
    fn silence(&self) -> Duration {
        let mut unanswered_since = self.unanswered_since.lock();
        if let Some(asked) = *unanswered_since {
            return asked.elapsed();
        }
        *unanswered_since = Some(Instant::now());
        let answer = self.unanswered_since.clone();
        self.controllers.spawn(async move {
            preemptible(async {}).await;
            *answer.lock() = None;
        });
        Duration::ZERO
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

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;

    #[tokio::test]
    async fn probes_answer_while_the_controllers_thread_is_occupied() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut socket = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let _program = crate::program::Program::new(listener).unwrap();

        // This blocks the only thread of the test's runtime.
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        socket.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").unwrap();
        let mut answer = String::new();
        socket.read_to_string(&mut answer).unwrap();
        assert!(answer.contains("200 OK"), "{answer}");
    }

    #[tokio::test]
    async fn silence_grows_until_tasks_get_a_turn() {
        let heartbeat = Heartbeat { controllers: Handle::current(), unanswered_since: Arc::default() };
        let pause = Duration::from_millis(5);
        heartbeat.silence();
        std::thread::sleep(pause);
        assert!(heartbeat.silence() >= pause);
        crate::testing::eventually(|| heartbeat.silence().is_zero()).await;
    }
}
