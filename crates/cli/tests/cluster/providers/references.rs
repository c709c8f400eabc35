//! References inside a list, which a provider's resolver applies whole.

use super::*;
use crate::planning::Planned;

fn rules(w: &World, db: &Value) -> Value {
    w.get(db)["spec"]["forProvider"]["rule"].take()
}

/// A Ready composite whose child has one rule, which is resolved.
fn resolved_app(w: &World) -> (Value, Value) {
    let app = w.app(json!({"extra": {"size": 1, "rule": [selecting("a").with(json!({"port": 80}))]}}));
    let db = w.child("db", &widget(0));
    assert!(Upjet::resolve(w, &db));
    Upjet::create(w, &db, UpjetClient::Async);
    (w.ready(&app), db)
}

#[test]
fn a_resolved_list_costs_one_write_and_then_stays_whatever_else_changes() {
    let w = World::private(PLUMB, &[]);
    let function = w.platform(one_database);
    let (app, db) = resolved_app(&w);
    let resolved = json!([selected("a").with(json!({"port": 80}))]);
    w.settle();
    assert_eq!((rules(&w, &db), w.get(&db).generation()), (resolved.clone(), 2));
    let writes = Vec::from_iter(w.writes().into_iter().filter(|write| write.resource == "widgets"));
    assert_eq!(writes.len(), 2, "its creation, and one more: {writes:#?}");

    restart_quietly(&w, &function);
    deliver(&w, &app, json!({"size": 2}), json!({"size": 2, "rule": resolved}));
    Upjet::apply_resolved(&w, &db, json!({"subnetId": "another reference"}));
    assert!(w.history(&app).iter().all(|app| !app.fails("Synced")));
    assert_eq!(rules(&w, &db), resolved, "the resolver has given the list up");
}

#[test]
fn edits_to_a_resolved_list_arrive_also_when_they_were_made_during_a_restart() {
    let w = World::private(PLUMB, &[]);
    w.platform(one_database);
    let (app, db) = resolved_app(&w);

    w.engine().restart_after(|| drop(w.edit(&app, json!({"extra": {"rule": [selecting("a")]}}))));
    until("the port has gone", || rules(&w, &db) == json!([selected("a")]));

    let grown = json!({"size": 1, "rule": [selecting("b"), selected("a")]});
    deliver(&w, &app, json!({"rule": [selecting("b"), selecting("a")]}), grown);
    assert!(Upjet::resolve(&w, &db));
    w.settle();
    assert_eq!(rules(&w, &db), json!([selected("b"), selected("a")]));

    w.engine().restart_after(|| drop(w.edit(&app, json!({"extra": {"rule": null}}))));
    until("the list has gone", || rules(&w, &db).is_null());
}

#[test]
fn what_was_resolved_outside_a_list_stays_for_as_long_as_its_reference() {
    let w = world();
    w.platform(one_database);
    let app = w.app(json!({"extra": {"subnetIdSelector": {"matchLabels": {"for": "db"}}, "rule": [selecting("a")]}}));
    let db = w.child("db", &widget(0));
    let subnets = json!({"subnetIdRefs": [{"name": "one"}], "subnetIds": ["subnet-1"]});
    Upjet::apply_resolved(&w, &db, subnets.clone().with(json!({"rule": [selected("a")]})));
    let outside = subnets.clone().with(json!({"subnetIdSelector": {"matchLabels": {"for": "db"}}}));
    w.settle();

    for label in ["b", "c"] {
        let rule = json!({"rule": [selecting(label)]});
        deliver(&w, &app, rule.clone(), outside.clone().with(rule));
        assert!(Upjet::resolve(&w, &db));
        assert_eq!(w.get(&db)["spec"]["forProvider"], outside.clone().with(json!({"rule": [selected(label)]})));
        w.settle();
    }
    deliver(&w, &app, json!({"rule": null}), outside);

    let vpc = json!({"vpcIdRef": {"name": "main"}});
    deliver(&w, &app, vpc.clone().with(json!({"subnetIdSelector": null})), subnets.with(vpc));
    Upjet::apply_resolved(&w, &db, json!({"vpcId": "vpc-1"}));
    assert_eq!(w.get(&db)["spec"]["forProvider"], json!({"vpcIdRef": {"name": "main"}, "vpcId": "vpc-1"}));
}

#[test]
fn drift_in_a_resolved_list_is_undone_and_what_was_resolved_stays() {
    let w = world();
    w.platform(one_database);
    let (_, db) = resolved_app(&w);
    w.settle();

    w.edit(&db, json!({"forProvider": {"rule": [selected("a").with(json!({"port": 22})), {"port": 23}]}}));
    until("the list is back", || rules(&w, &db) == json!([selected("a").with(json!({"port": 80}))]));
}

#[test]
fn a_plan_shows_our_edits_to_a_resolved_list_and_nothing_of_the_resolvers() {
    let w = world();
    w.platform(|call| match call.spec("text").as_str() {
        Some("no rules") => call.compose("db", managed(json!({"size": 1}))),
        _ => one_database(call),
    });
    resolved_app(&w);
    w.settle();

    let plan = |spec: Value| format!("{:?}", Planned::of(&w, &[&w.composite("App", "app", spec)], &[], 2));
    let resized = plan(json!({"extra": {"size": 2, "rule": [selecting("a").with(json!({"port": 80}))]}}));
    assert!(resized.contains("spec.forProvider.size") && !resized.contains("spec.forProvider.rule"), "{resized}");
    assert!(!resized.contains("plumbline.dev/"), "{resized}");
    let emptied = plan(json!({"text": "no rules"}));
    assert!(emptied.contains("spec.forProvider.rule"), "{emptied}");
}
