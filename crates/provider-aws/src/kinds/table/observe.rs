//! Reads a table, and puts what DynamoDB describes into the fields that ask for it.

use aws_sdk_dynamodb::types::*;

use super::{INDEXES, NOT_FOUND, ON_DEMAND, PROVISIONED, shapes};
use crate::kinds::prelude::*;

pub(super) async fn read(request: &Request<'_>) -> Result<Option<Live>> {
    let aws = request.aws;
    let name = request.id_or("tableName")?;
    let Some(found) = aws.call(aws.dynamodb().describe_table().table_name(&name).send()).await.or_absent(NOT_FOUND)?
    else {
        return Ok(None);
    };
    let table = from_response(found.table, "the table")?;
    let arn = from_response(table.table_arn.clone(), "the table's ARN")?;
    // A table that is coming or going may not answer for its tags.
    let list = |token| aws.dynamodb().list_tags_of_resource().resource_arn(&arn).set_next_token(token).send();
    let tags = aws.pages(list, |page| (page.tags, page.next_token)).await.or_absent(NOT_FOUND)?;

    let spec = spec(request, &table);
    let status = status(&table);
    let state = state(&table);
    let mut live = Live { id: name, arn: Some(arn), spec, status, tags: tags.as_ref().map(tags::from_sdk), state };
    let is_archived = table.table_status == Some(TableStatus::Archived);
    match live.state {
        _ if request.is_for_deletion() => {}
        // An archived table takes no change and answers little, so only what can never change counts as a difference.
        _ if is_archived && request.purpose == Purpose::Compare => {
            for field in request.kind.spec.iter().filter(|field| !field.create_only) {
                set(&mut live.spec, &field.name, request.spec[&field.name].clone());
            }
            live.tags = None;
        }
        State::Available | State::Busy(_) | State::Blocked(_) => read_settings(request, &mut live).await?,
        _ => {}
    }
    shapes::normalize(&mut live.spec);
    Ok(Some(live))
}

fn state(table: &TableDescription) -> State {
    let is_changing = |word: &str| ["CREATING", "UPDATING", "DELETING"].contains(&word);
    let indexes = table
        .global_secondary_indexes()
        .iter()
        .map(|index| ("index", index.index_name(), index.index_status().map(IndexStatus::as_str)));
    let replicas = table
        .replicas()
        .iter()
        .map(|replica| ("replica", replica.region_name(), replica.replica_status().map(ReplicaStatus::as_str)));
    let unsettled = indexes.chain(replicas).find_map(|(what, name, word)| {
        let word = word.filter(|word| *word != "ACTIVE")?;
        let words = format!("its {what} {} is {word}", name.unwrap_or_default());
        Some(if is_changing(word) { State::Busy(words) } else { State::Blocked(words) })
    });
    let is_encrypting = table.sse_description().and_then(|sse| sse.status()) == Some(&SseStatus::Updating);
    match table.table_status().map_or("", TableStatus::as_str) {
        "ACTIVE" if is_encrypting => State::Busy("its encryption is UPDATING".into()),
        "ACTIVE" => unsettled.unwrap_or_default(),
        "UPDATING" => unsettled.unwrap_or(State::Busy("it is UPDATING".into())),
        "DELETING" => State::Deleting,
        word @ ("CREATING" | "ARCHIVING") => State::Pending(format!("it is {word}")),
        word => State::Blocked(format!("it is {word}")),
    }
}

fn spec(request: &Request<'_>, table: &TableDescription) -> Value {
    let index = |index: &GlobalSecondaryIndexDescription| {
        object([
            ("indexName", index.index_name.json()),
            ("keySchema", index.key_schema.json()),
            ("projection", index.projection.json()),
            (PROVISIONED, capacity(index.provisioned_throughput())),
            (ON_DEMAND, index.on_demand_throughput.json()),
        ])
    };
    let elsewhere = table.replicas().iter().filter(|replica| replica.region_name() != Some(request.aws.region()));
    let class = table.table_class_summary().and_then(|summary| summary.table_class());
    object([
        ("tableName", table.table_name.json()),
        ("attributeDefinitions", table.attribute_definitions.json()),
        ("keySchema", table.key_schema.json()),
        ("localSecondaryIndexes", table.local_secondary_indexes.json()),
        (INDEXES, table.global_secondary_indexes().iter().map(index).collect()),
        ("billingMode", table.billing_mode_summary().and_then(|summary| summary.billing_mode.clone()).json()),
        (PROVISIONED, capacity(table.provisioned_throughput())),
        (ON_DEMAND, table.on_demand_throughput.json()),
        ("streamSpecification", table.stream_specification.json()),
        ("sseSpecification", table.sse_description().map_or(Value::Null, |sse| encryption(request, sse))),
        ("tableClass", class.unwrap_or(&TableClass::Standard).json()),
        ("deletionProtectionEnabled", table.deletion_protection_enabled.json()),
        ("tableReplicas", elsewhere.map(|described| replica(request, described)).collect()),
    ])
}

fn capacity(throughput: Option<&ProvisionedThroughputDescription>) -> Value {
    let Some(throughput) = throughput else { return Value::Null };
    json!({"readCapacityUnits": throughput.read_capacity_units, "writeCapacityUnits": throughput.write_capacity_units})
}

