//! The four programs that `plumb up` runs.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};
use plumb_local::{Binaries, Cluster, Controllers, Folder, Options, User};

use super::Args;
use super::terminal::say;

const GRACE: Duration = Duration::from_secs(15);
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// A cluster with the controllers on it. Dropping it kills them all.
pub(super) struct Plane {
    controllers: Controllers,
    cluster: Cluster,
    binaries: Binaries,
    client: kube::Client,
}

impl Plane {
    pub(super) async fn start(args: &Args) -> Result<Self> {
        let folder = Folder::open(&args.data_dir.clone().map_or_else(Folder::default_path, Ok)?)?;
        let binaries = Binaries::obtain(args.binaries.as_deref()).await?;
        say(format!("Starting a control plane with its data in {}", folder.path().display()));
        let cluster = Cluster::start(&binaries, folder, &Options { port: args.port, ..Options::default() }).await?;
        let client = connect(&cluster.kubeconfig(User::Admin)).await.context("cannot connect to the new cluster")?;
        super::apply::system_namespace(&client).await?;

        let plumb = std::env::current_exe().context("cannot find plumb's own executable")?;
        let (kubeconfig, log) = (cluster.kubeconfig(User::Plumbline), cluster.folder().log("plumb"));
        let controllers = Controllers::start(&plumb, &kubeconfig, log, &args.run_flags).await?;
        Ok(Self { controllers, cluster, binaries, client })
    }

    pub(super) fn client(&self) -> kube::Client {
        self.client.clone()
    }

    pub(super) fn url(&self) -> String {
        self.cluster.url()
    }

    pub(super) fn kubeconfig(&self) -> PathBuf {
        self.cluster.kubeconfig(User::Admin)
    }

    pub(super) fn kubectl(&self) -> Option<PathBuf> {
        self.binaries.kubectl()
    }

    pub(super) fn log(&self) -> &Path {
        self.controllers.process.log()
    }

    /// Resolves when one of the programs has ended.
    pub(super) async fn failure(&mut self) -> plumb_local::Error {
        loop {
            if let Err(failure) = self.cluster.check().and_then(|()| self.controllers.process.check()) {
                return failure;
            }
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
    }

    pub(super) async fn stop(mut self) {
        self.controllers.process.stop(GRACE).await;
        self.cluster.stop().await;
    }
}

async fn connect(kubeconfig: &Path) -> Result<kube::Client> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    // It has picked up HTTPS_PROXY, which is not meant for loopback.
    config.proxy_url = None;
    Ok(config.try_into()?)
}
