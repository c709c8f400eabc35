//! What an Object deletes and what it leaves, when its target is renamed or is another Object's too.

use std::process::Command;

use super::*;
use crate::planning::Planned;

const PRUNE: &str = "plumbline.dev/prune";

fn is_held(object: &Value) -> bool {
    object.holds("Stalled") && object.reason("Stalled") == "PruneHeld" && object.reason("UpToDate") == "PruneHeld"
}

#[test]
fn a_held_target_is_deleted_though_the_decision_wipes_its_field_managers() {
    let w = Objects::shared();
    let old = w.here(widget(1).named("old"));
    let object = w.ready(&w.wrap(&old, json!({})));
    w.until(&w.revise(&object, json!({"metadata": {"name": "new"}})), "held", is_held);
    w.patch(&old, json!({"metadata": {"annotations": {PRUNE: "delete"}, "managedFields": [{}]}}));
    w.gone(&old);
}

#[test]
fn a_renamed_custom_resource_is_held_until_its_annotation_decides() {
    let w = Objects::shared();
    let part = |name| w.here(widget(1).named(name));
    let object = w.ready(&w.wrap(&part("first"), json!({})));
    let rename = |name| w.until(&w.revise(&object, json!({"metadata": {"name": name}})), "held", is_held);
    let is_settled = |object: &Value| object.holds("UpToDate") && object.condition("Stalled").is_null();

    let held = rename("second");
    let command = format!("kubectl annotate widgets.parts.example.org/first --namespace {} --overwrite", w.id);
    assert!(held.holds("Ready") && held.message("Stalled").contains(&command), "{}", held["status"]);
    w.annotate(&part("first"), PRUNE, "orphan");
    w.until(&object, "settled", is_settled);

    rename("third");
    w.annotate(&part("second"), PRUNE, "delete");
    w.gone(&part("second"));
    w.until(&object, "settled", is_settled);

    rename("fourth");
    w.annotate(&part("fourth"), PRUNE, "orphan");
    w.until(&object, "showing the annotation", |object| shown(object)["metadata"]["annotations"][PRUNE] == "orphan");
    w.remove(&object);
    let left: Vec<_> = w.list(&part("")).iter().map(|part| part.name().to_owned()).collect();
    assert_eq!(left, ["first", "fourth"], "a held target goes with its Object, and an orphan never does");
}

#[test]
fn plan_says_what_becomes_of_a_renamed_target() {
    let w = Objects::shared();
    for (target, action) in [(w.map("map", "1"), "delete"), (w.here(secret("1").named("login")), "hold")] {
        let object = w.wrapper(&target, json!({}));
        w.ready(&w.create(&object));
        let edited = object.with(json!({"spec": {"forProvider": {"manifest": {"metadata": {"name": "other"}}}}}));
        Planned::of(&w, &[&edited], &[], 2).says(action, &target, "former target");

        let edited = w.ready(&w.patch(&edited, edited.clone()));
        assert_eq!((is_held(&edited), w.find(&target).is_some()), (action == "hold", action == "hold"));
    }
}

#[test]
fn a_shared_target_goes_with_the_last_object_that_keeps_it() {
    let w = Objects::shared();
    let bare = w.here(object("v1", "ServiceAccount", "bare"));
    let full = w.map("full", "1").with(json!({"data": {"extra": "1"}}));
    let wrap = |target: &Value, role: &str, spec| {
        w.ready(&w.create(&w.wrapper(target, spec).named(&format!("{}-{role}", target.name()))))
    };
    for target in [&bare, &full] {
        let [first, second] = ["first", "second"].map(|role| wrap(target, role, json!({})));
        wrap(target, "observer", json!({"managementPolicies": ["Observe"]}));
        w.remove(&first);
        assert_eq!(w.get(target).uid(), shown(&first).uid());
        if *target == full {
            w.ready(&w.revise(&second, json!({"data": {"extra": null}})));
            assert_eq!(w.get(target)["data"], json!({"value": "1"}), "the Object that has gone owns no field");
        }
        w.remove(&second);
        assert_eq!(w.find(target), None);
    }
}

