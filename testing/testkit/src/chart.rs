//! Plumbline's chart, installed by the real Helm. No pod starts, so tests run what its Deployments describe.

mod installation;
mod pod;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

pub(crate) use self::installation::Installation;
pub use self::pod::Pod;
use crate::manifests::{With, object};
use crate::object::{items, text};
use crate::{Client, Scratch, pinned, until};

/// Where it is installed.
pub const NAMESPACE: &str = "crossplane-system";
/// Its source.
pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/plumbline");

/// The flags that are about a pod's own ports and Service. On loopback, a test chooses those.
const NETWORK_FLAGS: [&str; 3] = ["--metrics-port=", "--health-probe-port=", "--webhook-"];

/// The chart's release in one cluster.
pub struct Release {
    client: Client,
    /// An administrator's.
    kubeconfig: PathBuf,
    scratch: Scratch,
}

impl Release {
    /// Installs nothing yet.
    pub fn new(client: Client, kubeconfig: &str) -> Self {
        let scratch = Scratch::default();
        Self { client, kubeconfig: scratch.write("kubeconfig", kubeconfig), scratch }
    }

    /// Runs Helm against the cluster. Returns what it printed, or its complaint.
    pub fn helm(&self, arguments: &[&str]) -> Result<String, String> {
        let mut helm = Command::new(pinned("helm"));
        helm.env_clear().env("HOME", self.scratch.join("")).env("KUBECONFIG", &self.kubeconfig);
        let output = helm.args(["--namespace", NAMESPACE]).args(arguments).output().expect("Helm is installed");
        let read = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() { Ok(read(&output.stdout)) } else { Err(read(&output.stderr)) }
    }

    /// Installs it or upgrades it, with these values over the defaults. Returns its notes.
    pub fn apply(&self, values: &Value) -> Result<String, String> {
        let values = self.scratch.write("values.json", values.to_string());
        let values = values.to_str().unwrap();
        self.helm(&["upgrade", "--install", "--create-namespace", "plumbline", FOLDER, "--values", values])
    }

    /// A handle to something in its namespace.
    pub fn handle(api_version: &str, kind: &str, name: &str) -> Value {
        object(api_version, kind, name).with(json!({"metadata": {"namespace": NAMESPACE}}))
    }

    /// The spec of a Deployment's pods.
    #[track_caller]
    pub fn pod_spec(&self, deployment: &str) -> Value {
        self.client.get(&Self::handle("apps/v1", "Deployment", deployment))["spec"]["template"]["spec"].take()
    }

    /// Turns a Deployment into what it takes to start its program elsewhere, as its account.
    pub(crate) fn take(&self, deployment: &str, kubeconfig: &Path) -> Workload {
        let spec = self.pod_spec(deployment);
        // Tests of migration look for Plumbline's Deployments, and must find only their own.
        self.client.delete(&Self::handle("apps/v1", "Deployment", deployment));
        let mut config: Value = serde_json::from_slice(&std::fs::read(kubeconfig).unwrap()).unwrap();
        config["users"][0]["user"]["as"] = user_of(text(&spec["serviceAccountName"])).into();
        let arguments = arguments(&spec).filter(|it| !NETWORK_FLAGS.iter().any(|flag| it.starts_with(flag)));
        Workload { kubeconfig: self.scratch.write(deployment, config.to_string()), arguments: arguments.collect() }
    }
}

/// A Deployment's arguments, and a kubeconfig with the rights of its account.
pub(crate) struct Workload {
    pub(crate) kubeconfig: PathBuf,
    pub(crate) arguments: Vec<String>,
}

fn arguments(pod_spec: &Value) -> impl Iterator<Item = String> {
    items(&pod_spec["containers"][0]["args"]).iter().map(|argument| text(argument).to_owned())
}

/// What the API server calls a service account in [`NAMESPACE`].
pub fn user_of(account: &str) -> String {
    format!("system:serviceaccount:{NAMESPACE}:{account}")
}

impl Client {
    /// Whether a user may do something. `attributes` are those of a SubjectAccessReview.
    #[track_caller]
    pub fn may(&self, user: &str, attributes: Value) -> bool {
        let review = object("authorization.k8s.io/v1", "SubjectAccessReview", "");
        let review = review.with(json!({"spec": {"user": user, "resourceAttributes": attributes}}));
        self.create(&review)["status"]["allowed"] == true
    }

    /// Lets the engine compose some kinds as a user would, with a ClusterRole that carries Crossplane's label.
    #[track_caller]
    pub fn allow(&self, group: &str, resources: &[&str]) {
        self.allow_in(&[group.to_owned()], resources);
    }

    #[track_caller]
    pub(crate) fn allow_in(&self, groups: &[String], resources: &[&str]) {
        let labels = json!({"rbac.crossplane.io/aggregate-to-crossplane": "true"});
        self.create(&object("rbac.authorization.k8s.io/v1", "ClusterRole", "").with(json!({
            "metadata": {"generateName": "composed-", "labels": labels},
            "rules": [{"apiGroups": groups, "resources": resources, "verbs": ["*"]}],
        })));
        let attributes = json!({"verb": "deletecollection", "group": groups[0], "resource": resources[0]});
        until("the role is aggregated", || self.may(&user_of("plumbline"), attributes.clone()));
    }
}
