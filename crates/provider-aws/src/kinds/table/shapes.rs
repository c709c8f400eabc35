//! DynamoDB's types, as far as ACK's Table has them.

use aws_sdk_dynamodb::types::*;

use super::{INDEXES, ON_DEMAND, PROVISIONED};
use crate::compare::is_zero;
use crate::kinds::prelude::*;

string_enums! {
    BillingMode, ContributorInsightsAction, IndexStatus, KeyType, ProjectionType, ReplicaStatus, ScalarAttributeType,
    SseType, StreamViewType, TableClass, TableStatus,
}

shapes! {
    Tag { key, value }
    AttributeDefinition { attribute_name, attribute_type }
    KeySchemaElement { attribute_name, key_type }
    Projection { non_key_attributes, projection_type }
    ProvisionedThroughput { read_capacity_units, write_capacity_units }
    OnDemandThroughput { max_read_request_units, max_write_request_units }
    StreamSpecification { stream_enabled, stream_view_type }
    SseSpecification { enabled, kms_master_key_id as "kmsMasterKeyID", sse_type }
    TimeToLiveSpecification { attribute_name, enabled }
    PointInTimeRecoverySpecification { point_in_time_recovery_enabled }

    LocalSecondaryIndex { index_name, key_schema, projection }
    LocalSecondaryIndexDescription { index_name, key_schema, projection }
    GlobalSecondaryIndex { index_name, key_schema, on_demand_throughput, projection, provisioned_throughput }
    GlobalSecondaryIndexUpdate { create, delete, update }
    CreateGlobalSecondaryIndexAction { index_name, key_schema, on_demand_throughput, projection, provisioned_throughput }
    UpdateGlobalSecondaryIndexAction { index_name, on_demand_throughput, provisioned_throughput }
    DeleteGlobalSecondaryIndexAction { index_name }
    GlobalSecondaryIndexDescription {
        backfilling, index_arn as "indexARN", index_name, index_size_bytes, index_status, item_count, key_schema,
        on_demand_throughput, projection, provisioned_throughput,
    }
    ProvisionedThroughputDescription {
        last_decrease_date_time, last_increase_date_time, number_of_decreases_today, read_capacity_units,
        write_capacity_units,
    }

    ReplicationGroupUpdate { create, delete, update }
    CreateReplicationGroupMemberAction {
        global_secondary_indexes, kms_master_key_id as "kmsMasterKeyID", provisioned_throughput_override, region_name,
        table_class_override,
    }
    UpdateReplicationGroupMemberAction {
        global_secondary_indexes, kms_master_key_id as "kmsMasterKeyID", provisioned_throughput_override, region_name,
        table_class_override,
    }
    DeleteReplicationGroupMemberAction { region_name }
    ProvisionedThroughputOverride { read_capacity_units }
    ReplicaGlobalSecondaryIndex { index_name, provisioned_throughput_override }
    ReplicaGlobalSecondaryIndexDescription { index_name, provisioned_throughput_override }
    ReplicaDescription {
        global_secondary_indexes, kms_master_key_id as "kmsMasterKeyID", provisioned_throughput_override, region_name,
        replica_inaccessible_date_time, replica_status, replica_status_description, replica_status_percent_progress,
        replica_table_class_summary,
    }
    TableClassSummary { last_update_date_time, table_class }

    ArchivalSummary { archival_backup_arn as "archivalBackupARN", archival_date_time, archival_reason }
    RestoreSummary {
        restore_date_time, restore_in_progress, source_backup_arn as "sourceBackupARN",
        source_table_arn as "sourceTableARN",
    }
}

/// Gives one spelling to what has several, in a spec and in what DynamoDB reports alike: what is off is absent.
pub(super) fn normalize(spec: &mut Value) {
    for (name, switch) in
        [("streamSpecification", "streamEnabled"), ("sseSpecification", "enabled"), ("timeToLive", "enabled")]
    {
        if spec[name][switch] != true {
            set(spec, name, Value::Null);
        }
    }
    // DynamoDB refuses an empty list.
    for name in [INDEXES, "localSecondaryIndexes"] {
        if is_zero(&spec[name]) {
            set(spec, name, Value::Null);
        }
    }
    let per_request = spec["billingMode"] == "PAY_PER_REQUEST";
    normalize_throughput(spec, per_request);
    for index in spec.get_mut(INDEXES).and_then(Value::as_array_mut).into_iter().flatten() {
        normalize_throughput(index, per_request);
    }
    // ACK takes both the action and the state that it leads to.
    let insights = spec["contributorInsights"].as_str().map(|word| word.strip_suffix('D').unwrap_or(word));
    let insights = json!(insights);
    set(spec, "contributorInsights", insights);
}

/// Only the throughput of the billing mode in force counts, and a limit of -1 is none.
fn normalize_throughput(holder: &mut Value, per_request: bool) {
    set(holder, if per_request { PROVISIONED } else { ON_DEMAND }, Value::Null);
    if let Some(limits) = holder.get_mut(ON_DEMAND).and_then(Value::as_object_mut) {
        limits.retain(|_, limit| *limit != -1);
    }
    for name in [PROVISIONED, ON_DEMAND] {
        if is_zero(&holder[name]) {
            set(holder, name, Value::Null);
        }
    }
}
