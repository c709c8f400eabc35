//! Everything that people asked a cluster for: claims, composites, packages, and Objects and ACK resources on their own.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use plumb_object::ObjectRef;
use serde_json::Value;

use crate::object_id::{id, id_of};
use crate::session::{Filter, Scope};
use crate::{Catalog, Extent, Health, Loader, Resource, Session, Standing, Tree, tree};

/// More unhealthy trees than this add nothing to a summary.
const MAX_EXAMINED: usize = 1000;

/// A survey of many roots.
#[derive(Debug, Default)]
pub struct Fleet {
    /// How many of each kind have each health.
    pub(crate) tally: BTreeMap<String, BTreeMap<Health, usize>>,
    /// The trees of those that are not well, worst first.
    pub trees: Vec<Tree>,
    /// What the survey lacks, in sentences.
    pub(crate) gaps: Vec<String>,
}

impl Fleet {
    /// Surveys one namespace, or the cluster.
    pub async fn survey(session: &Session, namespace: Option<&str>) -> Result<Self> {
        let catalog = session.catalog();
        let scopes = scopes(&catalog, namespace);
        let lists = stream::iter(&scopes).map(|scope| session.list(scope, &Filter::All));
        let lists: Vec<_> = lists.buffered(Loader::CONCURRENCY).collect().await;
        if let Some(Err(error)) = lists.first().filter(|_| lists.iter().all(Result::is_err)) {
            bail!("{error}{}", if namespace.is_none() { "; to look at one namespace, pass -n" } else { "" });
        }
        let gap = |(scope, list): (&Scope, &Result<_, _>)| {
            list.as_ref().err().map(|error| format!("{} is left out: {error}", scope.resource.r#type.kind))
        };
        let mut gaps: Vec<String> = scopes.iter().zip(&lists).filter_map(gap).collect();
        let objects = lists.into_iter().flatten().flatten().collect();

        let mut fleet = Self::examine(session, roots_among(objects, &catalog)).await;
        fleet.gaps.append(&mut gaps);
        Ok(fleet)
    }

    /// Surveys the given roots.
    pub async fn of(session: &Session, roots: Vec<Value>) -> Self {
        let catalog = session.catalog();
        Self::examine(session, roots.into_iter().map(|root| (health_of(&root, &catalog), root)).collect()).await
    }

    async fn examine(session: &Session, roots: Vec<(Health, Value)>) -> Self {
        let (mut fleet, mut unwell) = (Self::default(), Vec::new());
        for (health, object) in roots {
            *fleet.tally.entry(ObjectRef::to(&object).r#type.kind).or_default().entry(health).or_default() += 1;
            if health != Health::Ready {
                unwell.push((health, object));
            }
        }
        unwell.sort_by_key(|(health, _)| std::cmp::Reverse(*health));
        if unwell.len() > MAX_EXAMINED {
            fleet
                .gaps
                .push(format!("Only the worst {MAX_EXAMINED} were examined. Name a kind or a namespace for others"));
        }
        let mut loader = Loader::new(session.clone(), Extent::default());
        let roots = loader.learn(unwell.into_iter().take(MAX_EXAMINED).map(|(_, object)| object));
        fleet.trees = loader.load(&roots).await;
        fleet
    }
}

fn health_of(object: &Value, catalog: &Catalog) -> Health {
    Standing::of(object, catalog.get(&ObjectRef::to(object).r#type).map(|it| &**it)).health
}

/// Those that are no member of another. One that calls itself Ready is only as well as the worst of its members.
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

/// A cycle has no top, so its first member stands in. So does the highest whose tree still reaches the object.
fn root_above(index: usize, parents: &HashMap<usize, usize>) -> usize {
    let (mut way, mut top) = (vec![index], index);
    while let Some(&parent) = parents.get(&top).filter(|_| way.len() <= tree::MAX_DEPTH) {
        if let Some(start) = way.iter().position(|passed| *passed == parent) {
            return way[start..].iter().copied().fold(parent, usize::min);
        }
        way.push(parent);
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
        found.iter().map(|(health, root)| format!("{} {health:?}", ObjectRef::to(root).name)).collect()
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
