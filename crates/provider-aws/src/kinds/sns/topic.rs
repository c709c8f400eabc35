//! SNS's Topic.

use super::{DELIVERY, NOT_FOUND, ROLE, TERMINAL};
use crate::kinds::prelude::*;

/// The protocols whose deliveries can be logged, as ACK and as AWS spell them.
const PROTOCOLS: [(&str, &str); 5] =
    [("application", "Application"), ("firehose", "Firehose"), ("http", "HTTP"), ("lambda", "Lambda"), ("sqs", "SQS")];
/// SNS leaves these out of its answer while they have their defaults.
const OMITTED_DEFAULTS: [(&str, &str); 2] = [("signatureVersion", "1"), ("tracingConfig", "PassThrough")];

pub(in crate::kinds) fn kind() -> Kind {
    let mut spec = vec![
        Field::text("name", "Its name. That of a FIFO topic ends in .fifo.").required().immutable(),
        attribute("fifoTopic", "Whether it delivers in order and once.").create_only(),
        attribute("contentBasedDeduplication", "Whether a FIFO topic takes equal bodies for duplicates.")
            .resets_to("false"),
        attribute("fifoThroughputScope", "Where duplicates are looked for: Topic or MessageGroup.").resets_to("Topic"),
        attribute("displayName", "The sender that emails and text messages show.").compared_as(EXACT).removable(),
        attribute("policy", "Who may use it, as JSON.").compared_as(Comparison::Policy).resets_to(""),
        attribute("deliveryPolicy", "How deliveries over HTTP are retried, as JSON.").compared_as(DELIVERY).removable(),
        attribute_as("kmsMasterKeyID", "KmsMasterKeyId", "The KMS key that encrypts it.")
            .compared_as(EXACT)
            .removable(),
        attribute("signatureVersion", "How messages are signed: 1 for SHA-1, 2 for SHA-256.").resets_to("1"),
        attribute("tracingConfig", "Whether X-Ray samples it: PassThrough or Active.").resets_to("PassThrough"),
        Field::text("dataProtectionPolicy", "What is done with sensitive data, as JSON.")
            .compared_as(Comparison::Json)
            .resets_to(""),
    ];
    let mut references = vec![
        Reference::new("kmsMasterKeyRef", "kmsMasterKeyID", Referent::KEY_ID),
        Reference::new("policyRef", "policy", Referent::POLICY_DOCUMENT),
    ];
    for (ours, theirs) in PROTOCOLS {
        for outcome in ["Failure", "Success"] {
            let (role, description) = (format!("{ours}{outcome}FeedbackRole"), "The role that logs such deliveries.");
            let field = attribute_as(&format!("{role}ARN"), &format!("{theirs}{outcome}FeedbackRoleArn"), description);
            references.push(Reference::new(format!("{role}Ref"), &field.name, ROLE));
            spec.push(field.compared_as(EXACT).removable());
        }
        let [ours, theirs] = [ours, theirs].map(|protocol| format!("{protocol}SuccessFeedbackSampleRate"));
        spec.push(attribute_as(&ours, &theirs, "The percentage of successful deliveries that is logged."));
    }
    Kind {
        service: "sns",
        name: "Topic",
        plural: "topics",
        description: "A topic of Amazon SNS.",
        identity: Identity::Address { key: "arn", serial: None },
        spec,
        tags: Some(TagsAt::List),
        references,
        status: vec![
            attribute("effectiveDeliveryPolicy", "The delivery policy, with SNS's defaults."),
            attribute("owner", "The account that owns it."),
            attribute_as("topicARN", "TopicArn", "Its ARN."),
        ],
        columns: vec![Column::text("DISPLAYNAME", ".spec.displayName"), arn_column()],
        terminal_codes: TERMINAL,
        resource: &Topic,
    }
}

struct Topic;

