//! What survives when packages are deleted, rolled back, replaced and restored, or an upgrade is interrupted.

use super::*;
use crate::definitions_kept::{ACCEPT_LOSS, asks_to_accept};

fn owners(object: &Value) -> Vec<Value> {
    object["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default()
}

fn is_protected(object: &Value) -> bool {
    owners(object).iter().any(|owner| owner["name"] == "kube-system")
}

/// Waits until the garbage collector has dealt with an object whose package has gone.
#[track_caller]
fn outlives_its_package(shop: &Shop, object: &Value) {
    let is_packaged = |owner: &Value| owner["apiVersion"] == PKG;
    assert!(!shop.until(object, "rid of its package", |it| !owners(it).iter().any(is_packaged)).is_deleting());
}

#[track_caller]
fn install_provider(shop: &Shop, name: &str, pushed: &Pushed) -> Value {
    let provider = shop.install("Provider", name, pushed, json!({}));
    shop.run(&provider, pushed, true);
    shop.healthy(&provider)
}

#[test]
fn a_deleted_provider_leaves_the_kinds_that_have_objects_to_the_next_install() {
    let shop = Shop::open();
    let [used, plain, unused] = ["Gadget", "ProviderConfig", "Gizmo"].map(|kind| part_crd(&shop.group, kind));
    let pushed = shop.push("gadgets:v1", &[meta("Provider", json!({})), used.clone(), plain.clone(), unused.clone()]);
    let mut provider = install_provider(&shop, "gadgets", &pushed);
    let objects = ["Gadget", "ProviderConfig"].map(|kind| shop.create(&shop.composite(kind, "kept", json!({}))));
    let may_list = json!({"verb": "list", "group": shop.group, "resource": "gizmos"});
    until("the engine may list the kinds", || shop.may(&plumb_testkit::chart::user_of("plumbline"), may_list.clone()));

    for (cascade, next_name) in [("Background", "gadgets"), ("Foreground", "renamed")] {
        shop.delete_with(&provider, cascade);
        shop.gone(&provider);
        shop.gone(&revision_of(&provider, &revision_name(&provider, &pushed)));
        if cascade == "Background" {
            shop.gone(&unused);
        }
        [&mrd(&used), &used, &plain].into_iter().for_each(|definition| outlives_its_package(&shop, definition));
        provider = install_provider(&shop, next_name, &pushed);
        assert_eq!(objects.each_ref().map(|object| shop.get(object)), objects);
    }
}

#[test]
fn a_configuration_that_was_stored_unprotected_loses_no_composite_even_while_the_engine_is_down() {
    let shop = Shop::private(&[]);
    let function = shop.function(echo_size);
    let [app, old] = ["App", "Old"].map(|kind| [shop.xrd(kind), shop.composition(kind, [step(&function)])]);
    let push = |tag: &str, contents: &[Value]| {
        shop.push(tag, &[&[meta("Configuration", json!({})).named(&tag.replace(':', "-"))], contents].concat())
    };
    let all = [app.clone(), old].concat();
    let package = shop.healthy(&shop.install("Configuration", "platform", &push("platform:v1", &all), json!({})));
    let composites =
        ["App", "Old"].map(|kind| shop.ready(&shop.create(&shop.composite(kind, "a", json!({"size": 1})))));

    // Two upgrades that lack `Old`, so that the only revision that listed it is collected.
    let first = revision_of(&package, package["status"]["currentRevision"].as_str().unwrap());
    for tag in ["platform:v2", "platform:v3"] {
        shop.upgrade(&package, &push(tag, &app));
        shop.healthy(&package);
    }
    shop.gone(&first);
    shop.engine().restart_after(|| {
        for object in &all {
            let mut unprotected = owners(&shop.get(object));
            unprotected.retain(|owner| owner["apiVersion"] == PKG);
            shop.patch(object, json!({"metadata": {"ownerReferences": unprotected}}));
        }
    });
    all.iter().for_each(|object| drop(shop.until(object, "protected", is_protected)));

    shop.engine().restart_after(|| {
        shop.delete_with(&package, "Foreground");
        all.iter().for_each(|object| outlives_its_package(&shop, object));
    });
    shop.gone(&package);
    for composite in &composites {
        shows(&shop, &shop.edit(composite, json!({"size": 2})), "size", 2);
    }
    shop.healthy(&shop.install("Configuration", "platform", &push("platform:v1", &all), json!({})));
    assert!(all.iter().all(|object| owners(&shop.get(object)).iter().any(|owner| owner["controller"] == true)));
}

#[test]
fn a_rollback_that_would_drop_values_leaves_the_running_revision_active() {
    let shop = Shop::open();
    let version = |tag: &str, fields: Value| {
        let mut crd = part_crd(&shop.group, "Gadget");
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] =
            json!({"type": "object", "properties": fields});
        shop.push(tag, &[meta("Provider", json!({})), crd])
    };
    let number = json!({"type": "integer"});
    let old = version("gadgets:v1", json!({"size": number}));
    let new = version("gadgets:v2", json!({"size": number, "copies": number}));
    let provider = install_provider(&shop, "gadgets", &new);
    let gadget = shop.create(&shop.composite("Gadget", "kept", json!({"size": 1, "copies": 3})));

    shop.upgrade(&provider, &old);
    let token = asks_to_accept(&shop, &provider, "drop spec.copies from 1 object");
    assert_eq!((shop.active(&provider), shop.get(&gadget)), (vec![revision_name(&provider, &new)], gadget.clone()));

    shop.annotate(&mrd(&part_crd(&shop.group, "Gadget")), ACCEPT_LOSS, &token);
    shop.run(&provider, &old, true);
    shop.healthy(&provider);
    shop.until(&gadget, "pruned", |gadget| gadget["spec"] == json!({"size": 1}));
}

