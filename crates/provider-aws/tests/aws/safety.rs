//! Exactly one resource, and never somebody else's.

use std::sync::{Arc, Mutex};

use crate::prelude::*;

/// Kills the program while its create is on the way, before or after AWS acts on it. Returns the object once synced.
pub(crate) fn kill_during(t: &Tenant, operation: &str, manifest: &Value, takes_effect: bool) -> Value {
    let gate = Gate::default();
    let held = gate.clone();
    let _script = t.aws.script_next(1, operation, move |call| {
        if takes_effect {
            call.perform();
        }
        held.pass();
        None
    });
    let object = t.create(manifest);
    gate.await_arrivals(1);
    t.engine().restart_after(|| gate.open());
    t.synced(&object)
}

fn count(t: &Tenant, operation: &str) -> usize {
    t.aws.mutations().iter().filter(|it| *it == operation).count()
}

pub(crate) fn subscription(t: &Tenant) -> Value {
    let topic =
        crate::life::first(t.moto.query("sns", "CreateTopic", &[("Name", &format!("{}-news", t.id))]), "TopicArn");
    t.manifest("sns/Subscription", json!({"topicARN": topic, "protocol": "email", "endpoint": "ann@example.org"}))
}

/// Each with the calls that create and delete it.
pub(crate) fn kinds(t: &Tenant) -> [(Value, &'static str, &'static str); 7] {
    [
        (bucket(t), "CreateBucket", "DeleteBucket"),
        (queue(t), "CreateQueue", "DeleteQueue"),
        (topic(t), "CreateTopic", "DeleteTopic"),
        (subscription(t), "Subscribe", "Unsubscribe"),
        (table(t), "CreateTable", "DeleteTable"),
        (role(t), "CreateRole", "DeleteRole"),
        (policy(t, "s3:GetObject"), "CreatePolicy", "DeletePolicy"),
    ]
}

#[test]
fn killed_in_the_middle_of_a_create_it_ends_with_one_resource_that_is_its_own() {
    let t = Tenant::private(&[]);
    for (manifest, create, delete) in kinds(&t) {
        t.remove(&kill_during(&t, create, &manifest, true));
        assert_eq!([create, delete].map(|it| count(&t, it)), [1, 1], "{create}");
    }
    let object = kill_during(&t, "CreateQueue", &queue(&t), false);
    assert_eq!(queue_tags(&t)["plumbline.dev/owner"], object.uid());
    t.remove(&object);
}

#[test]
fn a_create_whose_answer_is_lost_is_still_its_own() {
    let t = Tenant::shared();
    let begin = |(manifest, create, delete): (Value, &str, &'static str)| {
        let lost = t.aws.script_next(1, create, |call| Some(call.perform()).filter(|_| false));
        (t.create(&manifest), delete, lost)
    };
    for (object, delete, lost) in kinds(&t).map(begin) {
        lost.await_hits(1);
        t.remove(&t.synced(&object));
        assert_eq!(count(&t, delete), 1, "{delete}");
    }
}

#[test]
fn what_existed_before_is_neither_changed_nor_deleted() {
    let t = Tenant::shared();
    for (manifest, ..) in kinds(&t) {
        let owner = t.synced(&t.create(&manifest));
        t.aws.clear();
        let rival = t.says(&t.create(&manifest.named("rival")), TERMINAL, "True", "already exists");
        assert!(rival.fails("Ready") && rival.fails(SYNCED) && rival["metadata"]["finalizers"].is_null());
        t.remove(&rival);
        assert_eq!(t.aws.mutations(), NOTHING, "{}", owner["kind"]);
    }
}

#[test]
fn a_create_that_succeeds_on_what_another_has_just_made_gives_no_title_to_it() {
    let t = Tenant::shared();
    let (moto, name) = (t.moto, t.id.clone());
    let _race = t.aws.script("CreateQueue", move |_| {
        let theirs = moto.sqs("CreateQueue", json!({"QueueName": name, "tags": {"team": "theirs"}})).unwrap();
        Some(Answer::ok(theirs.to_string()))
    });
    let object = t.create(&queue(&t).with(json!({"spec": {"tags": {"team": "ours"}}})));
    t.says(&object, TERMINAL, "True", "already exists");
    t.remove(&object);
    assert_eq!((t.aws.mutations(), queue_tags(&t)), (vec!["CreateQueue".into()], json!({"team": "theirs"})));
}

#[test]
fn a_create_that_half_succeeded_stays_ours() {
    let t = Tenant::shared();
    let _denied = t.aws.refuse("PutBucketVersioning", 403, "AccessDenied");
    let object = t.create(&bucket(&t).with(json!({"spec": {"versioning": {"status": "Enabled"}}})));
    let half = t.says(&object, RECOVERABLE, "True", "s3:PutBucketVersioning failed: AccessDenied");
    assert!(!half.holds("Ready") && half.message("UpToDate").contains("spec.versioning"));
    t.remove(&object);
    assert!(t.moto.s3("GET", &t.id, "").unwrap_err().contains("NoSuchBucket"));
}

