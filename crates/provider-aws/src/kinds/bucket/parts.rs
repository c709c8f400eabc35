//! A bucket's configurations. Each is a field, a call that reads it, and calls that write it.

use aws_sdk_s3::types::*;
use futures::future::BoxFuture;

use super::carried;
use crate::aws::{Aws, Error};
use crate::kinds::prelude::*;

pub(super) const LOCK: &str = "objectLockConfiguration";

/// One bucket.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub(super) aws: &'a Aws,
    pub(super) name: &'a str,
}

pub(super) struct Part {
    name: &'static str,
    pub(super) field: fn() -> Field,
    pub(super) read: for<'a> fn(Target<'a>) -> BoxFuture<'a, Result<Value>>,
    /// Given what is wanted, and what is there.
    pub(super) write: for<'a> fn(Target<'a>, &'a Value, &'a Value) -> BoxFuture<'a, Result<()>>,
}

/// One configuration. Without a call that deletes it, an empty one is put.
macro_rules! part {
    ($name:literal: $type:ty, $about:literal $(.$option:ident($($argument:expr)?))*;
     $get:ident => $extract:expr; by $write:expr) => {
        Part {
            name: $name,
            field: || Field::of::<$type>($name, $about)$(.$option($($argument)?))*,
            read: |Target { aws, name }| Box::pin(async move { aws.call(aws.s3().$get().bucket(name).send()).await.map($extract) }),
            write: $write,
        }
    };
    ($name:literal: $type:ty, $about:literal $(.$option:ident($($argument:expr)?))*;
     $get:ident => $extract:expr; $put:ident.$member:ident $(, $delete:ident)?) => {
        part!($name: $type, $about $(.$option($($argument)?))*; $get => $extract;
            by |Target { aws, name }, want, _| Box::pin(async move {
                $(if crate::compare::is_zero(want) {
                    return aws.call(aws.s3().$delete().bucket(name).send()).await.map(drop);
                })?
                aws.call(aws.s3().$put().bucket(name).$member(<$type>::parse(want)?).send()).await.map(drop)
            }))
    };
}

