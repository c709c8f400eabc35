//! What a spec omits: kept if it was never stated, reset if it was dropped.

use crate::life::first;
use crate::prelude::*;

const ADVISORY: &str = "ACK.Advisory";

fn adopting(manifest: Value) -> Value {
    directed(manifest, &[("adoption-policy", "adopt-or-create")])
}

fn set_queue_policy(t: &Tenant, action: &str) {
    on_queue(t, "SetQueueAttributes", json!({"Attributes": {"Policy": allowing(action)}})).unwrap();
}

fn make_policy(t: &Tenant, suffix: &str) -> String {
    let made = [("PolicyName", &*format!("{}-{suffix}", t.id)), ("PolicyDocument", &allowing("s3:GetObject"))];
    first(t.moto.query("iam", "CreatePolicy", &made), "Arn").unwrap()
}

fn attached(t: &Tenant) -> Vec<String> {
    let listed = t.moto.query("iam", "ListAttachedRolePolicies", &[("RoleName", &t.id)]).unwrap();
    let mut arns: Vec<_> = elements(&listed, "PolicyArn").into_iter().map(String::from).collect();
    arns.sort();
    arns
}

#[test]
fn a_queues_policy_stays_until_the_spec_has_stated_and_dropped_it() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&queue(&t).with(json!({"spec": {"visibilityTimeout": "5"}}))));
    set_queue_policy(&t, "sqs:SendMessage");
    t.nudge(&object);
    assert!(t.says(&object, ADVISORY, "True", "spec.policy").holds(SYNCED));
    assert_eq!(t.aws.mutations(), ["CreateQueue"]);

    assert!(t.synced(&t.edit(&object, json!({"policy": allowing("sqs:GetQueueUrl")}))).fails(ADVISORY));
    t.synced(&t.edit(&object, json!({"policy": null, "visibilityTimeout": null})));
    assert!(!queue_attribute(&t, "Policy").to_string().contains("sqs:"));
    assert_eq!(queue_attribute(&t, "VisibilityTimeout"), "30");

    set_queue_policy(&t, "sqs:SendMessage");
    t.nudge(&object);
    t.says(&object, ADVISORY, "True", "spec.policy");
    assert_settled(&t, &object);
}

#[test]
fn a_topics_dropped_policy_becomes_the_default_one() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&topic(&t).with(json!({"spec": {"policy": allowing("sns:Everything")}}))));
    t.synced(&t.edit(&object, json!({"policy": null})));
    let attributes = t.moto.query("sns", "GetTopicAttributes", &[("TopicArn", arn(&object))]).unwrap();
    assert!(attributes.contains("AWS:SourceOwner") && !attributes.contains("sns:Everything"), "{attributes}");
    assert_settled(&t, &object);
}

#[test]
fn a_subscriptions_dropped_settings_are_removed() {
    let t = Tenant::shared();
    let topic = first(t.moto.query("sns", "CreateTopic", &[("Name", &t.id)]), "TopicArn");
    let endpoint = format!("arn:aws:sqs:{REGION}:{ACCOUNT}:{}", t.id);
    let settings = json!({
        "rawMessageDelivery": "true",
        "filterPolicy": r#"{"colour": ["red"]}"#,
        "redrivePolicy": json!({"deadLetterTargetArn": format!("{endpoint}-dead")}).to_string(),
    });
    let spec = json!({"topicARN": topic, "protocol": "sqs", "endpoint": endpoint}).with(settings);
    let object = t.synced(&t.create(&t.manifest("sns/Subscription", spec)));
    t.synced(&t.edit(&object, json!({"rawMessageDelivery": null, "filterPolicy": null, "redrivePolicy": null})));
    let left = t.moto.query("sns", "GetSubscriptionAttributes", &[("SubscriptionArn", arn(&object))]).unwrap();
    assert!(!left.contains("colour") && !left.contains("-dead"), "{left}");
    assert_eq!(t.aws.mutations().len(), 4, "one to subscribe, and one for each setting");
}

