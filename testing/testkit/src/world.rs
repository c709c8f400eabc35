//! What one test owns, and the steps that most tests take.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, MutexGuard};
use plumb_local::{Credentials, User};
use serde_json::{Value, json};

use crate::manifests::{With, crd, object, plural, step, version};
use crate::object::text;
use crate::test_env::TestEnv;
use crate::wait::QUIET;
use crate::{Call, Client, Engine, Object, Protocol, Proxy, TestFunction, Write, audit, eventually, until};

const EXTENSIONS: &str = "apiextensions.crossplane.io";

/// One test's part of a cluster: a namespace, an API group, and every object with [`World::id`] in its name.
///
/// It dereferences to a [`Client`]. When dropped, it fails the test if a status write broke the contract.
pub struct World {
    /// Unique to the test, and the name of its namespace.
    pub id: String,
    /// The test's API group.
    pub group: String,
    env: &'static TestEnv,
    engine: Arc<Engine>,
    functions: Mutex<Vec<Arc<TestFunction>>>,
    /// Held by a private world.
    turn: Option<MutexGuard<'static, ()>>,
}

impl World {
    /// A world on the cluster and engine that all tests share. `plumb` is the binary to run.
    pub fn shared(plumb: impl AsRef<Path>) -> Self {
        Self::shared_with(|env| env.start_engine(plumb.as_ref(), &[]))
    }

    pub(crate) fn shared_with(start: impl FnOnce(&TestEnv) -> Engine) -> Self {
        static ENV: OnceLock<TestEnv> = OnceLock::new();
        static ENGINE: OnceLock<Arc<Engine>> = OnceLock::new();
        let env = ENV.get_or_init(TestEnv::start);
        Self::new(env, ENGINE.get_or_init(|| start(env).into()).clone(), None)
    }

    /// A world with an engine of its own, to pass flags to or to restart. Such worlds take turns on a second cluster.
    pub fn private(plumb: impl AsRef<Path>, flags: &[&str]) -> Self {
        Self::private_with(|env| env.start_engine(plumb.as_ref(), flags))
    }

    pub(crate) fn private_with(start: impl FnOnce(&TestEnv) -> Engine) -> Self {
        static ENV: OnceLock<TestEnv> = OnceLock::new();
        static TURN: Mutex<()> = Mutex::new(());
        let (turn, env) = (TURN.lock(), ENV.get_or_init(TestEnv::start));
        Self::new(env, start(env).into(), Some(turn))
    }

    /// A world with an engine and a cluster of its own, for a test that changes what all others rely on. The cluster
    /// lasts as long as the process, so few tests can have one.
    pub fn alone(plumb: impl AsRef<Path>, flags: &[&str]) -> Self {
        let env: &TestEnv = Box::leak(Box::new(TestEnv::start()));
        Self::new(env, env.start_engine(plumb.as_ref(), flags).into(), None)
    }