/// A list of configurations that are put and deleted one by one, by ID.
macro_rules! listed {
    ($name:literal: $type:ty, $about:literal, $stem:ident) => { pastey::paste! {
        Part {
            name: $name,
            field: || Field::of::<Vec<$type>>($name, $about).members(Members::by("id")).removable() ,
            read: |Target { aws, name }| Box::pin(async move {
                let list = |token| aws.s3().[<list_bucket_ $stem _configurations>]().bucket(name).set_continuation_token(token).send();
                Ok(aws.pages(list, |page| (page.[<$stem _configuration_list>], page.next_continuation_token)).await?.json())
            }),
            write: |Target { aws, name }, want, have| Box::pin(async move {
                for old in items(have).iter().filter(|old| counterpart(want, "id", old).is_none()) {
                    let delete = aws.s3().[<delete_bucket_ $stem _configuration>]().bucket(name);
                    aws.call(delete.set_id(Shape::parse(&old["id"])?).send()).await?;
                }
                for new in items(want) {
                    if counterpart(have, "id", new).is_none_or(|old| !Rules::NONE.same("", new, old)) {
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

/// In the order in which they can be set on a new bucket.
pub(super) static PARTS: &[Part] = &[
    part!("publicAccessBlock": PublicAccessBlockConfiguration, "Which ways of making it public are blocked."
            .resets_to(json!({"blockPublicACLs": true, "blockPublicPolicy": true, "ignorePublicACLs": true, "restrictPublicBuckets": true}));
        get_public_access_block => |it| it.public_access_block_configuration.json();
        put_public_access_block.public_access_block_configuration),
    part!("ownershipControls": OwnershipControls, "Who owns new objects, and whether ACLs apply."
            .resets_to(json!({"rules": [{"objectOwnership": "BucketOwnerEnforced"}]}));
        get_bucket_ownership_controls => |it| it.ownership_controls.json();
        put_bucket_ownership_controls.ownership_controls),
    part!("encryption": ServerSideEncryptionConfiguration, "How new objects are encrypted."
            .resets_to(json!({"rules": [{"applyServerSideEncryptionByDefault": {"sseAlgorithm": "AES256"}}]}));
        get_bucket_encryption => |it| it.server_side_encryption_configuration.json();
        by |bucket, want, _| Box::pin(carried::encryption(bucket, want))),
    part!("versioning": VersioningConfiguration, "Whether old versions of objects are kept.".or(json!({"status": "Suspended"})).enforced();
        get_bucket_versioning => |it| json!(it.status.map(|status| json!({"status": status.json()})));
        put_bucket_versioning.versioning_configuration),
    Part {
        name: LOCK,
        field: || Field::of::<ObjectLockConfiguration>(LOCK, "How long new objects are locked.").removable().enforced(),
        read: |Target { aws, name }| {
            Box::pin(async move {
                let found = aws.call(aws.s3().get_object_lock_configuration().bucket(name).send()).await?;
                Ok(found.object_lock_configuration.filter(|lock| lock.object_lock_enabled.is_some()).json())
            })
        },
        write: |Target { aws, name }, want, _| {
            Box::pin(async move {
                let mut lock = ObjectLockConfiguration::parse(want)?;
                lock.object_lock_enabled = Some(ObjectLockEnabled::Enabled);
                let put = aws.s3().put_object_lock_configuration().bucket(name).object_lock_configuration(lock);
                aws.call(put.send()).await.map(drop)
            })
        },
    },
    part!("policy": String, "Who may use it, as JSON.".means(Meaning::Policy).removable().enforced();
        get_bucket_policy => |it| it.policy.json();
        put_bucket_policy.policy, delete_bucket_policy),
    part!("accelerate": AccelerateConfiguration, "Whether transfers go through edge locations.".or(json!({"status": "Suspended"})).enforced();
        get_bucket_accelerate_configuration => |it| json!(it.status.map(|status| json!({"status": status.json()})));
        put_bucket_accelerate_configuration.accelerate_configuration),
    part!("cors": CorsConfiguration, "Which other origins browsers may use it from.".with(Rules::NONE.ordered(&["corsRules"])).removable().enforced();
        get_bucket_cors => |it| object([("corsRules", it.cors_rules.json())]);
        put_bucket_cors.cors_configuration, delete_bucket_cors),
    part!("lifecycle": BucketLifecycleConfiguration, "When objects move or expire.".with(Rules::defaulted(&["id"])).removable().enforced();
        get_bucket_lifecycle_configuration => |it| object([("rules", it.rules.json())]);
        by |bucket, want, _| Box::pin(carried::lifecycle(bucket, want))),
    part!("logging": BucketLoggingStatus, "Where its access log goes.".with(Rules::defaulted(&["displayName"])).removable().enforced();
        get_bucket_logging => |it| object([("loggingEnabled", it.logging_enabled.json())]);
        by |bucket, want, _| Box::pin(carried::logging(bucket, want))),
    part!("notification": NotificationConfiguration, "Who is told of its events.".with(Rules::defaulted(&["id"])).removable().enforced();
        get_bucket_notification_configuration => |it| object([
            ("lambdaFunctionConfigurations", it.lambda_function_configurations.json()),
            ("queueConfigurations", it.queue_configurations.json()),
            ("topicConfigurations", it.topic_configurations.json()),
        ]);
        by |bucket, want, _| Box::pin(carried::notification(bucket, want))),
    part!("replication": ReplicationConfiguration, "Where its objects are copied to."
            .with(Rules::defaulted(&["deleteMarkerReplication", "eventThreshold", "id", "priority"])).removable().enforced();
        get_bucket_replication => |it| it.replication_configuration.json();
        put_bucket_replication.replication_configuration, delete_bucket_replication),
    part!("requestPayment": RequestPaymentConfiguration, "Who pays for downloads.".or(json!({"payer": "BucketOwner"}));
        get_bucket_request_payment => |it| json!(it.payer.map(|payer| json!({"payer": payer.json()})));
        put_bucket_request_payment.request_payment_configuration),
    part!("website": WebsiteConfiguration, "How it is served as a website.".with(Rules::NONE.ordered(&["routingRules"])).removable().enforced();
        get_bucket_website => |it| object([
            ("errorDocument", it.error_document.json()),
            ("indexDocument", it.index_document.json()),
            ("redirectAllRequestsTo", it.redirect_all_requests_to.json()),
            ("routingRules", it.routing_rules.json()),
        ]);
        put_bucket_website.website_configuration, delete_bucket_website),
    listed!("analytics": AnalyticsConfiguration, "Analyses of how its objects are used.", analytics),
    listed!("intelligentTiering": IntelligentTieringConfiguration, "When unused objects are archived.", intelligent_tiering),
    listed!("inventory": InventoryConfiguration, "Regular listings of its objects.", inventory),
    listed!("metrics": MetricsConfiguration, "Which requests CloudWatch counts.", metrics),
    // Last, because S3 takes no PutBucketTagging once this is on.
    part!("abac": AbacStatus, "Whether policies can test its tags.".resets_to(json!({"status": "Disabled"}));
        get_bucket_abac => |it| it.abac_status.json();
        put_bucket_abac.abac_status),
];

pub(super) fn with_fields(kind: &Kind) -> Vec<(&'static Part, &Field)> {
    PARTS.iter().filter_map(|part| Some((part, kind.spec.iter().find(|field| field.name == part.name)?))).collect()
}

/// Each configuration has a code of its own for this, such as `NoSuchCORSConfiguration`.
pub(super) fn is_unset(error: &Error) -> bool {
    error.status == Some(404) && !error.is(&["", "NoSuchBucket"])
}

/// Some regions lack some features. Imitations of S3 lack a few more, and answer for them as if to another call.
pub(super) fn is_unsupported(aws: &Aws, part: &str, error: &Error) -> bool {
    let may_lack = aws.has_custom_endpoint() && ["abac", "analytics", "intelligentTiering", "metrics"].contains(&part);
    error.is(&["MethodNotAllowed", "NotImplemented", "UnsupportedArgument"]) || (may_lack && error.status == Some(200))
}
