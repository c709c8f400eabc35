//! Builds trees again whenever something in them changes.
//!
//! Watches only say which object to read again. So following a tree costs no list of its kinds, and where the user may
//! not watch, the same code polls. The pods of workloads that are not well are always polled: what is wrong with one may
//! show only in its events.

use std::collections::HashSet;
use std::time::Duration;

use plumb_object::ObjectRef;
use tokio::time::{Instant, timeout_at};

use crate::object_id::{id, id_of};
use crate::session::{Change, Content, Feeds, Scope};
use crate::tree::{Packages, is_package};
use crate::{Found, Loader, Relation, Tree};

/// Changes come in bursts, and one reload serves a whole burst.
const DEBOUNCE: Duration = Duration::from_millis(150);
/// How often to try again what no watch would tell of: a failed read, a kind that is not served yet, or pods.
const RECHECK: Duration = Duration::from_secs(3);

/// The trees below some roots, as they change.
pub struct TreeWatcher {
    loader: Loader,
    roots: Vec<ObjectRef>,
    feeds: Feeds,
    /// When to reload, if there is a reason to.
    due: Option<Instant>,
    /// Whether some read failed, or some kind is not served.
    needs_retry: bool,
    /// When the surveys of pods were last dropped.
    surveyed_at: Instant,
}

impl TreeWatcher {
    /// Makes no request yet.
    pub fn new(loader: Loader, roots: Vec<ObjectRef>) -> Self {
        let feeds = Feeds::new(loader.session().clone(), Content::Names);
        Self { loader, roots, feeds, due: Some(Instant::now()), needs_retry: false, surveyed_at: Instant::now() }
    }

    /// The trees: at once the first time, and then when they may have changed. Safe to cancel.
    pub async fn next(&mut self) -> Vec<Tree> {
        self.await_change().await;
        if self.needs_retry {
            self.loader.cache.objects.retain(|_, found| !matches!(found, Found::Failed(_)));
            // The reads that follow show what is wrong.
            drop(self.loader.session().rediscover().await);
        }
        if self.surveyed_at.elapsed() >= RECHECK {
            self.loader.cache.surveys.clear();
            self.surveyed_at = Instant::now();
        }
        let trees = self.loader.load(&self.roots).await;
        self.update_watches(&trees);
        trees
    }

    async fn await_change(&mut self) {
        loop {
            let (scope, change) = match self.due {
                Some(due) if due <= Instant::now() => return,
                Some(due) => match timeout_at(due, self.feeds.next()).await {
                    Ok(event) => event,
                    Err(_) => return,
                },
                None => self.feeds.next().await,
            };
            if self.invalidate(&scope, change) {
                let soon = Instant::now() + DEBOUNCE;
                self.due = Some(self.due.map_or(soon, |due| due.min(soon)));
            }
        }
    }

    /// Drops what a change outdates from the cache, and returns whether that touches a tree.
    fn invalidate(&mut self, scope: &Scope, change: Change) -> bool {
        let objects = &mut self.loader.cache.objects;
        match change {
            Change::Put(object) | Change::Gone(object) => {
                objects.remove(&id_of(&object)).is_some() || Packages::includes(&scope.resource.r#type)
            }
            Change::Began(_) | Change::Failed(_) => {
                let prefix = id(&ObjectRef::new(scope.resource.r#type.clone(), scope.namespace.as_deref(), ""));
                objects.retain(|id, _| !id.starts_with(&prefix));
                true
            }
        }
    }

    fn update_watches(&mut self, trees: &[Tree]) {
        let nodes = || trees.iter().flat_map(Tree::nodes);
        // A new revision or dependency is in no tree yet.
        let has_packages = self.roots.iter().any(|root| is_package(&root.r#type));
        let mut scopes = if has_packages { self.loader.package_scopes() } else { Vec::new() };
        let cache = &mut self.loader.cache;
        let ids: HashSet<String> = nodes().map(|node| id(&node.reference)).collect();
        cache.objects.retain(|id, _| ids.contains(id));
        // An Object's copy of its target changes with the Object.
        let here = nodes().filter(|node| !matches!(node.found, Found::Reported(_) | Found::Unobserved));
        let here = here.filter(|node| node.relation != Relation::Pod);
        scopes.extend(here.filter_map(|node| cache.catalog.scope_of(&node.reference)));
        for node in nodes().filter(|node| matches!(node.found, Found::Reported(_))) {
            cache.objects.remove(&id(&node.reference));
        }
        self.feeds.cover(scopes);
        self.needs_retry = nodes().any(|node| matches!(node.found, Found::Failed(_) | Found::Unserved));
        let has_surveys = nodes().any(|node| node.survey.is_some());
        self.due = (self.needs_retry || has_surveys).then(|| Instant::now() + RECHECK);
    }
}
