//! Creating, keeping, replacing and deleting a target.

use super::*;

#[test]
fn a_target_costs_five_writes_to_create_and_three_to_update() {
    let w = Objects::shared();
    let (target, before) = (w.map("target", "1"), w.settle());
    let cost = |since: usize| {
        w.settle();
        let writes = w.writes().into_iter().skip(since).map(|write| write.resource);
        let mut writes: Vec<_> = writes.filter(|resource| !resource.starts_with("providerconfigs")).collect();
        // A call that is slow shows in the status, which a loaded machine can bring about at any step.
        writes.sort();
        writes.dedup_by(|a, b| a == b && a == "objects/status");
        writes
    };
    let object = w.ready(&w.wrap(&target, json!({})));
    assert_eq!(cost(before), ["configmaps", "events", "objects", "objects/status", "providerconfigusages"]);
    assert_eq!(shown(&object).uid(), w.get(&target).uid());
    assert_eq!(object["metadata"]["annotations"]["crossplane.io/external-name"], "target");

    let before = w.writes().len();
    assert_eq!(shown(&w.ready(&w.revise(&object, config_map("2"))))["data"]["value"], "2");
    assert_eq!(cost(before), ["configmaps", "events", "objects/status"]);

    w.remove(&object);
    assert_eq!(w.find(&target), None);
    for reason in ["CreatedExternalResource", "UpdatedExternalResource", "DeletedExternalResource"] {
        w.event(&object, reason);
    }
    for metric in ["first_time_to_reconcile", "first_time_to_readiness", "drift", "deletion"] {
        assert!(
            w.engine().metric(&format!("crossplane_managed_resource_{metric}_seconds_count"), &[]) > 0.0,
            "{metric}"
        );
    }
}

#[test]
fn drift_is_repaired_even_in_string_data_and_other_writers_fields_stay() {
    let w = Objects::shared();
    let target = w.here(secret("mine").named("target"));
    w.ready(&w.wrap(&target, json!({})));

    w.patch(&target, json!({"stringData": {"value": "edited", "theirs": "kept"}}));
    assert!(w.has_value(&target, "bWluZQ==")["data"]["theirs"].is_string());
    w.delete(&target);
    w.has_value(&target, "bWluZQ==");
}

#[test]
fn the_intent_is_saved_before_a_create_and_a_lost_reply_makes_one_target() {
    let w = Objects::shared();
    let target = w.map("target", "1");
    let unsaved = w.proxy().inject(Requests::writes(&format!("/namespaces/{}/objects", w.id)), Effect::Fail(500));
    let object = w.failing(&w.wrap(&target, json!({})), "cannot save its intent");
    assert_eq!(w.find(&target), None);

    let path = format!("/namespaces/{}/configmaps", w.id);
    let lost = w.proxy().inject(Requests::writes(&path).next(1), Effect::LoseReply);
    drop(unsaved);
    lost.await_hits(1);
    assert_eq!(shown(&w.ready(&object)).uid(), w.get(&target).uid());
}

#[test]
fn a_target_with_a_new_name_or_kind_replaces_the_old_one() {
    let w = Objects::shared();
    let object = w.ready(&w.wrap(&w.map("first", "1"), json!({})));
    w.ready(&w.revise(&object, json!({"metadata": {"name": "second"}})));
    assert_eq!(w.find(&w.map("first", "")), None);

    w.failing(&w.revise(&object, json!({"kind": "Secret", "data": {"value": "not base64"}})), "cannot create");
    w.get(&w.map("second", ""));
    w.ready(&w.revise(&object, json!({"data": {"value": ""}})));
    assert_eq!(w.find(&w.map("second", "")), None);
}

#[test]
fn deleting_an_object_in_mid_replacement_deletes_what_it_made_and_nothing_else() {
    let w = Objects::shared();
    let (made, theirs) = (w.map("made", "1"), w.create(&w.map("theirs", "1")));
    let object = w.ready(&w.wrap(&made, json!({})));
    w.annotate(&object, PAUSED, "true");
    w.revise(&object, json!({"metadata": {"name": "theirs"}}));
    w.delete(&object);
    w.annotate(&object, PAUSED, "false");
    w.gone(&object);
    assert_eq!((w.find(&made), w.get(&theirs)), (None, theirs));
}

#[test]
fn a_target_that_refused_the_apply_survives_both_an_undo_and_a_deletion() {
    let w = Objects::shared();
    let theirs = w.create(&w.map("theirs", "2").with(json!({"immutable": true})));
    let object = w.ready(&w.wrap(&w.map("made", "1"), json!({})));
    let rename = |name| w.revise(&object, json!({"metadata": {"name": name}}));
    w.failing(&rename("theirs"), "immutable");
    w.ready(&rename("made"));
    w.event(&object, "LeftExternalResource");

    w.failing(&rename("theirs"), "immutable");
    w.remove(&object);
    assert_eq!((w.find(&w.map("made", "")), w.get(&theirs)), (None, theirs));
}

#[test]
fn a_target_that_is_only_a_name_is_deleted_though_no_field_of_it_is_owned() {
    let w = Objects::shared();
    let [first, second] = ["first", "second"].map(|name| w.here(object("v1", "ServiceAccount", name)));
    let object = w.ready(&w.wrap(&first, json!({})));
    w.remove(&w.ready(&w.revise(&object, second.clone())));
    assert_eq!((w.find(&first), w.find(&second)), (None, None));
}

