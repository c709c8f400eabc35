//! A small blocking Kubernetes client over plain JSON. An object names itself: any copy of it is its handle.

mod restore;

use std::collections::HashMap;
use std::sync::Arc;

use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::object::{items, parse, text};
use crate::wait::{TIMEOUT, eventually, poll};
use crate::{Object, block_on};

/// The field manager of all that tests write, by which the checker tells their conditions from the engine's.
pub(crate) const MANAGER: &str = "test";
/// The field manager of a status that the engine is to take over.
pub(crate) const PREDECESSOR: &str = "predecessor";
pub(crate) const JSON: &str = "application/json";
pub(crate) const MERGE: &str = "application/merge-patch+json";
pub(crate) const APPLY: &str = "application/apply-patch+yaml";

/// An error that the API server has answered with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The HTTP status.
    pub code: u16,
    /// The explanation.
    pub message: String,
}

/// An administrator's direct line to the API server.
#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::Client,
    url: String,
    /// Discovery entries by API version and kind.
    resources: Arc<Mutex<HashMap<(String, String), Value>>>,
}

impl Client {
    pub(crate) fn new(http: reqwest::Client, url: String) -> Self {
        Self { http, url, resources: Arc::default() }
    }

    /// The object as it is now, if it exists.
    #[track_caller]
    pub fn find(&self, object: &Value) -> Option<Value> {
        match self.get_path(&self.path(object)) {
            Err(Refusal { code: 404, .. }) => None,
            other => Some(other.unwrap()),
        }
    }

    /// The object as it is now.
    #[track_caller]
    pub fn get(&self, object: &Value) -> Value {
        self.get_path(&self.path(object)).unwrap()
    }

    /// The objects of the same kind and namespace as `like`.
    #[track_caller]
    pub fn list(&self, like: &Value) -> Vec<Value> {
        let typed = |mut item: Value| {
            item["apiVersion"] = like["apiVersion"].clone();
            item["kind"] = like["kind"].clone();
            item
        };
        items(&self.get_path(&self.collection(like)).unwrap()["items"]).iter().cloned().map(typed).collect()
    }

    /// Creates an object, or says why not.
    #[track_caller]
    pub fn try_create(&self, object: &Value) -> Result<Value, Refusal> {
        self.send(Method::POST, &format!("{}?fieldManager={MANAGER}", self.collection(object)), JSON, object)
    }

