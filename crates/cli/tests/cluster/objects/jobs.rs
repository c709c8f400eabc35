//! Jobs with a TTL. The test cluster has no controller for either, so the tests finish and remove them.

use super::*;

fn job(w: &World, name: &str, image: &str) -> Value {
    let container = json!({"name": "main", "image": image, "resources": {"limits": {"cpu": "1000m"}}});
    let template = json!({"spec": {"restartPolicy": "Never", "containers": [container]}});
    w.here(object("batch/v1", "Job", name)).with(json!({"spec": {"ttlSecondsAfterFinished": 0, "template": template}}))
}

fn complete_and_remove(w: &World, job: &Value) {
    let conditions = ["SuccessCriteriaMet", "Complete"].map(|kind| json!({"type": kind, "status": "True"}));
    w.set_status(job, json!({"startTime": NOW, "completionTime": NOW, "succeeded": 1, "conditions": conditions}));
    w.delete(job);
}

fn started(w: &Objects, job: &Value, spec: Value) -> Value {
    let object = w.wrap(job, spec.with(json!({"readiness": {"policy": "DeriveFromObject"}})));
    w.until(&object, "waiting for its Job", |object| object.holds("Synced") && object.fails("Ready"))
}

#[test]
fn a_job_that_is_removed_at_its_end_runs_again_only_for_a_new_spec() {
    let w = Objects::private(&[]);
    let (task, fixed) = (job(&w, "task", "task:1"), job(&w, "fixed", "task:1"));
    let object = started(&w, &task, json!({}));
    let never_updated = started(&w, &fixed, json!({"managementPolicies": ["Observe", "Create", "Delete"]}));

    w.engine().restart_after(|| [&task, &fixed].into_iter().for_each(|job| complete_and_remove(&w, job)));
    for (object, job) in [(&object, &task), (&never_updated, &fixed)] {
        assert_eq!(shown(&w.ready(object))["status"]["succeeded"], 1);
        w.gone(job);
    }

    w.engine().restart_after(|| {
        w.patch(&object, json!({"metadata": {"annotations": null, "finalizers": null}}));
        w.revise(&object, json!({"metadata": {"labels": {"chart": "2"}}}));
    });
    w.ready(&object);
    w.settle();
    assert_eq!((w.find(&task), w.find(&fixed)), (None, None));

    w.until(&w.revise(&object, job(&w, "task", "task:2")), "running again", |object| object.fails("Ready"));
    complete_and_remove(&w, &w.until(&task, "made again", |_| true));
    w.ready(&object);
    w.gone(&task);
    w.remove(&object);
    w.remove(&never_updated);
}

#[test]
fn a_job_that_has_not_finished_is_made_again_and_never_keeps_the_finalizer() {
    let w = Objects::shared();
    let (first, second) = (job(&w, "first", "task:1"), job(&w, "second", "task:1"));
    let object = started(&w, &first, json!({}));
    w.delete(&first);
    w.until(&first, "made again", |job| job.uid() != shown(&object).uid());

    w.revise(&object, second.clone());
    w.gone(&first);
    w.remove(&object);
    assert_eq!(w.find(&second), None);

    w.remove(&started(&w, &first, json!({"managementPolicies": ["Observe", "Create", "Update"]})));
    assert_eq!(w.get(&first)["metadata"]["finalizers"], Value::Null);
}

#[test]
fn an_outcome_outlives_an_outdated_annotation_and_a_new_config_asks_whether_it_counts() {
    let w = Objects::shared();
    let task = job(&w, "task", "task:1");
    let object = started(&w, &task, json!({}));
    let finish = || {
        complete_and_remove(&w, &w.until(&task, "made", |_| true));
        w.gone(&task);
        w.ready(&object)
    };
    let exported = finish()["metadata"]["annotations"].clone();
    w.until(&w.revise(&object, job(&w, "task", "task:2")), "running again", |object| object.fails("Ready"));
    finish();
    w.settle();
    let relabelled = json!({"forProvider": {"manifest": {"metadata": {"labels": {"chart": "2"}}}}});
    w.ready(&w.patch(&object, json!({"metadata": {"annotations": exported}, "spec": relabelled})));
    assert_eq!(w.find(&task), None);

    let move_to = |config: &str| {
        w.config(config, w.store(config, &std::fs::read_to_string(w.engine_kubeconfig()).unwrap()));
        let asks = |object: &Value| object.holds("Stalled") && object.reason("Stalled") == "JobUndecided";
        let asking = w.until(&w.edit(&object, through(config)), "asking", asks);
        assert!(!asking.holds("Ready") && asking.message("Stalled").ends_with(&format!("job-decision=run:{config}")));
    };
    move_to("renamed");
    w.ready(&w.annotate(&object, "plumbline.dev/job-decision", "done:renamed"));
    move_to("elsewhere");
    assert_eq!(w.find(&task), None);
    w.annotate(&object, "plumbline.dev/job-decision", "run:elsewhere");
    w.until(&object, "running again", |object| object.holds("Synced") && object.fails("Ready"));
    w.settle();
    // The earlier config leads to the same Job. If it took the finalizer off, an update would put it back.
    let this_run = format!("for generation {}", w.get(&object)["metadata"]["generation"]);
    assert!(w.events(&object).iter().all(|event| !event["message"].to_string().contains(&this_run)));
    assert_eq!(w.get(&task)["metadata"]["finalizers"], json!(["plumbline.dev/job-outcome"]));
    w.remove(&finish());
}
