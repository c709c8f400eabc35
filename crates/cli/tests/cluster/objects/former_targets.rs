//! What an Object deletes and what it leaves, when its target is renamed or is another Object's too.

use std::process::Command;

use super::*;

const PRUNE: &str = "plumbline.dev/prune";

fn is_held(object: &Value) -> bool {
    object.holds("Stalled") && object.reason("Stalled") == "PruneHeld" && object.reason("UpToDate") == "PruneHeld"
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
        let scratch = Scratch::default();
        let mut plan = Command::new(PLUMB);
        plan.env("KUBECONFIG", w.kubeconfig()).args(["plan", "-o", "json", "-f"]);
        let output = plan.arg(scratch.write("object.yaml", edited.to_string())).output().unwrap();
        let planned: Value = serde_json::from_slice(&output.stdout).unwrap();
        let first = &planned["groups"][0];
        let resource = &first["members"][0]["resource"];
        assert!(first["action"] == action && resource["kind"] == target["kind"], "{planned:#}");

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
