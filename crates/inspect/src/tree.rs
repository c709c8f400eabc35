//! A resource with everything below it. Building one does no I/O: it says what it would need to read.

mod contradiction;
mod links;
pub(crate) mod packages;

use std::collections::HashMap;
use std::sync::Arc;

use plumb_api::names::{annotation, label};
use plumb_object::{ObjectExt, ObjectRef};
use plumb_status::Condition;
use plumb_status::types::UP_TO_DATE;
use serde::Serialize;
use serde_json::Value;

pub(crate) use self::contradiction::{Contradiction, listed_as_unready};

pub use self::packages::{Dependencies, Revisions};
pub(crate) use self::packages::{Packages, Requirement, is_package};
use crate::object_id::id;
use crate::pods::{Survey, may_explain};
use crate::{Catalog, Health, State};

/// Real trees are a handful of levels deep.
pub(crate) const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 50_000;

/// What a tree includes beyond the usual.
#[derive(Clone, Copy, Debug, Default)]
pub struct TreeOptions {
    /// The Secrets to which connection details are written.
    pub connection_secrets: bool,
    /// Which dependencies of a package.
    pub dependencies: Dependencies,
    /// Which revisions of a package.
    pub revisions: Revisions,
    /// The runtime config of a package.
    pub runtime_configs: bool,
}

/// The result of looking a reference up.
#[derive(Clone, Debug)]
pub enum Found {
    /// The object, as this cluster has it.
    Live(Arc<Value>),
    /// An Object's target as that Object last saw it. It is in another cluster, gone, or not the user's to read.
    Reported(Arc<Value>),
    /// An Object's target that the Object has not seen yet.
    Unobserved,
    /// The object does not exist.
    Missing,
    /// The cluster does not serve the kind.
    Unserved,
    /// The user may not read it.
    Forbidden(String),
    /// Reading it failed, or it lies beyond a limit.
    Failed(String),
    /// The node with this index is the same object.
    Repeated(usize),
    /// The ancestor with this index is the same object.
    Cycle(usize),
}

/// What a node is to its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Relation {
    /// It has no parent.
    Root,
    /// The composite of a claim.
    Composite,
    /// A composed resource.
    Composed,
    /// What an Object manages.
    Target,
    /// What an ACK resource waits for.
    Referent,
    /// Where connection details are written.
    ConnectionSecret,
    /// A package's revision, dependency or runtime config.
    PackagePart,
    /// A pod of a workload or of a package revision. Only those that are not well are shown.
    Pod,
}

/// One object in a tree.
#[derive(Clone, Debug)]
pub struct Node {
    /// Which object it is.
    pub reference: ObjectRef,
    /// What it is to its parent.
    pub relation: Relation,
    /// The object, or why there is none to show.
    pub found: Found,
    /// How it is doing.
    pub state: State,
    /// The index of its parent.
    pub parent: Option<usize>,
    /// The indices of its children.
    pub children: Vec<usize>,
    pub(crate) contradiction: Option<Contradiction>,
    /// What its parent asks of it, if it is a dependency.
    pub(crate) requirement: Option<Requirement>,
    /// What was found out about its pods or, if it is one of those, about its parent's.
    pub(crate) survey: Option<Arc<Survey>>,
}

impl Node {
    /// The object, if there is one to show.
    pub fn object(&self) -> Option<&Value> {
        match &self.found {
            Found::Live(object) | Found::Reported(object) => Some(object),
            _ => None,
        }
    }

    /// The key under which its composite's pipeline knows it.
    pub fn key(&self) -> Option<&str> {
        self.annotation(annotation::RESOURCE_NAME)
    }

    /// What is wrong with it as a dependency. A cycle is reported on the node where it closes.
    pub(crate) fn problem(&self) -> Option<&State> {
        self.requirement.as_ref()?.problem.as_ref().filter(|problem| match problem.reason.as_str() {
            packages::MISSING => matches!(self.found, Found::Missing),
            packages::CYCLE => matches!(self.found, Found::Cycle(_) | Found::Repeated(_)),
            _ => true,
        })
    }

    /// `(Kind namespace/name): `, which in a composite's `UpToDate` message comes before what is said of this child.
    pub(crate) fn message_prefix(&self) -> String {
        format!("({}): ", self.reference)
    }

    /// How many of its pods are not well, and not among its children.
    pub(crate) fn omitted_pods(&self) -> usize {
        self.survey.as_ref().filter(|_| self.relation != Relation::Pod).map_or(0, |survey| survey.omitted)
    }

    pub(crate) fn annotation(&self, name: &str) -> Option<&str> {
        self.object()?.annotation(name)
    }
}

/// The nodes come level by level, so the root is first and a parent comes before its children.
#[derive(Clone, Debug)]
pub struct Tree {
    nodes: Vec<Node>,
}

