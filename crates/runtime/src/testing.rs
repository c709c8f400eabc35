//! What the unit tests share: an API server in memory, with one kind.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use http::Method;
use http_body_util::StreamBody;
use hyper::body::Frame;
use parking_lot::Mutex;
use plumb_client::{Api, Cluster, Object, ResourceVersion};
use plumb_object::json::fields;
use plumb_object::{ObjectExt, TypeRef, merge_patch};
use serde_json::{Value, json};

use crate::cache::Reflector;

pub(crate) const API_VERSION: &str = "example.org/v1";

pub(crate) fn object(json: &Value) -> Arc<Object> {
    Arc::new(Object::read(&json.to_string(), &TypeRef::new("v1", "Thing")).unwrap())
}

/// Waits for something that another task does. The limit is generous, for a busy machine.
pub(crate) async fn eventually(holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect("it never happened");
}

/// Serves the cluster-scoped kind `Thing`, with as much of server-side apply as the runtime relies on.
///
/// It stores a `spec.cpu` of `1000m` as `1`, as a real server rewrites quantities. Its schema has no `status.unknown`.
pub(crate) struct FakeServer {
    state: Arc<Mutex<State>>,
    pub(crate) cluster: Cluster,
    pub(crate) api: Api,
}

#[derive(Default)]
struct State {
    things: BTreeMap<String, Value>,
    /// The watch event of each version, from 2 on.
    history: Vec<String>,
    watches: Vec<UnboundedSender<String>>,
    refuses_lists: bool,
    is_down: bool,
    writes: Vec<&'static str>,
}

impl FakeServer {
    /// Starts with things of these names, whose specs are empty.
    pub(crate) async fn with(names: &[&str]) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let served = state.clone();
        let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            let state = served.clone();
            async move {
                let (head, body) = request.into_parts();
                let body = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
                if state.lock().is_down {
                    return Err(std::io::Error::other("connection refused"));
                }
                let (code, lines) = state.lock().respond(&head.method, &head.uri, &body);
                let frames = lines.map(|line| Ok::<_, Infallible>(Frame::data(Bytes::from(line))));
                Ok(http::Response::builder().status(code).body(StreamBody::new(frames)).unwrap())
            }
        });
        let cluster = Cluster::from(kube::Client::new(service, "default"));
        let api = cluster.api(&TypeRef::new(API_VERSION, "Thing")).await.unwrap();
        let server = Self { state, cluster, api };
        for name in names {
            server.edit(name, json!({})).await;
        }
        server
    }

    /// Merges another writer's patch into a thing, or creates it. Returns once any open watch has delivered that.
    pub(crate) async fn edit(&self, name: &str, patch: Value) {
        {
            let mut state = self.state.lock();
            let mut thing = state.existing_or_new(name);
            merge_patch::apply(&mut thing, &patch);
            state.store(thing);
        }
        self.delivered().await;
    }

    pub(crate) async fn delete(&self, name: &str) {
        {
            let mut state = self.state.lock();
            let thing = state.things.remove(name).unwrap();
            state.publish("DELETED", thing);
        }
        self.delivered().await;
    }

    async fn delivered(&self) {
        let Some(reflector) = self.api.cache::<Reflector>() else { return };
        if !self.state.lock().watches.is_empty() {
            let version = ResourceVersion(self.state.lock().version().into());
            eventually(|| reflector.store.has_reached(&version)).await;
        }
    }

    /// Makes the open watches look healthy and deliver nothing more, for as long as the result is held.
    pub(crate) fn stall_watches(&self) -> Vec<UnboundedSender<String>> {
        std::mem::take(&mut self.state.lock().watches)
    }

    /// Ends the watches, and answers nothing until it is brought up again.
    pub(crate) fn set_down(&self, is_down: bool) {
        let mut state = self.state.lock();
        state.is_down = is_down;
        state.watches.clear();
    }

    /// Takes a backup. The result restores it, versions included, and ends the watches.
    pub(crate) fn back_up(&self) -> impl FnOnce() + use<> {
        let state = self.state.clone();
        let things = state.lock().things.clone();
        let history = state.lock().history.clone();
        move || {
            let mut state = state.lock();
            state.things = things;
            state.history = history;
            state.watches.clear();
        }
    }

    pub(crate) fn refuse_lists(&self) {
        self.state.lock().refuses_lists = true;
    }

    pub(crate) fn stored(&self, name: &str) -> Value {
        self.state.lock().things[name].clone()
    }

    /// What has been sent since the last call: `apply`, `status` or `dry run`, once for each request.
    pub(crate) fn writes(&self) -> Vec<&'static str> {
        std::mem::take(&mut self.state.lock().writes)
    }
}

