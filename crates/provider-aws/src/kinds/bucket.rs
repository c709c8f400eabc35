//! S3's Bucket: a name, tags, an ACL, and many configurations that each have calls of their own.

mod acl;
mod read_modify_write;
mod shapes;
mod subresources;

use aws_sdk_s3::types::{BucketNamespace, CreateBucketConfiguration, ObjectOwnership, Tagging};
use futures::{StreamExt, stream};

use self::subresources::SUBRESOURCES;
use super::prelude::*;
use crate::aws::Aws;

const LOCKED: &str = "objectLockEnabledForBucket";
/// The one region that takes no location constraint, and where creating one's own bucket again succeeds.
const FIRST_REGION: &str = "us-east-1";
/// How many configurations are read at once. Each read takes a connection of its own.
const READS_AT_ONCE: usize = 7;

/// One bucket.
#[derive(Clone, Copy)]
struct BucketRef<'a> {
    aws: &'a Aws,
    name: &'a str,
}

pub(super) fn kind() -> Kind {
    let mut spec = vec![
        Field::text("name", "Its name.").required().immutable(),
        Field::of::<BucketNamespace>("namespace", "Where its name is unique: global or account-regional.")
            .immutable()
            .unreported(),
        Field::of::<CreateBucketConfiguration>("createBucketConfiguration", "Where it is created.").unreported(),
        Field::of::<ObjectOwnership>("objectOwnership", "The first value of ownershipControls.").unreported(),
        Field::of::<bool>(LOCKED, "Whether objects can be locked. It cannot be turned off again."),
    ];
    spec.extend(SUBRESOURCES.iter().map(|subresource| (subresource.field)()).chain(acl::fields()));
    Kind {
        service: "s3",
        name: "Bucket",
        plural: "buckets",
        description: "A general-purpose bucket of Amazon S3.",
        identity: Identity::Name { field: "name", serial: None },
        spec,
        tags: Some(TagsAt::TagSet),
        references: vec![Reference::new("replication.roleRef", "replication.role", Referent::arn("iam", "Role"))],
        status: vec![Field::text("location", "Its path or URL.")],
        columns: vec![
            Column::text("BUCKET", ".spec.name"),
            Column::text("REGION", ".status.ackResourceMetadata.region"),
        ],
        terminal_codes: &[
            "PermanentRedirect",
            "InvalidLocationConstraint",
            "MalformedXML",
            "IllegalLocationConstraintException",
            "InvalidNamespaceHeader",
            "MissingNamespaceHeader",
            "InvalidBucketName",
            "BucketAlreadyExists",
        ],
        resource: &Bucket,
    }
}

struct Bucket;

#[async_trait]
impl Resource for Bucket {
    fn normalize(&self, spec: &mut Value) -> Result<()> {
        if spec["createBucketConfiguration"]["bucket"]["type"] == "Directory" {
            return Err(Error::terminal("spec.createBucketConfiguration: directory buckets are not supported"));
        }
        shapes::normalize(spec);
        acl::check(spec)
    }

    async fn read(&self, request: &Request<'_>) -> Result<Option<Live>> {
        let name = request.id_or("name")?;
        let bucket = BucketRef { aws: request.aws, name: &name };
        let Some(tags) = read_tags(bucket).await? else { return Ok(None) };
        let mut spec = if request.is_for_deletion() { json!({}) } else { read_subresources(request, bucket).await? };
        set(&mut spec, "name", name.json());
        let is_first = request.aws.region() == FIRST_REGION;
        let location = if is_first { format!("/{name}") } else { format!("http://{name}.s3.amazonaws.com/") };
        let arn = format!("arn:{}:s3:::{name}", request.aws.partition);
        let status = json!({"location": location});
        Ok(Some(Live { id: name, arn: Some(arn), spec, status, tags: Some(tags), state: State::Available }))
    }

    /// The ACL waits for the update, because S3 refuses most ACLs until other configurations are in place.
    async fn create(&self, request: &Request<'_>, tags: &Tags) -> Result<Creation> {
        let name = request.get::<String>("name")?;
        let region = request.aws.region();
        let mut configuration = CreateBucketConfiguration::parse(&request.spec["createBucketConfiguration"])?;
        let constraint = configuration.location_constraint.take().unwrap_or_else(|| region.into());
        configuration.location_constraint = Some(constraint).filter(|region| region.as_str() != FIRST_REGION);
        configuration.tags = tags::to_sdk(tags)?;
        let create = (request.aws.s3().create_bucket().bucket(&name))
            .create_bucket_configuration(configuration)
            .set_bucket_namespace(request.get("namespace")?)
            .set_object_ownership(request.get("objectOwnership")?)
            .set_object_lock_enabled_for_bucket(request.get(LOCKED)?);
        request.aws.call(create.customize().config_override(without_retries!(aws_sdk_s3)).send()).await?;
        Ok(if region == FIRST_REGION { Creation::NewOrExisting(name) } else { Creation::New(name) })
    }

