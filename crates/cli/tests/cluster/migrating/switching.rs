//! To Crossplane and back again.

use std::cell::Cell;
use std::time::Duration;

use plumb_client::Connection;
use plumb_migrate::{Progress, Switch, SwitchOptions};

use super::*;

const OBJECTS: &str = "kubernetes.crossplane.io";

/// An `App` has a `Db`, which its ConfigMap waits for. Any composite with a text has a ConfigMap that is held,
/// or an orphan if the text says so.
fn logic(call: &mut Call) {
    let directed = |name: &str, value| config_map("x").with(json!({"metadata": {"annotations": {name: value}}}));
    if call.composite()["kind"] == "App" {
        call.compose("db", json!({"apiVersion": call.composite()["apiVersion"], "kind": "Db", "spec": {}}));
        call.compose("map", directed("plumbline.dev/depends-on", "db"));
        call.set_condition("Routed", "Done");
    }
    if call.spec("text").is_string() {
        call.compose(
            "held",
            directed("plumbline.dev/prune", if call.spec("text") == "orphan" { "orphan" } else { "hold" }),
        );
    }
    call.set_status("size", 1);
}

struct Fleet {
    app: Value,
    paused: Value,
    claim: Value,
    xrd: Value,
    usage: Value,
    operation: Value,
    wrapper: Value,
    definition: Value,
}

impl Fleet {
    fn create(site: &Site) -> Self {
        let xrd = site.define("App", json!({"scope": "Namespaced"}), &["logic"]);
        site.define("Db", json!({"scope": "Namespaced"}), &["logic"]);
        site.define("XCache", json!({"claimNames": {"kind": "Cache", "plural": "caches"}}), &["logic"]);
        let pause = json!({"metadata": {"annotations": {PAUSED: "true"}}});
        let paused = site.patch(&site.order("Db", "paused", json!({})), pause);
        site.until(&paused, "paused", |it| it.reason("Synced") == "ReconcilePaused");

        let of = json!({"apiVersion": paused["apiVersion"], "kind": "Db", "resourceRef": {"name": "paused"}});
        let usage = placed(object("protection.crossplane.io/v1beta1", "Usage", "usage"));
        let pipeline = json!({"spec": {"pipeline": [{"step": "only", "functionRef": {"name": "idler"}}]}});
        let (wrapper, definition) = Self::wrapper(site);
        Self {
            app: site.order("App", "app", json!({"text": "held"})),
            claim: site.order("Cache", "cache", json!({})),
            usage: site.ready(&site.create(&usage.with(json!({"spec": {"of": of, "reason": "precious"}})))),
            operation: site
                .ready(&site.create(&object("ops.crossplane.io/v1alpha1", "Operation", "op").with(pipeline))),
            paused,
            xrd,
            wrapper,
            definition,
        }
    }

    /// An Object with the older policy, and the ManagedResourceDefinition that the real provider has for it.
    fn wrapper(site: &Site) -> (Value, Value) {
        let mut spec = part_crd(OBJECTS, "Object")["spec"].take();
        spec["state"] = "Inactive".into();
        let kind = "ManagedResourceDefinition";
        let definition = object("apiextensions.crossplane.io/v1alpha1", kind, &format!("objects.{OBJECTS}"));
        let definition = site.create(&definition.with(json!({"spec": spec})));
        let package = json!({"spec": {"package": "registry.invalid/crossplane-contrib/provider-kubernetes:v1.2.1"}});
        site.ready(&site.create(&object("pkg.crossplane.io/v1", "Provider", "kubernetes").with(package)));

        site.create(&placed(secret(&site.cluster.kubeconfig()).named("cluster")));
        let from =
            json!({"source": "Secret", "secretRef": {"namespace": "default", "name": "cluster", "key": "value"}});
        let config = object(&format!("{OBJECTS}/v1alpha1"), "ProviderConfig", "default");
        site.create(&config.with(json!({"spec": {"credentials": from}})));
        let manifest = placed(secret("hunter2").named("target"));
        let spec = json!({"spec": {"managementPolicy": "ObserveCreateUpdate", "forProvider": {"manifest": manifest}}});
        (site.ready(&site.create(&object(&format!("{OBJECTS}/v1alpha2"), "Object", "wrapper").with(spec))), definition)
    }

