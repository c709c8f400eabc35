//! Applies and status writes go on working whatever happens to `managedFields`, API versions and CRDs.

use crate::prelude::*;

fn clear_managers(w: &World, object: &Value) {
    w.patch(object, json!({"metadata": {"managedFields": [{}]}}));
}

fn versions_of_managers(object: &Value) -> Vec<&str> {
    let entries = object["metadata"]["managedFields"].as_array().unwrap();
    entries.iter().map(|entry| entry["apiVersion"].as_str().unwrap()).collect()
}

/// Fails while the composite's size is 1, and puts its `extra` into a widget's spec.
fn fragile(call: &mut Call) {
    if call.spec("size") == 1 {
        call.fatal("out of order");
    }
    let extra = call.spec("extra").as_object().cloned().unwrap_or_default();
    call.compose("part", widget(1).with(json!({"spec": extra})));
}

#[test]
fn what_we_stop_saying_goes_after_the_managers_were_cleared_unseen() {
    let w = World::private(PLUMB, &[]);
    w.platform(fragile);
    let app = w.ready(&w.app(json!({"size": 0, "extra": {"public": true}})));
    let part = w.child("part", &widget(1));
    w.failing(&w.edit(&app, json!({"size": 1})), "out of order");

    w.engine().restart_after(|| {
        clear_managers(&w, &app);
        clear_managers(&w, &part);
        w.edit(&app, json!({"size": 0}));
    });
    for _ in 0..2 {
        let status = w.ready(&app)["status"].to_string();
        assert!(!status.contains("Reconciling") && !status.contains("out of order"), "{status}");
        w.failing(&w.edit(&app, json!({"size": 1})), "out of order");
        w.edit(&app, json!({"size": 0}));
    }

    w.patch(&part, json!({"spec": {"theirs": 1}}));
    w.ready(&w.edit(&app, json!({"extra": null})));
    assert_eq!(w.get(&part)["spec"], json!({"size": 1, "theirs": 1}));
}

#[test]
fn a_field_goes_though_it_was_dropped_before_we_could_apply_again() {
    let w = world();
    w.platform(fragile);
    let app = w.ready(&w.app(json!({"size": 0, "extra": {"public": true}})));
    let part = w.child("part", &widget(1));
    w.failing(&w.edit(&app, json!({"size": 1, "extra": null})), "out of order");
    clear_managers(&w, &part);
    w.settle();

    w.ready(&w.edit(&app, json!({"size": 0})));
    assert_eq!(w.get(&part)["spec"], json!({"size": 1}));
}

#[test]
fn a_field_goes_from_a_child_that_was_restored_without_its_managers() {
    let w = world();
    w.platform(fragile);
    let app = w.ready(&w.app(json!({"size": 0, "extra": {"public": true}})));
    let part = w.child("part", &widget(1));
    w.failing(&w.edit(&app, json!({"size": 1})), "out of order");
    w.delete(&part);
    let mut saved = part.clone();
    for field in ["uid", "resourceVersion", "managedFields", "ownerReferences"] {
        saved["metadata"].as_object_mut().unwrap().remove(field);
    }
    w.create(&saved);

    w.ready(&w.edit(&app, json!({"size": 0})));
    w.ready(&w.edit(&app, json!({"extra": null})));
    assert_eq!(w.get(&part)["spec"], json!({"size": 1}));
}

#[test]
fn a_child_is_applied_though_its_managers_name_a_version_that_has_gone() {
    let w = world();
    let serve = |names: &[&str]| {
        let mut definition = part_crd(&w.group, "Gadget");
        let template = definition["spec"]["versions"][0].take();
        let version = |name: &&str| template.clone().with(json!({"name": name, "storage": *name == "v2"}));
        definition["spec"]["versions"] = names.iter().map(version).collect();
        w.apply(&definition);
    };
    let gadget = |version: &str| w.here(object(&format!("{}/{version}", w.group), "Gadget", "it"));
    serve(&["v1", "v2"]);
    let (old, new) = (gadget("v1"), gadget("v2"));
    w.path(&old);
    w.platform(move |call| {
        let child = if call.spec("text") == "v1" { old.clone() } else { new.clone() };
        call.compose("it", child.with(json!({"spec": call.spec("extra")})));
    });
    let app = w.ready(&w.app(json!({"text": "v1", "extra": {"size": 1, "public": true}})));
    w.ready(&w.edit(&app, json!({"text": "v2"})));
    let current = format!("{}/v2", w.group);
    assert_eq!(versions_of_managers(&w.get(&gadget("v2"))), [&current], "an equal apply moves our entry");

    w.annotate(&gadget("v1"), "example.org/note", "by an old client");
    let old_path = w.path(&gadget("v1"));
    serve(&["v2"]);
    until("v1 has gone", || w.get_path(&old_path).is_err());
    w.ready(&w.edit(&app, json!({"extra": {"public": null}})));
    let stored = w.get(&gadget("v2"));
    assert_eq!(stored["spec"], json!({"size": 1}));
    assert_eq!(versions_of_managers(&stored), [&current, &current]);
}

