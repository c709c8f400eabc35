//! What a composite does to its children.

use sha2::{Digest, Sha256};

use crate::prelude::*;

fn sha256(text: &str) -> String {
    Sha256::digest(text).iter().map(|byte| format!("{byte:02x}")).collect()
}

fn references(app: &Value) -> Vec<&str> {
    app["spec"]["crossplane"]["resourceRefs"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["name"].as_str().unwrap())
        .collect()
}

#[test]
fn children_are_named_labelled_and_owned_as_crossplane_does_it() {
    let w = world();
    w.platform(one_config_map);
    let app = w.ready(&w.app(json!({"text": "a"})));
    let child = w.child("map", &config_map("a"));
    let metadata = &child["metadata"];

    assert_eq!(child.name(), format!("app-{}", &sha256(&format!("{}map", app.uid()))[..12]));
    assert_eq!(metadata["labels"]["crossplane.io/composite"], "app");
    assert_eq!(metadata["ownerReferences"][0]["uid"], app.uid());
    assert_eq!(metadata["ownerReferences"][0]["controller"], true);
    let manager = format!("apiextensions.crossplane.io/composed/{}", sha256(&format!("appApp.{}", w.group)));
    assert_eq!(metadata["managedFields"][0]["manager"], manager);
    assert_eq!(app["metadata"]["finalizers"], json!(["composite.apiextensions.crossplane.io"]));
    assert_eq!(references(&app), [child.name()]);
}

#[test]
fn drift_is_repaired_and_what_others_added_stays() {
    let w = world();
    w.platform(|call| call.compose("part", widget(2)));
    w.ready(&w.app(json!({})));
    let part = w.edit(&w.child("part", &widget(2)), json!({"size": 9, "colour": "red"}));
    assert_eq!(w.child("part", &widget(2))["spec"]["colour"], "red");

    w.delete(&part);
    w.until(&part, "made anew", |new| new.uid() != part.uid());
}

#[test]
fn a_field_that_is_no_longer_desired_goes() {
    let w = world();
    w.platform(|call| call.compose("part", widget(1).with(json!({"spec": call.spec("extra")}))));
    let app = w.app(json!({"extra": {"colour": "red"}}));
    let part = w.child("part", &widget(1).with(json!({"spec": {"colour": "red"}})));
    w.edit(&app, json!({"extra": {"colour": null}}));
    w.until(&part, "colourless", |part| part["spec"] == json!({"size": 1}));
}

#[test]
fn a_pruned_child_stays_referenced_until_it_is_gone() {
    let w = world();
    w.platform(|call| call.compose(call.spec("text").as_str().unwrap(), config_map("a")));
    let app = w.ready(&w.app(json!({"text": "old"})));
    let old = w.patch(&w.child("old", &config_map("a")), json!({"metadata": {"finalizers": ["example.org/hold"]}}));

    w.edit(&app, json!({"text": "new"}));
    let new = w.child("new", &config_map("a"));
    w.until(&old, "being deleted", Object::is_deleting);
    consistently("both are referenced", || references(&w.get(&app)).len() == 2);
    w.patch(&old, json!({"metadata": {"finalizers": null}}));
    w.until(&app, "down to one reference", |app| references(app) == [new.name()]);
    w.ready(&app);
}

#[test]
fn a_child_keeps_its_identity_when_only_its_key_changes() {
    let w = world();
    w.platform(|call| call.compose(call.spec("text").as_str().unwrap(), config_map("a").named("fixed")));
    let app = w.ready(&w.app(json!({"text": "old"})));
    let before = w.child("old", &config_map("a"));

    w.ready(&w.edit(&app, json!({"text": "new"})));
    let after = w.child("new", &config_map("a"));
    assert!(after.uid() == before.uid() && !after.is_deleting());
}

#[test]
fn a_child_that_something_else_controls_is_reported_and_neither_taken_nor_deleted() {
    let w = world();
    w.platform(|call| {
        if call.spec("size") == 1 {
            call.compose("map", config_map("ours").named("contested"));
        }
    });
    let owner = w.create(&w.here(secret("").named("owner")));
    let owner = json!({"apiVersion": "v1", "kind": "Secret", "name": "owner", "uid": owner.uid(), "controller": true});
    let theirs = config_map("theirs").named("contested").with(json!({"metadata": {"ownerReferences": [owner]}}));
    let theirs = w.create(&w.here(theirs));

    let app = w.failing(&w.app(json!({"size": 1})), "contested");
    assert!(!app.holds("Ready"));
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "contested"});
    w.ready(&w.edit(&app, json!({"size": 0, "crossplane": {"resourceRefs": [reference]}})));
    assert_eq!(w.get(&theirs), theirs);
}