    /// What no switch may change.
    fn substance(&self, site: &Site) -> Vec<Value> {
        let more = [("example.org/v1", "XCache"), (EXTENSIONS, "CompositionRevision"), ("v1", "ConfigMap")];
        let own = [&self.app, &self.paused, &self.claim, &self.xrd, &self.usage, &self.operation].map(Value::clone);
        let mut all = site.all(&[&own[..], &more.map(|(version, kind)| object(version, kind, ""))].concat());
        all.retain(|it| it["metadata"]["namespace"] != "kube-system");
        all.iter().map(|it| json!([it.name(), it.uid(), it.generation(), it["spec"], it["data"]])).collect()
    }
}

fn types(object: &Value) -> String {
    let mut types: Vec<&str> = object.conditions().iter().map(|it| it["type"].as_str().unwrap()).collect();
    types.sort_unstable();
    types.join(" ")
}

/// Starts a hand-back afresh, and abandons it after its first write. Returns whether it found none to make.
fn hand_back_one_write(site: &Site) -> bool {
    block_on(async {
        let connection = Connection { kubeconfig: Some(site.kubeconfig.clone()), ..Connection::default() };
        let switch = Switch::hand_back(&connection.open().await.unwrap(), SYSTEM).await.unwrap();
        let (options, wrote) =
            (SwitchOptions { concurrency: 1, timeout: Duration::ZERO, awaits_start: false }, Cell::new(false));
        let tell = |progress: Progress<'_>| wrote.set(wrote.get() || matches!(progress, Progress::Done));
        let mut work = std::pin::pin!(switch.perform(options, &tell));
        let until_written = std::future::poll_fn(|context| match wrote.get() {
            true => Ok(()).into(),
            false => work.as_mut().poll(context),
        });
        until_written.await.unwrap();
        !wrote.get()
    })
}

/// Adds to a status by an update, as Crossplane does.
fn crossplane_writes(site: &Site, object: &Value, more: Value, conditions: &[Value]) {
    let conditions = [site.get(object).conditions(), conditions].concat();
    let mut entries =
        site.set_predecessor_status(object, more.with(json!({"conditions": conditions})))["metadata"]["managedFields"]
            .take();
    let written = entries.as_array_mut().unwrap().iter_mut().find(|entry| entry["manager"] == "predecessor");
    written.unwrap()["manager"] = "crossplane-core".into();
    site.patch(object, json!({"metadata": {"managedFields": entries}}));
}

#[test]
fn a_cluster_is_handed_back_one_interrupted_write_at_a_time_and_taken_over_on_first_sight() {
    let site = Site::start();
    let engine = site.engine();
    let (function, idler) = (TestFunction::insecure(logic), TestFunction::insecure(|_| {}));
    site.install("logic", "test/logic:v1", &function);
    site.install("idler", "test/idler:v1", &idler);
    let fleet = Fleet::create(&site);
    let plumbline = site.deployment("plumbline", &["run"], 2);
    let crossplane = site.deployment("crossplane", &["core", "start", "--enable-webhooks=false"], 0);

    refuses_until_it_is_safe(&site, &fleet);
    stop(engine);
    let (before, runs) = (fleet.substance(&site), idler.calls());
    let writes = (0..200).position(|_| {
        assert_eq!(site.get(&crossplane)["spec"]["replicas"], 0, "Crossplane starts last");
        hand_back_one_write(&site) || site.get(&crossplane)["spec"]["replicas"] == 1
    });
    assert!(writes > Some(30), "{writes:?}");
    assert!(site.migrate(&["hand-back", "--yes", "--no-wait"], 0).contains("Nothing is left"));
    assert_eq!(site.get(&plumbline)["spec"]["replicas"], 0);
    assert_eq!(fleet.substance(&site), before);
    is_as_crossplane_has_it(&site, &fleet);

    let stale = [condition("Responsive", "False", "WatchCircuitOpen"), condition("Forgotten", "True", "Once")];
    crossplane_writes(&site, &fleet.app, json!({}), &stale);
    crossplane_writes(&site, &fleet.claim, json!({"text": "stale"}), &[]);
    site.set_status(&fleet.app, json!({"conditions": [condition("Audited", "True", "Yes")]}));
    site.migrate(&["take-over", "--yes", "--no-wait"], 0);
    assert_eq!(site.get(&plumbline)["spec"]["replicas"], 2);
    let _engine = site.engine();

    let app = site.ready(&fleet.app);
    assert_eq!(types(&app), "Audited Ready Responsive Routed Synced UpToDate");
    assert!(app.holds("Responsive"));
    assert_eq!(app.condition("Ready")["lastTransitionTime"], fleet.app.condition("Ready")["lastTransitionTime"]);
    assert_eq!(site.ready(&fleet.claim)["status"].get("text"), None);
    site.until(&fleet.paused, "current", |it| it["status"]["observedGeneration"] == it.generation());
    [&fleet.usage, &fleet.operation, &fleet.wrapper].into_iter().for_each(|it| drop(site.ready(it)));
    assert_eq!((fleet.substance(&site), idler.calls()), (before, runs));
}

