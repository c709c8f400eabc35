//! Regions, accounts and roles.

use crate::prelude::*;

const OTHER: &str = "210987654321";

fn role_in(account: &str) -> String {
    format!("arn:aws:iam::{account}:role/plumb")
}

fn place<'a>(object: &'a Value, field: &str) -> &'a Value {
    &object["status"]["ackResourceMetadata"][field]
}

#[test]
fn the_region_is_the_objects_then_the_namespaces_and_then_stays() {
    let t = Tenant::shared();
    t.annotate(&t.namespace(), "services.k8s.aws/default-region", "us-west-2");
    let inherited = t.synced(&t.create(&queue(&t)));
    let own = t.synced(&t.create(&directed(bucket(&t), &[("region", "us-east-2")])));
    assert_eq!([place(&inherited, "region"), place(&own, "region")], ["us-west-2", "us-east-2"]);
    assert!(arn(&inherited).contains(":us-west-2:"));

    t.annotate(&t.namespace(), "services.k8s.aws/default-region", "eu-north-1");
    assert_settled(&t, &inherited);
    assert!(t.aws.calls().iter().all(|call| !call.scope().contains("eu-north-1")));
}

#[test]
fn a_namespace_of_another_account_uses_the_mapped_role_and_a_mismatch_is_written_to_the_status() {
    let t = Tenant::private(&["--system-namespace=default"]);
    t.annotate(&t.namespace(), "services.k8s.aws/owner-account-id", OTHER);
    let object = t.create(&queue(&t));
    t.says(&object, RECOVERABLE, "True", &format!("ack-role-account-map has no role for \"{OTHER}\""));

    let denied = t.aws.refuse("AssumeRole", 403, "AccessDenied");
    let map = account_map().with(json!({"data": {OTHER: role_in(OTHER)}}));
    t.create(&map);
    t.says(&object, RECOVERABLE, "True", "no usable AWS credentials: sts:AssumeRole failed: AccessDenied");
    drop(denied);
    t.nudge(&object);
    let object = t.synced(&object);
    assert_eq!(place(&object, "ownerAccountID"), OTHER);
    assert!(arn(&object).contains(OTHER) && queue_attribute(&t, "QueueArn").is_null());

    t.annotate(&t.namespace(), "services.k8s.aws/owner-account-id", ACCOUNT);
    assert!(t.says(&object, TERMINAL, "True", &format!("the resource is in account {OTHER}")).fails("Ready"));
    t.annotate(&t.namespace(), "services.k8s.aws/owner-account-id", OTHER);
    t.remove(&t.synced(&object));
    assert_eq!(t.aws.mutations(), ["CreateQueue", "DeleteQueue"]);
}

fn account_map() -> Value {
    object("v1", "ConfigMap", "ack-role-account-map").with(json!({"metadata": {"namespace": "default"}}))
}

#[test]
fn one_role_selector_is_used_and_two_are_written_to_the_status() {
    let t = Tenant::private(&["--enable-carm=false", "--feature-gates=IAMRoleSelector=true"]);
    let selector = |name: &str, more: Value| {
        let spec = json!({"arn": role_in(OTHER), "namespaceSelector": {"names": [t.id]}}).with(more);
        t.create(
            &object("services.k8s.aws/v1alpha1", "IAMRoleSelector", &format!("{}-{name}", t.id))
                .with(json!({"spec": spec})),
        )
    };
    selector("queues", json!({"resourceTypeSelector": [{"group": "sqs.services.k8s.aws"}]}));
    let (selected, passed_over) = (t.synced(&t.create(&queue(&t))), t.synced(&t.create(&topic(&t))));
    assert_eq!([place(&selected, "ownerAccountID"), place(&passed_over, "ownerAccountID")], [OTHER, ACCOUNT]);
    assert_eq!(selected.reason("ACK.IAMRoleSelected"), "Selected");
    t.remove(&passed_over);

    let second = selector("all", json!({}));
    assert!(t.says(&selected, TERMINAL, "True", "both select it").fails("ACK.IAMRoleSelected"));
    t.delete(&second);
    t.remove(&t.synced(&selected));
}

#[test]
fn a_team_has_its_role_and_a_service_may_have_another() {
    let t =
        Tenant::private(&["--system-namespace=default", "--feature-gates=TeamLevelCARM=true,ServiceLevelCARM=true"]);
    let roles = json!({"search": role_in(OTHER), "sns.search": role_in("333333333333")});
    t.create(&account_map().named("ack-role-team-map").with(json!({"data": roles})));
    t.annotate(&t.namespace(), "services.k8s.aws/team-id", "search");
    for (manifest, account) in [(queue(&t), OTHER), (topic(&t), "333333333333")] {
        let object = t.synced(&t.create(&manifest));
        assert!(arn(&object).contains(account), "{}", arn(&object));
        t.remove(&object);
    }
}
