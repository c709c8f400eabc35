//! Only a request destroys: moves, replacements, holds at any depth, and watches that lag.

use plumb_function::protocol::MatchLabels;

use super::*;

fn managed(external_name: &str) -> Value {
    let part = widget(1).with(json!({"spec": {"forProvider": {}}}));
    annotated(part, "crossplane.io/external-name", external_name)
}

fn words(call: &Call) -> Vec<String> {
    call.spec("text").as_str().unwrap().split(' ').map(str::to_owned).collect()
}

#[test]
fn a_moved_child_keeps_its_object_and_its_password() {
    let w = world();
    w.platform(|call| {
        let key = words(call).remove(0);
        call.compose(&key, annotated(with_password(call, &key), "plumbline.dev/moved-from", "old"));
    });
    let app = w.ready(&w.app(json!({"text": "old"})));
    let before = passwords(&w);
    w.ready(&w.edit(&app, json!({"text": "new"})));
    assert_eq!(passwords(&w), before);
    assert_eq!(Vec::from_iter(w.children(&config_map("")).keys()), ["new"]);
}

#[test]
fn keys_that_count_through_a_list_follow_their_external_resources() {
    let w = world();
    w.platform(|call| {
        for (position, name) in words(call).iter().enumerate() {
            call.compose(&format!("db-{position}"), managed(name));
        }
    });
    let app = w.ready(&w.app(json!({"text": "a b c"})));
    let before = w.children(&widget(1));
    for child in before.values() {
        w.report(child, true, Ok(()));
    }
    w.ready(&w.edit(&app, json!({"text": "b c"})));
    w.gone(&before["db-0"]);
    let after = w.children(&widget(1));
    assert_eq!([after["db-0"].uid(), after["db-1"].uid()], [before["db-1"].uid(), before["db-2"].uid()]);
}

#[test]
fn a_managed_resource_goes_only_once_its_replacement_is_ready() {
    let w = world();
    w.platform(|call| {
        let key = words(call).remove(0);
        call.compose(&key, managed(&key));
    });
    let app = w.ready(&w.app(json!({"text": "old"})));
    let old = w.child("old", &widget(1));
    w.edit(&app, json!({"text": "new"}));
    let new = w.report(&w.child("new", &widget(1)), false, Err("the address is in use"));
    let waiting = w.until(&app, "naming the cause", |app| app.message("UpToDate").contains("the address is in use"));
    let command = format!("kubectl delete widget.parts.example.org {} --namespace {}", old.name(), w.id);
    assert!(waiting.message("UpToDate").ends_with(&command));
    assert!(!w.get(&old).is_deleting());
    w.report(&new, true, Ok(()));
    w.gone(&old);
}

#[test]
fn a_hold_keeps_the_nested_composite_above_it_until_a_person_decides() {
    let w = world();
    w.define(&w.xrd("Store"));
    let disk = |call: &mut Call| call.compose("disk", annotated(config_map("data"), "plumbline.dev/prune", "hold"));
    w.publish(&w.composition("Store", [step(&w.function(disk))]));
    let store = w.composite("Store", "store", json!({}));
    let nested = store.clone();
    w.platform(move |call| {
        if call.spec("size") == 1 {
            call.compose_and_await("store", nested.clone());
        }
    });
    let app = w.ready(&w.app(json!({"size": 1})));
    let disk = w.child("disk", &config_map("data"));
    w.edit(&app, json!({"size": 0}));
    assert!(stalled(&w, &app, "PruneHeld").message("Stalled").contains(disk.name()));
    assert!(!w.get(&store).is_deleting());
    w.annotate(&store, "plumbline.dev/prune", "delete");
    w.gone(&disk);
}

#[test]
fn a_watch_that_lags_behind_a_selector_prunes_nothing() {
    let w = world();
    w.apply(&part_crd(&w.group, "Setting"));
    let kind = w.here(object(&format!("{}/v1", w.group), "Setting", ""));
    let setting = |tier: &str| kind.clone().with(json!({"metadata": {"name": tier, "labels": {"tier": tier}}}));
    let wanted = kind.clone();
    w.platform(move |call| {
        let labels = [("tier".to_owned(), words(call).remove(0))].into();
        if !call.require("settings", &wanted, Match::Labels(MatchLabels { labels })).is_empty() {
            call.compose("part", widget(1));
        }
    });
    w.create(&setting("a"));
    let app = w.ready(&w.app(json!({"text": "a"})));
    let part = w.child("part", &widget(1));

    let _lag = w.proxy().inject(Requests::watches(&format!("{}/v1/settings", w.group)), Effect::Lag);
    w.create(&setting("b"));
    w.ready(&w.edit(&app, json!({"text": "b"})));
    assert!(!w.get(&part).is_deleting() && w.get(&part).uid() == part.uid());
}
