//! S3's types, as far as ACK's Bucket has them.

use aws_sdk_s3::types::*;

use crate::kinds::prelude::*;
use crate::model::shape::unions;

string_enums! {
    AnalyticsS3ExportFileFormat, BucketAbacStatus, BucketAccelerateStatus, BucketLocationConstraint,
    BucketLogsPermission, BucketNamespace, BucketType, BucketVersioningStatus, DataRedundancy,
    DeleteMarkerReplicationStatus, Event, ExistingObjectReplicationStatus, ExpirationStatus, FilterRuleName,
    IntelligentTieringAccessTier, IntelligentTieringStatus, InventoryFormat, InventoryFrequency,
    InventoryIncludedObjectVersions, InventoryOptionalField, LocationType, MetricsStatus, ObjectLockRetentionMode,
    ObjectOwnership, OwnerOverride, Payer, Protocol, ReplicaModificationsStatus, ReplicationRuleStatus,
    ReplicationTimeStatus, ServerSideEncryption, SseKmsEncryptedObjectsStatus, StorageClass,
    StorageClassAnalysisSchemaVersion, TransitionStorageClass, Type,
}

unions! {
    AnalyticsFilter { And(AnalyticsAndOperator) as "and", Prefix(String) as "prefix", Tag(Tag) as "tag" }
    MetricsFilter {
        AccessPointArn(String) as "accessPointARN", And(MetricsAndOperator) as "and", Prefix(String) as "prefix",
        Tag(Tag) as "tag",
    }
}

