//! Holds every status write to the contract. It learns of writes twice: from watches of its own, which show each
//! version of each object, and from the proxy, which shows the requests.

mod rules;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::Value;

pub(crate) use self::rules::{NO_IDLE_VERSION, Traits, check_request, check_version};
use crate::object::{items, text};
use crate::{Client, Object, RUNTIME, until};

/// The CRDs of the kinds that Plumbline reconciles, beside composites. A new controller adds its kind here.
const RECONCILED: &[&str] = &[
    "clusterusages.protection.crossplane.io",
    "compositeresourcedefinitions.apiextensions.crossplane.io",
    "compositionrevisions.apiextensions.crossplane.io",
    "compositions.apiextensions.crossplane.io",
    "configurationrevisions.pkg.crossplane.io",
    "configurations.pkg.crossplane.io",
    "cronoperations.ops.crossplane.io",
    "functionrevisions.pkg.crossplane.io",
    "functions.pkg.crossplane.io",
    "managedresourceactivationpolicies.apiextensions.crossplane.io",
    "managedresourcedefinitions.apiextensions.crossplane.io",
    "objects.kubernetes.crossplane.io",
    "objects.kubernetes.m.crossplane.io",
    "observedobjectcollections.kubernetes.m.crossplane.io",
    "operations.ops.crossplane.io",
    "providerconfigs.kubernetes.crossplane.io",
    "providerconfigs.kubernetes.m.crossplane.io",
    "providerrevisions.pkg.crossplane.io",
    "providers.pkg.crossplane.io",
    "usages.apiextensions.crossplane.io",
    "usages.protection.crossplane.io",
    "watchoperations.ops.crossplane.io",
];
const RECONNECT_PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(crate) struct Checker {
    client: Client,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// By the name of the CRD.
    kinds: HashMap<String, Kind>,
    /// Every version of every object, by UID.
    history: HashMap<String, Vec<Value>>,
    /// The ids of the tests that are running.
    owners: BTreeSet<String>,
    violations: Vec<Violation>,
}

struct Kind {
    path: String,
    traits: Traits,
    is_watched: bool,
}

struct Violation {
    /// Names the object, and so contains the id of its test.
    object: String,
    description: String,
}

impl Checker {
    pub(crate) fn start(client: Client) -> Self {
        let checker = Self { client, state: Arc::default() };
        RUNTIME.spawn(checker.clone().follow_crds());
        checker
    }

    /// Keeps the violations on objects that mention `id` for that test.
    pub(crate) fn adopt(&self, id: &str) {
        self.state.lock().owners.insert(id.to_owned());
    }

    /// Ends a test, and hands it its violations. It also gets those that no running test owns, so that none is lost.
    pub(crate) fn release(&self, id: &str) -> Vec<String> {
        let State { owners, violations, .. } = &mut *self.state.lock();
        owners.remove(id);
        let due = violations.extract_if(.., |violation| !owners.iter().any(|owner| violation.object.contains(owner)));
        due.map(|violation| format!("{}: {}", violation.object, violation.description)).collect()
    }

    pub(crate) fn watches(&self, crd: &str) -> bool {
        self.state.lock().kinds.get(crd).is_some_and(|kind| kind.is_watched)
    }

    pub(crate) fn history(&self, uid: &str) -> Vec<Value> {
        self.state.lock().history.get(uid).cloned().unwrap_or_default()
    }

    /// Waits until the present version of each of a test's objects has been checked.
    #[track_caller]
    pub(crate) fn catch_up(&self, id: &str) {
        let is_relevant = |kind: &&Kind| !kind.traits.is_composite || kind.path.contains(id);
        let paths: Vec<_> = self.state.lock().kinds.values().filter(is_relevant).map(|k| k.path.clone()).collect();
        for path in paths {
            until(&format!("the checker has caught up with {path}"), || match self.client.get_path(&path) {
                Ok(list) => {
                    items(&list["items"]).iter().all(|item| !object_label(item).contains(id) || self.has_seen(item))
                }
                Err(refusal) => refusal.code == 404,
            });
        }
    }

