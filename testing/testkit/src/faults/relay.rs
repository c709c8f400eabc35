//! The engine's only way to the API server. It finds each request's scenario, and injects that scenario's faults.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use http_body_util::Full;
use hyper::body::Incoming;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::sleep;
use tonic::body::Body;

use super::admin::Admin;
use super::concurrent_writes;
use super::kinds::revision;
use super::scenario::{InFlight, Scenario, Scenarios};
use super::schedule::{FaultEffect, READ, WRITE};
use super::trace::{Arrival, Write};
use super::watch_faults::{Relist, WatchFaults};
use crate::proxy::relayed::{Relayed, RequestKind, expired_watch, refusal, reply_like};
use crate::server::Reply;
use crate::{Client, Object};

/// Longer than the engine waits before it retries, and than it keeps quiet about a slow write.
pub(super) const DELAY: Duration = Duration::from_secs(3);

pub(super) struct Relay {
    upstream: Client,
    pub(super) admin: Admin,
    pub(super) scenarios: Arc<Scenarios>,
    pub(super) watch_faults: WatchFaults,
    /// While set, nothing gets through.
    pub(super) is_down: AtomicBool,
    /// When the programs were last killed. What they had sent, and was not let in by then, is dropped.
    pub(super) killed_at: Mutex<Option<Instant>>,
    /// The number of the running process. There is none while two of them run.
    pub(super) process: Mutex<Option<usize>>,
}

impl Relay {
    pub(super) fn new(upstream: Client, admin: Admin, scenarios: Arc<Scenarios>) -> Self {
        Self {
            upstream,
            admin,
            scenarios,
            watch_faults: WatchFaults::default(),
            is_down: false.into(),
            killed_at: None.into(),
            process: None.into(),
        }
    }

    pub(super) async fn handle(self: Arc<Self>, request: http::Request<Incoming>) -> io::Result<Reply> {
        let request = Relayed::read(request).await?;
        if self.is_down.load(Ordering::SeqCst) {
            return Err(broken());
        }
        let (resource, name) = request.address();
        if request.kind == RequestKind::Watch {
            return self.watch(&request, &resource).await;
        }
        if request.kind == RequestKind::Read && name.is_empty() {
            return self.list(request, &resource).await;
        }
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let name = if name.is_empty() { body.name().to_owned() } else { name };
        let Some(scenario) = self.scenarios.of(&name, &body) else { return self.forward(&request).await };
        let target = format!("{}-{resource}", request.method().as_str().to_lowercase());
        self.in_scenario(&scenario, Sent { request, target, name, body }).await
    }

    async fn forward(&self, request: &Relayed) -> io::Result<Reply> {
        let answer = request.forward(&self.upstream).await?;
        let reply = reply_like(&answer);
        let content = answer.bytes().await.map_err(io::Error::other)?;
        Ok(reply.map(|()| Body::new(Full::new(content))))
    }

    async fn watch(&self, request: &Relayed, plural: &str) -> io::Result<Reply> {
        if request.parameter("resourceVersion").parse().is_ok_and(|since| self.watch_faults.is_compacted(plural, since))
        {
            return Ok(expired_watch());
        }
        let answer = request.forward(&self.upstream).await?;
        Ok(reply_like(&answer).map(|()| self.watch_faults.relay_events(plural, answer)))
    }

    async fn list(&self, mut request: Relayed, plural: &str) -> io::Result<Reply> {
        // Before it resumes a watch, the engine asks for one object to learn the server's version. That is no relist.
        if request.parameter("limit") == "1" && request.parameter("continue").is_empty() {
            return self.forward(&request).await;
        }
        let relist = self.watch_faults.relists.lock().remove(plural).unwrap_or(Relist::Plain);
        if relist == Relist::ExpiredPage {
            if !request.parameter("continue").is_empty() {
                return Ok(refusal(410));
            }
            request.set_parameter("limit", "1");
            self.watch_faults.relists.lock().insert(plural.to_owned(), relist);
        }
        let reply = self.forward(&request).await;
        if relist == Relist::Stale {
            sleep(DELAY).await;
        }
        reply
    }

    async fn in_scenario(self: Arc<Self>, scenario: &Arc<Scenario>, sent: Sent) -> io::Result<Reply> {
        let targets = match sent.target.as_str() {
            _ if !sent.request.changes_something() => vec![READ],
            "post-events" => Vec::new(),
            exact => vec![exact, WRITE],
        };
        let (flight, arrived, effect) = scenario.admit(&targets, *self.process.lock()).ok_or_else(broken)?;
        // Once it counts as in flight, a restart either waits for the request or has set the time of the kill.
        if self.killed_at.lock().is_some_and(|killed_at| sent.request.connected_at() < killed_at) {
            return Err(broken());
        }
        match effect {
            Some(FaultEffect::KillBefore) => return Err(broken()),
            Some(FaultEffect::Refuse(code)) => return Ok(refusal(code)),
            _ => {}
        }
        // What has been let in goes on to its end, even if its sender dies.
        let (caller, reply) = oneshot::channel();
        tokio::spawn(async move { self.deliver(flight, sent, arrived, effect, caller).await });
        reply.await.map_err(|_| broken())
    }

    async fn deliver(
        &self,
        flight: InFlight,
        sent: Sent,
        arrived: Arrival,
        effect: Option<FaultEffect>,
        caller: oneshot::Sender<Reply>,
    ) {
        let scenario = &flight.0;
        // Dropping the sender breaks the stream at once, so that the engine retries before the write lands.
        let caller = (effect != Some(FaultEffect::CommitLate)).then_some(caller);
        match effect {
            Some(FaultEffect::Delay | FaultEffect::CommitLate) => sleep(DELAY).await,
            Some(FaultEffect::ConcurrentWrite(how)) => concurrent_writes::begin(how, scenario, &self.admin).await,
            _ => {}
        }
        if let Ok(answer) = sent.request.forward(&self.upstream).await {
            let reply = reply_like(&answer);
            let (code, content) = (reply.status().as_u16(), answer.bytes().await.ok());
            let answered = Instant::now();
            let mut is_answered = false;
            if let Some(caller) = caller
                && let Some(content) = content.clone()
                && !matches!(effect, Some(FaultEffect::KillAfter | FaultEffect::LoseReply))
            {
                is_answered = caller.send(reply.map(|()| Body::new(Full::new(content)))).is_ok();
            }
            if sent.request.changes_something() {
                let stored: Value = serde_json::from_slice(&content.unwrap_or_default()).unwrap_or_default();
                let Sent { target, name, body, .. } = sent;
                let answered = is_answered.then_some(answered);
                scenario.update(|state| {
                    state.expect(&stored);
                    state.trace.writes.push(Write {
                        target,
                        name,
                        body,
                        code,
                        revision: revision(&stored),
                        arrived,
                        answered,
                    });
                });
            }
        }
        if let Some(FaultEffect::ConcurrentWrite(how)) = effect {
            concurrent_writes::end(how, scenario, &self.admin).await;
        }
    }
}

/// A request about one of a scenario's objects.
struct Sent {
    request: Relayed,
    target: String,
    name: String,
    body: Value,
}

fn broken() -> io::Error {
    io::Error::other("the connection broke")
}
