//! Installs the platform that the workloads use: its kinds, functions, Compositions and provider.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::constants::UNREACHABLE;
use super::engines::{Engines, Mode};
use super::harness::{Harness, Programs};
use super::kinds::{GROUP, NAMESPACE, OBJECTS, PLATFORM};
use super::packages;
use crate::manifests::{With, object, part_crd, plural, secret, step, version};
use crate::{Object, Protocol, TestFunction};

const EXTENSIONS: &str = "apiextensions.crossplane.io";
const PROVIDER: &str = "xpkg.crossplane.io/crossplane-contrib/provider-kubernetes:v1.2.1";

impl Harness {
    /// Starts the cluster and installs the platform. `reports` is the folder for journals and timelines of failures.
    pub fn start(programs: Programs, reports: &Path) -> Self {
        let harness = Self::new(programs, reports);
        harness.install();
        harness
    }

    fn install(&self) {
        let client = &self.relay.admin.0;
        let here = |manifest: Value| manifest.with(json!({"metadata": {"namespace": NAMESPACE}}));
        for namespace in [NAMESPACE, "crossplane-system"] {
            client.create(&object("v1", "Namespace", namespace));
        }
        client.create(&part_crd("parts.example.org", "Widget"));
        let _engines = Engines::start(self, Mode { with_aws: self.programs.aws.is_some(), ..Mode::default() });

        let silent = TestFunction::new(UNREACHABLE.into(), None, Protocol::V1, |_| {});
        let claims = json!({"claimNames": {"kind": "Store", "plural": "stores"}});
        let secrets = json!({"spec": {"writeConnectionSecretsToNamespace": NAMESPACE}});
        let platform = [
            object("pkg.crossplane.io/v1", "Provider", "provider-kubernetes")
                .with(json!({"spec": {"package": PROVIDER}})),
            packages::image_config(&self.registry),
            self.function.manifest(),
            silent.manifest(),
            xrd("v2", "App"),
            xrd("v1", "XStore").with(json!({"spec": claims})),
            composition("App", &self.function),
            composition("App", &silent),
            composition("XStore", &self.function).named("store").with(secrets),
            here(secret(&fs::read_to_string(self.engine_kubeconfig()).unwrap()).named("kubeconfig")),
        ];
        for manifest in &platform {
            client.create(manifest);
        }
        for kind in self.kinds() {
            self.await_served(kind);
        }
        let credentials =
            json!({"source": "Secret", "secretRef": {"namespace": NAMESPACE, "name": "kubeconfig", "key": "value"}});
        let config =
            here(object(OBJECTS, "ProviderConfig", "default")).with(json!({"spec": {"credentials": credentials}}));
        client.until(&client.create(&config), "Ready", |config| config.holds("Ready"));
    }
}

fn xrd(api_version: &str, kind: &str) -> Value {
    let spec =
        json!({"group": GROUP, "names": {"kind": kind, "plural": plural(kind)}, "versions": [version("v1", true)]});
    let name = format!("{}.{GROUP}", plural(kind));
    object(&format!("{EXTENSIONS}/{api_version}"), "CompositeResourceDefinition", &name).with(json!({"spec": spec}))
}

/// A Composition that is named after its function.
fn composition(kind: &str, function: &TestFunction) -> Value {
    object(&format!("{EXTENSIONS}/v1"), "Composition", &function.name).with(json!({"spec": {
        "compositeTypeRef": {"apiVersion": PLATFORM, "kind": kind},
        "mode": "Pipeline",
        "pipeline": [step(function).with(json!({"step": "compose"}))],
    }}))
}
