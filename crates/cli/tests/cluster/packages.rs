//! The package manager, with a real registry. No pod starts, so the tests say when a Deployment is available.

mod bad_input;
mod dependencies;
mod explaining;
mod families;
mod inherited;
mod keeping;
mod planning;
mod registries;
mod revisions;
mod runtimes;

use std::ops::Deref;

use plumb_testkit::chart::Release;

use crate::prelude::*;

const PKG: &str = "pkg.crossplane.io/v1";
const HEALTHY: &str = "Healthy";

/// A world with a registry. Every name that it is given gets the world's ID in front.
struct Shop {
    w: World,
    registry: Registry,
}

impl Deref for Shop {
    type Target = World;

    fn deref(&self) -> &World {
        &self.w
    }
}

impl Shop {
    fn open() -> Self {
        Self { w: world(), registry: Registry::start() }
    }

    /// One with an engine of its own, to pass flags to or to restart.
    fn private(flags: &[&str]) -> Self {
        Self { w: World::private(PLUMB, flags), registry: Registry::start() }
    }

    fn name(&self, name: &str) -> String {
        format!("{}-{name}", self.id)
    }

    /// The registry and the repository.
    fn source(&self, name: &str) -> String {
        format!("{}/{}", self.registry.host(), self.name(name))
    }

    /// Stores a package as `NAME:TAG`.
    fn push(&self, name: &str, documents: &[Value]) -> Pushed {
        self.registry.push(&self.name(name), &image(documents))
    }

    #[track_caller]
    fn install(&self, kind: &str, name: &str, pushed: &Pushed, more: Value) -> Value {
        let spec = json!({"package": pushed.reference}).with(more);
        self.create(&object(PKG, kind, &self.name(name)).with(json!({"spec": spec})))
    }

    #[track_caller]
    fn upgrade(&self, package: &Value, pushed: &Pushed) {
        self.edit(package, json!({"package": pushed.reference}));
    }

    #[track_caller]
    fn healthy(&self, package: &Value) -> Value {
        self.until(package, "Healthy", |it| [HEALTHY, "Installed", "Ready"].iter().all(|kind| it.holds(kind)))
    }

    #[track_caller]
    fn unhealthy(&self, package: &Value, words: &str) -> Value {
        self.until(package, &format!("saying {words:?}"), |it| it.fails(HEALTHY) && it.message(HEALTHY).contains(words))
    }

    /// A package's revisions, by rising number.
    fn history_of(&self, package: &Value) -> Vec<Value> {
        let mut all = self.list(&revision_of(package, ""));
        all.retain(|it| it["metadata"]["labels"]["pkg.crossplane.io/package"] == package.name());
        all.sort_by_key(|it| it["spec"]["revision"].as_i64());
        all
    }

    /// The names of its active revisions.
    fn active(&self, package: &Value) -> Vec<String> {
        let active = self.history_of(package).into_iter().filter(|it| it["spec"]["desiredState"] == "Active");
        active.map(|it| it.name().to_owned()).collect()
    }

    /// Waits for the Deployment of a package's image, and reports on it as its controller would.
    #[track_caller]
    fn run(&self, package: &Value, pushed: &Pushed, is_available: bool) -> Value {
        self.report_on(&deployment_of(package, pushed), is_available)
    }

    /// Waits until a Deployment wants pods, and reports on it as its controller would.
    #[track_caller]
    fn report_on(&self, deployment: &Value, is_available: bool) -> Value {
        let deployment = self.until(deployment, "scaled up", |it| it["spec"]["replicas"] != 0);
        let (count, status) = if is_available { (1, "True") } else { (0, "False") };
        let available = json!({"type": "Available", "status": status, "reason": "Counted", "message": "as counted"});
        let status = json!({
            "observedGeneration": deployment.generation(), "conditions": [available],
            "replicas": 1, "updatedReplicas": 1, "readyReplicas": count, "availableReplicas": count,
        });
        self.set_status(&deployment, status)
    }

    /// Deletes packages and waits until they have gone, so that the next private engine finds none.
    #[track_caller]
    fn uninstall(&self, packages: &[&Value]) {
        for package in packages {
            self.delete_with(package, "Foreground");
            self.gone(package);
        }
    }

    /// Activates the ManagedResourceDefinitions of these names.
    #[track_caller]
    fn activate(&self, names: &[&str]) -> Value {
        let policy = object("apiextensions.crossplane.io/v1alpha1", "ManagedResourceActivationPolicy", &self.id);
        self.apply(&policy.with(json!({"spec": {"activate": names}})))
    }

    /// A Configuration with one Composition, which carries a word.
    fn configuration(&self, name: &str, word: &str, spec: Value) -> [Value; 2] {
        let pipeline = json!([{"step": word, "functionRef": {"name": "absent"}}]);
        let composition = self.composition(name, []).with(json!({"spec": {"pipeline": pipeline}}));
        [meta("Configuration", spec), composition]
    }

    /// The word of the Composition that such a Configuration has installed.
    #[track_caller]
    fn word(&self, name: &str) -> Value {
        self.get(&self.composition(name, []))["spec"]["pipeline"][0]["step"].take()
    }
}

fn meta(kind: &str, spec: Value) -> Value {
    object("meta.pkg.crossplane.io/v1", kind, "test").with(json!({"spec": spec}))
}

fn image(documents: &[Value]) -> PackageImage {
    PackageImage::new(documents.iter().map(|document| format!("---\n{document}\n")).collect::<String>())
}

fn revision_name(package: &Value, pushed: &Pushed) -> String {
    format!("{}-{}", package.name(), &pushed.digest["sha256:".len()..][..12])
}

fn revision_of(package: &Value, name: &str) -> Value {
    object(PKG, &format!("{}Revision", package["kind"].as_str().unwrap()), name)
}

fn deployment_of(package: &Value, pushed: &Pushed) -> Value {
    Release::handle("apps/v1", "Deployment", &revision_name(package, pushed))
}

fn container(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]
}

/// The image of a pod that runs just what was pushed, wherever its tag has gone since.
fn pinned_image(pushed: &Pushed) -> String {
    format!("{}@{}", pushed.reference, pushed.digest)
}

/// The ManagedResourceDefinition that a provider's CRD becomes.
fn mrd(crd: &Value) -> Value {
    object("apiextensions.crossplane.io/v1alpha1", "ManagedResourceDefinition", crd.name())
}