#[test]
fn not_found_just_after_a_create_is_waited_out() {
    let t = Tenant::shared();
    let unseen = t.aws.script_next(3, "GetRole", |call| Some(call.refuse(404, "NoSuchEntity")));
    t.synced(&t.create(&role(&t)));
    unseen.await_hits(3);
    assert_eq!(t.aws.mutations(), ["CreateRole"]);
}

#[test]
fn nothing_is_created_deleted_or_let_go_because_a_read_failed() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&queue(&t)));
    let denied = t.aws.refuse("GetQueue", 403, "AccessDenied");
    t.nudge(&object);
    t.says(&object, SYNCED, "Unknown", "sqs:GetQueueAttributes failed: AccessDenied");
    t.delete(&object);
    t.until(&object, "stuck in deletion", |it| it.reason("Ready") == "Deleting" && it.holds(RECOVERABLE));
    assert_eq!(t.aws.mutations(), ["CreateQueue"]);
    drop(denied);
    t.gone(&object);
    assert_eq!(queue_attribute(&t, "QueueArn"), Value::Null);
}

#[test]
fn a_resource_that_is_deleted_by_hand_is_made_again() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&queue(&t)));
    on_queue(&t, "DeleteQueue", json!({})).unwrap();
    t.nudge(&object);
    until("it is back", || queue_attribute(&t, "QueueArn").is_string());
    t.remove(&t.synced(&object));
    assert_eq!(t.aws.mutations(), ["CreateQueue", "CreateQueue", "DeleteQueue"]);
}

#[test]
fn adopt_or_create_keeps_the_spec_whichever_it_does() {
    let t = Tenant::shared();
    t.moto.sqs("CreateQueue", json!({"QueueName": t.id, "Attributes": {"DelaySeconds": "1"}})).unwrap();
    let either = |manifest| directed(manifest, &[("adoption-policy", "adopt-or-create")]);
    let adopted = t.synced(&t.create(&either(queue(&t).with(json!({"spec": {"delaySeconds": "5"}})))));
    assert_eq!((adopted.generation(), queue_attribute(&t, "DelaySeconds")), (1, json!("5")));
    let created = t.synced(&t.create(&either(topic(&t))));
    assert_eq!([&adopted, &created].map(|it| it.holds("ACK.Adopted")), [true, false]);
    assert_eq!([count(&t, "CreateQueue"), count(&t, "CreateTopic")], [0, 1]);
}

#[test]
fn throttling_is_waited_out() {
    let t = Tenant::shared();
    let throttled = t.aws.script_next(4, "CreateQueue", |call| Some(call.refuse(400, "RequestThrottled")));
    let object = t.create(&queue(&t));
    assert!(!t.says(&object, RECOVERABLE, "True", "sqs:CreateQueue failed: RequestThrottled").holds(TERMINAL));
    assert!(t.synced(&object).fails(RECOVERABLE));
    throttled.await_hits(5);
}

/// Somebody replaces the test's queue by their own, just before the controller's next call of `operation`.
fn assert_replaced_queue_is_left_alone(operation: &str) {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&queue(&t)));
    let (moto, name, url) = (t.moto, t.id.clone(), object["status"]["queueURL"].clone());
    // By hand, the controller could look between the two calls, and rightly make the queue again.
    let _replace = t.aws.script_next(1, operation, move |call| {
        moto.sqs("DeleteQueue", json!({"QueueUrl": url})).unwrap();
        moto.sqs("CreateQueue", json!({"QueueName": name, "tags": {"team": "theirs"}})).unwrap();
        Some(call.perform())
    });
    t.nudge(&object);
    await_refusal(&t, &object);
    t.remove(&object);
    assert_eq!((t.aws.mutations(), queue_tags(&t)), (vec!["CreateQueue".into()], json!({"team": "theirs"})));
}

/// Waits until an object refuses a resource as somebody else's, and fails at once if it changes that resource.
#[track_caller]
fn await_refusal(t: &Tenant, object: &Value) {
    until("it has decided", || t.get(object).holds(TERMINAL) || t.aws.mutations().len() > 1);
    assert_eq!(t.aws.mutations()[1..], NOTHING);
    t.says(object, TERMINAL, "True", "already exists");
}

#[test]
fn a_queue_that_takes_the_place_of_ours_is_somebody_elses() {
    assert_replaced_queue_is_left_alone("GetQueueAttributes");
}

#[test]
fn a_queue_that_takes_the_place_of_ours_in_the_middle_of_a_read_is_somebody_elses() {
    assert_replaced_queue_is_left_alone("ListQueueTags");
}

#[test]
fn a_table_that_takes_the_place_of_ours_in_the_middle_of_a_read_is_somebody_elses() {
    let t = Tenant::shared();
    // moto gives a table no ID.
    let table_id = Arc::new(Mutex::new("ours"));
    let shown = table_id.clone();
    let _ids = t.aws.script("DescribeTable", move |call| {
        crate::table::amended(call, |table| table["TableId"] = json!(*shown.lock().unwrap()))
    });
    let object = t.synced(&t.create(&table(&t)));
    let (moto, name) = (t.moto, t.id.clone());
    let _replace = t.aws.script_next(1, "ListTagsOfResource", move |call| {
        let theirs = json!({
            "TableName": name, "BillingMode": "PAY_PER_REQUEST", "Tags": [{"Key": "team", "Value": "theirs"}],
            "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}],
            "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
        });
        moto.dynamodb("DeleteTable", json!({"TableName": name})).unwrap();
        moto.dynamodb("CreateTable", theirs).unwrap();
        *table_id.lock().unwrap() = "theirs";
        Some(call.perform())
    });
    t.nudge(&object);
    await_refusal(&t, &object);
    t.remove(&object);
    assert_eq!(t.aws.mutations(), ["CreateTable"]);
}

