//! The OCI distribution protocol.
//!
//! It is spoken here rather than through a client library because every body must be bounded as it arrives, and a
//! token must never outlive the credentials that it was got with.

pub(crate) mod challenge;
mod pull;
mod push;
#[cfg(test)]
mod tests;
mod transport;

use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderValue, RETRY_AFTER};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;

use self::challenge::Challenge;
pub(crate) use self::transport::Transport;
use self::transport::{AddressClass, address_class};
use crate::credentials::Login;
use crate::error::{Error, ErrorKind, Result, quoted};
use crate::{Credentials, Limits, Reference};

const MAX_ERROR_BYTES: u64 = 64 << 10;
/// How long to wait before each further attempt at a request that the registry was too busy for.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
/// The limit on what a registry may ask for with `Retry-After`.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(20);

/// A session with one repository, which keeps its token. It connects when it is first asked for something.
pub(crate) struct Repository<'a> {
    transport: &'a Transport,
    limits: &'a Limits,
    credentials: &'a Credentials,
    host: String,
    name: String,
    /// What a token must allow.
    actions: &'static str,
    /// The logins that have not been refused, once the registry has asked for one.
    logins: Option<Vec<Login>>,
    is_anonymous: bool,
    challenge: Option<Challenge>,
    authorization: Option<HeaderValue>,
}

/// Adds the headers and the body to a request, as often as it is sent.
type Fill<'a> = &'a (dyn Fn(RequestBuilder) -> RequestBuilder + Sync);

impl<'a> Repository<'a> {
    pub(crate) fn new(
        transport: &'a Transport,
        limits: &'a Limits,
        at: &Reference,
        credentials: &'a Credentials,
    ) -> Self {
        let (host, name) = at.address();
        Self {
            transport,
            limits,
            credentials,
            host: host.into(),
            name,
            actions: "pull",
            logins: None,
            is_anonymous: true,
            challenge: None,
            authorization: None,
        }
    }

    fn url(&self, path: &str) -> Result<Url> {
        let scheme = if self.transport.is_plain(&self.host) { "http" } else { "https" };
        let url = format!("{scheme}://{}/v2/{}/{path}", self.host, self.name).parse();
        url.map_err(|_| Error::invalid(format!("{} is not a host", quoted(&self.host))))
    }

    /// Sends a request until it is neither challenged nor asked to retry.
    async fn send(&mut self, method: Method, mut url: Url, fill: Fill<'_>) -> Result<Response> {
        let mut delays = RETRY_DELAYS.iter();
        // A login that has worked may only need a new token, so it is tried once more.
        let mut has_logged_in = false;
        loop {
            let response = self.connect(&method, &mut url, fill).await?;
            let status = response.status();
            if is_retryable(status)
                && let Some(delay) = delays.next()
            {
                tokio::time::sleep(retry_after(&response).unwrap_or(*delay).min(MAX_RETRY_DELAY)).await;
            } else if !matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
                return Ok(response);
            } else if response.url().origin() != self.url("")?.origin() {
                return self.retry_anonymously(method, response, fill).await;
            } else {
                self.challenge = Challenge::of(&response).or(self.challenge.take());
                let logged_in = self.log_in(&url, has_logged_in).await;
                has_logged_in = true;
                match logged_in {
                    // A quota or a policy may be the reason, which only the registry's own words tell.
                    Err(error) if error.kind() == ErrorKind::Denied && status == StatusCode::FORBIDDEN => {
                        return Ok(response);
                    }
                    outcome => outcome?,
                }
            }
        }
    }

    /// Tries TLS first. As for Crossplane, a registry on this machine or at a private address may do without.
    async fn connect(&self, method: &Method, url: &mut Url, fill: Fill<'_>) -> Result<Response> {
        let failure = match self.attempt(method, url, fill).await {
            Ok(response) => return Ok(response),
            Err(failure) => failure,
        };
        let is_local = matches!(address_class(url), AddressClass::Loopback | AddressClass::Private)
            && self.authorization.is_none();
        let is_untrusted = failure.to_string().contains("certificate");
        if url.scheme() == "http" {
            self.transport.set_plain(&self.host, false);
        } else if is_local && !is_untrusted && url.set_scheme("http").is_ok() {
            let response = self.attempt(method, url, fill).await?;
            // That is how a server with TLS answers plain text.
            if response.status() != StatusCode::BAD_REQUEST {
                self.transport.set_plain(&self.host, true);
                return Ok(response);
            }
        }
        Err(failure)
    }

    async fn attempt(&self, method: &Method, url: &Url, fill: Fill<'_>) -> Result<Response> {
        const UPLOAD: Duration = Duration::from_secs(3600);
        let mut request = fill(self.transport.client(url)?.request(method.clone(), url.clone()));
        if let Some(header) = &self.authorization
            && self.url("").is_ok_and(|own| own.origin() == url.origin())
        {
            request = request.header(AUTHORIZATION, header);
        }
        self.transport.send(request, if method == Method::PUT { UPLOAD } else { self.transport.timeout }).await
    }

    /// Goes on to the next login that the challenge can be answered with.
    async fn log_in(&mut self, asker: &Url, was_refused: bool) -> Result<()> {
        let mut logins = match self.logins.take() {
            Some(logins) => logins,
            None => self.credentials.logins(&self.host, &self.name).await?,
        };
        self.is_anonymous &= logins.iter().all(|login| *login == Login::Anonymous);
        let scope = format!("repository:{}:{}", self.name, self.actions);
        let challenge = self.challenge.as_ref().unwrap_or(&Challenge::Basic);
        for index in usize::from(was_refused)..logins.len() {
            self.authorization = challenge.answer(self.transport, asker, &logins[index], Some(&scope)).await?;
            if self.authorization.is_some() {
                self.logins = Some(logins.split_off(index));
                return Ok(());
            }
        }
        let message = if self.is_anonymous {
            "the registry wants credentials, and there are none for it; or the repository does not exist"
        } else {
            "the registry refused the credentials"
        };
        Err(Error::new(ErrorKind::Denied, message))
    }

    /// Answers the challenge of another registry that a gateway has redirected to. It must not get the first's
    /// credentials.
    async fn retry_anonymously(&self, method: Method, refusal: Response, fill: Fill<'_>) -> Result<Response> {
        let (Some(challenge), url) = (Challenge::of(&refusal), refusal.url()) else { return Ok(refusal) };
        let Some(header) = challenge.answer(self.transport, url, &Login::Anonymous, None).await? else {
            return Ok(refusal);
        };
        let request = fill(self.transport.client(url)?.request(method, url.clone())).header(AUTHORIZATION, header);
        self.transport.send(request, self.transport.timeout).await
    }

    /// Turns any answer but success into an error.
    async fn ensure_success(&self, response: Response, what: &str) -> Result<Response> {
        let status = response.status();
        let kind = match status {
            _ if status.is_success() => return Ok(response),
            StatusCode::NOT_FOUND => {
                return Err(Error::new(ErrorKind::NotFound, format!("the registry has no {what}")));
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => ErrorKind::Denied,
            // It may come from a proxy, and says nothing about the package.
            _ => ErrorKind::Unreachable,
        };
        let body = self.transport.body(response, what, MAX_ERROR_BYTES).await.unwrap_or_default();
        let body: Value = serde_json::from_slice(&body).unwrap_or_default();
        let reason =
            body["errors"][0]["message"].as_str().map(|text| format!(": {}", quoted(text))).unwrap_or_default();
        Err(Error::new(kind, format!("the registry answered {status} for the {what}{reason}")))
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok().map(Duration::from_secs)
}

fn is_retryable(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT)
}
