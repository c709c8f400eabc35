//! A resource stays its object's through a replace and a restore, and never becomes that of two.

use std::process::Command;

use crate::prelude::*;

const DELETION_POLICY: &str = "services.k8s.aws/deletion-policy";

/// Runs `kubectl replace`, which wipes whatever the manifest lacks, except the status.
pub(crate) fn replace(t: &Tenant, manifest: &Value) {
    let (scratch, mut kubectl) = (Scratch::default(), Command::new(binaries().kubectl().unwrap()));
    let file = scratch.join("manifest.json");
    std::fs::write(&file, manifest.to_string()).unwrap();
    kubectl.env_clear().env("KUBECONFIG", t.kubeconfig()).env("HOME", scratch.join(""));
    let output = kubectl.args(["replace", "--validate=false", "--filename"]).arg(&file).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Loses an object, and creates it again as a backup tool would. `plumb-aws` must be down.
pub(crate) fn restore(t: &Tenant, object: &Value) -> Value {
    let mut saved = t.get(object);
    t.patch(object, json!({"metadata": {"finalizers": null}}));
    t.remove(object);
    saved.as_object_mut().unwrap().remove("status");
    let kept = ["name", "namespace", "annotations", "finalizers"];
    saved["metadata"].as_object_mut().unwrap().retain(|field, _| kept.contains(&field.as_str()));
    t.create(&saved)
}

/// Waits until an object is synced and has its finalizer.
pub(crate) fn held(t: &Tenant, object: &Value) -> Value {
    t.until(object, "synced, with a finalizer", |it| it.holds(SYNCED) && it["metadata"]["finalizers"][0].is_string())
}

fn has_policy(t: &Tenant) -> bool {
    queue_attribute(t, "Policy").to_string().contains("sqs:")
}

#[test]
fn every_kind_keeps_its_resource_through_a_restore_and_a_replace_while_the_controller_is_down() {
    let t = Tenant::private(&[]);
    let kinds = crate::safety::kinds(&t);
    for (manifest, ..) in &kinds {
        t.create(manifest);
    }
    let made: Vec<_> = kinds.iter().map(|(manifest, ..)| t.synced(manifest)).collect();
    t.aws.clear();

    t.engine().restart_after(|| made.iter().for_each(|object| drop(restore(&t, object))));
    for object in &made {
        assert_ne!(t.synced(object).uid(), object.uid());
    }
    t.engine().restart_after(|| kinds.iter().for_each(|(manifest, ..)| replace(&t, manifest)));
    for object in &made {
        let after = held(&t, object);
        assert_eq!((arn(&after), &after["metadata"]["annotations"]), (arn(object), &object["metadata"]["annotations"]));
    }
    assert_eq!(t.aws.mutations(), NOTHING);

    made.iter().for_each(|object| t.remove(object));
    assert_eq!(t.aws.mutations(), kinds.map(|(.., delete)| delete));
}

#[test]
fn a_field_that_is_dropped_by_a_replace_or_after_a_restore_is_reset() {
    let t = Tenant::private(&[]);
    let stating = |spec: Value| queue(&t).with(json!({"spec": spec}));
    let object = t.synced(&t.create(&stating(json!({"policy": allowing("sqs:SendMessage"), "delaySeconds": "5"}))));
    t.engine().restart_after(|| replace(&t, &stating(json!({"delaySeconds": "5"}))));
    held(&t, &object);
    assert!(!has_policy(&t));

    t.engine().restart_after(|| drop(t.edit(&restore(&t, &object), json!({"delaySeconds": null}))));
    t.synced(&object);
    assert_eq!(queue_attribute(&t, "DelaySeconds"), "0");
    t.remove(&object);
}

#[test]
fn a_replace_keeps_what_adoption_filled_in_and_a_retain_that_was_added_by_hand() {
    let t = Tenant::shared();
    let attributes = json!({"Policy": allowing("sqs:SendMessage")});
    let made = t.moto.sqs("CreateQueue", json!({"QueueName": t.id, "Attributes": attributes, "tags": {"cost": "7"}}));
    let fields = json!({"queueURL": made.unwrap()["QueueUrl"]}).to_string();
    let manifest = directed(queue(&t), &[("adoption-policy", "adopt"), ("adoption-fields", &fields)]);
    let object = t.synced(&t.create(&manifest));
    t.annotate(&object, DELETION_POLICY, "retain");
    t.until(&object, "noted", |it| it["status"]["recovery"]["annotations"][DELETION_POLICY] == "retain");

    replace(&t, &manifest.with(json!({"spec": {"delaySeconds": "9", "tags": {"team": "a"}}})));
    let replaced = held(&t, &object);
    assert_eq!(replaced["spec"]["policy"], object["spec"]["policy"]);
    assert!(has_policy(&t) && replaced.holds("ACK.Adopted"));
    let tags = queue_tags(&t);
    assert_eq!([&queue_attribute(&t, "DelaySeconds"), &tags["cost"], &tags["team"]], ["9", "7", "a"]);

    t.synced(&t.edit(&object, json!({"policy": null})));
    assert!(!has_policy(&t), "an edit drops it like any other field");
    t.remove(&object);
    assert!(queue_attribute(&t, "QueueArn").is_string());
}

#[test]
fn a_replace_keeps_the_region_and_an_export() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&directed(queue(&t), &[("region", "us-west-2")])));
    let map = t.create(&t.here(config_map("").named("out")));
    let export = |key: &str| {
        let resource = json!({"group": "sqs.services.k8s.aws", "kind": "Queue", "name": "it"});
        let to = json!({"kind": "configmap", "name": "out", "key": key});
        t.manifest("FieldExport", json!({"from": {"resource": resource, "path": ".status.queueARN"}, "to": to}))
    };
    let exported = t.synced(&t.create(&export("first")));
    replace(&t, &queue(&t));
    replace(&t, &export("second"));
    assert_eq!(arn(&held(&t, &object)), arn(&object));
    held(&t, &exported);
    assert_eq!((&t.get(&map)["data"]["second"], t.aws.mutations()), (&json!(arn(&object)), vec!["CreateQueue".into()]));
}

