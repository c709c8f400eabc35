//! When the API server fails, a write is never dropped and not knowing is not absence: items 1 and 10 of the contract.

use crate::prelude::*;

#[test]
fn a_status_write_is_retried_whatever_goes_wrong_with_it() {
    let w = world();
    w.platform(echo_size);
    let app = w.ready(&w.app(json!({"size": 0})));

    for (size, effect) in (1..).zip([Effect::Fail(409), Effect::Fail(429), Effect::Fail(500), Effect::LoseReply]) {
        let times = if matches!(effect, Effect::LoseReply) { 1 } else { 2 };
        let fault = w.proxy().inject(Requests::status_writes(&w.group).next(times), effect);
        assert_eq!(w.ready(&w.edit(&app, json!({"size": size})))["status"]["size"], size);
        fault.await_hits(times);
    }
    assert!(w.engine().log().contains("a fault injected by the test"), "failed writes are logged");
}

#[test]
fn nothing_is_created_before_its_reference_and_the_finalizer_are_saved() {
    let w = world();
    w.platform(one_widget);
    let fault = w.proxy().inject(Requests::writes(&format!("/namespaces/{}/apps", w.id)), Effect::Fail(500));
    let app = w.app(json!({"size": 1}));

    fault.await_hits(2);
    assert!(w.children(&widget(1)).is_empty());
    assert!(!w.failing(&app, "injected").holds("Ready"));
    drop(fault);
    finish_widget(&w, 1);
    w.ready(&app);
}

#[test]
fn a_creation_whose_reply_is_lost_makes_one_child() {
    let w = world();
    w.platform(one_widget);
    let fault = w.proxy().inject(Requests::writes(&widgets_path(&w)).next(1), Effect::LoseReply);
    ready_app(&w);

    fault.await_hits(1);
    assert_eq!(w.list(&w.here(widget(1))).len(), 1);
}

#[test]
fn a_failed_apply_prunes_nothing_and_holds_ready_back() {
    let w = world();
    w.platform(|call| if call.spec("size") == 1 { one_config_map(call) } else { call.compose("part", widget(2)) });
    let app = w.ready(&w.app(json!({"size": 1, "text": "a"})));
    let old = w.child("map", &config_map("a"));

    let fault = w.proxy().inject(Requests::writes(&widgets_path(&w)), Effect::Fail(500));
    assert!(!w.failing(&w.edit(&app, json!({"size": 2})), "part").holds("Ready"));
    fault.await_hits(2);
    assert_eq!(w.get(&old), old);
    drop(fault);
    w.gone(&old);
    w.ready(&app);
}

#[test]
fn a_required_resource_that_cannot_be_read_is_not_taken_for_absent() {
    let w = world();
    w.create(&part_crd(&w.group, "Setting"));
    let setting = object(&format!("{}/v1", w.group), "Setting", "only");
    w.create(&w.here(setting.clone()));
    let function = w.platform(move |call| {
        let found = call.require("setting", &setting, Match::Name("only".into()));
        call.set_status("size", found.len());
    });

    let fault = w.proxy().inject(Requests::reads("/settings"), Effect::Fail(403));
    let app = w.failing(&w.app(json!({})), "etting");
    assert!(function.requests().iter().all(|request| request.required_resources.is_empty()));
    drop(fault);
    assert_eq!(w.ready(&app)["status"]["size"], 1);
}

#[test]
fn a_verdict_on_a_deleted_composite_is_not_put_on_its_namesake() {
    let (w, gate) = (world(), Gate::default());
    w.platform(echo_size);
    let _held = w.proxy().inject(Requests::status_writes(&w.group).next(1), Effect::Hold(gate.clone()));
    let old = w.app(json!({"size": 1}));
    gate.await_arrivals(1);

    w.delete(&old);
    w.patch(&old, json!({"metadata": {"finalizers": null}}));
    w.gone(&old);
    let new = w.app(json!({"size": 2}));
    gate.open();
    assert_eq!(w.ready(&new)["status"]["size"], 2);
    assert!(w.history(&new).iter().all(|version| version["status"]["size"] != 1));
}
