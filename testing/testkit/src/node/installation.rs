//! The chart on the node, with every Deployment that it can have.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Node;
use crate::chart::{FOLDER, NAMESPACE, Release};
use crate::checker::Checker;
use crate::manifests::{With, object};
use crate::{PackageImage, Pushed};

/// The tags of Plumbline's image. They hold the same programs, and the first is installed.
pub const TAGS: [&str; 2] = ["v1", "v2"];
/// The Functions that the chart installs: one that runs as a pod, and two built-ins.
pub const FUNCTIONS: [&str; 3] =
    ["test-function", "crossplane-contrib-function-go-templating", "crossplane-contrib-function-auto-ready"];

pub(super) struct Installation {
    pub(super) node: Node,
    pub(super) release: Release,
    pub(super) checker: Checker,
    pub(super) plumb: PathBuf,
    /// The image of the program of other pods.
    pub(super) pod_image: Pushed,
    values: Value,
}

impl Installation {
    /// Starts a node, and pushes images to its registry. `plumb` is the binary, which has the others beside it.
    pub(super) fn prepare(plumb: &Path) -> Self {
        let node = Node::start(plumb.parent().unwrap());
        let (client, registry) = (&node.client, &node.registry);
        let image = node.images.plumbline();
        let [image, _] = TAGS.map(|tag| {
            registry.push(&format!("plumbline:{tag}"), &image.clone().with("Labels", json!({"version": tag})))
        });
        let function = node.push_package("test/function:v1", "Function", &[], &["function"]);
        let built_in = |name: &str| format!("{}/crossplane-contrib/{name}", registry.host());

        client.create(&object("v1", "Namespace", NAMESPACE));
        let authorities = Release::handle("v1", "ConfigMap", "registry-authorities");
        let authorities = client.create(&authorities.with(json!({"data": {"ca.crt": registry.ca_pem()}})));
        let values = json!({
            "image": {"repository": image.source, "tag": TAGS[0]},
            "replicas": 2,
            "shards": [{"name": "data"}],
            "registryCaBundleConfig": {"name": authorities["metadata"]["name"], "key": "ca.crt"},
            "function": {"packages": [
                function.reference, built_in("function-go-templating:v0.11.0"), built_in("function-auto-ready:v0.6.0"),
            ]},
            // It gets no object to reconcile, so nothing need answer at its endpoint.
            "aws": {
                "enabled": true,
                "region": crate::aws::REGION,
                "args": ["--aws-endpoint-url=http://127.0.0.1:5000", "--allow-unsafe-aws-endpoint-urls"],
                "extraEnvVars": {
                    "AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy", "AWS_EC2_METADATA_DISABLED": "true",
                },
            },
        });
        Self {
            release: Release::new(client.clone(), &std::fs::read_to_string(node.kubeconfig()).unwrap()),
            checker: Checker::start(client.clone()),
            plumb: plumb.to_owned(),
            pod_image: registry.push("pod:latest", &node.images.pod()),
            values,
            node,
        }
    }

    /// Installs or upgrades the chart with these changes to its values, and waits as Helm does.
    pub(super) fn apply(&self, changes: Value) -> Result<String, String> {
        let values = self.node.scratch.write("values.json", self.values.clone().with(changes).to_string());
        let values = values.to_str().unwrap();
        self.release.helm(&["upgrade", "--install", "plumbline", FOLDER, "--values", values, "--wait"])
    }
}

impl Node {
    /// Pushes a package of some objects, whose pods run [the other pods' program](super::pod) with these arguments.
    pub(super) fn push_package(&self, name: &str, kind: &str, objects: &[Value], arguments: &[&str]) -> Pushed {
        let meta = [object("meta.pkg.crossplane.io/v1", kind, "test")];
        let documents: String = meta.iter().chain(objects).map(|document| format!("---\n{document}\n")).collect();
        self.registry.push(name, &self.images.with_pod_program(PackageImage::new(documents)).cmd(arguments))
    }
}
