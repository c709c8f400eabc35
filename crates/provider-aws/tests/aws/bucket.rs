//! Buckets.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::life::{Life, first};
use crate::prelude::*;

/// The configurations that moto lacks, each with S3's answer to a read: its root element, and what it holds at first.
const LACKING: [(&str, &str, &str); 6] = [
    ("Abac", "AbacStatus", "<Status>Disabled</Status>"),
    ("RequestPayment", "RequestPaymentConfiguration", "<Payer>BucketOwner</Payer>"),
    ("Analytics", "ListBucketAnalyticsConfigurationResult", ""),
    ("Intelligent-tiering", "ListBucketIntelligentTieringConfigurationsOutput", ""),
    ("Inventory", "ListInventoryConfigurationsResult", ""),
    ("Metrics", "ListMetricsConfigurationsResult", ""),
];

/// Stores those configurations, by part and ID, and gives them back as S3 does.
fn stand_in(t: &Tenant) -> Script {
    let stored = Mutex::new(BTreeMap::<&str, BTreeMap<String, String>>::new());
    t.aws.script("", move |call| {
        let lacking = LACKING.iter().find_map(|it| Some((call.operation.strip_suffix(it.0)?, *it)));
        let Some((verb, (part, root, at_first))) = lacking else { return Some(call.perform()) };
        let id = call.target().split('&').find(|pair| pair.starts_with("id=")).unwrap_or_default().to_owned();
        let mut stored = stored.lock().unwrap();
        let stored = stored.entry(part).or_default();
        match verb {
            "PutBucket" => stored.insert(id, call.body.clone()),
            "DeleteBucket" => stored.remove(&id),
            _ => None,
        };
        let all: String = stored.values().cloned().collect();
        let is_whole = !root.starts_with("List") && !all.is_empty();
        Some(Answer::ok(if is_whole { all } else { format!("<{root}>{at_first}{all}</{root}>") }))
    })
}

fn configurations(t: &Tenant) -> Value {
    let other = format!("arn:aws:s3:::{}-other", t.id);
    let public = json!({"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": format!("arn:aws:s3:::{}/*", t.id)});
    json!({
        "abac": {"status": "Enabled"},
        "accelerate": {"status": "Enabled"},
        "acl": "public-read",
        "analytics": [{"id": "all", "filter": {"prefix": "logs/"}, "storageClassAnalysis": {}}],
        "cors": {"corsRules": [{"allowedMethods": ["GET", "PUT"], "allowedOrigins": ["*"], "maxAgeSeconds": 60}]},
        "encryption": {"rules": [{"applyServerSideEncryptionByDefault": {"sseAlgorithm": "AES256"}}]},
        "intelligentTiering": [{"id": "cold", "status": "Enabled", "tierings": [{"accessTier": "ARCHIVE_ACCESS", "days": 90}]}],
        "inventory": [{
            "id": "daily", "isEnabled": true, "includedObjectVersions": "All", "schedule": {"frequency": "Daily"},
            "destination": {"s3BucketDestination": {"bucket": other, "format": "CSV"}},
        }],
        "lifecycle": {"rules": [{"id": "old", "status": "Enabled", "filter": {"prefix": "tmp/"}, "expiration": {"days": 7}}]},
        "metrics": [{"id": "one", "filter": {"prefix": "a"}}, {"id": "two"}],
        "notification": {"queueConfigurations": [{
            "queueARN": format!("arn:aws:sqs:{REGION}:{ACCOUNT}:{}", t.id), "events": ["s3:ObjectCreated:*"],
            "filter": {"key": {"filterRules": [{"name": "prefix", "value": "in/"}]}},
        }]},
        "ownershipControls": {"rules": [{"objectOwnership": "ObjectWriter"}]},
        "policy": json!({"Version": "2012-10-17", "Statement": [public]}).to_string(),
        "publicAccessBlock": {"blockPublicACLs": false, "restrictPublicBuckets": true},
        "replication": {
            "role": format!("arn:aws:iam::{ACCOUNT}:role/copier"),
            "rules": [{"id": "copy", "status": "Enabled", "prefix": "", "destination": {"bucket": other}}],
        },
        "requestPayment": {"payer": "Requester"},
        "versioning": {"status": "Enabled"},
        "website": {"indexDocument": {"suffix": "index.html"}},
    })
}

