//! What all rounds share: one cluster with the workloads' platform on it, the proxies, the function and the watch.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures::FutureExt;
use parking_lot::Mutex;
use plumb_local::{Authority, Cluster, Credentials, Folder, Options, User};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::admin::Admin;
use super::engines::{Engines, Mode, Programs};
use super::function::{self, UNREACHABLE, WORKING};
use super::kinds::{GROUP, KINDS, Keeper, Kind, NAMESPACE, OBJECTS, PLATFORM};
use super::lane::Lanes;
use super::relay::Relay;
use super::{cloud, packages, truth};
use crate::aws::{AwsProxy, Moto, Script};
use crate::manifests::{With, object, part_crd, plural, secret, step, version};
use crate::server::Server;
use crate::{Client, FUNCTION_SERVICE, Object, Protocol, Registry, Scratch, TestFunction, binaries, block_on, until};

const EXTENSIONS: &str = "apiextensions.crossplane.io";
const PROVIDER: &str = "xpkg.crossplane.io/crossplane-contrib/provider-kubernetes:v1.2.1";

/// A cluster on which fault schedules run. Dropping it stops everything.
pub struct Lab {
    /// What the next round runs.
    pub programs: Programs,
    /// Where the timelines of failed schedules go.
    pub(super) reports: PathBuf,
    pub(super) relay: Arc<Relay>,
    pub(super) function: TestFunction,
    pub(super) function_credentials: Credentials,
    pub(super) is_hogged: Arc<AtomicBool>,
    pub(super) http: reqwest::Client,
    pub(super) registry: Registry,
    aws: Option<(AwsProxy, Script)>,
    processes: AtomicUsize,
    _proxy: Server,
    _truth: JoinSet<()>,
    cluster: Mutex<Option<Cluster>>,
    pub(super) scratch: Scratch,
}

impl Lab {
    /// Starts the cluster and installs the platform. `reports` is a folder for what there is to say about failures.
    pub fn start(programs: Programs, reports: &Path) -> Self {
        fs::create_dir_all(reports).unwrap_or_else(|error| panic!("cannot create {}: {error}", reports.display()));
        let scratch = Scratch::default();
        let cluster = start_cluster(&scratch);
        let client_of = |user| Client::new(cluster.client(user).unwrap(), cluster.url());
        let (admin, lanes) = (Admin(client_of(User::Admin)), Arc::new(Lanes::default()));
        let relay = Arc::new(Relay::new(client_of(User::Plumbline), admin.clone(), lanes.clone()));

        let (port, shared) = (plumb_local::free_port().unwrap(), relay.clone());
        let handler = Arc::new(move |request| shared.clone().handle(request).boxed());
        let proxy = Server::start(port, &cluster.credentials(User::Plumbline), handler);
        let url = format!("https://127.0.0.1:{port}");
        cluster.write_kubeconfig(User::Plumbline, &url, &scratch.join("engine.kubeconfig")).unwrap();
        let aws = programs.aws.as_ref().map(|_| {
            let (proxy, relay) = (AwsProxy::start(Moto::get()), relay.clone());
            let script = proxy.script("", move |call| cloud::play(call, &relay));
            (proxy, script)
        });

        let credentials =
            Authority::new("functions").unwrap().issue(FUNCTION_SERVICE, None, &scratch.join("tls")).unwrap();
        let is_hogged = Arc::new(AtomicBool::new(false));
        let (known, hogged) = (lanes.clone(), is_hogged.clone());
        let logic = move |call: &mut _| function::run(call, &known, &hogged);
        let kinds = KINDS.iter().filter(|kind| aws.is_some() || kind.keeper != Keeper::Aws);
        let lab = Self {
            _truth: block_on(async { kinds.map(|kind| truth::follow(kind, admin.clone(), lanes.clone())).collect() }),
            function: TestFunction::new(WORKING.into(), Some(credentials.clone()), Protocol::V1, logic),
            function_credentials: credentials,
            http: block_on(async { reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap() }),
            reports: reports.to_owned(),
            registry: Registry::start(),
            processes: AtomicUsize::new(0),
            cluster: Mutex::new(Some(cluster)),
            _proxy: proxy,
            programs,
            relay,
            is_hogged,
            aws,
            scratch,
        };
        lab.install();
        lab
    }

    pub(super) fn engine_kubeconfig(&self) -> PathBuf {
        self.scratch.join("engine.kubeconfig")
    }

    pub(super) fn aws_url(&self) -> &str {
        &self.aws.as_ref().unwrap().0.url
    }

    /// Says that one process has just become the only one.
    pub(super) fn new_process(&self) {
        *self.relay.process.lock() = Some(self.processes.fetch_add(1, Ordering::Relaxed));
    }

    /// Lets go of what the test servers keep for ordinary tests to look at.
    pub(super) fn forget_calls(&self) {
        self.function.forget();
        self.aws.iter().for_each(|(proxy, _)| proxy.clear());
    }

