//! Lists, read page by page and item by item.

mod splitter;

use std::sync::Arc;

use http::StatusCode;
use serde::Deserialize;

use self::splitter::Splitter;
use super::Api;
use crate::object::text_of;
use crate::path::escape;
use crate::transport::Request;
use crate::{ApiError, Object, ResourceVersion, Selector};

/// The size of page to aim at, going by the last page. The server holds a page in memory whole.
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
    /// How many objects a page has. By default that follows their size, which takes more requests.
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
struct Page {
    metadata: ListMeta,
    /// The length of its body.
    #[serde(skip)]
    bytes: usize,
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
        mut transform: impl FnMut(Arc<Object>) -> Arc<Object>,
    ) -> Result<(Vec<Arc<Object>>, ResourceVersion), ApiError> {
        let mut objects = Vec::new();
        let mut token = String::new();
        let mut limit = params.page_size.unwrap_or(FIRST_PAGE_ITEMS);
        loop {
            let page = match self.page(params, limit, &token, |object| objects.push(transform(object))).await {
                // The pages have outlasted etcd's history, and would again.
                Err(error) if error.has_code(StatusCode::GONE) && !token.is_empty() => {
                    objects.clear();
                    token.clear();
                    limit = UNLIMITED;
                    continue;
                }
                page => page?,
            };
            token = page.metadata.r#continue;
            if token.is_empty() {
                objects.sort_by(|a, b| a.key().cmp(b.key()));
                return Ok((objects, ResourceVersion(page.metadata.resource_version)));
            }
            limit = params.page_size.unwrap_or((limit * PAGE_BYTES / page.bytes).clamp(1, MAX_PAGE_ITEMS));
        }
    }

    /// At most `limit` of the objects that match, from one request, and whether there may be more.
    pub async fn first_page(&self, params: &ListParams, limit: usize) -> Result<(Vec<Arc<Object>>, bool), ApiError> {
        let mut objects = Vec::new();
        let page = self.page(params, limit, "", |object| objects.push(object)).await?;
        Ok((objects, !page.metadata.r#continue.is_empty()))
    }

    /// The version from which a watch tells of future changes only. It is cheap however many objects there are.
    pub async fn current_version(&self, params: &ListParams) -> Result<ResourceVersion, ApiError> {
        Ok(ResourceVersion(self.page(params, 1, "", drop).await?.metadata.resource_version))
    }

    async fn page(
        &self,
        params: &ListParams,
        limit: usize,
        token: &str,
        mut on_object: impl FnMut(Arc<Object>),
    ) -> Result<Page, ApiError> {
        let collection = self.collection_path(params.namespace.as_deref())?;
        let path = format!("{collection}?limit={limit}{}&continue={}", params.selectors(), escape(token));
        let mut request = Request::get(path);
        if params.metadata_only || self.is_metadata_only() {
            request = request.accepting(METADATA_LIST);
        }
        let mut splitter = Splitter::default();
        let mut bytes = 0;
        let on_chunk = |chunk: &[u8]| {
            bytes += chunk.len();
            splitter.feed(chunk, |item| self.decode_str(&text_of(item)).map(&mut on_object))
        };
        let _permit = self.0.in_flight.acquire().await;
        self.0.transport.read_in_chunks(&request, on_chunk).await?;
        Ok(Page { bytes, ..serde_json::from_slice(splitter.envelope())? })
    }
}
