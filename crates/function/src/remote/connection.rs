//! Connections to the replicas of one function.

use std::error::Error;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use http::uri::Authority;
use parking_lot::Mutex;
use tokio::time::timeout;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Identity};

use super::pool::Pool;
use super::{CertificateSource, Endpoint, Tunnel};
use crate::CallError;
use crate::protocol::SecretData;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long the call that starts a renewal waits for it. After a quiet spell, the old connections may lead to pods that
/// have gone.
const RENEWAL_WAIT: Duration = Duration::from_millis(250);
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
    pool: Mutex<Pool<Channel>>,
    /// Held while connecting, so that callers share one attempt.
    connecting: tokio::sync::Mutex<()>,
}

impl Connections {
    pub(super) fn new(endpoint: &Endpoint, certificates: Option<PathBuf>, tunnel: Option<Tunnel>) -> Self {
        let target = endpoint.target.strip_prefix("dns:///").unwrap_or(&endpoint.target).to_owned();
        let unconnected = CallError::Unreachable { target: target.clone(), cause: "it is not connected".into() };
        Self {
            target,
            insecure: endpoint.insecure,
            certificates,
            certificate_source: None,
            tunnel,
            address_book: None,
            pool: Mutex::new(Pool::new(unconnected, Instant::now())),
            connecting: tokio::sync::Mutex::default(),
        }
    }

    pub(super) fn with_address_book(self, address_book: Option<PathBuf>) -> Self {
        Self { address_book, ..self }
    }

    pub(super) fn with_certificate_source(self, certificate_source: Option<Arc<dyn CertificateSource>>) -> Self {
        Self { certificate_source, ..self }
    }

    pub(super) async fn next(self: &Arc<Self>) -> Result<Arc<Channel>, CallError> {
        if self.pool.lock().claim_renewal(Instant::now()) {
            let this = self.clone();
            let renewal = tokio::spawn(async move {
                let _turn = this.connecting.lock().await;
                this.refill().await;
            });
            drop(timeout(RENEWAL_WAIT, renewal).await);
        }
        if self.needs_repair() {
            let _turn = self.connecting.lock().await;
            if self.needs_repair() {
                self.refill().await;
            }
        }
        self.pool.lock().pick()
    }

    fn needs_repair(&self) -> bool {
        self.pool.lock().needs_repair(Instant::now())
    }

    async fn refill(&self) {
        let outcome = self.connect().await;
        self.pool.lock().update(outcome, Instant::now());
    }

    pub(super) async fn probe(&self) -> Result<(), CallError> {
        self.connect().await.map(drop)
    }

    /// Stops using a connection that has failed, and describes the failure.
    pub(super) fn discard(&self, broken: &Arc<Channel>, cause: String) -> CallError {
        let failure = CallError::Unreachable { target: self.target.clone(), cause };
        self.pool.lock().discard(broken, failure.clone(), Instant::now());
        failure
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

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_connection_over_ipv6_outlasts_a_renewal_that_fails() {
        let listener = TcpListener::bind("[::1]:0").await;
        let listener = listener.expect("the test needs ::1, from `sysctl net.ipv6.conf.lo.disable_ipv6=0`");
        let target = format!("dns:///{}", listener.local_addr().unwrap());
        let endpoint = Endpoint { name: "f".into(), package: "f".into(), target, insecure: true };
        let connections = Arc::new(Connections::new(&endpoint, None, None));
        let first = connections.next().await.unwrap();
        let _served = listener.accept().await.unwrap();
        drop(listener);

        connections.refill().await;
        assert!(Arc::ptr_eq(&connections.next().await.unwrap(), &first));

        connections.discard(&first, "reset".into());
        assert!(connections.next().await.unwrap_err().to_string().contains("refused"));
    }
}
