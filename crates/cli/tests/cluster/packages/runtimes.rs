//! What runs providers and functions.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use plumb_testkit::chart::user_of;

use super::*;

fn definition(shop: &Shop, plural: &str) -> Value {
    object("apiextensions.crossplane.io/v1alpha1", "ManagedResourceDefinition", &format!("{plural}.{}", shop.group))
}

fn container(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]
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

    assert_eq!(container(&deployment)["image"], pushed.reference);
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
fn a_safe_start_providers_kinds_wait_for_a_policy() {
    let shop = Shop::open();
    let [gadgets, gizmos] = ["Gadget", "Gizmo"].map(|kind| part_crd(&shop.group, kind));
    let documents = [meta("Provider", json!({"capabilities": ["safe-start"]})), gadgets.clone(), gizmos.clone()];
    let pushed = shop.push("gadgets:v1", &documents);
    let provider = shop.install("Provider", "gadgets", &pushed, json!({}));
    shop.run(&provider, &pushed, true);
    shop.healthy(&provider);
    assert_eq!(shop.find(&gadgets), None);

    let policy = object("apiextensions.crossplane.io/v1alpha1", "ManagedResourceActivationPolicy", &shop.id);
    shop.create(&policy.with(json!({"spec": {"activate": [gadgets.name()]}})));
    shop.until(&definition(&shop, "gadgets"), "served", |it| it.holds("Established"));
    assert_eq!(shop.find(&gizmos), None);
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