    /// Configurations depend on each other one way when set and the other way when removed. So one that fails does not
    /// stop the rest, and may succeed in the next reconcile.
    async fn update(&self, request: &Request<'_>, change: &Change<'_>) -> Result<()> {
        let bucket = BucketRef { aws: request.aws, name: &change.live.id };
        if change.has(LOCKED) && request.spec[LOCKED] == false {
            return Err(Error::terminal(format!("spec.{LOCKED} cannot be turned off")));
        }
        // Under ACK, S3 refused such a rule, so it has never run on the objects that the bucket came with.
        if let Some(rule) = shapes::first_unfiltered_rule(&request.spec["lifecycle"])
            && change.has("lifecycle")
            && !change.is_creator
        {
            return Err(Error::terminal(format!(
                "spec.lifecycle.rules[{rule}].filter is required on a bucket that this object did not create; `filter: {{}}` applies the rule to every object"
            )));
        }
        let mut outcome = write_tags(bucket, change).await;
        for (subresource, field) in subresources::with_fields(request.kind) {
            let name = field.name.as_str();
            if change.has(name) || (name == subresources::LOCK && change.has(LOCKED)) {
                let written =
                    (subresource.write)(bucket, field.wanted(&request.spec[name]), &change.live.spec[name]).await;
                outcome = outcome.and(written);
            }
        }
        outcome.and(acl::write(bucket, request.spec, change).await)
    }

    /// S3 refuses while the bucket holds objects, and so does this.
    async fn delete(&self, request: &Request<'_>, live: &Live) -> Result<Deletion> {
        let delete = request.aws.s3().delete_bucket().bucket(&live.id).expected_bucket_owner(&request.aws.account);
        request.aws.call(delete.send()).await.or_absent(&["NoSuchBucket"]).map(|_| Deletion::Done)
    }
}

/// Reads the tags, which also tells whether the bucket exists, and with a better error than `HeadBucket` has.
async fn read_tags(BucketRef { aws, name }: BucketRef<'_>) -> Result<Option<Tags>> {
    match aws.call(aws.s3().get_bucket_tagging().bucket(name).expected_bucket_owner(&aws.account).send()).await {
        Err(error) if error.is(&["NoSuchTagSet"]) => Ok(Some(Tags::new())),
        found => Ok(found.or_absent(&["NoSuchBucket"])?.map(|found| tags::from_sdk(&found.tag_set))),
    }
}

async fn write_tags(BucketRef { aws, name }: BucketRef<'_>, change: &Change<'_>) -> Result<()> {
    let all = change.tags.applied_to(&change.live.tags.clone().unwrap_or_default());
    if change.tags.is_empty() {
        Ok(())
    } else if all.is_empty() {
        aws.call(aws.s3().delete_bucket_tagging().bucket(name).send()).await.map(drop)
    } else {
        let tagging = Tagging::builder().set_tag_set(tags::to_sdk(&all)?).build()?;
        aws.call(aws.s3().put_bucket_tagging().bucket(name).tagging(tagging).send()).await.map(drop)
    }
}

/// Reads the configurations concurrently. Of several errors the first in order is reported, not the first to come, so
/// that the message stays the same.
async fn read_subresources(request: &Request<'_>, bucket: BucketRef<'_>) -> Result<Value> {
    let mut needed = subresources::with_fields(request.kind);
    needed.retain(|(_, field)| request.purpose == Purpose::Adopt || field.is_compared(request.spec));
    let reads: Vec<_> = needed.iter().map(|(subresource, _)| (subresource.read)(bucket)).collect();
    let (found, acl) =
        futures::join!(stream::iter(reads).buffered(READS_AT_ONCE).collect::<Vec<_>>(), acl::read(bucket, request));

    let mut spec = acl?;
    for ((_, field), found) in needed.into_iter().zip(found) {
        let value = match found {
            Err(error) if is_unset(&error) => Value::Null,
            Err(error)
                if subresources::is_unsupported(request.aws, &field.name, &error) && !request.states(&field.name) =>
            {
                Value::Null
            }
            found => found?,
        };
        set(&mut spec, &field.name, value);
    }
    let is_locked = !spec[subresources::LOCK].is_null();
    set(&mut spec, LOCKED, is_locked.into());
    if is_locked && request.spec["versioning"].is_null() {
        // Locking has turned it on for good.
        set(&mut spec, "versioning", Value::Null);
    }
    shapes::normalize(&mut spec);
    if let Some(lifecycle) = spec.get_mut("lifecycle") {
        // A spec that is filled from this says outright which objects each rule is for.
        shapes::add_empty_filters(lifecycle);
    }
    Ok(spec)
}

/// Whether a bucket lacks a configuration. Each has an error code of its own for that, such as
/// `NoSuchCORSConfiguration`.
fn is_unset(error: &Error) -> bool {
    error.status == Some(404) && !error.is(&["", "NoSuchBucket"])
}