#[test]
fn a_target_whose_kind_is_unserved_is_not_forgotten() {
    let w = Objects::shared();
    let definition = part_crd(&w.group, "Disk");
    w.create(&definition);
    let disk = w.here(object(&format!("{}/v1", w.group), "Disk", "data")).with(json!({"spec": {"size": 1}}));
    let object = w.ready(&w.wrap(&disk, json!({})));

    let mut unserved = definition.clone();
    unserved["spec"]["versions"][0]["served"] = false.into();
    w.apply(&unserved);
    w.failing(&object, "");
    w.delete(&object);
    w.until(&object, "waiting for the kind", |object| object.reason("Ready") == "Deleting" && object.fails("Synced"));
    w.apply(&definition);
    w.gone(&object);
    assert_eq!(w.find(&disk), None);
}

#[test]
fn a_target_is_not_deleted_while_an_object_with_another_config_may_be_taking_it_over() {
    let w = Objects::shared();
    let [moved, unwanted] = ["moved", "unwanted"].map(|name| w.map(name, "1"));
    let [(old, new), (decided, _)] = [&moved, &unwanted].map(|target| {
        let old = w.ready(&w.wrap_as(CLUSTER_WIDE, target, json!({})));
        let new = w.failing(&w.wrap(target, through("late")), "does not exist");
        w.delete(&old);
        (w.until(&old, "held", |old| old.holds("Stalled") && old.reason("Stalled") == "PruneHeld"), new)
    });
    assert!(old.message("Stalled").contains(&format!("Object {}/moved", w.id)), "{}", old["status"]);

    w.annotate(&unwanted, PRUNE, "delete");
    w.gone(&decided);
    assert_eq!(w.find(&unwanted), None);

    w.config("late", w.store("late", &std::fs::read_to_string(w.engine_kubeconfig()).unwrap()));
    w.gone(&old);
    assert_eq!(shown(&w.ready(&new)).uid(), shown(&old).uid());
    assert_eq!(w.get(&moved).uid(), shown(&old).uid());
}

#[test]
fn an_orphan_is_left_though_the_watch_has_yet_to_show_its_annotation() {
    let w = Objects::private(&[]);
    let target = w.map("target", "1");
    let object = w.ready(&w.wrap(&target, json!({})));
    let _lag = w.proxy().inject(Requests::watches("/api/v1/configmaps"), Effect::Lag);
    w.annotate(&target, PRUNE, "orphan");
    w.remove(&object);
    assert_eq!(w.get(&target).uid(), shown(&object).uid());
}

#[test]
fn plan_shows_the_targets_that_go_with_pruned_objects() {
    let w = Objects::shared();
    let orphan = w.map("orphan", "1").with(json!({"metadata": {"annotations": {PRUNE: "orphan"}}}));
    let children = [
        w.wrapper(&w.map("deleted", "1"), json!({})),
        w.wrapper(&w.map("kept", "1"), json!({"managementPolicies": ["Observe", "Create", "Update"]})),
        w.wrapper(&orphan, json!({})),
    ];
    let composed = children.clone();
    w.platform(move |call| {
        if call.spec("text") == "all" {
            for child in &composed {
                call.compose_and_await(child.name(), child.clone());
            }
        }
    });
    w.ready(&w.app(json!({"text": "all"})));

    let (scratch, edited) = (Scratch::default(), w.composite("App", "app", json!({"text": "none"})));
    let mut plan = Command::new(PLUMB);
    plan.env("KUBECONFIG", w.kubeconfig()).args(["plan", "-o", "json", "-f"]);
    plan.arg(scratch.write("app.yaml", edited.to_string()));
    let output = plan.arg("--tls-client-certs-dir").arg(w.function_credentials().folder()).output().unwrap();
    let planned: Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut on_targets = Vec::new();
    for group in planned["groups"].as_array().unwrap() {
        let resource = &group["members"][0]["resource"];
        if resource["kind"] == "ConfigMap" {
            on_targets.push((group["action"].as_str().unwrap(), resource["name"].as_str().unwrap()));
        }
    }
    assert_eq!(on_targets, [("delete", "deleted"), ("release", "orphan")], "{planned:#}");

    w.edit(&edited, json!({"text": "none"}));
    children.iter().for_each(|child| w.gone(child));
    let exists = ["deleted", "kept", "orphan"].map(|name| w.find(&w.map(name, "")).is_some());
    assert_eq!(exists, [false, true, true]);
}
