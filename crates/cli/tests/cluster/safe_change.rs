//! `depends-on`, `prune` and `ready-when`: order going up and coming down, and no deletion by accident.

use crate::prelude::*;

const PRUNE: &str = "plumbline.dev/prune";

fn marked(child: Value, name: &str, value: impl Into<Value>) -> Value {
    child.with(json!({"metadata": {"annotations": {format!("plumbline.dev/{name}"): value.into()}}}))
}

/// A network, a server on it, and a disk that outlives both.
fn stack(call: &mut Call) {
    call.compose("network", config_map("network"));
    call.compose("server", marked(config_map("server"), "depends-on", "network"));
    call.compose("disk", marked(config_map("disk"), "prune", "orphan"));
}

/// A Ready [`stack`], then its network, server and disk.
fn ready_stack(w: &World) -> [Value; 4] {
    let app = w.ready(&w.app(json!({})));
    let [network, server, disk] = ["network", "server", "disk"].map(|key| w.child(key, &config_map(key)));
    [app, network, server, disk]
}

fn set_finalizers(w: &World, object: &Value, finalizers: Value) {
    w.patch(object, json!({"metadata": {"finalizers": finalizers}}));
}

#[test]
fn a_child_waits_for_its_dependency_only_to_be_created() {
    let w = world();
    w.platform(|call| {
        call.compose_and_await("network", widget(1));
        call.compose("server", marked(config_map(call.spec("text")), "depends-on", "network"));
    });
    let app = w.app(json!({"text": "a"}));
    let network = w.report(&w.child("network", &widget(1)), false, Err("no addresses left"));
    let waiting = w.until(&app, "blaming the network", |app| app.message("UpToDate").ends_with("no addresses left"));
    assert!(waiting.message("UpToDate").starts_with("server (ConfigMap "));
    assert!(w.children(&config_map("")).is_empty());

    w.report(&network, true, Ok(()));
    w.ready(&app);
    assert_eq!(w.writes().iter().filter(|write| write.resource == "apps").count(), 1, "references are saved once");

    // Deleted by hand, it comes back unready, and the server is still kept up to date.
    let server = w.child("server", &config_map("a"));
    w.delete(&network);
    until("the network is replaced", || w.find(&network).is_some_and(|new| new.uid() != network.uid()));
    w.edit(&app, json!({"text": "b"}));
    assert_eq!(w.child("server", &config_map("b")).uid(), server.uid());
}

#[test]
fn teardown_runs_in_reverse_without_functions_however_the_composite_is_deleted() {
    for cascade in ["Background", "Foreground"] {
        let w = world();
        let function = w.platform(stack);
        let [app, network, server, disk] = ready_stack(&w);
        set_finalizers(&w, &server, json!(["example.org/slow"]));
        function.stop();

        w.delete_with(&app, cascade);
        let blocked = w.until(&app, "naming what blocks it", |app| app.message("Ready").contains("example.org/slow"));
        assert!(blocked.message("Ready").ends_with("Waiting for their turn: network"), "{cascade}");
        if cascade == "Foreground" {
            w.until(&network, "marked by Kubernetes", Value::is_deleting);
        }
        let expected = Some(cascade == "Foreground");
        consistently("the network waits", || w.find(&network).map(|it| it.is_deleting()) == expected);

        set_finalizers(&w, &server, Value::Null);
        w.gone(&app);
        assert_eq!(w.find(&network), None, "{cascade}");
        hears(&w, &app, network.name());
        let disk = w.get(&disk);
        assert!(!disk.is_deleting() && disk["metadata"]["ownerReferences"].is_null(), "{cascade}");
        assert_eq!(disk["metadata"]["annotations"], json!({PRUNE: "orphan"}));
    }
}

#[test]
fn a_nested_composite_or_claim_that_is_depended_on_keeps_all_beneath_it_until_its_turn() {
    let w = world();
    let namespace = w.id.clone();
    let names = json!({"claimNames": {"kind": "Zone", "plural": "zones"}});
    w.define(&w.xrd("XZone").with(json!({"apiVersion": "apiextensions.crossplane.io/v1", "spec": names})));
    let zone = move |call: &mut Call| {
        call.compose("record", config_map("record").with(json!({"metadata": {"namespace": namespace}})));
    };
    w.publish(&w.composition("XZone", [step(&w.function(zone))]));
    w.define(&w.xrd("Network"));
    w.publish(&w.composition("Network", [step(&w.function(|call| call.compose("subnet", config_map("subnet"))))]));
    let network = w.composite("Network", "network", json!({}));
    let zone = w.composite("Zone", "zone", json!({"compositeDeletePolicy": "Foreground"}));
    let nested = [network.clone(), zone.clone()];
    w.platform(move |call| {
        call.compose_and_await("network", network.clone());
        call.compose_and_await("zone", zone.clone());
        call.compose("server", marked(config_map("server"), "depends-on", "network, zone"));
    });

    for cascade in ["Background", "Foreground"] {
        let app = w.ready(&w.app(json!({})));
        let [server, subnet, record] = ["server", "subnet", "record"].map(|key| w.child(key, &config_map(key)));
        set_finalizers(&w, &server, json!(["example.org/slow"]));
        w.delete_with(&app, cascade);
        w.until(&server, "deleted", Value::is_deleting);
        if cascade == "Foreground" {
            w.until(&subnet, "marked by Kubernetes", Value::is_deleting);
            for early in &nested {
                w.until(early, "awaiting its turn", |it| it.message("Ready").contains("plumbline.dev/depended-on"));
            }
        }
        consistently("both wait", || w.find(&subnet).is_some() && !w.get(&record).is_deleting());

        set_finalizers(&w, &server, Value::Null);
        w.gone(&app);
        assert_eq!([w.find(&subnet), w.find(&record)], [None, None], "{cascade}");
    }
}

