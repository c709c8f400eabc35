//! The only way from the engine to the API server, on which a test can make things go wrong.

pub(crate) mod relayed;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt};
use http_body_util::{Full, StreamBody};
use hyper::body::{Frame, Incoming};
use parking_lot::Mutex;
use plumb_local::Credentials;
use tokio::sync::broadcast;
use tonic::body::Body;

use self::relayed::{Relayed, RequestKind, expired_watch, refusal, reply_like};
use crate::checker::Checker;
use crate::server::{Reply, Server};
use crate::wait::until;
use crate::{Client, Gate};

/// Which of the engine's requests a fault hits. Tests share the proxy, so a path must be the test's own.
#[derive(Clone, Debug)]
pub struct Requests {
    kind: RequestKind,
    path: String,
    limit: usize,
}

impl Requests {
    /// Gets and lists whose path contains `path`.
    pub fn reads(path: &str) -> Self {
        Self { kind: RequestKind::Read, path: path.to_owned(), limit: usize::MAX }
    }

    /// Watches whose path contains `path`.
    pub fn watches(path: &str) -> Self {
        Self { kind: RequestKind::Watch, ..Self::reads(path) }
    }

    /// Writes other than of status, dry runs included, whose path contains `path`.
    pub fn writes(path: &str) -> Self {
        Self { kind: RequestKind::Write, ..Self::reads(path) }
    }

    /// Writes of status whose path contains `path`.
    pub fn status_writes(path: &str) -> Self {
        Self { kind: RequestKind::StatusWrite, ..Self::reads(path) }
    }

    /// Narrows them to the next so many requests.
    #[must_use]
    pub fn next(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    fn include(&self, kind: RequestKind, path: &str) -> bool {
        self.kind == kind && path.contains(&self.path)
    }
}

/// What happens to a request.
#[derive(Clone, Debug)]
pub enum Effect {
    /// It is answered with this HTTP status, and never reaches the API server.
    Fail(u16),
    /// It takes effect, but the stream breaks before the reply.
    LoseReply,
    /// It waits at the gate, and then goes on.
    Hold(Gate),
    /// For watches, open ones too: their events wait until the fault is lifted.
    Lag,
    /// For watches: they are told that their resource version is too old.
    Expire,
}

#[derive(Debug)]
struct Rule {
    requests: Requests,
    effect: Effect,
    hits: AtomicUsize,
}

/// A fault in force. Dropping it lifts it.
#[must_use = "dropping a fault lifts it"]
pub struct Fault {
    rule: Arc<Rule>,
    relay: Arc<Relay>,
}

impl Fault {
    /// Waits until it has hit so many requests.
    #[track_caller]
    pub fn await_hits(&self, count: usize) {
        until("the fault has hit", || self.rule.hits.load(Ordering::SeqCst) >= count);
    }
}

impl Drop for Fault {
    fn drop(&mut self) {
        self.relay.rules.lock().retain(|rule| !Arc::ptr_eq(rule, &self.rule));
    }
}

/// A proxy in front of the API server. It also shows every status write to the checker.
pub struct Proxy {
    pub(crate) url: String,
    relay: Arc<Relay>,
    _server: Server,
}

impl Proxy {
    pub(crate) fn start(upstream: Client, credentials: &Credentials, checker: Checker) -> Self {
        let port = plumb_local::free_port().unwrap();
        let relay = Arc::new(Relay { upstream, checker, rules: Mutex::default(), cuts: broadcast::channel(64).0 });
        let shared = relay.clone();
        let server = Server::start_as_api_server(
            port,
            credentials,
            Arc::new(move |request| shared.clone().handle(request).boxed()),
        );
        Self { url: format!("https://127.0.0.1:{port}"), relay, _server: server }
    }

    /// Puts a fault in force.
    pub fn inject(&self, requests: Requests, effect: Effect) -> Fault {
        let rule = Arc::new(Rule { requests, effect, hits: AtomicUsize::new(0) });
        self.relay.rules.lock().push(rule.clone());
        Fault { rule, relay: self.relay.clone() }
    }

    /// Ends the open watches whose path contains `path`. Events that lag on them are lost.
    pub fn cut_watches(&self, path: &str) {
        let _ = self.relay.cuts.send(path.to_owned());
    }
}

struct Relay {
    upstream: Client,
    checker: Checker,
    rules: Mutex<Vec<Arc<Rule>>>,
    cuts: broadcast::Sender<String>,
}

impl Relay {
    async fn handle(self: Arc<Self>, request: http::Request<Incoming>) -> io::Result<Reply> {
        let request = Relayed::read(request).await?;
        let (kind, path) = (request.kind, request.path().to_owned());
        let effect = self.effect_on(kind, &path);
        match effect.clone() {
            Some(Effect::Fail(code)) => return Ok(refusal(code)),
            Some(Effect::Expire) => return Ok(expired_watch()),
            Some(Effect::Hold(gate)) => tokio::task::spawn_blocking(move || gate.pass()).await?,
            Some(Effect::LoseReply | Effect::Lag) | None => {}
        }

        let answer = request.forward(&self.upstream).await?;
        let reply = reply_like(&answer);
        let content = if kind == RequestKind::Watch {
            self.relay_events(path, answer)
        } else {
            let content = answer.bytes().await.map_err(io::Error::other)?;
            if kind == RequestKind::StatusWrite && request.changes_something() {
                self.checker.saw_status_write(&path, &request.body, reply.status().is_success().then_some(&content));
            }
            Body::new(Full::new(content))
        };
        if matches!(effect, Some(Effect::LoseReply)) {
            return Err(io::Error::other("the reply was lost"));
        }
        Ok(reply.map(|()| content))
    }

    fn effect_on(&self, kind: RequestKind, path: &str) -> Option<Effect> {
        let applies = |rule: &&Arc<Rule>| {
            rule.requests.include(kind, path) && rule.hits.load(Ordering::SeqCst) < rule.requests.limit
        };
        let rules = self.rules.lock();
        let rule = rules.iter().find(applies)?;
        rule.hits.fetch_add(1, Ordering::SeqCst);
        Some(rule.effect.clone())
    }

    fn relay_events(self: &Arc<Self>, path: String, answer: reqwest::Response) -> Body {
        let (relay, mut cuts, own_path) = (self.clone(), self.cuts.subscribe(), path.clone());
        let cut = async move { while cuts.recv().await.is_ok_and(|cut| !own_path.contains(&cut)) {} };
        let delay = move |chunk: Bytes| {
            let (relay, path) = (relay.clone(), path.clone());
            async move {
                while relay.lags(&path) {
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
                Ok(Frame::data(chunk))
            }
        };
        Body::new(StreamBody::new(answer.bytes_stream().and_then(delay).take_until(cut)))
    }

    fn lags(&self, path: &str) -> bool {
        let rules = self.rules.lock();
        rules.iter().any(|rule| matches!(rule.effect, Effect::Lag) && rule.requests.include(RequestKind::Watch, path))
    }
}
