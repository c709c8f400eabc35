//! A person's connection to a cluster. All that is read through it has had its Secret values removed.

mod catalog;
mod connection;
mod feed;
mod scope;
mod target;

use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::RwLock;
use plumb_object::ObjectRef;
use plumb_object::json::text;
use plumb_runtime::{ApiError, Cluster, Metrics};
use prometheus_client::registry::Registry;
use serde_json::Value;

pub use self::catalog::{Catalog, Resource};
pub use self::connection::Connection;
pub(crate) use self::feed::{Change, Content, Feeds};
pub(crate) use self::scope::{Filter, Scope};
pub use self::target::Target;

const JSON: &str = "application/json";
const PAGE_SIZE: usize = 500;

/// A cluster, as one user sees it. Clones share connections and discovery.
#[derive(Clone)]
pub struct Session(Arc<Inner>);

struct Inner {
    cluster: Cluster,
    catalog: RwLock<Arc<Catalog>>,
    place: Place,
}

/// What the flags and the kubeconfig chose.
struct Place {
    /// The name of the context or, without one, the server's address.
    title: String,
    /// The namespace that `-n` or the context names.
    chosen_namespace: Option<String>,
    default_namespace: String,
    /// The flags that lead another command to the same cluster, each after a space.
    flags: String,
}

impl Session {
    async fn start(config: kube::Config, place: Place) -> Result<Self> {
        let server = config.cluster_url.to_string();
        let cluster = Cluster::new(config, Arc::new(Metrics::new(&mut Registry::default())))?;
        let session = Self(Arc::new(Inner { cluster, catalog: RwLock::default(), place }));
        session.rediscover().await.with_context(|| format!("cannot read the cluster at {server}"))?;
        Ok(session)
    }

    /// The controllers' client, with this user's rights. What it reads is not redacted.
    pub fn cluster(&self) -> &Cluster {
        &self.0.cluster
    }

    /// The kinds that the cluster served when it was last asked.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.0.catalog.read().clone()
    }

    /// The namespace in which kubectl would look.
    pub fn namespace(&self) -> &str {
        self.chosen_namespace().unwrap_or(&self.0.place.default_namespace)
    }

    /// The namespace that `-n` or the context names, if either does.
    pub fn chosen_namespace(&self) -> Option<&str> {
        self.0.place.chosen_namespace.as_deref()
    }

    /// What to call the cluster.
    pub fn title(&self) -> &str {
        &self.0.place.title
    }

    pub(crate) fn flags(&self) -> &str {
        &self.0.place.flags
    }

    /// Asks again which kinds there are.
    pub(crate) async fn rediscover(&self) -> Result<(), ApiError> {
        let read = |root: &str| self.read(root.to_owned(), Catalog::ACCEPT);
        let (core, groups) = tokio::try_join!(read("/api"), read("/apis"))?;
        *self.0.catalog.write() = Arc::new(Catalog::read(&[core, groups])?);
        Ok(())
    }

    /// The object, if it exists.
    pub(crate) async fn get(&self, address: &ObjectRef) -> Result<Option<Value>, ApiError> {
        let unknown = || ApiError::UnknownKind { r#type: address.r#type.clone(), nearest: None };
        let scope = self.catalog().scope_of(address).ok_or_else(unknown)?;
        match self.read(scope.path_of(&address.name)?, JSON).await {
            Ok(object) => Ok(Some(scope.admit(object))),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The objects that match.
    pub(crate) async fn list(&self, scope: &Scope, filter: &Filter) -> Result<Vec<Value>, ApiError> {
        Ok(self.snapshot(scope, filter).await?.0)
    }

    /// A consistent list, and the version to watch from.
    async fn snapshot(&self, scope: &Scope, filter: &Filter) -> Result<(Vec<Value>, String), ApiError> {
        let (mut objects, mut token) = (Vec::new(), String::new());
        loop {
            let path = scope.query(filter, &[("limit", &PAGE_SIZE.to_string()), ("continue", &token)])?;
            let mut page = self.read(path, JSON).await?;
            if let Some(Value::Array(items)) = page.get_mut("items").map(Value::take) {
                objects.extend(items.into_iter().map(|object| scope.admit(object)));
            }
            token = text(&page["metadata"]["continue"]).to_owned();
            if token.is_empty() {
                return Ok((objects, text(&page["metadata"]["resourceVersion"]).to_owned()));
            }
        }
    }

    async fn read(&self, path: String, accept: &'static str) -> Result<Value, ApiError> {
        Ok(serde_json::from_slice(&self.cluster().read_path(path, accept).await?)?)
    }
}

/// Whether the user lacks the right, as opposed to the request having failed.
pub(crate) fn is_forbidden(error: &ApiError) -> bool {
    matches!(error, ApiError::Refused { code: 403, .. })
}