#[test]
fn cascade_orphan_deletes_no_child_and_leaves_no_finalizer() {
    let w = world();
    w.platform(stack);
    let [app, children @ ..] = ready_stack(&w);
    w.delete_with(&app, "Orphan");
    w.gone(&app);
    for child in children.map(|child| w.get(&child)) {
        assert!(!child.is_deleting() && child["metadata"]["finalizers"].is_null(), "{child}");
    }
}

#[test]
fn a_refused_deletion_is_named_and_holds_up_what_comes_after_it() {
    let w = world();
    w.platform(stack);
    let [app, network, server, _] = ready_stack(&w);
    // The webhook of Usages refuses with this code, which must not be taken for "already gone".
    let fault = w.proxy().inject(Requests::writes(&w.path(&server)), Effect::Fail(409));
    w.delete(&app);
    let refused = w.failing(&app, &format!("cannot delete ConfigMap {}/{}", w.id, server.name()));
    assert_eq!(refused.reason("Ready"), "Deleting");
    assert!(!w.get(&network).is_deleting());
    drop(fault);
    w.gone(&app);
}

#[test]
fn what_the_pipeline_drops_is_held_released_or_deleted_as_it_says_or_by_default() {
    let w = world();
    let function = w.function(|call| {
        if call.spec("size") == 1 {
            call.compose("held", config_map("held"));
            call.compose("plain", marked(config_map("plain"), "prune", "delete"));
            call.compose("kept", secret("kept"));
        }
    });
    w.define(&marked(w.xrd("App"), "prune-defaults", "*=hold"));
    w.publish(&marked(w.composition("App", [step(&function)]), "prune-defaults", "Secret=orphan"));
    let app = w.ready(&w.app(json!({"size": 1})));
    let [held, plain] = ["held", "plain"].map(|key| w.child(key, &config_map(key)));
    let kept = w.children(&secret("")).remove("kept").unwrap();

    let drop_all = || {
        let is_held = |app: &Value| app.holds("Stalled") && app.reason("UpToDate") == "PruneHeld";
        w.until(&w.edit(&app, json!({"size": 0})), "held", is_held)
    };
    assert!(drop_all().message("UpToDate").starts_with("held (ConfigMap "));
    w.gone(&plain);
    hears(&w, &app, &format!("{}, because the pipeline no longer returns it as \"plain\"", plain.name()));
    hears(&w, &app, &format!("Released Secret {}/{}", w.id, kept.name()));
    assert!(w.get(&kept)["metadata"]["labels"].is_null());

    assert!(w.ready(&w.edit(&app, json!({"size": 1}))).condition("Stalled").is_null());
    assert_eq!(w.get(&held), held);
    assert_eq!(w.children(&secret(""))["kept"].uid(), kept.uid(), "it is taken back");

    drop_all();
    w.annotate(&held, PRUNE, "delete");
    w.gone(&held);
    w.until(&app, "current", |app| app.holds("Ready") && app.holds("UpToDate"));
}

#[test]
fn children_that_are_dropped_together_go_in_order_and_a_held_one_keeps_what_it_needs() {
    let w = world();
    w.platform(|call| {
        if call.spec("size") == 1 {
            call.compose("network", config_map("network"));
            call.compose("server", marked(marked(config_map("server"), "depends-on", "network"), "prune", "hold"));
        }
    });
    let app = w.ready(&w.app(json!({"size": 1})));
    let [network, server] = ["network", "server"].map(|key| w.child(key, &config_map(key)));
    set_finalizers(&w, &server, json!(["example.org/slow"]));
    w.until(&w.edit(&app, json!({"size": 0})), "held", |app| app.holds("Stalled"));
    w.annotate(&server, PRUNE, "delete");
    w.until(&app, "waiting for the server", |app| app.message("UpToDate").contains("example.org/slow"));
    assert!(!w.get(&network).is_deleting());

    set_finalizers(&w, &server, Value::Null);
    w.gone(&network);
    let app = w.until(&app, "current", |app| app.holds("Ready") && app.holds("UpToDate"));
    assert_eq!(app["metadata"]["finalizers"], json!(["composite.apiextensions.crossplane.io"]));
}

