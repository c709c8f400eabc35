//! A child stays its composite's through `kubectl replace`, a restore, and a kind that is unserved for a while.

use super::*;

fn login(call: &mut Call) {
    call.compose("login", with_password(call, "login"));
    call.set_status("text", call.input("word").as_str().unwrap_or_default());
}

fn login_in(namespace: String) -> impl Fn(&mut Call) + Send + Sync {
    move |call| call.compose("login", with_password(call, "login").with(json!({"metadata": {"namespace": namespace}})))
}

#[test]
fn a_replaced_composite_keeps_its_children_and_its_pin_though_the_engine_was_down() {
    let w = World::private(PLUMB, &[]);
    let function = w.function(login);
    w.define(&w.xrd("App"));
    w.publish(&w.composition("App", [step_saying(&function, "old")]));
    let manifest = w.composite("App", "app", json!({"crossplane": {"compositionUpdatePolicy": "Manual"}}));
    let app = w.ready(&w.create(&manifest));
    w.publish(&w.composition("App", [step_saying(&function, "new")]));
    let before = passwords(&w);

    // The child is replaced too, and so loses every mark of whose it is.
    let child = w.here(config_map(before[0][2].clone())).with(json!({"metadata": {"name": before[0][0]}}));
    w.engine().restart_after(|| {
        w.replace_with(&manifest.clone().with(json!({"spec": {"size": 2}})));
        w.replace_with(&child);
    });
    let now = w.ready(&app);
    assert_eq!((&now["spec"]["crossplane"], &now["status"]["text"]), (&app["spec"]["crossplane"], &json!("old")));
    assert_eq!(passwords(&w), before);
    assert_eq!(w.get(&child)["metadata"]["ownerReferences"][0]["uid"], app.uid());
}

#[test]
fn without_a_record_children_are_found_by_their_owner_and_a_lost_pin_is_asked_for() {
    let w = World::private(PLUMB, &["--exact-crds"]);
    w.platform(|call| {
        let name = json!({"metadata": {"name": call.spec("text")}});
        call.compose("login", with_password(call, "login").with(name));
    });
    let app = w.ready(&w.app(json!({"text": "first"})));
    let before = passwords(&w);
    w.ready(&w.replace_with(&w.composite("App", "app", json!({"text": "second"}))));
    assert_eq!(passwords(&w), before);

    let manual = json!({"text": "second", "crossplane": {"compositionUpdatePolicy": "Manual"}});
    w.replace_with(&w.composite("App", "app", manual));
    assert!(stalled(&w, &app, "InvalidPin").message("Stalled").contains("kubectl patch app."));
}

#[test]
fn a_claim_and_its_composite_that_are_both_replaced_stay_bound() {
    let w = World::private(PLUMB, &[]);
    offer(&w, login_in(w.id.clone()));
    let claim = w.ready(&w.create(&w.composite("Database", "db", json!({}))));
    let composite = w.composite("XDatabase", claim["spec"]["resourceRef"]["name"].as_str().unwrap(), json!({}));
    let (before, spec) = (passwords(&w), w.get(&composite)["spec"].clone());
    w.engine().restart_after(|| {
        w.replace_with(&w.composite("Database", "db", json!({"size": 2})));
        w.replace_with(&composite);
    });
    w.ready(&claim);
    assert_eq!(w.list(&composite).len(), 1);
    assert_eq!((passwords(&w), &w.get(&composite)["spec"]), (before, &spec.with(json!({"size": 2}))));
}

#[test]
fn a_restore_from_the_top_down_waits_at_each_level_and_makes_nothing() {
    let w = World::private(PLUMB, &[]);
    offer(&w, login_in(w.id.clone()));
    let claim = w.ready(&w.create(&w.composite("Database", "db", json!({}))));
    let composite = w.get(&w.composite("XDatabase", claim["spec"]["resourceRef"]["name"].as_str().unwrap(), json!({})));
    let (child, connection) =
        (w.children(&config_map(""))["login"].clone(), w.here(object("v1", "Secret", composite.uid())));
    let backup = w.back_up(&[&claim, &composite, &child, &connection]);
    w.engine().restart_after(|| w.lose(&backup));

    assert!(stalled(&w, &w.create(&backup[0]), "AwaitingRestore").message("Stalled").contains(composite.name()));
    assert!(stalled(&w, &w.create(&backup[1]), "AwaitingRestore").message("Stalled").contains(child.name()));
    // A GitOps tool that syncs meanwhile takes away all that marks it as restored.
    let replaced = w.replace_with(&w.composite("XDatabase", composite.name(), json!({})));
    w.until(&replaced, "recovered", |it| it["spec"]["resourceRefs"] == composite["spec"]["resourceRefs"]);
    stalled(&w, &replaced, "AwaitingRestore");
    w.create(&backup[2]);
    w.create(&backup[3]);
    w.ready(&claim);
    assert_eq!(Vec::from_iter(passwords(&w).iter().map(|it| &it[2])), [&child["data"]["value"]]);
}

