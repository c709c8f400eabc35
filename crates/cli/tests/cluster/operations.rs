//! Operations, and the CronOperations and WatchOperations that create them.

use std::sync::Arc;

use crate::prelude::*;

const OPS: &str = "ops.crossplane.io/v1alpha1";
const WATCHED: &str = "ops.crossplane.io/watched-resource";

fn pipeline(function: &TestFunction) -> Value {
    json!({"pipeline": [step(function).with(json!({"step": "only"}))]})
}

fn operation(w: &World, name: &str, spec: Value) -> Value {
    w.create(&object(OPS, "Operation", &format!("{}-{name}", w.id)).with(json!({"spec": spec})))
}

fn trigger(w: &World, kind: &str, name: &str, function: &TestFunction, spec: Value) -> Value {
    let spec = spec.with(json!({"operationTemplate": {"spec": pipeline(function)}}));
    w.create(&object(OPS, kind, &format!("{}-{name}", w.id)).with(json!({"spec": spec})))
}

fn watching(w: &World) -> Value {
    json!({"watch": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": w.id, "matchLabels": {"watched": "yes"}}})
}

fn watched(w: &World, name: &str, value: &str) -> Value {
    w.apply(&w.here(config_map(value).named(name)).with(json!({"metadata": {"labels": {"watched": "yes"}}})))
}

/// The Operations that a trigger has created, by name.
fn runs(w: &World, trigger: &Value) -> Vec<Value> {
    let mut all = w.list(&object(OPS, "Operation", ""));
    all.retain(|run| run["metadata"]["ownerReferences"][0]["uid"] == trigger.uid());
    all
}

/// The value in the watched object that each call was shown, or null if it had gone.
fn values_seen(function: &TestFunction) -> Value {
    let shown = |request: &plumb_function::protocol::Request| {
        let found = request.required_resources[WATCHED].items.first();
        found.map_or(Value::Null, |found| found.resource["data"]["value"].clone())
    };
    function.requests().iter().map(shown).collect()
}

fn gated(w: &World) -> (Arc<TestFunction>, Gate) {
    let gate = Gate::default();
    let entrance = gate.clone();
    (w.function(move |_| entrance.pass()), gate)
}

#[test]
fn an_operation_waits_for_its_function_and_runs_once_though_its_status_is_hard_to_save() {
    let w = world();
    let (made, gate) = (w.here(config_map("made").named("made")), Gate::default());
    let (desired, entrance) = (made.clone(), gate.clone());
    let function = w.serve(Protocol::V1, move |call| {
        entrance.pass();
        call.compose("it", desired.clone());
        call.response.output = Some(json!({"count": 1}).into());
    });
    let once = operation(&w, "once", pipeline(&function));
    w.until(&once, "waiting", |once| once.reason("ValidPipeline") == "MissingFunction");
    w.install(&function);
    gate.await_arrivals(1);
    w.until(&once, "running", |once| once.holds("ValidPipeline") && once.states("Succeeded", "Unknown"));

    let fault = w.proxy().inject(Requests::status_writes(once.name()), Effect::Fail(500));
    gate.open();
    fault.await_hits(2);
    drop(fault);
    let done = w.until(&once, "done", |once| once.holds("Succeeded") && once.holds("Ready"));
    assert_eq!(done["status"]["pipeline"], json!([{"step": "only", "output": {"count": 1}}]));
    let reference = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": w.id, "name": "made"});
    assert_eq!(
        (&done["status"]["appliedResourceRefs"], &done["status"]["failures"]),
        (&json!([reference]), &Value::Null)
    );
    assert!(w.get(&made)["metadata"]["ownerReferences"].is_null());

    w.until(&w.annotate(&once, PAUSED, "true"), "paused", |once| once.reason("Synced") == "ReconcilePaused");
    assert_eq!(w.ready(&w.annotate(&once, PAUSED, "false"))["status"]["pipeline"], done["status"]["pipeline"]);
    let edited = w.failing(&w.edit(&once, json!({"retryLimit": 9})), "runs once");
    assert_eq!((function.calls(), &edited.condition("Succeeded")["status"]), (1, &json!("True")));
}

#[test]
fn failures_are_counted_up_to_the_limit_and_what_was_applied_is_recorded() {
    let w = world();
    let (good, bad) = (w.here(config_map("x").named("good")), w.here(widget(-1).named("bad")));
    let function = w.function(move |call| {
        call.compose("a", good.clone());
        call.compose("b", bad.clone());
    });
    let doomed = operation(&w, "doomed", pipeline(&function).with(json!({"retryLimit": 3})));
    let failed = w.until(&doomed, "failed", |doomed| doomed.fails("Succeeded"));
    assert!(failed.message("Succeeded").starts_with(r#"failure limit of 3 reached: cannot apply resource "b""#));
    assert!(failed.holds("Stalled") && failed["status"]["failures"] == 3);
    assert_eq!(failed["status"]["appliedResourceRefs"][0]["name"], "good");
    consistently("it has had three attempts", || function.calls() == 3);
}

#[test]
fn a_deleted_operation_applies_no_more() {
    let (w, gate) = (world(), Gate::default());
    let [first, second] = ["first", "second"].map(|name| w.here(config_map("x").named(name)));
    let desired = [first.clone(), second.clone()];
    let function = w.function(move |call| desired.iter().for_each(|it| call.compose(it.name(), it.clone())));
    let _held = w.proxy().inject(Requests::writes(&w.path(&first)), Effect::Hold(gate.clone()));
    let runaway = operation(&w, "runaway", pipeline(&function));
    gate.await_arrivals(1);
    w.delete(&runaway);
    gate.open();
    w.until(&first, "applied", |_| true);
    consistently("the next is not", || w.find(&second).is_none());
}

#[test]
fn a_trigger_that_cannot_create_operations_is_not_ready_and_leaves_a_strangers_alone() {
    let w = world();
    let function = w.function(|_| {});
    let stranger = w.ready(&operation(&w, "copy", pipeline(&function)));
    w.patch(&stranger, json!({"metadata": {"labels": {"ops.crossplane.io/cronoperation": format!("{}-cron", w.id)}}}));
    let spec = json!({"schedule": "@yearly", "successfulHistoryLimit": 0});
    let cron = w.ready(&trigger(&w, "CronOperation", "cron", &function, spec));
    assert!(w.find(&stranger).is_some());

    let watch = trigger(&w, "WatchOperation", "watch", &function, watching(&w));
    let template = |metadata: Value| json!({"operationTemplate": {"metadata": metadata}});
    for (trigger, vitality) in [(&cron, "Scheduling"), (&watch, "Watching")] {
        w.edit(trigger, template(json!({"labels": {"team": "a b"}})));
        let stalled = w.failing(trigger, "spec.operationTemplate.metadata.labels");
        assert!(stalled.holds("Stalled") && stalled.fails("Ready") && stalled.fails(vitality));
        w.edit(trigger, template(json!({"labels": null, "annotations": {"a b": "c"}})));
    }
    w.edit(&cron, json!({"schedule": "@every 1s"}));
    watched(&w, "a", "due");
    for (trigger, vitality) in [(&cron, "Scheduling"), (&watch, "Watching")] {
        let refused = w.failing(trigger, "cannot create an Operation");
        assert!(refused.fails("Ready") && refused.fails(vitality));
        w.delete(trigger);
    }
}

#[test]
fn a_trigger_with_the_longest_name_creates_operations() {
    let w = world();
    let function = w.function(|_| {});
    let name = "a".repeat(253 - w.id.len() - 1);
    watched(&w, "a", "due");
    for (kind, spec) in [("CronOperation", json!({"schedule": "@every 1s"})), ("WatchOperation", watching(&w))] {
        let trigger = trigger(&w, kind, &name, &function, spec);
        w.until(&trigger, "telling of a success", |trigger| trigger["status"]["lastSuccessfulTime"].is_string());
        w.delete(&trigger);
    }
}

#[test]
fn neither_a_replace_nor_a_restore_repeats_a_run() {
    let w = world();
    let [for_once, for_watch] = [(); 2].map(|()| w.function(|_| {}));
    let annotated = |object: &Value, name: &str| {
        w.until(object, name, |object| object["metadata"]["annotations"][name].is_string())
    };
    let once = annotated(&operation(&w, "once", pipeline(&for_once)), "plumbline.dev/finished");
    let watch = trigger(&w, "WatchOperation", "watch", &for_watch, watching(&w));
    let map = watched(&w, "a", "old");
    annotated(&watch, "plumbline.dev/handled");
    let run = annotated(&runs(&w, &watch)[0], "plumbline.dev/finished");
    for object in [&once, &watch] {
        w.patch(object, json!({"metadata": {"annotations": null}}));
    }
    let saved = [annotated(&watch, "plumbline.dev/handled"), annotated(&once, "plumbline.dev/finished"), run, map];

    for object in &saved {
        // The garbage collector may have taken the run already.
        drop(w.try_delete(object, &json!({})));
        w.gone(object);
        w.settle();
    }
    let restored = saved.map(|mut object| {
        object.as_object_mut().unwrap().remove("status");
        let kept = ["name", "namespace", "labels", "annotations"];
        object["metadata"].as_object_mut().unwrap().retain(|field, _| kept.contains(&field.as_str()));
        w.create(&object)
    });
    let [watch, once, run, _] = &restored;
    w.until(once, "finished", |once| once.holds("Succeeded"));
    w.until(run, "taken back", |run| run.holds("Succeeded") && runs(&w, watch).len() == 1);
    shows(&w, watch, "watchingResources", 1);
    w.settle();
    assert_eq!((for_once.calls(), for_watch.calls()), (1, 1));

    watched(&w, "a", "new");
    until("a change still has its run", || for_watch.calls() == 2);
    w.delete(watch);
}

#[test]
fn a_cron_operation_follows_its_concurrency_policy_and_history_limit() {
    let w = world();
    let (function, gate) = gated(&w);
    let spec = json!({"schedule": "61 * * * *", "concurrencyPolicy": "Forbid", "successfulHistoryLimit": 1});
    let cron = w.failing(&trigger(&w, "CronOperation", "cron", &function, spec), r#"spec.schedule "61 * * * *""#);
    assert!(cron.holds("Stalled") && cron.reason("Scheduling") == "ScheduleInvalid");

    w.ready(&w.edit(&cron, json!({"schedule": "@every 1s"})));
    gate.await_arrivals(1);
    consistently("the next run waits", || runs(&w, &cron).len() == 1);
    let first = runs(&w, &cron).remove(0);
    assert_eq!(w.get(&cron)["status"]["runningOperationRefs"], json!([{"name": first.name()}]));
    w.edit(&cron, json!({"concurrencyPolicy": "Replace"}));
    w.gone(&first);

    w.edit(&cron, json!({"concurrencyPolicy": "Allow"}));
    until("runs overlap", || runs(&w, &cron).len() > 2);
    gate.open();
    w.edit(&cron, json!({"schedule": "@yearly"}));
    until("one run is kept", || matches!(&runs(&w, &cron)[..], [run] if run.holds("Succeeded")));
    w.until(&cron, "telling of that run", |cron| cron["status"]["lastSuccessfulTime"].is_string());
    let paused =
        w.until(&w.annotate(&cron, PAUSED, "true"), "paused", |cron| cron.reason("Scheduling") == "SchedulePaused");
    assert!(paused["status"]["lastSuccessfulTime"].is_string());
}

#[test]
fn a_watch_operation_sees_each_change_and_comes_to_rest_though_it_writes_what_it_watches() {
    let w = world();
    let function = w.function(|call| {
        let Some(seen) = call.request.required_resources[WATCHED].items.first() else { return };
        let metadata = json!({"namespace": seen.resource["metadata"]["namespace"], "annotations": {"seen": "yes"}});
        call.compose("it", object("v1", "ConfigMap", seen.resource.name()).with(json!({"metadata": metadata})));
    });
    let watch = w.ready(&trigger(&w, "WatchOperation", "watch", &function, watching(&w)));
    w.create(&w.here(config_map("other").named("other")));
    let map = watched(&w, "a", "one");
    until("its own write has had a run", || function.calls() == 2);
    w.settle();
    assert_eq!(w.get(&watch)["status"]["watchingResources"], 1);
    w.delete(&map);
    until("the deletion has had a run", || function.calls() > 2);
    assert_eq!(values_seen(&function), json!(["one", "one", null]));

    let mislabelled = watching(&w).with(json!({"watch": {"matchLabels": {"a b": "c"}}}));
    let bad = w.failing(&trigger(&w, "WatchOperation", "bad", &function, mislabelled), "spec.watch.matchLabels");
    assert!(bad.fails("Watching") && bad.holds("Stalled"));
    let unknown = watching(&w).with(json!({"watch": {"kind": "ConfigMop"}}));
    w.delete(&w.failing(&trigger(&w, "WatchOperation", "unknown", &function, unknown), "did you mean ConfigMap?"));
}

#[test]
fn a_change_that_must_wait_for_its_turn_or_for_a_pause_is_not_lost() {
    let w = world();
    let (function, gate) = gated(&w);
    let spec = watching(&w).with(json!({"concurrencyPolicy": "Forbid"}));
    let watch = w.ready(&trigger(&w, "WatchOperation", "watch", &function, spec));
    watched(&w, "a", "first");
    gate.await_arrivals(1);
    watched(&w, "b", "second");
    w.until(&watch, "behind", |watch| watch.fails("UpToDate"));
    assert_eq!(runs(&w, &watch).len(), 1);
    gate.open();
    until("both have succeeded", || runs(&w, &watch).iter().filter(|run| run.holds("Succeeded")).count() == 2);

    w.until(&w.annotate(&watch, PAUSED, "true"), "paused", |watch| watch.reason("Watching") == "WatchPaused");
    watched(&w, "a", "third");
    consistently("nothing runs", || function.calls() == 2);
    w.annotate(&watch, PAUSED, "false");
    until("the change has had its run", || function.calls() > 2);
    w.settle();
    assert_eq!(values_seen(&function), json!(["first", "second", "third"]));
}

#[test]
fn a_restart_neither_repeats_a_finished_run_nor_loses_a_due_one() {
    let w = World::private(PLUMB, &[]);
    let [for_once, for_watch, for_cron] = [(); 3].map(|()| w.function(|_| {}));
    let forgetful = json!({"successfulHistoryLimit": 0});
    let once = w.ready(&operation(&w, "once", pipeline(&for_once)));
    let watch = trigger(&w, "WatchOperation", "watch", &for_watch, watching(&w).with(forgetful.clone()));
    let [_, _, doomed] = ["same", "edited", "doomed"].map(|name| watched(&w, name, "old"));
    let cron =
        w.ready(&trigger(&w, "CronOperation", "cron", &for_cron, forgetful.with(json!({"schedule": "@yearly"}))));
    until("the first runs have come and gone", || for_watch.calls() == 3 && runs(&w, &watch).is_empty());

    w.engine().restart_after(|| {
        watched(&w, "edited", "new");
        w.delete(&doomed);
        w.set_status(&cron, json!({"lastScheduleTime": "2020-01-01T00:00:00Z"}));
    });
    until("the due runs have come and gone", || {
        (for_watch.calls(), for_cron.calls()) == (5, 1) && runs(&w, &watch).is_empty() && runs(&w, &cron).is_empty()
    });
    let settled = w.settle();
    w.engine().restart_after(|| {});
    assert_eq!(w.settle(), settled);
    assert_eq!([&for_once, &for_watch, &for_cron].map(|function| function.calls()), [1, 5, 1]);
    let seen = values_seen(&for_watch);
    assert!([json!("new"), Value::Null].iter().all(|value| seen.as_array().unwrap()[3..].contains(value)), "{seen}");
    [once, watch, cron].iter().for_each(|object| w.delete(object));
}
