//! Requests to the API server, with deadlines and retries.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER};
use http::{Method, Response, StatusCode};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::{Client, Config};
use serde::de::DeserializeOwned;

use crate::http_client::{self, IsWatch};
use crate::{ApiError, WriteGate};

/// How long one request may take, with its retries.
const DEADLINE: Duration = Duration::from_secs(65);
/// How long to go on retrying a server that says it is too busy.
const RETRY_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) const JSON: &str = "application/json";

/// Hears of every request that a client sends.
pub trait RequestMetrics: Send + Sync {
    /// Counts one attempt. It has no `code` if no response came.
    fn count_request(&self, host: &str, method: &Method, code: Option<StatusCode>, took: Duration);
}

/// A request that can be sent more than once.
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) path: String,
    pub(crate) accept: &'static str,
    pub(crate) content_type: &'static str,
    pub(crate) body: Bytes,
    /// Whether it is refused while the write gate is closed.
    pub(crate) is_gated: bool,
}

impl Request {
    pub(crate) fn get(path: String) -> Self {
        Self { method: Method::GET, path, accept: JSON, content_type: JSON, body: Bytes::new(), is_gated: false }
    }

    pub(crate) fn accepting(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    fn to_http(&self) -> Result<http::Request<Body>, ApiError> {
        let request = http::Request::builder().method(&self.method).uri(&self.path).header(ACCEPT, self.accept);
        let request = request.header(CONTENT_TYPE, self.content_type).body(self.body.clone().into());
        request.map_err(|error| ApiError::Malformed(format!("cannot request {}: {error}", self.path)))
    }
}

pub(crate) struct Transport {
    /// What `client` was made from, unless it was given.
    config: Option<Config>,
    host: Arc<str>,
    client: Client,
    metrics: Option<Arc<dyn RequestMetrics>>,
    /// Whether this is another cluster than the one that holds the status.
    pub(crate) is_remote: bool,
    pub(crate) gate: Arc<WriteGate>,
}

impl Transport {
    pub(crate) fn new(config: Config, metrics: Option<Arc<dyn RequestMetrics>>) -> Result<Self, ApiError> {
        let host = config.cluster_url.authority().map_or("", |authority| authority.as_str()).into();
        let client = http_client::new(&config)
            .map_err(|error| ApiError::Malformed(format!("cannot set up a client for the API server: {error}")))?;
        Ok(Self { config: Some(config), host, metrics, ..Self::over(client) })
    }

    pub(crate) fn over(client: Client) -> Self {
        Self { config: None, host: Arc::default(), client, metrics: None, is_remote: false, gate: Arc::default() }
    }

    /// A transport for another server or identity, with this one's write gate and metrics.
    pub(crate) fn behind_same_gate(&self, config: Config) -> Result<Self, ApiError> {
        Ok(Self { gate: self.gate.clone(), ..Self::new(config, self.metrics.clone())? })
    }

    /// The same transport over connections of its own, unless its client was given.
    pub(crate) fn with_own_connections(&self) -> Result<Self, ApiError> {
        match &self.config {
            Some(config) => self.behind_same_gate(config.clone()),
            None => Ok(Self { gate: self.gate.clone(), ..Self::over(self.client.clone()) }),
        }
    }

    pub(crate) fn upgradable_client(&self) -> Result<Client, kube::Error> {
        match &self.config {
            Some(config) => config.clone().try_into(),
            None => Ok(self.client.clone()),
        }
    }

    pub(crate) async fn send(&self, request: &Request) -> Result<Bytes, ApiError> {
        let _in_flight = (request.method != Method::GET).then(|| self.gate.track_write());
        with_deadline(async { collect(self.exchange(request, None).await?).await }).await
    }

    /// Passes the response to a read on as it arrives, so that it is never held whole.
    pub(crate) async fn read_in_chunks(
        &self,
        request: &Request,
        mut on_chunk: impl FnMut(&[u8]) -> Result<(), ApiError>,
    ) -> Result<(), ApiError> {
        with_deadline(async {
            let mut body = self.exchange(request, None).await?;
            while let Some(frame) = body.frame().await {
                if let Ok(chunk) = frame.map_err(|error| ApiError::unanswered(&error))?.into_data() {
                    on_chunk(&chunk)?;
                }
            }
            Ok(())
        })
        .await
    }

    /// The document at a path, if there is one.
    pub(crate) async fn get_json<T: DeserializeOwned>(&self, path: String) -> Result<Option<T>, ApiError> {
        match self.send(&Request::get(path)).await {
            Ok(body) => Ok(Some(serde_json::from_slice(&body)?)),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Opens a watch, and returns its body.
    pub(crate) async fn stream(&self, request: &Request) -> Result<Body, ApiError> {
        with_deadline(self.exchange(request, Some(IsWatch))).await
    }

    /// Retries only what the server has said it did not do.
    async fn exchange(&self, request: &Request, watch: Option<IsWatch>) -> Result<Body, ApiError> {
        let give_up = Instant::now() + RETRY_TIMEOUT;
        loop {
            if request.is_gated && !self.gate.is_open() {
                return Err(ApiError::Malformed("this replica is not the leader, and may not write".into()));
            }
            let started = Instant::now();
            let mut attempt = request.to_http()?;
            if let Some(watch) = watch {
                attempt.extensions_mut().insert(watch);
            }
            let outcome = self.client.send(attempt).await;
            if let Some(metrics) = &self.metrics {
                let code = outcome.as_ref().ok().map(Response::status);
                metrics.count_request(&self.host, &request.method, code, started.elapsed());
            }
            let response = outcome.map_err(|error| ApiError::unanswered(&error))?;
            if response.status().is_success() {
                return Ok(response.into_body());
            }
            let Some(wait) = retry_after(&response) else { return Err(refusal(response).await) };
            // The last wait is kept too, or the caller's own retry would come sooner than the server has asked.
            tokio::time::sleep(wait.min(RETRY_TIMEOUT).mul_f32(1.0 + fastrand::f32() / 8.0)).await;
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

async fn with_deadline<T>(request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    let late = |_| Err(ApiError::Unanswered(format!("nothing within {DEADLINE:?}")));
    tokio::time::timeout(DEADLINE, request).await.unwrap_or_else(late)
}