#[test]
fn what_comes_from_git_takes_up_what_came_from_a_backup() {
    let w = World::private(PLUMB, &[]);
    offer(&w, login_in(w.id.clone()));
    w.platform(login);
    let manifests = [w.composite("Database", "db", json!({})), w.composite("App", "app", json!({}))];
    let [claim, app] = manifests.each_ref().map(|manifest| w.ready(&w.create(manifest)));
    let composite = w.get(&w.composite("XDatabase", claim["spec"]["resourceRef"]["name"].as_str().unwrap(), json!({})));
    let mut saved = w.list(&w.here(config_map("")));
    saved.retain(|map| map["data"]["value"].is_string());
    saved.extend([w.here(object("v1", "Secret", composite.uid())), composite.clone()]);
    let backup = w.back_up(&Vec::from_iter(&saved));
    let values = || Vec::from_iter(passwords(&w).into_iter().map(|[name, _, value]| (name, value)));
    let before = values();
    w.engine().restart_after(|| w.lose(&[&backup[..], &[claim, app]].concat()));

    backup.iter().for_each(|object| drop(w.create(object)));
    w.ready(&composite);
    for manifest in &manifests {
        w.ready(&w.create(manifest));
    }
    assert_eq!((values(), w.list(&composite).len()), (before, 1));
}

#[test]
fn a_person_can_say_that_the_rest_of_a_restore_will_not_come() {
    let w = world();
    w.platform(login);
    let app = w.ready(&w.app(json!({})));
    let mut copy = w.back_up(&[&app]).remove(0).with(json!({"metadata": {"name": "copy"}}));
    copy["spec"]["crossplane"]["resourceRefs"][0]["name"] = json!("lost");
    let copy = stalled(&w, &w.create(&copy), "AwaitingRestore");
    assert!(copy.message("Stalled").ends_with(&format!("plumbline.dev/restore-complete={}", copy.uid())));
    w.ready(&w.annotate(&copy, "plumbline.dev/restore-complete", copy.uid()));
    assert_eq!(passwords(&w).len(), 2);
}

#[test]
fn an_orphan_that_is_returned_again_is_shown_to_the_functions_before_it_is_applied() {
    let w = world();
    w.platform(|call| {
        if call.spec("size") == 1 {
            call.compose("login", annotated(with_password(call, "login"), "plumbline.dev/prune", "orphan"));
        }
    });
    let app = w.ready(&w.app(json!({"size": 1})));
    let before = passwords(&w);
    w.ready(&w.edit(&app, json!({"size": 0})));
    assert!(w.children(&config_map("")).is_empty());
    w.ready(&w.edit(&app, json!({"size": 1})));
    assert_eq!(passwords(&w), before);
}

#[test]
fn a_child_that_the_watch_has_yet_to_tell_of_is_not_overwritten() {
    let w = world();
    w.apply(&part_crd(&w.group, "Login"));
    let kind = w.here(object(&format!("{}/v1", w.group), "Login", ""));
    let template = kind.clone();
    w.platform(move |call| {
        let password = call.observed("login")["spec"]["password"].as_str().unwrap_or("new").to_owned();
        let fields = json!({"metadata": {"name": call.composite().name()}, "spec": {"password": password}});
        call.compose("login", template.clone().with(fields));
    });
    w.ready(&w.app(json!({})));

    let _lag = w.proxy().inject(Requests::watches(&format!("{}/v1/logins", w.group)), Effect::Lag);
    let restored = kind.with(json!({"metadata": {"name": "other"}, "spec": {"password": "old"}}));
    w.create(&annotated(restored.clone(), "crossplane.io/composition-resource-name", "login"));
    w.ready(&w.create(&w.composite("App", "other", json!({}))));
    assert_eq!(w.get(&restored)["spec"]["password"], "old");
}

#[test]
fn a_kind_that_is_not_served_keeps_its_children() {
    let w = world();
    let mut definition = part_crd(&w.group, "Gadget");
    w.apply(&definition);
    let gadget = object(&format!("{}/v1", w.group), "Gadget", "");
    let template = gadget.clone();
    w.platform(move |call| {
        call.compose("part", template.clone().with(json!({"metadata": {"name": call.spec("text")}})))
    });
    let app = w.ready(&w.app(json!({"text": "first"})));
    let app = w.ready(&w.edit(&app, json!({"text": "second"})));

    definition["spec"]["versions"][0]["served"] = json!(false);
    w.apply(&definition);
    let failing = w.failing(&app, "does not serve");
    assert_eq!(failing["spec"], app["spec"]);
    definition["spec"]["versions"][0]["served"] = json!(true);
    w.apply(&definition);
    w.ready(&app);
    assert_eq!(Vec::from_iter(w.list(&w.here(gadget)).iter().map(Value::name)), ["first"]);
}
