//! SNS's Subscription. It has no tags, and subscribing twice gives the same one, whoever did it first.

use super::{DELIVERY, NOT_FOUND, ROLE, TERMINAL};
use crate::kinds::prelude::*;

const UNCONFIRMED: &str = "its endpoint has not confirmed it yet";

pub(in crate::kinds) fn kind() -> Kind {
    Kind {
        service: "sns",
        name: "Subscription",
        plural: "subscriptions",
        description: "A subscription to a topic of Amazon SNS.",
        identity: Identity::Generated { key: "arn" },
        spec: vec![
            Field::text("topicARN", "The topic.").create_only(),
            Field::text("protocol", "How messages are delivered, such as sqs or https.").required().create_only(),
            Field::text("endpoint", "Where they are delivered.")
                .compared_as(Comparison::Custom(same_endpoint))
                .immutable(),
            attribute("deliveryPolicy", "How deliveries over HTTP are retried, as JSON.")
                .compared_as(DELIVERY)
                .removable(),
            attribute("filterPolicy", "Which messages are delivered, as JSON.")
                .compared_as(Comparison::Json)
                .removable(),
            attribute("filterPolicyScope", "What is filtered on: MessageAttributes or MessageBody.")
                .resets_to("MessageAttributes"),
            attribute("rawMessageDelivery", "Whether messages come without SNS's envelope.").resets_to("false"),
            attribute("redrivePolicy", "Its dead-letter queue, as JSON.").compared_as(Comparison::Json).removable(),
            attribute_as("subscriptionRoleARN", "SubscriptionRoleArn", "The role that writes to Firehose.")
                .compared_as(EXACT),
        ],
        tags: None,
        references: vec![
            Reference::new("topicRef", "topicARN", Referent::arn("sns", "Topic")),
            Reference::new("subscriptionRoleRef", "subscriptionRoleARN", ROLE),
            Reference::new("endpointSecretRef", "endpoint", Referent::Secret),
        ],
        status: vec![
            attribute("confirmationWasAuthenticated", "Whether the confirmation was signed."),
            attribute("effectiveDeliveryPolicy", "The delivery policy, with the topic's and SNS's defaults."),
            attribute("owner", "The account that owns it."),
            attribute("pendingConfirmation", "Whether the endpoint has yet to confirm it."),
        ],
        columns: vec![Column::text("PROTOCOL", ".spec.protocol"), arn_column()],
        terminal_codes: TERMINAL,
        resource: &Subscription,
    }
}

struct Subscription;

#[async_trait]
impl Resource for Subscription {
    fn normalize(&self, spec: &mut Value) -> Result<()> {
        if spec["topicARN"].is_null() {
            return Err(Error::terminal("one of spec.topicARN and spec.topicRef is required"));
        }
        if Comparison::Json.same("", &spec["filterPolicy"], &Value::Null) {
            // SNS keeps no scope without a policy.
            set(spec, "filterPolicyScope", Value::Null);
        }
        Ok(())
    }

    async fn read(&self, request: &Request<'_>) -> Result<Option<Live>> {
        let Some(arn) = locate(request).await? else { return Ok(None) };
        if request.id.is_none() && !arn.starts_with("arn:") {
            // A listing says `PendingConfirmation` in place of the ARN.
            let (spec, status) = (request.spec.clone(), json!({"pendingConfirmation": "true"}));
            return Ok(Some(Live { spec, status, state: State::Blocked(UNCONFIRMED.into()), ..Live::default() }));
        }
        let get = request.aws.sns().get_subscription_attributes().subscription_arn(&arn);
        let Some(found) = request.aws.call(get.send()).await.or_absent(NOT_FOUND)? else { return Ok(None) };

        let found = found.attributes.into_iter().flatten().collect();
        let mut spec = attributes::read(&request.kind.spec, &found);
        let status = attributes::read(&request.kind.status, &found);
        for (field, attribute) in [("topicARN", "TopicArn"), ("protocol", "Protocol"), ("endpoint", "Endpoint")] {
            set(&mut spec, field, json!(found.get(attribute)));
        }
        let is_pending = status["pendingConfirmation"] == "true";
        if is_pending && request.purpose == Purpose::Compare {
            // Edits wait for the confirmation.
            spec = request.spec.clone();
        }
        let state = if is_pending { State::Blocked(UNCONFIRMED.into()) } else { State::Available };
        Ok(Some(Live { id: arn.clone(), arn: Some(arn), spec, status, tags: None, state }))
    }

