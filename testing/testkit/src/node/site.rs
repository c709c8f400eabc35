//! What one end-to-end test owns, and the steps that most of them take.

use std::net::TcpStream;
use std::ops::Deref;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use serde_json::{Value, json};

use super::installation::Installation;
use super::pod::GATE_PORT;
use crate::chart::{NAMESPACE, Release};
use crate::manifests::{With, object};
use crate::object::text;
use crate::{Client, Object, Pushed, Registry, binaries, block_on, eventually, until};

/// How many lines of each log a test that fails shows.
const LOG_LINES: usize = 20;

static TURNS: RwLock<()> = RwLock::new(());

#[expect(dead_code, reason = "the guards are only held")]
enum Turn {
    Shared(RwLockReadGuard<'static, ()>),
    Exclusive(RwLockWriteGuard<'static, ()>),
}

/// One test's namespace and API group on the node that all share, where the chart is installed and its pods run.
///
/// It dereferences to a [`Client`]. When dropped, it fails the test if a status write broke the contract.
pub struct Site {
    /// Unique to the test, and the name of its namespace.
    pub id: String,
    /// The test's API group.
    pub group: String,
    installation: &'static Installation,
    has_handed_back: AtomicBool,
    _turn: Turn,
}

impl Site {
    /// For a test that leaves the control plane running. `plumb` is the binary, which has the others beside it.
    pub fn shared(plumb: impl AsRef<Path>) -> Self {
        // Passing the tests that wait for a turn of their own lets all of these run at once.
        let turn = Turn::Shared(TURNS.read_recursive());
        Self::new(installation(plumb.as_ref()), turn)
    }

    /// For a test that disturbs the control plane, and so runs alone. It must leave it as it was installed.
    pub fn exclusive(plumb: impl AsRef<Path>) -> Self {
        // While the node starts, the shared tests take their turn.
        let installation = installation(plumb.as_ref());
        Self::new(installation, Turn::Exclusive(TURNS.write()))
    }

    fn new(installation: &'static Installation, turn: Turn) -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let id = format!("s{:02}s", COUNT.fetch_add(1, Ordering::Relaxed));
        installation.checker.adopt(&id);
        installation.node.client.create(&object("v1", "Namespace", &id));
        Self { group: format!("{id}.example.org"), id, installation, has_handed_back: false.into(), _turn: turn }
    }

    /// Puts a manifest into the test's namespace.
    pub fn here(&self, manifest: Value) -> Value {
        manifest.with(json!({"metadata": {"namespace": self.id}}))
    }

    /// The node's registry.
    pub fn registry(&self) -> &Registry {
        &self.installation.node.registry
    }

    /// The image of [the program for other pods](super::pod).
    pub fn pod_image(&self) -> &str {
        &self.installation.pod_image.reference
    }

    /// Pushes a package as `REPOSITORY:TAG`, whose pods run [that program](super::pod) with these arguments.
    pub fn push_package(&self, name: &str, kind: &str, objects: &[Value], arguments: &[&str]) -> Pushed {
        self.installation.node.push_package(name, kind, objects, arguments)
    }

    /// Upgrades the release with these changes to the values that it was installed with, and waits as Helm does.
    #[track_caller]
    pub fn upgrade(&self, changes: Value) {
        self.installation.apply(changes).unwrap_or_else(|complaint| panic!("cannot upgrade: {complaint}"));
    }

    /// The chart's release.
    pub fn release(&self) -> &Release {
        &self.installation.release
    }

    /// Runs `plumb` as an administrator outside the cluster. Returns its exit status and all that it printed.
    pub fn plumb(&self, arguments: &[&str]) -> (Option<i32>, String) {
        run(self.installation.node.command(&self.installation.plumb).args(arguments))
    }

    /// The pods of a Deployment or a Job, with those that are ending.
    #[track_caller]
    pub fn pods(&self, workload: &Value) -> Vec<Value> {
        let Some(workload) = self.find(workload) else { return Vec::new() };
        let selector = &workload["spec"]["selector"]["matchLabels"];
        let like = object("v1", "Pod", "").with(json!({"metadata": {"namespace": workload["metadata"]["namespace"]}}));
        let mut pods = self.list(&like);
        pods.retain(|pod| pod["metadata"]["labels"].clone().with(selector.clone()) == pod["metadata"]["labels"]);
        pods
    }

    /// Waits until a Deployment has this many pods, all of them ready, and returns them.
    #[track_caller]
    pub fn ready_pods(&self, deployment: &Value, count: usize) -> Vec<Value> {
        let is_ready = |pod: &Value| pod.condition("Ready")["status"] == "True" && !pod.is_deleting();
        eventually(&format!("{} has {count} pods, all ready", deployment.name()), || {
            Some(self.pods(deployment)).filter(|pods| pods.len() == count && pods.iter().all(is_ready))
        })
    }

    /// What a pod's container has logged since it last started.
    pub fn log(&self, pod: &Value) -> String {
        kubectl(self.installation, &["logs", "--namespace", text(&pod["metadata"]["namespace"]), pod.name()])
    }

    /// The metrics of one of Plumbline's pods, read at its address as Prometheus would.
    #[track_caller]
    pub fn metrics(&self, pod: &Value) -> String {
        let url = format!("http://{}:8080/metrics", text(&pod["status"]["podIP"]));
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        block_on(async { http.get(url).send().await?.error_for_status()?.text().await }).unwrap()
    }

    /// Waits until a pod of [that program](super::pod) is at its gate, and lets it go on.
    #[track_caller]
    pub fn open_gate(&self, pod: &Value) {
        until(&format!("{} is at its gate", pod.name()), || {
            let pod = self.get(pod);
            pod["status"]["podIP"].as_str().is_some_and(|address| TcpStream::connect((address, GATE_PORT)).is_ok())
        });
    }

    /// Waits until the checker watches the kind of an XRD, so that it sees every version of its composites.
    #[track_caller]
    pub fn await_checker(&self, xrd: &Value) {
        until("the checker watches the new kind", || self.installation.checker.watches(xrd.name()));
    }

    /// Every version of an object that the checker saw, oldest first and up to now.
    #[track_caller]
    pub fn history(&self, object: &Value) -> Vec<Value> {
        self.installation.checker.catch_up(&self.id);
        self.installation.checker.history(object.uid())
    }

    /// Runs a hand-back, whose edits of statuses are not the controllers' and keep no contract.
    #[track_caller]
    pub fn handing_back<T>(&self, steps: impl FnOnce() -> T) -> T {
        let checker = &self.installation.checker;
        let take_violations = || {
            // Every name contains the empty one.
            checker.catch_up("");
            let violations = checker.release(&self.id);
            checker.adopt(&self.id);
            violations
        };
        assert_eq!(take_violations().join("\n"), "");
        self.has_handed_back.store(true, Ordering::Relaxed);
        let outcome = steps();
        take_violations();
        outcome
    }
}

/// Starts the node and installs the chart, on first use.
fn installation(plumb: &Path) -> &'static Installation {
    static INSTALLATION: OnceLock<Option<Installation>> = OnceLock::new();
    // A second attempt would meet the remains of the first.
    let installation = INSTALLATION.get_or_init(|| std::panic::catch_unwind(|| install(plumb)).ok());
    installation.as_ref().expect("the node has not started, for the reason that another test prints")
}

fn install(plumb: &Path) -> Installation {
    let installation = Installation::prepare(plumb);
    if let Err(complaint) = installation.apply(json!({})) {
        panic!("cannot install the chart: {complaint}\n{}", describe(&installation, NAMESPACE));
    }
    installation
}

/// What helps to understand a failure: a namespace's pods and warnings, and the end of the control plane's logs.
fn describe(installation: &Installation, namespace: &str) -> String {
    let tail = format!("--tail={LOG_LINES}");
    let reports: [&[&str]; 3] = [
        &["get", "pods", "--all-namespaces", "--output=wide"],
        &["events", "--namespace", namespace, "--types=Warning"],
        &["logs", "--namespace", NAMESPACE, "--selector=app.kubernetes.io/name=plumbline", "--prefix", &tail],
    ];
    reports.map(|arguments| kubectl(installation, arguments)).join("\n")
}

fn kubectl(installation: &Installation, arguments: &[&str]) -> String {
    let kubectl = binaries().kubectl().expect("the folder of Kubernetes' binaries has kubectl");
    run(installation.node.command(kubectl).args(arguments)).1
}

fn run(command: &mut Command) -> (Option<i32>, String) {
    let output = command.output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

impl Deref for Site {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.installation.node.client
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let Installation { node, checker, .. } = self.installation;
        if std::thread::panicking() {
            eprintln!("{}\n{}", describe(self.installation, &self.id), checker.release(&self.id).join("\n"));
            return;
        }
        node.check_daemons();
        checker.catch_up(&self.id);
        let mut violations = checker.release(&self.id);
        if *self.has_handed_back.get_mut() {
            // A take-over changes CRDs, so the checker watches afresh and first sees what the hand-back has left.
            violations.retain(|it| !it.contains("before: not seen") || it.contains(r#""type":"UpToDate""#));
        }
        assert!(violations.is_empty(), "the engine broke its contract:\n{}", violations.join("\n"));
    }
}
