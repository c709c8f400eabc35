//! The real provider takes over from the built-in. No pod starts, so the tests write what that would.

use plumb_testkit::chart::Release;

use super::*;

const REPOSITORY: &str = "crossplane-contrib/provider-kubernetes";

/// A package that, like the real one, has no field for what only the built-in stores.
fn package() -> PackageImage {
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let having = |properties: Value| json!({"type": "object", "properties": properties});
    let conditions = json!({"type": "array", "items": anything});
    let version = |name: &str, spec: &Value, status: Value| {
        let status = having(status.with(json!({"conditions": conditions})));
        let schema = json!({"openAPIV3Schema": having(json!({"spec": spec, "status": status}))});
        json!({"name": name, "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema})
    };
    let of_object = |name, spec| version(name, spec, json!({"atProvider": having(json!({"manifest": anything}))}));
    let of_config = || json!([version("v1alpha1", &anything, json!({"users": {"type": "integer"}}))]);
    let newer = having(json!({
        "forProvider": anything, "providerConfigRef": anything, "readiness": anything, "watch": {"type": "boolean"},
        "deletionPolicy": {"type": "string"}, "managementPolicies": {"type": "array", "items": {"type": "string"}},
    }));
    let older = of_object("v1alpha1", &anything).with(json!({"storage": false}));
    let definition = |group: &str, kind: &str, scope: &str, versions: Value| {
        let plural = format!("{}s", kind.to_lowercase());
        let spec =
            json!({"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": versions});
        crd(&format!("{plural}.{group}")).with(json!({"spec": spec}))
    };
    let (cluster_wide, namespaced) = ("kubernetes.crossplane.io", "kubernetes.m.crossplane.io");
    let documents = [
        object("meta.pkg.crossplane.io/v1", "Provider", "test").with(json!({"spec": {"capabilities": ["safe-start"]}})),
        definition(cluster_wide, "Object", "Cluster", json!([older, of_object("v1alpha2", &newer)])),
        definition(cluster_wide, "ProviderConfig", "Cluster", of_config()),
        definition(namespaced, "Object", "Namespaced", json!([of_object("v1alpha1", &anything)])),
        definition(namespaced, "ProviderConfig", "Namespaced", of_config()),
        definition(namespaced, "ClusterProviderConfig", "Cluster", of_config()),
    ];
    PackageImage::new(documents.map(|document| format!("---\n{document}\n")).concat())
}

fn served_alone(registry: &Registry, flags: &[&str]) -> Objects {
    let pushed = registry.push(&format!("{REPOSITORY}:v1.2.1"), &package());
    Objects::with_package(World::alone(PLUMB, flags), false, &pushed.reference)
}

fn deployments(w: &World) -> Vec<Value> {
    let mut all = w.list(&Release::handle("apps/v1", "Deployment", ""));
    all.retain(|deployment| deployment.name().starts_with(&w.id));
    all
}

fn revisions(w: &World) -> Vec<Value> {
    w.list(&object("pkg.crossplane.io/v1", "ProviderRevision", ""))
}

/// Waits until a switch is held for a reason with these words, and returns the whole message.
#[track_caller]
fn held(w: &World, object: &Value, words: &str) -> String {
    let is_held = |it: &Value| it.reason("Stalled") == "SwitchHeld" && it.message("Stalled").contains(words);
    w.until(object, &format!("held for {words:?}"), is_held).message("Stalled").to_owned()
}

/// Waits for the real provider's Deployment, calls it available, and returns the spec of its pod.
#[track_caller]
fn start_real_provider(w: &Objects) -> Value {
    let deployment = eventually("the package has a Deployment", || deployments(w).pop());
    let available = json!({"type": "Available", "status": "True"});
    let status = json!({"observedGeneration": deployment.generation(), "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1, "conditions": [available]});
    w.set_status(&deployment, status);
    w.until(&w.provider, "served by its package", |it| it.holds("Healthy") && it.holds("Ready") && it.fails("BuiltIn"));
    deployment["spec"]["template"]["spec"].clone()
}

fn is_handed_over(object: &Value) -> bool {
    object.condition("UpToDate").is_null()
        && object["status"]["holds"].is_null()
        && object["metadata"]["annotations"]["plumbline.dev/holds"].is_null()
}

#[test]
fn a_cloud_identity_brings_the_real_provider_under_the_same_account_and_only_after_the_built_in_has_stopped() {
    let registry = Registry::start();
    let w = served_alone(&registry, &["--sanitize-secrets"]);
    let target = w.map("target", "1");
    let wrapper = w.ready(&w.wrap(&target, json!({})));

    let identity = json!({"type": "GoogleApplicationCredentials", "source": "InjectedIdentity"});
    let spec = json!({"credentials": {"source": "InjectedIdentity"}, "identity": identity});
    let config_named = |name: &str| object(NAMESPACED, "ClusterProviderConfig", name).with(json!({"spec": spec}));
    let user_of = |config: &Value| {
        let reference = json!({"providerConfigRef": {"kind": "ClusterProviderConfig", "name": config.name()}});
        w.wrap(&w.map(config.name(), "1"), reference)
    };
    let config = w.create(&config_named(&w.id));
    let leaving = w.create(&config_named("leaving").with(json!({"metadata": {"finalizers": ["example.org/held"]}})));
    w.delete(&leaving);
    w.failing(&user_of(&leaving), "is not supported by the built-in");
    consistently("a config that is unused or being deleted calls for nothing", || revisions(&w).is_empty());

    registry.stop();
    user_of(&config);
    let waiting = w.until(&w.provider, "unable to pull", |it| it.fails("Healthy"));
    assert!(waiting.holds("BuiltIn") && waiting.message("BuiltIn").contains("GoogleApplicationCredentials"));
    assert!(w.failing(&config, "the real provider is to take over").condition("Stalled").is_null());
    w.ready(&w.revise(&wrapper, json!({"data": {"value": "2"}})));

    let refused = w.failing(&w.config("tenants", json!({"source": "InjectedIdentity"})), "--allow-tenants=identity");
    registry.resume();
    w.annotate(&w.provider, "example.org/retry", "first");
    assert!(held(&w, &w.provider, "knows no tenancy").ends_with("plumbline.dev/runtime=package"));

    let gate = Gate::default();
    let slow = w.proxy().inject(Requests::writes(&w.path(&target)), Effect::Hold(gate.clone()));
    w.revise(&wrapper, json!({"data": {"value": "3"}}));
    gate.await_arrivals(1);
    w.remove(&refused);
    w.annotate(&w.provider, "example.org/retry", "now");
    w.until(&w.provider, "switching", |it| it.fails("BuiltIn"));
    consistently("the package waits for the built-in's last write", || deployments(&w).is_empty());
    gate.open();
    drop(slow);

    let pod = start_real_provider(&w);
    assert_eq!(pod["serviceAccountName"], "provider-kubernetes");
    assert_eq!(pod["containers"][0]["env"][0], json!({"name": "SANITIZE_SECRETS", "value": "true"}));
    let account = w.get(&Release::handle("v1", "ServiceAccount", "provider-kubernetes"));
    assert_eq!(account["metadata"]["ownerReferences"], Value::Null);
    assert!(is_handed_over(&w.get(&wrapper)) && w.get(&config).conditions().is_empty());
    assert!(w.get(&w.provider).message("BuiltIn").contains("ClusterProviderConfig"));

    // What `kubectl replace` wipes comes back, and the package stays when the config that called for it goes.
    let wiped = json!({"metadata": {"annotations": null}});
    w.engine().restart_after(|| {
        w.patch(&w.provider, wiped);
        w.edit(&config, json!({"identity": null}));
    });
    w.until(&w.provider, "marked again", |it| {
        it["metadata"]["annotations"]["plumbline.dev/replaces-built-in"].is_string()
    });
    let edited = w.revise(&wrapper, json!({"data": {"value": "4"}}));
    consistently("the built-in stays off", || w.get(&wrapper) == edited);
    assert_eq!(deployments(&w)[0]["spec"]["template"]["spec"], pod);

    let labels = &deployments(&w)[0]["spec"]["template"]["metadata"]["labels"];
    let containers = json!([{"name": "provider", "image": PACKAGE}]);
    let lingering = w.create(&Release::handle("v1", "Pod", "lingering").with(json!({
        "metadata": {"labels": labels},
        "spec": {"serviceAccountName": "provider-kubernetes", "containers": containers},
    })));
    w.annotate(&w.provider, "plumbline.dev/runtime", "builtin");
    w.until(&w.provider, "waiting for the pod", |it| it.message("Healthy").contains("/lingering has ended"));
    assert_eq!(w.get(&wrapper), edited);
    w.delete(&lingering);
    w.has_value(&target, "4");
    assert_eq!(deployments(&w), [Value::Null; 0]);
    w.edit(&config, json!({"identity": identity}));
    assert!(w.failing(&config, "take plumbline.dev/runtime off Provider").holds("Stalled"));
}

#[test]
fn a_version_bump_holds_for_what_would_be_lost_survives_a_crash_and_leaves_no_composite_waiting() {
    let registry = Registry::start();
    let w = served_alone(&registry, &[]);
    let (target, observed) = (w.map("target", "1"), w.create(&w.map("observed", "1")));
    let composed = w.wrapper(&target, json!({}));
    w.platform(move |call| {
        let manifest = json!({"data": {"value": call.spec("text")}});
        call.compose_and_await("it", composed.clone().with(json!({"spec": {"forProvider": {"manifest": manifest}}})));
    });
    let app = w.ready(&w.app(json!({"text": "1"})));
    let wrapper = w.get(&w.wrapper(&target, json!({})));
    let hiding = w.ready(&w.wrap(&w.here(secret("hunter2").named("login")), json!({})));
    let older = w.ready(&w.wrap_as(DEPRECATED, &w.map(observed.name(), "1"), json!({"managementPolicy": "Observe"})));
    let orphan = w.map("kept", "1").with(json!({"metadata": {"annotations": {"plumbline.dev/prune": "orphan"}}}));
    let keeper = w.ready(&w.wrap(&orphan, json!({})));

    let bumped = registry.push(&format!("{REPOSITORY}:v9.0.0"), &package());
    w.edit(&w.provider, json!({"package": bumped.reference}));
    assert!(held(&w, &w.provider, "Object/kept").ends_with("plumbline.dev/force-switch=true"));
    assert!(w.get(&w.provider).holds("BuiltIn"));
    w.engine().restart_after(|| {});
    w.ready(&w.edit(&keeper, json!({"managementPolicies": ["Observe", "Create", "Update"]})));
    w.annotate(&w.provider, "example.org/retry", "now");
    assert!(held(&w, &w.provider, "plumbline.dev/runtime=package").contains("Object/login"));
    assert!(!w.get(&hiding)["status"].to_string().contains("aHVudGVyMg=="));

    let refused = w.proxy().inject(Requests::status_writes(&w.path(&hiding)), Effect::Fail(500));
    w.annotate(&w.provider, "plumbline.dev/runtime", "package");
    refused.await_hits(1);
    let refusal = w.try_patch(&older, json!({"spec": {"providerRef": {"name": "back"}}})).unwrap_err();
    assert!(refusal.message.contains("refused until the real provider"), "{refusal:?}");
    w.engine().restart_after(|| {
        assert_eq!(deployments(&w), [Value::Null; 0]);
        drop(refused);
    });

    assert_eq!(start_real_provider(&w)["serviceAccountName"], "provider-kubernetes");
    assert!([&wrapper, &hiding, &older, &keeper].iter().all(|object| is_handed_over(&w.get(object))));
    assert_eq!(shown(&w.get(&hiding))["data"]["value"], "aHVudGVyMg==");
    assert_eq!(w.get(&object(CLUSTER_WIDE, "Object", older.name()))["spec"]["managementPolicies"], json!(["Observe"]));
    assert!(w.list(&w.here(secret(""))).iter().all(|secret| !secret.name().starts_with("object-values-")));

    // The real provider dates Synced, and nothing else.
    w.edit(&app, json!({"text": "2"}));
    let edited = w.until(&wrapper, "edited", |it| it["spec"]["forProvider"]["manifest"]["data"]["value"] == "2");
    let mut conditions = edited.conditions().to_vec();
    for synced in conditions.iter_mut().filter(|condition| condition["type"] == "Synced") {
        synced["observedGeneration"] = edited.generation().into();
    }
    w.set_predecessor_status(&edited, json!({"conditions": conditions}));
    assert!(w.ready(&app).holds("UpToDate"));
}

#[test]
fn the_built_in_serves_until_the_package_fits_and_no_object_refuses_its_translation() {
    const ADMISSION: &str = "admissionregistration.k8s.io/v1";
    let registry = Registry::start();
    let w = served_alone(&registry, &[]);
    let wrapper = w.ready(&w.wrap(&w.map("target", "1"), json!({})));

    w.annotate(&w.provider, "plumbline.dev/runtime", "pakage");
    assert!(w.until(&w.provider, "naming the typo", |it| it.message("Stalled").contains("pakage")).holds("BuiltIn"));
    w.ready(&w.revise(&wrapper, json!({"data": {"value": "still served"}})));
    w.patch(&w.provider, json!({"metadata": {"annotations": {"plumbline.dev/runtime": null}}}));

    w.edit(&w.provider, json!({"runtimeConfigRef": {"name": "missing"}}));
    let waiting = w.until(&w.provider, "waiting", |it| it.message("UpToDate").contains("missing does not exist"));
    assert!(waiting.holds("BuiltIn") && waiting.condition("Ready")["status"] == "True", "{}", waiting["status"]);
    w.ready(&w.revise(&wrapper, json!({"data": {"value": "2"}})));
    assert!(w.ready(&w.edit(&w.provider, json!({"runtimeConfigRef": null}))).holds("BuiltIn"));
    until("the revision that never ran has gone", || revisions(&w).is_empty());
    w.ready(&w.revise(&wrapper, json!({"data": {"value": "3"}})));

    let login = w.here(secret("hunter2").named("login"));
    let older = w.ready(&w.wrap_as(DEPRECATED, &login, json!({"managementPolicy": "ObserveCreateUpdate"})));
    let groups = ["kubernetes.crossplane.io"];
    let rule = json!({"apiGroups": groups, "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["objects"]});
    w.create(&object(ADMISSION, "ValidatingAdmissionPolicy", &w.id).with(json!({"spec": {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "!has(object.metadata.labels) && has(object.spec.managementPolicy)"}],
    }})));
    let binding = json!({"spec": {"policyName": w.id, "validationActions": ["Deny"]}});
    w.create(&object(ADMISSION, "ValidatingAdmissionPolicyBinding", &w.id).with(binding));
    let probe = std::cell::Cell::new(0);
    until("the policy is in force", || {
        probe.set(probe.get() + 1);
        w.try_patch(&older, json!({"metadata": {"labels": {"probe": probe.get().to_string()}}})).is_err()
    });
    w.patch(&older, json!({"metadata": {"labels": null}}));

    w.annotate(&w.provider, "plumbline.dev/runtime", "package");
    assert!(held(&w, &w.provider, "ValidatingAdmissionPolicy").contains(older.name()));
    w.ready(&w.revise(&wrapper, json!({"data": {"value": "4"}})));
    assert_eq!(w.get(&crd("objects.kubernetes.crossplane.io"))["metadata"]["ownerReferences"], Value::Null);

    // As if the policy had come after the check.
    let revision = w.edit(&revisions(&w)[0], json!({"desiredState": "Active"}));
    held(&w, &revision, "ValidatingAdmissionPolicy");
    assert_eq!(deployments(&w), [Value::Null; 0]);

    let hidden = w.get(&older)["status"]["atProvider"]["hidden"]["secretRef"].take();
    w.annotate(&w.provider, "plumbline.dev/force-switch", "true");
    until("the package has a Deployment", || !deployments(&w).is_empty());
    assert!(w.find(&Release::handle("v1", "Secret", hidden["name"].as_str().unwrap())).is_some(), "its values stay");
}

#[test]
fn a_revision_that_is_activated_by_hand_holds_for_a_target_that_was_made_an_orphan_by_hand() {
    let registry = Registry::start();
    let w = served_alone(&registry, &[]);
    let target = w.map("kept", "1");
    let keeper = w.ready(&w.wrap(&target, json!({"watch": true})));
    w.annotate(&target, "plumbline.dev/prune", "orphan");
    w.until(&keeper, "showing the annotation", |it| {
        shown(it)["metadata"]["annotations"].to_string().contains("orphan")
    });

    w.annotate(&w.provider, "plumbline.dev/runtime", "package");
    held(&w, &w.provider, "Object/kept");
    let revision = w.edit(&revisions(&w)[0], json!({"desiredState": "Active"}));
    held(&w, &revision, "Object/kept");
    assert_eq!(deployments(&w), [Value::Null; 0]);
}
