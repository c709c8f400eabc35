//! On clusters of their own: the example under `plumb up --aws`, and a takeover from ACK.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use plumb_local::{Cluster, Controllers, Folder, Options, User};

use crate::prelude::*;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/aws");

#[test]
fn the_example_turns_ready_under_plumb_up_against_plain_moto() {
    let plumb = program().with_file_name("plumb");
    assert!(plumb.exists(), "this needs {}: run `make test`, or `cargo build --bin plumb` first", plumb.display());
    let (moto, scratch) = (Moto::get(), Scratch::default());
    let mut command = Command::new(plumb);
    isolate(&mut command).args(["up", "--aws", "--exit-when-ready", EXAMPLE, "--data-dir"]).arg(scratch.join("data"));
    command.arg("--binaries").arg(binaries().kubectl().unwrap().parent().unwrap());
    let output = command.args(flags(&moto.url).iter().map(|flag| format!("--aws-flag={flag}"))).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));

    let url = moto.sqs("GetQueueUrl", json!({"QueueName": "default_thumbnails"})).unwrap()["QueueUrl"].take();
    let queue = moto.sqs("GetQueueAttributes", json!({"QueueUrl": url, "AttributeNames": ["All"]})).unwrap();
    assert_eq!(queue["Attributes"]["VisibilityTimeout"], "120");
    let buckets = moto.s3("GET", "", "").unwrap();
    let bucket = elements(&buckets, "Name").into_iter().find(|name| name.starts_with("app-")).unwrap();
    assert_eq!(elements(&moto.s3("GET", &format!("{bucket}?versioning"), "").unwrap(), "Status"), ["Enabled"]);
    let granted =
        moto.query("iam", "GetRolePolicy", &[("RoleName", "default_thumbnails"), ("PolicyName", "app")]).unwrap();
    assert!(granted.contains(bucket) && granted.contains("ReceiveMessage"), "{granted}");
}

/// No checker watches this cluster, since what ACK writes breaks the contract.
struct Kubectl(PathBuf);

impl Kubectl {
    #[track_caller]
    fn run(&self, arguments: &[&str], input: &Value) -> Value {
        let mut command = Command::new(binaries().kubectl().unwrap());
        command.env_clear().env("KUBECONFIG", &self.0).env("HOME", self.0.parent().unwrap()).args(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        if !input.is_null() {
            child.stdin.take().unwrap().write_all(input.to_string().as_bytes()).unwrap();
        }
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success(), "kubectl {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap_or_default()
    }
}

/// A Queue's status as ACK leaves it: no generations, a time or a reason missing, and one type twice.
fn status_by_ack(url: &Value) -> Value {
    let then = "2026-01-01T00:00:00Z";
    let condition = |kind: &str| json!({"type": kind, "status": "True", "reason": "", "lastTransitionTime": then});
    let place = json!({"arn": format!("arn:aws:sqs:{REGION}:{ACCOUNT}:inherited"), "ownerAccountID": ACCOUNT, "region": REGION});
    json!({"status": {"queueURL": url, "ackResourceMetadata": place, "conditions": [
        condition("ACK.LateInitialized").with(json!({"reason": "Late initialization successful"})),
        condition("ACK.Advisory").with(json!({"reason": "One"})),
        condition("ACK.Advisory").with(json!({"reason": "Another"})),
        {"type": RECOVERABLE, "status": "True", "message": "an old error"},
        condition(SYNCED).with(json!({"message": "Resource synced successfully"})),
        condition("Ready"),
    ]}})
}

#[test]
fn an_object_that_ack_made_is_taken_over_with_no_mutation_but_the_version_tag() {
    let (t, scratch) = (Tenant::shared(), Scratch::default());
    let cluster =
        block_on(Cluster::start(&binaries(), Folder::open(&scratch.join("data")).unwrap(), &Options::default()))
            .unwrap();
    let kubectl = Kubectl(cluster.kubeconfig(User::Admin));
    kubectl.run(
        &["create", "--filename=-"],
        &part_crd("sqs.services.k8s.aws", "Queue").with(json!({"spec": {"versions": [{
            "name": "v1alpha1", "served": true, "storage": true, "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        }]}})),
    );
    kubectl.run(
        &["wait", "--for=condition=Established", "--timeout=90s", "--filename=-"],
        &crd("queues.sqs.services.k8s.aws"),
    );

    let tags = json!({"services.k8s.aws/controller-version": "sqs-v1.6.1", "services.k8s.aws/namespace": "default"});
    let url = t.moto.sqs("CreateQueue", json!({"QueueName": "inherited", "tags": tags})).unwrap()["QueueUrl"].take();
    let manifest = object("sqs.services.k8s.aws/v1alpha1", "Queue", "it").with(json!({
        "metadata": {"finalizers": ["finalizers.sqs.services.k8s.aws/Queue"]},
        "spec": {"queueName": "inherited", "delaySeconds": "0", "visibilityTimeout": "30"},
    }));
    kubectl.run(&["create", "--filename=-"], &manifest);
    let status = status_by_ack(&url).to_string();
    kubectl.run(
        &["patch", "--filename=-", "--subresource=status", "--type=merge", "--field-manager=controller", "-p", &status],
        &manifest,
    );

    let mut command = Command::new(program());
    isolate(&mut command).args(flags(&t.aws.url));
    let _running =
        block_on(Controllers::start_aws(command, &cluster.kubeconfig(User::Plumbline), scratch.join("log"))).unwrap();
    let get = || kubectl.run(&["get", "queue/it", "--output=json"], &Value::Null);
    let taken = eventually("it is synced", || Some(get()).filter(|it| it.holds(SYNCED) && it.holds("Ready")));
    assert_eq!((t.aws.mutations(), taken.generation()), (vec!["TagQueue".into()], 1));
    assert_eq!(taken.condition("Ready")["lastTransitionTime"], "2026-01-01T00:00:00Z");
    assert!(taken.fails(RECOVERABLE) && taken.conditions().iter().all(|it| it["observedGeneration"] == 1), "{taken:#}");

    kubectl.run(&["delete", "--filename=-", "--timeout=90s"], &manifest);
    assert_eq!(t.aws.mutations(), ["TagQueue", "DeleteQueue"]);
}
