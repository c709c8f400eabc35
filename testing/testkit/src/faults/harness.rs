//! What all rounds share: one cluster with the workloads' platform on it, the proxies, the function and the watch.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use futures::FutureExt;
use parking_lot::Mutex;
use plumb_local::{Authority, Cluster, Credentials, Folder, Options, User};
use serde_json::json;
use tokio::task::JoinSet;

use super::admin::Admin;
use super::constants::WORKING;
use super::function;
use super::kinds::{KINDS, Kind, NAMESPACE, StatusWriter};
use super::relay::Relay;
use super::scenario::Scenarios;
use super::{aws_faults, direct_watch};
use crate::aws::{AwsProxy, Moto, Script};
use crate::manifests::{With, object};
use crate::server::Server;
use crate::{Client, FUNCTION_SERVICE, Protocol, Registry, Scratch, TestFunction, binaries, block_on, until};

/// What is to be tested.
#[derive(Clone, Debug)]
pub struct Programs {
    /// `plumb`.
    pub plumb: PathBuf,
    /// An older `plumb`, which rounds with an upgrade start on. Without one, they upgrade to the same.
    pub previous: Option<PathBuf>,
    /// `plumb-aws`. Without it, its workloads are left out.
    pub aws: Option<PathBuf>,
}

/// A cluster on which fault schedules run. Dropping it stops everything.
pub struct Harness {
    /// What the next round runs.
    pub programs: Programs,
    /// Where the timelines of failed schedules go.
    pub(super) reports: PathBuf,
    pub(super) relay: Arc<Relay>,
    pub(super) function: TestFunction,
    pub(super) function_credentials: Credentials,
    pub(super) holds_calls: Arc<AtomicBool>,
    pub(super) http: reqwest::Client,
    pub(super) registry: Registry,
    aws: Option<(AwsProxy, Script)>,
    processes: AtomicUsize,
    _proxy: Server,
    _direct_watches: JoinSet<()>,
    cluster: Mutex<Option<Cluster>>,
    pub(super) scratch: Scratch,
}

impl Harness {
    /// Starts the cluster and the servers around it, with nothing installed.
    pub(super) fn new(programs: Programs, reports: &Path) -> Self {
        fs::create_dir_all(reports).unwrap_or_else(|error| panic!("cannot create {}: {error}", reports.display()));
        let scratch = Scratch::default();
        let cluster = start_cluster(&scratch);
        let client_of = |user| Client::new(cluster.client(user).unwrap(), cluster.url());
        let admin = Admin(client_of(User::Admin));
        let scenarios = Arc::new(Scenarios::default());
        let relay = Arc::new(Relay::new(client_of(User::Plumbline), admin.clone(), scenarios.clone()));

        let port = plumb_local::free_port().unwrap();
        let shared = relay.clone();
        let handler = Arc::new(move |request| shared.clone().handle(request).boxed());
        let proxy = Server::start_as_api_server(port, &cluster.credentials(User::Plumbline), handler);
        let url = format!("https://127.0.0.1:{port}");
        cluster.write_kubeconfig(User::Plumbline, &url, &scratch.join("engine.kubeconfig")).unwrap();
        let aws = programs.aws.as_ref().map(|_| {
            let (proxy, relay) = (AwsProxy::start(Moto::get()), relay.clone());
            let script = proxy.script("", move |call| aws_faults::handle(call, &relay));
            (proxy, script)
        });

        let credentials =
            Authority::new("functions").unwrap().issue(FUNCTION_SERVICE, None, &scratch.join("tls")).unwrap();
        let holds_calls = Arc::new(AtomicBool::new(false));
        let (known, holding) = (scenarios.clone(), holds_calls.clone());
        let logic = move |call: &mut _| function::run(call, &known, &holding);
        let kinds = KINDS.iter().filter(|kind| aws.is_some() || kind.status_writer != StatusWriter::Aws);
        Self {
            _direct_watches: block_on(async {
                kinds.map(|kind| direct_watch::follow(kind, admin.clone(), scenarios.clone())).collect()
            }),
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
            holds_calls,
            aws,
            scratch,
        }
    }

    pub(super) fn engine_kubeconfig(&self) -> PathBuf {
        self.scratch.join("engine.kubeconfig")
    }

    pub(super) fn aws_url(&self) -> &str {
        &self.aws.as_ref().unwrap().0.url
    }

    /// Gives the next number to a process that has just become the only replica.
    pub(super) fn new_process(&self) {
        *self.relay.process.lock() = Some(self.processes.fetch_add(1, Ordering::Relaxed));
    }

    /// Lets go of what the test servers keep for ordinary tests to look at.
    pub(super) fn forget_calls(&self) {
        self.function.forget();
        if let Some((proxy, _)) = &self.aws {
            proxy.clear();
        }
    }

    /// Restarts the cluster with its data and its port. Returns when the direct watch has had the chance to list again.
    pub(super) fn restart_cluster(&self) {
        let mut cluster = self.cluster.lock();
        block_on(cluster.take().unwrap().stop());
        *cluster = Some(start_cluster(&self.scratch));
        for kind in self.kinds() {
            self.await_served(kind);
        }
        std::thread::sleep(crate::wait::QUIET);
    }

    /// Returns once the new collector is at work. It never collects what an owner leaves whose kind went before that.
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

    pub(super) fn kinds(&self) -> impl Iterator<Item = &'static Kind> {
        KINDS.iter().filter(|kind| self.aws.is_some() || kind.status_writer != StatusWriter::Aws)
    }

    pub(super) fn await_served(&self, kind: &Kind) {
        until(&format!("{} are served", kind.plural), || block_on(self.relay.admin.read(&kind.everywhere())).is_ok());
    }
}

fn start_cluster(scratch: &Scratch) -> Cluster {
    let folder = Folder::open(&scratch.join("cluster")).unwrap();
    block_on(Cluster::start(&binaries(), folder, &cluster_options())).unwrap_or_else(|error| panic!("{error}"))
}

fn cluster_options() -> Options {
    Options {
        etcd_flags: vec!["--unsafe-no-fsync".to_owned()],
        // At its default of 20 requests a second, the garbage collector would set the pace of a large round.
        controller_manager_flags: vec!["--kube-api-qps=500".to_owned(), "--kube-api-burst=500".to_owned()],
        ..Options::default()
    }
}