#[test]
fn a_bucket_is_created_updated_repaired_adopted_and_deleted() {
    let t = Tenant::shared();
    let tagged = |team| json!({"tagging": {"tagSet": [{"key": "team", "value": team}]}});
    let website = |page| json!({"website": {"indexDocument": {"suffix": page}}});
    let target = format!("{}?website", t.id);
    let life = Life {
        manifest: bucket(&t).with(json!({"spec": tagged("a").with(website("one"))})),
        edit: tagged("b").with(website("two")).with(json!({"versioning": {"status": "Enabled"}})),
        values: ["one", "two"],
        read: &|_| first(t.moto.s3("GET", &target, ""), "Suffix"),
        meddle: &|_| {
            let page =
                "<WebsiteConfiguration><IndexDocument><Suffix>one</Suffix></IndexDocument></WebsiteConfiguration>";
            t.moto.s3("PUT", &target, page).unwrap();
        },
        identifier: ("name", "/spec/name"),
    };
    life.lead(&t);
}

#[test]
fn each_configuration_is_put_once_then_left_alone_and_removed_when_it_leaves_the_spec() {
    let t = Tenant::shared();
    let (_stand_in, all) = (stand_in(&t), configurations(&t));
    let object = t.synced(&t.create(&bucket(&t).with(json!({"spec": all}))));
    let puts = t.aws.mutations().iter().filter(|operation| operation.starts_with("Put")).count();
    assert_eq!(puts, all.as_object().unwrap().len() + 1, "there are two metrics: {:?}", t.aws.mutations());
    assert_settled(&t, &object);

    t.synced(&t.edit(&object, all.as_object().unwrap().keys().map(|name| (name.clone(), Value::Null)).collect()));
    let read = |part: &str| t.moto.s3("GET", &format!("{}?{part}", t.id), "");
    for part in ["cors", "lifecycle", "policy", "replication", "website"] {
        assert!(read(part).is_err(), "{part} is still there");
    }
    assert_eq!(first(read("versioning"), "Status").unwrap(), "Suspended");
    assert!(!read("acl").unwrap().contains("AllUsers") && !read("notification").unwrap().contains("in/"));
    assert_eq!(first(read("encryption"), "SSEAlgorithm").unwrap(), "AES256");
    assert_eq!(first(read("publicAccessBlock"), "BlockPublicAcls").unwrap(), "true");
    assert_eq!(first(read("ownershipControls"), "ObjectOwnership").unwrap(), "BucketOwnerEnforced");
}

#[test]
fn grants_logging_and_object_lock_settle() {
    let t = Tenant::shared();
    let delivery = "uri=http://acs.amazonaws.com/groups/s3/LogDelivery";
    let logs = json!({"name": format!("{}-logs", t.id), "grantWrite": delivery, "grantReadACP": delivery});
    let logs = t.synced(&t.create(&t.manifest("s3/Bucket", logs).named("logs")));
    let spec = json!({
        "logging": {"loggingEnabled": {"targetBucket": logs["spec"]["name"]}},
        "objectLockEnabledForBucket": true,
        "objectLockConfiguration": {"rule": {"defaultRetention": {"mode": "GOVERNANCE", "days": 3}}},
    });
    let object = t.synced(&t.create(&bucket(&t).with(json!({"spec": spec}))));
    assert_eq!(first(t.moto.s3("GET", &format!("{}?object-lock", t.id), ""), "Days").unwrap(), "3");
    assert_settled(&t, &object);
}

#[test]
fn configurations_are_read_concurrently() {
    let (t, gate) = (Tenant::shared(), Gate::default());
    let object = t.synced(&t.create(&bucket(&t)));
    let held = gate.clone();
    let _slow = t.aws.script("GetBucket", move |call| {
        if call.operation != "GetBucketTagging" {
            held.pass();
        }
        Some(call.perform())
    });
    t.nudge(&object);
    gate.await_arrivals(8);
    gate.open();
}

