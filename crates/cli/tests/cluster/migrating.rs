//! `plumb migrate`, and how the engine takes over what Crossplane left. A switch is about a whole cluster, so each test
//! has its own. Where Crossplane would write, the test does, under its name.

mod checking;
mod switching;

use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use plumb_local::Controllers;

use crate::prelude::*;

const GROUP: &str = "example.org";
const SYSTEM: &str = "crossplane-system";
const EXTENSIONS: &str = "apiextensions.crossplane.io/v1";
const THEN: &str = "2026-01-01T00:00:00Z";

struct Site {
    cluster: OtherCluster,
    kubeconfig: PathBuf,
    scratch: Scratch,
}

impl Deref for Site {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.cluster
    }
}

impl Site {
    fn start() -> Self {
        let (cluster, scratch) = (OtherCluster::start(), Scratch::default());
        cluster.create(&object("v1", "Namespace", SYSTEM));
        cluster.create(&part_crd("parts.example.org", "Widget"));
        Self { kubeconfig: scratch.write("kubeconfig", cluster.kubeconfig()), cluster, scratch }
    }

    fn engine(&self) -> Controllers {
        let flags = ["--leader-election".to_owned()];
        block_on(Controllers::start(PLUMB.as_ref(), &self.kubeconfig, self.scratch.join("plumb.log"), &flags)).unwrap()
    }

    /// Returns all that was printed.
    #[track_caller]
    fn migrate(&self, args: &[&str], status: i32) -> String {
        let mut command = Command::new(PLUMB);
        let output =
            command.arg("migrate").args(args).env("KUBECONFIG", &self.kubeconfig).stdin(Stdio::null()).output();
        let output = output.unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{said}");
        said
    }

    fn deployment(&self, name: &str, args: &[&str], replicas: i64) -> Value {
        let (product, labels) = (name.split('-').next(), json!({"pod": name}));
        let container = json!({"name": "main", "image": "registry.invalid/it:v2.3.4", "args": args});
        let pod = json!({"serviceAccountName": name, "containers": [container]});
        self.apply(&object("apps/v1", "Deployment", name).with(json!({
            "metadata": {"namespace": SYSTEM, "labels": {"app.kubernetes.io/name": product}},
            "spec": {
                "replicas": replicas,
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": pod},
            },
        })))
    }

    fn install(&self, name: &str, package: &str, function: &TestFunction) -> Value {
        let annotations = json!({"plumbline.dev/endpoint": function.endpoint(), "plumbline.dev/insecure": "true"});
        let spec = json!({"package": format!("registry.invalid/{package}")});
        let function = object("pkg.crossplane.io/v1", "Function", name);
        self.ready(&self.create(&function.with(json!({"metadata": {"annotations": annotations}, "spec": spec}))))
    }

    /// An XRD, and a Composition for it that calls some Functions.
    fn define(&self, kind: &str, more: Value, functions: &[&str]) -> Value {
        let plural = format!("{}s", kind.to_lowercase());
        let spec =
            json!({"group": GROUP, "names": {"kind": kind, "plural": plural}, "versions": [version("v1", true)]});
        let xrd = object(EXTENSIONS, "CompositeResourceDefinition", &format!("{plural}.{GROUP}"));
        let pipeline: Value =
            functions.iter().map(|name| json!({"step": name, "functionRef": {"name": name}})).collect();
        let made_for = json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind});
        let composition = json!({"spec": {"compositeTypeRef": made_for, "pipeline": pipeline}});
        self.create(&object(EXTENSIONS, "Composition", &plural).with(composition));
        self.ready(&self.create(&xrd.with(json!({"spec": spec.with(more)}))))
    }

    fn order(&self, kind: &str, name: &str, spec: Value) -> Value {
        self.ready(&self.create(&placed(object(&format!("{GROUP}/v1"), kind, name)).with(json!({"spec": spec}))))
    }

    #[track_caller]
    fn ready(&self, object: &Value) -> Value {
        self.until(object, "Ready and UpToDate", |it| it.holds("Ready") && it.holds("UpToDate"))
    }

    /// Every object of some kinds.
    fn all(&self, kinds: &[Value]) -> Vec<Value> {
        let anywhere = |like: &Value| json!({"apiVersion": like["apiVersion"], "kind": like["kind"]});
        kinds.iter().flat_map(|like| self.list(&anywhere(like))).collect()
    }
}

fn placed(manifest: Value) -> Value {
    manifest.with(json!({"metadata": {"namespace": "default"}}))
}

fn stop(mut engine: Controllers) {
    assert!(block_on(engine.process.stop(std::time::Duration::from_secs(60))).unwrap().success());
}

fn condition(r#type: &str, status: &str, reason: &str) -> Value {
    json!({"type": r#type, "status": status, "reason": reason, "lastTransitionTime": THEN})
}