    fn has_seen(&self, object: &Value) -> bool {
        let version = |object: &Value| text(&object["metadata"]["resourceVersion"]).parse::<u64>().ok();
        self.state.lock().history.get(object.uid()).and_then(|versions| version(versions.last()?)) >= version(object)
    }

    /// `reply` is that of a write that succeeded.
    pub(crate) fn saw_status_write(&self, path: &str, body: &[u8], reply: Option<&Bytes>) {
        let parse = |json: &[u8]| crate::object::parse(json).unwrap_or_default();
        let broken = check_request(&parse(body), reply.map(|reply| parse(reply)).as_ref());
        if let Some(rule) = broken {
            self.state.lock().violations.push(Violation { object: path.to_owned(), description: rule.to_owned() });
        }
    }

    async fn follow_crds(self) {
        loop {
            if let Some(mut watch) = self.client.watch("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").await
            {
                while let Some((event, crd)) = watch.next().await {
                    self.saw_crd(crd.name(), describe(&crd).filter(|_| event != "DELETED"));
                }
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    fn saw_crd(&self, name: &str, kind: Option<Kind>) {
        let kinds = &mut self.state.lock().kinds;
        match (kind, kinds.get_mut(name)) {
            (None, _) => {
                kinds.remove(name);
            }
            (Some(kind), Some(known)) => *known = Kind { is_watched: known.is_watched, ..kind },
            (Some(kind), None) => {
                kinds.insert(name.to_owned(), kind);
                RUNTIME.spawn(self.clone().follow_kind(name.to_owned()));
            }
        }
    }

    /// The API server ends a kind's watches when its CRD changes, so each new watch looks the kind up again.
    async fn follow_kind(self, crd: String) {
        let look_up = || self.state.lock().kinds.get(&crd).map(|kind| (kind.path.clone(), kind.traits));
        while let Some((path, traits)) = look_up() {
            if let Some(mut watch) = self.client.watch(&path).await {
                self.state.lock().kinds.entry(crd.clone()).and_modify(|kind| kind.is_watched = true);
                // Only within one watch are two versions known to be successive.
                let mut previous = HashMap::new();
                while let Some((event, object)) = watch.next().await {
                    let before = previous.insert(object.uid().to_owned(), object.clone());
                    self.saw_version(before.as_ref(), object, traits, event == "DELETED");
                }
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    fn saw_version(&self, before: Option<&Value>, after: Value, traits: Traits, is_last: bool) {
        let broken = if is_last { Vec::new() } else { check_version(before, &after, traits) };
        let mut state = self.state.lock();
        if !broken.is_empty() {
            let show = |object: &Value| format!("generation {}, {}", object.generation(), object["status"]);
            let before = before.map_or("not seen".to_owned(), show);
            let description = format!("{}\n  before: {before}\n  after:  {}", broken.join("; "), show(&after));
            state.violations.push(Violation { object: object_label(&after), description });
        }
        state.history.entry(after.uid().to_owned()).or_default().push(after);
    }
}

/// How to watch and judge the objects of a CRD, if Plumbline reconciles them.
fn describe(crd: &Value) -> Option<Kind> {
    let spec = &crd["spec"];
    let is_composite = items(&spec["names"]["categories"]).iter().any(|it| it == "composite" || it == "claim");
    let served = items(&spec["versions"]).iter().filter(|version| version["served"] == true);
    let version = served.max_by_key(|version| version["storage"] == true)?;
    let status = &version["schema"]["openAPIV3Schema"]["properties"]["status"];
    let traits =
        Traits { is_composite, tracks_generation: status["properties"]["observedGeneration"]["default"] == -1 };
    let path = format!("/apis/{}/{}/{}", text(&spec["group"]), text(&version["name"]), text(&spec["names"]["plural"]));
    let is_ack = crd.name().ends_with(".services.k8s.aws") && traits.tracks_generation;
    let is_served = crd.condition("Established")["status"] == "True";
    (is_served && (is_composite || is_ack || RECONCILED.contains(&crd.name()))).then_some(Kind {
        path,
        traits,
        is_watched: false,
    })
}

fn object_label(object: &Value) -> String {
    let [version, kind, namespace] =
        [&object["apiVersion"], &object["kind"], &object["metadata"]["namespace"]].map(text);
    format!("{kind}.{version} {namespace}/{}", object.name())
}
