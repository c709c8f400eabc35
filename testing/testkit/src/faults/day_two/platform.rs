//! One seed's API group: its definitions, and the packages that bring some of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::api::Api;
use super::clock::Clock;
use super::goal::describe_status;
use super::plan::{COMPOSITE_KINDS, PACKAGE_KINDS, Plan, WIDGET};
use crate::faults::constants::{HOST, WORKING};
use crate::faults::harness::Harness;
use crate::faults::invariants::Violation;
use crate::faults::kinds::{NAMESPACE, PACKAGES};
use crate::faults::scenario::Scenario;
use crate::manifests::{With, annotated, crd, object, part_crd, plural, version};
use crate::object::text;
use crate::{Object, PackageImage};

const EXTENSIONS: &str = "apiextensions.crossplane.io";
const RUNTIME: &str = "plumbline.dev/runtime";
/// Every kind that a platform serves.
pub(super) const KINDS: [&str; 5] = ["App", "Inner", "XStore", "Store", WIDGET];

pub(super) struct Platform<'a> {
    /// Its faults and its trace. Its name is in those of all definitions and packages.
    pub(super) scenario: Arc<Scenario>,
    pub(super) group: String,
    pub(super) plan: &'a Plan,
    pub(super) api: Api<'a>,
    pub(super) clock: &'a Clock,
    /// The kinds that have moved from v1 to v2.
    pub(super) moved: BTreeSet<&'static str>,
    /// How often each kind of package has been upgraded.
    pub(super) upgrades: BTreeMap<&'static str, usize>,
    harness: &'a Harness,
}

impl<'a> Platform<'a> {
    pub(super) fn new(plan: &'a Plan, scenario: Arc<Scenario>, harness: &'a Harness, clock: &'a Clock) -> Self {
        let (group, api) = (format!("{}.example.org", scenario.name), Api(&harness.relay.admin));
        Self { scenario, group, plan, api, clock, moved: BTreeSet::new(), upgrades: BTreeMap::new(), harness }
    }

    pub(super) fn api_version(&self, kind: &str) -> String {
        format!("{}/{}", self.group, self.version(kind))
    }