#[test]
fn a_bucket_that_holds_objects_is_not_deleted() {
    let t = Tenant::shared();
    let (object, key) = (t.synced(&t.create(&bucket(&t))), format!("{}/precious", t.id));
    t.moto.s3("PUT", &key, "data").unwrap();
    t.delete(&object);
    t.says(&object, RECOVERABLE, "True", "s3:DeleteBucket failed: BucketNotEmpty");
    t.moto.s3("DELETE", &key, "").unwrap();
    t.gone(&object);
}

#[test]
fn an_unreadable_configuration_holds_up_an_adoption() {
    let t = Tenant::shared();
    make_bucket(t.moto, &t.id);
    let rule =
        "<Rule><ID>old</ID><Status>Enabled</Status><Prefix>a</Prefix><Expiration><Days>7</Days></Expiration></Rule>";
    let rules = format!("<LifecycleConfiguration>{rule}</LifecycleConfiguration>");
    t.moto.s3("PUT", &format!("{}?lifecycle", t.id), &rules).unwrap();
    let garbled = t.aws.script("GetBucketLifecycle", |_| Some(Answer::ok("<html>Sign in to this network")));
    let fields = json!({"name": t.id}).to_string();
    let object = t.create(&directed(bucket(&t), &[("adoption-policy", "adopt"), ("adoption-fields", &fields)]));
    t.says(&object, RECOVERABLE, "True", "s3:GetBucketLifecycleConfiguration failed");
    drop(garbled);
    assert_eq!(t.synced(&object)["spec"]["lifecycle"]["rules"][0]["id"], "old");
    assert_eq!(t.aws.mutations(), ["PutBucketTagging"]);
}

#[test]
fn an_edit_keeps_the_settings_that_no_spec_can_state() {
    const BRIDGE: &str = "<EventBridgeConfiguration></EventBridgeConfiguration>";
    const BLOCKED: &str = "<BlockedEncryptionTypes><EncryptionType>SSE-C</EncryptionType></BlockedEncryptionTypes>";
    let t = Tenant::shared();
    let object = t.synced(&t.create(&bucket(&t)));
    let _bridged = t.aws.script("GetBucketNotification", |_| {
        Some(Answer::ok(format!("<NotificationConfiguration>{BRIDGE}</NotificationConfiguration>")))
    });
    let _blocked = t.aws.script("GetBucketEncryption", |_| {
        let root = "ServerSideEncryptionConfiguration";
        Some(Answer::ok(format!("<{root}><Rule>{BLOCKED}</Rule></{root}>")))
    });
    let _partitioned = t.aws.script("GetBucketLogging", |_| {
        let format = "<TargetObjectKeyFormat><PartitionedPrefix/></TargetObjectKeyFormat>";
        let enabled = format!("<TargetBucket>old</TargetBucket><TargetPrefix>old</TargetPrefix>{format}");
        Some(Answer::ok(format!(
            "<BucketLoggingStatus><LoggingEnabled>{enabled}</LoggingEnabled></BucketLoggingStatus>"
        )))
    });
    let all = configurations(&t);
    let logging = json!({"loggingEnabled": {"targetBucket": "logs", "targetPrefix": "new"}});
    t.edit(&object, json!({"notification": all["notification"], "encryption": all["encryption"], "logging": logging}));
    for (put, kept) in [
        ("PutBucketLogging", "<PartitionedPrefix"),
        ("PutBucketEncryption", BLOCKED),
        ("PutBucketNotification", "<EventBridgeConfiguration"),
    ] {
        let call = eventually(put, || t.aws.calls().into_iter().find(|call| call.operation == put));
        assert!(call.body.contains(kept), "{}", call.body);
    }
    t.remove(&object);
}

#[test]
fn under_abac_a_default_tag_is_no_difference() {
    let t = Tenant::shared();
    let _stand_in = stand_in(&t);
    let object = t.synced(&t.create(&bucket(&t).with(json!({"spec": {"abac": {"status": "Enabled"}}}))));
    let target = format!("{}?tagging", t.id);
    let older = t.moto.s3("GET", &target, "").unwrap().replace("s3-plumbline-", "s3-older-");
    assert!(older.contains("s3-older-"));
    t.moto.s3("PUT", &target, &older).unwrap();
    assert_settled(&t, &object);
}