#[async_trait]
impl Resource for Topic {
    async fn read(&self, request: &Request<'_>) -> Result<Option<Live>> {
        let (aws, sns) = (request.aws, request.aws.sns());
        let arn = match request.id {
            Some(arn) => arn.to_owned(),
            None => aws.arn("sns", &request.get::<String>("name")?),
        };
        let found = aws.call(sns.get_topic_attributes().topic_arn(&arn).send()).await.or_absent(NOT_FOUND)?;
        let Some(found) = found else { return Ok(None) };
        let tagged = aws.call(sns.list_tags_for_resource().resource_arn(&arn).send()).await;
        let Some(tags) = tagged.or_absent(&["ResourceNotFound"])?.map(|tagged| tagged.tags) else { return Ok(None) };

        let found = found.attributes.into_iter().flatten().collect();
        let mut spec = attributes::read(&request.kind.spec, &found);
        let status = attributes::read(&request.kind.status, &found);
        set(&mut spec, "name", json!(arn.rsplit(':').next()));
        for (name, default) in OMITTED_DEFAULTS {
            if request.states(name) && spec[name].is_null() {
                set(&mut spec, name, default.into());
            }
        }
        let wants_default = request.states("policy") && request.text("policy").is_none();
        if wants_default && Comparison::Policy.same("", &default_policy(&arn).into(), &spec["policy"]) {
            set(&mut spec, "policy", Value::Null);
        }
        if request.states("dataProtectionPolicy") {
            let found = aws.call(sns.get_data_protection_policy().resource_arn(&arn).send()).await?;
            set(&mut spec, "dataProtectionPolicy", found.data_protection_policy.json());
        }
        let tags = Some(tags::from_sdk(&tags));
        Ok(Some(Live { id: arn.clone(), arn: Some(arn), spec, status, tags, state: State::Available }))
    }

    async fn create(&self, request: &Request<'_>, tags: &Tags) -> Result<Creation> {
        let create = request.aws.sns().create_topic().set_name(request.text("name")).set_tags(tags::to_sdk(tags)?);
        let mut create = create.set_data_protection_policy(request.text("dataProtectionPolicy"));
        for (name, value) in attributes::initial(request) {
            create = create.attributes(name, value);
        }
        let created =
            request.aws.call(create.customize().config_override(without_retries!(aws_sdk_sns)).send()).await?;
        Ok(Creation::NewOrExisting(from_response(created.topic_arn, "the topic's ARN")?))
    }

    async fn update(&self, request: &Request<'_>, change: &Change<'_>) -> Result<()> {
        let (aws, sns, arn) = (request.aws, request.aws.sns(), &change.live.id);
        for (name, value) in attributes::changed(request, change) {
            let value = if name == "Policy" && value.is_empty() { default_policy(arn) } else { value };
            aws.call(sns.set_topic_attributes().topic_arn(arn).attribute_name(name).attribute_value(value).send())
                .await?;
        }
        if change.has("dataProtectionPolicy") {
            let put = sns.put_data_protection_policy().resource_arn(arn);
            aws.call(put.set_data_protection_policy(request.get("dataProtectionPolicy")?).send()).await?;
        }
        let untag = sns.untag_resource().resource_arn(arn).set_tag_keys(change.tags.removed());
        let tag = sns.tag_resource().resource_arn(arn).set_tags(tags::to_sdk(&change.tags.set)?);
        change.tags.apply(aws.call(untag.send()), aws.call(tag.send())).await
    }

    async fn delete(&self, request: &Request<'_>, live: &Live) -> Result<Deletion> {
        let delete = request.aws.sns().delete_topic().topic_arn(&live.id);
        request.aws.call(delete.send()).await.or_absent(NOT_FOUND).map(|_| Deletion::Done)
    }
}

/// A topic cannot be without a policy. This is the one that SNS gives a new topic, which admits only its own account.
fn default_policy(arn: &str) -> String {
    let actions = [
        "GetTopicAttributes",
        "SetTopicAttributes",
        "AddPermission",
        "RemovePermission",
        "DeleteTopic",
        "Subscribe",
        "ListSubscriptionsByTopic",
        "Publish",
    ];
    let statement = json!({
        "Sid": "__default_statement_ID",
        "Effect": "Allow",
        "Principal": {"AWS": "*"},
        "Action": actions.map(|action| format!("SNS:{action}")),
        "Resource": arn,
        "Condition": {"StringEquals": {"AWS:SourceOwner": arn.split(':').nth(4).unwrap_or_default()}},
    });
    json!({"Version": "2008-10-17", "Id": "__default_policy_ID", "Statement": [statement]}).to_string()
}
