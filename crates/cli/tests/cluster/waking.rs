//! What starts a pass, and that no event is lost on the way: item 8 of the contract.

use crate::prelude::*;

/// Sets up an `App` whose child is of a kind that no other test watches. Returns that kind's manifest.
fn platform_with_own_kind(w: &World) -> Value {
    w.create(&part_crd(&w.group, "Gadget"));
    let gadget = widget(1).with(json!({"apiVersion": format!("{}/v1", w.group), "kind": "Gadget"}));
    w.path(&gadget);
    let desired = gadget.clone();
    w.platform(move |call| {
        if call.spec("size") != 0 {
            call.compose("part", desired.clone());
        }
        let phase = call.observed("part")["status"]["phase"].as_str().unwrap_or("none").to_owned();
        call.set_status("text", phase);
    });
    gadget
}

fn gadgets_path(w: &World) -> String {
    format!("{}/v1/gadgets", w.group)
}

#[test]
fn the_shortest_ttl_above_zero_starts_the_next_run() {
    let w = world();
    let functions = [0, 1, 3600].map(|seconds| w.function(move |call| call.set_ttl(seconds)));
    w.define(&w.xrd("App"));
    w.publish(&w.composition("App", functions.iter().map(|function| step(function))));
    w.ready(&w.app(json!({})));

    let calls = functions[0].calls();
    until("it has run three more times", || functions[0].calls() >= calls + 3);
}

#[test]
fn the_sync_interval_starts_a_run_that_writes_nothing() {
    let w = World::private(PLUMB, &["--sync-interval=1s"]);
    let function = w.platform(one_config_map);
    w.ready(&w.app(json!({"text": "a"})));

    let (writes, calls) = (w.settle(), function.calls());
    until("it has run twice more", || function.calls() >= calls + 2);
    assert_eq!(w.writes()[writes..], []);
}

#[test]
fn polling_returns_when_realtime_is_turned_off() {
    let w = World::private(PLUMB, &["--enable-realtime-composition=false", "--poll-interval=1s"]);
    let function = w.platform(one_widget);
    ready_app(&w);

    let calls = function.calls();
    until("it has run three more times", || function.calls() >= calls + 3);
}

#[test]
fn a_change_that_a_broken_watch_missed_is_seen() {
    let w = world();
    let gadget = platform_with_own_kind(&w);
    let app = w.ready(&w.app(json!({})));
    let (part, path) = (w.child("part", &gadget), gadgets_path(&w));
    w.set_status(&part, json!({"phase": "watched"}));
    shows(&w, &app, "text", "watched");

    let lag = w.proxy().inject(Requests::watches(&path), Effect::Lag);
    w.set_status(&part, json!({"phase": "missed"}));
    w.proxy().cut_watches(&path);
    drop(lag);
    shows(&w, &app, "text", "missed");

    // This time the watch cannot resume, and only a fresh list shows that the child is gone.
    let expiry = w.proxy().inject(Requests::watches(&path).next(1), Effect::Expire);
    let lag = w.proxy().inject(Requests::watches(&path), Effect::Lag);
    w.delete(&part);
    w.proxy().cut_watches(&path);
    expiry.await_hits(1);
    drop(lag);
    w.until(&part, "made anew", |new| new.uid() != part.uid());
}

#[test]
fn a_lagging_watch_causes_no_second_creation() {
    let w = world();
    let gadget = platform_with_own_kind(&w);
    let lag = w.proxy().inject(Requests::watches(&gadgets_path(&w)), Effect::Lag);
    let app = w.ready(&w.app(json!({"size": 1})));
    w.ready(&w.edit(&app, json!({"size": 2})));
    drop(lag);

    w.settle();
    assert_eq!(w.children(&gadget).len(), 1);
    assert_eq!(w.writes().iter().filter(|write| write.resource == "gadgets").count(), 1, "{:#?}", w.writes());
}

#[test]
fn a_watch_stops_when_nothing_needs_it_and_starts_again_when_something_does() {
    let w = world();
    let gadget = platform_with_own_kind(&w);
    let app = w.ready(&w.app(json!({"size": 1})));
    let first = w.child("part", &gadget);
    let controller = format!(r#"controller="composite/apps.{}""#, w.group);

    w.edit(&app, json!({"size": 0}));
    // The garbage collector may not know so new a kind yet, and a foreground deletion waits for it.
    w.until(&app, "pruning", |_| w.find(&first).is_none_or(|part| part.is_deleting()));
    w.gone(&first);
    until("the watch has stopped", || w.engine().metric("engine_watches_stopped_total", &[&controller]) >= 1.0);

    w.ready(&w.edit(&app, json!({"size": 1})));
    w.set_status(&w.child("part", &gadget), json!({"phase": "watched again"}));
    shows(&w, &app, "text", "watched again");
}
