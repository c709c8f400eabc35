//! Composites that misbehave throughout a round, and must starve none of its scenarios. They are of the same kind.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::constants::{FATAL, HANGING, NOISY, SLOWLY_ADMITTED};
use super::harness::Harness;
use super::kinds::{NAMESPACE, PLATFORM};
use super::workload::{app, composed_by};
use crate::manifests::{With, object, part_crd};
use crate::{Call, Client, block_on};

/// How many composites make the function misbehave in each way. More of them hang than the engine has slots.
const WITH_BAD_FUNCTION: [(&str, usize); 3] = [(HANGING, 24), (FATAL, 3), (NOISY, 1)];
/// How many composites there are of a [`Neighbour`] sort: more than the engine has slots.
const OF_A_SORT: usize = 10;

/// The group of the kinds behind the slow webhook.
const SLOW_GROUP: &str = "slow.example.org";
const SLOW_KINDS: [&str; 4] = ["Bolt", "Nut", "Pin", "Rivet"];
/// Together the composites have more writes in flight than a connection has streams.
const SLOW_CHILDREN: usize = 16;

/// A template that runs into the limit on steps.
const ENDLESS: &str = r#"{{ range until 5000 }}{{ range until 5000 }}{{ $_ := printf "%d" . }}{{ end }}{{ end }}"#;

const ZONE_GROUP: &str = "zones.example.org";
const ZONES: usize = 100;
/// How often one of the selected objects changes, which wakes all who select it.
const ZONE_CHANGES: Duration = Duration::from_secs(5);

/// What a round's neighbours do besides hanging, failing and never settling. Each is costly, so they take turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Neighbour {
    /// Their children keep changing, and each write waits for an admission webhook until that times out.
    SlowWebhook,
    /// Their template computes until it is stopped.
    CpuHog,
    /// Each selects many large objects, of which one keeps changing.
    WideSelector,
}

impl Neighbour {
    pub(super) const ALL: [Self; 3] = [Self::SlowWebhook, Self::CpuHog, Self::WideSelector];
}

/// The neighbours of a round that is under way.
pub(super) struct Neighbours {
    composites: Vec<Value>,
    /// The webhook's configuration, and its port, on which nothing ever answers.
    webhook: Option<(Value, TcpListener)>,
    /// The path of the selected object that changes, and when it last did.
    changing_zone: Option<(String, Instant)>,
}

impl Neighbours {
    pub(super) fn start(harness: &Harness, sort: Neighbour) -> Self {
        let client = &harness.relay.admin.0;
        let mut neighbours = Self { composites: Vec::new(), webhook: None, changing_zone: None };
        harness.holds_calls.store(true, Ordering::SeqCst);
        for (text, count) in WITH_BAD_FUNCTION {
            neighbours.create(client, count, &json!({"spec": {"text": text}}));
        }
        let spec = match sort {
            Neighbour::SlowWebhook => {
                neighbours.webhook = Some(install_slow_webhook(client));
                json!({"spec": {"text": SLOWLY_ADMITTED}})
            }
            Neighbour::CpuHog => {
                let input = json!({"source": "Inline", "inline": {"template": ENDLESS}});
                install_built_in(client, "go-templating", "v0.12.2", input)
            }
            Neighbour::WideSelector => {
                neighbours.changing_zone = Some((create_zones(client), Instant::now()));
                let zones = json!({
                    "apiVersion": format!("{ZONE_GROUP}/v1"), "kind": "Zone", "type": "Selector", "into": "zones",
                    "selector": {"matchLabels": [{"type": "Value", "key": "tier", "value": "edge"}]},
                });
                install_built_in(client, "extra-resources", "v0.3.0", json!({"spec": {"extraResources": [zones]}}))
            }
        };
        neighbours.create(client, OF_A_SORT, &spec);
        neighbours
    }

    fn create(&mut self, client: &Client, count: usize, spec: &Value) {
        for _ in 0..count {
            let name = format!("neighbour-{}-{:x}", self.composites.len(), fastrand::u32(..));
            let composite = app(&name, json!({})).with(json!({"metadata": {"namespace": NAMESPACE}}));
            self.composites.push(client.create(&composite.with(spec.clone())));
        }
    }

    /// Keeps them at work.
    pub(super) fn stir(&mut self, harness: &Harness) {
        if let Some((path, changed)) = &mut self.changing_zone
            && changed.elapsed() > ZONE_CHANGES
        {
            let patch = json!({"spec": {"size": fastrand::u32(..)}});
            block_on(harness.relay.admin.send(http::Method::PATCH, path, crate::client::MERGE, &patch)).unwrap();
            *changed = Instant::now();
        }
    }

    pub(super) fn stop(self, harness: &Harness) {
        harness.holds_calls.store(false, Ordering::SeqCst);
        if let Some((configuration, _port)) = &self.webhook {
            harness.relay.admin.0.delete(configuration);
        }
        for composite in &self.composites {
            block_on(harness.relay.admin.force_delete(composite));
        }
    }
}

/// What the function composes for [`Neighbour::SlowWebhook`].
pub(super) fn compose_slowly_admitted(call: &mut Call) {
    for (index, kind) in SLOW_KINDS.iter().cycle().take(SLOW_CHILDREN).enumerate() {
        let child =
            json!({"apiVersion": format!("{SLOW_GROUP}/v1"), "kind": kind, "spec": {"size": fastrand::u32(..)}});
        call.compose(&format!("slow-{index}"), child);
    }
}

fn install_slow_webhook(client: &Client) -> (Value, TcpListener) {
    for kind in SLOW_KINDS {
        client.apply(&part_crd(SLOW_GROUP, kind));
    }
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let rule = json!({"apiGroups": [SLOW_GROUP], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE", "UPDATE"]});
    let webhook = json!({
        "name": SLOW_GROUP,
        "clientConfig": {"url": format!("https://{}", port.local_addr().unwrap())},
        "rules": [rule],
        "failurePolicy": "Ignore",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    let configuration = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", SLOW_GROUP);
    (client.apply(&configuration.with(json!({"webhooks": [webhook]}))), port)
}

/// Installs a built-in function and a Composition that calls it. Returns the part of a composite that chooses that.
fn install_built_in(client: &Client, name: &str, version: &str, input: Value) -> Value {
    let package = format!("registry.invalid/crossplane-contrib/function-{name}:{version}");
    client.apply(&object("pkg.crossplane.io/v1", "Function", name).with(json!({"spec": {"package": package}})));
    let input = input.with(json!({"apiVersion": "example.org/v1", "kind": "Input"}));
    client.apply(&object("apiextensions.crossplane.io/v1", "Composition", name).with(json!({"spec": {
        "compositeTypeRef": {"apiVersion": PLATFORM, "kind": "App"},
        "mode": "Pipeline",
        "pipeline": [{"step": name, "functionRef": {"name": name}, "input": input}],
    }})));
    composed_by(name)
}

/// Creates the objects to select, of about 10 KiB each. Returns the path of one.
fn create_zones(client: &Client) -> String {
    client.apply(&part_crd(ZONE_GROUP, "Zone"));
    let zone = |index: usize| {
        let rules: Vec<Value> =
            (0..200).map(|port| json!({"cidr": format!("10.{index}.{port}.0/24"), "port": port})).collect();
        object(&format!("{ZONE_GROUP}/v1"), "Zone", &format!("zone-{index}"))
            .with(json!({"metadata": {"namespace": NAMESPACE, "labels": {"tier": "edge"}}, "spec": {"rules": rules}}))
    };
    for index in 0..ZONES {
        client.apply(&zone(index));
    }
    client.path(&zone(0))
}
