//! Queues, Topics and Subscriptions.

use crate::life::{Life, first};
use crate::prelude::*;

fn sns_attribute(t: &Tenant, of: &str, object: &Value, name: &str) -> Option<String> {
    let all = t.moto.query("sns", &format!("Get{of}Attributes"), &[(&format!("{of}Arn"), arn(object))]).ok()?;
    let entry = elements(&all, "entry").into_iter().find(|entry| elements(entry, "key") == [name])?;
    first(Ok(entry.into()), "value")
}

fn set_sns_attribute(t: &Tenant, of: &str, object: &Value, name: &str, value: &str) {
    let parameters = [(&*format!("{of}Arn"), arn(object)), ("AttributeName", name), ("AttributeValue", value)];
    t.moto.query("sns", &format!("Set{of}Attributes"), &parameters).unwrap();
}

/// To a topic that is made by hand.
fn subscription(t: &Tenant, protocol: &str, endpoint: &str) -> Value {
    let topic = first(t.moto.query("sns", "CreateTopic", &[("Name", &t.id)]), "TopicArn");
    t.manifest("sns/Subscription", json!({"topicARN": topic, "protocol": protocol, "endpoint": endpoint}))
}

#[test]
fn a_queue_is_created_updated_repaired_adopted_and_deleted() {
    let t = Tenant::shared();
    let spec = json!({"delaySeconds": "5", "policy": allowing("sqs:SendMessage"), "tags": {"team": "a"}});
    let life = Life {
        manifest: queue(&t).with(json!({"spec": spec})),
        edit: json!({"delaySeconds": "9", "tags": {"team": null, "tier": "b"}}),
        values: ["5", "9"],
        read: &|_| queue_attribute(&t, "DelaySeconds").as_str().map(Into::into),
        meddle: &|_| drop(on_queue(&t, "SetQueueAttributes", json!({"Attributes": {"DelaySeconds": "5"}})).unwrap()),
        identifier: ("queueURL", "/status/queueURL"),
    };
    life.lead(&t);
}

#[test]
fn a_topic_is_created_updated_repaired_adopted_and_deleted() {
    let t = Tenant::shared();
    let life = Life {
        manifest: topic(&t).with(json!({"spec": {"displayName": "one", "tags": [{"key": "team", "value": "a"}]}})),
        edit: json!({"displayName": "two", "tags": [{"key": "tier", "value": "b"}]}),
        values: ["one", "two"],
        read: &|it| sns_attribute(&t, "Topic", it, "DisplayName"),
        meddle: &|it| set_sns_attribute(&t, "Topic", it, "DisplayName", "one"),
        identifier: ("arn", "/status/topicARN"),
    };
    life.lead(&t);
}