#[test]
fn a_namespaced_composite_stays_in_its_namespace() {
    let w = world();
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", &w.id);
    let desired_role = role.clone();
    w.platform(move |call| {
        call.compose("map", config_map("a").with(json!({"metadata": {"namespace": "default"}})));
        if call.spec("size") == 2 {
            call.compose("role", desired_role.clone());
        }
    });
    let app = w.ready(&w.app(json!({"size": 1})));
    w.child("map", &config_map("a"));

    w.failing(&w.edit(&app, json!({"size": 2})), "role");
    assert_eq!(w.find(&role), None);
}

#[test]
fn a_legacy_composite_reads_its_childrens_secrets_and_publishes_the_keys_that_its_definition_allows() {
    let w = world();
    let target = |name: &str| json!({"writeConnectionSecretToRef": {"namespace": w.id, "name": name}});
    let part = w.here(widget(1).with(json!({"spec": target("from-child")})));
    let function = w.function(move |call| {
        call.compose("part", part.clone());
        let details = call.request.observed.resources.get("part").map(|part| part.connection_details.clone());
        call.response.desired.composite.connection_details = details.unwrap_or_default();
        call.response.desired.composite.connection_details.insert("internal".into(), b"x".into());
    });
    let legacy = json!({"apiVersion": "apiextensions.crossplane.io/v1", "spec": {"connectionSecretKeys": ["value"]}});
    w.define(&w.xrd("App").with(legacy));
    w.publish(&w.composition("App", [step(&function)]));
    let app = w.ready(&w.app(target("published")));

    let source = w.create(&w.here(secret("first").named("from-child")));
    let published = w.until(&w.here(secret("").named("published")), "filled", |it| it["data"] == source["data"]);
    assert_eq!(published["type"], "connection.crossplane.io/v1alpha1");
    assert_eq!(published["metadata"]["ownerReferences"][0]["uid"], app.uid());
    let rotated = w.patch(&source, secret("second"));
    w.until(&published, "rotated", |published| published["data"] == rotated["data"]);
}

#[test]
fn a_pause_stops_everything_even_deletion_and_an_edit_meanwhile_shows_as_pending() {
    let w = world();
    let function = w.platform(one_config_map);
    let app = w.ready(&w.app(json!({"text": "a"})));
    let is_paused = |app: &Value| app.fails("Synced") && app.reason("Synced") == "ReconcilePaused";
    assert!(w.until(&w.annotate(&app, PAUSED, "true"), "paused", is_paused).holds("Ready"));

    let calls = function.calls();
    let pending = w.until(&w.edit(&app, json!({"text": "b"})), "still paused", is_paused);
    assert!(!pending.holds("Ready") && pending["status"]["observedGeneration"] == app.generation());
    w.settle();
    assert_eq!(function.calls(), calls);
    assert_eq!(w.events(&app).iter().filter(|event| event["reason"] == "ReconciliationPaused").count(), 1);
    w.ready(&w.annotate(&app, PAUSED, "false"));
    w.child("map", &config_map("b"));

    w.delete(&w.annotate(&app, PAUSED, "true"));
    consistently("the paused composite stays", || w.find(&app).is_some());
    w.annotate(&app, PAUSED, "false");
    w.gone(&app);
}

#[test]
fn a_composite_is_deleted_without_its_function_and_its_children_follow() {
    let w = world();
    let function = w.platform(one_config_map);
    let app = w.ready(&w.app(json!({"text": "a"})));
    let child = w.child("map", &config_map("a"));

    function.stop();
    w.delete(&app);
    w.gone(&app);
    w.gone(&child);
}

#[test]
fn nested_composites_name_the_deepest_cause_and_catch_up_from_the_bottom() {
    let w = world();
    let inner = json!({"apiVersion": format!("{}/v1", w.group), "kind": "Database", "metadata": {"name": "orders"}});
    w.define(&w.xrd("Database"));
    w.publish(&w.composition("Database", [step(&w.function(one_widget))]));
    w.platform(move |call| {
        call.compose_and_await("db", inner.clone().with(json!({"spec": {"size": call.spec("size")}})));
    });
    let (app, part) = ready_app(&w);
    assert_eq!(part["metadata"]["labels"]["crossplane.io/composite"], "app", "the root's name is inherited");

    w.edit(&app, json!({"size": 2}));
    w.report(&w.child("part", &widget(2)), true, Err("the disk cannot grow"));
    let stuck = w.until(&app, "naming the cause", |app| app.message("UpToDate").contains("the disk cannot grow"));
    let path = ["orders", part.name()].map(|name| stuck.message("UpToDate").find(name));
    assert!(path[0].is_some() && path[0] < path[1], "{}", stuck.message("UpToDate"));
    assert!(!stuck.holds("Ready"));

    finish_widget(&w, 2);
    w.until(&app, "caught up", |app| app.holds("Ready") && app.holds("UpToDate"));
}
