//! HTTP/2 connections to the API server, with deadlines and retries.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Request, Response, StatusCode};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;
use tower::{BoxError, ServiceBuilder};

use crate::{ApiError, Metrics};

/// How long one request may take, with its retries.
const DEADLINE: Duration = Duration::from_secs(65);
/// How long to go on retrying a server that says it is too busy.
const PATIENCE: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_secs(15);
/// Servers may allow as few as 100 streams on a connection, and a watch never gives its stream back.
const WATCHES_PER_CONNECTION: usize = 90;
const LEASES: &str = "/apis/coordination.k8s.io/";

pub(crate) const JSON: &str = "application/json";

/// One request.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) method: Method,
    pub(crate) path: String,
    pub(crate) accept: &'static str,
    pub(crate) content_type: &'static str,
    pub(crate) body: Bytes,
}

impl Call {
    pub(crate) fn get(path: String) -> Self {
        Self { method: Method::GET, path, accept: JSON, content_type: JSON, body: Bytes::new() }
    }

    fn request(&self) -> Result<Request<Body>, ApiError> {
        let request = Request::builder().method(&self.method).uri(&self.path).header(ACCEPT, self.accept);
        let request = request.header(CONTENT_TYPE, self.content_type).body(self.body.clone().into());
        request.map_err(|error| ApiError::Malformed(format!("cannot request {}: {error}", self.path)))
    }
}

/// The body of a watch. It holds its place on a connection until it is dropped.
pub(crate) struct Stream {
    pub(crate) body: Body,
    _connection: Arc<Client>,
}

pub(crate) struct Transport {
    pub(super) config: Config,
    host: Arc<str>,
    for_requests: Client,
    for_watches: Mutex<Vec<Arc<Client>>>,
    pub(super) metrics: Arc<Metrics>,
    /// Whether this is another cluster than the one that holds the status.
    pub(super) is_remote: bool,
    /// Under leader election, when the right to write ends.
    pub(super) writes_until: Arc<Mutex<Option<Instant>>>,
    pub(super) writes_in_flight: TaskTracker,
}

impl Transport {
    pub(crate) fn new(config: Config, metrics: Arc<Metrics>) -> Result<Self, ApiError> {
        let host = config.cluster_url.authority().map_or("", |authority| authority.as_str()).into();
        Ok(Self {
            for_requests: client(&config)?,
            for_watches: Mutex::default(),
            host,
            config,
            metrics,
            is_remote: false,
            writes_until: Arc::default(),
            writes_in_flight: TaskTracker::new(),
        })
    }

    pub(super) fn may_write(&self) -> bool {
        self.writes_until.lock().is_none_or(|end| Instant::now() < end)
    }

    pub(crate) async fn send(&self, call: &Call) -> Result<Bytes, ApiError> {
        let _in_flight = (call.method != Method::GET).then(|| self.writes_in_flight.token());
        in_time(async { collect(self.exchange(&self.for_requests, call).await?).await }).await
    }

    pub(crate) async fn stream(&self, call: &Call) -> Result<Stream, ApiError> {
        let connection = self.connection_with_room()?;
        let body = in_time(self.exchange(&connection, call)).await?;
        Ok(Stream { body, _connection: connection })
    }

    fn connection_with_room(&self) -> Result<Arc<Client>, ApiError> {
        let mut connections = self.for_watches.lock();
        if let Some(roomy) = connections.iter().find(|client| Arc::strong_count(client) <= WATCHES_PER_CONNECTION) {
            return Ok(roomy.clone());
        }
        let added = Arc::new(client(&self.config)?);
        connections.push(added.clone());
        Ok(added)
    }

    /// Retries only what the server has said it did not do.
    async fn exchange(&self, client: &Client, call: &Call) -> Result<Body, ApiError> {
        let give_up = Instant::now() + PATIENCE;
        loop {
            if call.method != Method::GET && !self.may_write() && !call.path.starts_with(LEASES) {
                return Err(ApiError::Malformed("this replica is not the leader, and may not write".into()));
            }
            let started = Instant::now();
            let outcome = client.send(call.request()?).await;
            let code = outcome.as_ref().ok().map(Response::status);
            self.metrics.count_request(&self.host, &call.method, code, started.elapsed());
            let response = outcome.map_err(|error| ApiError::unanswered(&error))?;
            let (status, wait) = (response.status(), retry_after(&response));
            if status.is_success() {
                return Ok(response.into_body());
            }
            let Some(wait) = wait else { return Err(refusal(response).await) };
            // The last wait is kept too, or the caller's own retry would come sooner than the server has asked.
            tokio::time::sleep(wait.min(PATIENCE).mul_f32(1.0 + fastrand::f32() / 8.0)).await;
            if Instant::now() >= give_up {
                return Err(refusal(response).await);
            }
        }
    }
}

async fn refusal(response: Response<Body>) -> ApiError {
    let status = response.status().as_u16();
    collect(response.into_body()).await.map_or_else(|error| error, |body| ApiError::from_body(status, &body))
}

fn retry_after(response: &Response<Body>) -> Option<Duration> {
    let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u16>().ok());
    let seconds = match response.status() {
        StatusCode::TOO_MANY_REQUESTS => asked.unwrap_or(1),
        StatusCode::SERVICE_UNAVAILABLE => asked?,
        _ => return None,
    };
    Some(Duration::from_secs(seconds.into()).max(Duration::from_millis(100)))
}

async fn collect(body: Body) -> Result<Bytes, ApiError> {
    body.collect_bytes().await.map_err(|error| ApiError::unanswered(&error))
}

async fn in_time<T>(request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    let late = |_| Err(ApiError::Unanswered(format!("nothing within {DEADLINE:?}")));
    tokio::time::timeout(DEADLINE, request).await.unwrap_or_else(late)
}

fn client(config: &Config) -> Result<Client, ApiError> {
    let built = match config.proxy_url {
        // kube's own client knows how to tunnel, at the price of HTTP/1.1.
        Some(_) => {
            let mut config = config.clone();
            config.default_retry = false;
            Client::try_from(config).map_err(BoxError::from)
        }
        None => multiplexed(config),
    };
    built.map_err(|error| ApiError::Malformed(format!("cannot set up a client for the API server: {error}")))
}

fn multiplexed(config: &Config) -> Result<Client, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let mut tls = HttpsConnectorBuilder::new().with_tls_config(config.rustls_client_config()?).https_or_http();
    if let Some(name) = &config.tls_server_name {
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
    }
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(None)
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_INTERVAL)
        .build::<_, Body>(tls.enable_all_versions().wrap_connector(tcp));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, &config.default_namespace))
}