    /// With its data and its port. Returns when the direct watch has had the chance to list again.
    pub(super) fn restart_cluster(&self) {
        let mut cluster = self.cluster.lock();
        block_on(cluster.take().unwrap().stop());
        *cluster = Some(start_cluster(&self.scratch));
        self.kinds().for_each(|kind| self.await_served(kind));
        std::thread::sleep(crate::wait::QUIET);
    }

    /// Returns once the new one is at work. It never collects what an owner leaves whose kind went before that.
    pub(super) fn restart_garbage_collector(&self) {
        let restart = |cluster: &mut Cluster| {
            cluster
                .restart_controller_manager(&binaries(), &cluster_options())
                .unwrap_or_else(|error| panic!("{error}"));
        };
        let mut cluster = self.cluster.lock();
        let cluster = cluster.as_mut().unwrap();
        restart(cluster);
        let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "absent", "uid": "absent"});
        let garbage = object("v1", "ConfigMap", "garbage")
            .with(json!({"metadata": {"namespace": NAMESPACE, "ownerReferences": [owner]}}));
        let client = &self.relay.admin.0;
        client.create(&garbage);
        until("the garbage collector is at work", || {
            // kube-controller-manager exits if the API server is not healthy within 10 s of its start.
            if let Err(error) = cluster.check() {
                eprintln!("{error}");
                restart(cluster);
            }
            client.find(&garbage).is_none()
        });
    }

    fn kinds(&self) -> impl Iterator<Item = &'static Kind> {
        KINDS.iter().filter(|kind| self.aws.is_some() || kind.keeper != Keeper::Aws)
    }

    fn await_served(&self, kind: &Kind) {
        until(&format!("{} are served", kind.plural), || block_on(self.relay.admin.read(&kind.everywhere())).is_ok());
    }

    fn install(&self) {
        let client = &self.relay.admin.0;
        let here = |manifest: Value| manifest.with(json!({"metadata": {"namespace": NAMESPACE}}));
        for namespace in [NAMESPACE, "crossplane-system"] {
            client.create(&object("v1", "Namespace", namespace));
        }
        client.create(&part_crd("parts.example.org", "Widget"));
        let _engines = Engines::start(self, Mode { with_aws: self.aws.is_some(), ..Mode::default() });

        let silent = TestFunction::new(UNREACHABLE.into(), None, Protocol::V1, |_| {});
        let claims = json!({"claimNames": {"kind": "Store", "plural": "stores"}});
        let secrets = json!({"spec": {"writeConnectionSecretsToNamespace": NAMESPACE}});
        let platform = [
            object("pkg.crossplane.io/v1", "Provider", "provider-kubernetes")
                .with(json!({"spec": {"package": PROVIDER}})),
            packages::image_config(&self.registry),
            self.function.manifest(),
            silent.manifest(),
            xrd("v2", "App"),
            xrd("v1", "XStore").with(json!({"spec": claims})),
            composition("App", &self.function),
            composition("App", &silent),
            composition("XStore", &self.function).named("store").with(secrets),
            here(secret(&fs::read_to_string(self.engine_kubeconfig()).unwrap()).named("kubeconfig")),
        ];
        platform.iter().for_each(|manifest| drop(client.create(manifest)));
        self.kinds().for_each(|kind| self.await_served(kind));
        let credentials =
            json!({"source": "Secret", "secretRef": {"namespace": NAMESPACE, "name": "kubeconfig", "key": "value"}});
        let config =
            here(object(OBJECTS, "ProviderConfig", "default")).with(json!({"spec": {"credentials": credentials}}));
        client.until(&client.create(&config), "Ready", |config| config.holds("Ready"));
    }
}

fn start_cluster(scratch: &Scratch) -> Cluster {
    let folder = Folder::open(&scratch.join("cluster")).unwrap();
    block_on(Cluster::start(&binaries(), folder, &cluster_options())).unwrap_or_else(|error| panic!("{error}"))
}

fn cluster_options() -> Options {
    Options {
        etcd_flags: vec!["--unsafe-no-fsync".to_owned()],
        api_server_flags: vec!["--http2-max-streams-per-connection=10000".to_owned()],
        // At its default of 20 requests a second, the garbage collector would set the pace of a large round.
        controller_manager_flags: vec!["--kube-api-qps=500".to_owned(), "--kube-api-burst=500".to_owned()],
        ..Options::default()
    }
}

fn xrd(api_version: &str, kind: &str) -> Value {
    let spec =
        json!({"group": GROUP, "names": {"kind": kind, "plural": plural(kind)}, "versions": [version("v1", true)]});
    let name = format!("{}.{GROUP}", plural(kind));
    object(&format!("{EXTENSIONS}/{api_version}"), "CompositeResourceDefinition", &name).with(json!({"spec": spec}))
}

/// It is named after its function.
fn composition(kind: &str, function: &TestFunction) -> Value {
    object(&format!("{EXTENSIONS}/v1"), "Composition", &function.name).with(json!({"spec": {
        "compositeTypeRef": {"apiVersion": PLATFORM, "kind": kind},
        "mode": "Pipeline",
        "pipeline": [step(function).with(json!({"step": "compose"}))],
    }}))
}
