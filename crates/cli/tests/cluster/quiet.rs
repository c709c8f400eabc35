//! Nothing changed, nothing written: item 9 of the contract, and the budget for when something did.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::prelude::*;

/// Composes children that the API server stores differently from how they were sent.
fn rewritten_children(call: &mut Call) {
    let quota = json!({"spec": {"hard": {"cpu": "0.5", "memory": "1024Mi", "pods": 10}}});
    call.compose("quota", object("v1", "ResourceQuota", "quota").with(quota));
    let subjects = json!({
        "subjects": [{"kind": "Group", "name": "team"}],
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"},
    });
    call.compose("binding", object("rbac.authorization.k8s.io/v1", "RoleBinding", "binding").with(subjects));
    call.compose("secret", secret("text"));
    call.compose("part", widget(1.0).with(json!({"status": {"ignored": true}})));
    call.set_status("text", "steady");
    call.set_condition("Routed", "Done");
    call.response.add_result(Severity::Normal, "all is well");
}

fn allow_rewritten_children(w: &World) {
    w.allow("", &["resourcequotas"]);
    w.allow(RBAC_GROUP, &["rolebindings", "clusterroles"]);
}

/// The writes to the composite and its children since the first `skipped`, and how many events came with them.
fn cost_since(w: &World, skipped: usize) -> (Vec<Write>, usize) {
    w.settle();
    let writes = w.writes().split_off(skipped);
    let of = |resources: &[&str]| writes.iter().filter(|it| resources.contains(&&*it.resource)).cloned().collect();
    let events: Vec<_> = of(&["events"]);
    (of(&["apps", "apps/status", "configmaps"]), events.iter().filter(|it| !it.name.contains(&w.id)).count())
}

#[test]
fn runs_that_a_ttl_starts_write_nothing() {
    let w = world();
    allow_rewritten_children(&w);
    let function = w.platform(|call| {
        rewritten_children(call);
        call.set_ttl(1);
    });
    w.ready(&w.app(json!({})));

    let (writes, calls) = (w.settle(), function.calls());
    until("it has run again and again", || function.calls() >= calls + 3);
    assert_eq!(w.writes()[writes..], []);
}

#[test]
fn a_restart_writes_nothing_but_catches_up_with_what_it_missed() {
    let w = World::private(PLUMB, &[]);
    allow_rewritten_children(&w);
    let function = w.platform(rewritten_children);
    let app = w.ready(&w.app(json!({})));
    let paused =
        w.create(&w.composite("App", "paused", json!({})).with(json!({"metadata": {"annotations": {PAUSED: "true"}}})));
    w.until(&paused, "paused", |app| app.fails("Synced"));

    let (writes, calls) = (w.settle(), function.calls());
    w.engine().restart_after(|| {});
    until("the new engine has run the composite", || function.calls() > calls);
    w.settle();
    assert_eq!(w.writes()[writes..], []);

    let part = w.child("part", &widget(1));
    w.engine().restart_after(|| drop(w.edit(&part, json!({"size": 5}))));
    assert_eq!(w.child("part", &widget(1)).uid(), part.uid());
    w.ready(&app);
}

#[test]
fn a_new_composite_and_a_new_revision_stay_within_the_budget() {
    const CHILDREN: usize = 5;
    const CHANGED: usize = 2;
    let w = world();
    let function = w.platform(|call| {
        for index in 0..CHILDREN {
            let word = call.input("word").as_str().filter(|_| index < CHANGED).unwrap_or("first").to_owned();
            call.compose(&format!("map-{index}"), config_map(word));
        }
    });
    // A pass that takes long, as on a busy machine, rightly spends one more write on saying so.
    let interim = |app: &Value, generation| {
        let says_so = |it: &Value| it.holds("Reconciling") && it.generation() >= generation;
        usize::from(w.history(app).iter().any(says_so))
    };

    let app = w.ready(&w.app(json!({})));
    let (writes, events) = cost_since(&w, 0);
    assert!(writes.len() <= CHILDREN + 2 + interim(&app, 0) && events <= 1, "{events} events, {writes:#?}");

    let before = w.writes().len();
    w.publish(&w.composition("App", [step_saying(&function, "second")]));
    w.child("map-1", &config_map("second"));
    let (writes, events) = cost_since(&w, before);
    let budget = CHANGED + 2 + interim(&app, app.generation() + 1);
    assert!(writes.len() <= budget && events <= 1, "{events} events, {writes:#?}");
}

#[test]
fn a_function_that_never_gives_the_same_answer_is_named_in_a_warning() {
    let (w, counter) = (world(), AtomicUsize::new(0));
    let function = w.platform(move |call| {
        call.compose("map", config_map(counter.fetch_add(1, Ordering::Relaxed).to_string()));
    });
    let app = w.app(json!({}));

    let names_it = |it: &Value| it["type"] == "Warning" && it["message"].as_str().unwrap().contains(&function.name);
    until("a warning names the function", || w.events(&app).iter().any(names_it));
    assert!(!w.get(&app).holds("Ready"), "its child never stops changing");
    // Such a composite would go on working for the rest of the suite.
    w.delete(&app);
    w.gone(&app);
}
