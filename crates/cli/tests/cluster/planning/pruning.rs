//! Waits, moves and releases: `plan` says of a child what the controller then does.

use super::*;

fn publish_old(w: &World, logic: fn(&mut Call)) -> Value {
    let function = w.function(logic);
    w.define(&w.xrd("App"));
    w.publish(&w.composition("App", [step_saying(&function, "old")]));
    w.composition("App", [step_saying(&function, "new")])
}

#[test]
fn a_new_child_and_a_prune_wait_for_a_dependency_that_the_same_edit_changes() {
    let w = world();
    let edited = publish_old(&w, |call| {
        if call.input("word") == "old" {
            call.compose_and_await("a", widget(1));
            call.compose("c", config_map("c"));
        } else {
            call.compose_and_await("a", widget(2));
            call.compose("b", annotated(config_map("b"), "depends-on", "a"));
        }
    });
    let app = w.app(json!({}));
    w.report(&w.child("a", &widget(1)), true, Ok(()));
    w.ready(&app);
    let dropped = w.child("c", &config_map("c"));

    let groups = plan(&w, &[&edited], &[], 2);
    assert_eq!(titles(&groups), ["create b", "delete c", "update Composition", "update a"]);
    assert_eq!(groups["create b"]["notes"], json!(["only once these are ready: a"]));
    assert_eq!(groups["delete c"]["notes"], json!(["only once every other resource has been applied"]));

    w.publish(&edited);
    let changed = w.child("a", &widget(2));
    w.settle();
    assert_eq!(Vec::from_iter(w.children(&config_map("")).into_keys()), ["c"]);
    w.report(&changed, true, Ok(()));
    w.child("b", &config_map("b"));
    w.gone(&dropped);
}

#[test]
fn a_child_under_a_new_key_is_a_move() {
    let w = world();
    let edited = publish_old(&w, |call| {
        let word = call.input("word").as_str().unwrap().to_owned();
        let external = json!({"metadata": {"annotations": {"crossplane.io/external-name": "orders"}}});
        call.compose(&format!("{word}-named"), config_map("1").named("fixed"));
        call.compose(&format!("{word}-external"), widget(1).with(json!({"spec": {"forProvider": {}}})).with(external));
        let marked =
            if word == "old" { config_map("1") } else { annotated(config_map("2"), "moved-from", "old-marked") };
        call.compose(&format!("{word}-marked"), marked);
    });
    w.app(json!({}));
    let children = [("named", config_map("1")), ("external", widget(1)), ("marked", config_map("1"))]
        .map(|(key, like)| (key, w.child(&format!("old-{key}"), &like)));
    w.settle();

    let groups = plan(&w, &[&edited], &[], 2);
    assert_eq!(titles(&groups), ["move new-external", "move new-marked", "move new-named", "update Composition"]);
    assert_eq!(after(&groups["move new-marked"], "data.value"), "2");
    let (_, said) = with_certificates(&w, &[&edited], &[]);
    assert!(said.contains("~ move old-named -> new-named: ConfigMap") && said.contains("3 to move"), "{said}");

    w.publish(&edited);
    for (key, before) in children {
        let group = &groups[&format!("move new-{key}")];
        assert_eq!(group["movedFrom"], format!("old-{key}"));
        assert_eq!(group["members"][0]["resource"]["name"], before.name());
        let like = json!({"apiVersion": before["apiVersion"], "kind": before["kind"]});
        assert_eq!(w.child(&format!("new-{key}"), &like).uid(), before.uid());
    }
}

#[test]
fn a_child_that_new_defaults_orphan_is_released_even_if_it_waits_for_its_turn() {
    let w = world();
    let edited = publish_old(&w, |call| {
        call.compose("stays", config_map("stays"));
        if call.input("word") == "old" {
            call.compose("data", secret("data"));
            call.compose("user", annotated(config_map("user"), "depends-on", "data"));
        }
        if call.input("word") == "new" {
            call.compose("late", annotated(config_map("late"), "depends-on", "gate"));
            call.compose_and_await("gate", widget(1));
        }
    });
    let edited = annotated(edited, "prune-defaults", "Secret=orphan");
    w.ready(&w.app(json!({})));
    let data = w.children(&secret("")).remove("data").unwrap();

    let planned = Planned::of(&w, &[&edited], &[], 2);
    planned.says("release", &data, "only once");
    planned.comes_true(&w, &[config_map(""), secret("")], || {
        w.publish(&edited);
        w.report(&w.child("gate", &widget(1)), true, Ok(()));
    });
    w.until(&data, "released", |data| data["metadata"]["ownerReferences"][0].is_null());
}

#[test]
fn an_xrd_edit_that_would_be_held_says_so_with_the_controllers_token() {
    let w = world();
    w.platform(|_| {});
    w.ready(&w.app(json!({"size": 7})));
    let mut xrd = w.xrd("App");
    let spec = &mut xrd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    spec["properties"].as_object_mut().unwrap().remove("size");

    let planned = Planned::of(&w, &[&xrd], &[], 2);
    let token = crate::definitions_kept::asks_to_accept(&w, &w.apply(&xrd), "spec.size");
    planned.says("warn", &xrd, "it would be held");
    planned.says("warn", &xrd, &format!("accept-loss={token}"));
}

#[test]
fn approving_the_prune_of_a_held_composite_plans_its_parent() {
    let w = world();
    let function = w.function(|call| {
        let composite = call.composite().clone();
        if composite["kind"] == "Db" {
            call.compose("disk", config_map("disk"));
        } else if call.spec("text") == "with" {
            let db = json!({"apiVersion": composite["apiVersion"], "kind": "Db", "spec": {}}).named("db");
            call.compose("db", annotated(db, "prune", "hold"));
        }
    });
    for kind in ["Db", "App"] {
        w.define(&w.xrd(kind));
        w.publish(&w.composition(kind, [step(&function)]));
    }
    let app = w.ready(&w.app(json!({"text": "with"})));
    let disk = w.child("disk", &config_map("disk"));
    w.until(&w.edit(&app, json!({"text": "without"})), "holding", |app| app.reason("UpToDate") == "PruneHeld");
    w.settle();

    let db = w.composite("Db", "db", json!({}));
    let planned = Planned::of(&w, &[&annotated(db.clone(), "prune", "delete")], &[], 2);
    planned.says("delete", &disk, "");
    planned.comes_true(&w, &[db.clone(), config_map("")], || drop(w.annotate(&db, "plumbline.dev/prune", "delete")));
}

#[test]
fn a_pipeline_that_fails_on_a_made_up_status_gets_a_warning() {
    let w = world();
    w.platform(|call| {
        let volume = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        call.compose("volume", json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": volume}));
        if call.observed("volume").condition("Ready")["status"] == "True" {
            call.fatal("no volume has such a condition");
        }
    });
    let app = w.composite("App", "app", json!({}));
    Planned::of(&w, &[&app], &[], 2).says("warn", &app, "once the new resources have reported");
}
