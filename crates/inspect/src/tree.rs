//! A resource with everything below it. Building one does no I/O: it says what it would need to read.

mod contradiction;
mod links;
pub(crate) mod packages;

use std::collections::HashMap;
use std::sync::Arc;

use plumb_api::names::{annotation, label};
use plumb_object::ObjectRef;
use plumb_status::Condition;
use plumb_status::types::UP_TO_DATE;
use serde::Serialize;
use serde_json::Value;

pub(crate) use self::contradiction::{Contradiction, listed_as_unready};
use self::links::Link;
pub use self::packages::{Dependencies, Revisions};
pub(crate) use self::packages::{Need, Packages, is_package};
use crate::object_id::id;
use crate::{Catalog, Health, Standing};

/// Real trees are a handful of levels deep.
pub(crate) const MAX_DEPTH: usize = 32;
const MAX_NODES: usize = 50_000;

/// What a tree includes beyond the usual.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extent {
    /// The Secrets to which connection details are written.
    pub connection_secrets: bool,
    /// Which dependencies of a package.
    pub dependencies: Dependencies,
    /// Which revisions of a package.
    pub revisions: Revisions,
    /// The runtime config of a package.
    pub runtime_configs: bool,
}

/// What was found at an address.
#[derive(Clone, Debug)]
pub enum Found {
    /// The object, as this cluster has it.
    Live(Arc<Value>),
    /// An Object's target as that Object last saw it. It is in another cluster, gone, or not the user's to read.
    Reported(Arc<Value>),
    /// An Object's target that the Object has not seen yet.
    Unobserved,
    /// Nothing.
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
}

/// One place in a tree.
#[derive(Clone, Debug)]
pub struct Node {
    /// Where it is.
    pub reference: ObjectRef,
    /// What it is to its parent.
    pub relation: Relation,
    /// What is there.
    pub found: Found,
    /// How it is doing.
    pub standing: Standing,
    /// The index of its parent.
    pub parent: Option<usize>,
    /// The indices of its children.
    pub children: Vec<usize>,
    pub(crate) contradiction: Option<Contradiction>,
    /// What its parent asks of it, if it is a dependency.
    pub(crate) need: Option<Need>,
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

    /// What is wrong with it as a dependency. A cycle is told where it closes.
    pub(crate) fn flaw(&self) -> Option<&Standing> {
        self.need.as_ref()?.flaw.as_ref().filter(|flaw| match flaw.reason.as_str() {
            packages::MISSING => matches!(self.found, Found::Missing),
            packages::CYCLE => matches!(self.found, Found::Cycle(_) | Found::Repeated(_)),
            _ => true,
        })
    }

    /// `(Kind namespace/name): `, which in a composite's `UpToDate` message comes before what is said of this child.
    pub(crate) fn message_prefix(&self) -> String {
        format!("({}): ", self.reference)
    }

    pub(crate) fn annotation(&self, name: &str) -> Option<&str> {
        self.object()?["metadata"]["annotations"][name].as_str()
    }
}

/// The nodes come level by level, so the root is first and a parent comes before its children.
#[derive(Clone, Debug)]
pub struct Tree {
    nodes: Vec<Node>,
}

/// All that has been read so far.
#[derive(Default)]
pub(crate) struct Known {
    pub(crate) catalog: Arc<Catalog>,
    /// By [`id`].
    pub(crate) objects: HashMap<String, Found>,
    pub(crate) packages: Packages,
}

/// Something that a tree needs.
pub(crate) struct Want {
    pub(crate) reference: ObjectRef,
    /// The value that its label `crossplane.io/composite` should have, by which many can be read at once.
    pub(crate) family: Option<String>,
}

impl Tree {
    /// The tree below an address, or what must be read before more of it can be built.
    pub(crate) fn build(root: &ObjectRef, known: &Known, extent: Extent) -> Result<Self, Vec<Want>> {
        let mut builder =
            Builder { known, extent, tree: Self { nodes: Vec::new() }, seen: HashMap::new(), wants: Vec::new() };
        builder.add(None, Link::new(Relation::Root, root.clone()));
        let mut next = 0;
        while let Some(node) = builder.tree.nodes.get(next) {
            if let Found::Live(object) = node.found.clone() {
                links::of(&object, known, extent).into_iter().for_each(|link| builder.add(Some(next), link));
            }
            next += 1;
        }
        if builder.wants.is_empty() { Ok(builder.tree.judged(&known.catalog)) } else { Err(builder.wants) }
    }

    /// The node that was asked about.
    pub fn root(&self) -> &Node {
        &self.nodes[0]
    }

