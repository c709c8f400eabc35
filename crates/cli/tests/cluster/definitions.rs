//! The life of an XRD.

use crate::prelude::*;

fn scoped(w: &World, scope: &str) -> Value {
    w.xrd("App").with(json!({"spec": {"scope": scope}}))
}

#[test]
fn a_definition_becomes_a_crd_with_its_defaults_columns_and_scale() {
    let w = world();
    let scale = json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"});
    let v1 = version("v1", true).with(json!({
        "schema": {"openAPIV3Schema": {"properties": {"spec": {"properties": {"size": {"default": 3}}}}}},
        "additionalPrinterColumns": [{"name": "SIZE", "type": "integer", "jsonPath": ".spec.size"}],
        "subresources": {"scale": scale},
    }));
    let xrd = w.define(&w.xrd("App").with(json!({"spec": {"versions": [v1]}})));
    assert_eq!(xrd.reason("Established"), "WatchingCompositeResource");
    assert_eq!(xrd["metadata"]["finalizers"], json!(["defined.apiextensions.crossplane.io"]));

    let generated = w.get(&crd(xrd.name()));
    assert_eq!(generated["metadata"]["ownerReferences"][0]["uid"], xrd.uid());
    assert_eq!(generated["spec"]["scope"], "Namespaced");
    let columns = generated["spec"]["versions"][0]["additionalPrinterColumns"].as_array().unwrap();
    assert!(["SIZE", "SYNCED", "READY"].iter().all(|name| columns.iter().any(|column| column["name"] == *name)));

    let app = w.app(json!({}));
    assert_eq!(app["status"]["observedGeneration"], -1, "a new composite must not pass for a healthy one");
    assert_eq!(w.get_path(&format!("{}/scale", w.path(&app))).unwrap()["spec"]["replicas"], 3);
}

#[test]
fn a_cluster_scoped_composite_composes_anywhere() {
    let (w, role) = (world(), object("rbac.authorization.k8s.io/v1", "ClusterRole", ""));
    w.allow(RBAC_GROUP, &["clusterroles"]);
    let (map, role) = (w.here(config_map("a")), role.named(&w.id));
    let children = [("map", map.clone()), ("role", role.clone())];
    let function = w.function(move |call| children.iter().for_each(|(key, child)| call.compose(key, child.clone())));
    w.define(&scoped(&w, "Cluster"));
    w.publish(&w.composition("App", [step(&function)]));

    let app = w.ready(&w.app(json!({})));
    assert_eq!(app["metadata"]["namespace"], Value::Null);
    assert_eq!(app["spec"]["crossplane"]["resourceRefs"].as_array().unwrap().len(), 2);
    assert_eq!(w.get(&role)["metadata"]["ownerReferences"][0]["uid"], app.uid());
    w.child("map", &map);
}

#[test]
fn a_v1_definition_is_legacy_and_keeps_its_machinery_directly_in_spec() {
    let w = world();
    let map = w.here(config_map("a"));
    let function = w.function(move |call| call.compose("map", map.clone()));
    w.define(&w.xrd("App").with(json!({"apiVersion": "apiextensions.crossplane.io/v1"})));
    let composition = w.composition("App", [step(&function)]);
    w.publish(&composition);

    let spec = w.ready(&w.app(json!({})))["spec"].take();
    assert_eq!(spec["crossplane"], Value::Null);
    assert_eq!(spec["compositionRef"]["name"], composition.name());
    assert_eq!(spec["resourceRefs"][0]["namespace"], *w.id);
}

