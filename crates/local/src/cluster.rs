//! Starts and stops the three programs of a control plane.

use std::ffi::OsString;
use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::binaries::{API_SERVER, CONTROLLER_MANAGER, ETCD};
use crate::error::{Error, IoContext, Result};
use crate::folder::write_private;
use crate::pki::Pki;
use crate::{Binaries, Credentials, Folder, Process, User, port};

/// The controllers that have work to do without nodes. Those of workloads would only make pods that never run.
const CONTROLLERS: &str = "garbage-collector-controller,namespace-controller,serviceaccount-controller,\
    serviceaccount-token-controller,root-ca-certificate-publisher-controller,resourcequota-controller,\
    clusterrole-aggregation-controller,persistentvolumeclaim-protection-controller,\
    persistentvolume-protection-controller,validatingadmissionpolicy-status-controller";
const GRACE_PERIOD: Duration = Duration::from_secs(10);
const SERVICE_RANGE: &str = "10.96.0.0/16";

/// Whether an address is one that a Service may have, and that no network therefore leads to.
pub fn is_service_address(address: Ipv4Addr) -> bool {
    matches!(address.octets(), [10, 96, ..])
}

/// What can be chosen about a cluster.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The API server's port. Without it, the port of the last start if that is free, or else any.
    pub port: Option<u16>,
    /// Further flags for etcd.
    pub etcd_flags: Vec<String>,
    /// Further flags for kube-apiserver.
    pub api_server_flags: Vec<String>,
    /// Further flags for kube-controller-manager.
    pub controller_manager_flags: Vec<String>,
}

/// A running control plane. Dropping it kills its programs; [`Cluster::stop`] lets them finish.
#[derive(Debug)]
pub struct Cluster {
    /// In the order of stopping. Declared before `layout`, so that they end before the folder is unlocked.
    processes: [Process; 3],
    layout: Layout,
}

impl Cluster {
    /// Starts the cluster whose data is in `folder`, and waits until its API server is ready.
    pub async fn start(binaries: &Binaries, folder: Folder, options: &Options) -> Result<Self> {
        let port = choose_port(&folder, options.port).await?;
        folder.save_port(port)?;
        let layout = Layout { pki: Pki::ensure(folder.path())?, folder, port };
        for user in User::ALL {
            layout.write_kubeconfig(user, &layout.url(), &layout.kubeconfig(user))?;
        }
        let spawn = |name, flags, extra_flags| layout.spawn(binaries, name, flags, extra_flags);

        let etcd_url = loopback_url(port::free()?);
        let peer_url = loopback_url(port::free()?);
        let mut etcd = spawn(ETCD, layout.etcd_flags(&etcd_url, &peer_url), &options.etcd_flags)?;
        etcd.await_ready(&client(&layout.pki.etcd())?, &format!("{etcd_url}/health"), &mut []).await?;
        let mut flags = layout.api_server_flags(&etcd_url);
        flags.extend(binaries.api_server_flags().iter().map(OsString::from));
        let mut api_server = spawn(API_SERVER, flags, &options.api_server_flags)?;
        let admin = client(&layout.pki.user(User::Admin))?;
        api_server.await_ready(&admin, &format!("{}/readyz", layout.url()), &mut [&mut etcd]).await?;
        let controller_manager =
            spawn(CONTROLLER_MANAGER, layout.controller_manager_flags(), &options.controller_manager_flags)?;
        Ok(Self { processes: [controller_manager, api_server, etcd], layout })
    }

    /// Replaces kube-controller-manager, whose garbage collector then forgets the API versions that it has seen.
    pub fn restart_controller_manager(&mut self, binaries: &Binaries, options: &Options) -> Result<()> {
        let Self { processes: [controller_manager, ..], layout } = self;
        controller_manager.kill();
        let flags = layout.controller_manager_flags();
        *controller_manager = layout.spawn(binaries, CONTROLLER_MANAGER, flags, &options.controller_manager_flags)?;
        Ok(())
    }

    /// The API server's URL.
    pub fn url(&self) -> String {
        self.layout.url()
    }

    /// The API server's port.
    pub fn port(&self) -> u16 {
        self.layout.port
    }

    /// The data folder.
    pub fn folder(&self) -> &Folder {
        &self.layout.folder
    }

    /// A user's kubeconfig file, which needs no other file.
    pub fn kubeconfig(&self, user: User) -> PathBuf {
        self.layout.kubeconfig(user)
    }

    /// Writes a kubeconfig that reaches the cluster through another URL, such as a proxy's.
    pub fn write_kubeconfig(&self, user: User, url: &str, path: &Path) -> Result<()> {
        self.layout.write_kubeconfig(user, url, path)
    }

    /// A user's certificate and key.
    pub fn credentials(&self, user: User) -> Credentials {
        self.layout.pki.user(user)
    }

    /// An HTTP client that trusts the API server and is known to it as `user`.
    pub fn client(&self, user: User) -> Result<reqwest::Client> {
        client(&self.credentials(user))
    }

    /// Fails, with the end of its log, if a program has ended.
    pub fn check(&mut self) -> Result<()> {
        // From etcd upwards, since the first to fail takes the others with it.
        self.processes.iter_mut().rev().try_for_each(Process::check)
    }

    /// Stops each program before the one that it depends on.
    pub async fn stop(mut self) {
        for process in &mut self.processes {
            process.stop(GRACE_PERIOD).await;
        }
    }
}

/// Where a cluster's things are, and the flags that say so to its programs.
#[derive(Debug)]
struct Layout {
    folder: Folder,
    pki: Pki,
    port: u16,
}

