//! The few requests that a node makes, on plain JSON.

use anyhow::{Context, Result};
use futures::StreamExt;
use kube::api::{GetParams, ListParams, Patch, PatchParams, PostParams, WatchParams};
use kube::core::Request;
use plumb_object::json::text;
use serde_json::{Value, json};

const DEPLOYMENTS: &str = "/apis/apps/v1/deployments";
/// A token also ends with its ServiceAccount.
const TOKEN_SECONDS: u64 = 365 * 24 * 3600;

#[derive(Clone)]
pub(crate) struct Api(pub(crate) kube::Client);

impl Api {
    pub(crate) async fn get(&self, collection: &str, name: &str) -> Result<Option<Value>> {
        match self.0.request(Request::new(collection).get(name, &GetParams::default())?).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            answer => answer.map(Some).with_context(|| format!("cannot read {collection}/{name}")),
        }
    }

    pub(crate) async fn list(&self, collection: &str) -> Result<Value> {
        let request = Request::new(collection).list(&ListParams::default())?;
        self.0.request(request).await.with_context(|| format!("cannot list {collection}"))
    }

    pub(crate) async fn deployments(&self) -> Result<Value> {
        self.list(DEPLOYMENTS).await
    }

    /// Returns when a list of Deployments may no longer be current.
    pub(crate) async fn outdated(&self, list: &Value) -> Result<()> {
        let version = text(&list["metadata"]["resourceVersion"]);
        let request = Request::new(DEPLOYMENTS).watch(&WatchParams::default().disable_bookmarks(), version)?;
        self.0.request_events::<Value>(request).await?.boxed().next().await;
        Ok(())
    }

    pub(crate) async fn set_status(&self, deployment: &Value, status: &Value) -> Result<()> {
        let metadata = &deployment["metadata"];
        let patch = Patch::Merge(json!({"metadata": {"uid": metadata["uid"]}, "status": status}));
        let params = PatchParams { field_manager: Some("plumb-up".into()), ..PatchParams::default() };
        let request = Request::new(format!("/apis/apps/v1/namespaces/{}/deployments", text(&metadata["namespace"])));
        self.0.request::<Value>(request.patch_subresource("status", text(&metadata["name"]), &params, &patch)?).await?;
        Ok(())
    }

    pub(crate) async fn token(&self, namespace: &str, account: &str) -> Result<String> {
        let body = json!({"spec": {"expirationSeconds": TOKEN_SECONDS}}).to_string().into_bytes();
        let request = Request::new(core(namespace, "serviceaccounts"));
        let request = request.create_subresource("token", account, &PostParams::default(), body)?;
        let answer: Value =
            self.0.request(request).await.with_context(|| format!("cannot get a token for {account}"))?;
        Ok(text(&answer["status"]["token"]).to_owned())
    }
}

/// The path of a collection in the core group.
pub(crate) fn core(namespace: &str, plural: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/{plural}")
}
