//! IAM's Role.

use std::collections::BTreeMap;

use aws_sdk_iam::primitives::DateTime;
use aws_sdk_iam::types::RoleLastUsed;
use futures::future::join_all;

use super::{NOT_FOUND, TERMINAL, decoded};
use crate::aws::Aws;
use crate::kinds::prelude::*;

const TRUST: &str = "assumeRolePolicyDocument";
const POLICY: Referent = Referent::arn("iam", "Policy");

/// How many characters a role's inline policies may have together, not counting white space.
const INLINE_QUOTA: usize = 10_240;

type Documents = BTreeMap<String, String>;

pub(in crate::kinds) fn kind() -> Kind {
    Kind {
        service: "iam",
        name: "Role",
        plural: "roles",
        description: "A role of AWS IAM.",
        identity: Identity::Name { field: "name", serial: Some("roleID") },
        spec: vec![
            super::name(),
            super::path(),
            Field::text(TRUST, "Who may assume it, as JSON.").compared_as(Comparison::Policy).required(),
            Field::text("description", "What it is for.").removable(),
            Field::of::<i32>("maxSessionDuration", "How many seconds a session may last.").resets_to(3600),
            Field::text("permissionsBoundary", "The ARN of the policy that limits it.").removable().enforced(),
            Field::of::<Vec<String>>("policies", "The ARNs of its managed policies.")
                .removable()
                .enforced()
                .members(Members::PLAIN),
            Field::of::<Documents>("inlinePolicies", "Its own policies, as JSON by name.")
                .compared_as(Comparison::Policies)
                .removable()
                .enforced()
                .members(Members::PLAIN),
        ],
        tags: Some(TagsAt::List),
        references: vec![
            Reference::new("permissionsBoundaryRef", "permissionsBoundary", POLICY),
            Reference::new("policyRefs", "policies", POLICY),
        ],
        status: vec![
            Field::of::<DateTime>("createDate", "When it was created."),
            Field::text("roleID", "The ID that no other role will have."),
            Field::of::<RoleLastUsed>("roleLastUsed", "When and where it was last assumed."),
        ],
        columns: vec![arn_column()],
        terminal_codes: TERMINAL,
        resource: &Role,
    }
}

struct Role;

#[async_trait]
impl Resource for Role {
    fn normalize(&self, spec: &mut Value) -> Result<()> {
        let (once_each, _) = attachments(&spec["policies"], &Value::Null);
        if once_each.len() < items(&spec["policies"]).len() {
            let once_each = json!(once_each);
            set(spec, "policies", once_each);
        }
        Ok(())
    }

    async fn read(&self, request: &Request<'_>) -> Result<Option<Live>> {
        let aws = request.aws;
        let name = request.id_or("name")?;
        let Some(found) = aws.call(aws.iam().get_role().role_name(&name).send()).await.or_absent(NOT_FOUND)? else {
            return Ok(None);
        };
        let role = from_response(found.role, "the role")?;
        let (policies, inline) = futures::join!(attached(aws, &name), inline(aws, &name));
        let spec = object([
            ("name", role.role_name.json()),
            ("path", role.path.json()),
            (TRUST, decoded(role.assume_role_policy_document())),
            ("description", role.description.json()),
            ("maxSessionDuration", role.max_session_duration.json()),
            (
                "permissionsBoundary",
                json!(role.permissions_boundary().and_then(|boundary| boundary.permissions_boundary_arn())),
            ),
            ("policies", policies?),
            ("inlinePolicies", inline?),
        ]);
        let last_used = role.role_last_used.filter(|used| used.last_used_date.is_some());
        let status = object([
            ("createDate", role.create_date.json()),
            ("roleID", role.role_id.json()),
            ("roleLastUsed", last_used.json()),
        ]);
        let tags = Some(tags::from_sdk(&role.tags));
        Ok(Some(Live { id: role.role_name, arn: Some(role.arn), spec, status, tags, state: State::Available }))
    }

    async fn create(&self, request: &Request<'_>, tags: &Tags) -> Result<Creation> {
        let name: String = request.get("name")?;
        let create = (request.aws.iam().create_role().role_name(&name))
            .set_path(request.text("path"))
            .set_assume_role_policy_document(request.text(TRUST))
            .set_description(request.text("description"))
            .set_max_session_duration(request.get("maxSessionDuration")?)
            .set_permissions_boundary(request.text("permissionsBoundary"))
            .set_tags(tags::to_sdk(tags)?);
        request.aws.call(create.customize().config_override(without_retries!(aws_sdk_iam)).send()).await?;
        Ok(Creation::New(name))
    }

    async fn update(&self, request: &Request<'_>, change: &Change<'_>) -> Result<()> {
        let (aws, iam, name) = (request.aws, request.aws.iam(), &change.live.id);
        if change.has("description") || change.has("maxSessionDuration") {
            let update = iam.update_role().role_name(name).description(request.text("description").unwrap_or_default());
            let duration: Option<i32> = request.get("maxSessionDuration")?;
            let present = Shape::parse(&change.live.spec["maxSessionDuration"])?;
            aws.call(update.set_max_session_duration(duration.or(present)).send()).await?;
        }
        if change.has(TRUST) {
            let update = iam.update_assume_role_policy().role_name(name).set_policy_document(request.text(TRUST));
            aws.call(update.send()).await?;
        }
        // A new boundary comes before the policies that it limits, and an old one goes after them.
        let boundary = change.has("permissionsBoundary").then(|| request.text("permissionsBoundary"));
        if let Some(Some(arn)) = &boundary {
            aws.call(iam.put_role_permissions_boundary().role_name(name).permissions_boundary(arn).send()).await?;
        }
        set_policies(aws, change.live, request.spec).await?;
        if boundary == Some(None) {
            aws.call(iam.delete_role_permissions_boundary().role_name(name).send()).await?;
        }
        let untag = iam.untag_role().role_name(name).set_tag_keys(change.tags.removed());
        let tag = iam.tag_role().role_name(name).set_tags(tags::to_sdk(&change.tags.set)?);
        change.tags.apply(aws.call(untag.send()), aws.call(tag.send())).await
    }

