//! Reads whole kinds, some of which the cluster may not have.

use std::sync::Arc;

use anyhow::{Context, Result};
use plumb_object::json::{items, text};
use plumb_object::{Kind, Metadata, ObjectRef, TypeRef};
use plumb_runtime::{Api, Cluster, Key, Object, Selector, segment};
use serde::Deserialize;
use serde_json::Value;

const HEADERS: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const PAGE_SIZE: &str = "500";

/// An object, with the client for its kind.
#[derive(Clone)]
pub(crate) struct Stored {
    pub(crate) api: Api,
    pub(crate) object: Arc<Object>,
}

impl Stored {
    /// One that nests too deeply to be read has no fields.
    pub(crate) fn json(&self) -> Arc<Value> {
        self.object.json().unwrap_or_default()
    }

    pub(crate) fn name(&self) -> &str {
        self.object.key().name()
    }

    pub(crate) fn object_ref(&self) -> ObjectRef {
        ObjectRef::new(self.api.r#type().clone(), self.object.key().namespace(), self.name())
    }
}

pub(crate) async fn select(cluster: &Cluster, r#type: &TypeRef, selector: &Selector) -> Result<Vec<Stored>> {
    let Some(api) = cluster.api_in_any_version(r#type).await? else { return Ok(Vec::new()) };
    let objects = api.list(selector).await.with_context(|| format!("cannot list {type}"))?;
    Ok(objects.into_iter().map(|object| Stored { api: api.clone(), object }).collect())
}

pub(crate) async fn all<K: Kind>(cluster: &Cluster) -> Result<Vec<Stored>> {
    select(cluster, &TypeRef::of::<K>(), &Selector::default()).await
}

pub(crate) async fn get(cluster: &Cluster, r#type: &TypeRef, key: &Key) -> Result<Option<Stored>> {
    let Some(api) = cluster.api_in_any_version(r#type).await? else { return Ok(None) };
    let object = api.get(key).await.with_context(|| format!("cannot read {} {key}", r#type.kind))?;
    Ok(object.map(|object| Stored { api, object }))
}

pub(crate) async fn crd(cluster: &Cluster, name: &str) -> Result<Option<Stored>> {
    get(cluster, cluster.crd_changes().r#type(), &Key::named(name)).await
}

/// The objects of a CRD, in the version that they are stored in.
pub(crate) async fn objects_of(cluster: &Cluster, crd: &Value) -> Result<Vec<Stored>> {
    let spec = &crd["spec"];
    let version = items(&spec["versions"]).iter().find(|version| version["storage"] == true).unwrap_or(&Value::Null);
    let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
    select(cluster, &TypeRef::new(api_version, text(&spec["names"]["kind"])), &Selector::default()).await
}

/// The metadata of the objects that have a label. Their content may be large, or secret.
pub(crate) async fn headers(cluster: &Cluster, api: &Api, label: &str) -> Result<Vec<Metadata>> {
    #[derive(Deserialize)]
    struct Page {
        metadata: Value,
        items: Option<Vec<Header>>,
    }
    #[derive(Deserialize)]
    struct Header {
        metadata: Metadata,
    }
    let (r#type, mut found, mut token) = (api.r#type(), Vec::new(), String::new());
    let root = match r#type.group() {
        "" => format!("/api/{}", segment(r#type.version())?),
        group => format!("/apis/{}/{}", segment(group)?, segment(r#type.version())?),
    };
    loop {
        let query = [("limit", PAGE_SIZE), ("labelSelector", label), ("continue", &token)];
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        let body = cluster.read_path(format!("{root}/{}?{query}", api.plural()), HEADERS).await;
        let page: Page = serde_json::from_slice(&body.with_context(|| format!("cannot list {type}"))?)?;
        found.extend(page.items.into_iter().flatten().map(|header| header.metadata));
        token = text(&page.metadata["continue"]).to_owned();
        if token.is_empty() {
            return Ok(found);
        }
    }
}