    /// All nodes, by index.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The indices from a node's parent up to the root.
    pub(crate) fn ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.nodes[index].parent, |index| self.nodes[*index].parent)
    }

    /// A node's children. Those that are shown elsewhere are taken from there, and ancestors are left out.
    pub(crate) fn below<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Node> {
        node.children.iter().filter_map(|child| match self.nodes[*child].found {
            _ if self.nodes[*child].flaw().is_some() => Some(&self.nodes[*child]),
            Found::Repeated(original) => Some(&self.nodes[original]),
            Found::Cycle(_) => None,
            _ => Some(&self.nodes[*child]),
        })
    }

    fn judged(mut self, catalog: &Catalog) -> Self {
        for index in 0..self.nodes.len() {
            let own = self.standing(&self.nodes[index], catalog);
            let flaw =
                self.nodes[index].flaw().map(|it| Standing { synced: own.synced, ready: own.ready, ..it.clone() });
            self.nodes[index].standing = flaw.unwrap_or(own);
        }
        for index in 0..self.nodes.len() {
            self.nodes[index].contradiction = Contradiction::at(&self, &self.nodes[index]);
        }
        self
    }

    /// A composite saves the reference to a child that has to wait for its siblings.
    fn is_withheld(&self, node: &Node) -> bool {
        let lag = node.parent.and_then(|parent| Condition::of(self.nodes[parent].object()?, UP_TO_DATE));
        let waits = node.message_prefix() + "waits for ";
        node.relation == Relation::Composed && lag.is_some_and(|lag| lag.message.contains(&waits))
    }

    fn standing(&self, node: &Node, catalog: &Catalog) -> Standing {
        let r#type = &node.reference.r#type;
        match &node.found {
            Found::Live(object) | Found::Reported(object) => Standing::of(object, catalog.get(r#type).map(|it| &**it)),
            Found::Unobserved => Standing::new(Health::Unknown, "NotObserved", "its Object has not seen it yet"),
            Found::Missing if self.is_withheld(node) => {
                Standing::new(Health::Pending, "NotCreated", "its composite has not created it yet")
            }
            Found::Missing => Standing::new(Health::Missing, "Missing", "it does not exist"),
            Found::Unserved => {
                Standing::new(Health::Missing, "UnknownKind", format!("the cluster does not serve {type}"))
            }
            Found::Forbidden(message) => Standing::new(Health::Unknown, "Forbidden", message),
            Found::Failed(message) => Standing::new(Health::Unknown, "Error", message),
            Found::Repeated(original) => self.nodes[*original].standing.clone(),
            Found::Cycle(_) => Standing::new(Health::Unknown, "Cycle", "it is its own ancestor"),
        }
    }
}

/// The addresses of what an object composes or claims.
pub(crate) fn members(object: &Value, catalog: &Catalog) -> Vec<ObjectRef> {
    links::composed(object, catalog).into_iter().map(|link| catalog.normalised(link.reference)).collect()
}

struct Builder<'a> {
    known: &'a Known,
    extent: Extent,
    tree: Tree,
    seen: HashMap<String, usize>,
    wants: Vec<Want>,
}

impl Builder<'_> {
    fn add(&mut self, parent: Option<usize>, mut link: Link) {
        link.reference = self.known.catalog.normalised(link.reference);
        let index = self.tree.nodes.len();
        let id = id(&link.reference);
        let Some(found) = self.find(parent, &link, &id) else { return };
        // A target in another cluster may well share its name with something here.
        if !matches!(found, Found::Reported(_) | Found::Unobserved) {
            self.seen.entry(id).or_insert(index);
        }
        if let Some(parent) = parent {
            self.tree.nodes[parent].children.push(index);
        }
        let (Link { reference, relation, need, .. }, standing) = (link, Standing::default());
        self.tree.nodes.push(Node {
            reference,
            relation,
            found,
            standing,
            parent,
            children: Vec::new(),
            contradiction: None,
            need,
        });
    }

    /// Nothing for a node that is left out, for now or for good.
    fn find(&mut self, parent: Option<usize>, link: &Link, id: &str) -> Option<Found> {
        let above: Vec<usize> =
            parent.into_iter().flat_map(|it| [it].into_iter().chain(self.tree.ancestors(it))).collect();
        match self.tree.nodes.len() {
            MAX_NODES => return Some(Found::Failed(format!("the tree is cut here, at {MAX_NODES} resources"))),
            size if size > MAX_NODES => return None,
            _ if above.len() > MAX_DEPTH => {
                return Some(Found::Failed(format!("the tree is cut here, at {MAX_DEPTH} levels")));
            }
            _ if link.relation == Relation::Target && link.reported.is_none() => return Some(Found::Unobserved),
            _ => {}
        }
        let here = self.look_up(parent, link, id)?;
        if let Some(reported) = &link.reported
            && !matches!(&here, Found::Live(live) if live["metadata"]["uid"] == reported["metadata"]["uid"])
        {
            return Some(Found::Reported(Arc::new(reported.clone())));
        }
        if let Some(ancestor) = above.into_iter().find(|it| self.tree.nodes[*it].reference == link.reference) {
            return Some(Found::Cycle(ancestor));
        }
        let is_flawed = link.need.as_ref().is_some_and(|need| need.flaw.is_some());
        match (self.seen.get(id), link.relation, self.extent.dependencies) {
            (None, ..) | (_, Relation::PackagePart, Dependencies::All) => Some(here),
            (Some(_), Relation::PackagePart, _) if is_package(&link.reference.r#type) && !is_flawed => None,
            (Some(original), ..) => Some(Found::Repeated(*original)),
        }
    }

    fn look_up(&mut self, parent: Option<usize>, link: &Link, id: &str) -> Option<Found> {
        if self.known.catalog.get(&link.reference.r#type).is_none() {
            return Some(Found::Unserved);
        }
        let found = self.known.objects.get(id).cloned();
        if found.is_none() {
            let composite =
                parent.filter(|_| link.relation == Relation::Composed).and_then(|it| self.tree.nodes[it].object());
            let family =
                composite.and_then(|it| it["metadata"]["labels"][label::COMPOSITE].as_str()).map(str::to_owned);
            self.wants.push(Want { reference: link.reference.clone(), family });
        }
        found
    }
}

#[cfg(test)]
mod tests;
