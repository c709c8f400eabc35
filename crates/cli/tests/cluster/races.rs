//! Changes that arrive while a run is under way.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::prelude::*;

/// Holds the first call for which `when` is true.
fn once_when<F: Fn(&Call) -> bool + Send + Sync>(gate: &Gate, when: F) -> impl Fn(&Call) + Send + Sync + use<F> {
    let (gate, armed) = (gate.clone(), AtomicBool::new(true));
    move |call| {
        if when(call) && armed.swap(false, Ordering::Relaxed) {
            gate.pass();
        }
    }
}

#[test]
fn a_child_that_changes_during_a_call_is_seen_by_another() {
    let (w, gate) = (world(), Gate::default());
    let hold = once_when(&gate, |call| call.observed("part")["status"]["phase"] == "starting");
    w.platform(move |call| {
        hold(call);
        one_widget(call);
    });
    let app = w.app(json!({"size": 1}));
    w.until(&app, "waiting", |app| app.fails("Ready"));

    w.set_status(&w.child("part", &widget(1)), json!({"phase": "starting"}));
    gate.await_arrivals(1);
    finish_widget(&w, 1);
    w.settle();
    gate.open();
    w.ready(&app);
}

#[test]
fn a_prune_that_was_taken_back_does_not_happen_however_the_watch_lags() {
    let (w, gate) = (world(), Gate::default());
    let hold = once_when(&gate, |call| call.spec("size") == 0);
    w.platform(move |call| {
        hold(call);
        if call.spec("size") != 0 {
            call.compose("part", widget(1));
        }
    });
    let app = w.ready(&w.app(json!({"size": 1})));
    let part = w.child("part", &widget(1));

    w.edit(&app, json!({"size": 0}));
    gate.await_arrivals(1);
    let _lag = w.proxy().inject(Requests::watches(&format!("{}/v1/apps", w.group)), Effect::Lag);
    w.edit(&app, json!({"size": 1}));
    gate.open();
    w.ready(&app);
    assert!(!w.get(&part).is_deleting());
    assert_eq!(w.get(&part).uid(), part.uid());
}

#[test]
fn a_new_revision_ends_the_wait_for_a_function_that_hangs() {
    let (w, gate) = (world(), Gate::default());
    let entrance = gate.clone();
    w.platform(move |_| entrance.pass());
    let app = w.app(json!({"size": 3}));
    gate.await_arrivals(1);

    let working = w.function(echo_size);
    w.publish(&w.composition("App", [step(&working)]));
    shows(&w, &app, "size", 3);
    gate.open();
}

#[test]
fn an_xrd_whose_composites_cannot_be_watched_says_so_until_they_can() {
    let w = world();
    let refusal = w.proxy().inject(Requests::watches(&format!("{}/v1/apps", w.group)), Effect::Fail(403));
    let xrd = w.create(&w.xrd("App"));
    w.until(&xrd, "blind", |xrd| xrd.fails("Ready") && xrd.message("Ready").contains("cannot be watched"));
    drop(refusal);
    w.ready(&xrd);
}
