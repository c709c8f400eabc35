//! IAM's Policy. Its document changes by versions, of which IAM keeps five.

use aws_sdk_iam::primitives::DateTime;
use aws_sdk_iam::types::PolicyVersion;

use super::{NOT_FOUND, TERMINAL, decoded};
use crate::aws::Aws;
use crate::kinds::prelude::*;

const DOCUMENT: &str = "policyDocument";
const MAX_VERSIONS: usize = 5;

pub(in crate::kinds) fn kind() -> Kind {
    Kind {
        service: "iam",
        name: "Policy",
        plural: "policies",
        description: "A managed policy of AWS IAM.",
        identity: Identity::Address { key: "arn", serial: Some("policyID") },
        spec: vec![
            super::name(),
            super::path(),
            Field::text("description", "What it is for.").create_only(),
            Field::text(DOCUMENT, "What it allows and denies, as JSON.").compared_as(Comparison::Policy).required(),
        ],
        tags: Some(TagsAt::List),
        references: vec![],
        status: vec![
            Field::of::<i32>("attachmentCount", "How many users, groups and roles have it."),
            Field::of::<DateTime>("createDate", "When it was created."),
            Field::text("defaultVersionID", "The version that is in force."),
            Field::of::<bool>("isAttachable", "Whether it can be attached."),
            Field::of::<i32>("permissionsBoundaryUsageCount", "How many users and roles it limits."),
            Field::text("policyID", "The ID that no other policy will have."),
            Field::of::<DateTime>("updateDate", "When its newest version was created."),
        ],
        columns: vec![Column::text("VERSION", ".status.defaultVersionID"), arn_column()],
        terminal_codes: TERMINAL,
        resource: &Policy,
    }
}

struct Policy;

#[async_trait]
impl Resource for Policy {
    async fn read(&self, request: &Request<'_>) -> Result<Option<Live>> {
        let (aws, iam) = (request.aws, request.aws.iam());
        let arn = request.id.map_or_else(|| arn_in_spec(request), |id| Ok(id.into()))?;
        let Some(found) = aws.call(iam.get_policy().policy_arn(&arn).send()).await.or_absent(NOT_FOUND)? else {
            return Ok(None);
        };
        let policy = from_response(found.policy, "the policy")?;
        let get = iam.get_policy_version().policy_arn(&arn).set_version_id(policy.default_version_id.clone());
        let version = from_response(aws.call(get.send()).await?.policy_version, "the policy's document")?;
        let spec = object([
            ("name", policy.policy_name.json()),
            ("path", policy.path.json()),
            ("description", policy.description.json()),
            (DOCUMENT, decoded(version.document())),
        ]);
        let status = object([
            ("attachmentCount", policy.attachment_count.json()),
            ("createDate", policy.create_date.json()),
            ("defaultVersionID", policy.default_version_id.json()),
            ("isAttachable", policy.is_attachable.json()),
            ("permissionsBoundaryUsageCount", policy.permissions_boundary_usage_count.json()),
            ("policyID", policy.policy_id.json()),
            ("updateDate", policy.update_date.json()),
        ]);
        let tags = Some(tags::from_sdk(&policy.tags));
        Ok(Some(Live { id: arn.clone(), arn: Some(arn), spec, status, tags, state: State::Available }))
    }

    async fn create(&self, request: &Request<'_>, tags: &Tags) -> Result<Creation> {
        let create = (request.aws.iam().create_policy())
            .set_policy_name(request.text("name"))
            .set_path(request.text("path"))
            .set_description(request.text("description"))
            .set_policy_document(request.text(DOCUMENT))
            .set_tags(tags::to_sdk(tags)?);
        let created =
            request.aws.call(create.customize().config_override(without_retries!(aws_sdk_iam)).send()).await?;
        let arn = created.policy.and_then(|policy| policy.arn);
        Ok(Creation::New(from_response(arn, "the policy's ARN")?))
    }

    async fn update(&self, request: &Request<'_>, change: &Change<'_>) -> Result<()> {
        let (aws, iam, arn) = (request.aws, request.aws.iam(), &change.live.id);
        if change.has(DOCUMENT) {
            // Room for the version in force and the new one.
            prune(aws, arn, MAX_VERSIONS - 2).await?;
            let create = iam.create_policy_version().policy_arn(arn).set_as_default(true);
            aws.call(create.set_policy_document(request.text(DOCUMENT)).send()).await?;
        }
        let untag = iam.untag_policy().policy_arn(arn).set_tag_keys(change.tags.removed());
        let tag = iam.tag_policy().policy_arn(arn).set_tags(tags::to_sdk(&change.tags.set)?);
        change.tags.apply(aws.call(untag.send()), aws.call(tag.send())).await
    }

    async fn delete(&self, request: &Request<'_>, live: &Live) -> Result<Deletion> {
        // IAM refuses to delete one that is in use, and then its older versions must not have gone.
        if ["attachmentCount", "permissionsBoundaryUsageCount"].iter().all(|uses| live.status[uses].as_i64() <= Some(0))
        {
            prune(request.aws, &live.id, 0).await?;
        }
        let delete = request.aws.iam().delete_policy().policy_arn(&live.id);
        request.aws.call(delete.send()).await.or_absent(NOT_FOUND).map(|_| Deletion::Done)
    }
}

fn arn_in_spec(request: &Request<'_>) -> Result<String> {
    let path = request.text("path").unwrap_or("/".into());
    let name = request.get::<String>("name")?;
    Ok(request.aws.arn("iam", &format!("policy{path}{name}")))
}

/// Deletes the oldest versions that are not in force, until at most `keep` of those are left.
async fn prune(aws: &Aws, arn: &str, keep: usize) -> Result<()> {
    let list = |marker| aws.iam().list_policy_versions().policy_arn(arn).set_marker(marker).send();
    let mut versions = aws.pages(list, |page| (page.versions, page.marker)).await?;
    versions.retain(|version| !version.is_default_version);
    versions.sort_by_key(|version| std::cmp::Reverse(number(version)));
    for version in versions.into_iter().skip(keep) {
        let delete = aws.iam().delete_policy_version().policy_arn(arn).set_version_id(version.version_id);
        aws.call(delete.send()).await.or_absent(NOT_FOUND)?;
    }
    Ok(())
}

/// IDs count up from `v1`, and tell the order where times in whole seconds do not.
fn number(version: &PolicyVersion) -> Option<u64> {
    version.version_id()?.strip_prefix('v')?.parse().ok()
}