#[test]
fn without_an_order_kubernetes_collects_even_a_held_child_but_never_an_orphan() {
    let w = world();
    w.platform(|call| {
        call.compose("disk", config_map("disk").named("disk"));
        if call.spec("size") == 1 {
            call.compose("held", marked(config_map("held"), "prune", "hold"));
        }
    });
    for cascade in ["Background", "Foreground"] {
        let app = w.ready(&w.app(json!({"size": 1})));
        let [disk, held] = ["disk", "held"].map(|key| w.child(key, &config_map(key)));
        w.until(&w.annotate(&disk, PRUNE, "orphan"), "unowned", |disk| disk["metadata"]["ownerReferences"].is_null());
        w.until(&w.edit(&app, json!({"size": 0})), "held", |app| app.holds("Stalled"));
        set_finalizers(&w, &held, json!(["example.org/slow"]));

        w.delete_with(&app, cascade);
        w.until(&held, "collected", Value::is_deleting);
        hears(&w, &app, "Kubernetes deletes the composed resources");
        assert_eq!(w.find(&app).is_some(), cascade == "Foreground", "only Kubernetes keeps it waiting");
        set_finalizers(&w, &held, Value::Null);
        w.gone(&app);
        let disk = w.get(&disk);
        assert!(!disk.is_deleting() && disk["metadata"]["labels"].is_null(), "{cascade}: {disk}");
    }
}

#[test]
fn hold_does_not_outlast_the_composite_but_a_last_minute_orphan_does() {
    let w = world();
    let function = w.platform(|call| {
        call.compose("held", marked(config_map("held"), "prune", "hold"));
        call.compose("saved", config_map("saved"));
    });
    let app = w.ready(&w.app(json!({})));
    let [held, saved] = ["held", "saved"].map(|key| w.child(key, &config_map(key)));
    function.stop();
    w.annotate(&saved, PRUNE, "orphan");
    w.until(&app, "woken by the annotation", |app| app.fails("Synced"));

    w.delete(&app);
    w.gone(&held);
    assert!(w.get(&saved)["metadata"]["ownerReferences"].is_null());
}

#[test]
fn neither_a_lagging_watch_nor_an_unreadable_sibling_costs_an_orphan_its_life() {
    let (w, keys) = (World::private(PLUMB, &[]), ["saved", "flaky", "forbidden"]);
    let function = w.platform(move |call| keys.into_iter().for_each(|key| call.compose(key, secret(key))));
    let app = w.ready(&w.app(json!({})));
    let [saved, flaky, forbidden] = keys.map(|key| w.children(&secret("")).remove(key).unwrap());
    function.stop();
    let _lag = w.proxy().inject(Requests::watches("/secrets"), Effect::Lag);
    let _lasting = w.proxy().inject(Requests::reads(&w.path(&forbidden)), Effect::Fail(403));
    let passing = w.proxy().inject(Requests::reads(&w.path(&flaky)), Effect::Fail(500));
    w.annotate(&saved, PRUNE, "orphan");
    w.delete(&app);
    w.failing(&app, &format!("cannot read Secret {}/{}", w.id, flaky.name()));

    drop(passing);
    w.gone(&flaky);
    w.gone(&forbidden);
    assert!(w.get(&saved)["metadata"]["ownerReferences"].is_null());
}

#[test]
fn mistakes_are_named_and_a_query_replaces_the_functions_verdict() {
    let w = world();
    w.platform(|call| {
        call.compose("map", config_map("a"));
        call.compose("part", widget(1).with(json!({"metadata": {"annotations": call.spec("extra")}})));
    });
    let annotations = |name: &str, value: &str| json!({"extra": {format!("plumbline.dev/{name}"): value}});
    let app = w.failing(&w.app(annotations("depends-on", "part")), "cycle: part -> part");
    w.failing(&w.edit(&app, annotations("depends-on", "mop")), "\"mop\"");
    assert!(w.children(&config_map("")).is_empty() && w.children(&widget(1)).is_empty());

    w.edit(&app, annotations("ready-when", "object.status.phase =="));
    w.failing(&w.edit(&app, annotations("depends-on", "map")), "ready-when: line 1");
    w.edit(&app, annotations("ready-when", "object.status.phase == 'Up'"));
    let part = w.set_status(&w.child("part", &widget(1)), json!({"phase": "Down"}));
    w.until(&app, "quoting the query", |app| app.fails("Ready") && app.message("UpToDate").ends_with("== 'Up'"));
    w.set_status(&part, json!({"phase": "Up"}));

    let app = w.ready(&w.edit(&app, annotations("prune", "keep")));
    assert!(app.fails("ValidAnnotations") && app.message("ValidAnnotations").contains("\"keep\""));
}
