//! Objects, their configs and collections through `kubectl replace`, a restore, and the loss of their credentials.

use super::*;

/// Takes away all that `kubectl replace` does, and edits the spec.
fn replace(w: &World, object: &Value, spec: Value) -> Value {
    let wiped = json!({"annotations": null, "labels": null, "finalizers": null, "ownerReferences": null});
    w.patch(object, json!({"metadata": wiped, "spec": spec}))
}

/// Removes an object by force, and returns what a restore would create. The engine must be down.
fn lose(w: &World, object: &Value) -> Value {
    let mut saved = w.get(object);
    w.patch(object, json!({"metadata": {"finalizers": null}}));
    w.delete(object);
    saved.as_object_mut().unwrap().remove("status");
    let kept = ["name", "namespace", "labels", "annotations", "finalizers"];
    saved["metadata"].as_object_mut().unwrap().retain(|field, _| kept.contains(&field.as_str()));
    saved
}

fn depending_on(referent: &Value) -> Value {
    json!({"references": [{"dependsOn": pointer(referent)}]})
}

fn collection(w: &Objects) -> Value {
    let selector = json!({"matchLabels": {"seen": "yes"}});
    let wanted = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": w.id, "selector": selector});
    let spec = through(&w.id).with(json!({"observeObjects": wanted}));
    w.here(object(NAMESPACED, "ObservedObjectCollection", "maps")).with(json!({"spec": spec}))
}

#[test]
fn a_replace_while_the_engine_is_down_is_an_ordinary_edit() {
    let w = Objects::private(&[]);
    let referent = w.create(&w.map("referent", "1"));
    let [old, new] = ["old", "new"].map(|name| w.here(object("v1", "ServiceAccount", name)));
    let renamed = w.ready(&w.wrap(&old, depending_on(&referent)));
    let broken = w.ready(&w.wrap(&w.map("broken", "1"), json!({})));
    let disowned = w.ready(&w.wrap(&w.map("disowned", "1"), json!({})));

    w.engine().restart_after(|| {
        replace(&w, &renamed, json!({"forProvider": {"manifest": new}, "references": null}));
        replace(&w, &broken, json!({"forProvider": {"manifest": {"kind": null}}}));
        replace(&w, &w.here(object(NAMESPACED, "ProviderConfig", &w.id)), json!({}));
        w.patch(&w.map("disowned", ""), config_map("another writer's"));
        w.delete(&disowned);
    });
    w.ready(&renamed);
    assert_eq!((w.find(&old), &w.get(&referent)["metadata"]["finalizers"]), (None, &Value::Null));
    w.remove(&w.failing(&broken, "kind is required"));
    w.gone(&disowned);
    assert_eq!((w.find(&w.map("broken", "")), w.find(&w.map("disowned", ""))), (None, None));
    w.remove(&renamed);
    assert_eq!(w.find(&new), None);
}

#[test]
fn a_restore_makes_nothing_twice_and_leaves_no_finalizer_under_an_old_uid() {
    let w = Objects::private(&[]);
    let referent = w.create(&w.map("referent", "1"));
    let unnamed = json!({"forProvider": {"manifest": {"metadata": {"name": null, "generateName": "run-"}}}});
    let object = w.wrap(&w.here(widget(1).named("part")), depending_on(&referent));
    let object = w.ready(&w.edit(&object, unnamed));
    let never_restored = w.ready(&w.wrap(&w.map("other", "1"), depending_on(&referent)));
    let staying = w.ready(&w.wrap(&w.map("staying", "1"), depending_on(&referent)));

    let mut saved = Vec::new();
    w.engine().restart_after(|| saved = [&object, &referent, &never_restored].map(|it| lose(&w, it)).to_vec());
    let restored = w.failing(&w.create(&saved[0]), "it does not exist");
    w.create(&saved[1]);
    assert_eq!(shown(&w.ready(&restored)).uid(), shown(&object).uid());
    assert_eq!(w.list(&w.here(widget(1))).len(), 1);
    let hold = |object: &Value| format!("kubernetes.crossplane.io/referred-by-object-{}", object.uid());
    assert_eq!(w.get(&referent)["metadata"]["finalizers"], json!([hold(&staying), hold(&restored)]));

    w.remove(&restored);
    assert!(w.list(&w.here(widget(1))).is_empty());
    w.remove(&w.ready(&staying));
}

#[test]
fn a_restored_object_waits_for_a_target_that_may_hold_data() {
    let w = Objects::private(&[]);
    let [coming, lost] = ["coming", "lost"].map(|name| w.here(widget(1).named(name)));
    let objects = [&coming, &lost].map(|target| w.ready(&w.wrap(target, json!({}))));
    w.edit(&coming, json!({"token": "precious"}));

    let mut saved = Vec::new();
    w.engine().restart_after(|| saved = [&objects[0], &objects[1], &coming, &lost].map(|it| lose(&w, it)).to_vec());
    let waits = |object: &Value| object.holds("Stalled") && object.reason("Stalled") == "AwaitingRestore";
    let [first, second] = [&saved[0], &saved[1]].map(|it| w.until(&w.create(it), "waiting", waits));
    w.until(&w.revise(&first, widget(2)), "still waiting", waits);
    w.create(&saved[2]);
    assert_eq!(shown(&w.ready(&first))["spec"], json!({"size": 2, "token": "precious"}));

    assert!(second.message("Stalled").ends_with(&format!("plumbline.dev/restore-complete={}", second.uid())));
    assert_eq!(w.find(&lost), None);
    w.ready(&w.annotate(&second, "plumbline.dev/restore-complete", second.uid()));
}

#[test]
fn a_collection_takes_back_members_that_have_lost_their_owner() {
    let w = Objects::shared();
    w.create(&w.map("seen", "1").with(json!({"metadata": {"labels": {"seen": "yes"}}})));
    let collection = w.ready(&w.create(&collection(&w)));
    let member = w.list(&w.here(object(NAMESPACED, "Object", ""))).remove(0);

    replace(&w, &member, json!({}));
    w.until(&member, "a member again", |it| it["metadata"]["ownerReferences"][0]["uid"] == collection.uid());
    assert_eq!(w.get(&member).uid(), member.uid());

    let surplus = w.wrapper(&w.map("maps-0123456", ""), json!({"managementPolicies": ["Observe"]}));
    w.gone(&w.create(&surplus.with(json!({"metadata": {"labels": member["metadata"]["labels"]}}))));
    w.ready(&collection);
}

#[test]
fn an_object_is_deleted_with_its_target_after_its_kubeconfig_secret_has_gone() {
    let w = Objects::shared();
    // Too long for the label of a ProviderConfigUsage.
    let name = "c".repeat(100);
    let config = w.ready(&w.config(&name, w.store("own", &std::fs::read_to_string(w.engine_kubeconfig()).unwrap())));
    let copies = || {
        let all = w.get_path("/api/v1/secrets?labelSelector=plumbline.dev/kubeconfig-copy").unwrap();
        let is_its_copy = |it: &&Value| it["metadata"]["annotations"].to_string().contains(&format!("{}/{name}", w.id));
        all["items"].as_array().unwrap().iter().filter(is_its_copy).count()
    };
    let user = w.ready(&w.wrap(&w.map("target", "1"), through(&name)));
    shows(&w, &config, "users", 1);
    assert_eq!(copies(), 1);

    w.remove(&w.here(secret("").named("own")));
    w.failing(&user, "own does not exist");
    w.delete(&config);
    w.remove(&user);
    w.gone(&config);
    assert_eq!((w.find(&w.map("target", "")), copies()), (None, 0));
}
