//! A direct look at what a scenario has in AWS, which no fault touches.

use serde_json::{Value, json};

use super::kinds::Kind;
use crate::aws::{ACCOUNT, Moto, REGION, elements};
use crate::object::text;

/// How many resources have a scenario's name in theirs.
pub(super) fn count(kind: &Kind, scenario: &str) -> usize {
    let moto = Moto::get();
    let (listing, element) = match kind.name {
        "Queue" => return moto.sqs("ListQueues", json!({})).unwrap().to_string().matches(scenario).count(),
        "Topic" => (moto.query("sns", "ListTopics", &[]), "TopicArn"),
        _ => (moto.query("iam", "ListRoles", &[]), "RoleName"),
    };
    elements(&listing.unwrap(), element).iter().filter(|name| name.contains(scenario)).count()
}

/// Whether a scenario's resource has a size, both in its attribute and in its tag.
pub(super) fn has_size(kind: &Kind, scenario: &str, size: i64) -> bool {
    sizes(kind, scenario).is_ok_and(|found| found.iter().all(|found| *found == size.to_string()))
}

fn sizes(kind: &Kind, scenario: &str) -> Result<[String; 2], String> {
    let (moto, arn) = (Moto::get(), topic_arn(scenario));
    let entry = |xml: &str, [item, key, value]: [&str; 3], wanted: &str| {
        let entry = elements(xml, item).into_iter().find(|entry| elements(entry, key) == [wanted]);
        entry.map(|entry| elements(entry, value).concat()).unwrap_or_default()
    };
    let tag = |xml: &str| entry(xml, ["member", "Key", "Value"], "size");
    Ok(match kind.name {
        "Queue" => {
            let read = |operation| moto.sqs(operation, on_queue(scenario));
            let (attributes, tags) = (read("GetQueueAttributes")?, read("ListQueueTags")?);
            [&attributes["Attributes"]["DelaySeconds"], &tags["Tags"]["size"]].map(|it| text(it).to_owned())
        }
        "Topic" => {
            let attributes = moto.query("sns", "GetTopicAttributes", &[("TopicArn", &arn)])?;
            let tags = moto.query("sns", "ListTagsForResource", &[("ResourceArn", &arn)])?;
            [entry(&attributes, ["entry", "key", "value"], "DisplayName"), tag(&tags)]
        }
        _ => {
            let role = moto.query("iam", "GetRole", &[("RoleName", scenario)])?;
            [elements(&role, "Description").concat(), tag(&role)]
        }
    })
}

/// Deletes a scenario's resource by hand. Returns whether there was one.
pub(super) fn delete(kind: &Kind, scenario: &str) -> bool {
    let moto = Moto::get();
    count(kind, scenario) > 0
        && match kind.name {
            "Queue" => moto.sqs("DeleteQueue", on_queue(scenario)).is_ok(),
            "Topic" => moto.query("sns", "DeleteTopic", &[("TopicArn", &topic_arn(scenario))]).is_ok(),
            _ => moto.query("iam", "DeleteRole", &[("RoleName", scenario)]).is_ok(),
        }
}

fn on_queue(scenario: &str) -> Value {
    json!({"QueueUrl": format!("{}/{ACCOUNT}/{scenario}", Moto::get().url), "AttributeNames": ["All"]})
}

fn topic_arn(scenario: &str) -> String {
    format!("arn:aws:sns:{REGION}:{ACCOUNT}:{scenario}")
}
