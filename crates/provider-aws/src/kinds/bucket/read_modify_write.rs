//! Configurations with a setting that no spec can state. A put replaces the whole, so each is read first.

use aws_sdk_s3::types::{
    BucketLifecycleConfiguration, BucketLoggingStatus, NotificationConfiguration, ServerSideEncryptionConfiguration,
};

use super::{BucketRef, is_unset};
use crate::kinds::prelude::*;

/// Writes the encryption, keeping the types of encryption that are blocked.
pub(super) async fn encryption(BucketRef { aws, name }: BucketRef<'_>, want: &Value) -> Result<()> {
    let old = if_set(aws.call(aws.s3().get_bucket_encryption().bucket(name).send()).await)?;
    let old = old.and_then(|old| old.server_side_encryption_configuration);
    let mut new = ServerSideEncryptionConfiguration::parse(want)?;
    if let Some((old, rule)) = old.zip(new.rules.first_mut()) {
        rule.blocked_encryption_types = old.rules.into_iter().find_map(|rule| rule.blocked_encryption_types);
    }
    let put = aws.s3().put_bucket_encryption().bucket(name).server_side_encryption_configuration(new);
    aws.call(put.send()).await.map(drop)
}

/// Writes the lifecycle, keeping the size below which objects make no transition.
pub(super) async fn lifecycle(BucketRef { aws, name }: BucketRef<'_>, want: &Value) -> Result<()> {
    if crate::compare::is_zero(want) {
        return aws.call(aws.s3().delete_bucket_lifecycle().bucket(name).send()).await.map(drop);
    }
    let old = if_set(aws.call(aws.s3().get_bucket_lifecycle_configuration().bucket(name).send()).await)?;
    let mut want = want.clone();
    super::shapes::add_empty_filters(&mut want);
    let put = (aws.s3().put_bucket_lifecycle_configuration().bucket(name))
        .lifecycle_configuration(BucketLifecycleConfiguration::parse(&want)?)
        .set_transition_default_minimum_object_size(old.and_then(|old| old.transition_default_minimum_object_size));
    aws.call(put.send()).await.map(drop)
}

/// Writes the logging, keeping the format of the log's keys.
pub(super) async fn logging(BucketRef { aws, name }: BucketRef<'_>, want: &Value) -> Result<()> {
    let old = aws.call(aws.s3().get_bucket_logging().bucket(name).send()).await?;
    let mut new = BucketLoggingStatus::parse(want)?;
    if let Some((old, new)) = old.logging_enabled.zip(new.logging_enabled.as_mut()) {
        new.target_object_key_format = old.target_object_key_format;
    }
    aws.call(aws.s3().put_bucket_logging().bucket(name).bucket_logging_status(new).send()).await.map(drop)
}

/// Writes the notifications, keeping delivery to EventBridge.
pub(super) async fn notification(BucketRef { aws, name }: BucketRef<'_>, want: &Value) -> Result<()> {
    let old = aws.call(aws.s3().get_bucket_notification_configuration().bucket(name).send()).await?;
    let mut new = NotificationConfiguration::parse(want)?;
    new.event_bridge_configuration = old.event_bridge_configuration;
    let put = aws.s3().put_bucket_notification_configuration().bucket(name).notification_configuration(new);
    aws.call(put.send()).await.map(drop)
}

fn if_set<T>(found: Result<T>) -> Result<Option<T>> {
    match found {
        Err(error) if is_unset(&error) => Ok(None),
        found => found.map(Some),
    }
}
