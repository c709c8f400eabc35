//! `plumb plan --delete`: it deletes nothing, and deleting takes just what it listed.

use super::*;

/// A `Store` is a claim with a connection Secret. Its composite has two ConfigMaps, one an orphan, and a nested `Db`.
fn offer_stores(w: &World) -> Value {
    let function = w.function(|call| {
        let composite = call.composite().clone();
        if composite["kind"] == "Db" {
            call.compose("disk", widget(1).with(json!({"spec": {"forProvider": {}}})));
            let kept = json!({"spec": {"forProvider": {}, "deletionPolicy": "Orphan"}});
            return call.compose("backup", annotated(widget(2).with(kept), "depends-on", "disk"));
        }
        let there = json!({"metadata": {"namespace": call.spec("claimRef")["namespace"]}});
        call.compose(
            "db",
            json!({"apiVersion": composite["apiVersion"], "kind": "Db", "spec": {}}).with(there.clone()),
        );
        call.compose("held", annotated(config_map("held"), "prune", "hold").with(there.clone()));
        call.compose("freed", annotated(config_map("freed"), "prune", "orphan").with(there));
        call.response.desired.composite.connection_details.insert("password".into(), b"swordfish".into());
    });
    let offer = json!({"claimNames": {"kind": "Store", "plural": "stores"}});
    let xrd = w.xrd("XStore").with(json!({"apiVersion": "apiextensions.crossplane.io/v1", "spec": offer}));
    w.until(&w.define(&xrd), "Offered", |xrd| xrd.holds("Offered"));
    w.define(&w.xrd("Db"));
    w.publish(&w.composition("Db", [step(&function)]));
    let secrets = json!({"spec": {"writeConnectionSecretsToNamespace": w.id}});
    w.publish(&w.composition("XStore", [step(&function)]).with(secrets));
    xrd
}

fn ready_store(w: &World) -> Value {
    let store = w.composite("Store", "store", json!({"writeConnectionSecretToRef": {"name": "login"}}));
    w.create(&store);
    w.report(&w.child("disk", &widget(1)), true, Ok(()));
    w.report(&w.child("backup", &widget(2)), true, Ok(()));
    w.ready(&store);
    w.settle();
    store
}

fn kinds(w: &World, composites: &[&str]) -> Vec<Value> {
    let mut kinds = vec![widget(0), config_map(""), secret("")];
    kinds.extend(composites.iter().map(|kind| w.composite(kind, "", json!({}))));
    kinds
}

fn kinds_of(ids: &BTreeSet<Id>) -> String {
    Vec::from_iter(ids.iter().map(|(kind, _)| kind.as_str())).join(" ")
}

fn protect(w: &World, name: &str, of: &Value) -> Value {
    let of = json!({"apiVersion": of["apiVersion"], "kind": of["kind"], "resourceRef": {"name": of.name()}});
    let usage = w.here(object("protection.crossplane.io/v1beta1", "Usage", name));
    w.ready(&w.create(&usage.with(json!({"spec": {"of": of, "reason": "audit", "replayDeletion": true}}))))
}

#[test]
fn a_claim_takes_its_composite_their_secrets_and_all_beneath_but_for_orphans() {
    let w = world();
    offer_stores(&w);
    let store = ready_store(&w);
    let before = w.get(&store);

    let planned = Planned::deleting(&w, &[&store], 2);
    assert_eq!(kinds_of(&planned.ids("delete")), "ConfigMap Db Secret Secret Store Widget Widget XStore");
    planned.says("release", &w.child("freed", &config_map("freed")), "");
    planned.says("delete", &w.child("disk", &widget(1)), "its external resource is deleted too");
    planned.says("delete", &w.child("backup", &widget(2)), "its external resource stays");
    assert_eq!(w.get(&store), before);
    planned.comes_true(&w, &kinds(&w, &["Db", "Store", "XStore"]), || w.delete(&store));

    Planned::deleting(&w, &[&store], 0).says("skip", &store, "it does not exist");
    let (code, said) = run(&w, &[&store.with(json!({"kind": "Stores"}))], &["--delete"]);
    assert!(code == 1 && said.contains("did you mean Store?"), "{said}");
}