#[test]
fn a_namesake_with_an_equal_manifest_gives_way_and_deletes_nothing() {
    let w = Objects::shared();
    let target = w.map("target", "1");
    let first = w.ready(&w.wrap_as(CLUSTER_WIDE, &target, json!({})));
    let second = w.create(&w.wrapper(&target, json!({})).named(first.name()));
    w.failing(&second, "another Object of this name");

    // Without Update it is no rival, and so comes to hold the target too.
    w.ready(&w.edit(&second, json!({"managementPolicies": ["Observe", "Create", "Delete"]})));
    w.remove(&second);
    assert_eq!(w.get(&target).uid(), shown(&first).uid());
    w.remove(&first);
    assert_eq!(w.find(&target), None);
}

#[test]
fn a_copy_of_an_object_leaves_the_originals_target_alone() {
    let w = Objects::shared();
    let original = w.ready(&w.wrap(&w.map("original", "1"), json!({})));
    let metadata = json!({"annotations": original["metadata"]["annotations"], "finalizers": [FINALIZER]});
    let copy = w.ready(&w.create(&w.wrapper(&w.map("copy", "1"), json!({})).with(json!({"metadata": metadata}))));
    w.remove(&copy);
    assert_eq!(w.get(&w.map("original", "")).uid(), shown(&original).uid());
}

#[test]
fn deletion_waits_for_the_target_and_follows_the_propagation_policy() {
    let w = Objects::shared();
    let spec = json!({"forProvider": {"deletionPropagationPolicy": "Orphan"}});
    let object = w.ready(&w.wrap(&w.map("owner", "1"), spec));
    let target = w.patch(&w.map("owner", ""), json!({"metadata": {"finalizers": ["example.org/held"]}}));
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": target.uid()});
    let owned = w.create(&w.map("owned", "1").with(json!({"metadata": {"ownerReferences": [owner]}})));

    w.delete(&object);
    w.until(&object, "waiting for its target", |it| it.reason("Ready") == "Deleting" && it.fails("Ready"));
    w.until(&owned, "orphaned", |owned| owned["metadata"]["ownerReferences"].is_null());
    w.patch(&target, json!({"metadata": {"finalizers": null}}));
    w.gone(&object);
}

#[test]
fn a_config_counts_its_users_and_outlives_them() {
    let w = Objects::shared();
    let config = w.here(object(NAMESPACED, "ProviderConfig", &w.id));
    let user = w.ready(&w.wrap(&w.map("target", "1"), json!({})));
    shows(&w, &config, "users", 1);

    w.delete(&config);
    w.until(&config, "held", |config| config.message("Ready").contains("still used by Object"));
    w.remove(&user);
    w.gone(&config);
}

#[test]
fn a_usage_that_no_owner_controls_is_deleted() {
    let w = Objects::shared();
    let user = w.ready(&w.wrap(&w.map("target", "1"), json!({})));
    let usage = w.get(&w.here(object(NAMESPACED, "ProviderConfigUsage", user.uid())));
    let mere_owner = usage["metadata"]["ownerReferences"][0].clone().with(json!({"controller": false}));

    for (name, owners) in [("restored", json!([])), ("uncontrolled", json!([mere_owner]))] {
        w.gone(&w.create(&w.here(object(NAMESPACED, "ProviderConfigUsage", name)).with(json!({
            "metadata": {"labels": usage["metadata"]["labels"], "ownerReferences": owners},
            "providerConfigRef": usage["providerConfigRef"],
            "resourceRef": usage["resourceRef"],
        }))));
    }
    assert_eq!(w.get(&usage).uid(), usage.uid());
}

#[test]
fn of_two_namesakes_with_one_target_the_newcomer_gives_way() {
    let w = Objects::shared();
    let target = w.map("target", "first");
    let first = w.ready(&w.wrap_as(CLUSTER_WIDE, &target, json!({})));
    let second = w.create(&w.wrapper(&w.map("target", "second"), json!({})).named(first.name()));

    w.failing(&second, "another Object of this name");
    w.remove(&second);
    assert_eq!(w.get(&target)["metadata"]["resourceVersion"], shown(&first)["metadata"]["resourceVersion"]);
}

#[test]
fn a_restart_writes_nothing_even_where_the_server_rewrites_values() {
    let w = Objects::private(&[]);
    let limits = json!({"spec": {"limits": [{"type": "Container", "max": {"cpu": "1000m"}}]}});
    w.ready(&w.wrap(&w.here(object("v1", "LimitRange", "limits")).with(limits), json!({})));
    let object = w.ready(&w.wrap(&w.here(secret("a").named("login")), json!({})));
    let gauge = |name| w.engine().metric(&format!("crossplane_managed_resource_{name}"), &[]);
    let before = w.settle();

    w.engine().restart_after(|| ());
    until("both are counted", || ["exists", "ready", "synced"].into_iter().all(|name| gauge(name) >= 2.0));
    assert_eq!(w.settle(), before);
    w.annotate(&object, "crossplane.io/reconcile-requested-at", "now");
    shows(&w, &object, "lastHandledReconcileAt", "now");
}