    /// Creates an object.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.try_create(object).unwrap()
    }

    /// A forced server-side apply.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        self.apply_as(MANAGER, object)
    }

    /// A forced server-side apply by another field manager.
    #[track_caller]
    pub fn apply_as(&self, manager: &str, object: &Value) -> Value {
        let path = format!("{}?fieldManager={manager}&force=true", self.path(object));
        self.send(Method::PATCH, &path, APPLY, object).unwrap()
    }

    /// A merge patch.
    #[track_caller]
    pub fn patch(&self, object: &Value, patch: Value) -> Value {
        self.try_patch(object, patch).unwrap()
    }

    /// A merge patch that may be refused.
    pub fn try_patch(&self, object: &Value, patch: Value) -> Result<Value, Refusal> {
        self.send(Method::PATCH, &format!("{}?fieldManager={MANAGER}", self.path(object)), MERGE, &patch)
    }

    /// Applies `status` as another controller would: it replaces what tests wrote before, and nothing else.
    #[track_caller]
    pub fn set_status(&self, object: &Value, status: Value) -> Value {
        let mut body = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "status": status});
        body["metadata"] = json!({"name": object.name()});
        let path = format!("{}/status?fieldManager={MANAGER}&force=true", self.path(object));
        self.send(Method::PATCH, &path, APPLY, &body).unwrap()
    }

    /// Gives an object its first status as the controller before the engine did, which kept no contract.
    #[track_caller]
    pub fn set_predecessor_status(&self, object: &Value, status: Value) -> Value {
        let path = format!("{}/status?fieldManager={PREDECESSOR}", self.path(object));
        self.send(Method::PATCH, &path, MERGE, &json!({"status": status})).unwrap()
    }

    /// Starts a background deletion.
    #[track_caller]
    pub fn delete(&self, object: &Value) {
        self.delete_with(object, "Background");
    }

    /// Starts a deletion with a propagation policy: `Background`, `Foreground` or `Orphan`.
    #[track_caller]
    pub fn delete_with(&self, object: &Value, policy: &str) {
        self.try_delete(object, &json!({"propagationPolicy": policy})).unwrap();
    }

    /// Starts a deletion with these DeleteOptions, or says why not.
    #[track_caller]
    pub fn try_delete(&self, object: &Value, options: &Value) -> Result<Value, Refusal> {
        self.send(Method::DELETE, &self.path(object), JSON, options)
    }

    /// Waits until the object exists and passes the test, and returns that version of it.
    #[track_caller]
    pub fn until(&self, object: &Value, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        if let Some(found) = poll(|| self.find(object).filter(&test)) {
            return found;
        }
        let mut last = self.find(object).unwrap_or_default();
        last["metadata"]["managedFields"].take();
        panic!("gave up waiting until {} {} is {what}; it is {last:#}", text(&object["kind"]), object.name());
    }

    /// Waits until the object does not exist.
    #[track_caller]
    pub fn gone(&self, object: &Value) {
        let is_gone = poll(|| self.find(object).is_none().then_some(())).is_some();
        assert!(is_gone, "gave up waiting for the end of {:#}", self.find(object).unwrap_or_default());
    }

    /// Reads any path.
    pub fn get_path(&self, path: &str) -> Result<Value, Refusal> {
        self.send(Method::GET, path, JSON, &Value::Null)
    }

    /// Posts to any path.
    pub fn post_path(&self, path: &str, body: &Value) -> Result<Value, Refusal> {
        self.send(Method::POST, path, JSON, body)
    }

    pub(crate) fn put_path(&self, path: &str, body: &Value) -> Result<Value, Refusal> {
        self.send(Method::PUT, path, JSON, body)
    }

    /// The object's path. It waits until the kind is served.
    #[track_caller]
    pub fn path(&self, object: &Value) -> String {
        format!("{}/{}", self.collection(object), object.name())
    }

    #[track_caller]
    pub(crate) fn collection(&self, like: &Value) -> String {
        let (version, kind) = (text(&like["apiVersion"]), text(&like["kind"]));
        let base = format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" });
        let key = (version.to_owned(), kind.to_owned());
        let known = self.resources.lock().get(&key).cloned();
        let resource = known.unwrap_or_else(|| {
            let is_wanted = |entry: &&Value| entry["kind"] == kind && !text(&entry["name"]).contains('/');
            let discover = || items(&self.get_path(&base).ok()?["resources"]).iter().find(is_wanted).cloned();
            eventually(&format!("{kind} is served at {version}"), discover)
        });
        self.resources.lock().insert(key, resource.clone());
        match like["metadata"]["namespace"].as_str().filter(|_| resource["namespaced"] == true) {
            Some(namespace) => format!("{base}/namespaces/{namespace}/{}", text(&resource["name"])),
            None => format!("{base}/{}", text(&resource["name"])),
        }
    }

    fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Value, Refusal> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let attempt = || async {
            let request = self.request(method.clone(), path).timeout(TIMEOUT).header("content-type", content_type);
            let reply = request.body(body.clone()).send().await.unwrap();
            (reply.status(), reply.text().await.unwrap())
        };
        // The API server answers 429 while the cache of a new kind fills.
        let (status, reply) =
            eventually("the API server has time", || Some(block_on(attempt())).filter(|(status, _)| *status != 429));
        let parsed = parse(reply.as_bytes()).unwrap_or_default();
        if status.is_success() {
            return Ok(parsed);
        }
        Err(Refusal { code: status.as_u16(), message: parsed["message"].as_str().unwrap_or(&reply).to_owned() })
    }

    pub(crate) fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    /// Opens a watch that first announces what exists.
    pub(crate) async fn watch(&self, path: &str) -> Option<Watch> {
        self.watch_since(path, 0).await
    }

    /// Opens a watch that begins after a resource version.
    pub(crate) async fn watch_since(&self, path: &str, version: u64) -> Option<Watch> {
        let reply =
            self.request(Method::GET, &format!("{path}?watch=true&resourceVersion={version}")).send().await.ok()?;
        Some(Watch { reply: reply.error_for_status().ok()?, pending: Vec::new(), has_failed: false })
    }
}

pub(crate) struct Watch {
    reply: reqwest::Response,
    pending: Vec<u8>,
    /// Whether the server has ended it with an error, after which it cannot be resumed.
    pub(crate) has_failed: bool,
}

impl Watch {
    /// The next event's type and object, until the watch ends or fails.
    pub(crate) async fn next(&mut self) -> Option<(String, Value)> {
        loop {
            if let Some(end) = self.pending.iter().position(|byte| *byte == b'\n') {
                let mut event = parse(self.pending.drain(..=end).as_slice())?;
                let kind = text(&event["type"]).to_owned();
                self.has_failed = kind == "ERROR";
                return (!self.has_failed).then(|| (kind, event["object"].take()));
            }
            self.pending.extend_from_slice(&self.reply.chunk().await.ok()??);
        }
    }
}