shapes! {
    Tag { key, value }
    CreateBucketConfiguration { bucket, location, location_constraint }
    BucketInfo { data_redundancy, r#type as "type" }
    LocationInfo { name, r#type as "type" }

    AbacStatus { status }
    AccelerateConfiguration { status }
    RequestPaymentConfiguration { payer }
    VersioningConfiguration { status }
    OwnershipControls { rules }
    OwnershipControlsRule { object_ownership }
    PublicAccessBlockConfiguration {
        block_public_acls as "blockPublicACLs", block_public_policy, ignore_public_acls as "ignorePublicACLs",
        restrict_public_buckets,
    }
    ObjectLockConfiguration { rule }
    ObjectLockRule { default_retention }
    DefaultRetention { days, mode, years }
    CorsConfiguration { cors_rules }
    CorsRule { allowed_headers, allowed_methods, allowed_origins, expose_headers, id, max_age_seconds }
    ServerSideEncryptionConfiguration { rules }
    ServerSideEncryptionRule { apply_server_side_encryption_by_default, bucket_key_enabled }
    ServerSideEncryptionByDefault { kms_master_key_id as "kmsMasterKeyID", sse_algorithm }

    BucketLifecycleConfiguration { rules }
    LifecycleRule {
        abort_incomplete_multipart_upload, expiration, filter, id, noncurrent_version_expiration,
        noncurrent_version_transitions, prefix, status, transitions,
    }
    AbortIncompleteMultipartUpload { days_after_initiation }
    LifecycleExpiration { date, days, expired_object_delete_marker }
    LifecycleRuleFilter { and, object_size_greater_than, object_size_less_than, prefix, tag }
    LifecycleRuleAndOperator { object_size_greater_than, object_size_less_than, prefix, tags }
    NoncurrentVersionExpiration { newer_noncurrent_versions, noncurrent_days }
    NoncurrentVersionTransition { newer_noncurrent_versions, noncurrent_days, storage_class }
    Transition { date, days, storage_class }

    BucketLoggingStatus { logging_enabled }
    LoggingEnabled { target_bucket, target_grants, target_prefix }
    TargetGrant { grantee, permission }
    Grantee { display_name, email_address, id, r#type as "type_", uri as "uRI" }

    NotificationConfiguration { lambda_function_configurations, queue_configurations, topic_configurations }
    LambdaFunctionConfiguration { events, filter, id, lambda_function_arn as "lambdaFunctionARN" }
    QueueConfiguration { events, filter, id, queue_arn as "queueARN" }
    TopicConfiguration { events, filter, id, topic_arn as "topicARN" }
    NotificationConfigurationFilter { key }
    S3KeyFilter { filter_rules }
    FilterRule { name, value }

    ReplicationConfiguration { role, rules }
    ReplicationRule {
        delete_marker_replication, destination, existing_object_replication, filter, id, prefix, priority,
        source_selection_criteria, status,
    }
    DeleteMarkerReplication { status }
    Destination {
        access_control_translation, account, bucket, encryption_configuration, metrics, replication_time, storage_class,
    }
    AccessControlTranslation { owner }
    EncryptionConfiguration { replica_kms_key_id as "replicaKMSKeyID" }
    Metrics { event_threshold, status }
    ReplicationTime { status, time }
    ReplicationTimeValue { minutes }
    ExistingObjectReplication { status }
    ReplicationRuleFilter { and, prefix, tag }
    ReplicationRuleAndOperator { prefix, tags }
    SourceSelectionCriteria { replica_modifications, sse_kms_encrypted_objects as "sseKMSEncryptedObjects" }
    ReplicaModifications { status }
    SseKmsEncryptedObjects { status }

    WebsiteConfiguration { error_document, index_document, redirect_all_requests_to, routing_rules }
    ErrorDocument { key }
    IndexDocument { suffix }
    RedirectAllRequestsTo { host_name, protocol }
    RoutingRule { condition, redirect }
    Condition { http_error_code_returned_equals, key_prefix_equals }
    Redirect { host_name, http_redirect_code, protocol, replace_key_prefix_with, replace_key_with }

    AnalyticsConfiguration { filter, id, storage_class_analysis }
    AnalyticsAndOperator { prefix, tags }
    StorageClassAnalysis { data_export }
    StorageClassAnalysisDataExport { destination, output_schema_version }
    AnalyticsExportDestination { s3_bucket_destination }
    AnalyticsS3BucketDestination { bucket, bucket_account_id as "bucketAccountID", format, prefix }

    IntelligentTieringConfiguration { filter, id, status, tierings }
    IntelligentTieringFilter { and, prefix, tag }
    IntelligentTieringAndOperator { prefix, tags }
    Tiering { access_tier, days }

    InventoryConfiguration { destination, filter, id, included_object_versions, is_enabled, optional_fields, schedule }
    InventoryDestination { s3_bucket_destination }
    InventoryS3BucketDestination { account_id as "accountID", bucket, encryption, format, prefix }
    InventoryEncryption { ssekms as "sseKMS" }
    Ssekms { key_id as "keyID" }
    InventoryFilter { prefix }
    InventorySchedule { frequency }

    MetricsConfiguration { filter, id }
    MetricsAndOperator { access_point_arn as "accessPointARN", prefix, tags }
}

/// Gives one spelling to what has several, in a spec and in what S3 reports alike.
pub(super) fn normalize(spec: &mut Value) {
    // ACK has written these into the specs that it adopted or initialised. They ask for nothing.
    for name in [
        "abac",
        "accelerate",
        "cors",
        "encryption",
        "lifecycle",
        "ownershipControls",
        "replication",
        "requestPayment",
        "versioning",
    ] {
        if crate::compare::is_zero(&spec[name]) {
            set(spec, name, Value::Null);
        }
    }
    if let Some(logging) =
        spec.pointer_mut("/logging/loggingEnabled").filter(|logging| logging["targetPrefix"].is_null())
    {
        set(logging, "targetPrefix", "".into());
    }
    for rule in items_mut(spec, "/lifecycle/rules") {
        normalize_date(rule.get_mut("expiration"));
        for transition in items_mut(rule, "/transitions") {
            normalize_date(Some(transition));
        }
    }
    for targets in ["lambdaFunctionConfigurations", "queueConfigurations", "topicConfigurations"] {
        let targets = items_mut(spec, &format!("/notification/{targets}"));
        for rule in targets.flat_map(|target| items_mut(target, "/filter/key/filterRules")) {
            // S3 takes `prefix` and answers `Prefix`.
            set(rule, "name", json!(rule["name"].as_str().map(str::to_lowercase)));
        }
    }
}

/// The position of the first lifecycle rule that does not say which objects it is for.
pub(super) fn first_unfiltered_rule(lifecycle: &Value) -> Option<usize> {
    items(&lifecycle["rules"]).iter().position(is_unfiltered)
}

/// S3 wants a filter or a prefix in each lifecycle rule. An empty filter covers the whole bucket.
pub(super) fn add_empty_filters(lifecycle: &mut Value) {
    for rule in items_mut(lifecycle, "/rules").filter(|rule| is_unfiltered(rule)) {
        set(rule, "filter", json!({}));
    }
}

fn is_unfiltered(rule: &Value) -> bool {
    rule["filter"].is_null() && rule["prefix"].is_null()
}

fn items_mut<'a>(value: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    value.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten()
}

fn normalize_date(holder: Option<&mut Value>) {
    if let Some(date) = holder.and_then(|holder| holder.get_mut("date"))
        && let Ok(parsed) = aws_sdk_s3::primitives::DateTime::parse(date)
    {
        *date = parsed.json();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_configuration_survives_the_sdk_and_a_missing_field_is_named() {
        let rule = json!({"id": "old", "status": "Enabled", "transitions": [{"days": 30, "storageClass": "GLACIER"}]});
        assert_eq!(LifecycleRule::parse(&rule).unwrap().json(), rule);

        let mut spec = json!({"name": "b", "lifecycle": {"rules": [rule, {"id": "no status"}]}});
        let error = crate::kinds::bucket::kind().prepare(&mut spec).unwrap_err();
        assert_eq!(error.message, "spec.lifecycle.rules[1].status is required");
    }

    #[test]
    fn a_filter_takes_one_alternative() {
        let mut spec = json!({"name": "b", "metrics": [{"id": "m", "filter": {"prefix": "a", "accessPointARN": "b"}}]});
        let error = crate::kinds::bucket::kind().prepare(&mut spec).unwrap_err();
        assert_eq!(error.message, "spec.metrics[0].filter needs exactly one of accessPointARN, and, prefix, tag");
    }
}
