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

#[test]
fn a_crd_takes_its_objects_even_if_its_object_orphans_dependents() {
    let w = Objects::shared();
    let definition = part_crd(&w.group, "Gadget");
    let orphaning = json!({"forProvider": {"deletionPropagationPolicy": "Orphan"}});
    let wrapper = w.wrapper(&definition, orphaning).named("definition");
    w.ready(&w.create(&wrapper));
    w.until(&definition, "Established", |crd| crd.condition("Established")["status"] == "True");
    let gadget = w.here(object(&format!("{}/v1", w.group), "Gadget", "gadget")).with(json!({"spec": {"size": 1}}));
    eventually("its kind is served", || w.try_create(&gadget).ok());
    w.settle();

    Planned::deleting(&w, &[&wrapper], 2).says("delete", &gadget, "its CRD is deleted");
    w.delete(&wrapper);
    w.gone(&definition);
    w.gone(&gadget);
}

#[test]
fn an_edit_of_a_wrapped_composite_says_that_its_prunes_are_not_planned() {
    let w = Objects::shared();
    w.platform(|call| call.compose(call.spec("text").as_str().unwrap(), config_map("1")));
    let app = |text: &str| w.composite("App", "app", json!({"text": text}));
    w.ready(&w.apply(&w.wrapper(&app("old"), json!({}))));
    w.ready(&app("old"));
    let old = w.child("old", &config_map("1"));
    w.settle();

    let edited = w.wrapper(&app("new"), json!({}));
    Planned::of(&w, &[&edited], &[], 2).says("warn", &edited, "plan the manifest itself");
    let planned = Planned::of(&w, &[&app("new")], &[], 2);
    planned.says("delete", &old, "");
    planned.comes_true(&w, &[config_map("")], || drop(w.apply(&edited)));
}

#[test]
fn a_target_that_is_annotated_and_renamed_in_one_apply_is_deleted() {
    let w = Objects::shared();
    let target = |name: &str| w.here(secret("1")).named(name);
    w.ready(&w.apply(&w.wrapper(&target("old"), json!({}))));
    w.settle();
    let renamed = w.wrapper(&target("new"), json!({})).named("old");
    Planned::of(&w, &[&renamed], &[], 2).says("hold", &target("old"), "it may hold data");

    let approval = json!({"metadata": {"annotations": {"plumbline.dev/prune": "delete"}}});
    let approved = w.here(object("v1", "Secret", "old")).with(approval);
    let planned = Planned::of(&w, &[&approved, &renamed], &["--field-manager", "person"], 2);
    planned.says("delete", &approved, "former target");
    planned.comes_true(&w, &[secret("")], || {
        w.annotate(&approved, "plumbline.dev/prune", "delete");
        w.apply(&renamed);
    });
}
