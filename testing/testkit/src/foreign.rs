//! A cluster on which Plumbline does not run. Tests play Crossplane, its providers and ACK by writing their statuses.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use jiff::{SignedDuration, Timestamp};
use plumb_local::User;
use serde_json::{Value, json};

use crate::manifests::{With, object, part_crd};
use crate::test_env::TestEnv;
use crate::{Client, Object, Proxy, Write, audit, until};

/// Kind, group and category. Only `XShop` has no namespaces.
const KINDS: [(&str, &str, &str); 10] = [
    ("Shop", "platform.example.org", "claim"),
    ("XShop", "platform.example.org", "composite"),
    ("App", "platform.example.org", "composite"),
    ("Database", "platform.example.org", "composite"),
    ("Network", "platform.example.org", "composite"),
    ("Bucket", "cloud.example.org", "managed"),
    ("Instance", "cloud.example.org", "managed"),
    ("Object", "kubernetes.m.crossplane.io", "managed"),
    ("VPC", "ec2.services.k8s.aws", "ack"),
    ("Subnet", "ec2.services.k8s.aws", "ack"),
];
/// How long ago every condition is said to have changed.
const AGE: SignedDuration = SignedDuration::from_mins(23);

/// One test's namespace on that cluster. It dereferences to a [`Client`].
pub struct Foreign {
    /// The namespace.
    pub id: String,
    env: &'static TestEnv,
}

impl Default for Foreign {
    fn default() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        Self::in_namespace(&format!("f{:04}f", COUNT.fetch_add(1, Ordering::Relaxed)))
    }
}

impl Foreign {
    /// For a test whose output people look at. No other may use the name.
    pub fn in_namespace(name: &str) -> Self {
        static ENV: OnceLock<TestEnv> = OnceLock::new();
        let env = ENV.get_or_init(start);
        env.client.create(&object("v1", "Namespace", name));
        Self { id: name.to_owned(), env }
    }

    /// A kubeconfig whose requests go through [`Self::proxy`], and whose writes show in [`Self::writes`].
    pub fn kubeconfig(&self) -> PathBuf {
        self.env.engine_kubeconfig()
    }

    /// A kubeconfig that leads straight to the API server.
    pub fn direct_kubeconfig(&self) -> PathBuf {
        self.env.cluster.kubeconfig(User::Admin)
    }

    /// The proxy that [`Self::kubeconfig`] leads to.
    pub fn proxy(&self) -> &Proxy {
        &self.env.proxy
    }

    /// The writes to the namespace that were made with [`Self::kubeconfig`].
    pub fn writes(&self) -> Vec<Write> {
        audit::writes(&self.env.audit_log(), &self.id)
    }

    /// The manifest of one of the cluster's own kinds, or of a core kind.
    pub fn manifest(&self, kind: &str, name: &str) -> Value {
        let group = KINDS.iter().find(|known| known.0 == kind).map(|known| format!("{}/", known.1));
        let metadata = json!({"namespace": self.id, "labels": {"crossplane.io/composite": self.id}});
        object(&format!("{}v1", group.unwrap_or_default()), kind, name).with(json!({"metadata": metadata}))
    }

    /// Creates an object with conditions, each written as `Type=Status Reason message`.
    #[track_caller]
    pub fn add(&self, kind: &str, name: &str, conditions: &[&str]) -> Value {
        self.state(&self.create(&self.manifest(kind, name)), conditions)
    }

    /// Creates an object that is Synced and Ready.
    #[track_caller]
    pub fn ready(&self, kind: &str, name: &str) -> Value {
        self.add(kind, name, &Self::READY)
    }

    /// Creates an object whose controller reports an error.
    #[track_caller]
    pub fn failing(&self, kind: &str, name: &str, message: &str) -> Value {
        self.add(kind, name, &[&format!("Synced=False ReconcileError {message}"), "Ready=False Creating"])
    }

    /// Creates a composite that lists the keys in `unready`, or else is Ready. A child's key is its name.
    #[track_caller]
    pub fn composite(&self, kind: &str, name: &str, unready: &str, children: &[Value]) -> Value {
        let waiting = format!("Ready=False Creating Unready resources: {unready}");
        let composite =
            self.add(kind, name, &[Self::READY[0], if unready.is_empty() { Self::READY[1] } else { &waiting }]);
        let owner = Self::reference(&composite).with(json!({"uid": composite.uid(), "controller": true}));
        for child in children {
            let key = json!({"crossplane.io/composition-resource-name": child.name()});
            self.patch(child, json!({"metadata": {"annotations": key, "ownerReferences": [owner]}}));
        }
        self.refer(&composite, children)
    }

    /// Sets a composite's references, and nothing on the children, which need not exist.
    #[track_caller]
    pub fn refer(&self, composite: &Value, children: &[Value]) -> Value {
        let references = json!({"resourceRefs": children.iter().map(Self::reference).collect::<Value>()});
        let is_legacy = composite["kind"] == "XShop";
        self.patch(composite, json!({"spec": if is_legacy { references } else { json!({"crossplane": references}) }}))
    }

    /// Replaces an object's conditions, each written as `Type=Status Reason message`.
    #[track_caller]
    pub fn state(&self, object: &Value, conditions: &[&str]) -> Value {
        let time = format!("{:.0}", Timestamp::now() - AGE);
        let condition = |text: &&str| {
            let mut words = text.splitn(3, ' ');
            let (kind, status) = words.next().unwrap().split_once('=').unwrap();
            let (reason, message) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
            json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": time})
        };
        self.set_status(object, json!({"conditions": conditions.iter().map(condition).collect::<Value>()}))
    }

    /// Records a warning that has come seven times.
    #[track_caller]
    pub fn warn(&self, about: &Value, reason: &str, message: &str) {
        self.create(&self.manifest("Event", &format!("{}.1", about.name())).with(json!({
            "involvedObject": Self::reference(about).with(json!({"uid": about.uid()})),
            "type": "Warning", "reason": reason, "message": message, "count": 7,
        })));
    }

    /// What a resource says when all is well.
    pub const READY: [&str; 2] = ["Synced=True ReconcileSuccess", "Ready=True Available"];

    /// A reference to an object.
    pub fn reference(to: &Value) -> Value {
        json!({"apiVersion": to["apiVersion"], "kind": to["kind"], "name": to.name(), "namespace": to["metadata"]["namespace"]})
    }
}

impl Deref for Foreign {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.env.client
    }
}

fn start() -> TestEnv {
    let env = TestEnv::start();
    let define = |(kind, group, category): (&str, &str, &str)| {
        let names =
            json!({"categories": [category], "shortNames": if kind == "Database" { vec!["db"] } else { vec![] }});
        let scope = if kind == "XShop" { "Cluster" } else { "Namespaced" };
        env.client.create(&part_crd(group, kind).with(json!({"spec": {"scope": scope, "names": names}})))
    };
    for crd in KINDS.map(define) {
        let group = format!("/apis/{}/v1", crd["spec"]["group"].as_str().unwrap());
        let kind = crd["spec"]["names"]["kind"].to_string();
        until("the kind is served", || {
            env.client.get_path(&group).is_ok_and(|served| served.to_string().contains(&kind))
        });
    }
    env
}