    async fn create(&self, request: &Request<'_>, _tags: &Tags) -> Result<Creation> {
        let subscribe =
            request.aws.sns().subscribe().return_subscription_arn(true).set_topic_arn(request.text("topicARN"));
        let mut subscribe = subscribe.set_protocol(request.text("protocol")).set_endpoint(request.text("endpoint"));
        for (name, value) in attributes::initial(request) {
            subscribe = subscribe.attributes(name, value);
        }
        let subscribe = subscribe.customize().config_override(without_retries!(aws_sdk_sns));
        let arn = request.aws.call(subscribe.send()).await?.subscription_arn;
        Ok(Creation::NewOrExisting(from_response(arn, "the subscription's ARN")?))
    }

    async fn update(&self, request: &Request<'_>, change: &Change<'_>) -> Result<()> {
        let mut changed: Vec<_> = attributes::changed(request, change).into_iter().collect();
        // A policy for the body may be nested, which SNS refuses until the scope says so.
        changed.sort_by_key(|(_, value)| value != "MessageBody");
        for (name, value) in changed {
            // SNS refuses an empty value for these two, and each has its own way of being removed.
            let value = match name.as_str() {
                "FilterPolicy" if value.is_empty() => Some("{}".into()),
                "RedrivePolicy" if value.is_empty() => None,
                _ => Some(value),
            };
            let set = request.aws.sns().set_subscription_attributes().subscription_arn(&change.live.id);
            request.aws.call(set.attribute_name(name).set_attribute_value(value).send()).await?;
        }
        Ok(())
    }

    /// SNS may refuse to delete an unconfirmed subscription, and drops it by itself after two days.
    async fn delete(&self, request: &Request<'_>, live: &Live) -> Result<Deletion> {
        let tolerated: &[&str] =
            if live.state == State::Available { NOT_FOUND } else { &["NotFound", "InvalidParameter"] };
        if live.arn.is_some() {
            let unsubscribe = request.aws.sns().unsubscribe().subscription_arn(&live.id);
            request.aws.call(unsubscribe.send()).await.or_absent(tolerated)?;
        }
        Ok(Deletion::Done)
    }
}

async fn locate(request: &Request<'_>) -> Result<Option<String>> {
    if let Some(arn) = request.id {
        return Ok(Some(arn.into()));
    }
    let Some(topic) = request.text("topicARN") else { return Ok(None) };
    let list = |token| request.aws.sns().list_subscriptions_by_topic().topic_arn(&topic).set_next_token(token).send();
    let all = request.aws.pages(list, |page| (page.subscriptions, page.next_token)).await.or_absent(NOT_FOUND)?;
    let mut same = all.into_iter().flatten().filter(|found| {
        request.spec["protocol"] == found.protocol.json()
            && same_endpoint(&request.spec["endpoint"], &found.endpoint.json())
    });
    Ok(same.find_map(|found| found.subscription_arn.filter(|arn| arn != "Deleted")))
}

/// SNS masks the password in a URL.
fn same_endpoint(want: &Value, have: &Value) -> bool {
    let (want, have) = (want.as_str().unwrap_or_default(), have.as_str().unwrap_or_default());
    let is_masked = |(user, host): (&str, &str)| {
        let rest = want.strip_prefix(user).and_then(|rest| rest.strip_suffix(host));
        rest.is_some_and(|password| password.starts_with(':') && password.ends_with('@'))
    };
    want == have || have.split_once(":****@").is_some_and(is_masked)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_masked_password_matches_and_another_host_does_not() {
        let masked = json!("https://ann:****@example.org/hook");
        assert!(same_endpoint(&json!("https://ann:hunter2@example.org/hook"), &masked));
        assert!(!same_endpoint(&json!("https://ann:hunter2@example.com/hook"), &masked));
        assert!(!same_endpoint(&json!("https://anna:hunter2@example.org/hook"), &masked));
    }
}