/// DynamoDB reports a key's ARN. If the spec has that key's ID, the key is reported in the spec's words.
fn key(stated: &Value, arn: Option<&str>) -> Value {
    let is_same = stated.as_str().zip(arn).is_some_and(|(id, arn)| arn.ends_with(&format!("/{id}")));
    if is_same { stated.clone() } else { json!(arn) }
}

/// Only KMS could say which key an alias names, so the one that the table was created with is taken to hold still.
fn encryption(request: &Request<'_>, sse: &SseDescription) -> Value {
    let [stated, first] = [request.spec, request.created_with].map(|spec| &spec["sseSpecification"]["kmsMasterKeyID"]);
    let key = if super::steps::is_alias(stated) && stated == first {
        stated.clone()
    } else {
        key(stated, sse.kms_master_key_arn())
    };
    let enabled = !matches!(sse.status(), Some(SseStatus::Disabled | SseStatus::Disabling));
    object([("enabled", enabled.into()), ("sseType", sse.sse_type.json()), ("kmsMasterKeyID", key)])
}

fn replica(request: &Request<'_>, replica: &ReplicaDescription) -> Value {
    let described = replica.json();
    let stated = find_by_key(&request.spec["tableReplicas"], "regionName", &described).unwrap_or(&Value::Null);
    // DynamoDB lists every index, and a spec only those that it overrides.
    let is_named = |index: &&Value| {
        !index["provisionedThroughputOverride"].is_null() || find_by_key(&stated[INDEXES], "indexName", index).is_some()
    };
    let indexes: Vec<_> = items(&described[INDEXES]).iter().filter(is_named).collect();
    object([
        ("regionName", replica.region_name.json()),
        ("kmsMasterKeyID", key(&stated["kmsMasterKeyID"], replica.kms_master_key_id())),
        ("provisionedThroughputOverride", replica.provisioned_throughput_override.json()),
        ("tableClassOverride", described["replicaTableClassSummary"]["tableClass"].clone()),
        (INDEXES, json!((!indexes.is_empty()).then_some(indexes))),
    ])
}

fn status(table: &TableDescription) -> Value {
    object([
        ("archivalSummary", table.archival_summary.json()),
        ("creationDateTime", table.creation_date_time.json()),
        ("globalSecondaryIndexesDescriptions", table.global_secondary_indexes.json()),
        ("globalTableVersion", table.global_table_version.json()),
        ("itemCount", table.item_count.json()),
        ("latestStreamARN", table.latest_stream_arn.json()),
        ("latestStreamLabel", table.latest_stream_label.json()),
        ("replicas", table.replicas.json()),
        ("restoreSummary", table.restore_summary.json()),
        ("tableID", table.table_id.json()),
        ("tableSizeBytes", table.table_size_bytes.json()),
        ("tableStatus", table.table_status.json()),
    ])
}

/// Reads the settings that have calls of their own. One that is being turned on or off counts as done, and keeps the
/// table busy.
async fn read_settings(request: &Request<'_>, live: &mut Live) -> Result<()> {
    let (aws, db) = (request.aws, request.aws.dynamodb());
    let (expiry, policy) = futures::join!(
        aws.call(db.describe_time_to_live().table_name(&live.id).send()),
        aws.call(db.get_resource_policy().set_resource_arn(live.arn.clone()).send()),
    );
    if let Some(expiry) = expiry?.time_to_live_description {
        let enabled = is_on(live, "timeToLive", expiry.time_to_live_status().map(TimeToLiveStatus::as_str));
        set(&mut live.spec, "timeToLive", json!({"enabled": enabled, "attributeName": expiry.attribute_name}));
    }
    let policy = policy.or_absent(&["PolicyNotFoundException"])?.and_then(|found| found.policy);
    set(&mut live.spec, "resourcePolicy", policy.json());
    if request.states("continuousBackups") || request.purpose == Purpose::Adopt {
        let found = aws.call(db.describe_continuous_backups().table_name(&live.id).send()).await?;
        let recovery =
            found.continuous_backups_description.and_then(|backups| backups.point_in_time_recovery_description);
        let enabled = recovery.and_then(|recovery| recovery.point_in_time_recovery_status)
            == Some(PointInTimeRecoveryStatus::Enabled);
        set(&mut live.spec, "continuousBackups", json!({"pointInTimeRecoveryEnabled": enabled}));
    }
    if request.states("contributorInsights") {
        let found = aws.call(db.describe_contributor_insights().table_name(&live.id).send()).await?;
        let enabled = is_on(
            live,
            "contributorInsights",
            found.contributor_insights_status().map(ContributorInsightsStatus::as_str),
        );
        set(&mut live.spec, "contributorInsights", (if enabled { "ENABLE" } else { "DISABLE" }).into());
    }
    Ok(())
}

fn is_on(live: &mut Live, what: &str, word: Option<&str>) -> bool {
    if let (Some(word @ ("ENABLING" | "DISABLING")), State::Available) = (word, &live.state) {
        live.state = State::Busy(format!("its {what} is {word}"));
    }
    matches!(word, Some("ENABLED" | "ENABLING"))
}
