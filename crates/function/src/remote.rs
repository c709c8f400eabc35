//! Functions that run elsewhere and are called over gRPC.

mod cache;
mod connection;
mod metrics;
mod pool;
mod precision;
mod wire;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use prometheus_client::registry::Registry;
use tonic::Code;
use tonic::transport::Channel;

use self::cache::ResponseCache;
use self::connection::Connections;
use self::metrics::{Call, Metrics};
use self::wire::{Tag, Version};
use crate::protocol::{Request, Response, SecretData};
use crate::{CallError, Function};

/// How to call every remote function.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The folder with `tls.crt`, `tls.key` and `ca.crt`. It is read for each new connection, so they can rotate.
    pub certificates: Option<PathBuf>,
    /// How long a call may take.
    pub deadline: Duration,
    /// The longest that a response is reused for an identical request. Without it, none is.
    pub max_cache_ttl: Option<Duration>,
}

/// Where one function listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// The name of its Function.
    pub name: String,
    /// Its package, for metrics.
    pub package: String,
    /// `host:port`, with or without gRPC's `dns:///`.
    pub target: String,
    /// Whether to do without TLS.
    pub insecure: bool,
}

/// A way to an endpoint from outside the cluster, where its name does not resolve.
#[derive(Clone)]
pub struct Tunnel {
    /// Where to connect. The function must still prove the endpoint's name.
    pub address: SocketAddr,
    /// `tls.crt`, `tls.key` and `ca.crt`, in place of the folder's.
    pub certificates: Option<SecretData>,
}

/// Somewhere other than a folder to get the client certificate from.
#[async_trait]
pub trait CertificateSource: Send + Sync {
    /// `tls.crt`, `tls.key` and `ca.crt` as they are now, if they exist.
    async fn read(&self) -> Result<Option<SecretData>, String>;
}

/// The remote functions in use, so that all their callers share connections. Clones share them too.
#[derive(Clone)]
pub struct Remotes {
    shared: Arc<Shared>,
    address_book: Option<PathBuf>,
    certificate_source: Option<Arc<dyn CertificateSource>>,
    by_name: Arc<Mutex<HashMap<String, Arc<Remote>>>>,
}

struct Shared {
    settings: Settings,
    metrics: Metrics,
    cache: Option<ResponseCache>,
}

impl Remotes {
    /// Starts with no connection.
    pub fn new(settings: Settings, registry: &mut Registry) -> Self {
        let cache = settings.max_cache_ttl.map(|max_ttl| ResponseCache::new(max_ttl, registry));
        Self {
            shared: Arc::new(Shared { settings, metrics: Metrics::new(registry), cache }),
            address_book: None,
            certificate_source: None,
            by_name: Arc::default(),
        }
    }

    /// Looks endpoints up in a file before DNS. Each line reads `host:port ip:port`, and each new connection reads it.
    #[must_use]
    pub fn with_address_book(self, address_book: Option<PathBuf>) -> Self {
        Self { address_book, ..self }
    }

    /// Asks `source` for the client certificate of each new connection, unless the settings name a folder.
    #[must_use]
    pub fn with_certificate_source(self, source: impl CertificateSource + 'static) -> Self {
        Self { certificate_source: Some(Arc::new(source)), ..self }
    }

    /// The client for an endpoint. One that has moved gets new connections, and none of its old responses.
    pub fn get(&self, endpoint: Endpoint) -> Arc<Remote> {
        let mut by_name = self.by_name.lock();
        if let Some(known) = by_name.get(&endpoint.name).filter(|known| known.endpoint == endpoint) {
            return known.clone();
        }
        let remote = self.client(endpoint, None);
        by_name.insert(remote.endpoint.name.clone(), remote.clone());
        remote
    }

    /// A client of the caller's own, which connects through a tunnel.
    pub fn through(&self, endpoint: Endpoint, tunnel: Tunnel) -> Arc<Remote> {
        self.client(endpoint, Some(tunnel))
    }

    fn client(&self, endpoint: Endpoint, tunnel: Option<Tunnel>) -> Arc<Remote> {
        let connections = Connections::new(&endpoint, self.shared.settings.certificates.clone(), tunnel);
        let connections = connections.with_address_book(self.address_book.clone());
        let connections = Arc::new(connections.with_certificate_source(self.certificate_source.clone()));
        Arc::new(Remote { endpoint, connections, shared: self.shared.clone(), only_v1beta1: AtomicBool::new(false) })
    }

