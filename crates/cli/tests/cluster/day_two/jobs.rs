//! A composed Job that its TTL removes stays finished.

use super::*;

fn job(image: &Value) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "migrate", "image": image}]});
    object("batch/v1", "Job", "migrate")
        .with(json!({"spec": {"ttlSecondsAfterFinished": 0, "template": {"spec": pod}}}))
}

#[test]
fn a_job_that_finishes_and_expires_unseen_runs_again_only_for_a_new_spec() {
    let w = World::private(PLUMB, &[]);
    let labels = json!({"rbac.crossplane.io/aggregate-to-crossplane": "true"});
    let rules = json!([{"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["*"]}]);
    let role = object(&format!("{RBAC_GROUP}/v1"), "ClusterRole", &w.id);
    w.create(&role.with(json!({"metadata": {"labels": labels}, "rules": rules})));
    w.platform(|call| {
        call.compose("migrate", job(&call.spec("text")));
        call.set_status("size", call.observed("migrate")["status"]["succeeded"].as_i64().unwrap_or_default());
    });
    let manifest = w.composite("App", "app", json!({"text": "v1"}));
    let app = w.ready(&w.create(&manifest));
    let first = w.get(&w.here(job(&json!("v1"))));
    w.engine().restart_after(|| {
        let time = "2026-01-01T00:00:00Z";
        let done = ["SuccessCriteriaMet", "Complete"]
            .map(|it| json!({"type": it, "status": "True", "lastTransitionTime": time}));
        w.set_status(&first, json!({"succeeded": 1, "startTime": time, "completionTime": time, "conditions": done}));
        w.delete(&first);
    });
    w.gone(&first);
    w.ready(&shows(&w, &app, "size", 1));

    w.ready(&w.replace_with(&manifest.with(json!({"spec": {"size": 5}}))));
    consistently("the Job stays away", || w.find(&first).is_none());
    w.ready(&w.edit(&app, json!({"text": "v2"})));
    let second = w.get(&first);

    // One that is still running does not outlast its composite.
    w.delete(&app);
    w.gone(&second);
}