#[test]
fn an_xrd_takes_its_claims_composites_and_crds() {
    let w = world();
    let xrd = offer_stores(&w);
    let store = ready_store(&w);

    let planned = Planned::deleting(&w, &[&xrd], 2);
    let expected = "CompositeResourceDefinition ConfigMap CustomResourceDefinition CustomResourceDefinition \
                    Db Secret Secret Store Widget Widget XStore";
    assert_eq!(kinds_of(&planned.ids("delete")), expected);
    assert!(!w.get(&xrd).is_deleting());
    planned.comes_true(&w, &kinds(&w, &["Db"]), || w.delete(&xrd));
    w.gone(&xrd);
    w.gone(&crd(xrd.name()));
    assert_eq!(Planned::deleting(&w, &[&store, &xrd], 0).ids("skip").len(), 2);
}

#[test]
fn a_namespace_takes_all_that_is_in_it_orphans_too() {
    let w = world();
    offer_stores(&w);
    ready_store(&w);
    let namespace = object("v1", "Namespace", &w.id);

    let planned = Planned::deleting(&w, &[&namespace], 2);
    planned.says("delete", &w.child("freed", &config_map("freed")), "its namespace is deleted");
    assert!(planned.ids("release").is_empty() && !w.get(&namespace).is_deleting(), "{planned:?}");
    planned.comes_true(&w, &kinds(&w, &["Db", "Store", "XStore"]), || w.delete(&namespace));
}

#[test]
fn a_crd_takes_its_objects_and_the_composite_that_wants_one_is_refused() {
    let w = world();
    let definition = w.create(&part_crd(&w.group, "Gadget"));
    w.until(&definition, "Established", |crd| crd.condition("Established")["status"] == "True");
    w.platform(|call| {
        let gadget = object(call.composite()["apiVersion"].as_str().unwrap(), "Gadget", "gadget");
        call.compose("gadget", gadget.with(json!({"spec": {"size": 1}})));
    });
    let app = w.ready(&w.app(json!({})));

    let planned = Planned::deleting(&w, &[&crd(definition.name())], 1);
    assert_eq!(kinds_of(&planned.ids("delete")), "CustomResourceDefinition Gadget");
    planned.says("refuse", &app, "the kind Gadget is deleted");
    assert!(!w.get(&definition).is_deleting());
    w.delete(&definition);
    w.gone(&definition);
    w.failing(&app, "");
}

#[test]
fn a_composition_takes_its_revisions_and_its_composites_fail() {
    let w = world();
    let function = w.platform(one_config_map);
    let app = w.ready(&w.app(json!({"text": "a"})));
    let composition = w.composition("App", [step(&function)]);

    let planned = Planned::deleting(&w, &[&composition], 1);
    let revision = w.revisions(&composition).remove(0);
    assert_eq!(kinds_of(&planned.ids("delete")), "Composition CompositionRevision");
    planned.says("fail", &app, composition.name());
    planned.comes_true(&w, &[config_map("")], || w.delete(&composition));
    w.gone(&revision);
    w.failing(&app, composition.name());
}

#[test]
fn a_child_is_made_again_unless_its_composite_is_paused_which_also_holds_up_its_own_deletion() {
    let w = world();
    w.platform(one_config_map);
    let app = w.ready(&w.app(json!({"text": "a"})));
    let map = w.child("map", &config_map("a"));

    let planned = Planned::deleting(&w, &[&map], 2);
    planned.says("delete", &map, "it would be made again");
    planned.says("create", &map, "");
    w.delete(&map);
    w.until(&map, "made again", |again| again.uid() != map.uid());

    w.until(&w.annotate(&app, PAUSED, "true"), "paused", |app| app.reason("Synced") == "ReconcilePaused");
    let planned = Planned::deleting(&w, &[&map], 2);
    planned.says("skip", &app, "it is paused");
    assert!(planned.ids("create").is_empty());
    let planned = Planned::deleting(&w, &[&app], 2);
    planned.says("delete", &app, "waits until it is resumed");
    planned.says("delete", &map, "only once App");
    planned.comes_true(&w, &kinds(&w, &["App"]), || {
        w.delete(&app);
        w.settle();
        assert!(w.find(&map).is_some());
        Planned::deleting(&w, &[&app], 2).says("delete", &app, "already begun");
        w.annotate(&app, PAUSED, "false");
    });
}

