//! Connections to the replicas of one function.

use std::error::Error;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use http::uri::Authority;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Identity};

use super::{CertificateSource, Endpoint, Tunnel};
use crate::CallError;
use crate::protocol::SecretData;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long connections are used before the name is resolved again, to find new replicas.
const POOL_LIFETIME: Duration = Duration::from_secs(60);
/// How long a failure to connect answers for everyone who asks, so that they do not each wait out the timeout.
const FAILURE_LIFETIME: Duration = Duration::from_millis(500);
/// gRPC servers hang up on frequent HTTP/2 pings, so a vanished peer is found by TCP's probes.
const KEEPALIVE: Duration = Duration::from_secs(2);

/// One connection to each address of a function's name, used in turn.
pub(super) struct Connections {
    target: String,
    insecure: bool,
    certificates: Option<PathBuf>,
    certificate_source: Option<Arc<dyn CertificateSource>>,
    tunnel: Option<Tunnel>,
    address_book: Option<PathBuf>,
    pool: Mutex<Option<Pool>>,
}

struct Pool {
    channels: Result<Vec<Channel>, CallError>,
    expires: Instant,
    last_used: usize,
}

impl Connections {
    pub(super) fn new(endpoint: &Endpoint, certificates: Option<PathBuf>, tunnel: Option<Tunnel>) -> Self {
        let target = endpoint.target.strip_prefix("dns:///").unwrap_or(&endpoint.target).to_owned();
        Self {
            target,
            insecure: endpoint.insecure,
            certificates,
            certificate_source: None,
            tunnel,
            address_book: None,
            pool: Mutex::default(),
        }
    }

    pub(super) fn with_address_book(self, address_book: Option<PathBuf>) -> Self {
        Self { address_book, ..self }
    }

    pub(super) fn with_certificate_source(self, certificate_source: Option<Arc<dyn CertificateSource>>) -> Self {
        Self { certificate_source, ..self }
    }

    pub(super) async fn next(&self) -> Result<Channel, CallError> {
        let mut slot = self.pool.lock().await;
        let pool = match slot.take().filter(|pool| pool.expires > Instant::now()) {
            Some(pool) => slot.insert(pool),
            None => {
                let channels = self.connect().await;
                let lifetime = if channels.is_ok() { POOL_LIFETIME } else { FAILURE_LIFETIME };
                slot.insert(Pool { channels, expires: Instant::now() + lifetime, last_used: 0 })
            }
        };
        let channels = pool.channels.as_ref().map_err(CallError::clone)?;
        pool.last_used = (pool.last_used + 1) % channels.len();
        Ok(channels[pool.last_used].clone())
    }

    pub(super) async fn probe(&self) -> Result<(), CallError> {
        self.connect().await.map(drop)
    }

    /// Makes the next call connect afresh, and describes the failure.
    pub(super) async fn reset_after_failure(&self, cause: String) -> CallError {
        self.pool.lock().await.take_if(|pool| pool.channels.is_ok());
        CallError::Unreachable { target: self.target.clone(), cause }
    }

    /// Connects to every replica that answers, which is at least one.
    async fn connect(&self) -> Result<Vec<Channel>, CallError> {
        let unreachable = |cause| CallError::Unreachable { target: self.target.clone(), cause };
        let authority = self.target.parse::<Authority>().ok().filter(|authority| authority.port().is_some());
        let authority = authority.ok_or_else(|| unreachable("an endpoint must be host:port".into()))?;
        let tls = self.tls(&authority).await.map_err(unreachable)?;
        let mut addresses: Vec<SocketAddr> = match self.known_address().await {
            Some(address) => vec![address],
            None => with_timeout(tokio::net::lookup_host(&self.target)).await.map_err(unreachable)?.collect(),
        };
        addresses.sort_unstable();

        let attempts =
            join_all(addresses.iter().map(|address| with_timeout(dial(*address, &authority, tls.clone())))).await;
        let channels: Vec<Channel> = attempts.iter().flatten().cloned().collect();
        if channels.is_empty() {
            let cause = attempts.into_iter().find_map(Result::err);
            return Err(unreachable(cause.unwrap_or_else(|| "its name has no address".into())));
        }
        Ok(channels)
    }

    /// Where to connect without asking DNS.
    async fn known_address(&self) -> Option<SocketAddr> {
        if let Some(tunnel) = &self.tunnel {
            return Some(tunnel.address);
        }
        let book = tokio::fs::read_to_string(self.address_book.as_ref()?).await.ok()?;
        book.lines().find_map(|line| line.strip_prefix(&self.target)?.strip_prefix(' ')?.parse().ok())
    }

    async fn tls(&self, authority: &Authority) -> Result<Option<ClientTlsConfig>, String> {
        if self.insecure {
            return Ok(None);
        }
        let given = match (&self.tunnel, &self.certificate_source) {
            (Some(tunnel), _) => tunnel.certificates.clone(),
            (None, Some(source)) if self.certificates.is_none() => source.read().await?,
            (None, _) => None,
        };
        let pem = |name| self.pem(name, given.as_ref());
        let identity = Identity::from_pem(pem("tls.crt").await?, pem("tls.key").await?);
        let authorities = Certificate::from_pem(pem("ca.crt").await?);
        let host = authority.host().trim_matches(['[', ']']);
        Ok(Some(ClientTlsConfig::new().domain_name(host).identity(identity).ca_certificate(authorities)))
    }

    async fn pem(&self, name: &str, given: Option<&SecretData>) -> Result<Vec<u8>, String> {
        if let Some(given) = given {
            return given.get(name).cloned().ok_or_else(|| format!("the client certificate lacks {name}"));
        }
        let folder = self.certificates.as_ref().ok_or(
            "there is no client certificate: set --tls-client-certs-dir or, for development, \
             annotate the Function with plumbline.dev/insecure: \"true\"",
        )?;
        let path = folder.join(name);
        tokio::fs::read(&path).await.map_err(|error| format!("cannot read {}: {error}", path.display()))
    }
}

async fn dial(
    address: SocketAddr,
    authority: &Authority,
    tls: Option<ClientTlsConfig>,
) -> Result<Channel, Box<dyn Error + Send + Sync>> {
    let scheme = if tls.is_some() { "https" } else { "http" };
    let mut endpoint = Channel::from_shared(format!("{scheme}://{address}"))?
        .origin(format!("{scheme}://{authority}").parse()?)
        .connect_timeout(CONNECT_TIMEOUT)
        .tcp_keepalive(Some(KEEPALIVE))
        .tcp_keepalive_interval(Some(KEEPALIVE))
        .tcp_keepalive_retries(Some(3));
    if let Some(tls) = tls {
        endpoint = endpoint.tls_config(tls)?;
    }
    Ok(endpoint.connect().await?)
}

async fn with_timeout<T, E: Into<Box<dyn Error + Send + Sync>>>(
    step: impl Future<Output = Result<T, E>>,
) -> Result<T, String> {
    match timeout(CONNECT_TIMEOUT, step).await {
        Ok(outcome) => outcome.map_err(|error| innermost(&*error.into())),
        Err(_) => Err(format!("no connection within {CONNECT_TIMEOUT:?}")),
    }
}

/// The root cause of an error. The outer layers say only "transport error".
pub(super) fn innermost(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}
