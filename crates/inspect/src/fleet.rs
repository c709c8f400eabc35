//! Everything that people asked a cluster for: claims, composites, and the Objects and ACK resources that stand alone.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use serde_json::Value;

use crate::session::{Filter, Scope};
use crate::{Address, Catalog, Extent, Health, Loader, Resource, Session, Standing, Tree, tree};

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
        let mut objects: Vec<Value> = lists.into_iter().flatten().flatten().collect();
        let members: HashSet<String> =
            objects.iter().flat_map(|it| tree::members(it, &catalog)).map(|it| it.id()).collect();
        objects.retain(|object| !members.contains(&Address::of(object).id()));

        let mut fleet = Self::of(session, objects).await;
        fleet.gaps.append(&mut gaps);
        Ok(fleet)
    }

    /// Surveys the given roots.
    pub async fn of(session: &Session, roots: Vec<Value>) -> Self {
        let (catalog, mut fleet, mut unwell) = (session.catalog(), Self::default(), Vec::new());
        for object in roots {
            let r#type = Address::of(&object).r#type;
            let health = Standing::of(&object, catalog.get(&r#type).map(|it| &**it)).health;
            *fleet.tally.entry(r#type.kind).or_default().entry(health).or_default() += 1;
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

/// Where roots can be. Other managed resources come in a thousand kinds, and are seen through their composites.
pub(crate) fn scopes(catalog: &Catalog, namespace: Option<&str>) -> Vec<Scope> {
    let is_root = |kind: &Resource| kind.is("composite") || kind.is("claim") || kind.is_ack() || kind.is_object();
    let kinds = catalog.kinds().filter(|kind| is_root(kind) && (kind.is_namespaced || namespace.is_none()));
    kinds.map(|kind| Scope::new(kind.clone(), namespace)).collect()
}
