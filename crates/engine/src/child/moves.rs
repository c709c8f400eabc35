//! Moves: a child that the pipeline now returns under another key keeps its live object.

use std::collections::{BTreeMap, HashMap, VecDeque};

use plumb_api::names::annotation::MOVED_FROM;
use plumb_function::protocol::State;
use plumb_object::ObjectRef;
use serde_json::Value;

use crate::child::external::ExternalResource;
use crate::child::manifest;
use crate::metadata::keys_in;
use crate::{Composite, Existing, Observed};

impl Observed {
    /// Gives each child the key under which `desired` asks for it. Returns whether that changes any.
    pub(crate) fn follow_moves(&mut self, composite: &Composite<'_>, desired: &State) -> bool {
        if self.children.iter().all(|child| is_as_last_applied(child, composite, desired)) && !self.has_shared_keys() {
            return false;
        }
        let before: Vec<_> =
            self.children.iter().map(|child| (child.key().map(str::to_owned), child.is_superseded)).collect();
        Moves::new(composite, desired, &mut self.children).follow();
        let after = self.children.iter().map(|child| (child.key(), child.is_superseded));
        !after.eq(before.iter().map(|(key, is_superseded)| (key.as_deref(), *is_superseded)))
    }

    fn has_shared_keys(&self) -> bool {
        let mut keys: Vec<&str> = self.children.iter().filter_map(Existing::key).collect();
        keys.sort_unstable();
        keys.windows(2).any(|pair| pair[0] == pair[1])
    }
}

/// Whether the child's key is still returned, and names nothing else. That spares the usual run all further work.
fn is_as_last_applied(child: &Existing, composite: &Composite<'_>, desired: &State) -> bool {
    let Some(resource) = child.key().and_then(|key| desired.resources.get(key)) else { return false };
    let wanted = DesiredIdentity::new(&resource.resource, composite.namespace());
    wanted.is_kind_of(child) && (!wanted.names_something() || wanted.names(child))
}

/// What one desired resource says of the object that it is.
struct DesiredIdentity<'a> {
    manifest: &'a Value,
    reference: ObjectRef,
    external: Option<ExternalResource>,
}

impl<'a> DesiredIdentity<'a> {
    /// `namespace` is the one that it is confined to, whichever it states.
    fn new(manifest: &'a Value, namespace: Option<&str>) -> Self {
        let mut reference = ObjectRef::to(manifest);
        let mut external = ExternalResource::of(manifest);
        if let Some(namespace) = namespace {
            reference.namespace = Some(namespace.to_owned());
            external = external.map(|external| external.within(namespace, &reference.r#type));
        }
        Self { manifest, reference, external }
    }

    fn names_something(&self) -> bool {
        !self.reference.name.is_empty() || self.external.is_some()
    }

    fn states_external_resource(&self) -> bool {
        self.external.as_ref().is_some_and(|external| !external.is_implied)
    }

    /// Whether it names this very child, or the external resource that this child manages.
    fn names(&self, child: &Existing) -> bool {
        let by_name = self.reference.name == child.reference.name
            && (self.reference.namespace.is_none() || self.reference.namespace == child.reference.namespace);
        let is_named = match (&self.external, ExternalResource::of(&child.object)) {
            (Some(wanted), Some(live)) => wanted.is_same_as(&live) || (by_name && wanted.is_implied),
            _ => by_name,
        };
        self.is_kind_of(child) && is_named
    }

    fn is_kind_of(&self, child: &Existing) -> bool {
        child.reference.r#type.is_same_kind(&self.reference.r#type)
    }
}

struct Moves<'a> {
    children: &'a mut [Existing],
    wanted: BTreeMap<&'a str, DesiredIdentity<'a>>,
    /// The keys that may mean a child, by its name or external name.
    by_name: HashMap<String, Vec<&'a str>>,
    /// The keys that may mean a child if they have none, by its old key or by the name generated for them.
    by_old_key: HashMap<String, Vec<&'a str>>,
    /// The positions of the children that have each key.
    holders: HashMap<String, Vec<usize>>,
}

impl<'a> Moves<'a> {
    fn new(composite: &Composite<'_>, desired: &'a State, children: &'a mut [Existing]) -> Self {
        let mut wanted = BTreeMap::new();
        let mut by_name = HashMap::new();
        let mut by_old_key = HashMap::new();
        let index = |map: &mut HashMap<String, Vec<&'a str>>, name: &str, key| {
            map.entry(name.to_owned()).or_default().push(key);
        };
        for (key, resource) in &desired.resources {
            let key = key.as_str();
            let manifest = &*resource.resource;
            let DesiredIdentity { reference, external, .. } = DesiredIdentity::new(manifest, composite.namespace());
            if reference.name.is_empty() {
                index(&mut by_old_key, &manifest::generated_name_for(manifest, key, composite), key);
            } else {
                index(&mut by_name, &reference.name, key);
            }
            if let Some(external) = &external {
                index(&mut by_name, &external.name, key);
            }
            for old in keys_in(manifest, MOVED_FROM).filter(|old| !desired.resources.contains_key(*old)) {
                index(&mut by_old_key, old, key);
            }
            wanted.insert(key, DesiredIdentity { manifest, reference, external });
        }
        let mut holders: HashMap<String, Vec<usize>> = HashMap::new();
        for (position, child) in children.iter().enumerate() {
            if let Some(key) = child.key() {
                holders.entry(key.to_owned()).or_default().push(position);
            }
        }
        Self { children, wanted, by_name, by_old_key, holders }
    }