    fn version(&self, kind: &str) -> &'static str {
        let defined = if kind == "Store" { "XStore" } else { kind };
        if self.moved.contains(defined) { "v2" } else { "v1" }
    }

    pub(super) fn at_current_version(&self, mut object: Value) -> Value {
        if text(&object["apiVersion"]).starts_with(&self.group) {
            object["apiVersion"] = self.api_version(text(&object["kind"])).into();
        }
        object
    }

    /// Stands for all objects of a kind.
    pub(super) fn any(&self, kind: &str) -> Value {
        object(&self.api_version(kind), kind, "")
    }

    pub(super) fn crd(&self, kind: &str) -> Value {
        crd(&format!("{}.{}", plural(kind), self.group))
    }

    /// A kind's XRD, or the Widgets' CRD, with its current version alone.
    pub(super) fn definition(&self, kind: &str) -> Value {
        if kind == WIDGET {
            let mut crd = part_crd(&self.group, WIDGET);
            crd["spec"]["versions"][0]["name"] = self.version(kind).into();
            return crd;
        }
        let names = json!({"kind": kind, "plural": plural(kind)});
        let mut spec = json!({"group": self.group, "names": names, "versions": [version(self.version(kind), true)]});
        let mut api_version = format!("{EXTENSIONS}/v2");
        if kind == "XStore" {
            api_version = format!("{EXTENSIONS}/v1");
            spec["claimNames"] = json!({"kind": "Store", "plural": "stores"});
        }
        object(&api_version, "CompositeResourceDefinition", self.crd(kind).name()).with(json!({"spec": spec}))
    }

    pub(super) fn composition_name(&self, kind: &str) -> String {
        format!("{}-{}", self.scenario.name, kind.to_lowercase())
    }

    pub(super) fn composition(&self, kind: &str) -> Value {
        let function = if self.plan.has_package("Function") { self.package_name("Function") } else { WORKING.into() };
        let mut spec = json!({
            "compositeTypeRef": {"apiVersion": format!("{}/v1", self.group), "kind": kind},
            "mode": "Pipeline",
            "pipeline": [{"step": "compose", "functionRef": {"name": function}}],
        });
        if kind == "XStore" {
            spec["writeConnectionSecretsToNamespace"] = NAMESPACE.into();
        }
        object(&format!("{EXTENSIONS}/v1"), "Composition", &self.composition_name(kind)).with(json!({"spec": spec}))
    }

    /// The XRDs and Compositions that the Configuration brings, or those that it does not.
    pub(super) fn composite_definitions(&self, packaged: bool) -> Vec<Value> {
        let kinds = COMPOSITE_KINDS.into_iter().filter(|kind| self.plan.is_packaged(kind) == packaged);
        kinds.flat_map(|kind| [self.definition(kind), self.composition(kind)]).collect()
    }

    pub(super) fn package_kinds(&self) -> impl Iterator<Item = &'static str> {
        PACKAGE_KINDS.into_iter().filter(|kind| self.plan.has_package(kind))
    }

    fn package_name(&self, kind: &str) -> String {
        format!("{}-{}", self.scenario.name, kind.to_lowercase())
    }

    /// The Function has the name of a package with a built-in, which composes nothing. So a switch to that shows.
    fn image(&self, kind: &str) -> String {
        let upgrades = self.upgrades.get(kind).copied().unwrap_or_default();
        let repository = match kind {
            "Function" => "crossplane-contrib/function-auto-ready".to_owned(),
            _ => kind.to_lowercase(),
        };
        format!("{}/{repository}:v0.5.{upgrades}", self.scenario.name)
    }

    pub(super) fn package(&self, kind: &str) -> Value {
        let spec = json!({"package": format!("{HOST}/{}", self.image(kind))});
        object(PACKAGES, kind, &self.package_name(kind)).with(json!({"spec": spec}))
    }

    /// Stores a package's current version. Each has other schemas and pipelines than the last.
    pub(super) fn publish(&self, kind: &str) {
        let image = self.image(kind);
        let mut contents = match kind {
            "Configuration" => self.composite_definitions(true),
            "Provider" => vec![self.definition(WIDGET)],
            _ => Vec::new(),
        };
        for content in &mut contents {
            if content["kind"] == "Composition" {
                content["spec"]["pipeline"][0]["step"] = image.rsplit(':').next().into();
            } else {
                content["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = image.as_str().into();
            }
        }
        let meta = annotated(object("meta.pkg.crossplane.io/v1", kind, "platform"), "example.org/image", &image);
        let documents: Vec<String> = [meta].iter().chain(&contents).map(Value::to_string).collect();
        self.harness.registry.push(&image, &PackageImage::new(documents.join("\n---\n")));
    }

    pub(super) fn install(&self) -> Result<(), Violation> {
        if !self.plan.is_packaged(WIDGET) {
            self.api.create(&self.definition(WIDGET))?;
        }
        for definition in self.composite_definitions(false) {
            self.api.create(&definition)?;
        }
        for kind in self.package_kinds() {
            self.publish(kind);
            self.install_package(kind)?;
        }
        self.await_kinds()
    }

    /// It ends as after a takeover from Crossplane: the package runs, and no annotation says that it should.
    pub(super) fn install_package(&self, kind: &str) -> Result<(), Violation> {
        let package = self.package(kind);
        self.api.create(&annotated(package.clone(), RUNTIME, "package"))?;
        self.await_package(kind)?;
        self.api.merge(&package, &json!({"metadata": {"annotations": {RUNTIME: null}}}))?;
        Ok(())
    }

    pub(super) fn revisions(&self, kind: &str) -> Vec<Value> {
        let query = format!("?labelSelector=pkg.crossplane.io/package={}", self.package_name(kind));
        self.api.list(&object(PACKAGES, &format!("{kind}Revision"), ""), &query).unwrap_or_default()
    }

    /// Waits until a package's current version is active and healthy, and meanwhile stands in for what runs it.
    pub(super) fn await_package(&self, kind: &str) -> Result<(), Violation> {
        let image = self.image(kind);
        self.clock.wait(|| {
            let revisions = self.revisions(kind);
            for revision in revisions.iter().filter(|_| kind != "Configuration") {
                self.report_running(revision);
            }
            let is_current =
                |it: &Value| text(&it["spec"]["image"]).ends_with(&image) && it["spec"]["desiredState"] == "Active";
            let package = self.api.get(&self.package(kind)).unwrap_or_default();
            if !revisions.iter().any(is_current) {
                return Some(format!("the {kind} has no active revision for {image}: {}", describe_status(&package)));
            }
            (!package.holds("Healthy")).then(|| format!("the {kind} is not healthy: {}", describe_status(&package)))
        })
    }

    fn report_running(&self, revision: &Value) {
        if revision.condition("RuntimeHealthy")["reason"] == "Running" {
            return;
        }
        let mut status = json!({"conditions": [{
            "type": "RuntimeHealthy", "status": "True", "reason": "Running",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }]});
        if revision["kind"] == "FunctionRevision" {
            status["endpoint"] = self.harness.function.endpoint().into();
        }
        let manifest = object(PACKAGES, text(&revision["kind"]), revision.name()).with(json!({"status": status}));
        // If the revision has gone meanwhile, there is nothing to report.
        let _ = self.api.apply_status(&manifest);
    }

    /// Waits until every XRD is established, and every kind is served.
    pub(super) fn await_kinds(&self) -> Result<(), Violation> {
        for kind in COMPOSITE_KINDS {
            self.clock.wait(|| {
                let xrd = self.api.get(&self.definition(kind)).unwrap_or_default();
                let is_established = xrd.holds("Established") && !xrd.is_deleting();
                (!is_established).then(|| format!("the XRD of {kind} is not established: {}", describe_status(&xrd)))
            })?;
        }
        for kind in KINDS {
            self.clock.wait(|| (!self.api.serves(&self.any(kind))).then(|| format!("{kind} is not served")))?;
        }
        Ok(())
    }

    /// Starts the deletion of all definitions and packages, so that later rounds do not carry them.
    pub(super) fn remove(&self) {
        let packages = self.package_kinds().map(|kind| self.package(kind));
        let definitions = [true, false].into_iter().flat_map(|packaged| self.composite_definitions(packaged));
        let managed = object(&format!("{EXTENSIONS}/v1alpha1"), "ManagedResourceDefinition", self.crd(WIDGET).name());
        for object in packages.chain(definitions).chain([managed, self.crd(WIDGET)]) {
            let _ = self.api.delete(&object, "Background");
        }
    }
}
