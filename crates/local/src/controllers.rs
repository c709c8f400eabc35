//! `plumb run`, `plumb rbac` and `plumb-aws` as child processes.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::error::Result;
use crate::{Process, port};

/// Plumbline's controllers, running against a local cluster and listening on loopback only.
#[derive(Debug)]
pub struct Controllers {
    /// The process.
    pub process: Process,
    /// Where `/metrics` is served, as `http://host:port`.
    pub metrics_url: String,
    /// Where `/healthz` and `/readyz` are served, as `http://host:port`.
    pub probes_url: String,
}

impl Controllers {
    /// Runs `plumb run` with further `flags`, and waits until it is ready.
    pub async fn start(plumb: &Path, kubeconfig: &Path, log: PathBuf, flags: &[String]) -> Result<Self> {
        let ports = Ports::free()?;
        let mut command = Command::new(plumb);
        command.args(["run", "--bind-address=127.0.0.1", "--webhook-port=0"]);
        command.args(ports.flags());
        // The cluster is not the one that this machine may be a pod of.
        command.args(flags).env_remove("KUBERNETES_SERVICE_HOST");
        Self::launch("plumb run", command, kubeconfig, log, ports).await
    }

    /// Runs `plumb rbac` with further `flags`, and waits until it is ready.
    pub async fn start_rbac(plumb: &Path, kubeconfig: &Path, log: PathBuf, flags: &[String]) -> Result<Self> {
        let ports = Ports::free()?;
        let mut command = Command::new(plumb);
        command.args(["rbac", "--bind-address=127.0.0.1"]);
        command.args(ports.flags());
        command.args(flags).env_remove("KUBERNETES_SERVICE_HOST");
        Self::launch("plumb rbac", command, kubeconfig, log, ports).await
    }

    /// Runs `plumb-aws` as `command` has it, with its flags and credentials, and waits until it is ready.
    pub async fn start_aws(mut command: Command, kubeconfig: &Path, log: PathBuf) -> Result<Self> {
        let ports = Ports::free()?;
        command.args([
            format!("--metrics-addr=127.0.0.1:{}", ports.metrics),
            format!("--healthz-addr=127.0.0.1:{}", ports.probes),
        ]);
        Self::launch("plumb-aws", command, kubeconfig, log, ports).await
    }

    async fn launch(
        name: &'static str,
        mut command: Command,
        kubeconfig: &Path,
        log: PathBuf,
        ports: Ports,
    ) -> Result<Self> {
        // The Kubernetes client would send even loopback traffic to a proxy named here.
        command.env("KUBECONFIG", kubeconfig).env_remove("HTTPS_PROXY").env_remove("https_proxy");
        let mut process = Process::spawn(name, &mut command, log)?;
        let metrics_url = format!("http://127.0.0.1:{}", ports.metrics);
        let probes_url = format!("http://127.0.0.1:{}", ports.probes);
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        process.await_ready(&client, &format!("{probes_url}/readyz"), &mut []).await?;
        Ok(Self { process, metrics_url, probes_url })
    }
}

/// The loopback ports that one process listens on.
struct Ports {
    metrics: u16,
    probes: u16,
}

impl Ports {
    fn free() -> Result<Self> {
        Ok(Self { metrics: port::free()?, probes: port::free()? })
    }

    /// The ports as `plumb run` and `plumb rbac` take them.
    fn flags(&self) -> [String; 2] {
        [format!("--metrics-port={}", self.metrics), format!("--health-probe-port={}", self.probes)]
    }
}
