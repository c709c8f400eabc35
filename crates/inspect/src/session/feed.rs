//! Lists and watches a changing set of scopes, and reports on one channel.

use std::collections::HashMap;
use std::time::Duration;

use plumb_object::json::text;
use plumb_runtime::ApiError;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{Filter, JSON, Scope, Session, is_forbidden};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
/// How often a scope that cannot be watched is tried again, which makes that a poll.
const RETRY: Duration = Duration::from_secs(2);
/// Keeps a watch that ends at once from being reopened in a tight loop.
const REOPEN: Duration = Duration::from_millis(250);
const BACKLOG: usize = 1024;

/// How much a feed tells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    /// Every object.
    Whole,
    /// Only which objects change from now on. That is cheap however many there are.
    Names,
}

/// News of one scope.
pub(crate) enum Change {
    /// The feed begins anew, and anything may have changed. With [`Content::Whole`], these are all the objects.
    Began(Vec<Value>),
    Put(Value),
    Gone(Value),
    /// It will be tried again.
    Failed(ApiError),
}

pub(crate) struct Feeds {
    session: Session,
    content: Content,
    running: HashMap<String, AbortOnDropHandle<()>>,
    sender: mpsc::Sender<(Scope, Change)>,
    receiver: mpsc::Receiver<(Scope, Change)>,
}

impl Feeds {
    pub(crate) fn new(session: Session, content: Content) -> Self {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        Self { session, content, running: HashMap::new(), sender, receiver }
    }

    /// Follows exactly these scopes from now on.
    pub(crate) fn cover(&mut self, scopes: impl IntoIterator<Item = Scope>) {
        let mut before = std::mem::take(&mut self.running);
        for scope in scopes {
            if !self.running.contains_key(&scope.key()) {
                let feed = before.remove(&scope.key()).unwrap_or_else(|| self.start(scope.clone(), Filter::All));
                self.running.insert(scope.key(), feed);
            }
        }
    }

    /// Also follows one object.
    pub(crate) fn add_one(&mut self, scope: Scope, name: &str) {
        let key = format!("{} {name}", scope.key());
        self.running.insert(key, self.start(scope, Filter::Fields(format!("metadata.name={name}"))));
    }

    /// News from a scope can outlive its feed.
    pub(crate) fn covers(&self, scope: &Scope) -> bool {
        self.running.contains_key(&scope.key())
    }

    /// Safe to cancel.
    pub(crate) async fn next(&mut self) -> (Scope, Change) {
        match self.receiver.recv().await {
            Some(news) => news,
            None => std::future::pending().await,
        }
    }

    fn start(&self, scope: Scope, filter: Filter) -> AbortOnDropHandle<()> {
        let (session, sender) = (self.session.clone(), self.sender.clone());
        AbortOnDropHandle::new(tokio::spawn(Feed { session, scope, filter, content: self.content, sender }.run()))
    }
}

struct Feed {
    session: Session,
    scope: Scope,
    filter: Filter,
    content: Content,
    sender: mpsc::Sender<(Scope, Change)>,
}

impl Feed {
    async fn run(self) {
        loop {
            if let Err(error) = self.follow().await {
                self.tell(Change::Failed(error)).await;
            }
            sleep(RETRY).await;
        }
    }

    /// Ends without an error when all that is needed is a new list.
    async fn follow(&self) -> Result<(), ApiError> {
        let mut version = self.begin().await?;
        loop {
            match self.watch(&mut version).await {
                Ok(true) => sleep(REOPEN).await,
                Err(error) if !is_forbidden(&error) => return Err(error),
                Ok(false) | Err(_) => return Ok(()),
            }
        }
    }

    /// Returns the version to watch from.
    async fn begin(&self) -> Result<String, ApiError> {
        let (objects, version) = match self.content {
            Content::Whole => self.session.snapshot(&self.scope, &self.filter).await?,
            Content::Names => {
                let page = self.session.read(self.scope.query(&self.filter, &[("limit", "1")])?, METADATA_LIST).await?;
                (Vec::new(), text(&page["metadata"]["resourceVersion"]).to_owned())
            }
        };
        self.tell(Change::Began(objects)).await;
        Ok(version)
    }

    /// Returns whether the next watch can go on from `version`.
    async fn watch(&self, version: &mut String) -> Result<bool, ApiError> {
        let parameters = [("watch", "true"), ("allowWatchBookmarks", "true"), ("resourceVersion", version.as_str())];
        let accept = if self.content == Content::Whole { JSON } else { METADATA };
        let mut lines = self.session.cluster().watch_path(self.scope.query(&self.filter, &parameters)?, accept).await?;
        while let Some(line) = lines.next().await? {
            let mut event: Value = serde_json::from_slice(&line)?;
            let object = self.scope.admit(event.get_mut("object").map(Value::take).unwrap_or_default());
            text(&object["metadata"]["resourceVersion"]).clone_into(version);
            match text(&event["type"]) {
                "ADDED" | "MODIFIED" => self.tell(Change::Put(object)).await,
                "DELETED" => self.tell(Change::Gone(object)).await,
                "BOOKMARK" => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    async fn tell(&self, change: Change) {
        // The receiver goes only together with this task.
        drop(self.sender.send((self.scope.clone(), change)).await);
    }
}
