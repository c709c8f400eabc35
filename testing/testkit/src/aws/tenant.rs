//! What one test of `plumb-aws` owns.

use std::ops::Deref;

use serde_json::{Value, json};

use super::{AwsProxy, Moto, SYNCED, flags, program};
use crate::manifests::{With, object};
use crate::{Object, World};

/// A [`World`] whose engine is `plumb-aws`.
pub struct Tenant {
    /// Sees the calls for this test's objects, and no others.
    pub aws: AwsProxy,
    /// The way round the proxy, for what a person does by hand.
    pub moto: &'static Moto,
    world: World,
}

impl Tenant {
    /// A tenant of the `plumb-aws` that all tests share. An annotation of the namespace leads to the test's own proxy.
    pub fn shared() -> Self {
        let moto = Moto::get();
        let world = World::shared_with(|env| env.start_aws(&program(), flags(&moto.url)));
        let tenant = Self { aws: AwsProxy::start(moto), moto, world };
        tenant.annotate(&tenant.namespace(), "services.k8s.aws/endpoint-url", &tenant.aws.url);
        tenant
    }

    /// A tenant with a `plumb-aws` of its own, to pass flags to or to restart.
    pub fn private(further: &[&str]) -> Self {
        let moto = Moto::get();
        let aws = AwsProxy::start(moto);
        let flags = flags(&aws.url).into_iter().chain(further.iter().map(|flag| (*flag).to_owned())).collect();
        Self { world: World::private_with(|env| env.start_aws(&program(), flags)), aws, moto }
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

    /// Starts a reconcile, as any edit of an annotation does.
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
