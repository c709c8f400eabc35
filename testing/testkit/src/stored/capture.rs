//! Runs a release, and writes down what it has stored.

use std::path::Path;
use std::thread::sleep;

use serde_json::Value;

use super::{AWS, FORMAT, NAME, REGISTRY, address, platform};
use crate::aws::{self, AwsProxy, Exchange, Moto};
use crate::manifests::object;
use crate::test_env::TestEnv;
use crate::wait::QUIET;
use crate::{Client, Object, eventually};

/// What the `plumb` at this path stores for a small platform, as the text of a file.
pub fn capture(plumb: &Path) -> String {
    let (env, registry) = (TestEnv::start(), platform::registry());
    let _engine = env.start_engine(plumb, &[]);
    platform::prepare(&env);
    let objects = create_and_settle(&env.client, &platform::manifests(&registry), platform::KINDS);
    file(&objects, &[]).replace(registry.host(), REGISTRY)
}

/// What the `plumb-aws` at this path stores for a few resources, and the calls by which it made them.
pub fn capture_aws(plumb_aws: &Path) -> String {
    let (env, proxy) = (TestEnv::start(), AwsProxy::start(Moto::get()));
    let _engine = env.start_aws(plumb_aws, aws::flags(&proxy.url));
    env.client.create(&object("v1", "Namespace", NAME));
    let objects = create_and_settle(&env.client, &platform::aws_manifests(), platform::AWS_KINDS);
    let calls: Vec<Value> = proxy.calls().iter().filter(|call| call.mutates()).map(Exchange::record).collect();
    file(&objects, &calls).replace(address(&proxy.url), AWS)
}

fn create_and_settle(client: &Client, manifests: &[Value], kinds: &[(&str, &str)]) -> Vec<Value> {
    for manifest in manifests {
        let created = client.create(manifest);
        if created["kind"] != "ConfigMap" {
            client.until(&created, "Ready", |object| object.holds("Ready"));
        }
    }
    eventually("nothing changes any more", || {
        let before = all(client, kinds);
        sleep(2 * QUIET);
        (all(client, kinds) == before).then_some(before)
    })
}

/// The platform's objects of these kinds.
pub(super) fn all(client: &Client, kinds: &[(&str, &str)]) -> Vec<Value> {
    let is_the_platforms = |object: &Value| match object["metadata"]["namespace"].as_str() {
        Some(namespace) => namespace == NAME && ![platform::KUBECONFIG, "kube-root-ca.crt"].contains(&object.name()),
        None => object.name().contains(NAME) || object["kind"] == "XStore" || object["kind"] == "Lock",
    };
    let listed = kinds.iter().flat_map(|(api_version, kind)| client.list(&object(api_version, kind, "")));
    listed.filter(is_the_platforms).collect()
}

/// JSON with one object in each line.
fn file(objects: &[Value], aws_calls: &[Value]) -> String {
    let lines = |all: &[Value]| all.iter().map(|one| format!("\n{one}")).collect::<Vec<_>>().join(",");
    format!("{{\"format\":{FORMAT},\"objects\":[{}\n],\"awsCalls\":[{}\n]}}\n", lines(objects), lines(aws_calls))
}