impl State {
    fn respond(&mut self, method: &Method, uri: &http::Uri, body: &Value) -> (u16, UnboundedReceiver<String>) {
        let (sender, receiver) = unbounded();
        let query = uri.query().unwrap_or_default();
        if query.contains("watch=true") {
            let since: usize = query.rsplit('=').next().unwrap().parse().unwrap();
            // A real server too accepts a version that it has yet to reach.
            sender.unbounded_send(self.history.get(since - 1..).unwrap_or_default().concat()).unwrap();
            self.watches.push(sender);
            return (200, receiver);
        }
        let path: Vec<&str> = uri.path().split('/').collect();
        let (code, response) = match (method.as_str(), &path[1..]) {
            ("GET", ["apis", _, _]) => {
                let entry = |name| json!({"name": name, "kind": "Thing", "namespaced": false});
                (200, json!({"resources": [entry("things"), entry("things/status")]}))
            }
            ("GET", [.., "things"]) if self.refuses_lists => (403, json!({"message": "forbidden"})),
            ("GET", [.., "things"]) => {
                let items: Vec<&Value> = self.things.values().collect();
                (200, json!({"metadata": {"resourceVersion": self.version()}, "items": items}))
            }
            ("GET", [.., "things", name]) if self.things.contains_key(*name) => (200, self.things[*name].clone()),
            ("PATCH", [.., "things", name]) => self.apply(name, "spec", query, body),
            ("PATCH", [.., "things", name, "status"]) => self.apply(name, "status", query, body),
            _ => (404, json!({"message": "not found"})),
        };
        sender.unbounded_send(response.to_string()).unwrap();
        (code, receiver)
    }

    /// Applies the `spec` or the `status` of a body. Lists are atomic.
    fn apply(&mut self, name: &str, part: &str, query: &str, body: &Value) -> (u16, Value) {
        let is_dry_run = query.contains("dryRun");
        self.writes.push(match part {
            _ if is_dry_run => "dry run",
            "status" => "status",
            _ => "apply",
        });
        let mut thing = self.existing_or_new(name);
        if !["", thing.resource_version()].contains(&body.resource_version()) {
            return (409, json!({"message": "the object has been modified"}));
        }
        if body["status"].get("unknown").is_some() {
            return (422, json!({"message": ".status.unknown: field not declared in schema"}));
        }
        merge_patch::apply(&mut thing[part], &body[part]);
        if thing["spec"]["cpu"] == "1000m" {
            thing["spec"]["cpu"] = "1".into();
        }
        let manager = query.split('&').find_map(|parameter| parameter.strip_prefix("fieldManager="));
        let subresource = json!((part == "status").then_some(part));
        let owned: Value = fields(&body[part]).map(|(field, _)| (format!("f:{field}"), json!({}))).collect();
        let mut entries = thing.managed_fields().to_vec();
        entries.retain(|entry| entry["subresource"] != subresource);
        entries.push(json!({
            "manager": manager, "operation": "Apply", "subresource": subresource, "apiVersion": API_VERSION,
            "fieldsV1": {format!("f:{part}"): owned},
        }));
        thing.set_metadata("managedFields", entries);
        (200, if is_dry_run { thing } else { self.store(thing) })
    }

    fn existing_or_new(&self, name: &str) -> Value {
        let metadata = json!({"name": name, "uid": format!("uid-{}", self.version()), "generation": 1});
        let new = json!({"apiVersion": API_VERSION, "kind": "Thing", "metadata": metadata, "spec": {}});
        self.things.get(name).cloned().unwrap_or(new)
    }

    fn store(&mut self, mut thing: Value) -> Value {
        if let Some(old) = self.things.get(thing.name()).filter(|old| old["spec"] != thing["spec"]) {
            thing.set_metadata("generation", old.generation().unwrap() + 1);
        }
        let thing = self.publish("MODIFIED", thing);
        self.things.insert(thing.name().to_owned(), thing.clone());
        thing
    }

    /// Gives a thing the next version, and tells the watches.
    fn publish(&mut self, r#type: &str, mut thing: Value) -> Value {
        thing.set_metadata("resourceVersion", (self.history.len() + 2).to_string());
        let line = format!("{}\n", json!({"type": r#type, "object": thing}));
        self.watches.retain(|watch| watch.unbounded_send(line.clone()).is_ok());
        self.history.push(line);
        thing
    }

    fn version(&self) -> String {
        (self.history.len() + 1).to_string()
    }
}