#[test]
fn a_subscription_is_created_updated_repaired_adopted_and_deleted() {
    let t = Tenant::shared();
    let manifest = subscription(&t, "sqs", &format!("arn:aws:sqs:{REGION}:{ACCOUNT}:{}", t.id));
    let life = Life {
        manifest: manifest.with(json!({"spec": {"rawMessageDelivery": "false"}})),
        edit: json!({"rawMessageDelivery": "true", "filterPolicy": r#"{"colour": ["red"]}"#}),
        values: ["false", "true"],
        read: &|it| sns_attribute(&t, "Subscription", it, "RawMessageDelivery").map(|word| word.to_lowercase()),
        meddle: &|it| set_sns_attribute(&t, "Subscription", it, "RawMessageDelivery", "false"),
        identifier: ("arn", "/status/ackResourceMetadata/arn"),
    };
    life.lead(&t);
}

#[test]
fn a_subscription_is_not_ready_until_it_is_confirmed() {
    let t = Tenant::shared();
    let unconfirmed = t.aws.script("GetSubscriptionAttributes", |call| {
        let answer = call.perform();
        let entry = elements(&answer.body, "entry").into_iter().find(|entry| entry.contains("PendingConfirmation"));
        let entry = entry.unwrap().to_owned();
        Some(answer.replacing(&entry, "<key>PendingConfirmation</key><value>true</value>"))
    });
    let object = t.create(&subscription(&t, "email", "ann@example.org"));
    assert!(t.says(&object, "Ready", "False", "has not confirmed").fails(SYNCED));
    drop(unconfirmed);
    t.synced(&object);
    assert_eq!(t.aws.mutations(), ["Subscribe"], "each further one would send another email");
}

#[test]
fn somebody_elses_subscription_is_found_on_a_later_page() {
    let t = Tenant::shared();
    let manifest = subscription(&t, "email", "ann@example.org");
    let topic = manifest["spec"]["topicARN"].as_str().unwrap();
    t.moto
        .query("sns", "Subscribe", &[("TopicArn", topic), ("Protocol", "email"), ("Endpoint", "ann@example.org")])
        .unwrap();
    let _paged = t.aws.script("ListSubscriptionsByTopic", |call| {
        let page =
            "<ListSubscriptionsByTopicResult><Subscriptions/><NextToken>0</NextToken></ListSubscriptionsByTopicResult>";
        let empty = Answer::ok(format!("<ListSubscriptionsByTopicResponse>{page}</ListSubscriptionsByTopicResponse>"));
        Some(if call.body.contains("NextToken") { call.perform() } else { empty })
    });
    let object = t.says(&t.create(&manifest), TERMINAL, "True", "already exists");
    t.remove(&object);
    assert_eq!(t.aws.mutations(), NOTHING);
}

#[test]
fn a_policy_that_aws_respells_causes_no_update() {
    let t = Tenant::shared();
    let statement =
        json!({"Effect": "Allow", "Principal": {"AWS": [ACCOUNT]}, "Action": ["sqs:SendMessage", "sqs:GetQueueUrl"]});
    let written = json!({"Version": "2012-10-17", "Statement": statement});
    let object = t.synced(&t.create(&queue(&t).with(json!({"spec": {"policy": format!("{written:#}")}}))));

    let root = format!("arn:aws:iam::{ACCOUNT}:root");
    let statement = statement
        .with(json!({"Sid": "", "Principal": {"AWS": root}, "Action": ["SQS:GetQueueUrl", "SQS:SendMessage"]}));
    let respelt = written.with(json!({"Statement": [statement]})).to_string();
    on_queue(&t, "SetQueueAttributes", json!({"Attributes": {"Policy": respelt}})).unwrap();
    assert_settled(&t, &object);
}

#[test]
fn fifo_resources_and_defaults_that_aws_leaves_unsaid_need_no_update() {
    let t = Tenant::shared();
    let (name, on) = (format!("{}.fifo", t.id), json!({"contentBasedDeduplication": "true"}));
    let manifests = [
        t.manifest("sqs/Queue", json!({"queueName": name, "fifoQueue": "true"}).with(on.clone())),
        t.manifest("sns/Topic", json!({"name": name, "fifoTopic": "true"}).with(on)),
    ];
    for manifest in manifests {
        assert!(arn(&t.synced(&t.create(&manifest))).ends_with(".fifo"));
    }
    let plain = t.synced(&t.create(&topic(&t).named("plain")));
    t.synced(&t.edit(&plain, json!({"signatureVersion": "1", "tracingConfig": "PassThrough", "fifoTopic": "false"})));
    assert_eq!(t.aws.mutations(), ["CreateQueue", "CreateTopic", "CreateTopic"]);
}

#[test]
fn a_dead_letter_queue_that_is_still_to_come_is_waited_for() {
    let t = Tenant::shared();
    let early = t.aws.script("CreateQueue", |call| {
        Some(call.refuse(400, "InvalidParameterValue").replacing("scripted", "Dead letter target does not exist."))
    });
    let object = t.says(&t.create(&queue(&t)), RECOVERABLE, "True", "Dead letter target");
    drop(early);
    t.synced(&object);
}