/// All that has been read so far.
#[derive(Default)]
pub(crate) struct Cache {
    pub(crate) catalog: Arc<Catalog>,
    /// By [`id`].
    pub(crate) objects: HashMap<String, Found>,
    pub(crate) packages: Packages,
    /// By the [`id`] of what was surveyed.
    pub(crate) surveys: HashMap<String, Arc<Survey>>,
}

/// An object that must be read before a tree can be built.
pub(crate) struct PendingRead {
    pub(crate) reference: ObjectRef,
    /// The value that its label `crossplane.io/composite` should have, by which many can be read at once.
    pub(crate) composite_label: Option<String>,
}

/// An edge from an object to one that lies directly below it.
struct Link {
    relation: Relation,
    reference: ObjectRef,
    /// An Object's own copy of its target.
    reported: Option<Value>,
    requirement: Option<Requirement>,
}

impl Link {
    fn new(relation: Relation, reference: ObjectRef) -> Self {
        Self { relation, reference, reported: None, requirement: None }
    }
}

impl Tree {
    /// The tree below a root, or what must be read before more of it can be built.
    pub(crate) fn build(root: &ObjectRef, cache: &Cache, options: TreeOptions) -> Result<Self, Vec<PendingRead>> {
        let mut builder =
            Builder { cache, options, tree: Self { nodes: Vec::new() }, seen: HashMap::new(), pending: Vec::new() };
        builder.add(None, Link::new(Relation::Root, root.clone()));
        let mut next = 0;
        while let Some(node) = builder.tree.nodes.get(next) {
            if let Found::Live(object) = node.found.clone() {
                for link in links::of(&object, cache, options) {
                    builder.add(Some(next), link);
                }
                builder.add_pods(next, &object);
            }
            next += 1;
        }
        if builder.pending.is_empty() { Ok(builder.tree.evaluated(&cache.catalog)) } else { Err(builder.pending) }
    }

    /// The node that was asked about.
    pub fn root(&self) -> &Node {
        &self.nodes[0]
    }

    /// All nodes, by index.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The objects whose pods may explain their state, and have yet to be read, each with its [`id`].
    pub(crate) fn unsurveyed(&self) -> impl Iterator<Item = (String, Arc<Value>)> {
        self.nodes.iter().filter_map(|node| match &node.found {
            Found::Live(object) if node.survey.is_none() && may_explain(object, &node.state) => {
                Some((id(&node.reference), object.clone()))
            }
            _ => None,
        })
    }

    /// The indices from a node's parent up to the root.
    pub(crate) fn ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.nodes[index].parent, |index| self.nodes[*index].parent)
    }

    /// The indices from a node itself up to the root.
    pub(crate) fn path_to_root(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::once(index).chain(self.ancestors(index))
    }

    /// A node's children. Those that are shown elsewhere are taken from there, and ancestors are left out.
    pub(crate) fn below<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Node> {
        node.children.iter().filter_map(|child| match self.nodes[*child].found {
            _ if self.nodes[*child].problem().is_some() => Some(&self.nodes[*child]),
            Found::Repeated(original) => Some(&self.nodes[original]),
            Found::Cycle(_) => None,
            _ => Some(&self.nodes[*child]),
        })
    }

    fn evaluated(mut self, catalog: &Catalog) -> Self {
        for index in 0..self.nodes.len() {
            let own = self.state(&self.nodes[index], catalog);
            self.nodes[index].state = match self.nodes[index].problem() {
                Some(problem) => State { synced: own.synced, ready: own.ready, ..problem.clone() },
                None => own,
            };
        }
        for index in 0..self.nodes.len() {
            self.nodes[index].contradiction = Contradiction::at(&self, &self.nodes[index]);
        }
        self
    }

    /// Whether a missing child only waits for its siblings. Its composite saves the reference before creating it.
    fn is_withheld(&self, node: &Node) -> bool {
        let lag = node.parent.and_then(|parent| Condition::of(self.nodes[parent].object()?, UP_TO_DATE));
        let waits = node.message_prefix() + "waits for ";
        node.relation == Relation::Composed && lag.is_some_and(|lag| lag.message.contains(&waits))
    }

    fn state(&self, node: &Node, catalog: &Catalog) -> State {
        let r#type = &node.reference.r#type;
        match &node.found {
            Found::Live(object) | Found::Reported(object) => {
                let own = State::of(object, catalog.get(r#type).map(|resource| &**resource));
                let mut state = match &node.survey {
                    Some(survey) => survey.refine(object, own),
                    None => own,
                };
                // A pod that has failed is final only if its workload makes no other.
                if let Some(workload) = node.parent.filter(|_| node.relation == Relation::Pod) {
                    state.health = state.health.min(self.nodes[workload].state.health.max(Health::Failing));
                }
                state
            }
            Found::Unobserved => State::new(Health::Unknown, "NotObserved", "its Object has not seen it yet"),
            Found::Missing if self.is_withheld(node) => {
                State::new(Health::Pending, "NotCreated", "its composite has not created it yet")
            }
            Found::Missing => State::new(Health::Missing, "Missing", "it does not exist"),
            Found::Unserved => State::new(Health::Missing, "UnknownKind", format!("the cluster does not serve {type}")),
            Found::Forbidden(message) => State::new(Health::Unknown, "Forbidden", message),
            Found::Failed(message) => State::new(Health::Unknown, "Error", message),
            Found::Repeated(original) => self.nodes[*original].state.clone(),
            Found::Cycle(_) => State::new(Health::Unknown, "Cycle", "it is its own ancestor"),
        }
    }
}

/// The references to what an object composes or claims.
pub(crate) fn members(object: &Value, catalog: &Catalog) -> Vec<ObjectRef> {
    links::composed(object, catalog).into_iter().map(|link| catalog.normalised(link.reference)).collect()
}

struct Builder<'a> {
    cache: &'a Cache,
    options: TreeOptions,
    tree: Tree,
    seen: HashMap<String, usize>,
    pending: Vec<PendingRead>,
}