#[test]
fn the_controller_follows_the_referenceable_version() {
    let w = world();
    let function = w.function(|call| call.set_status("text", call.composite()["apiVersion"].clone()));
    let with_versions = |versions: [Value; 2]| w.xrd("App").with(json!({"spec": {"versions": versions}}));
    w.define(&with_versions([version("v1", true), version("v2", false)]));
    w.publish(&w.composition("App", [step(&function)]));
    let (v1, v2) = (format!("{}/v1", w.group), format!("{}/v2", w.group));
    let app = w.create(&w.composite("App", "app", json!({})).with(json!({"apiVersion": v2})));
    assert_eq!(w.ready(&app)["status"]["text"], v1);

    w.define(&with_versions([version("v1", false), version("v2", true)]));
    let for_v2 = json!({"spec": {"compositeTypeRef": {"apiVersion": v2}}});
    let composition = w.composition("App", [step(&function)]).named(&format!("{}-v2", w.id)).with(for_v2);
    w.publish(&composition);
    w.edit(&app, json!({"crossplane": {"compositionRef": {"name": composition.name()}}}));
    shows(&w, &app, "text", v2);
    w.ready(&app);
}

#[test]
fn a_definition_that_cannot_be_served_says_why_until_it_is_mended() {
    let w = world();
    let misspelt = version("v1", true).with(json!({"schema": {"openAPIV3Schema": {"properties": {"spec": {
        "properties": {"size": {"type": "intger"}},
    }}}}}));
    let xrd = w.create(&w.xrd("App").with(json!({"spec": {"versions": [misspelt]}})));

    let refused = w.failing(&xrd, "intger");
    assert!(refused.message("Synced").contains("size"), "{}", refused.message("Synced"));
    assert!(!refused.holds("Established") && !refused.holds("Ready") && refused.holds("Stalled"));
    w.edit(&xrd, json!({"versions": [version("v1", true)]}));
    assert!(w.ready(&xrd).holds("Established"));

    w.edit(&xrd, json!({"versions": [misspelt]}));
    let refused = w.failing(&xrd, "intger");
    assert!(refused.holds("Stalled"), "{}", refused["status"]);
    assert_eq!(refused.condition("Established")["status"], "True", "the last generation is still served");
    w.edit(&xrd, json!({"versions": [version("v1", true)]}));
    assert!(!w.ready(&xrd).holds("Stalled"));
}

#[test]
fn a_definition_whose_names_are_taken_is_not_established() {
    let w = world();
    w.create(&part_crd(&w.group, "Other").with(json!({"spec": {"names": {"kind": "App"}}})));
    w.path(&w.composite("App", "app", json!({})));

    let xrd = w.create(&w.xrd("App"));
    let refused = w.until(&xrd, "explaining", |xrd| xrd["status"].to_string().contains("already in use"));
    assert!(!refused.holds("Established") && !refused.holds("Ready"));
}

#[test]
fn deleting_a_definition_deletes_its_composites_then_its_crd_and_stops_its_controller() {
    let w = world();
    w.platform(echo_size);
    let held = json!({"metadata": {"finalizers": ["example.org/hold"]}});
    let app = w.ready(&w.create(&w.composite("App", "app", json!({"size": 1})).with(held)));
    let xrd = w.xrd("App");
    let controller = format!(r#"controller="composite/{}""#, xrd.name());
    let stops = || w.engine().metric("engine_controllers_stopped_total", &[&controller]);

    w.delete(&xrd);
    w.until(&app, "let go", |app| app.is_deleting() && app["metadata"]["finalizers"] == json!(["example.org/hold"]));
    w.until(&xrd, "terminating", |xrd| xrd.reason("Established") == "TerminatingCompositeResource");
    consistently("the CRD outlasts its composites", || !w.get(&crd(xrd.name())).is_deleting());

    w.patch(&app, json!({"metadata": {"finalizers": null}}));
    w.gone(&xrd);
    w.gone(&crd(xrd.name()));
    until("the controller has stopped", || stops() == 1.0);

    w.define(&xrd);
    assert_eq!(w.ready(&w.app(json!({"size": 2})))["status"]["size"], 2, "the same name can be defined again");
}

#[test]
fn exact_crds_have_no_root_generation_and_composites_still_report() {
    let w = World::private(PLUMB, &["--exact-crds"]);
    w.platform(echo_size);
    let app = w.ready(&w.app(json!({"size": 1})));
    assert_eq!((&app["status"]["size"], &app["status"]["observedGeneration"]), (&json!(1), &Value::Null));
}