#[test]
fn adopting_a_bucket_removes_nothing_and_says_what_it_kept() {
    let t = Tenant::shared();
    make_bucket(t.moto, &t.id);
    let part = |name: &str| format!("{}?{name}", t.id);
    let rule =
        "<Rule><ID>a</ID><Status>Enabled</Status><Prefix>a</Prefix><Expiration><Days>7</Days></Expiration></Rule>";
    let parts = [
        ("policy", allowing("s3:GetObject")),
        ("lifecycle", format!("<LifecycleConfiguration>{rule}</LifecycleConfiguration>")),
        ("versioning", "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>".into()),
        ("tagging", "<Tagging><TagSet><Tag><Key>cost</Key><Value>7</Value></Tag></TagSet></Tagging>".into()),
    ];
    for (name, body) in &parts {
        t.moto.s3("PUT", &part(name), body).unwrap();
    }
    let object = t.synced(&t.create(&adopting(bucket(&t))));
    let kept = "spec.lifecycle, spec.policy, spec.tagging[cost], spec.versioning;";
    assert!(object.message(ADVISORY).contains(kept), "{}", object.message(ADVISORY));
    assert_eq!(t.aws.mutations(), ["PutBucketTagging"]);
    assert!(t.moto.s3("GET", &part("tagging"), "").unwrap().contains("cost"));
    assert_settled(&t, &object);

    let unfiltered = json!({"id": "all", "status": "Enabled", "expiration": {"days": 1}});
    t.edit(&object, json!({"lifecycle": {"rules": [unfiltered]}}));
    t.says(&object, TERMINAL, "True", "spec.lifecycle.rules[0].filter is required");
    assert_eq!(first(t.moto.s3("GET", &part("lifecycle"), ""), "Days").unwrap(), "7");
    t.synced(&t.edit(&object, json!({"lifecycle": {"rules": [unfiltered.with(json!({"filter": {}}))]}})));
    assert_eq!(first(t.moto.s3("GET", &part("lifecycle"), ""), "Days").unwrap(), "1");
}

#[test]
fn another_accounts_grant_outlasts_a_change_of_the_canned_acl() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&bucket(&t)));
    let target = format!("{}?acl", t.id);
    let partner = r#"<Grant><Grantee xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:type="CanonicalUser"><ID>partner</ID></Grantee><Permission>READ_ACP</Permission></Grant>"#;
    let shared = t.moto.s3("GET", &target, "").unwrap().replace("</Grant>", &format!("</Grant>{partner}"));
    t.moto.s3("PUT", &target, &shared).unwrap();
    t.nudge(&object);
    t.says(&object, ADVISORY, "True", "spec.grantReadACP");
    assert_eq!(t.aws.mutations(), ["CreateBucket"]);

    for (acl, is_public) in [("public-read", true), ("private", false)] {
        t.synced(&t.edit(&object, json!({"acl": acl})));
        let grants = t.moto.s3("GET", &target, "").unwrap();
        assert!(grants.contains("partner") && grants.contains("AllUsers") == is_public, "{grants}");
    }
}

#[test]
fn adopting_a_role_keeps_its_policies_and_one_attached_later_is_drift() {
    let t = Tenant::shared();
    let [later, ours, theirs] = ["later", "ours", "theirs"].map(|suffix| make_policy(&t, suffix));
    let (name, trust) = (("RoleName", &*t.id), trusting("ec2.amazonaws.com"));
    t.moto.query("iam", "CreateRole", &[name, ("AssumeRolePolicyDocument", &trust), ("Description", "Old")]).unwrap();
    let attach = |arn: &str| t.moto.query("iam", "AttachRolePolicy", &[name, ("PolicyArn", arn)]).unwrap();
    attach(&theirs);
    let spec = json!({"policies": [ours], "maxSessionDuration": 7200});
    let object = t.synced(&t.create(&adopting(role(&t)).with(json!({"spec": spec}))));
    assert_eq!(first(t.moto.query("iam", "GetRole", &[name]), "Description").unwrap(), "Old");

    attach(&later);
    t.nudge(&object);
    until("only the later one is detached", || attached(&t) == [ours.clone(), theirs.clone()]);
}

#[test]
fn a_role_keeps_its_old_policies_if_the_new_ones_can_never_fit() {
    let t = Tenant::shared();
    let [new, newer, old] = ["new", "newer", "old"].map(|suffix| make_policy(&t, suffix));
    let object = t.synced(&t.create(&role(&t).with(json!({"spec": {"policies": [old]}}))));
    let (moto, name) = (t.moto, t.id.clone());
    let _quota_of_one = t.aws.script("AttachRolePolicy", move |call| {
        let listed = moto.query("iam", "ListAttachedRolePolicies", &[("RoleName", &name)]).unwrap();
        Some(if elements(&listed, "PolicyArn").is_empty() { call.perform() } else { call.refuse(409, "LimitExceeded") })
    });
    t.says(&t.edit(&object, json!({"policies": [new, newer]})), RECOVERABLE, "True", "LimitExceeded");
    assert_eq!(attached(&t), [old]);
    t.synced(&t.edit(&object, json!({"policies": [new]})));
    assert_eq!(attached(&t), [new]);
}

