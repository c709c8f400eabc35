//! The few requests that a node makes, on plain JSON.

use std::sync::Arc;

use anyhow::{Context, Result};
use plumb_client::{ApiError, Cluster, Key, ListParams, ResourceVersion, WatchEvent};
use plumb_object::json::text;
use plumb_object::{ObjectExt, ObjectRef, TypeRef};
use serde_json::{Value, json};

const MANAGER: &str = "plumb-up";
/// A token also ends with its ServiceAccount.
const TOKEN_SECONDS: u64 = 365 * 24 * 3600;

#[derive(Clone)]
pub(crate) struct Api(pub(crate) Cluster);

impl Api {
    /// The object, if it and its kind exist.
    pub(crate) async fn get(&self, reference: &ObjectRef) -> Result<Option<Value>> {
        let key = Key::new(reference.namespace.as_deref(), &reference.name);
        let found = async { self.0.api(&reference.r#type).await?.get(&key).await };
        match found.await {
            Ok(Some(object)) => Ok(Some(Arc::unwrap_or_clone(object.json()?))),
            Ok(None) | Err(ApiError::UnknownKind { .. } | ApiError::Unserved { .. }) => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read {reference}")),
        }
    }

    pub(crate) async fn services(&self, namespace: &str) -> Result<Vec<Value>> {
        let params = ListParams { namespace: Some(namespace.to_owned()), ..ListParams::default() };
        Ok(self.list(&TypeRef::new("v1", "Service"), &params).await?.0)
    }

    /// The Deployments of all namespaces, and the version that they are current at.
    pub(crate) async fn deployments(&self) -> Result<(Vec<Value>, ResourceVersion)> {
        self.list(&deployment_type(), &ListParams::default()).await
    }

    /// Returns when Deployments may have changed since a version.
    pub(crate) async fn deployments_changed(&self, since: &ResourceVersion) -> Result<()> {
        let mut watch = self.0.api(&deployment_type()).await?.watch(&ListParams::default(), since, None).await?;
        while let Ok(Some(WatchEvent::Bookmark(_))) = watch.next().await {}
        Ok(())
    }

    #[expect(clippy::disallowed_methods, reason = "the node stands in for the Deployment controller")]
    pub(crate) async fn set_status(&self, deployment: &Value, status: &Value) -> Result<()> {
        let api = self.0.api(&deployment_type()).await?;
        Ok(api.merge_status_as(MANAGER, &api.key_of(deployment), deployment.uid(), status).await?)
    }

    pub(crate) async fn token(&self, namespace: &str, account: &str) -> Result<String> {
        let api = self.0.api(&TypeRef::new("v1", "ServiceAccount")).await?;
        let request = json!({"spec": {"expirationSeconds": TOKEN_SECONDS}});
        let response = api.create_subresource(&Key::new(Some(namespace), account), "token", &request).await;
        let response = response.with_context(|| format!("cannot get a token for {account}"))?;
        Ok(text(&response["status"]["token"]).to_owned())
    }

    async fn list(&self, r#type: &TypeRef, params: &ListParams) -> Result<(Vec<Value>, ResourceVersion)> {
        let listed = async { self.0.api(r#type).await?.snapshot(params).await };
        let (objects, version) = listed.await.with_context(|| format!("cannot list {type}"))?;
        let mut trees = Vec::new();
        for object in objects {
            trees.push(Arc::unwrap_or_clone(object.json()?));
        }
        Ok((trees, version))
    }
}

fn deployment_type() -> TypeRef {
    TypeRef::new("apps/v1", "Deployment")
}

/// The reference to an object of the core group.
pub(crate) fn core(kind: &str, namespace: &str, name: &str) -> ObjectRef {
    ObjectRef::new(TypeRef::new("v1", kind), Some(namespace), name)
}