    async fn delete(&self, request: &Request<'_>, live: &Live) -> Result<Deletion> {
        // IAM would refuse the deletion, and by then the instances that use the role would have lost their rights.
        let profiles = request.aws.iam().list_instance_profiles_for_role().role_name(&live.id);
        let profiles = match request.aws.call(profiles.send()).await {
            // Policies that were written for ACK lack this right.
            Err(error) if error.code == "AccessDenied" => None,
            listed => listed.or_absent(NOT_FOUND)?,
        };
        if let Some(profile) = profiles.iter().flat_map(|listed| &listed.instance_profiles).next() {
            return Err(Error::retryable(format!(
                "the instance profile {} still has it",
                profile.instance_profile_name
            )));
        }
        set_policies(request.aws, live, &Value::Null).await?;
        let delete = request.aws.iam().delete_role().role_name(&live.id);
        request.aws.call(delete.send()).await.or_absent(NOT_FOUND).map(|_| Deletion::Done)
    }
}

async fn attached(aws: &Aws, role: &str) -> Result<Value> {
    let list = |marker| aws.iam().list_attached_role_policies().role_name(role).set_marker(marker).send();
    let all = aws.pages(list, |page| (page.attached_policies, page.marker)).await?;
    Ok(all.into_iter().filter_map(|policy| policy.policy_arn).collect())
}

async fn inline(aws: &Aws, role: &str) -> Result<Value> {
    let list = |marker| aws.iam().list_role_policies().role_name(role).set_marker(marker).send();
    let names = aws.pages(list, |page| (Some(page.policy_names), page.marker)).await?;
    let gets = names.iter().map(|name| aws.call(aws.iam().get_role_policy().role_name(role).policy_name(name).send()));
    let found = join_all(gets.collect::<Vec<_>>()).await.into_iter();
    found.map(|found| found.map(|found| (found.policy_name, decoded(Some(&found.policy_document))))).collect()
}

/// Grants before it revokes, so that replacing one policy with another denies nothing in between. Only if a quota is in
/// the way, and the new policies are known to fit once the old ones have gone, do the old ones go first.
async fn set_policies(aws: &Aws, live: &Live, spec: &Value) -> Result<()> {
    let is_full = |granted: &Result<()>| granted.as_ref().is_err_and(|error| error.is(&["LimitExceeded"]));
    let inline_fits = inline_size(spec) <= INLINE_QUOTA;

    let mut attached = attach(aws, live, spec).await;
    // The quota on attachments differs between accounts, but it allows as many as the role has.
    let attachments_fit = items(&spec["policies"]).len() <= items(&live.spec["policies"]).len();
    let detaches_first = is_full(&attached) && attachments_fit && inline_fits;
    if detaches_first {
        detach(aws, live, spec).await?;
        attached = attach(aws, live, spec).await;
    }
    attached?;

    let mut put = put_inline(aws, live, spec).await;
    let deletes_first = is_full(&put) && inline_fits;
    if deletes_first {
        delete_inline(aws, live, spec).await?;
        put = put_inline(aws, live, spec).await;
    }
    put?;

    if !detaches_first {
        detach(aws, live, spec).await?;
    }
    if !deletes_first {
        delete_inline(aws, live, spec).await?;
    }
    Ok(())
}

fn inline_size(spec: &Value) -> usize {
    let documents = plumb_object::json::fields(&spec["inlinePolicies"]).filter_map(|(_, text)| text.as_str());
    documents.flat_map(str::chars).filter(|character| !character.is_whitespace()).count()
}

async fn attach(aws: &Aws, live: &Live, spec: &Value) -> Result<()> {
    for arn in attachments(&spec["policies"], &live.spec["policies"]).0 {
        aws.call(aws.iam().attach_role_policy().role_name(&live.id).policy_arn(arn).send()).await?;
    }
    Ok(())
}

async fn put_inline(aws: &Aws, live: &Live, spec: &Value) -> Result<()> {
    for (name, document) in Documents::parse(&spec["inlinePolicies"])? {
        if !document.is_empty() && !Comparison::Policy.same("", &document.json(), &live.spec["inlinePolicies"][&name]) {
            let put = aws.iam().put_role_policy().role_name(&live.id).policy_name(name).policy_document(document);
            aws.call(put.send()).await?;
        }
    }
    Ok(())
}

async fn detach(aws: &Aws, live: &Live, spec: &Value) -> Result<()> {
    for arn in attachments(&spec["policies"], &live.spec["policies"]).1 {
        aws.call(aws.iam().detach_role_policy().role_name(&live.id).policy_arn(arn).send())
            .await
            .or_absent(NOT_FOUND)?;
    }
    Ok(())
}

async fn delete_inline(aws: &Aws, live: &Live, spec: &Value) -> Result<()> {
    for name in Documents::parse(&live.spec["inlinePolicies"])?.into_keys() {
        if spec["inlinePolicies"][&name].as_str().is_none_or(str::is_empty) {
            let delete = aws.iam().delete_role_policy().role_name(&live.id).policy_name(name);
            aws.call(delete.send()).await.or_absent(NOT_FOUND)?;
        }
    }
    Ok(())
}
