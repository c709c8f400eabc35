//! Reads what trees need, a level at a time, in as few requests as the user's rights allow.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::{StreamExt, stream};
use plumb_api::names::label;
use plumb_object::ObjectRef;
use serde_json::Value;

use crate::object_id::{id, id_of};
use crate::pods::{self, Gap, Survey};
use crate::session::{Filter, Scope, is_forbidden};
use crate::tree::{Cache, Packages, PendingRead, is_package};
use crate::{Found, Session, Tree, TreeOptions};

/// From this many objects of one kind and namespace on, one list is cheaper than a request for each.
const LIST_THRESHOLD: usize = 12;
/// Beyond this many composites, a selector that names them all costs more than it saves.
const MAX_SELECTOR_VALUES: usize = 50;

/// For how many workloads pods are read in one load. That bounds the requests when a whole cluster is in trouble.
const MAX_SURVEYS: usize = 100;

/// Builds trees, and remembers what it has read for them.
pub struct Loader {
    session: Session,
    options: TreeOptions,
    concurrency: usize,
    pub(crate) cache: Cache,
}

impl Loader {
    /// How many requests are in flight at once, unless the user says otherwise.
    pub const CONCURRENCY: usize = 32;

    /// Makes no request yet.
    pub fn new(session: Session, options: TreeOptions) -> Self {
        Self { session, options, concurrency: Self::CONCURRENCY, cache: Cache::default() }
    }

    /// Bounds the requests in flight.
    #[must_use]
    pub fn with_concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: concurrency.max(1), ..self }
    }

    /// Caches objects that have just been read, and returns their references.
    pub fn insert(&mut self, objects: impl IntoIterator<Item = Value>) -> Vec<ObjectRef> {
        let mut references = Vec::new();
        for object in objects {
            let reference = ObjectRef::to(&object);
            self.cache.objects.insert(id(&reference), Found::Live(Arc::new(object)));
            references.push(reference);
        }
        references
    }

    /// A tree for each root. What cannot be read shows as such in its place. Safe to cancel.
    pub async fn load(&mut self, roots: &[ObjectRef]) -> Vec<Tree> {
        self.cache.catalog = self.session.catalog();
        if roots.iter().any(|root| is_package(&root.r#type)) {
            self.load_packages().await;
        }
        loop {
            let mut trees = Vec::new();
            let mut pending = Vec::new();
            for root in roots {
                match Tree::build(root, &self.cache, self.options) {
                    Ok(tree) => trees.push(tree),
                    Err(needed) => pending.extend(needed),
                }
            }
            if pending.is_empty() && !self.survey_pods(&trees).await {
                return trees;
            }
            self.list_by_label(&pending).await;
            self.get_each(pending).await;
        }
    }

    /// The session that the loader reads through.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// A list is only a shortcut. Whatever it lacks, or if it is refused, is asked for by name.
    async fn list_by_label(&mut self, pending: &[PendingRead]) {
        let mut batches: BTreeMap<String, (Scope, Vec<&PendingRead>)> = BTreeMap::new();
        for read in pending.iter().filter(|read| read.composite_label.is_some()) {
            if let Some(scope) = self.cache.catalog.scope_of(&read.reference) {
                batches.entry(scope.key()).or_insert((scope, Vec::new())).1.push(read);
            }
        }
        batches.retain(|_, (_, pending)| pending.len() >= LIST_THRESHOLD);
        let lists: Vec<_> =
            batches.into_values().map(|(scope, pending)| list_batch(&self.session, scope, pending)).collect();
        let listed = stream::iter(lists).buffer_unordered(self.concurrency).concat().await;
        self.insert(listed);
    }

    async fn get_each(&mut self, pending: Vec<PendingRead>) {
        let mut unread: HashMap<String, ObjectRef> =
            pending.into_iter().map(|read| (id(&read.reference), read.reference)).collect();
        unread.retain(|id, _| !self.cache.objects.contains_key(id));
        let reads: Vec<_> = unread.into_values().map(|reference| get(&self.session, reference)).collect();
        let found: Vec<_> = stream::iter(reads).buffer_unordered(self.concurrency).collect().await;
        self.cache.objects.extend(found);
    }

    /// Reads the pods of what is not well, in the first trees first. Returns whether there was anything to read.
    async fn survey_pods(&mut self, trees: &[Tree]) -> bool {
        let mut seen = BTreeSet::new();
        let mut owners = Vec::from_iter(trees.iter().flat_map(Tree::unsurveyed));
        owners.retain(|(id, _)| seen.insert(id.clone()));
        let reads: Vec<_> =
            owners.into_iter().zip(1..).map(|(owner, rank)| survey(&self.session, owner, rank)).collect();
        let surveys: Vec<_> = stream::iter(reads).buffer_unordered(self.concurrency).collect().await;
        self.cache.surveys.extend(surveys);
        !seen.is_empty()
    }

    async fn load_packages(&mut self) {
        let mut packages = Packages::default();
        for scope in self.package_scopes() {
            match self.session.list(&scope, &Filter::All).await {
                Ok(objects) => packages.objects.extend(objects),
                Err(_) => packages.unlisted.push(scope.resource.r#type.kind.clone()),
            }
        }
        self.insert(packages.objects.clone());
        self.cache.packages = packages;
    }

    /// Where the revisions and the Lock are.
    pub(crate) fn package_scopes(&self) -> Vec<Scope> {
        let kinds = self.cache.catalog.kinds().filter(|resource| Packages::includes(&resource.r#type));
        kinds.map(|resource| Scope::new(resource.clone(), None)).collect()
    }
}

async fn list_batch(session: &Session, scope: Scope, pending: Vec<&PendingRead>) -> Vec<Value> {
    let composites: BTreeSet<&str> = pending.iter().filter_map(|read| read.composite_label.as_deref()).collect();
    let selector = match composites.len() {
        ..=MAX_SELECTOR_VALUES => format!("{} in ({})", label::COMPOSITE, Vec::from_iter(composites).join(",")),
        _ => label::COMPOSITE.to_owned(),
    };
    let ids: BTreeSet<String> = pending.iter().map(|read| id(&read.reference)).collect();
    let mut objects = session.list(&scope, &Filter::Labels(selector)).await.unwrap_or_default();
    objects.retain(|object| ids.contains(&id_of(object)));
    objects
}

async fn survey(session: &Session, (id, owner): (String, Arc<Value>), rank: usize) -> (String, Arc<Survey>) {
    let survey =
        if rank > MAX_SURVEYS { Survey::lacking(&owner, Gap::Skipped) } else { pods::survey(session, &owner).await };
    (id, Arc::new(survey))
}

async fn get(session: &Session, reference: ObjectRef) -> (String, Found) {
    let found = match session.get(&reference).await {
        Ok(Some(object)) => Found::Live(Arc::new(object)),
        Ok(None) => Found::Missing,
        Err(error) if is_forbidden(&error) => Found::Forbidden(error.to_string()),
        Err(error) => Found::Failed(error.to_string()),
    };
    (id(&reference), found)
}