impl Layout {
    fn spawn(
        &self,
        binaries: &Binaries,
        name: &'static str,
        flags: Vec<OsString>,
        extra_flags: &[String],
    ) -> Result<Process> {
        let mut command = Command::new(binaries.path(name));
        // etcd refuses to start if a variable shadows a flag, and no proxy setting belongs on loopback.
        command.env_clear().current_dir(self.folder.path()).args(flags).args(extra_flags);
        Process::spawn(name, &mut command, self.folder.log(name))
    }

    fn url(&self) -> String {
        loopback_url(self.port)
    }

    fn kubeconfig(&self, user: User) -> PathBuf {
        match user {
            User::Admin => self.folder.path().join("kubeconfig"),
            _ => self.pki.user(user).folder().join("kubeconfig"),
        }
    }

    fn write_kubeconfig(&self, user: User, url: &str, path: &Path) -> Result<()> {
        let credentials = self.pki.user(user);
        let embed = |file: PathBuf| read(&file).map(|pem| BASE64_STANDARD.encode(pem));
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "plumbline",
            "contexts": [{"name": "plumbline", "context": {"cluster": "plumbline", "user": "plumbline"}}],
            "clusters": [{"name": "plumbline", "cluster": {
                "server": url,
                "certificate-authority-data": embed(credentials.authority())?,
            }}],
            "users": [{"name": "plumbline", "user": {
                "client-certificate-data": embed(credentials.certificate())?,
                "client-key-data": embed(credentials.key())?,
            }}],
        });
        write_private(path, &format!("{config:#}\n"))
    }

    /// Any local user can connect to loopback, so both of etcd's ports demand a certificate.
    fn etcd_flags(&self, client_url: &str, peer_url: &str) -> Vec<OsString> {
        let tls = self.pki.etcd();
        let mut flags = vec![
            flag("data-dir", self.folder.path().join("etcd")),
            flag("listen-client-urls", client_url),
            flag("advertise-client-urls", client_url),
            flag("listen-peer-urls", peer_url),
            flag("initial-advertise-peer-urls", peer_url),
            flag("initial-cluster", format!("default={peer_url}")),
            flag("enable-grpc-gateway", "false"),
            flag("logger", "zap"),
        ];
        for side in ["", "peer-"] {
            flags.extend([
                flag(&format!("{side}client-cert-auth"), "true"),
                flag(&format!("{side}trusted-ca-file"), tls.authority()),
                flag(&format!("{side}cert-file"), tls.certificate()),
                flag(&format!("{side}key-file"), tls.key()),
            ]);
        }
        flags
    }

    fn api_server_flags(&self, etcd_url: &str) -> Vec<OsString> {
        let etcd = self.pki.etcd();
        let serving = self.pki.api_server();
        vec![
            flag("etcd-servers", etcd_url),
            flag("etcd-cafile", etcd.authority()),
            flag("etcd-certfile", etcd.certificate()),
            flag("etcd-keyfile", etcd.key()),
            flag("bind-address", "127.0.0.1"),
            flag("advertise-address", "127.0.0.1"),
            flag("secure-port", self.port.to_string()),
            // An Endpoints object may not hold a loopback address.
            flag("endpoint-reconciler-type", "none"),
            flag("tls-cert-file", serving.certificate()),
            flag("tls-private-key-file", serving.key()),
            flag("client-ca-file", serving.authority()),
            flag("anonymous-auth", "false"),
            flag("authorization-mode", "RBAC"),
            flag("service-account-issuer", "https://kubernetes.default.svc.cluster.local"),
            flag("service-account-key-file", self.pki.token_public_key()),
            flag("service-account-signing-key-file", self.pki.token_signing_key()),
            flag("service-cluster-ip-range", SERVICE_RANGE),
            // Without it, somebody's `kubectl get --watch` holds up a shutdown for a minute.
            flag("shutdown-watch-termination-grace-period", "2s"),
        ]
    }

    fn controller_manager_flags(&self) -> Vec<OsString> {
        vec![
            flag("kubeconfig", self.kubeconfig(User::ControllerManager)),
            flag("controllers", CONTROLLERS),
            flag("secure-port", "0"),
            flag("leader-elect", "false"),
            flag("root-ca-file", self.pki.api_server().authority()),
            flag("service-account-private-key-file", self.pki.token_signing_key()),
        ]
    }
}

async fn choose_port(folder: &Folder, wanted: Option<u16>) -> Result<u16> {
    if let Some(port) = wanted.or_else(|| folder.saved_port()) {
        // After a SIGKILL, the last API server may take a moment longer to go than the folder's lock.
        for _ in 0..20 {
            if port::is_free(port) {
                return Ok(port);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
    match wanted {
        Some(port) => Err(Error::PortInUse(port)),
        None => port::free(),
    }
}

fn client(credentials: &Credentials) -> Result<reqwest::Client> {
    let authority = reqwest::Certificate::from_pem(&read(&credentials.authority())?)?;
    let identity = [read(&credentials.certificate())?, read(&credentials.key())?].concat();
    // Over HTTP/2 it would keep to one connection, on which the API server allows 100 requests and watches at once.
    let builder = reqwest::Client::builder().http1_only().no_proxy().tls_certs_only([authority]);
    Ok(builder.identity(reqwest::Identity::from_pem(&identity)?).build()?)
}

fn flag(name: &str, value: impl Into<OsString>) -> OsString {
    let mut flag = OsString::from(format!("--{name}="));
    flag.push(value.into());
    flag
}

fn loopback_url(port: u16) -> String {
    format!("https://127.0.0.1:{port}")
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).during("read", path)
}
