//! The cluster as it is. Each thing is read once, so that all simulations start from the same state.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use plumb_client::{Api, ApiError, Cluster, Key, Object, Selector};
use plumb_function::Document;
use plumb_object::redact::Redactor;
use plumb_object::{ObjectRef, TypeRef};

use crate::memo::Memo;

/// After so many objects of a kind have been fetched one by one, a list of the rest is likely to be cheaper.
const MANY: usize = 64;

type Answer<T> = Result<T, ApiError>;
type List = Arc<[Arc<Object>]>;

/// Reads a cluster, and remembers each answer.
pub(crate) struct LiveCluster {
    pub(crate) cluster: Cluster,
    /// The values of every Secret that was read or planned.
    pub(crate) secrets: Redactor,
    apis: Memo<TypeRef, Answer<Api>>,
    apis_in_any_version: Memo<TypeRef, Answer<Option<Api>>>,
    objects: Memo<(TypeRef, Key), Answer<Option<Arc<Object>>>>,
    lists: Memo<(TypeRef, Selector), Answer<List>>,
    schemas: Memo<TypeRef, Answer<Option<Document>>>,
    fetched: Mutex<HashMap<TypeRef, usize>>,
}

impl LiveCluster {
    pub(crate) fn new(cluster: Cluster) -> Self {
        Self {
            cluster,
            secrets: Redactor::for_plan(),
            apis: Memo::default(),
            apis_in_any_version: Memo::default(),
            objects: Memo::default(),
            lists: Memo::default(),
            schemas: Memo::default(),
            fetched: Mutex::default(),
        }
    }

    pub(crate) async fn api(&self, r#type: &TypeRef) -> Answer<Api> {
        self.apis.get(r#type.clone(), self.cluster.api(r#type)).await
    }

    /// The object, in another version if this one is not served.
    pub(crate) async fn get(&self, reference: &ObjectRef) -> Answer<Option<Document>> {
        let Some(api) = self.api_in_any_version(&reference.r#type).await? else { return Ok(None) };
        let key = api.key(reference.namespace.as_deref(), &reference.name);
        let found = self.objects.get((api.r#type().clone(), key.clone()), self.fetch(&api, &key)).await?;
        found.map(|object| self.parse(&object)).transpose()
    }

    pub(crate) async fn list(&self, r#type: &TypeRef, selector: &Selector) -> Answer<Vec<Document>> {
        let Some(api) = self.api_in_any_version(r#type).await? else { return Ok(Vec::new()) };
        self.listed(&api, selector).await?.iter().map(|object| self.parse(object)).collect()
    }

    pub(crate) async fn schema(&self, r#type: &TypeRef) -> Answer<Option<Document>> {
        let fetch = async { Ok(self.cluster.schema(r#type).await?.map(Document::from)) };
        self.schemas.get(r#type.clone(), fetch).await
    }

    pub(crate) async fn api_in_any_version(&self, r#type: &TypeRef) -> Answer<Option<Api>> {
        self.apis_in_any_version.get(r#type.clone(), self.cluster.api_in_any_version(r#type)).await
    }

    async fn fetch(&self, api: &Api, key: &Key) -> Answer<Option<Arc<Object>>> {
        let fetched = *self.fetched.lock().entry(api.r#type().clone()).and_modify(|count| *count += 1).or_default();
        // A cluster is full of Secrets and ConfigMaps that are none of our business.
        let may_list = fetched >= MANY && !api.r#type().group().is_empty();
        if may_list && let Ok(all) = self.listed(api, &Selector::default()).await {
            return Ok(all.binary_search_by(|object| object.key().cmp(key)).ok().map(|index| all[index].clone()));
        }
        api.get(key).await
    }

    async fn listed(&self, api: &Api, selector: &Selector) -> Answer<List> {
        let fetch = async { Ok(api.list(selector).await?.into()) };
        self.lists.get((api.r#type().clone(), selector.clone()), fetch).await
    }

    fn parse(&self, object: &Object) -> Answer<Document> {
        let json = object.json().map_err(|error| ApiError::Malformed(error.to_string()))?;
        self.secrets.learn_from(&json);
        Ok(json.into())
    }
}
