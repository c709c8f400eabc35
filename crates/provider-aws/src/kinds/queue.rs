//! SQS's Queue.

use std::collections::HashMap;

use aws_sdk_sqs::types::QueueAttributeName;

use super::prelude::*;

const NOT_FOUND: &[&str] = &["AWS.SimpleQueueService.NonExistentQueue", "QueueDoesNotExist"];
const SETTINGS: Comparison = Comparison::Settings(Rules::NONE);

pub(super) fn kind() -> Kind {
    Kind {
        service: "sqs",
        name: "Queue",
        plural: "queues",
        description: "A queue of Amazon SQS.",
        identity: Identity::Address { key: "queueURL", serial: Some("createdTimestamp") },
        spec: vec![
            Field::text("queueName", "Its name. That of a FIFO queue ends in .fifo.").required().immutable(),
            attribute("fifoQueue", "Whether it delivers in order and once.").create_only(),
            attribute("contentBasedDeduplication", "Whether a FIFO queue takes equal bodies for duplicates.")
                .resets_to("false"),
            attribute("deduplicationScope", "Where duplicates are looked for: queue or messageGroup.")
                .resets_to("queue"),
            attribute("fifoThroughputLimit", "What the quota applies to: perQueue or perMessageGroupId.")
                .resets_to("perQueue"),
            attribute("delaySeconds", "How long a new message stays hidden.").resets_to("0"),
            attribute("maximumMessageSize", "The largest message, in bytes.").resets_to("1048576"),
            attribute("messageRetentionPeriod", "How many seconds a message is kept.").resets_to("345600"),
            attribute("receiveMessageWaitTimeSeconds", "How long a receiver waits for a message.").resets_to("0"),
            attribute("visibilityTimeout", "How many seconds a received message stays hidden.").resets_to("30"),
            attribute_as("kmsMasterKeyID", "KmsMasterKeyId", "The KMS key that encrypts it.")
                .compared_as(EXACT)
                .removable(),
            attribute("kmsDataKeyReusePeriodSeconds", "How long a data key is used.").resets_to("300"),
            attribute_as("sqsManagedSSEEnabled", "SqsManagedSseEnabled", "Whether SQS's own key encrypts it.")
                .resets_to("true"),
            attribute("policy", "Who may use it, as JSON.").compared_as(Comparison::Policy).removable(),
            attribute("redrivePolicy", "Its dead-letter queue, as JSON.").compared_as(SETTINGS).removable(),
            attribute("redriveAllowPolicy", "Whose dead letters it takes, as JSON.").compared_as(SETTINGS).removable(),
        ],
        tags: Some(TagsAt::Map),
        references: vec![
            Reference::new("kmsMasterKeyRef", "kmsMasterKeyID", Referent::KEY_ID),
            Reference::new("policyRef", "policy", Referent::POLICY_DOCUMENT),
        ],
        status: vec![
            Field::text("queueARN", "Its ARN."),
            Field::text("queueURL", "Its URL."),
            Field::text("createdTimestamp", "When it was created, in seconds since 1970."),
        ],
        columns: vec![Column::text("URL", ".status.queueURL").wide()],
        terminal_codes: &[
            "InvalidAttributeName",
            "InvalidAttributeValue",
            "InvalidParameterValue",
            "InvalidParameterCombination",
        ],
        resource: &Queue,
    }
}

struct Queue;

#[async_trait]
impl Resource for Queue {
    fn normalize(&self, spec: &mut Value) -> Result<()> {
        // A queue has one kind of encryption, so turning SQS's own on would take the KMS key away.
        if spec["kmsMasterKeyID"].as_str().is_some_and(|key| !key.is_empty()) {
            set(spec, "sqsManagedSSEEnabled", Value::Null);
        }
        Ok(())
    }

    async fn read(&self, request: &Request<'_>) -> Result<Option<Live>> {
        let (aws, sqs) = (request.aws, request.aws.sqs());
        let Some(url) = locate(request).await? else { return Ok(None) };
        let all = sqs.get_queue_attributes().queue_url(&url).attribute_names(QueueAttributeName::All);
        let Some(found) = aws.call(all.send()).await.or_absent(NOT_FOUND)? else { return Ok(None) };
        let tagged = aws.call(sqs.list_queue_tags().queue_url(&url).send()).await.or_absent(NOT_FOUND)?;
        let Some(tags) = tagged.map(|tagged| tagged.tags) else { return Ok(None) };

        let found = found.attributes.into_iter().flatten().map(|(name, value)| (name.as_str().into(), value)).collect();
        let mut spec = attributes::read(&request.kind.spec, &found);
        let arn = from_response(found.get("QueueArn"), "the queue's ARN")?;
        set(&mut spec, "queueName", json!(arn.rsplit(':').next()));
        let status = object([
            ("queueARN", arn.json()),
            ("queueURL", url.json()),
            ("createdTimestamp", json!(found.get("CreatedTimestamp"))),
        ]);
        let tags = Some(tags.into_iter().flatten().collect());
        Ok(Some(Live { id: url, arn: Some(arn.clone()), spec, status, tags, state: State::Available }))
    }

    async fn create(&self, request: &Request<'_>, tags: &Tags) -> Result<Creation> {
        let create = request.aws.sqs().create_queue().set_queue_name(request.text("queueName"));
        let create =
            create.set_attributes(to_sdk_attributes(attributes::initial(request))).set_tags(Some(to_sdk_tags(tags)));
        let url =
            request.aws.call(create.customize().config_override(without_retries!(aws_sdk_sqs)).send()).await?.queue_url;
        Ok(Creation::NewOrExisting(from_response(url, "the queue's URL")?))
    }

    async fn update(&self, request: &Request<'_>, change: &Change<'_>) -> Result<()> {
        let (aws, sqs, url) = (request.aws, request.aws.sqs(), &change.live.id);
        if let Some(changed) = to_sdk_attributes(attributes::changed(request, change)) {
            aws.call(sqs.set_queue_attributes().queue_url(url).set_attributes(Some(changed)).send()).await?;
        }
        let untag = sqs.untag_queue().queue_url(url).set_tag_keys(change.tags.removed());
        let tag = sqs.tag_queue().queue_url(url).set_tags(Some(to_sdk_tags(&change.tags.set)));
        change.tags.apply(aws.call(untag.send()), aws.call(tag.send())).await
    }

    async fn delete(&self, request: &Request<'_>, live: &Live) -> Result<Deletion> {
        let delete = request.aws.sqs().delete_queue().queue_url(&live.id);
        // It may answer for another minute, and an object that took its name meanwhile would take it for alive.
        request.aws.call(delete.send()).await.or_absent(NOT_FOUND).map(|_| Deletion::UnderWay)
    }
}

async fn locate(request: &Request<'_>) -> Result<Option<String>> {
    if let Some(url) = request.id {
        return Ok(Some(url.into()));
    }
    let get = request.aws.sqs().get_queue_url().queue_name(request.get::<String>("queueName")?);
    let found = request.aws.call(get.send()).await.or_absent(NOT_FOUND)?;
    found.map(|found| from_response(found.queue_url, "the queue's URL")).transpose()
}

fn to_sdk_attributes(attributes: attributes::Attributes) -> Option<HashMap<QueueAttributeName, String>> {
    (!attributes.is_empty())
        .then(|| attributes.into_iter().map(|(name, value)| (name.as_str().into(), value)).collect())
}

fn to_sdk_tags(tags: &Tags) -> HashMap<String, String> {
    tags.clone().into_iter().collect()
}
