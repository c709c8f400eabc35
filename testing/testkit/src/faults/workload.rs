//! What users do: each workload creates one object, changes it in a few steps, and deletes it.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::constants::{FATAL, HOST, UNREACHABLE, WORKING};
use super::kinds::{Kind, NAMESPACE, OBJECTS, PACKAGES, PLATFORM, StatusWriter};
use super::tree::{BYSTANDER, ROLE, ROOT};
use crate::manifests::{With, config_map, object, widget};

/// Stands for the scenario's name in a workload's manifests.
const SCENARIO: &str = "SCENARIO";

pub(super) struct Workload {
    pub(super) name: &'static str,
    /// What exists beforehand, and is somebody else's.
    given: Option<Value>,
    root: Value,
    /// The patch that gives the root a size.
    resize: fn(i64) -> Value,
    pub(super) steps: Vec<Step>,
}

/// One act of the user, who then waits for its goal.
pub(super) struct Step {
    pub(super) size: i64,
    /// What else is merged into the root.
    pub(super) patch: Value,
    pub(super) goal: Goal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Goal {
    Ready,
    /// With these words in the message.
    Failing(&'static str),
    Paused,
    /// The act is a deletion, with this propagation policy.
    Gone(&'static str),
}

impl Workload {
    pub(super) fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Workload>> = LazyLock::new(|| {
            let composites = [composite(), mistakes(), pause(), nested(), claim(), ordering()];
            composites.into_iter().chain(objects()).chain([package()]).chain(aws()).collect()
        });
        &ALL
    }

    pub(super) fn named(name: &str) -> Option<&'static Self> {
        Self::all().iter().find(|workload| workload.name == name)
    }

    pub(super) fn kind(&self) -> &'static Kind {
        Kind::of(&self.root)
    }

    pub(super) fn needs_aws(&self) -> bool {
        self.kind().status_writer == StatusWriter::Aws
    }

    pub(super) fn root(&self, scenario: &str) -> Value {
        for_scenario(&self.root, scenario)
    }

    pub(super) fn resized(&self, scenario: &str, size: i64) -> Value {
        for_scenario(&(self.resize)(size), scenario)
    }

    pub(super) fn given(&self, scenario: &str) -> Option<Value> {
        self.given.as_ref().map(|given| for_scenario(given, scenario))
    }

    /// One that creates, then takes the steps `between`, then deletes.
    fn new(name: &'static str, root: Value, resize: fn(i64) -> Value, between: impl IntoIterator<Item = Step>) -> Self {
        let root = root.with(json!({"metadata": {"annotations": {ROLE: ROOT}}}));
        let steps = [ready(1)].into_iter().chain(between).chain([step(0, json!({}), Goal::Gone("Background"))]);
        Self { name, given: None, root, resize, steps: steps.collect() }
    }

    fn deleted_in_foreground(mut self) -> Self {
        self.steps.last_mut().unwrap().goal = Goal::Gone("Foreground");
        self
    }
}

fn for_scenario(manifest: &Value, scenario: &str) -> Value {
    serde_json::from_str(&manifest.to_string().replace(SCENARIO, scenario)).unwrap()
}

fn step(size: i64, patch: Value, goal: Goal) -> Step {
    Step { size, patch, goal }
}

fn ready(size: i64) -> Step {
    step(size, json!({}), Goal::Ready)
}

/// Pauses, edits meanwhile, and resumes.
fn pausing() -> [Step; 3] {
    let paused = |value: Value| json!({"metadata": {"annotations": {"crossplane.io/paused": value}}});
    [
        step(1, paused("true".into()), Goal::Paused),
        step(2, json!({}), Goal::Paused),
        step(2, paused(Value::Null), Goal::Ready),
    ]
}

fn sized(size: i64) -> Value {
    json!({"spec": {"size": size}})
}

fn parts(parts: Value) -> Value {
    json!({"spec": {"extra": {"parts": parts}}})
}

pub(super) fn composed_by(composition: &str) -> Value {
    json!({"spec": {"crossplane": {"compositionRef": {"name": composition}}}})
}

pub(super) fn app(name: &str, wanted: Value) -> Value {
    object(PLATFORM, "App", name).with(parts(wanted)).with(composed_by(WORKING))
}

fn composite() -> Workload {
    let root =
        app(SCENARIO, json!({"part": {"kind": "Widget"}, "old": {"kind": "ConfigMap"}, "key": {"kind": "Secret"}}));
    let swap = parts(json!({"old": null, "new": {"kind": "ConfigMap"}}));
    Workload::new("composite", root, sized, [step(2, swap, Goal::Ready)])
}

