//! The direct line to the API server, for users and other writers. Unlike a test's, it sits out a restart.

use std::time::{Duration, Instant};

use http::Method;
use serde_json::{Value, json};

use super::kinds::{Kind, path, revision};
use crate::Client;
use crate::client::{APPLY, JSON, MANAGER, MERGE};

const LONGEST_OUTAGE: Duration = Duration::from_secs(600);
const PAUSE: Duration = Duration::from_millis(200);

/// The stored object, or the server's refusal.
pub(super) type Answer = Result<Value, Value>;

#[derive(Clone)]
pub(super) struct Admin(pub(super) Client);

impl Admin {
    pub(super) async fn read(&self, path: &str) -> Answer {
        self.send(Method::GET, path, JSON, &Value::Null).await
    }

    /// The revision of the server's last write, to any kind. To answer, the API server has to ask etcd.
    pub(super) async fn revision(&self) -> Result<u64, Value> {
        Ok(revision(&self.read("/api/v1/namespaces?limit=1").await?))
    }

    pub(super) async fn create(&self, object: &Value) -> Answer {
        let path = format!("{}?fieldManager={MANAGER}", Kind::of(object).collection());
        self.send(Method::POST, &path, JSON, object).await
    }

    /// `part` is empty, or a subresource with its slash.
    pub(super) async fn merge(&self, object: &Value, part: &str, patch: &Value) -> Answer {
        self.send(Method::PATCH, &format!("{}{part}?fieldManager={MANAGER}", path(object)), MERGE, patch).await
    }

    pub(super) async fn apply(&self, object: &Value, part: &str) -> Answer {
        let path = format!("{}{part}?fieldManager={MANAGER}&force=true", path(object));
        self.send(Method::PATCH, &path, APPLY, object).await
    }

    pub(super) async fn delete(&self, path: &str, policy: &str) -> Answer {
        self.send(Method::DELETE, path, JSON, &json!({"propagationPolicy": policy})).await
    }

    /// Removes an object, whatever holds it.
    pub(super) async fn force_delete(&self, object: &Value) {
        let _ = self.delete(&path(object), "Background").await;
        let _ = self.merge(object, "", &json!({"metadata": {"finalizers": null}})).await;
    }

    pub(super) async fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Answer {
        let (body, started) = (if body.is_null() { String::new() } else { body.to_string() }, Instant::now());
        loop {
            let request = self.0.request(method.clone(), path).header("content-type", content_type).body(body.clone());
            let exchange = async {
                let reply = request.send().await.ok()?;
                Some((reply.status(), serde_json::from_slice(&reply.bytes().await.ok()?).unwrap_or_default()))
            };
            match exchange.await {
                Some((status, answer)) if status.is_success() => return Ok(answer),
                Some((status, answer)) if status.is_client_error() && status != 429 => return Err(answer),
                last => assert!(started.elapsed() < LONGEST_OUTAGE, "{method} {path} keeps failing: {last:?}"),
            }
            tokio::time::sleep(PAUSE).await;
        }
    }
}
