//! Lists, read page by page.

use std::sync::Arc;

use bytes::Bytes;
use http::StatusCode;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Api;
use crate::path::escape;
use crate::transport::Request;
use crate::{ApiError, Object, ResourceVersion, Selector};

/// A list is read in pages of about this many bytes, whatever the size of its objects.
const PAGE_BYTES: usize = 1 << 20;
const FIRST_PAGE_ITEMS: usize = 100;
const MAX_PAGE_ITEMS: usize = 500;
/// The `limit` that asks for all objects at once.
const UNLIMITED: usize = 0;
/// An aggregated API may not be able to leave the content out.
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// What a list or a watch covers. The default is every object, whole.
#[derive(Clone, Debug, Default)]
pub struct ListParams {
    /// The only namespace to look in. A cluster-scoped kind ignores it.
    pub namespace: Option<String>,
    /// A label selector, as kubectl takes it.
    pub labels: String,
    /// A field selector, as kubectl takes it.
    pub fields: String,
    /// Whether to leave out all but `metadata`.
    pub metadata_only: bool,
    /// How many objects a page has. By default that follows their size, which bounds memory and takes more requests.
    pub page_size: Option<usize>,
}

impl ListParams {
    /// The selectors, to be appended to a query string.
    pub(super) fn selectors(&self) -> String {
        let mut query = String::new();
        for (name, selector) in [("labelSelector", &self.labels), ("fieldSelector", &self.fields)] {
            if !selector.is_empty() {
                query += &format!("&{name}={}", escape(selector));
            }
        }
        query
    }
}

impl From<&Selector> for ListParams {
    fn from(selector: &Selector) -> Self {
        let labels: Vec<String> = selector.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
        Self { namespace: selector.namespace.clone(), labels: labels.join(","), ..Self::default() }
    }
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ListMeta {
    resource_version: Box<str>,
    r#continue: String,
}

impl Api {
    /// The objects that match, ordered by namespace and name.
    pub async fn list(&self, selector: &Selector) -> Result<Vec<Arc<Object>>, ApiError> {
        let (objects, _) = self.snapshot_with(&selector.into(), |object| self.observe(object)).await?;
        Ok(objects)
    }

    /// A consistent list, ordered by namespace and name, and the version to watch from. It does not enter the cache.
    pub async fn snapshot(&self, params: &ListParams) -> Result<(Vec<Arc<Object>>, ResourceVersion), ApiError> {
        self.snapshot_with(params, |object| object).await
    }

    /// An [`Api::snapshot`] whose objects go through `transform` as they arrive, so that it can shrink them early.
    pub async fn snapshot_with(
        &self,
        params: &ListParams,
        transform: impl Fn(Arc<Object>) -> Arc<Object>,
    ) -> Result<(Vec<Arc<Object>>, ResourceVersion), ApiError> {
        let mut objects = Vec::new();
        let mut token = String::new();
        let mut limit = params.page_size.unwrap_or(FIRST_PAGE_ITEMS);
        loop {
            let body = match self.page(params, limit, &token).await {
                // The pages have outlasted etcd's history, and would again.
                Err(error) if error.has_code(StatusCode::GONE) && !token.is_empty() => {
                    objects.clear();
                    token.clear();
                    limit = UNLIMITED;
                    continue;
                }
                body => body?,
            };
            let page: Page<'_> = serde_json::from_slice(&body)?;
            for item in page.items.unwrap_or_default() {
                objects.push(transform(self.decode_str(item.get())?));
            }
            token = page.metadata.r#continue;
            if token.is_empty() {
                objects.sort_by(|a, b| a.key().cmp(b.key()));
                return Ok((objects, ResourceVersion(page.metadata.resource_version)));
            }
            limit = params.page_size.unwrap_or((limit * PAGE_BYTES / body.len()).clamp(1, MAX_PAGE_ITEMS));
        }
    }

    /// At most `limit` of the objects that match, from one request, and whether there may be more.
    pub async fn first_page(&self, params: &ListParams, limit: usize) -> Result<(Vec<Arc<Object>>, bool), ApiError> {
        let body = self.page(params, limit, "").await?;
        let Page { metadata, items } = serde_json::from_slice(&body)?;
        let objects = items.unwrap_or_default().into_iter().map(|item| self.decode_str(item.get()));
        Ok((objects.collect::<Result<_, _>>()?, !metadata.r#continue.is_empty()))
    }

    /// The version from which a watch tells of future changes only. It is cheap however many objects there are.
    pub async fn current_version(&self, params: &ListParams) -> Result<ResourceVersion, ApiError> {
        let body = self.page(params, 1, "").await?;
        Ok(ResourceVersion(serde_json::from_slice::<Page<'_>>(&body)?.metadata.resource_version))
    }

    async fn page(&self, params: &ListParams, limit: usize, token: &str) -> Result<Bytes, ApiError> {
        let collection = self.collection_path(params.namespace.as_deref())?;
        let path = format!("{collection}?limit={limit}{}&continue={}", params.selectors(), escape(token));
        let mut request = Request::get(path);
        if params.metadata_only || self.is_metadata_only() {
            request = request.accepting(METADATA_LIST);
        }
        self.send(&request).await
    }
}