    fn new(env: &'static TestEnv, engine: Arc<Engine>, turn: Option<MutexGuard<'static, ()>>) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let id = format!("w{:04}w", COUNT.fetch_add(1, Ordering::Relaxed));
        env.checker.adopt(&id);
        env.client.create(&object("v1", "Namespace", &id));
        Self { group: format!("{id}.example.org"), id, env, engine, functions: Mutex::default(), turn }
    }

    /// The running `plumb run`.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The proxy between the engine and the API server.
    pub fn proxy(&self) -> &Proxy {
        &self.env.proxy
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.env.cluster.kubeconfig(User::Admin)
    }

    /// The engine's kubeconfig, which leads through the proxy.
    pub fn engine_kubeconfig(&self) -> PathBuf {
        self.env.engine_kubeconfig()
    }

    /// The identity that test functions have, and that their callers need.
    pub fn function_credentials(&self) -> &Credentials {
        &self.env.function_credentials
    }

    /// Makes the engine lose the packages that it has pulled, as a new pod would. Only for a private world.
    pub fn empty_package_cache(&self) {
        std::fs::remove_dir_all(self.env.package_cache()).unwrap();
    }

    /// Puts a manifest into the test's namespace.
    pub fn here(&self, manifest: Value) -> Value {
        manifest.with(json!({"metadata": {"namespace": self.id}}))
    }

    /// The manifest of a namespaced XRD with one [`version`].
    pub fn xrd(&self, kind: &str) -> Value {
        let name = format!("{}.{}", plural(kind), self.group);
        object(&format!("{EXTENSIONS}/v2"), "CompositeResourceDefinition", &name).with(json!({"spec": {
            "group": self.group,
            "names": {"kind": kind, "plural": plural(kind)},
            "versions": [version("v1", true)],
        }}))
    }

    /// Applies an XRD, and waits until it is established and the checker watches its composites.
    #[track_caller]
    pub fn define(&self, xrd: &Value) -> Value {
        let established = self.until(&self.apply(xrd), "Established", |xrd| xrd.holds("Established"));
        until("the checker watches the new kind", || self.env.checker.watches(xrd.name()));
        established
    }

    /// Serves a function, without telling the cluster.
    pub fn serve(&self, protocol: Protocol, logic: impl Fn(&mut Call) + Send + Sync + 'static) -> Arc<TestFunction> {
        let mut functions = self.functions.lock();
        let name = format!("{}-fn{}", self.id, functions.len());
        let function = Arc::new(TestFunction::new(name, Some(self.env.function_credentials.clone()), protocol, logic));
        functions.push(function.clone());
        function
    }

    /// Applies the Function that points at a served function, through `plumbline.dev/endpoint`.
    #[track_caller]
    pub fn install(&self, function: &TestFunction) -> Value {
        self.apply(&function.manifest())
    }

    /// Serves and installs a function.
    #[track_caller]
    pub fn function(&self, logic: impl Fn(&mut Call) + Send + Sync + 'static) -> Arc<TestFunction> {
        let function = self.serve(Protocol::V1, logic);
        self.install(&function);
        function
    }

    /// The manifest of a Composition for a kind. Its steps are named `step-0` and so on.
    pub fn composition(&self, kind: &str, steps: impl IntoIterator<Item = Value>) -> Value {
        let named = |(index, step)| json!({"step": format!("step-{index}")}).with(step);
        let name = format!("{}-{}", self.id, kind.to_lowercase());
        object(&format!("{EXTENSIONS}/v1"), "Composition", &name).with(json!({"spec": {
            "compositeTypeRef": {"apiVersion": format!("{}/v1", self.group), "kind": kind},
            "mode": "Pipeline",
            "pipeline": steps.into_iter().enumerate().map(named).collect::<Value>(),
        }}))
    }

    /// Applies a Composition, and waits until its newest revision has its pipeline and labels. Returns that revision.
    #[track_caller]
    pub fn publish(&self, composition: &Value) -> Value {
        let applied = self.apply(composition);
        let is_current = |revision: &Value| {
            let mut labels = applied["metadata"]["labels"].as_object().into_iter().flatten();
            revision["spec"]["pipeline"] == applied["spec"]["pipeline"]
                && labels.all(|(key, value)| revision["metadata"]["labels"][key] == *value)
        };
        eventually("the Composition has its revision", || self.revisions(composition).pop().filter(is_current))
    }

    /// A Composition's revisions, by rising number.
    #[track_caller]
    pub fn revisions(&self, composition: &Value) -> Vec<Value> {
        let selector = format!("labelSelector=crossplane.io/composition-name={}", composition.name());
        let list = self.get_path(&format!("/apis/{EXTENSIONS}/v1/compositionrevisions?{selector}")).unwrap();
        let mut revisions = list["items"].as_array().cloned().unwrap_or_default();
        revisions.sort_by_key(|revision| revision["spec"]["revision"].as_i64());
        revisions
    }

    /// The manifest of a composite. The API server ignores its namespace if the kind has none.
    pub fn composite(&self, kind: &str, name: &str, spec: Value) -> Value {
        self.here(object(&format!("{}/v1", self.group), kind, name)).with(json!({"spec": spec}))
    }

    /// Defines the kind `App`, composed by one function.
    #[track_caller]
    pub fn platform(&self, logic: impl Fn(&mut Call) + Send + Sync + 'static) -> Arc<TestFunction> {
        let function = self.function(logic);
        self.define(&self.xrd("App"));
        self.publish(&self.composition("App", [step(&function)]));
        function
    }

    /// Creates the `App` named `app`.
    #[track_caller]
    pub fn app(&self, spec: Value) -> Value {
        self.create(&self.composite("App", "app", spec))
    }

    /// Merges fields into an object's spec.
    #[track_caller]
    pub fn edit(&self, object: &Value, spec: Value) -> Value {
        self.patch(object, json!({"spec": spec}))
    }

    /// Sets an annotation.
    #[track_caller]
    pub fn annotate(&self, object: &Value, key: &str, value: &str) -> Value {
        self.patch(object, json!({"metadata": {"annotations": {key: value}}}))
    }

    /// Waits until an object is Ready and Synced for its current generation.
    #[track_caller]
    pub fn ready(&self, object: &Value) -> Value {
        self.until(object, "Ready and Synced", |object| object.holds("Ready") && object.holds("Synced"))
    }

    /// Waits until an object has `Synced=False` for its current generation, with `words` in the message.
    #[track_caller]
    pub fn failing(&self, object: &Value, words: &str) -> Value {
        let what = format!("failing with {words:?}");
        self.until(object, &what, |object| object.fails("Synced") && object.message("Synced").contains(words))
    }

    /// The composed resources of `like`'s kind in the test's namespace, by pipeline key.
    #[track_caller]
    pub fn children(&self, like: &Value) -> BTreeMap<String, Value> {
        let keyed = |child: Value| {
            let key = child["metadata"]["annotations"]["crossplane.io/composition-resource-name"].as_str()?.to_owned();
            Some((key, child))
        };
        self.list(&self.here(like.clone())).into_iter().filter_map(keyed).collect()
    }

    /// Waits until the child with this key has all that `like` has, and returns it.
    #[track_caller]
    pub fn child(&self, key: &str, like: &Value) -> Value {
        let matching = || self.children(like).remove(key).filter(|child| child.clone().with(like.clone()) == *child);
        eventually(&format!("child {key:?} is like {like}"), matching)
    }

    /// Reports on a child as a Crossplane provider does, with the generation on `Synced` only.
    #[track_caller]
    pub fn report(&self, child: &Value, ready: bool, synced: Result<(), &str>) -> Value {
        let condition = |kind: &str, holds: bool, reason: &str| {
            let status = if holds { "True" } else { "False" };
            json!({"type": kind, "status": status, "reason": reason, "lastTransitionTime": "2026-01-01T00:00:00Z"})
        };
        let synced = match synced {
            Ok(()) => condition("Synced", true, "ReconcileSuccess"),
            Err(message) => condition("Synced", false, "ReconcileError").with(json!({"message": message})),
        };
        let synced = synced.with(json!({"observedGeneration": self.get(child).generation()}));
        let ready = condition("Ready", ready, if ready { "Available" } else { "Creating" });
        self.set_status(child, json!({"conditions": [ready, synced]}))
    }

    /// The events about a namespaced object.
    #[track_caller]
    pub fn events(&self, about: &Value) -> Vec<Value> {
        let events = self.list(&self.here(object("v1", "Event", "")));
        events.into_iter().filter(|event| text(&event["involvedObject"]["uid"]) == about.uid()).collect()
    }

    /// Every version of an object that the checker saw, oldest first and up to now.
    #[track_caller]
    pub fn history(&self, object: &Value) -> Vec<Value> {
        self.env.checker.catch_up(&self.id);
        self.env.checker.history(object.uid())
    }

    /// The engine's writes to the test's objects, oldest first.
    pub fn writes(&self) -> Vec<Write> {
        audit::writes(&self.env.audit_log(), &self.id)
    }

    /// Waits until the engine has stopped writing to the test's objects, and returns how many writes it made.
    #[track_caller]
    pub fn settle(&self) -> usize {
        eventually("the engine stops writing", || {
            let before = self.writes().len();
            std::thread::sleep(QUIET);
            (self.writes().len() == before).then_some(before)
        })
    }

    /// The next private engine has other flags, and must not work on this test's composites.
    fn remove_definitions(&self) {
        self.engine.kill();
        if self.engine.is_aws() {
            return;
        }
        for xrd in self.list(&self.xrd("Any")).iter().filter(|xrd| xrd.name().contains(&self.id)) {
            self.patch(xrd, json!({"metadata": {"finalizers": null}}));
            // The CRDs stay. Their objects have finalizers that nobody will remove, so deleting them would tie up the
            // API server's few workers for that, and later tests' CRDs would never go.
            for names in ["names", "claimNames"] {
                let name = format!("{}.{}", text(&xrd["spec"][names]["plural"]), text(&xrd["spec"]["group"]));
                let _ = self.try_patch(&crd(&name), json!({"metadata": {"ownerReferences": null}}));
            }
            if self.find(xrd).is_some() {
                self.delete(xrd);
            }
        }
    }
}

impl Deref for World {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.env.client
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let has_failed = std::thread::panicking();
        if !has_failed {
            self.env.checker.catch_up(&self.id);
        }
        let mut faults = self.env.checker.release(&self.id);
        faults.extend(self.engine.trouble());
        if has_failed || !faults.is_empty() {
            let log = self.engine.log();
            let lines: Vec<_> = log.lines().filter(|line| line.contains(&self.id)).collect();
            eprintln!(
                "The end of the engine's log on {}:\n{}",
                self.id,
                lines[lines.len().saturating_sub(15)..].join("\n")
            );
            eprintln!("{}", faults.join("\n"));
        }
        if self.turn.is_some() && !has_failed {
            self.remove_definitions();
        }
        assert!(has_failed || faults.is_empty(), "the engine broke its contract, as printed above");
    }
}
