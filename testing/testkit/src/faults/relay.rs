//! The engine's only way to the API server. It finds each request's lane, and does to it what that lane's faults say.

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
use super::kinds::revision;
use super::lane::{InFlight, Lane, Lanes};
use super::meddling;
use super::schedule::{Harm, READ, WRITE};
use super::sky::{Relist, Sky};
use super::trace::{Moment, Write};
use crate::proxy::relayed::{Relayed, RequestKind, expired_watch, refusal, reply_like};
use crate::server::Reply;
use crate::{Client, Object};

/// Longer than the engine waits before it retries, and than it keeps quiet about a slow write.
pub(super) const DELAY: Duration = Duration::from_secs(3);

pub(super) struct Relay {
    upstream: Client,
    pub(super) admin: Admin,
    pub(super) lanes: Arc<Lanes>,
    pub(super) sky: Sky,
    /// While set, nothing gets through.
    pub(super) is_down: AtomicBool,
    /// When the programs were last killed. What they had sent, and was not let in by then, is dropped.
    pub(super) killed_at: Mutex<Option<Instant>>,
    /// The number of the running process. There is none while two of them run.
    pub(super) process: Mutex<Option<usize>>,
}

impl Relay {
    pub(super) fn new(upstream: Client, admin: Admin, lanes: Arc<Lanes>) -> Self {
        Self {
            upstream,
            admin,
            lanes,
            sky: Sky::default(),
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
        let Some(lane) = self.lanes.of(&name, &body) else { return self.pass(&request).await };
        let target = format!("{}-{resource}", request.method().as_str().to_lowercase());
        self.in_lane(&lane, Sent { request, target, name, body }).await
    }

    async fn pass(&self, request: &Relayed) -> io::Result<Reply> {
        let answer = request.forward(&self.upstream).await?;
        let reply = reply_like(&answer);
        let content = answer.bytes().await.map_err(io::Error::other)?;
        Ok(reply.map(|()| Body::new(Full::new(content))))
    }

    async fn watch(&self, request: &Relayed, plural: &str) -> io::Result<Reply> {
        if request.parameter("resourceVersion").parse().is_ok_and(|since| self.sky.is_compacted(plural, since)) {
            return Ok(expired_watch());
        }
        let answer = request.forward(&self.upstream).await?;
        Ok(reply_like(&answer).map(|()| self.sky.carry(plural, answer)))
    }

    async fn list(&self, mut request: Relayed, plural: &str) -> io::Result<Reply> {
        let relist = self.sky.relists.lock().remove(plural).unwrap_or(Relist::Plain);
        if relist == Relist::ExpiredPage {
            if !request.parameter("continue").is_empty() {
                return Ok(refusal(410));
            }
            request.set_parameter("limit", "1");
            self.sky.relists.lock().insert(plural.to_owned(), relist);
        }
        let reply = self.pass(&request).await;
        if relist == Relist::Stale {
            sleep(DELAY).await;
        }
        reply
    }

    async fn in_lane(self: Arc<Self>, lane: &Arc<Lane>, sent: Sent) -> io::Result<Reply> {
        let targets = match sent.target.as_str() {
            _ if !sent.request.changes_something() => vec![READ],
            "post-events" => Vec::new(),
            exact => vec![exact, WRITE],
        };
        let (flight, arrived, harm) = lane.admit(&targets, *self.process.lock()).ok_or_else(broken)?;
        // Once it counts as in flight, a restart either waits for the request or has set the time of the kill.
        if self.killed_at.lock().is_some_and(|killed_at| sent.request.connected_at() < killed_at) {
            return Err(broken());
        }
        match harm {
            Some(Harm::KillBefore) => return Err(broken()),
            Some(Harm::Refuse(code)) => return Ok(refusal(code)),
            _ => {}
        }
        // What has been let in goes on to its end, even if its sender dies.
        let (caller, reply) = oneshot::channel();
        tokio::spawn(async move { self.deliver(flight, sent, arrived, harm, caller).await });
        reply.await.map_err(|_| broken())
    }

    async fn deliver(
        &self,
        flight: InFlight,
        sent: Sent,
        arrived: Moment,
        harm: Option<Harm>,
        caller: oneshot::Sender<Reply>,
    ) {
        let lane = &flight.0;
        let caller = (harm != Some(Harm::CommitLate)).then_some(caller);
        match harm {
            Some(Harm::Delay | Harm::CommitLate) => sleep(DELAY).await,
            Some(Harm::Meddle(how)) => meddling::begin(how, lane, &self.admin).await,
            _ => {}
        }
        if let Ok(answer) = sent.request.forward(&self.upstream).await {
            let reply = reply_like(&answer);
            let (code, content) = (reply.status().as_u16(), answer.bytes().await.ok());
            let caller = caller.filter(|_| !matches!(harm, Some(Harm::KillAfter | Harm::LoseReply)));
            let answered = Instant::now();
            let reply = content.clone().map(|content| reply.map(|()| Body::new(Full::new(content))));
            let is_heard = caller.zip(reply).is_some_and(|(caller, reply)| caller.send(reply).is_ok());
            if sent.request.changes_something() {
                let stored: Value = serde_json::from_slice(&content.unwrap_or_default()).unwrap_or_default();
                let (Sent { target, name, body, .. }, answered) = (sent, is_heard.then_some(answered));
                lane.update(|state| {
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
        if let Some(Harm::Meddle(how)) = harm {
            meddling::end(how, lane, &self.admin).await;
        }
    }
}

/// A request about one of a lane's objects.
struct Sent {
    request: Relayed,
    target: String,
    name: String,
    body: Value,
}

fn broken() -> io::Error {
    io::Error::other("the connection broke")
}