#[test]
fn taking_over_a_table_keeps_its_replica_stream_index_and_expiry() {
    let t = Tenant::shared();
    let keys = json!([{"AttributeName": "id", "KeyType": "HASH"}]);
    let made = json!({
        "TableName": t.id, "BillingMode": "PAY_PER_REQUEST", "KeySchema": keys,
        "Tags": [{"Key": "services.k8s.aws/namespace", "Value": t.id}],
        "AttributeDefinitions": [{"AttributeName": "id", "AttributeType": "S"}],
        "GlobalSecondaryIndexes": [{"IndexName": "again", "KeySchema": keys, "Projection": {"ProjectionType": "ALL"}}],
        "StreamSpecification": {"StreamEnabled": true, "StreamViewType": "NEW_AND_OLD_IMAGES"},
    });
    t.moto.dynamodb("CreateTable", made).unwrap();
    let expiry = json!({"Enabled": true, "AttributeName": "expires"});
    t.moto.dynamodb("UpdateTimeToLive", json!({"TableName": t.id, "TimeToLiveSpecification": expiry})).unwrap();
    let _global = t.aws.script("DescribeTable", |call| {
        let replicas = json!([{"RegionName": "us-west-2", "ReplicaStatus": "ACTIVE"}]);
        crate::table::amended(call, |table| table["Replicas"] = replicas)
    });

    let finalized = json!({"metadata": {"finalizers": ["finalizers.dynamodb.services.k8s.aws/Table"]}});
    let object = t.synced(&t.create(&table(&t).with(finalized)));
    let kept =
        "spec.globalSecondaryIndexes[again], spec.streamSpecification, spec.tableReplicas[us-west-2], spec.timeToLive;";
    assert!(object.message(ADVISORY).contains(kept), "{}", object.message(ADVISORY));
    t.remove(&object);
    assert_eq!(t.aws.mutations(), ["TagResource", "DeleteTable"]);
}

#[test]
fn ignored_fields_are_set_at_creation_and_then_left_to_others() {
    let t = Tenant::shared();
    let page = |suffix: &str| {
        format!("<WebsiteConfiguration><IndexDocument><Suffix>{suffix}</Suffix></IndexDocument></WebsiteConfiguration>")
    };
    let (website, tagging) = (format!("{}?website", t.id), format!("{}?tagging", t.id));
    let suffix = || first(t.moto.s3("GET", &website, ""), "Suffix").unwrap();
    let manifest = directed(bucket(&t), &[("ignore-field-drift", "spec.website, spec.tagging")]);
    let object =
        t.synced(&t.create(&manifest.with(json!({"spec": {"website": {"indexDocument": {"suffix": "ours"}}}}))));
    assert_eq!(suffix(), "ours");

    t.moto.s3("PUT", &website, &page("theirs")).unwrap();
    let tags = t.moto.s3("GET", &tagging, "").unwrap();
    t.moto
        .s3("PUT", &tagging, &tags.replace("</TagSet>", "<Tag><Key>cost</Key><Value>7</Value></Tag></TagSet>"))
        .unwrap();
    assert_settled(&t, &object);

    t.annotate(&object, "services.k8s.aws/ignore-field-drift", "");
    until("the spec applies again", || suffix() == "ours");
}

#[test]
fn a_field_of_a_newer_ack_stays_is_reported_and_holds_back_the_configuration_that_it_is_part_of() {
    let t = Tenant::private(&[]);
    let crd = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "buckets.s3.services.k8s.aws");
    t.engine().restart_after(|| {
        let mut versions = t.get(&crd)["spec"]["versions"].take();
        let spec = &mut versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
        spec["lifecycle"]["properties"]["rules"]["items"]["properties"]["filter"]["properties"]["newer"] =
            json!({"type": "string"});
        t.patch(&crd, json!({"spec": {"versions": versions}}));
    });
    let rule = json!({"id": "some", "status": "Enabled", "filter": {"newer": "a"}, "expiration": {"days": 1}});
    let object = t.create(&bucket(&t).with(json!({"spec": {"lifecycle": {"rules": [rule]}}})));
    t.says(&object, "SupportedFields", "False", "newer");
    let held = t.says(&object, TERMINAL, "True", "spec.lifecycle.rules[0].filter.newer");
    assert_eq!((&held["spec"], t.aws.mutations()), (&object["spec"], vec!["CreateBucket".into()]));
    t.remove(&object);
}

#[test]
fn taking_back_an_edit_that_aws_refused_leaves_what_was_there() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&queue(&t)));
    set_queue_policy(&t, "sqs:SendMessage");
    let refusal = t.aws.refuse("SetQueueAttributes", 400, "InvalidAttributeValue");
    t.says(&t.edit(&object, json!({"policy": allowing("sqs:Nonsense")})), TERMINAL, "True", "InvalidAttributeValue");
    drop(refusal);
    assert!(t.synced(&t.edit(&object, json!({"policy": null}))).holds(ADVISORY));
    assert!(queue_attribute(&t, "Policy").to_string().contains("sqs:SendMessage"));
}
