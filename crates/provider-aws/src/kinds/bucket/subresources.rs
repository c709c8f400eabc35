//! A bucket's configurations. Each is a field, a call that reads it, and calls that write it.

use aws_sdk_s3::types::*;
use futures::future::BoxFuture;

use super::{BucketRef, read_modify_write};
use crate::aws::{Aws, Error};
use crate::kinds::prelude::*;

pub(super) const LOCK: &str = "objectLockConfiguration";

/// One configuration of a bucket, which S3 calls a subresource.
pub(super) struct Subresource {
    name: &'static str,
    pub(super) field: fn() -> Field,
    pub(super) read: for<'a> fn(BucketRef<'a>) -> BoxFuture<'a, Result<Value>>,
    /// Writes it, given what is wanted and what is there.
    pub(super) write: for<'a> fn(BucketRef<'a>, &'a Value, &'a Value) -> BoxFuture<'a, Result<()>>,
}

/// One configuration. Without a call that deletes it, an empty one is put.
macro_rules! subresource {
    ($name:literal: $type:ty, $description:literal $(.$option:ident($($argument:expr)?))*;
     $get:ident => $extract:expr; by $write:expr) => {
        Subresource {
            name: $name,
            field: || Field::of::<$type>($name, $description)$(.$option($($argument)?))*,
            read: |BucketRef { aws, name }| Box::pin(async move { aws.call(aws.s3().$get().bucket(name).send()).await.map($extract) }),
            write: $write,
        }
    };
    ($name:literal: $type:ty, $description:literal $(.$option:ident($($argument:expr)?))*;
     $get:ident => $extract:expr; $put:ident.$member:ident $(, $delete:ident)?) => {
        subresource!($name: $type, $description $(.$option($($argument)?))*; $get => $extract;
            by |BucketRef { aws, name }, want, _| Box::pin(async move {
                $(if crate::compare::is_zero(want) {
                    return aws.call(aws.s3().$delete().bucket(name).send()).await.map(drop);
                })?
                aws.call(aws.s3().$put().bucket(name).$member(<$type>::parse(want)?).send()).await.map(drop)
            }))
    };
}

/// A list of configurations that are put and deleted one by one, by ID.
macro_rules! subresource_list {
    ($name:literal: $type:ty, $description:literal, $stem:ident) => { pastey::paste! {
        Subresource {
            name: $name,
            field: || Field::of::<Vec<$type>>($name, $description).members(Members::by("id")).removable() ,
            read: |BucketRef { aws, name }| Box::pin(async move {
                let list = |token| aws.s3().[<list_bucket_ $stem _configurations>]().bucket(name).set_continuation_token(token).send();
                Ok(aws.pages(list, |page| (page.[<$stem _configuration_list>], page.next_continuation_token)).await?.json())
            }),
            write: |BucketRef { aws, name }, want, have| Box::pin(async move {
                for old in items(have).iter().filter(|old| find_by_key(want, "id", old).is_none()) {
                    let delete = aws.s3().[<delete_bucket_ $stem _configuration>]().bucket(name);
                    aws.call(delete.set_id(Shape::parse(&old["id"])?).send()).await?;
                }
                for new in items(want) {
                    if find_by_key(have, "id", new).is_none_or(|old| !Rules::NONE.same("", new, old)) {
                        let new = <$type>::parse(new)?;
                        let put = aws.s3().[<put_bucket_ $stem _configuration>]().bucket(name).id(&new.id);
                        aws.call(put.[<$stem _configuration>](new).send()).await?;
                    }
                }
                Ok(())
            }),
        }
    }};
}

