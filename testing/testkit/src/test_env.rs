//! A cluster with all that surrounds the engine in a test.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use plumb_local::{Authority, Binaries, Cluster, Credentials, Folder, Options, User};

use crate::chart::Installation;
use crate::checker::Checker;
use crate::engine::Launch;
use crate::manifests::{object, part_crd};
use crate::{Client, Engine, Proxy, Scratch, audit, block_on};

/// The pinned Kubernetes binaries, downloaded on first use, or those in the folder that `PLUMB_K8S_BIN` names.
pub fn binaries() -> Binaries {
    let own = std::env::var_os(Binaries::VARIABLE).map(PathBuf::from);
    block_on(Binaries::obtain(own.as_deref())).unwrap_or_else(|error| panic!("{error}"))
}

/// A name in the cluster that the certificate of every test function is good for.
pub const FUNCTION_SERVICE: &str = "function.crossplane-system";

pub(crate) struct TestEnv {
    pub(crate) client: Client,
    pub(crate) checker: Checker,
    pub(crate) proxy: Proxy,
    /// For both ends of a function call.
    pub(crate) function_credentials: Credentials,
    pub(crate) cluster: Cluster,
    installation: OnceLock<Installation>,
    scratch: Scratch,
}

impl TestEnv {
    pub(crate) fn start() -> Self {
        let scratch = Scratch::default();
        let cluster = start_cluster(&scratch);
        let client_of = |user| Client::new(cluster.client(user).unwrap(), cluster.url());
        let client = client_of(User::Admin);
        client.create(&part_crd("parts.example.org", "Widget"));
        client.create(&object("v1", "Namespace", "crossplane-system"));

        let checker = Checker::start(client.clone());
        let proxy = Proxy::start(client_of(User::Plumbline), &cluster.credentials(User::Plumbline), checker.clone());
        cluster.write_kubeconfig(User::Plumbline, &proxy.url, &scratch.join("engine.kubeconfig")).unwrap();
        let authority = Authority::new("functions").unwrap();
        let function_credentials = authority.issue(FUNCTION_SERVICE, None, &scratch.join("function-tls")).unwrap();
        Self { client, checker, proxy, function_credentials, cluster, installation: OnceLock::new(), scratch }
    }

    pub(crate) fn start_aws(&self, program: &Path, flags: Vec<String>) -> Engine {
        let (workload, log) = (&self.installation().aws, self.cluster.folder().log("plumb-aws"));
        let (kubeconfig, flags) = (workload.kubeconfig.clone(), [workload.arguments.clone(), flags].concat());
        Engine::start(Launch { is_aws: true, plumb: program.to_owned(), kubeconfig, log, flags })
    }

    pub(crate) fn start_engine(&self, plumb: &Path, flags: &[&str]) -> Engine {
        let installation = self.installation();
        installation.ensure_rbac_manager(plumb, self.cluster.folder().log("plumb-rbac"));
        let charts = installation.core.arguments.iter().map(String::as_str).filter(|argument| *argument != "run");
        let certificates = format!("--tls-client-certs-dir={}", self.function_credentials.folder().display());
        let cache = format!("--xpkg-cache-dir={}", self.package_cache().display());
        Engine::start(Launch {
            is_aws: false,
            plumb: plumb.to_owned(),
            kubeconfig: installation.core.kubeconfig.clone(),
            log: self.cluster.folder().log("plumb"),
            flags: charts.chain([&*certificates, &*cache]).chain(flags.iter().copied()).map(str::to_owned).collect(),
        })
    }

    pub(crate) fn package_cache(&self) -> PathBuf {
        self.scratch.join("packages")
    }

    /// The chart is installed only where an engine is to run.
    fn installation(&self) -> &Installation {
        let direct = self.cluster.kubeconfig(User::Admin);
        self.installation.get_or_init(|| Installation::install(&self.client, &direct, &self.engine_kubeconfig()))
    }

    pub(crate) fn engine_kubeconfig(&self) -> PathBuf {
        self.scratch.join("engine.kubeconfig")
    }

    pub(crate) fn audit_log(&self) -> PathBuf {
        self.scratch.join("audit.log")
    }
}

fn start_cluster(scratch: &Scratch) -> Cluster {
    let policy = scratch.write("audit-policy.json", audit::policy().to_string());
    let options = Options {
        etcd_flags: vec!["--unsafe-no-fsync".to_owned()],
        api_server_flags: vec![
            format!("--audit-policy-file={}", policy.display()),
            format!("--audit-log-path={}", scratch.join("audit.log").display()),
        ],
        ..Options::default()
    };
    let folder = Folder::open(&scratch.join("cluster")).unwrap();
    block_on(Cluster::start(&binaries(), folder, &options)).unwrap_or_else(|error| panic!("{error}"))
}
