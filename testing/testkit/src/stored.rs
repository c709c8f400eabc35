//! Objects as a released Plumbline stored them, to test that a later one takes them up.
//!
//! [`capture`] runs a release on a small platform and writes down what it stored. [`Upgrade`] puts that into a new
//! cluster while no controller runs, and then starts the program under test.

mod capture;
mod load;
mod platform;

use std::ops::Deref;
use std::path::Path;

use serde_json::{Value, json};

pub use self::capture::{capture, capture_aws};
use self::load::Names;
use crate::aws::{self, AwsProxy, Exchange, Moto};
use crate::manifests::object;
use crate::object::items;
use crate::test_env::TestEnv;
use crate::{Client, Engine, Object, Registry};

/// The namespace of the captured objects. It is also in the name of each that has no namespace.
pub const NAME: &str = "stored";
/// The version of the files' format.
const FORMAT: u64 = 1;
/// In a file, these stand for the addresses of the servers that the capture ran with.
const REGISTRY: &str = "REGISTRY_ADDRESS";
const AWS: &str = "AWS_ADDRESS";

/// A cluster with the captured objects, and the program under test running on it. It dereferences to a [`Client`].
pub struct Upgrade {
    /// The objects as they were when the program started.
    pub before: Vec<Value>,
    /// The way from `plumb-aws` to moto, if that is the program.
    pub aws: Option<AwsProxy>,
    engine: Engine,
    _registry: Option<Registry>,
    env: TestEnv,
}

impl Upgrade {
    /// Starts `plumb` on what [`capture`] wrote.
    pub fn start(plumb: &Path, file: &str) -> Self {
        let (env, file) = (TestEnv::start(), parse(file));
        let registry = platform::registry();
        let engine = env.start_engine(plumb, &[]);
        platform::prepare(&env);
        // The CRDs of Plumbline's own kinds are not in the file. Those of Objects come with their Provider, and stay.
        let provider = env.client.until(&env.client.create(&platform::provider()), "Ready", |it| it.holds("Ready"));
        let mut before = Vec::new();
        engine.restart_after(|| {
            load::remove(&env.client, &provider);
            let names = Names::from([(REGISTRY.to_owned(), registry.host().to_owned())]);
            before = load::objects(&env.client, items(&file["objects"]), names, |_, _| {});
        });
        Self { before, aws: None, engine, _registry: Some(registry), env }
    }

    /// Starts `plumb-aws` on what [`capture_aws`] wrote.
    pub fn start_aws(file: &str) -> Self {
        let (env, file, proxy) = (TestEnv::start(), parse(file), AwsProxy::start(Moto::get()));
        let engine = env.start_aws(&aws::program(), aws::flags(&proxy.url));
        env.client.create(&object("v1", "Namespace", NAME));
        let mut before = Vec::new();
        engine.restart_after(|| {
            let names = Names::from([(AWS.to_owned(), address(&proxy.url).to_owned())]);
            before = load::objects(&env.client, items(&file["objects"]), names, |names, objects| {
                for call in items(&file["awsCalls"]) {
                    let answer = Exchange::from_record(&load::renamed(call, names)).perform();
                    assert!(answer.status < 300, "moto refuses {call}: {}", answer.body);
                }
                load::take_new_ids_from_aws(objects, names);
            });
        });
        Self { before, aws: Some(proxy), engine, _registry: None, env }
    }

    /// The one captured object with this kind and name.
    #[track_caller]
    pub fn stored(&self, kind: &str, name: &str) -> Value {
        let found = self.before.iter().find(|object| object["kind"] == kind && object.name() == name);
        found.unwrap_or_else(|| panic!("the file has no {kind} {name}")).clone()
    }

    /// The objects that a capture would take now.
    pub fn now(&self) -> Vec<Value> {
        capture::all(&self.env.client, if self.aws.is_some() { platform::AWS_KINDS } else { platform::KINDS })
    }
}

impl Deref for Upgrade {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.env.client
    }
}

impl Drop for Upgrade {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.engine.trouble(), None);
        }
    }
}

fn parse(file: &str) -> Value {
    let file: Value = serde_json::from_str(file).unwrap();
    assert_eq!(file["format"], json!(FORMAT), "the file has a format that this loader does not know");
    file
}

fn address(url: &str) -> &str {
    url.trim_start_matches("http://")
}
