//! Tables. Those of moto are always active, so the states in between are scripted.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crate::life::Life;
use crate::prelude::*;

fn described(t: &Tenant) -> Option<Value> {
    Some(t.moto.dynamodb("DescribeTable", json!({"TableName": t.id})).ok()?["Table"].take())
}

fn index(name: &str) -> Value {
    json!({"indexName": name, "keySchema": [{"attributeName": name, "keyType": "HASH"}], "projection": {"projectionType": "ALL"}})
}

fn with_indexes(names: &[&str]) -> Value {
    let attributes: Value =
        ["id"].iter().chain(names).map(|name| json!({"attributeName": name, "attributeType": "S"})).collect();
    json!({"attributeDefinitions": attributes, "globalSecondaryIndexes": names.iter().copied().map(index).collect::<Value>()})
}

/// Changes moto's description of the table.
pub(crate) fn amended(call: &Exchange, amend: impl FnOnce(&mut Value)) -> Option<Answer> {
    let mut answer = call.perform();
    if let (200, Ok(mut body)) = (answer.status, serde_json::from_str::<Value>(&answer.body)) {
        amend(&mut body["Table"]);
        answer = Answer::ok(body.to_string());
    }
    Some(answer)
}

#[test]
fn a_table_is_created_updated_repaired_adopted_and_deleted() {
    let t = Tenant::shared();
    let capacity = |units| json!({"provisionedThroughput": {"readCapacityUnits": units, "writeCapacityUnits": 1}});
    let life = Life {
        manifest: table(&t).with(json!({"spec": capacity(5).with(json!({"billingMode": "PROVISIONED"}))})),
        edit: capacity(9).with(json!({
            "timeToLive": {"attributeName": "expires", "enabled": true},
            "continuousBackups": {"pointInTimeRecoveryEnabled": true},
            "streamSpecification": {"streamEnabled": true, "streamViewType": "KEYS_ONLY"},
            "resourcePolicy": allowing("dynamodb:GetItem"),
            "tags": [{"key": "team", "value": "a"}],
        })),
        values: ["5", "9"],
        read: &|_| Some(described(&t)?["ProvisionedThroughput"]["ReadCapacityUnits"].to_string()),
        meddle: &|_| {
            let capacity = json!({"ReadCapacityUnits": 5, "WriteCapacityUnits": 1});
            t.moto.dynamodb("UpdateTable", json!({"TableName": t.id, "ProvisionedThroughput": capacity})).unwrap();
        },
        identifier: ("tableName", "/spec/tableName"),
    };
    life.lead(&t);
}

#[test]
fn a_table_that_is_being_created_is_neither_ready_nor_changed() {
    let t = Tenant::shared();
    let creating =
        t.aws.script("DescribeTable", |call| amended(call, |table| table["TableStatus"] = "CREATING".into()));
    let object =
        t.create(&table(&t).with(json!({"spec": {"timeToLive": {"attributeName": "expires", "enabled": true}}})));
    let waiting = t.says(&object, "Ready", "False", "it is CREATING");
    assert!(waiting.fails(SYNCED) && waiting.holds("Reconciling") && waiting["status"]["tableStatus"] == "CREATING");
    assert_eq!(t.aws.mutations(), ["CreateTable"]);
    drop(creating);
    t.synced(&object);
    assert_eq!(t.aws.mutations(), ["CreateTable", "UpdateTimeToLive"]);
}

#[test]
fn indexes_are_added_one_at_a_time_while_the_table_stays_ready() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&table(&t)));
    let is_filling = Arc::new(AtomicBool::new(true));
    let flag = is_filling.clone();
    let _filling = t.aws.script("DescribeTable", move |call| {
        amended(call, |table| {
            if let Some(index) = table.pointer_mut("/GlobalSecondaryIndexes/0").filter(|_| flag.load(Ordering::SeqCst))
            {
                index["IndexStatus"] = "CREATING".into();
            }
        })
    });
    t.aws.clear();
    t.edit(&object, with_indexes(&["colour", "shape"]));
    let busy = t.says(&object, "UpToDate", "False", "its index colour is CREATING");
    assert_eq!(
        (&busy.condition("Ready")["status"], &busy.condition("Ready")["observedGeneration"]),
        (&json!("True"), &json!(1))
    );
    t.nudge(&object);
    consistently("the second index waits", || t.aws.mutations() == ["UpdateTable"]);

    is_filling.store(false, Ordering::SeqCst);
    t.synced(&object);
    assert_eq!(t.aws.mutations(), ["UpdateTable", "UpdateTable"]);
    t.synced(&t.edit(&object, with_indexes(&["shape"])));
    assert_eq!(described(&t).unwrap()["GlobalSecondaryIndexes"][0]["IndexName"], "shape");
}

