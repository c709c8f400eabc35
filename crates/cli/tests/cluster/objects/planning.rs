//! `plumb plan` lists the targets that go, and all that goes with them.

use super::*;
use crate::planning::Planned;

#[test]
fn an_object_takes_its_target_even_if_that_is_an_object_around_a_composite() {
    let w = Objects::shared();
    w.platform(one_config_map);
    let app = w.composite("App", "app", json!({"text": "a"}));
    let inner = w.wrapper(&app, json!({})).named("inner");
    let outer = w.wrapper(&inner, json!({})).named("outer");
    let orphaning = w.wrapper(&w.map("kept", "1"), json!({"managementPolicies": ["Observe", "Create", "Update"]}));
    w.ready(&w.create(&orphaning));
    w.ready(&w.create(&outer));
    w.ready(&app);
    w.ready(&inner);
    w.settle();

    Planned::deleting(&w, &[&w.map("kept", "1")], 2).says("delete", &w.map("kept", "1"), "may make it again");
    let planned = Planned::deleting(&w, &[&outer, &orphaning], 2);
    planned.says("delete", &orphaning, "its target stays");
    planned.says("delete", &app, "the target of an Object that is deleted");
    planned.says("delete", &w.child("map", &config_map("a")), "");
    planned.comes_true(&w, &[outer.clone(), app, config_map("")], || {
        w.delete(&outer);
        w.delete(&orphaning);
    });
}

#[test]
fn a_pipeline_that_renames_one_target_and_drops_an_object_deletes_both_targets() {
    let w = Objects::shared();
    w.platform(|call| {
        let namespace = call.composite()["metadata"]["namespace"].as_str().unwrap().to_owned();
        let around = |name: &str| {
            let target = config_map("1").with(json!({"metadata": {"name": name, "namespace": namespace}}));
            let spec = json!({"forProvider": {"manifest": target}}).with(through(&namespace));
            json!({"apiVersion": NAMESPACED, "kind": "Object", "spec": spec})
        };
        let text = call.spec("text");
        call.compose("renamed", around(text.as_str().unwrap()));
        if text == "old" {
            call.compose("dropped", around("dropped"));
        }
    });
    let app = |text: &str| w.composite("App", "app", json!({"text": text}));
    w.ready(&w.apply(&app("old")));
    let objects = object(NAMESPACED, "Object", "");
    for object in w.children(&objects).values() {
        w.ready(object);
    }
    w.settle();

    let planned = Planned::of(&w, &[&app("new")], &[], 2);
    planned.says("delete", &w.map("old", ""), "former target");
    planned.says("delete", &w.map("dropped", ""), "an Object that is deleted");
    planned.comes_true(&w, &[objects, config_map("")], || drop(w.apply(&app("new"))));
}

#[test]
fn an_edit_of_both_the_name_and_the_config_shows_the_old_target_with_a_caveat() {
    let w = Objects::shared();
    w.config("twin", w.store("twin", &std::fs::read_to_string(w.engine_kubeconfig()).unwrap()));
    let old = w.map("old", "1");
    w.ready(&w.apply(&w.wrapper(&old, json!({}))));
    let edited = w.wrapper(&w.map("new", "1"), through("twin")).named("old");

    let planned = Planned::of(&w, &[&edited], &[], 2);
    planned.says("delete", &old, "only if the Object's new config leads to the same cluster");
    planned.comes_true(&w, &[config_map("")], || drop(w.apply(&edited)));
}