#[test]
fn a_failed_write_between_two_revisions_does_not_switch_to_the_built_in() {
    let shop = Shop::private(&[]);
    let [old, new] = ["v0.6.0", "v0.7.0"].map(|tag| {
        let image = image(&[meta("Function", json!({})).named(&tag.replace('.', "-"))]);
        shop.registry.push(&format!("crossplane-contrib/function-auto-ready:{tag}"), &image)
    });
    let as_package = json!({"metadata": {"annotations": {"plumbline.dev/runtime": "package"}}});
    let manifest = object(PKG, "Function", &shop.name("ready")).with(json!({"spec": {"package": old.reference}}));
    let function = shop.create(&manifest.clone().with(as_package));
    shop.run(&function, &old, false);
    // As after a takeover: it runs, and nothing on it says that it should.
    shop.replace_with(&manifest);
    let revision = shop.publish(&shop.composition("App", [json!({"functionRef": {"name": function.name()}})]));

    let (first, second) = (revision_name(&function, &old), revision_name(&function, &new));
    let gate = Gate::default();
    let held = shop.proxy().inject(Requests::writes(&first), Effect::Hold(gate.clone()));
    shop.upgrade(&function, &new);
    held.await_hits(1);
    let failing = shop.proxy().inject(Requests::writes(&second), Effect::Fail(500));
    drop(held);
    gate.open();
    failing.await_hits(2);
    assert_eq!(shop.active(&function), [""; 0]);
    shop.until(&revision, "without its function", |it| it.message("ValidPipeline").contains("is not running yet"));

    drop(failing);
    until("the upgrade ends", || shop.active(&function) == [second.as_str()]);
    assert_eq!(shop.get(&function)["metadata"]["annotations"]["plumbline.dev/runs-as-package"], "true");
    shop.delete(&function);
}

#[test]
fn a_package_takes_back_revisions_that_were_replaced_or_restored() {
    let shop = Shop::private(&[]);
    let [one, two] =
        ["one", "two"].map(|word| shop.push(&format!("p:{word}"), &shop.configuration("App", word, json!({}))));
    let package = shop.healthy(&shop.install("Configuration", "p", &one, json!({})));
    shop.upgrade(&package, &two);
    shop.healthy(&package);
    shop.push("p:two", &shop.configuration("App", "moved", json!({})));
    let (revisions, composition) = (shop.history_of(&package), shop.get(&shop.composition("App", [])));
    let lock = object("pkg.crossplane.io/v1beta1", "Lock", "lock");
    let all_is_back = || {
        let owner = shop.get(&package);
        for revision in &revisions {
            shop.until(revision, "the package's", |it| it["metadata"]["ownerReferences"][0]["uid"] == owner.uid());
        }
        shop.until(&lock, "listing it", |lock| lock["packages"].to_string().contains(revisions[1].name()));
        shop.until(&composition, "controlled", |it| owners(it).iter().any(|owner| owner["controller"] == true));
        shop.healthy(&package);
        assert_eq!((shop.history_of(&package).len(), shop.word("App")), (2, json!("two")));
    };

    shop.engine().restart_after(|| {
        for stored in revisions.iter().chain([&shop.get(&package), &composition]) {
            let file = object(stored["apiVersion"].as_str().unwrap(), stored["kind"].as_str().unwrap(), stored.name());
            shop.replace_with(&file.with(json!({"spec": stored["spec"]})));
        }
        shop.replace_with(&lock);
    });
    all_is_back();

    let saved = shop.back_up(&[&revisions[1], &revisions[0], &composition, &package]);
    shop.engine().restart_after(|| shop.lose(&saved));
    saved.iter().for_each(|object| drop(shop.try_create(object)));
    all_is_back();
    shop.delete(&package);
    shop.gone(&composition);
}

#[test]
fn a_package_whose_name_fits_no_label_says_so() {
    let shop = Shop::open();
    let pushed = shop.push("long:v1", &shop.configuration("App", "one", json!({})));
    let package = shop.install("Configuration", &"x".repeat(60), &pushed, json!({}));
    assert_eq!(shop.unhealthy(&package, "shorter name").reason("Stalled"), "InvalidName");
    shop.delete(&package);
}

#[test]
fn a_provider_whose_kind_has_a_conversion_webhook_passes_the_checks_of_an_upgrade() {
    let shop = Shop::open();
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": {"path": "/convert"}}});
    let conversion = json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}});
    let [old, new] = ["v1", "v2"].map(|tag| {
        let crd = part_crd(&shop.group, "Gadget").with(conversion.clone());
        shop.push(&format!("gadgets:{tag}"), &[meta("Provider", json!({})).named(tag), crd])
    });
    let provider = install_provider(&shop, "gadgets", &old);
    shop.upgrade(&provider, &new);
    shop.run(&provider, &new, true);
    shop.healthy(&provider);
}
