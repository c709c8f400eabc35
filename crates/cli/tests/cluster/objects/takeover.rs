//! Standing aside for the real provider, and taking over from it.

use super::*;

fn owned_by(owner: &Value) -> Value {
    let reference =
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid()});
    json!({"metadata": {"ownerReferences": [reference]}})
}

/// Leaves what the real provider would: a target, and an Object that shows it.
fn made_earlier(w: &Objects, target: &Value, manager: &str, operation: &str, fields: Value) -> (Value, Value) {
    let entry = json!({"manager": manager, "operation": operation, "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields});
    let live = w.patch(&w.create(target), json!({"metadata": {"managedFields": [entry]}}));
    let object = w.create(&w.wrapper(target, json!({})).with(json!({"metadata": {"finalizers": [FINALIZER]}})));
    let condition = |kind, reason| json!({"type": kind, "status": "True", "reason": reason, "lastTransitionTime": NOW});
    let conditions = [condition("Ready", "Available"), condition("Synced", "ReconcileSuccess")];
    let status = json!({"atProvider": {"manifest": live}, "conditions": conditions});
    (w.set_predecessor_status(&object, status), live)
}

#[test]
fn it_stands_aside_while_the_real_provider_runs_and_then_takes_over_without_touching_a_target() {
    // The hand-over cleans every Object in the cluster.
    let w = Objects::with_package(World::alone(PLUMB, &[]), false, PACKAGE);
    let revision = object("pkg.crossplane.io/v1", "ProviderRevision", &w.id);
    let revision =
        w.create(&revision.with(json!({"spec": {"desiredState": "Active", "image": PACKAGE, "revision": 1}})));
    let says = |words| w.until(&w.provider, words, |provider| provider.message("Healthy").contains(words));
    says("ProviderRevision");
    let pod = json!({"metadata": {"labels": {"a": "a"}}, "spec": {"containers": [{"name": "a", "image": PACKAGE}]}});
    let deployment = w.create(&object("apps/v1", "Deployment", &w.id).with(owned_by(&revision)).with(json!({
        "metadata": {"namespace": "crossplane-system"},
        "spec": {"selector": {"matchLabels": {"a": "a"}}, "template": pod},
    })));
    // The test's own API server is no conversion webhook, and so stands for one that has stopped.
    let kubeconfig: Value = serde_json::from_slice(&std::fs::read(w.kubeconfig()).unwrap()).unwrap();
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": kubeconfig["clusters"][0]["cluster"]["server"]}});
    let conversion = json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}});
    let crd = w.patch(&crd("objects.kubernetes.crossplane.io"), owned_by(&revision).with(conversion));

    let made = [
        made_earlier(
            &w,
            &w.map("applied", "1"),
            "provider-kubernetes/applied",
            "Apply",
            json!({"f:data": {"f:value": {}}}),
        ),
        made_earlier(
            &w,
            &w.map("patched", "1"),
            "crossplane-kubernetes-provider",
            "Update",
            json!({"f:data": {"f:value": {}}}),
        ),
        made_earlier(
            &w,
            &w.here(secret("1").named("plain")),
            "provider-kubernetes/plain",
            "Apply",
            json!({"f:stringData": {"f:value": {}}}),
        ),
    ];
    let limits = json!({"spec": {"limits": [{"type": "Container", "max": {"cpu": "1000m"}}]}});
    let limits = w.here(object("v1", "LimitRange", "limits")).with(limits);
    let rewritten =
        made_earlier(&w, &limits, "crossplane-kubernetes-provider", "Update", json!({"f:spec": {"f:limits": {}}}));
    w.annotate(&w.provider, "plumbline.dev/runtime", "builtin");
    says("is scaled to zero");
    consistently("no Object is touched", || made.iter().all(|(object, _)| w.get(object) == *object));

    w.edit(&deployment, json!({"replicas": 0}));
    says("served by the built-in");
    let crd = w.get(&crd);
    assert_eq!(
        (&crd["spec"]["conversion"], &crd["metadata"]["ownerReferences"]),
        (&json!({"strategy": "None"}), &Value::Null)
    );
    w.delete(&revision);
    w.ready(&rewritten.0);
    assert_eq!(w.get(&limits), rewritten.1, "1000m is stored as 1");
    for (object, target) in &made {
        w.ready(object);
        assert_eq!(w.get(target), *target);
        w.ready(&w.revise(object, json!({"data": {"value": null, "other": "YQ=="}, "stringData": null})));
        assert_eq!(w.get(target)["data"], json!({"other": "YQ=="}), "a field that it dropped goes");
    }
}

#[test]
fn a_provider_that_nothing_serves_says_so() {
    let w = world();
    let spec = json!({"spec": {"package": "registry.invalid/test/provider-other:v1"}});
    let built_in = json!({"metadata": {"annotations": {"plumbline.dev/runtime": "builtin"}}});
    let provider = w.create(&object("pkg.crossplane.io/v1", "Provider", &w.id).with(spec).with(built_in));
    w.until(&provider, "explained", |it| it.fails("Healthy") && it.message("Healthy").contains("there is none for"));
}
