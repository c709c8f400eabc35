//! When an Object is Ready.

use super::*;

fn pod(image: &str) -> Value {
    json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "main", "image": image}]}})
}

fn job(w: &World) -> Value {
    let template = pod("task:1").with(json!({"spec": {"restartPolicy": "Never"}}));
    w.here(object("batch/v1", "Job", "task")).with(json!({"spec": {"template": template}}))
}

fn all_true(conditions: [(&str, &str); 2]) -> Value {
    let condition =
        |(kind, reason)| json!({"type": kind, "status": "True", "reason": reason, "lastTransitionTime": NOW});
    conditions.into_iter().map(condition).collect()
}

#[test]
fn a_v1alpha1_object_is_ready_once_its_job_completes() {
    let w = Objects::shared();
    let spec =
        json!({"managementPolicy": "Default", "deletionPolicy": "Delete", "readiness": {"policy": "DeriveFromObject"}});
    let object = w.wrap_as(DEPRECATED, &job(&w), spec);
    w.until(&object, "waiting", |object| object.fails("Ready") && object.holds("Synced"));

    let conditions = all_true([("SuccessCriteriaMet", "CompletionsReached"), ("Complete", "CompletionsReached")]);
    w.set_status(&job(&w), json!({"startTime": NOW, "completionTime": NOW, "succeeded": 1, "conditions": conditions}));
    w.ready(&object);
}

#[test]
fn a_failed_job_is_stalled_with_its_reason_though_all_its_conditions_are_true() {
    let w = Objects::shared();
    let object = w.wrap(&job(&w), json!({"readiness": {"policy": "AllTrue"}}));
    w.until(&object, "Synced", |object| object.holds("Synced"));

    let conditions = all_true([("FailureTarget", "BackoffLimitExceeded"), ("Failed", "BackoffLimitExceeded")]);
    w.set_status(&job(&w), json!({"startTime": NOW, "failed": 7, "conditions": conditions}));
    let stalled = w.until(&object, "Stalled", |object| object.holds("Stalled"));
    assert!(stalled.fails("Ready") && stalled.message("Stalled").contains("BackoffLimitExceeded"));
}

#[test]
fn ready_stays_under_its_old_generation_until_a_deployment_has_rolled_out() {
    let w = Objects::shared();
    let spec = json!({"spec": {"replicas": 1, "selector": {"matchLabels": {"app": "a"}}, "template": pod("server:1")}});
    let target = w.here(object("apps/v1", "Deployment", "server")).with(spec);
    let object = w.wrap(&target, json!({"readiness": {"policy": "DeriveFromObject"}}));
    let roll_out = |generation: i64| {
        w.until(&target, "applied", |target| target.generation() == generation);
        let conditions =
            all_true([("Available", "MinimumReplicasAvailable"), ("Progressing", "NewReplicaSetAvailable")]);
        let counts = json!({"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
        w.set_status(&target, counts.with(json!({"observedGeneration": generation, "conditions": conditions})));
        w.ready(&object);
    };
    roll_out(1);

    w.revise(&object, json!({"spec": {"template": pod("server:2")}}));
    let during = w.until(&object, "acted on", |object| object.holds("Synced"));
    assert!(during.holds("Reconciling") && !during.holds("Ready") && during.condition("Ready")["status"] == "True");
    roll_out(2);
}

#[test]
fn a_refused_update_does_not_advance_ready() {
    let w = Objects::shared();
    let object = w.ready(&w.wrap(&w.map("target", "1").with(json!({"immutable": true})), json!({})));
    let refused = w.failing(&w.revise(&object, config_map("2")), "immutable");
    assert_eq!(refused.condition("Ready"), object.condition("Ready"));
    w.ready(&w.revise(&object, config_map("1")));
}

#[test]
fn a_query_follows_its_target_and_says_where_it_does_not_fit() {
    let w = Objects::shared();
    let target = w.here(widget(1).named("part"));
    let object =
        w.wrap(&target, json!({"readiness": {"policy": "DeriveFromCelQuery", "celQuery": "object.status.up"}}));
    w.until(&object, "explained", |object| object.fails("Ready") && object.message("Ready").contains("line 1, column"));

    w.set_status(&target, json!({"up": true}));
    w.ready(&object);
    w.set_status(&target, json!({"up": false}));
    w.until(&object, "unavailable", |object| object.fails("Ready") && object.reason("Ready") == "Unavailable");
}

#[test]
fn a_composite_is_ready_for_an_edit_only_once_its_object_has_applied_it() {
    let w = Objects::shared();
    let (target, wrapper) = (w.map("target", ""), w.wrapper(&w.map("target", ""), json!({})));
    w.platform(move |call| {
        let spec = json!({"spec": {"forProvider": {"manifest": config_map(call.spec("text"))}}});
        call.compose_and_await("object", wrapper.clone().with(spec));
    });
    let app = w.ready(&w.app(json!({"text": "1"})));
    w.ready(&w.edit(&app, json!({"text": "2"})));
    assert_eq!(w.get(&target)["data"]["value"], "2");
}