/// A child that the server refuses, a fatal result and a function that nothing serves, each taken back.
fn mistakes() -> Workload {
    let text = |text: Value| json!({"spec": {"text": text}});
    let steps = [
        step(-1, json!({}), Goal::Failing("Invalid value")),
        step(2, text(FATAL.into()), Goal::Failing(FATAL)),
        step(3, text(Value::Null).with(composed_by(UNREACHABLE)), Goal::Failing("refused")),
        step(4, composed_by(WORKING), Goal::Ready),
    ];
    Workload::new("mistakes", app(SCENARIO, json!({"part": {"kind": "Widget"}})), sized, steps)
}

fn pause() -> Workload {
    Workload::new("pause", app(SCENARIO, json!({"part": {"kind": "Widget"}})), sized, pausing())
}

fn nested() -> Workload {
    let inner = json!({"kind": "App", "parts": {"part": {"kind": "Widget"}}});
    let root = app(SCENARIO, json!({"inner": inner, "object": {"kind": "Object"}}));
    Workload::new("nested", root, sized, [ready(2)]).deleted_in_foreground()
}

fn claim() -> Workload {
    let spec = json!({"compositeDeletePolicy": "Foreground", "writeConnectionSecretToRef": {"name": SCENARIO}});
    let root = object(PLATFORM, "Store", SCENARIO).with(json!({"spec": spec}));
    Workload::new("claim", root.with(parts(json!({"part": {"kind": "Widget"}}))), sized, [ready(2)])
}

fn ordering() -> Workload {
    let wanted = json!({
        "network": {"kind": "Widget"},
        "server": {"kind": "ConfigMap", "depends-on": "network"},
        "disk": {"kind": "ConfigMap", "prune": "orphan"},
    });
    Workload::new("ordering", app(SCENARIO, wanted), sized, [ready(2)])
}

/// An Object that keeps a target in the harness's own cluster.
pub(super) fn wrapping(target: Value) -> Value {
    let target = target.with(json!({"metadata": {"namespace": NAMESPACE}}));
    let config = json!({"kind": "ProviderConfig", "name": "default"});
    json!({"apiVersion": OBJECTS, "kind": "Object", "spec": {"providerConfigRef": config}}).with(targeting(target))
}

fn targeting(manifest: Value) -> Value {
    json!({"spec": {"forProvider": {"manifest": manifest}}})
}

fn objects() -> [Workload; 3] {
    let keeping = |target: Value| {
        let target =
            target.with(json!({"metadata": {"name": SCENARIO, "annotations": {ROLE: format!("{ROOT}/target")}}}));
        wrapping(target).named(SCENARIO).with(json!({"spec": {"readiness": {"policy": "DeriveFromObject"}}}))
    };
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "task", "image": "task"}]}});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": pod}});
    let theirs = config_map("0").named(&format!("{SCENARIO}{BYSTANDER}"));
    let observer = wrapping(theirs.clone()).named(SCENARIO).with(json!({"spec": {"managementPolicies": ["Observe"]}}));
    let observing = Workload::new("observer", observer, |size| targeting(config_map(size.to_string())), [ready(2)]);
    [
        Workload::new("object", keeping(widget(0)), |size| targeting(sized(size)), pausing()),
        Workload::new("job", keeping(job), |size| targeting(json!({"spec": {"backoffLimit": size}})), []),
        Workload { given: Some(theirs), ..observing },
    ]
}

/// A Configuration is installed, upgraded and rolled back.
fn package() -> Workload {
    let version = |size: i64| json!({"spec": {"package": format!("{HOST}/{SCENARIO}:v{size}")}});
    Workload::new("package", object(PACKAGES, "Configuration", SCENARIO), version, [ready(2), ready(1)])
}

/// Each edit takes two calls, so that it can be left half done.
fn aws() -> [Workload; 3] {
    fn tagged(size: i64, field: &str) -> Value {
        json!({"spec": {field: size.to_string(), "tags": [{"key": "size", "value": size.to_string()}]}})
    }
    let root = |service: &str, kind, spec: Value| {
        object(&format!("{service}.services.k8s.aws/v1alpha1"), kind, SCENARIO).with(json!({"spec": spec}))
    };
    let trust = json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}});
    let trust = json!({"Version": "2012-10-17", "Statement": [trust]}).to_string();
    let role = root("iam", "Role", json!({"name": SCENARIO, "assumeRolePolicyDocument": trust}));
    let delayed = |size: i64| json!({"spec": {"delaySeconds": size.to_string(), "tags": {"size": size.to_string()}}});
    [
        Workload::new("queue", root("sqs", "Queue", json!({"queueName": SCENARIO})), delayed, pausing()),
        Workload::new(
            "topic",
            root("sns", "Topic", json!({"name": SCENARIO})),
            |it| tagged(it, "displayName"),
            [ready(2)],
        ),
        Workload::new("role", role, |size| tagged(size, "description"), [ready(2)]),
    ]
}
