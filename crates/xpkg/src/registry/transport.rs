//! HTTP connections, and where they may lead.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{AUTHORIZATION, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Certificate, Request, RequestBuilder, Response, Url};
use rustls::RootCertStore;

use crate::Options;
use crate::error::{Error, ErrorKind, Result};

const MAX_REDIRECTS: usize = 10;

#[derive(Debug)]
pub(crate) struct Transport {
    pub(super) timeout: Duration,
    user_agent: String,
    roots: Vec<Certificate>,
    skips_verification: bool,
    /// Made on first use, since loading the system's roots takes time. The second ignores proxy settings.
    clients: [OnceLock<Result<reqwest::Client>>; 2],
    /// The registries that turned out to speak plain HTTP. Trying TLS on each request could cost a timeout each time.
    plain: Mutex<HashSet<String>>,
}

impl Transport {
    pub(crate) fn new(options: &Options) -> Result<Self> {
        let mut roots = Vec::new();
        if let Some(pem) = &options.ca_bundle {
            roots = Certificate::from_pem_bundle(pem).unwrap_or_default();
            if roots.is_empty() {
                return Err(Error::invalid("the CA bundle holds no certificate in PEM"));
            }
        }
        Ok(Self {
            timeout: options.timeout,
            user_agent: options.user_agent.clone(),
            roots,
            skips_verification: options.insecure_skip_tls_verify,
            clients: Default::default(),
            plain: Mutex::default(),
        })
    }

    pub(super) fn client(&self, url: &Url) -> Result<reqwest::Client> {
        let is_direct = address_class(url) == AddressClass::Loopback;
        self.clients[usize::from(is_direct)].get_or_init(|| self.build(is_direct)).clone()
    }

    fn build(&self, is_direct: bool) -> Result<reqwest::Client> {
        let mut builder = reqwest::Client::builder()
            .user_agent(&self.user_agent)
            .connect_timeout(self.timeout)
            .redirect(Policy::none())
            .tls_danger_accept_invalid_certs(self.skips_verification)
            .tls_certs_only(system_roots().into_iter().chain(self.roots.clone()));
        if is_direct {
            builder = builder.no_proxy();
        }
        builder.build().map_err(|error| Error::invalid(format!("cannot set up TLS: {}", innermost(&error))))
    }

    pub(super) fn is_plain(&self, host: &str) -> bool {
        self.plain.lock().unwrap_or_else(PoisonError::into_inner).contains(host)
    }

    pub(super) fn set_plain(&self, host: &str, is_plain: bool) {
        let mut hosts = self.plain.lock().unwrap_or_else(PoisonError::into_inner);
        if is_plain {
            hosts.insert(host.into());
        } else {
            hosts.remove(host);
        }
    }

    pub(super) async fn send(&self, request: RequestBuilder, timeout: Duration) -> Result<Response> {
        let request = request.build().map_err(|error| unreachable(&error))?;
        tokio::time::timeout(timeout, self.follow(request)).await.map_err(|_| timed_out(timeout))?
    }

    /// Redirects are followed here, since the client would give credentials to another host that redirects to itself.
    async fn follow(&self, mut request: Request) -> Result<Response> {
        let first = request.url().clone();
        for _ in 0..=MAX_REDIRECTS {
            let again = request.try_clone();
            let response = self.client(request.url())?.execute(request).await.map_err(|error| unreachable(&error))?;
            let (Some(again), Some(next)) = (again, redirection(&response)) else { return Ok(response) };
            request = again;
            if !may_refer(&first, &next) || !may_refer(response.url(), &next) {
                let message = "the registry redirects to plain HTTP or to a local address";
                return Err(Error::new(ErrorKind::Unreachable, message));
            }
            if next.origin() != first.origin() {
                // A body may be a login too.
                if request.body().is_some() {
                    return Ok(response);
                }
                request.headers_mut().remove(AUTHORIZATION);
            }
            *request.url_mut() = next;
        }
        Err(Error::new(ErrorKind::Unreachable, "the registry redirects endlessly"))
    }

