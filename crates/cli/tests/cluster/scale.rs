//! What keeps a large fleet fast and fair, shown by what happens while requests are held up.

use crate::prelude::*;

/// More than one composite has in flight.
const CHILDREN: usize = 20;
/// How many requests for one kind are in flight before the rest queue.
const IN_FLIGHT: usize = 32;

/// Defines a kind of the test's own, so that filling its queue holds up no other test.
fn gadget(w: &World) -> Value {
    w.create(&part_crd(&w.group, "Gadget"));
    let gadget = widget(1).with(json!({"apiVersion": format!("{}/v1", w.group), "kind": "Gadget"}));
    w.list(&w.here(gadget.clone()));
    gadget
}

#[test]
fn an_edit_overtakes_the_requests_of_other_composites() {
    let w = world();
    let like = gadget(&w);
    let template = like.clone();
    w.platform(move |call| {
        let name = call.composite().name().to_owned();
        for index in 0..if name == "app" { 1 } else { CHILDREN } {
            let (key, sized) = (format!("{name}-{index}"), json!({"spec": {"size": call.spec("size")}}));
            call.compose(&key, template.clone().named(&key).with(sized));
        }
    });
    let app = w.ready(&w.app(json!({"size": 1})));

    let gate = Gate::default();
    let crowd = Requests::writes(&format!("/namespaces/{}/gadgets/crowd-", w.id));
    let _held = w.proxy().inject(crowd, Effect::Hold(gate.clone()));
    let crowd = ["crowd-a", "crowd-b", "crowd-c"].map(|name| w.create(&w.composite("App", name, json!({"size": 1}))));
    gate.await_arrivals(IN_FLIGHT);

    w.edit(&app, json!({"size": 2}));
    let child = w.child("app-0", &like.with(json!({"spec": {"size": 2}})));
    // A request that is held for long enough times out, which frees its place too.
    assert!(crowd.iter().all(|other| !w.get(other).fails("Synced")), "{child} had to wait for the others");
    gate.open();
    crowd.iter().for_each(|other| drop(w.ready(other)));
}

#[test]
fn after_a_restart_children_that_the_server_rewrites_are_tried_side_by_side() {
    const QUOTAS: usize = 4;
    let w = World::private(PLUMB, &[]);
    w.allow("", &["resourcequotas"]);
    w.platform(|call| {
        for name in (0..QUOTAS).map(|index| format!("quota-{index}")) {
            call.compose(&name, object("v1", "ResourceQuota", &name).with(json!({"spec": {"hard": {"cpu": "0.5"}}})));
        }
    });
    let app = w.ready(&w.app(json!({})));

    let (gate, quotas) = (Gate::default(), format!("/namespaces/{}/resourcequotas", w.id));
    let mut held = None;
    w.engine().restart_after(|| held = Some(w.proxy().inject(Requests::writes(&quotas), Effect::Hold(gate.clone()))));
    gate.await_arrivals(QUOTAS);
    gate.open();
    w.ready(&app);
}

#[test]
fn a_list_whose_pages_change_in_length_misses_nothing() {
    const MAPS: usize = 130;
    let w = World::private(PLUMB, &[]);
    w.engine().restart_after(|| {
        let large = w.here(config_map("x".repeat(40_000))).with(json!({"metadata": {"labels": {"large": "true"}}}));
        (0..MAPS).for_each(|index| drop(w.create(&large.clone().named(&format!("map-{index}")))));
    });
    w.platform(|call| {
        let labels = plumb_function::protocol::MatchLabels { labels: [("large".into(), "true".into())].into() };
        let found = call.require("maps", &config_map(""), Match::Labels(labels));
        call.set_status("size", found.len());
    });
    shows(&w, &w.app(json!({})), "size", MAPS);
}