#[test]
fn objects_from_before_the_record_are_taken_up_with_nothing_removed() {
    let t = Tenant::private(&[]);
    let object = t.synced(&t.create(&bucket(&t)));
    let policy = format!("{}?policy", t.id);
    t.engine().restart_after(|| {
        t.patch(&object, json!({"metadata": {"annotations": {"plumbline.dev/aws-fields": null}}}));
        t.moto.s3("PUT", &policy, &allowing("s3:GetObject")).unwrap();
    });
    t.says(&object, "ACK.Advisory", "True", "spec.policy");
    assert_eq!(t.aws.mutations(), ["CreateBucket"]);
    t.remove(&object);
}

#[test]
fn adoption_is_refused_until_the_other_object_has_let_go() {
    let (t, other) = (Tenant::shared(), Tenant::shared());
    let owner = t.synced(&t.create(&queue(&t)));
    let wanting = other.manifest("sqs/Queue", json!({"queueName": t.id, "delaySeconds": "9"}));
    let either = other.create(&directed(wanting.clone(), &[("adoption-policy", "adopt-or-create")]));
    assert_eq!(
        other.says(&either, TERMINAL, "True", &format!("Queue {}/it", t.id)).reason(TERMINAL),
        "ManagedByAnother"
    );
    let fields = json!({"queueURL": owner["status"]["queueURL"]}).to_string();
    let filling = directed(wanting.named("filling"), &[("adoption-policy", "adopt"), ("adoption-fields", &fields)]);
    other.remove(&other.says(&other.create(&filling), TERMINAL, "True", "is managed by"));
    assert_eq!(other.aws.mutations(), NOTHING);

    t.annotate(&owner, DELETION_POLICY, "retain");
    t.remove(&owner);
    other.synced(&either);
    assert_eq!(queue_attribute(&t, "DelaySeconds"), "9");

    let mut stale = queue(&t);
    stale["metadata"]["annotations"] = owner["metadata"]["annotations"].clone();
    stale["metadata"]["finalizers"] = owner["metadata"]["finalizers"].clone();
    t.remove(&t.says(&t.create(&stale), TERMINAL, "True", &format!("Queue {}/it", other.id)));
    assert_eq!(t.aws.mutations(), ["CreateQueue"], "an old backup takes nothing from the new owner");
}

#[test]
fn of_several_that_adopt_at_once_one_succeeds() {
    let t = Tenant::private(&[]);
    t.moto.sqs("CreateQueue", json!({"QueueName": t.id})).unwrap();
    let all = ["a", "b", "c"].map(|name| directed(queue(&t).named(name), &[("adoption-policy", "adopt-or-create")]));
    t.engine().restart_after(|| all.iter().for_each(|manifest| drop(t.create(manifest))));
    let decided = all.each_ref().map(|it| t.until(it, "decided", |it| it.holds(SYNCED) || it.holds(TERMINAL)));
    assert_eq!(decided.iter().filter(|it| it.holds(SYNCED)).count(), 1);
}

