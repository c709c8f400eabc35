//! What the status says while things change: items 1 to 7 and 11 of the contract.

use crate::prelude::*;

#[test]
fn an_edit_during_a_run_does_not_get_that_runs_verdict() {
    let (w, gate) = (world(), Gate::default());
    let entrance = gate.clone();
    w.platform(move |call| {
        if call.spec("size") == 2 {
            entrance.pass();
        }
        echo_size(call);
    });
    let app = w.ready(&w.app(json!({"size": 1})));

    w.edit(&app, json!({"size": 2}));
    gate.await_arrivals(1);
    w.edit(&app, json!({"size": 3}));
    gate.open();
    w.ready(&app);
    for version in w.history(&app).iter().filter(|version| version.holds("Ready")) {
        assert_eq!(version["status"]["size"], version["spec"]["size"]);
    }
}

#[test]
fn another_writers_condition_survives_even_when_it_lands_mid_write() {
    let (w, gate) = (world(), Gate::default());
    w.platform(echo_size);
    let app = w.ready(&w.app(json!({"size": 1})));
    let audited =
        json!({"type": "Audited", "status": "True", "reason": "Passed", "lastTransitionTime": "2026-01-01T00:00:00Z"});

    let _held = w.proxy().inject(Requests::status_writes(&w.group).next(1), Effect::Hold(gate.clone()));
    w.edit(&app, json!({"size": 2}));
    gate.await_arrivals(1);
    w.set_status(&app, json!({"conditions": [audited]}));
    gate.open();
    assert_eq!(*w.ready(&app).condition("Audited"), audited);
}

#[test]
fn ready_waits_under_its_old_generation_until_the_child_has_caught_up() {
    let w = world();
    w.platform(one_widget);
    let (app, _) = ready_app(&w);

    w.edit(&app, json!({"size": 2}));
    let waiting = w.until(&app, "catching up", |app| app.fails("UpToDate") && app.holds("Synced"));
    assert_eq!(waiting.condition("Ready"), app.condition("Ready"), "an update is not an outage");
    assert!(waiting.holds("Reconciling"));
    let stamp = w.child("part", &widget(2))["metadata"]["annotations"]["plumbline.dev/changed-at"].take();
    assert_eq!(stamp, waiting.generation().to_string());
    consistently("`kubectl wait` keeps waiting", || !w.get(&app).holds("Ready"));

    finish_widget(&w, 2);
    let done = w.ready(&app);
    assert!(done.holds("UpToDate") && done.condition("Reconciling").is_null());
    assert_eq!(done.condition("Ready")["lastTransitionTime"], app.condition("Ready")["lastTransitionTime"]);
}

#[test]
fn ready_follows_the_functions_verdict_down_and_up() {
    let w = world();
    w.platform(one_widget);
    let (app, part) = ready_app(&w);
    assert_eq!(app.reason("Ready"), "Available");

    w.report(&part, false, Ok(()));
    assert_eq!(w.until(&app, "unready", |app| app.fails("Ready")).message("Ready"), "Unready resources: part");
    finish_widget(&w, 1);
    w.ready(&app);
}

#[test]
fn a_failing_sibling_that_an_edit_did_not_touch_cannot_block_it() {
    let w = world();
    w.platform(|call| {
        one_widget(call);
        call.compose_and_await("other", widget(0));
    });
    let app = w.app(json!({"size": 1}));
    let other = w.report(&w.child("other", &widget(0)), true, Ok(()));
    finish_widget(&w, 1);
    w.ready(&app);

    w.report(&other, true, Err("down for maintenance"));
    assert!(w.until(&app, "naming it", |app| app.message("UpToDate").contains("maintenance")).holds("Ready"));
    w.edit(&app, json!({"size": 2}));
    finish_widget(&w, 2);
    let done = w.ready(&app);
    assert!(done.fails("UpToDate") && done.condition("Reconciling").is_null());
}

