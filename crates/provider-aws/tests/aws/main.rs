//! Tests of the real `plumb-aws` against a real API server and moto, in one binary so that they can share both.
//!
//! Whatever a test asserts, the contract's checker also judges every status that is written during it.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a panic is how a test fails")]

mod access;
mod bad_input;
mod bucket;
mod conditions;
#[cfg(feature = "ec2")]
mod ec2;
mod iam;
mod life;
mod messaging;
mod omissions;
mod operating;
mod ownership;
mod references;
mod safety;
mod table;
mod up;
mod upgrading;

/// What nearly every test uses.
mod prelude {
    pub(crate) use plumb_testkit::aws::*;
    pub(crate) use plumb_testkit::manifests::*;
    pub(crate) use plumb_testkit::*;
    pub(crate) use serde_json::{Value, json};

    pub(crate) const TERMINAL: &str = "ACK.Terminal";
    pub(crate) const RECOVERABLE: &str = "ACK.Recoverable";
    pub(crate) const NOTHING: [&str; 0] = [];

    /// Adds annotations whose keys start with `services.k8s.aws/`.
    pub(crate) fn directed(manifest: Value, annotations: &[(&str, &str)]) -> Value {
        let all: Value = annotations.iter().map(|(key, value)| (format!("services.k8s.aws/{key}"), *value)).collect();
        manifest.with(json!({"metadata": {"annotations": all}}))
    }

    /// The manifest of a Queue that is named after the test.
    pub(crate) fn queue(t: &Tenant) -> Value {
        t.manifest("sqs/Queue", json!({"queueName": t.id}))
    }

    /// A call by hand about that queue.
    pub(crate) fn on_queue(t: &Tenant, operation: &str, input: Value) -> Result<Value, String> {
        t.moto.sqs(operation, input.with(json!({"QueueUrl": format!("{}/{ACCOUNT}/{}", t.moto.url, t.id)})))
    }

    /// One of its attributes, or null if it does not exist.
    pub(crate) fn queue_attribute(t: &Tenant, name: &str) -> Value {
        on_queue(t, "GetQueueAttributes", json!({"AttributeNames": ["All"]})).unwrap_or_default()["Attributes"][name]
            .clone()
    }

    pub(crate) fn queue_tags(t: &Tenant) -> Value {
        on_queue(t, "ListQueueTags", json!({})).unwrap()["Tags"].take()
    }

    /// The manifest of a Bucket that is named after the test.
    pub(crate) fn bucket(t: &Tenant) -> Value {
        t.manifest("s3/Bucket", json!({"name": t.id}))
    }

    pub(crate) fn make_bucket(moto: &Moto, name: &str) {
        let place = format!("<LocationConstraint>{REGION}</LocationConstraint>");
        moto.s3("PUT", name, &format!("<CreateBucketConfiguration>{place}</CreateBucketConfiguration>")).unwrap();
    }

    /// The manifest of a Topic that is named after the test.
    pub(crate) fn topic(t: &Tenant) -> Value {
        t.manifest("sns/Topic", json!({"name": t.id}))
    }

    /// The manifest of a Role that is named after the test.
    pub(crate) fn role(t: &Tenant) -> Value {
        t.manifest("iam/Role", json!({"name": t.id, "assumeRolePolicyDocument": trusting("ec2.amazonaws.com")}))
    }

    /// The manifest of a Policy that is named after the test.
    pub(crate) fn policy(t: &Tenant, action: &str) -> Value {
        t.manifest("iam/Policy", json!({"name": t.id, "policyDocument": allowing(action)}))
    }

    /// The manifest of a Table that is named after the test.
    pub(crate) fn table(t: &Tenant) -> Value {
        let spec = json!({
            "tableName": t.id,
            "billingMode": "PAY_PER_REQUEST",
            "attributeDefinitions": [{"attributeName": "id", "attributeType": "S"}],
            "keySchema": [{"attributeName": "id", "keyType": "HASH"}],
        });
        t.manifest("dynamodb/Table", spec)
    }

    pub(crate) fn allowing(action: &str) -> String {
        json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": action, "Resource": "*"}]})
            .to_string()
    }

    pub(crate) fn trusting(service: &str) -> String {
        let statement = json!({"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": service}});
        json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
    }

    pub(crate) fn arn(object: &Value) -> &str {
        object["status"]["ackResourceMetadata"]["arn"].as_str().unwrap()
    }

    /// Asserts that another reconcile reads AWS, and changes nothing there or in the cluster.
    #[track_caller]
    pub(crate) fn assert_settled(t: &Tenant, object: &Value) {
        t.synced(object);
        let writes = || t.writes().into_iter().filter(|write| write.resource != "events").count();
        t.settle();
        let before = writes();
        t.aws.clear();
        t.nudge(object);
        until("AWS is read again", || !t.aws.calls().is_empty());
        eventually("the reads end", || {
            let calls = t.aws.calls().len();
            t.settle();
            (t.aws.calls().len() == calls).then_some(())
        });
        assert_eq!((t.aws.mutations(), writes()), (Vec::new(), before), "{:#}", t.get(object)["status"]);
    }
}
