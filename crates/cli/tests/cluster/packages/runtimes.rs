//! What runs providers and functions.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use plumb_testkit::chart::user_of;

use super::*;

fn definition(shop: &Shop, plural: &str) -> Value {
    object("apiextensions.crossplane.io/v1alpha1", "ManagedResourceDefinition", &format!("{plural}.{}", shop.group))
}

#[test]
fn a_provider_gets_its_kinds_webhook_and_rights_and_is_healthy_only_while_it_runs() {
    let shop = Shop::open();
    let webhooks = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "any").with(json!({
        "webhooks": [{
            "name": shop.group, "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"service": {"name": "theirs", "namespace": "system", "path": "/validate"}},
        }],
    }));
    let pushed =
        shop.push("gadgets:v1", &[meta("Provider", json!({})), part_crd(&shop.group, "Gadget"), webhooks.clone()]);
    let provider = shop.install("Provider", "gadgets", &pushed, json!({}));
    shop.unhealthy(&provider, "is not available");
    let deployment = shop.run(&provider, &pushed, true);
    shop.healthy(&provider);

    assert_eq!(container(&deployment)["image"], pinned_image(&pushed));
    assert!(shop.get(&definition(&shop, "gadgets")).holds("Established"));
    let may_watch = json!({"verb": "watch", "group": shop.group, "resource": "gadgets"});
    until("it may watch its kind", || shop.may(&user_of(deployment.name()), may_watch.clone()));
    let secret = shop.get(&Release::handle("v1", "Secret", &format!("{}-tls-server", provider.name())));
    let registered = shop.get(&webhooks.named(&format!("crossplane-provider-{}", provider.name())));
    let client = &registered["webhooks"][0]["clientConfig"];
    assert_eq!([&client["service"]["name"], &client["caBundle"]], [&json!(provider.name()), &secret["data"]["ca.crt"]]);

    shop.run(&provider, &pushed, false);
    assert!(shop.unhealthy(&provider, "as counted").fails("Ready"));
}

#[test]
fn an_upgrade_replaces_the_deployment_and_keeps_the_kinds_with_their_objects() {
    let shop = Shop::open();
    let version = |tag: &str, kinds: &[&str]| {
        let crds = kinds.iter().map(|kind| part_crd(&shop.group, kind));
        shop.push(&format!("gadgets:{tag}"), &Vec::from_iter([meta("Provider", json!({}))].into_iter().chain(crds)))
    };
    let (old, new) = (version("v1", &["Gadget"]), version("v2", &["Gadget", "Gizmo"]));
    let provider = shop.install("Provider", "gadgets", &old, json!({}));
    shop.run(&provider, &old, true);
    shop.healthy(&provider);
    let gadget = shop.create(&shop.composite("Gadget", "kept", json!({"size": 1})));

    shop.upgrade(&provider, &new);
    shop.gone(&deployment_of(&provider, &old));
    assert!(!shop.get(&provider).holds(HEALTHY), "the new version has yet to run");
    shop.run(&provider, &new, true);
    shop.healthy(&provider);
    assert_eq!(shop.get(&gadget), gadget);
    assert!(shop.get(&definition(&shop, "gizmos")).holds("Established"));
}

#[test]
fn a_safe_start_provider_has_no_kinds_and_no_pod_until_a_policy_asks() {
    let shop = Shop::open();
    let [gadgets, gizmos] = ["Gadget", "Gizmo"].map(|kind| part_crd(&shop.group, kind));
    let documents = [meta("Provider", json!({"capabilities": ["safe-start"]})), gadgets.clone(), gizmos.clone()];
    let pushed = shop.push("gadgets:v1", &documents);
    let provider = shop.healthy(&shop.install("Provider", "gadgets", &pushed, json!({})));
    let (revision, deployment) = (&shop.history_of(&provider)[0], deployment_of(&provider, &pushed));
    assert_eq!([provider.reason(HEALTHY), revision.reason("RuntimeActive")], ["AwaitingActivation"; 2]);
    assert!(revision.fails("RuntimeActive") && revision.holds("RuntimeHealthy"));
    assert_eq!((&shop.get(&deployment)["spec"]["replicas"], shop.find(&gadgets)), (&json!(0), None));
    // Kubernetes calls a Deployment that wants no pods available.
    let available = json!({"type": "Available", "status": "True", "reason": "MinimumReplicasAvailable"});
    shop.set_status(&deployment, json!({"observedGeneration": 1, "conditions": [available]}));

    shop.activate(&[gadgets.name()]);
    shop.unhealthy(&provider, "is not available");
    shop.run(&provider, &pushed, true);
    assert_eq!(shop.healthy(&provider).reason(HEALTHY), "HealthyPackageRevision");
    assert!(shop.get(revision).holds("RuntimeActive"));
    shop.until(&definition(&shop, "gadgets"), "served", |it| it.holds("Established"));
    assert_eq!(shop.find(&gizmos), None);
}

#[test]
fn a_safe_start_provider_starts_at_once_if_its_kind_is_served_already() {
    let shop = Shop::open();
    let gadgets = part_crd(&shop.group, "Gadget");
    shop.create(&gadgets);
    let pushed = shop.push("gadgets:v1", &[meta("Provider", json!({"capabilities": ["safe-start"]})), gadgets]);
    let provider = shop.install("Provider", "gadgets", &pushed, json!({}));
    shop.unhealthy(&provider, "is not available");
    assert_eq!(shop.get(&deployment_of(&provider, &pushed))["spec"]["replicas"], 1);
}

#[test]
fn a_runtime_config_shapes_the_deployment_and_a_lost_certificate_is_replaced() {
    let shop = Shop::open();
    let pushed = shop.push("writer:v1", &[meta("Function", json!({}))]);
    let function = shop.install("Function", "writer", &pushed, json!({"runtimeConfigRef": {"name": shop.id}}));
    shop.unhealthy(&function, &format!("DeploymentRuntimeConfig {} does not exist", shop.id));

    let config = |container: Value| {
        let pod = json!({"spec": {"containers": [container.with(json!({"name": "package-runtime"}))]}});
        let spec = json!({"deploymentTemplate": {"spec": {"selector": {}, "template": pod}}});
        object("pkg.crossplane.io/v1beta1", "DeploymentRuntimeConfig", &shop.id).with(json!({"spec": spec}))
    };
    shop.apply(&config(json!({"args": ["--debug"]})));
    let deployment = shop.run(&function, &pushed, false);
    assert_eq!(container(&deployment)["args"], json!(["--debug"]));
    assert_eq!(shop.get(&Release::handle("v1", "Service", function.name()))["spec"]["clusterIP"], "None");
    shop.apply(&config(json!({})));
    shop.until(&deployment, "without the arguments", |it| container(it)["args"].is_null());

    let secret = shop.get(&Release::handle("v1", "Secret", &format!("{}-tls-server", function.name())));
    shop.patch(&secret, json!({"data": {"tls.crt": BASE64_STANDARD.encode("damaged")}}));
    let restarts =
        |it: &Value| it["spec"]["template"]["metadata"]["annotations"]["plumbline.dev/rotated-at"].is_string();
    shop.until(&deployment, "restarted to load a new certificate", restarts);
    assert_eq!(shop.get(&secret)["data"]["ca.crt"], secret["data"]["ca.crt"]);
    shop.delete(&function);
}
