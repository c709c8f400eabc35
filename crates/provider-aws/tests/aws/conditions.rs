//! Conditions that never vanish, and each way in which ACK's go stale.

use crate::prelude::*;

#[test]
fn resource_synced_survives_the_pass_after_the_finalizer_that_neither_creates_nor_updates() {
    let t = Tenant::shared();
    let created = t.synced(&t.create(&bucket(&t)));
    assert_settled(&t, &created);
    assert_eq!(t.get(&created)["status"], created["status"], "no condition has moved, nor its time");

    let history = t.history(&created);
    let reported = history.iter().skip_while(|version| version.conditions().is_empty());
    assert!(
        reported.clone().all(|version| [SYNCED, "Ready", "UpToDate"].iter().all(|it| !version.condition(it).is_null()))
    );
    assert!(reported.skip_while(|version| !version.holds(SYNCED)).all(|version| version.holds(SYNCED)));
    assert_eq!(created["status"]["observedGeneration"], 1);
}

#[test]
fn a_terminal_error_is_listed_before_ready_is_not_retried_and_stays_as_false() {
    let t = Tenant::shared();
    let refusal = t.aws.refuse("CreateQueue", 400, "InvalidAttributeValue");
    let object = t.says(&t.create(&queue(&t)), TERMINAL, "True", "sqs:CreateQueue failed: InvalidAttributeValue");
    let place = |kind| object.conditions().iter().position(|condition| condition["type"] == kind).unwrap();
    assert!(
        place(TERMINAL) < place("Ready") && object.fails("Ready") && object.fails(SYNCED) && object.holds("Stalled")
    );
    consistently("it is not tried again", || t.aws.mutations() == ["CreateQueue"]);

    drop(refusal);
    let mended = t.synced(&t.edit(&object, json!({"delaySeconds": "1"})));
    assert!(mended.fails(TERMINAL) && mended.condition("Stalled").is_null());
}

#[test]
fn an_update_that_aws_accepts_and_ignores_is_not_called_synced() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&queue(&t)));
    let _deaf = t.aws.script("SetQueueAttributes", |_| Some(Answer::ok("{}")));
    t.edit(&object, json!({"delaySeconds": "9"}));
    let behind = t.says(&object, "UpToDate", "False", "still differs in spec.delaySeconds");
    assert!(behind.fails(SYNCED) && !behind.holds("Ready"));
}

#[test]
fn a_pause_stops_all_calls_and_its_end_takes_effect_at_once() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&queue(&t)));
    t.annotate(&object, "crossplane.io/paused", "true");
    t.until(&object, "paused", |it| it.reason(SYNCED) == "ReconcilePaused");
    t.aws.clear();
    t.edit(&object, json!({"delaySeconds": "9"}));
    assert!(!t.says(&object, SYNCED, "False", "paused").holds("Ready") && t.aws.calls().is_empty());
    t.synced(&t.annotate(&object, "crossplane.io/paused", "false"));
    assert_eq!(queue_attribute(&t, "DelaySeconds"), "9");
}

#[test]
fn an_adopted_or_read_only_resource_that_vanishes_stops_being_ready() {
    let t = Tenant::shared();
    make_bucket(t.moto, &t.id);
    let fields = json!({"name": t.id}).to_string();
    let adopted =
        t.synced(&t.create(&directed(bucket(&t), &[("adoption-policy", "adopt"), ("adoption-fields", &fields)])));
    let watched = t.synced(&t.create(&directed(bucket(&t).named("watched"), &[("read-only", "true")])));
    t.moto.s3("DELETE", &t.id, "").unwrap();
    t.aws.clear();
    for object in [adopted, watched] {
        t.nudge(&object);
        assert!(!t.says(&object, "Ready", "False", "does not exist").holds(SYNCED));
    }
    assert_eq!(t.aws.mutations(), NOTHING);
}

#[test]
fn a_region_mismatch_is_written_to_the_status() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&queue(&t)));
    t.annotate(&object, "services.k8s.aws/region", "us-west-2");
    let refused = t.says(&object, TERMINAL, "True", "the resource is in region eu-west-1");
    assert!(refused.fails(SYNCED) && refused.fails("Ready"));
    assert_eq!(t.aws.mutations(), ["CreateQueue"]);
}

#[test]
fn an_unresolved_reference_or_bad_adoption_input_leaves_ready_present_and_not_true() {
    let t = Tenant::shared();
    let waiting = t.create(&queue(&t).with(json!({"spec": {"policyRef": {"from": {"name": "missing"}}}})));
    let waiting = t.says(&waiting, "ACK.ReferencesResolved", "Unknown", "spec.policyRef: Policy");
    assert!(waiting.states("Ready", "Unknown") && waiting.holds("Reconciling"));

    let bad = t.create(&directed(bucket(&t), &[("adoption-policy", "adopt"), ("adoption-fields", "name: x")]));
    assert!(t.says(&bad, TERMINAL, "True", "adoption-fields must be a JSON object").fails("Ready"));
    assert!(t.aws.calls().is_empty());
}

#[test]
fn deletion_recomputes_ready() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&queue(&t)));
    let _denied = t.aws.refuse("DeleteQueue", 403, "AccessDenied");
    t.delete(&object);
    let leaving = t.says(&object, RECOVERABLE, "True", "sqs:DeleteQueue failed");
    assert!(leaving.fails("Ready") && leaving.reason("Ready") == "Deleting");
}

#[test]
fn a_failed_status_write_is_retried_and_counted() {
    let t = Tenant::shared();
    let fault = t.proxy().inject(Requests::status_writes(&format!("/namespaces/{}/", t.id)).next(2), Effect::Fail(500));
    t.synced(&t.create(&queue(&t)));
    fault.await_hits(2);
    assert!(t.engine().metric("plumbline_status_write_failures_total", &[]) >= 1.0);
    assert_eq!(t.aws.mutations(), ["CreateQueue"]);
}

#[test]
fn a_read_only_resource_that_differs_from_its_spec_is_not_called_synced() {
    let t = Tenant::shared();
    t.moto.sqs("CreateQueue", json!({"QueueName": t.id, "Attributes": {"DelaySeconds": "1"}})).unwrap();
    let object = t.create(&directed(queue(&t), &[("read-only", "true")]).with(json!({"spec": {"delaySeconds": "5"}})));
    let differing = t.says(&object, "UpToDate", "False", "differs in spec.delaySeconds");
    assert!(differing.fails(SYNCED) && differing.holds("Ready"));
    t.remove(&object);
    assert_eq!((t.aws.mutations(), queue_attribute(&t, "DelaySeconds")), (Vec::new(), json!("1")));
}
