//! Everything that people asked a cluster for: claims, composites, packages, and Objects and ACK resources on their own.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use plumb_client::Resource;
use plumb_object::ObjectExt;
use serde_json::Value;

use crate::object_id::{id, id_of};
use crate::session::ResourceExt;
use crate::session::{Filter, Scope};
use crate::{Catalog, Health, Loader, Session, State, Tree, TreeOptions, tree};

/// More unhealthy trees than this add nothing to a summary.
const MAX_EXAMINED: usize = 1000;

/// The health of many roots.
#[derive(Debug, Default)]
pub struct Fleet {
    /// How many of each kind have each health.
    pub(crate) counts: BTreeMap<String, BTreeMap<Health, usize>>,
    /// The trees of those that are not well, worst first.
    pub trees: Vec<Tree>,
    /// What the survey lacks, in sentences.
    pub(crate) omissions: Vec<String>,
}

impl Fleet {
    /// Surveys one namespace, or the cluster.
    pub async fn survey(session: &Session, namespace: Option<&str>) -> Result<Self> {
        let catalog = session.catalog();
        let scopes = scopes(&catalog, namespace);
        let lists = stream::iter(&scopes).map(|scope| session.list(scope, &Filter::All));
        let lists: Vec<_> = lists.buffered(Loader::CONCURRENCY).collect().await;
        if lists.iter().all(Result::is_err)
            && let Some(Err(error)) = lists.first()
        {
            bail!("{error}{}", if namespace.is_none() { "; to look at one namespace, pass -n" } else { "" });
        }
        let mut objects = Vec::new();
        let mut omissions = Vec::new();
        for (scope, list) in scopes.iter().zip(lists) {
            match list {
                Ok(listed) => objects.extend(listed),
                Err(error) => omissions.push(format!("{} is left out: {error}", scope.resource.r#type.kind)),
            }
        }

        let mut fleet = Self::examine(session, roots_among(objects, &catalog)).await;
        fleet.omissions.append(&mut omissions);
        Ok(fleet)
    }

    /// Surveys the given roots.
    pub async fn of(session: &Session, roots: Vec<Value>) -> Self {
        let catalog = session.catalog();
        Self::examine(session, roots.into_iter().map(|root| (health_of(&root, &catalog), root)).collect()).await
    }

    async fn examine(session: &Session, roots: Vec<(Health, Value)>) -> Self {
        let mut fleet = Self::default();
        let mut unhealthy = Vec::new();
        for (health, object) in roots {
            *fleet.counts.entry(object.kind().to_owned()).or_default().entry(health).or_default() += 1;
            if health != Health::Ready {
                unhealthy.push((health, object));
            }
        }
        unhealthy.sort_by_key(|(health, _)| std::cmp::Reverse(*health));
        if unhealthy.len() > MAX_EXAMINED {
            fleet
                .omissions
                .push(format!("Only the worst {MAX_EXAMINED} were examined. Name a kind or a namespace for others"));
        }
        let mut loader = Loader::new(session.clone(), TreeOptions::default());
        let roots = loader.insert(unhealthy.into_iter().take(MAX_EXAMINED).map(|(_, object)| object));
        fleet.trees = loader.load(&roots).await;
        fleet
    }
}

fn health_of(object: &Value, catalog: &Catalog) -> Health {
    State::of(object, catalog.get(&object.type_ref()).map(|resource| &**resource)).health
}

/// The objects that no other composes or claims. A root that is Ready takes the worst health of its descendants.
fn roots_among(objects: Vec<Value>, catalog: &Catalog) -> Vec<(Health, Value)> {
    let indices: HashMap<String, usize> = objects.iter().map(id_of).zip(0..).collect();
    let mut parents = HashMap::new();
    for (parent, object) in objects.iter().enumerate() {
        let members = tree::members(object, catalog).into_iter().filter_map(|member| indices.get(&id(&member)));
        parents.extend(members.map(|member| (*member, parent)));
    }
    let own: Vec<Health> = objects.iter().map(|object| health_of(object, catalog)).collect();
    let mut healths: Vec<Option<Health>> = vec![None; objects.len()];
    for (index, health) in own.iter().enumerate() {
        let root = root_above(index, &parents);
        healths[root] = healths[root].max(Some(if own[root] == Health::Ready { *health } else { own[root] }));
    }
    healths.into_iter().zip(objects).filter_map(|(health, object)| Some((health?, object))).collect()
}

/// The index of an object's root. In a cycle that is the first member, and in too deep a chain the highest ancestor
/// whose tree still reaches the object.
fn root_above(index: usize, parents: &HashMap<usize, usize>) -> usize {
    let mut path = vec![index];
    let mut top = index;
    while let Some(&parent) = parents.get(&top)
        && path.len() <= tree::MAX_DEPTH
    {
        if let Some(start) = path.iter().position(|visited| *visited == parent) {
            return path[start..].iter().copied().fold(parent, usize::min);
        }
        path.push(parent);
        top = parent;
    }
    top
}

/// Where roots can be. Other managed resources come in a thousand kinds, and are seen through their composites.
pub(crate) fn scopes(catalog: &Catalog, namespace: Option<&str>) -> Vec<Scope> {
    let is_root = |kind: &Resource| {
        kind.is("composite") || kind.is("claim") || kind.is_ack() || kind.is_object() || tree::is_package(&kind.r#type)
    };
    let kinds = catalog.kinds().filter(|kind| is_root(kind) && (kind.is_namespaced || namespace.is_none()));
    kinds.map(|kind| Scope::new(kind.clone(), namespace)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{catalog, composing, failing, ready, unready};

    fn roots(objects: &[&Value]) -> Vec<String> {
        let found = roots_among(objects.iter().copied().cloned().collect(), &catalog());
        found.iter().map(|(health, root)| format!("{} {health:?}", root.name())).collect()
    }

    #[test]
    fn a_ready_root_is_as_well_as_its_worst_member_and_any_other_speaks_for_itself() {
        let broken = failing("Object", "o", "no");
        let database = composing(ready("Database", "db"), [&broken]);
        let under = |app| roots(&[&broken, &composing(app, [&database]), &database, &ready("App", "fine")]);
        assert_eq!(under(ready("App", "app")), ["app Failing", "fine Ready"]);
        assert_eq!(under(unready("App", "app", "db")), ["app Pending", "fine Ready"]);
    }

    #[test]
    fn a_cycle_counts_once_with_what_hangs_from_it() {
        let (broken, a, b) = (failing("Object", "o", "no"), ready("App", "a"), ready("App", "b"));
        assert_eq!(roots(&[&broken, &composing(a.clone(), [&b]), &composing(b, [&a, &broken])]), ["a Failing"]);
    }
}
