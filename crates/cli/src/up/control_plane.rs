//! The programs that `plumb up` runs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};
use plumb_local::{Binaries, Cluster, Controllers, Folder, Options, User};
use plumb_node::{Layout, Node};

use super::Args;
use crate::output::print_line;

const GRACE_PERIOD: Duration = Duration::from_secs(15);
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// A cluster with the controllers on it. Dropping it kills them all.
pub(super) struct ControlPlane {
    node: Node,
    controllers: Controllers,
    rbac: Controllers,
    aws: Option<Controllers>,
    cluster: Cluster,
    binaries: Binaries,
    client: plumb_client::Cluster,
}

impl ControlPlane {
    pub(super) async fn start(args: &Args, data_dir: &Path) -> Result<Self> {
        let plumb = std::env::current_exe().context("cannot find plumb's own executable")?;
        let aws_command = args.aws.then(|| aws_command(&plumb, &args.aws_flags)).transpose()?;
        let folder = Folder::open(data_dir)?;
        let binaries = Binaries::obtain(args.binaries.as_deref()).await?;
        print_line(format!("Starting a control plane with its data in {}", folder.path().display()));
        let layout = Layout::prepare(&folder)?;
        let options =
            Options { port: args.port, api_server_flags: vec![layout.api_server_flag()], ..Options::default() };
        let cluster = Cluster::start(&binaries, folder, &options).await?;
        let client = connect(&cluster.kubeconfig(User::Admin)).await.context("cannot connect to the new cluster")?;
        super::apply::system_namespace(&client).await?;

        let run_flags = run_flags(&layout, &args.run_flags);
        let rbac_flags = namespace_flags(&args.run_flags);
        let node = Node::start(&cluster, client.clone(), layout, node_settings(args)).await?;

        let kubeconfig = cluster.kubeconfig(User::Plumbline);
        let log = |name| cluster.folder().log(name);
        let controllers = Controllers::start(&plumb, &kubeconfig, log("plumb"), &run_flags).await?;
        let rbac = Controllers::start_rbac(&plumb, &kubeconfig, log("plumb-rbac"), &rbac_flags).await?;
        let aws = match aws_command {
            Some(command) => Some(Controllers::start_aws(command, &kubeconfig, log("plumb-aws")).await?),
            None => None,
        };
        Ok(Self { node, controllers, rbac, aws, cluster, binaries, client })
    }

    pub(super) fn client(&self) -> plumb_client::Cluster {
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
            if let Err(failure) = self.cluster.check() {
                return failure;
            }
            for controllers in self.aws.iter_mut().chain([&mut self.rbac, &mut self.controllers]) {
                if let Err(failure) = controllers.process.check() {
                    return failure;
                }
            }
            tokio::time::sleep(CHECK_INTERVAL).await;
        }
    }

    pub(super) async fn stop(mut self) {
        self.node.stop().await;
        for controllers in self.aws.iter_mut().chain([&mut self.rbac, &mut self.controllers]) {
            controllers.process.stop(GRACE_PERIOD).await;
        }
        self.cluster.stop().await;
    }
}

fn node_settings(args: &Args) -> plumb_node::Settings {
    plumb_node::Settings {
        engine: args.container_engine.clone(),
        allow_host_processes: args.allow_host_processes,
        log: print_line,
    }
}

/// The flags for `plumb run`. The user's come last, and so prevail.
fn run_flags(layout: &Layout, user_flags: &[String]) -> Vec<String> {
    let own = [("function-addresses", layout.address_book()), ("xpkg-cache-dir", layout.cache())];
    own.iter().map(|(flag, path)| format!("--{flag}={}", path.display())).chain(user_flags.iter().cloned()).collect()
}

/// The RBAC manager must look for providers where `plumb run` puts them.
fn namespace_flags(run_flags: &[String]) -> Vec<String> {
    let words: Vec<&str> = run_flags.iter().flat_map(|flag| flag.splitn(2, '=')).collect();
    let chosen = words.windows(2).rfind(|pair| matches!(pair[0], "--namespace" | "-n"));
    Vec::from_iter(chosen.map(|pair| format!("--namespace={}", pair[1])))
}

/// The command for `plumb-aws`. The one beside `plumb` is preferred, as it is of the same release.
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

async fn connect(kubeconfig: &Path) -> Result<plumb_client::Cluster> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    // It has picked up HTTPS_PROXY, which is not meant for loopback.
    config.proxy_url = None;
    Ok(kube::Client::try_from(config)?.into())
}