fn refuses_until_it_is_safe(site: &Site, fleet: &Fleet) {
    let said = site.migrate(&["hand-back"], 1);
    let losses = ["plumbline.dev/depends-on", "plumbline.dev/prune", "Provider/kubernetes", "managementPolicies"];
    assert!(losses.iter().chain(&["1. Stop 1 Deployment", "pass --yes"]).all(|it| said.contains(it)), "{said}");

    site.patch(&fleet.app, json!({"spec": {"text": null}}));
    site.until(&fleet.app, "holding", |it| it.reason("UpToDate") == "PruneHeld");
    assert!(site.migrate(&["hand-back", "--yes"], 2).contains("would delete the resources that are held"));
    site.ready(&site.patch(&fleet.app, json!({"spec": {"text": "orphan"}})));
    assert!(
        site.migrate(&["hand-back", "--yes"], 2).contains("BLOCKER: Crossplane ignores plumbline.dev/prune: orphan")
    );
    site.ready(&site.patch(&fleet.app, json!({"spec": {"text": "held"}})));

    let said = site.migrate(&["hand-back", "--yes", "--timeout=0s"], 1);
    assert!(said.contains("to let go of Lease/crossplane-leader-election-core"), "{said}");
}

fn is_as_crossplane_has_it(site: &Site, fleet: &Fleet) {
    let Fleet { app, paused, claim, xrd, usage, operation, wrapper, definition } = fleet;
    let kept = [app, paused, claim, xrd, usage, operation, wrapper].map(|it| site.get(it));
    let usual = "Ready Synced";
    let expected =
        ["Ready Routed Synced", usual, usual, "Established", "Ready", "Succeeded Synced ValidPipeline", usual];
    assert_eq!(kept.each_ref().map(types), expected);
    for object in kept.iter().chain(&site.all(std::slice::from_ref(paused))) {
        assert_eq!(object["status"].get("observedGeneration"), None, "{object}");
        assert!(!object["metadata"]["finalizers"].to_string().contains("plumbline"), "{object}");
    }
    let [app, .., wrapper] = kept;
    let applied = app["metadata"]["managedFields"].as_array().unwrap().iter().filter(|it| it["operation"] == "Apply");
    assert!(!json!(applied.collect::<Vec<_>>()).to_string().contains("f:conditions"));
    assert_eq!(wrapper["spec"]["managementPolicies"], json!(["Observe", "Create", "Update"]));
    assert_eq!(wrapper["spec"].get("managementPolicy"), None);
    let shown = &wrapper["status"]["atProvider"];
    assert_eq!(shown["manifest"]["data"], json!({"value": "aHVudGVyMg=="}));
    assert_eq!((shown.get("hidden"), wrapper["status"].get("holds")), (None, None));
    for label in ["hidden-values", "kubeconfig-copy"] {
        let selector = format!("/api/v1/secrets?labelSelector=plumbline.dev/{label}");
        assert_eq!(site.get_path(&selector).unwrap()["items"], json!([]), "{label}");
    }
    assert_eq!(wrapper.condition("Ready").get("observedGeneration"), None);
    assert_eq!(site.get(definition)["metadata"]["annotations"].get(PAUSED), None);
    assert!(!site.get(&crd("apps.example.org"))["spec"].to_string().contains("REASON"));
    let webhook = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "crossplane-no-usages");
    assert_eq!(site.find(&webhook), None);
}