#[test]
fn a_definition_can_opt_out_of_catching_up() {
    let w = world();
    w.define(&w.xrd("App").with(json!({"metadata": {"annotations": {"plumbline.dev/catch-up": "false"}}})));
    w.publish(&w.composition("App", [step(&w.function(one_widget))]));
    let (app, _) = ready_app(&w);

    w.ready(&w.edit(&app, json!({"size": 2})));
    assert!(!w.child("part", &widget(2)).holds("Synced"), "the child has not caught up");
}

#[test]
fn ready_waits_for_a_value_that_travels_through_the_status() {
    let w = world();
    w.platform(|call| {
        call.set_status("text", call.spec("text"));
        call.compose("map", config_map(call.composite()["status"]["text"].as_str().unwrap_or("none")));
    });
    let app = w.app(json!({"text": "a"}));
    for text in ["a", "b"] {
        w.ready(&w.edit(&app, json!({"text": text})));
        assert_eq!(w.children(&config_map(""))["map"]["data"]["value"], text);
    }
}

#[test]
fn a_functions_condition_goes_with_the_run_that_drops_it_and_reserved_ones_are_ignored() {
    let w = world();
    w.platform(|call| {
        call.set_condition("Synced", "Forged");
        if call.spec("size") == 1 {
            call.set_condition("Degraded", "TooSmall");
        }
    });
    let app = w.ready(&w.app(json!({"size": 1})));
    assert!(app.holds("Degraded") && app.reason("Synced") == "ReconcileSuccess");
    assert!(w.ready(&w.edit(&app, json!({"size": 2}))).condition("Degraded").is_null());
}

#[test]
fn a_dead_function_is_reported_and_its_return_clears_the_error() {
    let w = world();
    let function = w.platform(echo_size);
    let app = w.ready(&w.app(json!({"size": 1})));

    function.stop();
    let failing = w.failing(&w.edit(&app, json!({"size": 2})), "step-0");
    assert!(failing.holds("Reconciling") && !failing.holds("Ready"));
    assert_eq!(failing["status"]["size"], 1, "what the last good run said stays");
    function.start();
    assert_eq!(w.ready(&app)["status"]["size"], 2);
}

#[test]
fn a_slow_function_shows_as_reconciling_and_starves_nobody() {
    const STUCK: usize = 8;
    let (w, gate) = (world(), Gate::default());
    let entrance = gate.clone();
    w.platform(move |call| {
        if call.spec("size") == 2 {
            entrance.pass();
        }
    });
    let create = |index| w.ready(&w.create(&w.composite("App", &format!("slow-{index}"), json!({"size": 1}))));
    let slow: Vec<_> = (0..STUCK).map(create).map(|app| w.edit(&app, json!({"size": 2}))).collect();
    gate.await_arrivals(STUCK);

    let waiting = w.until(&slow[0], "Reconciling", |app| app.holds("Reconciling"));
    assert!(waiting["status"]["observedGeneration"].as_i64() < Some(waiting.generation()));
    w.ready(&w.app(json!({"size": 1})));
    gate.open();
    for app in &slow {
        assert!(w.ready(app).condition("Reconciling").is_null());
    }
}

#[test]
fn a_secret_value_reaches_no_condition_event_or_log() {
    // The API server quotes the value that it refuses, in a message that the engine would otherwise pass on.
    const NUMBER: i64 = 73_519_024_668;
    let w = world();
    w.platform(|call| match call.spec("size").as_i64() {
        Some(1) => call.compose("key", secret("correct-horse")),
        _ => call.compose("key", secret("").with(json!({"stringData": {"value": NUMBER}}))),
    });
    let app = w.ready(&w.app(json!({"size": 1})));
    w.failing(&w.edit(&app, json!({"size": 2})), "key");
    w.settle();

    let told = format!("{} {} {}", json!(w.history(&app)), json!(w.events(&app)), w.engine().log());
    for value in ["correct-horse", "Y29ycmVjdC1ob3JzZQ", &NUMBER.to_string()] {
        assert!(!told.contains(value), "{value} leaked: {}", w.get(&app).message("Synced"));
    }
}