    /// Closes the connections of a function that is gone, once its calls have ended.
    pub fn forget(&self, name: &str) {
        self.by_name.lock().remove(name);
    }
}

/// The client for one function.
pub struct Remote {
    endpoint: Endpoint,
    connections: Arc<Connections>,
    shared: Arc<Shared>,
    only_v1beta1: AtomicBool,
}

impl Remote {
    /// Checks that the function accepts a connection, without calling it.
    pub async fn probe(&self) -> Result<(), CallError> {
        self.connections.probe().await
    }

    /// Calls the function even if a cached response would do, for a run that is an event in itself.
    pub async fn run_uncached(&self, request: &Request) -> Result<Response, CallError> {
        let (bytes, _) = wire::encode(request)?;
        let (mut response, _) = self.call_with_retry(bytes).await?;
        precision::check(request, &mut response)?;
        Ok(response)
    }

    /// A connection may have died since it was last used. Functions have no side effects, so one more try is safe.
    async fn call_with_retry(&self, request: Bytes) -> Result<(Response, Bytes), CallError> {
        match self.negotiate(&request).await {
            Err(CallError::Unreachable { .. }) => self.negotiate(&request).await,
            outcome => outcome,
        }
    }

    /// Tries the version that worked last, then the other.
    async fn negotiate(&self, request: &Bytes) -> Result<(Response, Bytes), CallError> {
        let is_v1beta1 = self.only_v1beta1.load(Ordering::Relaxed);
        let version = |is_v1beta1| if is_v1beta1 { Version::V1beta1 } else { Version::V1 };
        match self.call(version(is_v1beta1), request.clone()).await {
            Err(CallError::Refused { code: Code::Unimplemented, .. }) => {
                let outcome = self.call(version(!is_v1beta1), request.clone()).await?;
                self.only_v1beta1.store(!is_v1beta1, Ordering::Relaxed);
                Ok(outcome)
            }
            outcome => outcome,
        }
    }

    async fn call(&self, version: Version, request: Bytes) -> Result<(Response, Bytes), CallError> {
        let call = Call::start(&self.shared.metrics, &self.endpoint, version);
        let outcome = self.send(version, request).await.and_then(|bytes| Ok((Response::from_wire(&bytes)?, bytes)));
        call.finish(outcome.as_ref().map(|(response, _)| response));
        outcome
    }

    async fn send(&self, version: Version, request: Bytes) -> Result<Bytes, CallError> {
        let deadline = self.shared.settings.deadline;
        let channel = self.connections.next().await?;
        let started = Instant::now();
        match tokio::time::timeout(deadline, wire::call(Channel::clone(&channel), version, request, deadline)).await {
            Ok(Ok(response)) => Ok(response),
            // The function knows the deadline too, and whichever side notices first, the message is the same.
            Ok(Err(status)) if started.elapsed() < deadline.mul_f64(0.99) => Err(self.error_for(&channel, &status)),
            _ => Err(CallError::Deadline(deadline)),
        }
    }

    fn error_for(&self, channel: &Arc<Channel>, status: &tonic::Status) -> CallError {
        match std::error::Error::source(status).map(connection::innermost) {
            Some(cause) => self.connections.discard(channel, cause),
            None => CallError::Refused { code: status.code(), message: status.message().to_owned() },
        }
    }

    async fn call_cached(&self, request: Bytes, tag: Tag) -> Result<Response, CallError> {
        let Some(cache) = &self.shared.cache else { return Ok(self.call_with_retry(request).await?.0) };
        if let Some((bytes, remaining)) = cache.get(&self.endpoint, tag, Instant::now()) {
            let mut response = Response::from_wire(&bytes)?;
            response.meta.ttl = Some(remaining.into());
            return Ok(response);
        }
        let (response, bytes) = self.call_with_retry(request).await?;
        // A fatal result is retried, which a cached one would make pointless.
        if let Some(ttl) = response.ttl().filter(|_| response.fatal().is_none()) {
            cache.put(&self.endpoint, tag, &bytes, ttl, Instant::now());
        }
        Ok(response)
    }
}

#[async_trait]
impl Function for Remote {
    async fn run(&self, request: &Request) -> Result<Response, CallError> {
        let (bytes, tag) = wire::encode(request)?;
        let mut response = self.call_cached(bytes, tag).await?;
        precision::check(request, &mut response)?;
        Ok(response)
    }
}