    pub(super) async fn chunk(&self, response: &mut Response) -> Result<Option<Bytes>> {
        let next = tokio::time::timeout(self.timeout, response.chunk()).await;
        next.map_err(|_| timed_out(self.timeout))?.map_err(|error| unreachable(&error))
    }

    /// A small body. All of it must come within the time that one piece of a large one may take.
    pub(super) async fn body(&self, mut response: Response, what: &str, limit: u64) -> Result<Vec<u8>> {
        let read = async {
            let mut body = Vec::new();
            while let Some(chunk) = self.chunk(&mut response).await? {
                if (body.len() + chunk.len()) as u64 > limit {
                    return Err(Error::too_large(what, limit));
                }
                body.extend_from_slice(&chunk);
            }
            Ok(body)
        };
        tokio::time::timeout(self.timeout, read).await.map_err(|_| timed_out(self.timeout))?
    }
}

/// The authorities that the system trusts, without any that rustls cannot use. A minimal image may have none.
fn system_roots() -> Vec<Certificate> {
    let mut roots = Vec::new();
    for certificate in rustls_native_certs::load_native_certs().certs {
        if RootCertStore::empty().add(certificate.clone()).is_ok()
            && let Ok(root) = Certificate::from_der(&certificate)
        {
            roots.push(root);
        }
    }
    roots
}

/// Where a host is, as far as its name tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AddressClass {
    Loopback,
    /// Where clouds keep their metadata services.
    LinkLocal,
    Private,
    Public,
}

pub(super) fn address_class(url: &Url) -> AddressClass {
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    match host.trim_matches(['[', ']']).parse::<IpAddr>().map(|address| address.to_canonical()) {
        Err(_) if host == "localhost" || host.ends_with(".localhost") => AddressClass::Loopback,
        Ok(address) if address.is_loopback() || address.is_unspecified() => AddressClass::Loopback,
        Ok(IpAddr::V4(address)) if address.is_link_local() => AddressClass::LinkLocal,
        Ok(IpAddr::V6(address)) if address.is_unicast_link_local() => AddressClass::LinkLocal,
        Ok(IpAddr::V4(address)) if address.is_private() => AddressClass::Private,
        _ => AddressClass::Public,
    }
}

/// Whether a registry may send us to an address: not from TLS to plain text, nor from outside to this machine.
pub(super) fn may_refer(from: &Url, to: &Url) -> bool {
    let is_local = matches!(address_class(to), AddressClass::Loopback | AddressClass::LinkLocal);
    (to.scheme() == "https" || to.scheme() == from.scheme()) && (!is_local || address_class(from) == address_class(to))
}

fn redirection(response: &Response) -> Option<Url> {
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection())?;
    response.url().join(location.to_str().ok()?).ok()
}

fn timed_out(timeout: Duration) -> Error {
    Error::new(ErrorKind::Unreachable, format!("the registry did not answer within {timeout:?}"))
}

/// The error for a failed request. It has only the innermost cause: the outer ones name URLs, which may be signed and
/// differ each time.
fn unreachable(error: &reqwest::Error) -> Error {
    let cause = if error.is_timeout() { "the connection timed out".into() } else { innermost(error) };
    // What follows says how many seconds ago a certificate expired.
    let cause = cause.split(": verification time").next().unwrap_or_default();
    Error::new(ErrorKind::Unreachable, format!("the registry cannot be reached: {cause}"))
}

fn innermost(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registry_cannot_refer_to_plain_text_or_inwards() {
        let may = |from: &str, to: &str| may_refer(&from.parse().unwrap(), &to.parse().unwrap());
        assert!(may("https://a.example", "https://cdn.example"));
        assert!(may("http://127.0.0.1:1", "http://localhost:2"));
        for to in
            ["http://cdn.example", "https://localhost", "https://[::ffff:127.0.0.1]", "https://[fe80::1]", "file:///x"]
        {
            assert!(!may("https://a.example", to), "{to}");
        }
    }
}
