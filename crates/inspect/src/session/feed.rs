//! Lists and watches a changing set of scopes, and reports on one channel.

use std::collections::HashMap;
use std::time::Duration;

use plumb_client::{ApiError, ListParams, ResourceVersion, WatchEvent};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{Filter, Scope, Session, is_forbidden};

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

/// What has happened in one scope.
pub(crate) enum Change {
    /// The feed begins anew, and anything may have changed. With [`Content::Whole`], these are all the objects.
    Began(Vec<Value>),
    Put(Value),
    Gone(Value),
    /// The list or the watch has failed, and will be tried again.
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

    /// Whether a scope is followed. A change in one that no longer is can still be in the channel.
    pub(crate) fn covers(&self, scope: &Scope) -> bool {
        self.running.contains_key(&scope.key())
    }

    /// The next change in any scope. It is safe to cancel.
    pub(crate) async fn next(&mut self) -> (Scope, Change) {
        match self.receiver.recv().await {
            Some(change) => change,
            None => std::future::pending().await,
        }
    }

    fn start(&self, scope: Scope, filter: Filter) -> AbortOnDropHandle<()> {
        let (session, sender) = (self.session.clone(), self.sender.clone());
        AbortOnDropHandle::new(tokio::spawn(ListWatch { session, scope, filter, content: self.content, sender }.run()))
    }
}

struct ListWatch {
    session: Session,
    scope: Scope,
    filter: Filter,
    content: Content,
    sender: mpsc::Sender<(Scope, Change)>,
}

impl ListWatch {
    async fn run(self) {
        loop {
            if let Err(error) = self.list_and_watch().await {
                self.send(Change::Failed(error)).await;
            }
            sleep(RETRY).await;
        }
    }

    /// Ends without an error when all that is needed is a new list.
    async fn list_and_watch(&self) -> Result<(), ApiError> {
        let mut version = self.list().await?;
        loop {
            match self.watch(&mut version).await {
                Ok(true) => sleep(REOPEN).await,
                Err(error) if !is_forbidden(&error) => return Err(error),
                Ok(false) | Err(_) => return Ok(()),
            }
        }
    }

    fn params(&self) -> ListParams {
        ListParams { metadata_only: self.content == Content::Names, ..self.scope.list_params(&self.filter) }
    }

    /// Returns the version to watch from.
    async fn list(&self) -> Result<ResourceVersion, ApiError> {
        let (objects, version) = match self.content {
            Content::Whole => self.session.snapshot(&self.scope, &self.filter).await?,
            Content::Names => (Vec::new(), self.session.api(&self.scope).current_version(&self.params()).await?),
        };
        self.send(Change::Began(objects)).await;
        Ok(version)
    }

    /// Returns whether the next watch can go on from `version`.
    async fn watch(&self, version: &mut ResourceVersion) -> Result<bool, ApiError> {
        let mut watch = self.session.api(&self.scope).watch(&self.params(), version, None).await?;
        loop {
            let event = match watch.next().await {
                Ok(Some(event)) => event,
                Ok(None) => return Ok(true),
                Err(ApiError::Refused { .. }) => return Ok(false),
                Err(error) => return Err(error),
            };
            version.clone_from(event.version());
            match event {
                WatchEvent::Changed(object) => self.send(Change::Put(self.scope.redacted(&object)?)).await,
                WatchEvent::Deleted(object) => self.send(Change::Gone(self.scope.redacted(&object)?)).await,
                WatchEvent::Bookmark(_) => {}
            }
        }
    }

    async fn send(&self, change: Change) {
        // The receiver goes only together with this task.
        drop(self.sender.send((self.scope.clone(), change)).await);
    }
}