/// Every configuration, in the order in which they can be set on a new bucket.
pub(super) static SUBRESOURCES: &[Subresource] = &[
    subresource!("publicAccessBlock": PublicAccessBlockConfiguration, "Which ways of making it public are blocked."
            .resets_to(json!({"blockPublicACLs": true, "blockPublicPolicy": true, "ignorePublicACLs": true, "restrictPublicBuckets": true}));
        get_public_access_block => |output| output.public_access_block_configuration.json();
        put_public_access_block.public_access_block_configuration),
    subresource!("ownershipControls": OwnershipControls, "Who owns new objects, and whether ACLs apply."
            .resets_to(json!({"rules": [{"objectOwnership": "BucketOwnerEnforced"}]}));
        get_bucket_ownership_controls => |output| output.ownership_controls.json();
        put_bucket_ownership_controls.ownership_controls),
    subresource!("encryption": ServerSideEncryptionConfiguration, "How new objects are encrypted."
            .resets_to(json!({"rules": [{"applyServerSideEncryptionByDefault": {"sseAlgorithm": "AES256"}}]}));
        get_bucket_encryption => |output| output.server_side_encryption_configuration.json();
        by |bucket, want, _| Box::pin(read_modify_write::encryption(bucket, want))),
    subresource!("versioning": VersioningConfiguration, "Whether old versions of objects are kept.".or(json!({"status": "Suspended"})).enforced();
        get_bucket_versioning => |output| json!(output.status.map(|status| json!({"status": status.json()})));
        put_bucket_versioning.versioning_configuration),
    Subresource {
        name: LOCK,
        field: || Field::of::<ObjectLockConfiguration>(LOCK, "How long new objects are locked.").removable().enforced(),
        read: |BucketRef { aws, name }| {
            Box::pin(async move {
                let found = aws.call(aws.s3().get_object_lock_configuration().bucket(name).send()).await?;
                Ok(found.object_lock_configuration.filter(|lock| lock.object_lock_enabled.is_some()).json())
            })
        },
        write: |BucketRef { aws, name }, want, _| {
            Box::pin(async move {
                let mut lock = ObjectLockConfiguration::parse(want)?;
                lock.object_lock_enabled = Some(ObjectLockEnabled::Enabled);
                let put = aws.s3().put_object_lock_configuration().bucket(name).object_lock_configuration(lock);
                aws.call(put.send()).await.map(drop)
            })
        },
    },
    subresource!("policy": String, "Who may use it, as JSON.".compared_as(Comparison::Policy).removable().enforced();
        get_bucket_policy => |output| output.policy.json();
        put_bucket_policy.policy, delete_bucket_policy),
    subresource!("accelerate": AccelerateConfiguration, "Whether transfers go through edge locations.".or(json!({"status": "Suspended"})).enforced();
        get_bucket_accelerate_configuration => |output| json!(output.status.map(|status| json!({"status": status.json()})));
        put_bucket_accelerate_configuration.accelerate_configuration),
    subresource!("cors": CorsConfiguration, "Which other origins browsers may use it from.".with(Rules::NONE.ordered(&["corsRules"])).removable().enforced();
        get_bucket_cors => |output| object([("corsRules", output.cors_rules.json())]);
        put_bucket_cors.cors_configuration, delete_bucket_cors),
    subresource!("lifecycle": BucketLifecycleConfiguration, "When objects move or expire.".with(Rules::defaulted(&["id"])).removable().enforced();
        get_bucket_lifecycle_configuration => |output| object([("rules", output.rules.json())]);
        by |bucket, want, _| Box::pin(read_modify_write::lifecycle(bucket, want))),
    subresource!("logging": BucketLoggingStatus, "Where its access log goes.".with(Rules::defaulted(&["displayName"])).removable().enforced();
        get_bucket_logging => |output| object([("loggingEnabled", output.logging_enabled.json())]);
        by |bucket, want, _| Box::pin(read_modify_write::logging(bucket, want))),
    subresource!("notification": NotificationConfiguration, "Who is told of its events.".with(Rules::defaulted(&["id"])).removable().enforced();
        get_bucket_notification_configuration => |output| object([
            ("lambdaFunctionConfigurations", output.lambda_function_configurations.json()),
            ("queueConfigurations", output.queue_configurations.json()),
            ("topicConfigurations", output.topic_configurations.json()),
        ]);
        by |bucket, want, _| Box::pin(read_modify_write::notification(bucket, want))),
    subresource!("replication": ReplicationConfiguration, "Where its objects are copied to."
            .with(Rules::defaulted(&["deleteMarkerReplication", "eventThreshold", "id", "priority"])).removable().enforced();
        get_bucket_replication => |output| output.replication_configuration.json();
        put_bucket_replication.replication_configuration, delete_bucket_replication),
    subresource!("requestPayment": RequestPaymentConfiguration, "Who pays for downloads.".or(json!({"payer": "BucketOwner"}));
        get_bucket_request_payment => |output| json!(output.payer.map(|payer| json!({"payer": payer.json()})));
        put_bucket_request_payment.request_payment_configuration),
    subresource!("website": WebsiteConfiguration, "How it is served as a website.".with(Rules::NONE.ordered(&["routingRules"])).removable().enforced();
        get_bucket_website => |output| object([
            ("errorDocument", output.error_document.json()),
            ("indexDocument", output.index_document.json()),
            ("redirectAllRequestsTo", output.redirect_all_requests_to.json()),
            ("routingRules", output.routing_rules.json()),
        ]);
        put_bucket_website.website_configuration, delete_bucket_website),
    subresource_list!("analytics": AnalyticsConfiguration, "Analyses of how its objects are used.", analytics),
    subresource_list!("intelligentTiering": IntelligentTieringConfiguration, "When unused objects are archived.", intelligent_tiering),
    subresource_list!("inventory": InventoryConfiguration, "Regular listings of its objects.", inventory),
    subresource_list!("metrics": MetricsConfiguration, "Which requests CloudWatch counts.", metrics),
    // Last, because S3 takes no PutBucketTagging once this is on.
    subresource!("abac": AbacStatus, "Whether policies can test its tags.".resets_to(json!({"status": "Disabled"}));
        get_bucket_abac => |output| output.abac_status.json();
        put_bucket_abac.abac_status),
];

pub(super) fn with_fields(kind: &Kind) -> Vec<(&'static Subresource, &Field)> {
    SUBRESOURCES
        .iter()
        .filter_map(|subresource| Some((subresource, kind.spec.iter().find(|field| field.name == subresource.name)?)))
        .collect()
}

/// Some regions lack some features. Imitations of S3 lack a few more, and answer for them as if to another call.
pub(super) fn is_unsupported(aws: &Aws, subresource: &str, error: &Error) -> bool {
    let may_lack =
        aws.has_custom_endpoint() && ["abac", "analytics", "intelligentTiering", "metrics"].contains(&subresource);
    error.is(&["MethodNotAllowed", "NotImplemented", "UnsupportedArgument"]) || (may_lack && error.status == Some(200))
}
