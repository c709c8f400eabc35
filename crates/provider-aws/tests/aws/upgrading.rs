//! Today's `plumb-aws` on objects and resources as a release made them. The manual's page on faults says how the file
//! is made.

use plumb_testkit::stored::{NAME, Upgrade};

use crate::prelude::*;

#[test]
fn resources_that_the_first_release_made_are_taken_up_with_nothing_recreated() {
    let cluster = Upgrade::start_aws(include_str!("upgrading/e909e0e.json"));
    let (moto, aws) = (Moto::get(), cluster.aws.as_ref().unwrap());
    let on_queue = |operation, input: Value| {
        moto.sqs(operation, input.with(json!({"QueueUrl": format!("{}/{ACCOUNT}/{NAME}", moto.url)})))
    };
    on_queue("SendMessage", json!({"MessageBody": "an order"})).unwrap();

    // The stored statuses say Ready already, so only an edit shows that the new program has been at work.
    let tags = json!([{"key": "edited", "value": "true"}]);
    for object in &cluster.before {
        let edit = match object["kind"].as_str().unwrap() {
            "Queue" => json!({"tags": {"edited": "true"}}),
            "Bucket" => json!({"tagging": {"tagSet": tags}}),
            _ => json!({"tags": tags}),
        };
        cluster.patch(object, json!({"spec": edit}));
        let now = cluster.until(object, "Ready and synced", |now| now.holds("Ready") && now.holds(SYNCED));
        assert_eq!((now.uid(), arn(&now)), (object.uid(), arn(object)));
    }
    let mut changes = aws.mutations();
    changes.sort();
    changes.dedup();
    assert_eq!(changes, ["PutBucketTagging", "TagQueue", "TagResource", "TagRole"], "nothing but tags is changed");
    assert_eq!(on_queue("ListQueueTags", json!({})).unwrap()["Tags"]["edited"], "true");
    assert_eq!(on_queue("ReceiveMessage", json!({})).unwrap()["Messages"][0]["Body"], "an order");

    // They are still its own to delete.
    for object in &cluster.before {
        cluster.delete(object);
        cluster.gone(object);
    }
    assert!(on_queue("ListQueueTags", json!({})).is_err() && moto.s3("GET", NAME, "").is_err());
}