#[test]
fn a_queue_whose_owner_tag_is_removed_by_hand_gets_it_back() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&queue(&t)));
    on_queue(&t, "UntagQueue", json!({"TagKeys": ["plumbline.dev/owner"]})).unwrap();
    t.nudge(&object);
    until("the tag is back", || queue_tags(&t)["plumbline.dev/owner"] == object.uid());
    t.remove(&t.synced(&object));
    assert_eq!(t.aws.mutations(), ["CreateQueue", "TagQueue", "DeleteQueue"]);
}

#[test]
fn an_unanswered_create_is_found_though_the_name_and_the_default_region_have_changed() {
    let (t, gate) = (Tenant::private(&[]), Gate::default());
    let held = gate.clone();
    let _lost = t.aws.script_next(1, "CreateTable", move |call| {
        call.perform();
        held.pass();
        None
    });
    let object = t.create(&table(&t));
    gate.await_arrivals(1);
    t.engine().restart_after(|| {
        gate.open();
        t.edit(&object, json!({"tableName": format!("{}-renamed", t.id)}));
        t.annotate(&t.namespace(), "services.k8s.aws/default-region", "us-west-2");
    });
    t.says(&object, TERMINAL, "True", "spec.tableName, which can be set only at creation");
    t.remove(&object);
    assert_eq!(t.aws.mutations(), ["CreateTable", "DeleteTable"]);
}

#[test]
fn acks_finalizer_takes_over_only_what_has_acks_tag_and_the_claim_is_recorded() {
    let t = Tenant::shared();
    t.moto.sqs("CreateQueue", json!({"QueueName": t.id})).unwrap();
    let finalized = json!({"metadata": {"finalizers": ["finalizers.sqs.services.k8s.aws/Queue"]}});
    let object = t.says(&t.create(&queue(&t).with(finalized)), TERMINAL, "True", "already exists");
    assert_eq!(t.aws.mutations(), NOTHING);

    on_queue(&t, "TagQueue", json!({"Tags": {"services.k8s.aws/namespace": t.id}})).unwrap();
    t.nudge(&object);
    let taken = t.synced(&object);
    assert_eq!(taken["metadata"]["annotations"]["plumbline.dev/aws-resource"], taken["status"]["queueURL"]);
    assert_settled(&t, &object);
}

#[test]
fn specs_that_ack_has_initialised_change_nothing_but_tags() {
    let t = Tenant::shared();
    let home = "services.k8s.aws/namespace";
    let tagged = [("Tags.member.1.Key", home), ("Tags.member.1.Value", &t.id)];
    make_bucket(t.moto, &t.id);
    let tagging = format!("<Tagging><TagSet><Tag><Key>{home}</Key><Value>{}</Value></Tag></TagSet></Tagging>", t.id);
    t.moto.s3("PUT", &format!("{}?tagging", t.id), &tagging).unwrap();
    t.moto.query("sns", "CreateTopic", &[("Name", &t.id), tagged[0], tagged[1]]).unwrap();
    let trust = trusting("ec2.amazonaws.com");
    let made = [("RoleName", &*t.id), ("AssumeRolePolicyDocument", &trust), tagged[0], tagged[1]];
    t.moto.query("iam", "CreateRole", &made).unwrap();
    let made = json!({
        "TableName": t.id, "BillingMode": "PAY_PER_REQUEST", "Tags": [{"Key": home, "Value": t.id}],
        "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}],
        "KeySchema": [{"AttributeName": "id", "KeyType": "HASH"}],
    });
    t.moto.dynamodb("CreateTable", made).unwrap();

    let cases = [
        (bucket(&t), json!({"abac": {}, "encryption": {}, "ownershipControls": {}}), "PutBucketTagging"),
        (topic(&t), json!({}), "TagResource"),
        (role(&t), json!({"maxSessionDuration": 3600, "path": "/"}), "TagRole"),
        (table(&t), json!({"tableClass": "STANDARD", "deletionProtectionEnabled": false}), "TagResource"),
    ];
    for (manifest, spec, tagging) in cases {
        let (group, kind) = (manifest["apiVersion"].as_str().unwrap(), manifest["kind"].as_str().unwrap());
        let finalizer = format!("finalizers.{}/{kind}", group.trim_end_matches("/v1alpha1"));
        t.aws.clear();
        t.synced(&t.create(&manifest.with(json!({"metadata": {"finalizers": [finalizer]}, "spec": spec}))));
        assert_eq!(t.aws.mutations(), [tagging], "{finalizer}");
    }
}