impl Builder<'_> {
    fn add(&mut self, parent: Option<usize>, mut link: Link) {
        link.reference = self.cache.catalog.normalised(link.reference);
        let index = self.tree.nodes.len();
        let id = id(&link.reference);
        let Some(found) = self.find(parent, &link, &id) else { return };
        // A target in another cluster may well share its name with something here.
        if !matches!(found, Found::Reported(_) | Found::Unobserved) {
            self.seen.entry(id).or_insert(index);
        }
        self.push(parent, link, found, None);
    }

    /// Adds the pods that a survey of this very version of a node's object has chosen.
    fn add_pods(&mut self, index: usize, object: &Value) {
        let survey = self.cache.surveys.get(&id(&self.tree.nodes[index].reference));
        let Some(survey) = survey.filter(|survey| survey.resource_version == object.resource_version()) else { return };
        self.tree.nodes[index].survey.get_or_insert_with(|| survey.clone());
        for pod in survey.pods.iter().take(MAX_NODES.saturating_sub(self.tree.nodes.len())) {
            let link = Link::new(Relation::Pod, ObjectRef::to(pod));
            self.push(Some(index), link, Found::Live(pod.clone()), Some(survey.clone()));
        }
    }

    fn push(&mut self, parent: Option<usize>, link: Link, found: Found, survey: Option<Arc<Survey>>) {
        let index = self.tree.nodes.len();
        if let Some(parent) = parent {
            self.tree.nodes[parent].children.push(index);
        }
        let Link { reference, relation, requirement, .. } = link;
        self.tree.nodes.push(Node {
            reference,
            relation,
            found,
            state: State::default(),
            parent,
            children: Vec::new(),
            contradiction: None,
            requirement,
            survey,
        });
    }

    /// What a link leads to. Returns `None` if that has yet to be read, or is left out of the tree.
    fn find(&mut self, parent: Option<usize>, link: &Link, id: &str) -> Option<Found> {
        let size = self.tree.nodes.len();
        if size > MAX_NODES {
            return None;
        }
        if size == MAX_NODES {
            return Some(Found::Failed(format!("the tree is cut here, at {MAX_NODES} resources")));
        }
        let above: Vec<usize> = match parent {
            Some(parent) => self.tree.path_to_root(parent).collect(),
            None => Vec::new(),
        };
        if above.len() > MAX_DEPTH {
            return Some(Found::Failed(format!("the tree is cut here, at {MAX_DEPTH} levels")));
        }
        if link.relation == Relation::Target && link.reported.is_none() {
            return Some(Found::Unobserved);
        }
        let here = self.look_up(parent, link, id)?;
        if let Some(reported) = &link.reported
            && !matches!(&here, Found::Live(live) if live.uid() == reported.uid())
        {
            return Some(Found::Reported(Arc::new(reported.clone())));
        }
        if let Some(ancestor) = above.into_iter().find(|index| self.tree.nodes[*index].reference == link.reference) {
            return Some(Found::Cycle(ancestor));
        }
        let is_unmet = link.requirement.as_ref().is_some_and(|requirement| requirement.problem.is_some());
        match (self.seen.get(id), link.relation, self.options.dependencies) {
            (None, ..) | (_, Relation::PackagePart, Dependencies::All) => Some(here),
            (Some(_), Relation::PackagePart, _) if is_package(&link.reference.r#type) && !is_unmet => None,
            (Some(original), ..) => Some(Found::Repeated(*original)),
        }
    }

    fn look_up(&mut self, parent: Option<usize>, link: &Link, id: &str) -> Option<Found> {
        if self.cache.catalog.get(&link.reference.r#type).is_none() {
            return Some(Found::Unserved);
        }
        let found = self.cache.objects.get(id).cloned();
        if found.is_none() {
            let composite = match parent {
                Some(parent) if link.relation == Relation::Composed => self.tree.nodes[parent].object(),
                _ => None,
            };
            let composite_label = composite.and_then(|composite| composite.label(label::COMPOSITE)).map(str::to_owned);
            self.pending.push(PendingRead { reference: link.reference.clone(), composite_label });
        }
        found
    }
}

#[cfg(test)]
mod tests;