#[test]
fn a_deletion_that_a_usage_refuses_is_shown_and_leaves_no_attempt_to_replay() {
    let w = world();
    w.platform(one_config_map);
    let app = w.ready(&w.app(json!({"text": "a"})));
    let map = w.child("map", &config_map("a"));
    let plain = w.create(&w.here(config_map("plain")).named("plain"));
    let usage = protect(&w, "of-app", &app);
    let of_child = protect(&w, "of-child", &map);
    w.settle();
    let before = [&app, &map, &plain].map(|object| w.get(object));

    let planned = Planned::deleting(&w, &[&app, &plain], 1);
    planned.says("refuse", &app, "is in use");
    assert_eq!(planned.ids("delete"), BTreeSet::from([id(&plain)]));
    let planned = Planned::deleting(&w, &[&app, &usage], 2);
    planned.says("delete", &app, "refused until its Usages have gone");
    planned.says("delete", &map, "of-child has gone");
    assert_eq!([&app, &map, &plain].map(|object| w.get(object)), before);

    planned.comes_true(&w, &kinds(&w, &["App"]), || {
        assert_eq!(w.try_delete(&app, &json!({})).unwrap_err().code, 409);
        w.delete(&usage);
        w.gone(&app);
        assert!(w.find(&map).is_some());
        w.delete(&of_child);
    });
}

#[test]
fn the_last_usage_takes_the_resource_whose_deletion_it_replays() {
    let w = world();
    w.platform(one_config_map);
    let app = w.ready(&w.app(json!({"text": "a"})));
    let (first, last) = (protect(&w, "first", &app), protect(&w, "last", &app));
    w.settle();
    assert_eq!(kinds_of(&Planned::deleting(&w, &[&first, &last], 2).ids("delete")), "Usage Usage");

    assert_eq!(w.try_delete(&app, &json!({})).unwrap_err().code, 409);
    w.until(&app, "noted", |app| app["metadata"]["annotations"].to_string().contains("deletion-attempt"));
    assert_eq!(kinds_of(&Planned::deleting(&w, &[&first], 2).ids("delete")), "Usage");
    let planned = Planned::deleting(&w, &[&first, &last], 2);
    planned.says("delete", &app, "replays its refused deletion");
    planned.comes_true(&w, &kinds(&w, &["App"]), || {
        w.delete(&first);
        w.delete(&last);
    });
}

#[test]
fn resuming_a_deleted_composite_takes_its_children() {
    let w = world();
    w.platform(one_config_map);
    let app = w.ready(&w.app(json!({"text": "a"})));
    let map = w.child("map", &config_map("a"));
    w.until(&w.annotate(&app, PAUSED, "true"), "paused", |app| app.reason("Synced") == "ReconcilePaused");
    w.delete(&app);
    w.settle();

    let resumed = w.composite("App", app.name(), json!({"text": "a"}));
    let resumed = resumed.with(json!({"metadata": {"annotations": {PAUSED: "false"}}}));
    let planned = Planned::of(&w, &[&resumed], &[], 2);
    planned.says("delete", &map, "");
    planned.comes_true(&w, &kinds(&w, &["App"]), || drop(w.annotate(&app, PAUSED, "false")));
}

#[test]
fn the_reader_of_a_child_that_goes_with_its_composite_is_planned() {
    let w = world();
    w.platform(|call| {
        if call.spec("text").is_string() {
            return call.compose("shared", config_map("a").named("shared"));
        }
        if !call.require("shared", &config_map(""), Match::Name("shared".into())).is_empty() {
            call.compose("copy", config_map("copy"));
        }
    });
    let writer = w.ready(&w.apply(&w.composite("App", "writer", json!({"text": "a"}))));
    w.ready(&w.app(json!({})));
    let copy = w.child("copy", &config_map("copy"));
    w.settle();

    let planned = Planned::deleting(&w, &[&writer], 2);
    planned.says("delete", &copy, "");
    planned.comes_true(&w, &kinds(&w, &["App"]), || w.delete(&writer));
}

#[test]
fn an_xrd_takes_the_claims_that_it_no_longer_offers() {
    let w = world();
    let xrd = offer_stores(&w);
    let store = ready_store(&w);
    w.edit(&xrd, json!({"claimNames": null}));
    w.settle();

    let planned = Planned::deleting(&w, &[&xrd], 2);
    planned.says("delete", &store, "its XRD is deleted");
    let claims = crd(&format!("stores.{}", w.group));
    planned.says("delete", &claims, "its definition is deleted");
    planned.comes_true(&w, &kinds(&w, &["Db"]), || w.delete(&xrd));
    w.gone(&claims);
}