#[test]
fn a_protected_table_goes_only_when_the_spec_lifts_the_protection() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&table(&t).with(json!({"spec": {"deletionProtectionEnabled": true}}))));
    t.delete(&object);
    t.says(&object, RECOVERABLE, "True", "set spec.deletionProtectionEnabled to false");
    assert!(described(&t).is_some());
    t.edit(&object, json!({"deletionProtectionEnabled": false}));
    t.gone(&object);
    assert_eq!(described(&t), None);
}

/// Keeps the settings that moto drops, and describes them as DynamoDB does.
fn stand_in(t: &Tenant) -> Script {
    let kept = Mutex::new(json!({"ContributorInsightsStatus": "DISABLED"}));
    t.aws.script("", move |call| {
        let (input, mut kept) = (serde_json::from_str::<Value>(&call.body).unwrap(), kept.lock().unwrap());
        let (replica, key) = (&input["ReplicaUpdates"][0], &input["SSESpecification"]["KMSMasterKeyId"]);
        let change = match call.operation.as_str() {
            "DescribeTable" => return amended(call, |table| *table = table.take().with(kept.clone())),
            "DescribeContributorInsights" => return Some(Answer::ok(kept.to_string())),
            "UpdateContributorInsights" => json!({"ContributorInsightsStatus": "ENABLED"}),
            "UpdateTable" if replica["Delete"].is_object() => json!({"Replicas": []}),
            "UpdateTable" if replica["Create"].is_object() => {
                json!({"Replicas": [replica["Create"].clone().with(json!({"ReplicaStatus": "ACTIVE"}))]})
            }
            "UpdateTable" if key.is_string() => {
                let arn = format!("arn:aws:kms:{REGION}:{ACCOUNT}:key/{}", key.as_str()?);
                json!({"SSEDescription": {"Status": "ENABLED", "SSEType": "KMS", "KMSMasterKeyArn": arn}})
            }
            "UpdateTable" => json!({"TableClassSummary": {"TableClass": input["TableClass"]}}),
            _ => return Some(call.perform()),
        };
        *kept = kept.take().with(change);
        Some(Answer::ok("{}"))
    })
}

#[test]
fn each_update_makes_one_change_and_replicas_come_last_and_go_first() {
    let t = Tenant::shared();
    let (object, _stand_in) = (t.synced(&t.create(&table(&t))), stand_in(&t));
    let edit = json!({
        "tableClass": "STANDARD_INFREQUENT_ACCESS",
        "sseSpecification": {"enabled": true, "kmsMasterKeyID": "1234"},
        "contributorInsights": "ENABLE",
        "tableReplicas": [{"regionName": "us-west-2"}],
    });
    t.synced(&t.edit(&object, edit));
    t.remove(&object);

    let updates = t.aws.calls().into_iter().filter(|call| call.operation == "UpdateTable");
    let inputs = updates.map(|call| serde_json::from_str::<BTreeMap<String, Value>>(&call.body).unwrap());
    let changed = inputs.map(|input| Vec::from_iter(input.into_keys().filter(|key| key != "TableName")));
    assert_eq!(Vec::from_iter(changed), [["SSESpecification"], ["TableClass"], ["ReplicaUpdates"], ["ReplicaUpdates"]]);
    assert_eq!(t.aws.mutations().last().unwrap(), "DeleteTable");
}

#[test]
fn an_archived_table_is_not_ready_and_cannot_be_renamed() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&table(&t)));
    let _archived =
        t.aws.script("DescribeTable", |call| amended(call, |table| table["TableStatus"] = "ARCHIVED".into()));
    t.edit(&object, json!({"deletionProtectionEnabled": true}));
    assert!(t.says(&object, "Ready", "False", "it is ARCHIVED").fails(SYNCED));
    t.says(&t.edit(&object, json!({"tableName": "another"})), TERMINAL, "True", "spec.tableName");
    assert_eq!(t.aws.mutations(), ["CreateTable"]);
}