#[test]
fn a_subscription_of_acks_that_lost_its_status_is_found_by_its_spec() {
    let t = Tenant::shared();
    let manifest = crate::safety::subscription(&t);
    let topic = ("TopicArn", manifest["spec"]["topicARN"].as_str().unwrap());
    let made = t.moto.query("sns", "Subscribe", &[topic, ("Protocol", "email"), ("Endpoint", "ann@example.org")]);
    let finalized = json!({"metadata": {"finalizers": ["finalizers.sns.services.k8s.aws/Subscription"]}});
    let object = t.synced(&t.create(&manifest.with(finalized)));
    assert_eq!((elements(&made.unwrap(), "SubscriptionArn"), t.aws.mutations()), (vec![arn(&object)], Vec::new()));
}

#[test]
fn the_resource_stays_until_a_users_finalizer_has_gone() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&queue(&t).with(json!({"metadata": {"finalizers": ["example.org/keep"]}}))));
    t.delete(&object);
    t.says(&object, SYNCED, "False", "other finalizers");
    assert_eq!(t.aws.mutations(), ["CreateQueue"]);
    t.patch(&object, json!({"metadata": {"finalizers": ["finalizers.sqs.services.k8s.aws/Queue"]}}));
    t.gone(&object);
    assert_eq!(queue_attribute(&t, "QueueArn"), Value::Null);
}

#[test]
fn a_tag_set_that_is_replaced_by_hand_is_drift() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&bucket(&t)));
    // Tags may be missing for a while after a create, so this is about a bucket that is older.
    let long_ago = "2020-01-01T00:00:00Z";
    let marks =
        json!({"crossplane.io/external-create-pending": long_ago, "crossplane.io/external-create-succeeded": long_ago});
    t.patch(&object, json!({"metadata": {"annotations": marks}}));
    let target = format!("{}?tagging", t.id);
    t.moto.s3("PUT", &target, "<Tagging><TagSet><Tag><Key>a</Key><Value>b</Value></Tag></TagSet></Tagging>").unwrap();
    t.nudge(&object);
    until("the owner tag is back", || t.moto.s3("GET", &target, "").unwrap().contains(object.uid()));
    t.remove(&t.synced(&object));
    assert!(t.moto.s3("GET", &t.id, "").unwrap_err().contains("NoSuchBucket"));
}

#[test]
fn a_lagging_watch_of_the_namespace_neither_misplaces_nor_deletes_a_resource() {
    let t = Tenant::private(&[]);
    let first = t.synced(&t.create(&queue(&t)));
    let _lag = t.proxy().inject(Requests::watches("/api/v1/namespaces"), Effect::Lag);
    t.annotate(&t.namespace(), "sqs.services.k8s.aws/deletion-policy", "retain");
    t.remove(&first);
    assert!(queue_attribute(&t, "QueueArn").is_string());

    t.annotate(&t.namespace(), "services.k8s.aws/default-region", "us-west-2");
    assert!(arn(&t.synced(&t.create(&topic(&t)))).contains(":us-west-2:"));
}

#[test]
fn an_object_that_was_always_read_only_stays_so_after_a_replace() {
    let t = Tenant::shared();
    t.moto.sqs("CreateQueue", json!({"QueueName": t.id})).unwrap();
    let manifest = directed(queue(&t), &[("adoption-policy", "adopt-or-create")]);
    let object = t.synced(&t.create(&directed(manifest.clone(), &[("read-only", "true")])));
    replace(&t, &manifest);
    t.until(&object, "read-only", |it| it["metadata"]["annotations"]["services.k8s.aws/read-only"] == "true");
    t.remove(&object);
    assert_eq!(t.aws.mutations(), NOTHING);
}

#[test]
fn a_refused_object_does_not_delete_what_the_other_has_retained() {
    let t = Tenant::private(&[]);
    let first = t.synced(&t.create(&queue(&t)));
    t.remove(&t.annotate(&first, DELETION_POLICY, "retain"));
    let policies = [("adoption-policy", "adopt-or-create"), ("deletion-policy", "retain")];
    let second = t.synced(&t.create(&directed(queue(&t).named("second"), &policies)));
    let saved = json!({"annotations": first["metadata"]["annotations"], "finalizers": first["metadata"]["finalizers"]});
    let restored = t.says(&t.create(&queue(&t).with(json!({"metadata": saved}))), TERMINAL, "True", "is managed by");
    t.engine().restart_after(|| {
        t.delete(&second);
        t.delete(&restored);
    });
    t.gone(&restored);
    assert!(queue_attribute(&t, "QueueArn").is_string());
}
