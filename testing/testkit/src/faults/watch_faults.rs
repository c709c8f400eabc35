//! What happens to the engine's watches and lists, which all scenarios share.

use std::collections::{HashMap, VecDeque};
use std::io;

use bytes::Bytes;
use http_body_util::StreamBody;
use hyper::body::Frame;
use parking_lot::Mutex;
use tokio::sync::watch;
use tonic::body::Body;

/// What an open watch does with its events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flow {
    Open,
    Held,
    /// It breaks, and what it held is lost.
    Cut,
}

/// What happens to the next list of a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Relist {
    Plain,
    /// Its answer is old by the time that it arrives.
    Stale,
    /// It comes in pages, and its token expires after the first.
    ExpiredPage,
}

#[derive(Default)]
pub(super) struct WatchFaults {
    /// The engine's watches, each with the plural of its kind.
    watches: Mutex<Vec<(String, watch::Sender<Flow>)>>,
    /// The oldest revision that each kind can still be watched from.
    oldest_revisions: Mutex<HashMap<String, u64>>,
    pub(super) relists: Mutex<HashMap<String, Relist>>,
}

impl WatchFaults {
    /// Sets the flow of a kind's open watches, or of all, and returns those.
    pub(super) fn set_flow(&self, plural: Option<&str>, flow: Flow) -> Vec<watch::Sender<Flow>> {
        let watches = self.watches.lock();
        let mut open = Vec::new();
        for (_, watch) in watches.iter().filter(|(own, _)| plural.is_none_or(|plural| plural == own)) {
            if watch.send(flow).is_ok() {
                open.push(watch.clone());
            }
        }
        open
    }

    pub(super) fn open_watches(&self) -> usize {
        self.watches.lock().iter().filter(|(_, watch)| !watch.is_closed()).count()
    }

    /// Forgets a kind's history before a revision, as etcd's compaction does.
    pub(super) fn compact(&self, plural: &str, revision: u64) {
        self.oldest_revisions.lock().insert(plural.to_owned(), revision);
    }

    pub(super) fn is_compacted(&self, plural: &str, revision: u64) -> bool {
        self.oldest_revisions.lock().get(plural).is_some_and(|oldest| revision < *oldest)
    }

    /// Passes a watch's events on.
    pub(super) fn relay_events(&self, plural: &str, upstream: reqwest::Response) -> Body {
        let (sender, flow) = watch::channel(Flow::Open);
        let mut watches = self.watches.lock();
        watches.retain(|(_, watch)| !watch.is_closed());
        watches.push((plural.to_owned(), sender));
        let events = Events { upstream: Some(upstream), flow, held: VecDeque::new() };
        let frames = futures::stream::unfold(events, |mut events| async { Some((events.next().await?, events)) });
        Body::new(StreamBody::new(frames))
    }
}

struct Events {
    upstream: Option<reqwest::Response>,
    flow: watch::Receiver<Flow>,
    /// Reading goes on while events are held, or they would fill the connection that all watches share.
    held: VecDeque<Bytes>,
}

impl Events {
    async fn next(&mut self) -> Option<io::Result<Frame<Bytes>>> {
        loop {
            let flow = *self.flow.borrow_and_update();
            match flow {
                Flow::Cut => return Some(Err(io::Error::other("the watch was cut"))),
                Flow::Open if !self.held.is_empty() || self.upstream.is_none() => {
                    return self.held.pop_front().map(|chunk| Ok(Frame::data(chunk)));
                }
                Flow::Open | Flow::Held => {}
            }
            let Some(upstream) = &mut self.upstream else {
                self.flow.changed().await.ok()?;
                continue;
            };
            tokio::select! {
                changed = self.flow.changed() => changed.ok()?,
                chunk = upstream.chunk() => match chunk {
                    Ok(Some(chunk)) => self.held.push_back(chunk),
                    _ => self.upstream = None,
                }
            }
        }
    }
}
