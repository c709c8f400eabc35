//! Installing, upgrading, activating and deleting.

use super::*;

#[test]
fn a_configuration_is_installed_upgraded_rolled_back_and_deleted() {
    let shop = Shop::open();
    let [one, two, three] = ["one", "two", "three"].map(|word| {
        let [meta, composition] = shop.configuration("App", word, json!({}));
        shop.push(&format!("platform:{word}"), &[meta, composition, shop.xrd("App"), part_crd(&shop.group, "Stray")])
    });
    let package = shop.healthy(&shop.install("Configuration", "platform", &one, json!({})));
    assert_eq!(package["status"]["currentRevision"], revision_name(&package, &one));
    assert!(shop.get(&shop.xrd("App")).holds("Established"), "Healthy means that its kinds are served");
    assert_eq!(shop.find(&part_crd(&shop.group, "Stray")), None, "a Configuration may hold no CRD");
    let xrd = shop.get(&shop.xrd("App"));

    for (pushed, word) in [(&two, "two"), (&one, "one"), (&three, "three")] {
        shop.upgrade(&package, pushed);
        shop.healthy(&package);
        assert_eq!((shop.word("App"), shop.active(&package)), (word.into(), vec![revision_name(&package, pushed)]));
    }
    let kept = [&one, &three].map(|pushed| revision_name(&package, pushed));
    until("one old revision is kept", || shop.history_of(&package).iter().map(Object::name).eq(&kept));
    let now = shop.get(&xrd);
    assert_eq!((now.uid(), now.generation()), (xrd.uid(), xrd.generation()));

    shop.delete(&package);
    shop.gone(&xrd);
    shop.until(&object("pkg.crossplane.io/v1beta1", "Lock", "lock"), "rid of it", |lock| {
        !lock["packages"].to_string().contains(&shop.id)
    });
}

#[test]
fn under_manual_activation_nothing_is_installed_until_a_person_says_so() {
    let shop = Shop::open();
    let pushed = shop.push("platform:v1", &shop.configuration("App", "one", json!({})));
    let package = shop.install("Configuration", "platform", &pushed, json!({"revisionActivationPolicy": "Manual"}));
    shop.until(&package, "waiting", |it| it.holds("Stalled") && it.reason("Stalled") == "AwaitingActivation");
    assert_eq!(shop.find(&shop.composition("App", [])), None);

    shop.edit(&shop.history_of(&package)[0], json!({"desiredState": "Active"}));
    shop.healthy(&package);
    assert_eq!(shop.word("App"), "one");
}

#[test]
fn what_a_package_installed_is_put_back_when_edited_or_deleted() {
    let shop = Shop::open();
    let documents = shop.configuration("App", "one", json!({}));
    shop.healthy(&shop.install("Configuration", "platform", &shop.push("platform:v1", &documents), json!({})));
    shop.registry.stop();

    let edited = shop.edit(&documents[1], json!({"pipeline": [{"step": "other", "functionRef": {"name": "absent"}}]}));
    shop.until(&edited, "put back", |it| it["spec"]["pipeline"][0]["step"] == "one");
    shop.delete(&edited);
    shop.until(&edited, "there again", |it| it.uid() != edited.uid());
}

#[test]
fn a_restart_pulls_nothing_and_writes_nothing_and_a_tag_that_has_moved_is_not_followed() {
    let shop = Shop { w: World::private(PLUMB, &[]), registry: Registry::start() };
    let first = shop.push("platform:v1", &shop.configuration("App", "one", json!({})));
    let package = shop.healthy(&shop.install("Configuration", "platform", &first, json!({})));
    let gadgets = shop.push("gadgets:v1", &[meta("Provider", json!({})), part_crd(&shop.group, "Gadget")]);
    let provider = shop.install("Provider", "gadgets", &gadgets, json!({}));
    shop.run(&provider, &gadgets, true);
    shop.healthy(&provider);
    let (writes, requests) = (shop.settle(), shop.registry.requests());

    shop.engine().restart_after(|| {
        shop.push("platform:v1", &shop.configuration("App", "moved", json!({})));
        shop.empty_package_cache();
    });
    let controller = r#"controller="packages/providerrevision.pkg.crossplane.io""#;
    until("it has had a pass", || shop.engine().metric("controller_runtime_reconcile_total", &[controller]) > 0.0);
    assert_eq!((shop.settle(), shop.registry.requests()), (writes, requests));

    shop.delete(&shop.composition("App", []));
    shop.until(&shop.composition("App", []), "pulled again, by digest", |it| {
        it["spec"]["pipeline"][0]["step"] == "one"
    });

    shop.edit(&package, json!({"packagePullPolicy": "Always"}));
    until("the tag is followed", || shop.word("App") == "moved");
    shop.healthy(&package);
    shop.engine().restart_after(|| shop.registry.stop());
    assert!(shop.failing(&package, "cannot be reached").holds(HEALTHY), "what runs is still well");
    for package in [package, provider] {
        shop.delete_with(&package, "Foreground");
        shop.gone(&package);
    }
}
