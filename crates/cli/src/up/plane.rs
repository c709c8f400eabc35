//! The programs that `plumb up` runs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};
use plumb_local::{Binaries, Cluster, Controllers, Folder, Options, User};

use super::Args;
use crate::screen::say;

const GRACE: Duration = Duration::from_secs(15);
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// A cluster with the controllers on it. Dropping it kills them all.
pub(super) struct Plane {
    controllers: Controllers,
    aws: Option<Controllers>,
    cluster: Cluster,
    binaries: Binaries,
    client: kube::Client,
}

impl Plane {
    pub(super) async fn start(args: &Args) -> Result<Self> {
        let plumb = std::env::current_exe().context("cannot find plumb's own executable")?;
        let aws_command = args.aws.then(|| aws_command(&plumb, &args.aws_flags)).transpose()?;
        let folder = Folder::open(&args.data_dir.clone().map_or_else(Folder::default_path, Ok)?)?;
        let binaries = Binaries::obtain(args.binaries.as_deref()).await?;
        say(format!("Starting a control plane with its data in {}", folder.path().display()));
        let cluster = Cluster::start(&binaries, folder, &Options { port: args.port, ..Options::default() }).await?;
        let client = connect(&cluster.kubeconfig(User::Admin)).await.context("cannot connect to the new cluster")?;
        super::apply::system_namespace(&client).await?;

        let (kubeconfig, log) = (cluster.kubeconfig(User::Plumbline), cluster.folder().log("plumb"));
        let controllers = Controllers::start(&plumb, &kubeconfig, log, &args.run_flags).await?;
        let aws = match aws_command {
            Some(command) => {
                Some(Controllers::start_aws(command, &kubeconfig, cluster.folder().log("plumb-aws")).await?)
            }
            None => None,
        };
        Ok(Self { controllers, aws, cluster, binaries, client })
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
            let mut controllers = self.aws.iter_mut().chain([&mut self.controllers]);
            if let Err(failure) = self.cluster.check().and_then(|()| controllers.try_for_each(|it| it.process.check()))
            {
                return failure;
            }
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
    }

    pub(super) async fn stop(mut self) {
        for controllers in self.aws.iter_mut().chain([&mut self.controllers]) {
            controllers.process.stop(GRACE).await;
        }
        self.cluster.stop().await;
    }
}

/// The one beside `plumb` comes first, as it is of the same release.
fn aws_command(plumb: &Path, flags: &[String]) -> Result<Command> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = plumb.parent().map(Path::to_owned).into_iter().chain(std::env::split_paths(&path));
    let program = folders.map(|folder| folder.join("plumb-aws")).find(|program| program.is_file());
    let mut command = Command::new(program.context(
        "--aws needs plumb-aws, beside plumb or on the PATH; `cargo install --locked --path crates/provider-aws` builds it",
    )?);
    command.args(flags);
    Ok(command)
}

async fn connect(kubeconfig: &Path) -> Result<kube::Client> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    // It has picked up HTTPS_PROXY, which is not meant for loopback.
    config.proxy_url = None;
    Ok(config.try_into()?)
}
