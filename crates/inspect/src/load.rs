//! Reads what trees need, a level at a time, in as few requests as the user's rights allow.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use futures::{StreamExt, stream};
use plumb_api::names::label;
use plumb_object::ObjectRef;
use serde_json::Value;

use crate::object_id::{id, id_of};
use crate::session::{Filter, Scope, is_forbidden};
use crate::tree::{Known, Packages, Want, is_package};
use crate::{Extent, Found, Session, Tree};

/// From this many objects of one kind and namespace on, one list is cheaper than a request for each.
const WORTH_A_LIST: usize = 12;
/// Beyond this many composites, a selector that names them all costs more than it saves.
const MAX_NAMED_FAMILIES: usize = 50;

/// Builds trees, and remembers what it has read for them.
pub struct Loader {
    session: Session,
    extent: Extent,
    concurrency: usize,
    pub(crate) known: Known,
}

impl Loader {
    /// How many requests are in flight at once, unless the user says otherwise.
    pub const CONCURRENCY: usize = 32;

    /// Makes no request yet.
    pub fn new(session: Session, extent: Extent) -> Self {
        Self { session, extent, concurrency: Self::CONCURRENCY, known: Known::default() }
    }

    /// Bounds the requests in flight.
    #[must_use]
    pub fn with_concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: concurrency.max(1), ..self }
    }

    /// Takes note of objects that have just been read, and returns their addresses.
    pub fn learn(&mut self, objects: impl IntoIterator<Item = Value>) -> Vec<ObjectRef> {
        let learn = |object| {
            let reference = ObjectRef::to(&object);
            self.known.objects.insert(id(&reference), Found::Live(Arc::new(object)));
            reference
        };
        objects.into_iter().map(learn).collect()
    }

    /// A tree for each root. What cannot be read shows as such in its place. Safe to cancel.
    pub async fn load(&mut self, roots: &[ObjectRef]) -> Vec<Tree> {
        self.known.catalog = self.session.catalog();
        if roots.iter().any(|root| is_package(&root.r#type)) {
            self.load_packages().await;
        }
        loop {
            let (mut trees, mut wants) = (Vec::new(), Vec::new());
            for root in roots {
                match Tree::build(root, &self.known, self.extent) {
                    Ok(tree) => trees.push(tree),
                    Err(needed) => wants.extend(needed),
                }
            }
            if wants.is_empty() {
                return trees;
            }
            self.list_families(&wants).await;
            self.get_each(wants).await;
        }
    }

    /// What it reads through.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// A list is only a shortcut. Whatever it lacks, or if it is refused, is asked for by name.
    async fn list_families(&mut self, wants: &[Want]) {
        let mut batches: BTreeMap<String, (Scope, Vec<&Want>)> = BTreeMap::new();
        for want in wants.iter().filter(|want| want.family.is_some()) {
            if let Some(scope) = self.known.catalog.scope_of(&want.reference) {
                batches.entry(scope.key()).or_insert((scope, Vec::new())).1.push(want);
            }
        }
        batches.retain(|_, (_, wants)| wants.len() >= WORTH_A_LIST);
        let lists: Vec<_> =
            batches.into_values().map(|(scope, wants)| list_wanted(&self.session, scope, wants)).collect();
        let listed = stream::iter(lists).buffer_unordered(self.concurrency).concat().await;
        self.learn(listed);
    }

    async fn get_each(&mut self, wants: Vec<Want>) {
        let mut unread: HashMap<String, ObjectRef> =
            wants.into_iter().map(|it| (id(&it.reference), it.reference)).collect();
        unread.retain(|id, _| !self.known.objects.contains_key(id));
        let reads: Vec<_> = unread.into_values().map(|reference| get(&self.session, reference)).collect();
        let found: Vec<_> = stream::iter(reads).buffer_unordered(self.concurrency).collect().await;
        self.known.objects.extend(found);
    }

    async fn load_packages(&mut self) {
        let mut packages = Packages::default();
        for scope in self.package_scopes() {
            match self.session.list(&scope, &Filter::All).await {
                Ok(objects) => packages.objects.extend(objects),
                Err(_) => packages.unlisted.push(scope.resource.r#type.kind.clone()),
            }
        }
        self.learn(packages.objects.clone());
        self.known.packages = packages;
    }

    /// Where the revisions and the Lock are.
    pub(crate) fn package_scopes(&self) -> Vec<Scope> {
        let kinds = self.known.catalog.kinds().filter(|resource| Packages::includes(&resource.r#type));
        kinds.map(|resource| Scope::new(resource.clone(), None)).collect()
    }
}

async fn list_wanted(session: &Session, scope: Scope, wants: Vec<&Want>) -> Vec<Value> {
    let families: BTreeSet<&str> = wants.iter().filter_map(|want| want.family.as_deref()).collect();
    let selector = match families.len() {
        ..=MAX_NAMED_FAMILIES => format!("{} in ({})", label::COMPOSITE, Vec::from_iter(families).join(",")),
        _ => label::COMPOSITE.to_owned(),
    };
    let ids: BTreeSet<String> = wants.iter().map(|want| id(&want.reference)).collect();
    let mut objects = session.list(&scope, &Filter::Labels(selector)).await.unwrap_or_default();
    objects.retain(|object| ids.contains(&id_of(object)));
    objects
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
