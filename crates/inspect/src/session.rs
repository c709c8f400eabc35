//! A person's connection to a cluster. All that is read through it has had its Secret values removed.

mod catalog;
mod feed;
mod resource;
mod scope;
mod target;

use std::sync::Arc;

use anyhow::Result;
use parking_lot::RwLock;
use plumb_client::{Api, ApiError, Connection, Key, KubeContext, ResourceVersion};
use plumb_object::ObjectRef;
use plumb_terminal::quoted;
use serde_json::Value;

pub use self::catalog::Catalog;
pub(crate) use self::feed::{Change, Content, Feeds};
pub(crate) use self::resource::ResourceExt;
pub(crate) use self::scope::{Filter, Scope};
pub use self::target::Target;

/// A cluster, as one user sees it. Clones share connections and discovery.
#[derive(Clone)]
pub struct Session(Arc<Inner>);

struct Inner {
    context: KubeContext,
    catalog: RwLock<Arc<Catalog>>,
    flags: String,
}

impl Session {
    /// Connects, and learns which kinds the cluster serves.
    pub async fn open(connection: &Connection) -> Result<Self> {
        let context = connection.open().await?;
        let catalog = RwLock::new(Arc::new(context.catalog().clone().into()));
        let mut flags = String::new();
        if let Some(path) = &connection.kubeconfig {
            flags += &format!(" --kubeconfig {}", quoted(&path.to_string_lossy()));
        }
        if let Some(name) = &connection.context {
            flags += &format!(" --context {}", quoted(name));
        }
        Ok(Self(Arc::new(Inner { context, catalog, flags })))
    }

    /// The kinds that the cluster served when it was last asked.
    pub fn catalog(&self) -> Arc<Catalog> {
        self.0.catalog.read().clone()
    }

    /// The namespace in which kubectl would look.
    pub fn namespace(&self) -> &str {
        self.0.context.namespace()
    }

    /// The namespace that `-n` or the context names, if either does.
    pub fn chosen_namespace(&self) -> Option<&str> {
        self.0.context.chosen_namespace()
    }

    /// What to call the cluster.
    pub fn title(&self) -> &str {
        self.0.context.title()
    }

    /// The flags that lead another command to the same cluster, each after a space.
    pub(crate) fn flags(&self) -> &str {
        &self.0.flags
    }

    /// Asks again which kinds there are.
    pub(crate) async fn rediscover(&self) -> Result<(), ApiError> {
        let catalog = self.0.context.cluster().discover().await?;
        *self.0.catalog.write() = Arc::new(catalog.into());
        Ok(())
    }

    /// The object, if it exists.
    pub(crate) async fn get(&self, reference: &ObjectRef) -> Result<Option<Value>, ApiError> {
        let unknown = || ApiError::UnknownKind { r#type: reference.r#type.clone(), nearest: None };
        let scope = self.catalog().scope_of(reference).ok_or_else(unknown)?;
        if scope.resource.is_namespaced && scope.namespace.is_none() {
            return Err(ApiError::Malformed("its kind has namespaces, and the reference to it names none".into()));
        }
        match self.api(&scope).get(&Key::new(scope.namespace.as_deref(), &reference.name)).await {
            Ok(Some(object)) => scope.redacted(&object).map(Some),
            // The kind has gone since it was discovered.
            Ok(None) | Err(ApiError::Unserved { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The objects that match.
    pub(crate) async fn list(&self, scope: &Scope, filter: &Filter) -> Result<Vec<Value>, ApiError> {
        Ok(self.snapshot(scope, filter).await?.0)
    }

    /// At most `limit` of the objects that match, from one request, and whether there may be more.
    pub(crate) async fn first_page(
        &self,
        scope: &Scope,
        filter: &Filter,
        limit: usize,
    ) -> Result<(Vec<Value>, bool), ApiError> {
        let (objects, has_more) = self.api(scope).first_page(&scope.list_params(filter), limit).await?;
        Ok((objects.iter().map(|object| scope.redacted(object)).collect::<Result<_, _>>()?, has_more))
    }

    /// A consistent list, and the version to watch from.
    async fn snapshot(&self, scope: &Scope, filter: &Filter) -> Result<(Vec<Value>, ResourceVersion), ApiError> {
        let (objects, version) = self.api(scope).snapshot(&scope.list_params(filter)).await?;
        let objects = objects.into_iter().map(|object| scope.redacted(&object)).collect::<Result<_, _>>()?;
        Ok((objects, version))
    }

    fn api(&self, scope: &Scope) -> Api {
        self.0.context.cluster().api_for(scope.resource.clone())
    }
}

/// Whether the user lacks the right, as opposed to the request having failed.
pub(crate) fn is_forbidden(error: &ApiError) -> bool {
    matches!(error, ApiError::Refused { code: 403, .. })
}
