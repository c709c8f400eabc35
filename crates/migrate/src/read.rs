//! Reads whole kinds, some of which the cluster may not have.

use std::sync::Arc;

use anyhow::{Context, Result};
use plumb_client::{Api, Cluster, Key, ListParams, Object, Selector};
use plumb_object::json::{items, text};
use plumb_object::{Kind, Metadata, ObjectRef, TypeRef};
use serde_json::Value;

/// An object, with the client for its kind.
#[derive(Clone)]
pub(crate) struct Stored {
    pub(crate) api: Api,
    pub(crate) object: Arc<Object>,
}

impl Stored {
    /// The object as a tree, which has no fields if it nests too deeply to be read.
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

pub(crate) async fn webhook_configuration(cluster: &Cluster, name: &str) -> Result<Option<Stored>> {
    let r#type = TypeRef::new("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    get(cluster, &r#type, &Key::named(name)).await
}

/// The objects of a CRD, in the version that they are stored in.
pub(crate) async fn objects_of(cluster: &Cluster, crd: &Value) -> Result<Vec<Stored>> {
    let spec = &crd["spec"];
    let version = items(&spec["versions"]).iter().find(|version| version["storage"] == true).unwrap_or(&Value::Null);
    let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
    select(cluster, &TypeRef::new(api_version, text(&spec["names"]["kind"])), &Selector::default()).await
}

/// The metadata of the objects that have a label. Their content may be large, or secret.
pub(crate) async fn metadata_with_label(api: &Api, label: &str) -> Result<Vec<Metadata>> {
    let params = ListParams { labels: label.to_owned(), metadata_only: true, ..ListParams::default() };
    let (objects, _) = api.snapshot(&params).await.with_context(|| format!("cannot list {}", api.r#type()))?;
    Ok(objects.into_iter().map(|object| Metadata::clone(&object.metadata())).collect())
}