#[test]
fn a_status_is_written_after_the_first_version_of_its_xrd_has_gone() {
    let w = world();
    w.platform(one_widget);
    let (old, part) = ready_app(&w);
    let with_versions = |versions: Value| w.xrd("App").with(json!({"spec": {"versions": versions}}));
    let xrd = w.define(&with_versions(json!([version("v1", false), version("v2", true)])));
    let current = format!("{}/v2", w.group);
    w.until(&part, "owned under v2", |part| part["metadata"]["ownerReferences"][0]["apiVersion"] == current);
    let (old_path, app) = (w.path(&old), old.with(json!({"apiVersion": current})));
    w.until(&app, "with a status written under v2", |app| {
        let entries = app["metadata"]["managedFields"].as_array().unwrap();
        entries.iter().any(|entry| entry["subresource"] == "status" && entry["apiVersion"] == current)
    });
    w.annotate(&app, "example.org/migrated", "true");
    w.set_status(&crd(xrd.name()), json!({"storedVersions": ["v2"]}));
    w.define(&with_versions(json!([version("v2", true)])));
    until("v1 has gone", || w.get_path(&old_path).is_err());

    w.report(&part, false, Ok(()));
    let unready = w.until(&app, "not Ready", |app| app.fails("Ready"));
    assert!(versions_of_managers(&unready).iter().all(|version| *version == current));
}

#[test]
fn a_map_can_become_empty_in_a_child_and_in_the_status() {
    let w = world();
    let tags = json!({"properties": {"tags": {"type": "object", "additionalProperties": {"type": "string"}}}});
    let schema = json!({"schema": {"openAPIV3Schema": {"properties": {"spec": tags, "status": tags}}}});
    let mut definition = part_crd(&w.group, "Gadget");
    definition["spec"]["versions"][0] = definition["spec"]["versions"][0].take().with(schema.clone());
    w.create(&definition);
    let gadget = w.here(object(&format!("{}/v1", w.group), "Gadget", "it"));
    w.path(&gadget);
    let child = gadget.clone();
    let function = w.function(move |call| {
        let tags = if call.spec("size") == 1 { json!({"team": "a"}) } else { json!({}) };
        call.set_status("tags", tags.clone());
        call.compose("it", child.clone().with(json!({"spec": {"tags": tags, "open": tags}})));
    });
    w.define(&w.xrd("App").with(json!({"spec": {"versions": [version("v1", true).with(schema)]}})));
    w.publish(&w.composition("App", [step(&function)]));
    let app = w.ready(&w.app(json!({"size": 1})));

    let emptied = w.ready(&w.edit(&app, json!({"size": 0})));
    assert_eq!(emptied["status"]["tags"], json!({}));
    assert_eq!(w.get(&gadget)["spec"], json!({"tags": {}, "open": {}}));
    assert!(w.history(&app).iter().all(|version| !version.fails("Synced")));
}

#[test]
fn a_policy_that_quotes_a_secret_is_named_and_not_quoted() {
    const ADMISSION: &str = "admissionregistration.k8s.io/v1";
    let w = world();
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["secrets"]});
    let quote = "'bad: ' + object.data.value";
    w.create(&object(ADMISSION, "ValidatingAdmissionPolicy", &w.id).with(json!({"spec": {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "false", "messageExpression": quote}],
    }})));
    let binding = w.create(&object(ADMISSION, "ValidatingAdmissionPolicyBinding", &w.id).with(json!({"spec": {
        "policyName": w.id,
        "validationActions": ["Deny"],
        "matchResources": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": w.id}}},
    }})));
    let (probe, encoded) = (w.here(secret("hunter2").named("probe")), "aHVudGVyMg");
    let dry_run = format!("/api/v1/namespaces/{}/secrets?dryRun=All", w.id);
    until("the policy quotes", || w.post_path(&dry_run, &probe).is_err_and(|it| it.message.contains(encoded)));

    w.platform(|call| call.compose("login", secret("hunter2")));
    let app = w.failing(&w.app(json!({})), &format!("ValidatingAdmissionPolicy '{}'", w.id));
    hears(&w, &app, "ValidatingAdmissionPolicy");
    let said = format!("{app} {:?} {}", w.events(&app), w.engine().log());
    assert!(!said.contains(encoded));
    w.delete(&binding);
}

#[test]
fn a_newer_crds_fields_and_versions_stay_and_an_object_that_uses_one_says_so() {
    let w = World::private(PLUMB, &[]);
    let ours = w.get(&crd("cronoperations.ops.crossplane.io"));
    let field = json!({"properties": {"spec": {"properties": {"jitter": {"type": "string"}}}}});
    let newer = json!({"schema": {"openAPIV3Schema": field}, "subresources": {"status": null}});
    let newer = ours["spec"]["versions"][0].clone().with(newer);
    let added = newer.clone().with(json!({"name": "v1alpha2", "storage": false}));
    let pipeline = json!({"pipeline": [{"step": "a", "functionRef": {"name": "a"}}]});
    let cron = object("ops.crossplane.io/v1alpha1", "CronOperation", &w.id)
        .with(json!({"spec": {"schedule": "@every 1000h", "jitter": "5m", "operationTemplate": {"spec": pipeline}}}));
    w.engine().restart_after(|| {
        w.edit(&ours, json!({"versions": [newer, added]}));
        w.create(&cron);
        until("the field is stored", || w.edit(&cron, json!({"jitter": "5m"}))["spec"]["jitter"] == "5m");
    });

    let told = w.until(&cron, "naming the field", |cron| cron.fails("SupportedFields"));
    assert!(told.message("SupportedFields").ends_with("spec.jitter") && told.holds("Ready"));
    assert_eq!(told["spec"]["jitter"], "5m");
    assert_eq!(w.get(&ours)["spec"]["versions"][1]["name"], "v1alpha2");
    let without = w.ready(&w.edit(&cron, json!({"jitter": null})));
    assert!(without.condition("SupportedFields").is_null());
    w.delete(&cron);
    w.edit(&ours, json!({"versions": ours["spec"]["versions"]}));
}
