use serde_json::json;

use super::*;
use crate::kinds::named;

/// One look at a resource, as the controller takes it. Returns the fields that differ, and what is kept.
fn look(kind: &Kind, record: &mut FieldRecord, spec: &Value, live: &Value) -> (Vec<String>, Vec<String>) {
    let (stated, mut spec) = (stated_paths(kind, spec), spec.clone());
    kind.resource.normalize(&mut spec).unwrap();
    record.note(kind, &stated);
    let target = record.target(kind, &stated, &spec, live);
    record.establish(kind, &target.unstated);
    let differences = kind.differences(&target.spec, live, false).into_iter().map(|difference| difference.field);
    (differences.collect(), target.unstated.into_iter().collect())
}

fn global_table() -> Value {
    json!({
        "billingMode": "PAY_PER_REQUEST",
        "globalSecondaryIndexes": [{"indexName": "by", "onDemandThroughput": {"maxReadRequestUnits": 5}}],
        "onDemandThroughput": {"maxReadRequestUnits": 9},
        "sseSpecification": {"enabled": true, "kmsMasterKeyID": "key"},
        "streamSpecification": {"streamEnabled": true, "streamViewType": "NEW_AND_OLD_IMAGES"},
        "tableReplicas": [{"regionName": "us-west-2"}],
        "timeToLive": {"enabled": true, "attributeName": "expires"},
    })
}

#[test]
fn what_ack_would_leave_stays_even_on_a_resource_that_we_created() {
    let document = r#"{"Statement": [{"Effect": "Allow", "Action": "*"}]}"#;
    let cases = [
        ("Table", global_table()),
        ("Queue", json!({"policy": document, "redrivePolicy": r#"{"a": 1}"#, "kmsMasterKeyID": "key"})),
        ("Topic", json!({"httpFailureFeedbackRoleARN": "arn", "kmsMasterKeyID": "key"})),
        ("Role", json!({"description": "theirs"})),
        ("Bucket", json!({"grantRead": "id=partner", "metrics": [{"id": "all"}]})),
    ];
    for (name, live) in cases {
        let mut record = FieldRecord::of_new_resource(named(name), &Paths::new(), false);
        let (differences, kept) = look(named(name), &mut record, &json!({}), &live);
        assert_eq!((differences, kept.len()), (Vec::new(), live.as_object().unwrap().len()), "{name}: {kept:?}");
    }
}

#[test]
fn what_a_resource_came_with_stays_and_what_turns_up_later_is_drift() {
    let (role, mut record, spec) = (named("Role"), FieldRecord::default(), json!({"policies": ["ours"]}));
    let mut live = json!({"policies": ["theirs", "ours"], "permissionsBoundary": "limit"});
    let kept = vec!["permissionsBoundary".to_owned(), "policies[theirs]".to_owned()];
    assert_eq!(look(role, &mut record, &spec, &live), (Vec::new(), kept.clone()));

    live["policies"] = json!(["theirs", "ours", "admin"]);
    assert_eq!(look(role, &mut record, &spec, &live), (vec!["spec.policies".into()], kept));
    assert_eq!(
        record.target(role, &stated_paths(role, &spec), &spec, &live).spec["policies"],
        json!(["ours", "theirs"])
    );
}

#[test]
fn stating_and_then_dropping_removes_and_afterwards_others_may_set_it_again() {
    let (table, mut record, live) = (named("Table"), FieldRecord::default(), global_table());
    assert_eq!(look(table, &mut record, &live, &live), (Vec::new(), Vec::new()));

    let dropped = json!({"billingMode": "PAY_PER_REQUEST", "globalSecondaryIndexes": [{"indexName": "by"}]});
    let (differences, kept) = look(table, &mut record, &dropped, &live);
    assert_eq!((differences.len(), kept), (6, Vec::new()), "{differences:?}");

    record.forget_dropped(&stated_paths(table, &dropped), |_| true);
    let (differences, kept) = look(table, &mut record, &dropped, &live);
    assert_eq!((differences, kept.len()), (Vec::new(), 6));
    assert!(kept.contains(&"globalSecondaryIndexes[by].onDemandThroughput".into()));
}

#[test]
fn an_explicit_off_is_stated_and_acks_empty_object_is_not() {
    let live = json!({"streamSpecification": global_table()["streamSpecification"]});
    let off = json!({"streamSpecification": {"streamEnabled": false}});
    assert_eq!(look(named("Table"), &mut FieldRecord::default(), &off, &live).0, ["spec.streamSpecification"]);

    let live = json!({"website": {"indexDocument": {"suffix": "index.html"}}});
    assert_eq!(look(named("Bucket"), &mut FieldRecord::default(), &json!({"website": {}}), &live).1, ["website"]);
}

#[test]
fn a_dropped_setting_returns_to_its_default_unless_it_no_longer_applies() {
    let (queue, mut record) = (named("Queue"), FieldRecord::default());
    let first = json!({"visibilityTimeout": "5", "kmsDataKeyReusePeriodSeconds": "60"});
    look(queue, &mut record, &first, &first);
    let live = json!({"visibilityTimeout": "5", "delaySeconds": "7"});
    assert_eq!(record.target(queue, &Paths::new(), &json!({}), &live).spec, json!({"visibilityTimeout": "30"}));
}

#[test]
fn every_default_is_a_value_that_the_field_takes() {
    for kind in crate::kinds::ALL.iter() {
        for field in kind.spec.iter().filter(|field| field.default.is_some()) {
            field.check(&json!({&field.name: field.default})).unwrap();
        }
    }
}

#[test]
fn deleting_a_table_spares_a_replica_that_was_never_stated() {
    let (table, spec) = (named("Table"), json!({"tableReplicas": [{"regionName": "ours"}]}));
    let mut live = json!({"tableReplicas": [{"regionName": "theirs"}, {"regionName": "ours"}]});
    FieldRecord::default().hide_foreign_members(table, &stated_paths(table, &spec), &mut live);
    assert_eq!(live, spec);
}

#[test]
fn a_record_reads_back_and_a_broken_one_counts_as_none() {
    let record = FieldRecord::of_new_resource(named("Queue"), &["policy".into(), "tags[a]".into()].into(), false);
    assert_eq!(record.to_annotation(), r#"{"stated":["policy"],"kept":[]}"#);
    assert_eq!(FieldRecord::read(&[(ANNOTATION.into(), record.to_annotation())].into()), Some(record));
    assert_eq!(FieldRecord::read(&[(ANNOTATION.into(), "policy".into())].into()), None);
}