    fn follow(mut self) {
        // A reconcile that ended between a move and its prune has left two children with one key.
        for key in Vec::from_iter(self.wanted.keys().copied()) {
            let named = self.holders_of(key).find(|position| self.wanted[key].names(&self.children[*position]));
            if let Some(named) = named {
                self.supersede_all_but(key, named);
            }
        }
        let mut movable = self.movable_children();
        while let Some(position) = movable.pop_front() {
            if let Some(key) = self.new_key_for(position) {
                // Keys that count through a list all shift when an item goes, so one move leads to the next.
                movable.extend(self.supersede_all_but(key, position));
                self.children[position].set_key(key);
                self.children[position].is_superseded = false;
                self.holders.entry(key.to_owned()).or_default().push(position);
            }
        }
    }

    /// The positions of the children that may move.
    fn movable_children(&self) -> VecDeque<usize> {
        let mut movable = VecDeque::new();
        let mut misnamed = Vec::new();
        for (position, child) in self.children.iter().enumerate() {
            let wanted = child.key().and_then(|key| self.wanted.get(key)).filter(|wanted| wanted.is_kind_of(child));
            match wanted {
                _ if child.is_superseded => movable.push_back(position),
                None => movable.push_back(position),
                Some(wanted) if !wanted.names_something() || wanted.names(child) => {}
                Some(wanted) if wanted.states_external_resource() => movable.push_back(position),
                Some(_) => misnamed.push(position),
            }
        }
        // A child keeps the name that it has, so its key may have stated another for years. Following such names must
        // not push a child out, to be pruned with no edit having asked for that.
        let is_named = |position: &usize| !self.keys_naming(&self.children[*position]).is_empty();
        if misnamed.iter().all(is_named) {
            movable.extend(misnamed);
        }
        movable
    }

    /// The keys that state a child's name or external resource.
    fn keys_naming(&self, child: &Existing) -> Vec<&'a str> {
        let external = ExternalResource::of(&child.object);
        let mut keys = keys_under(
            &self.by_name,
            [Some(&child.reference.name), external.as_ref().map(|external| external.name.as_str())],
        );
        keys.retain(|key| self.wanted[key].names(child));
        keys
    }

    /// The key that a child moves to. `None` if several fit, since a wrong guess would write one thing's spec over
    /// another's.
    fn new_key_for(&self, position: usize) -> Option<&'a str> {
        let child = &self.children[position];
        let old_key = child.key().filter(|_| !child.is_deleting())?;
        let mut keys = keys_under(&self.by_old_key, [Some(old_key), Some(&child.reference.name)]);
        keys.retain(|key| {
            let wanted = &self.wanted[key];
            let is_declared = keys_in(wanted.manifest, MOVED_FROM).any(|old| old == old_key);
            let names_another = wanted.external.is_some() && !wanted.names(child);
            wanted.is_kind_of(child) && self.holders_of(key).next().is_none() && (is_declared || !names_another)
        });
        if keys.is_empty() {
            keys = self.keys_naming(child);
            keys.retain(|key| !self.holders_of(key).any(|holder| self.wanted[key].names(&self.children[holder])));
        }
        match keys[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    /// The children that stand for a desired key.
    fn holders_of(&self, key: &'a str) -> impl Iterator<Item = usize> {
        self.holders.get(key).into_iter().flatten().copied().filter(move |position| {
            let child = &self.children[*position];
            child.key() == Some(key) && !child.is_superseded && self.wanted[key].is_kind_of(child)
        })
    }

    /// Makes one child the only one that stands for a key, and returns the others.
    fn supersede_all_but(&mut self, key: &'a str, kept: usize) -> Vec<usize> {
        let others: Vec<usize> = self.holders_of(key).filter(|position| *position != kept).collect();
        for position in &others {
            self.children[*position].is_superseded = true;
        }
        others
    }
}

fn keys_under<'a>(index: &HashMap<String, Vec<&'a str>>, names: [Option<&str>; 2]) -> Vec<&'a str> {
    let mut keys: Vec<&'a str> = names.iter().filter_map(|name| index.get((*name)?)).flatten().copied().collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}

#[cfg(test)]
mod tests;
