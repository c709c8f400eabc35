//! The script's own requests. They go straight to the API server, and need no discovery, which the script disturbs.

use http::Method;
use serde_json::{Value, json};

use crate::client::{APPLY, JSON, MANAGER, MERGE};
use crate::faults::admin::{Admin, Answer};
use crate::faults::invariants::Violation;
use crate::manifests::plural;
use crate::object::{items, text};
use crate::{Object, block_on};

#[derive(Clone, Copy)]
pub(super) struct Api<'a>(pub(super) &'a Admin);

/// A request that the script cannot do without has been refused.
impl From<Value> for Violation {
    fn from(refusal: Value) -> Self {
        Self::new(0, format!("the API server refuses the script: {}", refusal["message"]))
    }
}

impl Api<'_> {
    pub(super) fn get(self, object: &Value) -> Answer {
        self.send(Method::GET, &path(object), JSON, &Value::Null)
    }

    /// The objects of `like`'s kind. `query` is empty, or starts with a question mark.
    pub(super) fn list(self, like: &Value, query: &str) -> Result<Vec<Value>, Value> {
        let list = self.send(Method::GET, &format!("{}{query}", collection(like)), JSON, &Value::Null)?;
        Ok(items(&list["items"]).to_vec())
    }

    pub(super) fn serves(self, like: &Value) -> bool {
        self.list(like, "?limit=1").is_ok()
    }

    pub(super) fn create(self, object: &Value) -> Answer {
        self.send(Method::POST, &format!("{}?fieldManager={MANAGER}", collection(object)), JSON, object)
    }

    pub(super) fn merge(self, object: &Value, patch: &Value) -> Answer {
        self.send(Method::PATCH, &format!("{}?fieldManager={MANAGER}", path(object)), MERGE, patch)
    }

    pub(super) fn merge_status(self, object: &Value, status: Value) -> Answer {
        let path = format!("{}/status?fieldManager={MANAGER}", path(object));
        self.send(Method::PATCH, &path, MERGE, &json!({"status": status}))
    }

    pub(super) fn apply_status(self, manifest: &Value) -> Answer {
        let path = format!("{}/status?fieldManager={MANAGER}&force=true", path(manifest));
        self.send(Method::PATCH, &path, APPLY, manifest)
    }

    /// As `kubectl replace` does it: the manifest takes the place of all but the UID and the status.
    pub(super) fn replace(self, manifest: &Value) -> Answer {
        let mut manifest = manifest.clone();
        loop {
            manifest["metadata"]["resourceVersion"] = self.get(&manifest)?["metadata"]["resourceVersion"].take();
            match self.send(Method::PUT, &format!("{}?fieldManager={MANAGER}", path(&manifest)), JSON, &manifest) {
                Err(refusal) if refusal["reason"] == "Conflict" => {}
                answer => return answer,
            }
        }
    }

    pub(super) fn delete(self, object: &Value, cascade: &str) -> Answer {
        block_on(self.0.delete(&path(object), cascade))
    }

    /// Removes an object, whatever holds it.
    pub(super) fn force_delete(self, object: &Value) {
        if self.delete(object, "Background").is_ok_and(|left| left.is_deleting()) {
            let _ = self.merge(object, &json!({"metadata": {"finalizers": null}}));
        }
    }

    /// The revision of the server's last write, to any kind.
    pub(super) fn revision(self) -> Result<u64, Value> {
        block_on(self.0.revision())
    }

    fn send(self, method: Method, path: &str, content_type: &str, body: &Value) -> Answer {
        block_on(self.0.send(method, path, content_type, body))
    }
}

/// Every kind in use here has a regular plural, and every manifest of a namespaced kind states its namespace.
fn collection(like: &Value) -> String {
    let version = text(&like["apiVersion"]);
    let root = if version.contains('/') { "apis" } else { "api" };
    let plural = plural(text(&like["kind"]));
    match like["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/{root}/{version}/namespaces/{namespace}/{plural}"),
        None => format!("/{root}/{version}/{plural}"),
    }
}

fn path(object: &Value) -> String {
    format!("{}/{}", collection(object), object.name())
}
