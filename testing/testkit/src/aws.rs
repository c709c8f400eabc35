//! Tests of `plumb-aws`: moto in place of AWS, behind a scripted proxy for each test.

mod moto;
mod proxy;

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

pub use self::moto::{Moto, elements};
pub use self::proxy::{Answer, AwsProxy, Exchange, Script};
use crate::manifests::{With, object};
use crate::{Object, World};

/// moto's account.
pub const ACCOUNT: &str = "123456789012";
/// The region of every test that names no other.
pub const REGION: &str = "eu-west-1";
/// What `Synced` is called on ACK's kinds.
pub const SYNCED: &str = "ACK.ResourceSynced";

/// The `plumb-aws` that Cargo has built for this test or benchmark.
pub fn program() -> PathBuf {
    std::env::var_os("CARGO_BIN_EXE_plumb-aws").expect("this runs under `cargo test` or `cargo bench`").into()
}

/// Hides the machine's own AWS settings from a program.
pub fn isolate(command: &mut Command) -> &mut Command {
    command.env_clear().envs([
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ])
}

/// The flags that send all of `plumb-aws`'s calls to one loopback URL.
pub fn flags(url: &str) -> Vec<String> {
    let switches = ["--allow-unsafe-aws-endpoint-urls", "--aws-endpoint-use-path-style"].map(String::from);
    [format!("--aws-region={REGION}"), format!("--aws-endpoint-url={url}")].into_iter().chain(switches).collect()
}

/// A [`World`] whose engine is `plumb-aws`.
pub struct Tenant {
    /// Sees the calls for this test's objects, and no others.
    pub aws: AwsProxy,
    /// The way round the proxy, for what a person does by hand.
    pub moto: &'static Moto,
    world: World,
}

impl Tenant {
    /// On the `plumb-aws` that all tests share. An annotation of the namespace leads to the test's own proxy.
    pub fn shared() -> Self {
        let moto = Moto::get();
        let world = World::shared_with(|rig| rig.start_aws(&program(), flags(&moto.url)));
        let tenant = Self { aws: AwsProxy::start(moto), moto, world };
        tenant.annotate(&tenant.namespace(), "services.k8s.aws/endpoint-url", &tenant.aws.url);
        tenant
    }

    /// With a `plumb-aws` of its own, to pass flags to or to restart.
    pub fn private(further: &[&str]) -> Self {
        let moto = Moto::get();
        let aws = AwsProxy::start(moto);
        let flags = flags(&aws.url).into_iter().chain(further.iter().map(|flag| (*flag).to_owned())).collect();
        Self { world: World::private_with(|rig| rig.start_aws(&program(), flags)), aws, moto }
    }

    /// A handle to the test's Namespace.
    pub fn namespace(&self) -> Value {
        object("v1", "Namespace", &self.id)
    }

    /// The manifest of an object named `it`, of a kind such as `sqs/Queue`.
    pub fn manifest(&self, kind: &str, spec: Value) -> Value {
        let (group, kind) =
            kind.split_once('/').map_or((String::new(), kind), |(service, kind)| (format!("{service}."), kind));
        self.here(object(&format!("{group}services.k8s.aws/v1alpha1"), kind, "it")).with(json!({"spec": spec}))
    }

    /// Waits until an object is Ready and synced for its current generation.
    #[track_caller]
    pub fn synced(&self, object: &Value) -> Value {
        self.until(object, "Ready and synced", |object| object.holds("Ready") && object.holds(SYNCED))
    }

    /// Waits until a condition has a status for the current generation, with `words` in its message.
    #[track_caller]
    pub fn says(&self, object: &Value, kind: &str, status: &str, words: &str) -> Value {
        let what = format!("{kind}={status} with {words:?}");
        self.until(object, &what, |object| object.states(kind, status) && object.message(kind).contains(words))
    }

    /// Starts a pass, as any edit of an annotation does.
    #[track_caller]
    pub fn nudge(&self, object: &Value) {
        let version = self.get(object)["metadata"]["resourceVersion"].take();
        self.patch(object, json!({"metadata": {"annotations": {"example.org/nudged": version}}}));
    }

    /// Deletes an object, and waits for its end.
    #[track_caller]
    pub fn remove(&self, object: &Value) {
        self.delete(object);
        self.gone(object);
    }
}

impl Deref for Tenant {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}
