//! Each mistake is named in a condition, touches nothing, and clears once it is mended.

use super::*;

#[test]
fn a_mistake_in_an_object_is_named_and_clears() {
    let w = Objects::shared();
    let source = w.create(&w.map("source", "1"));
    let manifest = |patch| json!({"forProvider": {"manifest": patch}});
    let query = |text| json!({"readiness": {"policy": "DeriveFromCelQuery", "celQuery": text}});
    let detail = pointer(&source).with(json!({"fieldPath": "data[", "toConnectionSecretKey": "a"}));
    let mistakes = [
        (manifest(json!({"kind": ""})), "manifest.kind is required"),
        (manifest(json!({"kind": "ConfigMpa"})), "did you mean ConfigMap?"),
        (manifest(json!({"metadata": {"namespace": ""}})), "metadata.namespace is required"),
        (query("object.data.value =="), "celQuery: line 1"),
        (patching(&source, "data[", "data.a"), "references[0].patchesFrom.fieldPath: invalid field path"),
        (patching(&source, "data.absent", "data.a"), "data.absent: no such field"),
        (patching(&source, "data.value", "data.value.deeper"), "toFieldPath: data.value: not an object"),
        (json!({"references": [{"dependsOn": {"name": "target"}}]}), "cannot refer to itself"),
        (json!({"connectionDetails": [detail]}), "connectionDetails[0].fieldPath"),
        (through("absent"), "ProviderConfig absent does not exist"),
        (json!({"providerConfigRef": {"kind": "Secret"}}), "providerConfigRef.kind must be"),
    ];
    let target = w.map("target", "1");
    for (mistake, words) in mistakes {
        let object = w.failing(&w.apply(&w.wrapper(&target, mistake)), words);
        assert!(!object.holds("Ready") && w.find(&target).is_none(), "{words}");
    }
    let mended = w.ready(&w.apply(&w.wrapper(&target, json!({}))));
    assert!(mended.condition("Stalled").is_null());
}

#[test]
fn a_mistake_in_a_config_is_named_on_it_and_on_its_users_and_clears() {
    let w = Objects::shared();
    let (target, credentials) = (w.map("target", "1"), w.store("other", "{hunter2"));
    let (config, object) = (w.config("other", credentials), w.wrap(&target, through("other")));
    for holder in [&config, &object] {
        assert!(!w.failing(holder, "the kubeconfig is unusable").to_string().contains("hunter2"));
    }

    w.edit(&config, json!({"identity": {"type": "GoogleApplicationCredentials", "source": "InjectedIdentity"}}));
    w.store("other", &std::fs::read_to_string(w.kubeconfig()).unwrap());
    assert!(w.failing(&object, "GoogleApplicationCredentials is not supported").holds("Stalled"));
    w.failing(&config, "--allow-tenants=cloud-identity");
    assert!(w.get(&w.provider).holds("BuiltIn"), "a tenant cannot replace the provider");
    assert_eq!(w.find(&target), None);
    w.edit(&config, json!({"identity": null}));
    w.ready(&object);
}

#[test]
fn a_kind_that_comes_later_is_used_and_one_that_has_gone_holds_up_no_deletion() {
    let w = Objects::shared();
    let target = w.here(object(&format!("{}/v1", w.group), "Gadget", "late"));
    let wrapper = w.failing(&w.wrap(&target, json!({})), "no kind Gadget");
    let crd = w.create(&part_crd(&w.group, "Gadget"));
    w.ready(&wrapper);

    w.annotate(&wrapper, PAUSED, "true");
    w.failing(&wrapper, "paused");
    w.remove(&crd);
    w.delete(&wrapper);
    w.annotate(&wrapper, PAUSED, "false");
    w.gone(&wrapper);
}
