//! Flags, metrics, restarts and leadership.

use crate::prelude::*;

#[test]
fn default_tags_resync_scope_and_retention_follow_the_flags() {
    let flags = [
        "--resource-tags=kind=%K8S_RESOURCE_KIND%,home=%K8S_NAMESPACE%,by=%MANAGED_BY%",
        "--reconcile-resource-resync-seconds=Queue=1",
        "--deletion-policy=retain",
        "--watch-selectors=!ignored",
        "--enable-cross-namespace=false",
    ];
    let t = Tenant::private(&flags);
    let ignored = t.create(&topic(&t).with(json!({"metadata": {"labels": {"ignored": "yes"}}})));
    let object = t.synced(&t.create(&queue(&t).with(json!({"spec": {"tags": {"kind": "mine"}}}))));
    let tags = json!({"kind": "mine", "home": t.id, "plumbline.dev/owner": object.uid()});
    assert_eq!(queue_tags(&t), tags);

    on_queue(&t, "TagQueue", json!({"Tags": {"home": "elsewhere", "stray": "x"}})).unwrap();
    until("a resync repairs the tags", || queue_tags(&t) == tags);
    t.edit(&object, json!({"policyRef": {"from": {"name": "it", "namespace": "default"}}}));
    t.says(&object, "ACK.ReferencesResolved", "False", "--enable-cross-namespace is false");
    t.remove(&object);
    assert_eq!(queue_tags(&t), tags);
    assert!(t.get(&ignored).conditions().is_empty());
    t.remove(&ignored);

    let requests = |labels: &[&str]| t.engine().metric("ack_outbound_api_requests_total", labels);
    assert_eq!(requests(&[r#"service="sqs""#, r#"op_type="CREATE""#, r#"op_id="CreateQueue""#]), 1.0);
    assert_eq!(
        t.engine().metric("ack_outbound_api_requests_error_total", &[r#"op_id="GetQueueUrl""#, r#"status_code="400""#]),
        1.0
    );
}

#[test]
fn a_namespace_can_retain_and_an_object_can_overrule_it() {
    let t = Tenant::shared();
    t.annotate(&t.namespace(), "sqs.services.k8s.aws/deletion-policy", "retain");
    t.remove(&t.synced(&t.create(&queue(&t))));
    assert!(queue_attribute(&t, "QueueArn").is_string());
    let again = directed(queue(&t), &[("adoption-policy", "adopt-or-create"), ("deletion-policy", "delete")]);
    t.remove(&t.synced(&t.create(&again)));
    assert!(queue_attribute(&t, "QueueArn").is_null());
}

#[test]
fn a_leader_hands_its_lease_on_and_the_next_one_writes_nothing() {
    let t = Tenant::private(&["--enable-leader-election", "--leader-election-namespace=crossplane-system"]);
    let lease = plumb_testkit::chart::Release::handle("coordination.k8s.io/v1", "Lease", "plumb-aws");
    let holder = || t.get(&lease)["spec"]["holderIdentity"].as_str().unwrap_or_default().to_owned();
    let object = t.synced(&t.create(&queue(&t)));
    let (first, writes) = (holder(), t.settle());
    assert!(!first.is_empty() && t.engine().terminate().success());
    t.aws.clear();
    t.engine().restart_after(|| assert_eq!(holder(), ""));
    until("the next one has read the queue", || t.aws.calls().iter().any(|call| call.operation == "ListQueueTags"));
    assert_eq!((t.settle(), t.aws.mutations()), (writes, Vec::new()));
    assert!(![first, String::new()].contains(&holder()));
    t.remove(&object);
}

#[test]
fn a_dry_run_lists_what_a_takeover_would_change_and_writes_nothing() {
    let t = Tenant::private(&[]);
    let attributes = json!({"DelaySeconds": "1", "Policy": allowing("sqs:SendMessage")});
    let made = json!({"QueueName": t.id, "Attributes": attributes, "tags": {"services.k8s.aws/namespace": t.id}});
    t.moto.sqs("CreateQueue", made).unwrap();
    make_bucket(t.moto, &t.id);
    t.engine().restart_after(|| {
        let metadata = json!({"finalizers": ["finalizers.sqs.services.k8s.aws/Queue"]});
        t.create(&queue(&t).with(json!({"metadata": metadata, "spec": {"delaySeconds": "5"}})));
        t.create(&topic(&t));
        t.create(&bucket(&t));
        let writes = t.settle();

        let mut command = std::process::Command::new(program());
        isolate(&mut command).env("KUBECONFIG", t.engine_kubeconfig()).args(flags(&t.aws.url)).arg("--dry-run");
        let output = command.output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap().replace(&t.id, "ns");
        let lines: Vec<_> = printed.lines().collect();
        assert!(lines[0].starts_with("Bucket ns/it: error: it already exists"), "{printed}");
        let queue = "Queue ns/it: would update spec.delaySeconds, spec.tags[services.k8s.aws/controller-version]; keeps spec.policy";
        assert_eq!(lines[1..], [queue, "Topic ns/it: would be created"]);
        assert_eq!((output.status.code(), t.settle(), t.aws.mutations()), (Some(1), writes, Vec::new()));
    });
}

#[test]
fn it_stands_by_while_a_controller_of_ack_serves_one_of_its_kinds() {
    let t = Tenant::private(&["--system-namespace=crossplane-system"]);
    let controller = |kinds: &str| {
        let labels = json!({"app": "ack"});
        let container = json!({
            "name": "controller",
            "image": "registry.invalid/aws-controllers-k8s/sns-controller:1.0.0",
            "args": ["--reconcile-resources", "$(RECONCILE_RESOURCES)"],
            "env": [{"name": "ACK_SYSTEM_NAMESPACE"}, {"name": "RECONCILE_RESOURCES", "value": kinds}],
        });
        plumb_testkit::chart::Release::handle("apps/v1", "Deployment", "ack-sns").with(json!({"spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        }}))
    };
    t.engine().restart_after(|| drop(t.apply(&controller("PlatformApplication,Topic"))));
    let object = t.create(&topic(&t));
    assert_eq!(t.engine().metric("plumbline_standing_by", &[r#"incumbent="ACK""#]), 1.0);
    assert!(t.engine().log().contains("Deployment crossplane-system/ack-sns wants 1 replica"));
    assert_eq!((t.settle(), t.aws.mutations()), (0, Vec::new()));

    let narrowed = t.apply(&controller("PlatformApplication"));
    t.remove(&t.synced(&object));
    t.delete(&narrowed);
}
