//! The lanes' side of AWS: faults on the way to moto, and a direct look at what exists there.

use std::thread::sleep;
use std::time::Instant;

use serde_json::{Value, json};

use super::kinds::Kind;
use super::meddling;
use super::relay::{DELAY, Relay};
use super::schedule::{AWS_CALL, AWS_CREATE, Harm, WRITE};
use super::trace::Write;
use crate::aws::{ACCOUNT, Answer, Exchange, Moto, REGION, elements};
use crate::object::text;
use crate::{RUNTIME, block_on};

const CONCEALED_READS: usize = 2;

/// Does to a call what its lane's faults say. `None` hangs up.
pub(super) fn play(call: &Exchange, relay: &Relay) -> Option<Answer> {
    let Some(lane) = relay.lanes.named_in(&call.body) else { return Some(call.perform()) };
    let targets = match call.operation.as_str() {
        _ if !call.mutates() => vec![AWS_CALL],
        create if create.starts_with("Create") => vec![create, WRITE, AWS_CALL, AWS_CREATE],
        other => vec![other, WRITE, AWS_CALL],
    };
    let (flight, arrived, harm) = lane.admit(&targets, *relay.process.lock())?;
    match harm {
        Some(Harm::KillBefore) => return None,
        Some(Harm::Refuse(403) | Harm::ExpireCredentials) => return Some(call.refuse(403, "ExpiredToken")),
        Some(Harm::Refuse(429) | Harm::Throttle) => return Some(call.refuse(400, "Throttling")),
        Some(Harm::Refuse(_)) => return Some(call.refuse(503, "ServiceUnavailable")),
        Some(Harm::Conceal) => lane.update(|state| state.concealed_reads = CONCEALED_READS),
        Some(Harm::Meddle(how)) => block_on(meddling::begin(how, &lane, &relay.admin)),
        _ => {}
    }
    if !call.mutates()
        && lane.update(|state| state.concealed_reads.checked_sub(1).map(|left| state.concealed_reads = left)).is_some()
    {
        return Some(not_found(call, lane.schedule.workload.kind()));
    }
    let is_heard = !matches!(harm, Some(Harm::KillAfter | Harm::LoseReply | Harm::CommitLate));
    let (call, admin) = (call.clone(), relay.admin.clone());
    let delivery = RUNTIME.spawn_blocking(move || {
        if matches!(harm, Some(Harm::Delay | Harm::CommitLate)) {
            sleep(DELAY);
        }
        let (answer, lane) = (call.perform(), &flight.0);
        if call.mutates() {
            let (target, name, answered) = (call.operation, lane.name.clone(), is_heard.then(Instant::now));
            let write =
                Write { target, name, body: call.body.into(), code: answer.status, revision: 0, arrived, answered };
            lane.update(|state| state.trace.writes.push(write));
        }
        if let Some(Harm::Meddle(how)) = harm {
            block_on(meddling::end(how, lane, &admin));
        }
        answer
    });
    (harm != Some(Harm::CommitLate)).then(|| block_on(delivery).unwrap()).filter(|_| is_heard)
}

fn not_found(call: &Exchange, kind: &Kind) -> Answer {
    match kind.name {
        "Queue" => call.refuse(400, "QueueDoesNotExist"),
        "Topic" => call.refuse(404, "NotFound"),
        _ => call.refuse(404, "NoSuchEntity"),
    }
}

/// How many resources have a lane's name in theirs.
pub(super) fn count(kind: &Kind, lane: &str) -> usize {
    let moto = Moto::get();
    let (listing, element) = match kind.name {
        "Queue" => return moto.sqs("ListQueues", json!({})).unwrap().to_string().matches(lane).count(),
        "Topic" => (moto.query("sns", "ListTopics", &[]), "TopicArn"),
        _ => (moto.query("iam", "ListRoles", &[]), "RoleName"),
    };
    elements(&listing.unwrap(), element).iter().filter(|name| name.contains(lane)).count()
}

/// Whether a lane's resource has a size, both in its attribute and in its tag.
pub(super) fn has_size(kind: &Kind, lane: &str, size: i64) -> bool {
    sizes(kind, lane).is_ok_and(|found| found.iter().all(|found| *found == size.to_string()))
}

fn sizes(kind: &Kind, lane: &str) -> Result<[String; 2], String> {
    let (moto, arn) = (Moto::get(), topic_arn(lane));
    let entry = |xml: &str, [item, key, value]: [&str; 3], wanted: &str| {
        let entry = elements(xml, item).into_iter().find(|entry| elements(entry, key) == [wanted]);
        entry.map(|entry| elements(entry, value).concat()).unwrap_or_default()
    };
    let tag = |xml: &str| entry(xml, ["member", "Key", "Value"], "size");
    Ok(match kind.name {
        "Queue" => {
            let read = |operation| moto.sqs(operation, on_queue(lane));
            let (attributes, tags) = (read("GetQueueAttributes")?, read("ListQueueTags")?);
            [&attributes["Attributes"]["DelaySeconds"], &tags["Tags"]["size"]].map(|it| text(it).to_owned())
        }
        "Topic" => {
            let attributes = moto.query("sns", "GetTopicAttributes", &[("TopicArn", &arn)])?;
            let tags = moto.query("sns", "ListTagsForResource", &[("ResourceArn", &arn)])?;
            [entry(&attributes, ["entry", "key", "value"], "DisplayName"), tag(&tags)]
        }
        _ => {
            let role = moto.query("iam", "GetRole", &[("RoleName", lane)])?;
            [elements(&role, "Description").concat(), tag(&role)]
        }
    })
}

/// Deletes a lane's resource by hand. Returns whether there was one.
pub(super) fn delete(kind: &Kind, lane: &str) -> bool {
    let moto = Moto::get();
    count(kind, lane) > 0
        && match kind.name {
            "Queue" => moto.sqs("DeleteQueue", on_queue(lane)).is_ok(),
            "Topic" => moto.query("sns", "DeleteTopic", &[("TopicArn", &topic_arn(lane))]).is_ok(),
            _ => moto.query("iam", "DeleteRole", &[("RoleName", lane)]).is_ok(),
        }
}

fn on_queue(lane: &str) -> Value {
    json!({"QueueUrl": format!("{}/{ACCOUNT}/{lane}", Moto::get().url), "AttributeNames": ["All"]})
}

fn topic_arn(lane: &str) -> String {
    format!("arn:aws:sns:{REGION}:{ACCOUNT}:{lane}")
}
