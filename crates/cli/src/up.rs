//! `plumb up`: a local cluster with the controllers on it, and the user's files applied.

mod api_error;
mod apply;
mod catalog;
mod control_plane;
mod packages;
mod readiness;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use plumb_api::manifest::{self, Manifest};
use plumb_api::wording::count;
use plumb_client::{Cluster, Connection};
use plumb_inspect::{Session, Ui};
use plumb_local::{Binaries, Folder, check_not_full, check_room};
use plumb_node::EngineChoice;
use plumb_terminal::quoted;
use tokio::signal::unix::{Signal, SignalKind, signal};

use self::control_plane::ControlPlane;
use self::readiness::ReadinessTracker;
use crate::output::print_line;

const EXAMPLES: &str = "Examples:
  plumb up examples/quickstart           Run until Ctrl-C
  plumb up --exit-when-ready platform/   In CI: fail unless every composite turns Ready";

/// The arguments of `plumb up`.
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Manifests to apply, or folders of them
    #[arg(value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,

    /// Where the cluster keeps its data [default: ~/.local/share/plumbline/cluster]
    #[arg(long, env = "PLUMB_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,

    /// A folder with your own etcd, kube-apiserver and kube-controller-manager, in place of the download
    #[arg(long, env = Binaries::VARIABLE, value_name = "DIR")]
    binaries: Option<PathBuf>,

    /// The API server's port [default: the one it had last time, or any]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,

    /// Stop as soon as every composite and Object in the files is Ready, and fail if that takes longer than --timeout
    #[arg(long)]
    exit_when_ready: bool,

    /// How long --exit-when-ready waits for packages that the files need, and again once they are applied
    #[arg(long, default_value = "2m", value_parser = plumb_api::parse_duration, requires = "exit_when_ready")]
    timeout: Duration,

    /// What runs packages: auto for Docker or Podman, whichever works; none; or a program with Docker's arguments
    #[arg(long, default_value = "auto", value_name = "ENGINE")]
    container_engine: EngineChoice,

    /// Without a container engine, run packages as local processes, which can do whatever you can
    #[arg(long)]
    allow_host_processes: bool,

    /// Also run plumb-aws, which serves ACK's kinds with the AWS region and credentials of this environment
    #[arg(long)]
    aws: bool,

    /// A further flag for plumb-aws, as in --aws-flag=--aws-region=eu-west-1
    #[arg(long = "aws-flag", value_name = "FLAG", requires = "aws", allow_hyphen_values = true)]
    aws_flags: Vec<String>,

    /// Further flags for `plumb run`
    #[arg(last = true, value_name = "RUN_FLAG")]
    run_flags: Vec<String>,
}

/// Runs the cluster until it is interrupted, something fails or, if so asked, everything is Ready.
pub(crate) async fn run(args: Args) -> Result<()> {
    // A mistake in a file should not cost a download and a cluster start.
    let manifests = manifest::read(&args.paths)?;
    manifests.iter().try_for_each(apply::check_identity)?;

    let data_dir = std::path::absolute(args.data_dir.clone().map_or_else(Folder::default_path, Ok)?)?;
    check_room(&data_dir)?;
    let mut interrupts = Interrupts::listen()?;
    let interrupted = || if args.exit_when_ready { Err(anyhow!("interrupted before all was Ready")) } else { Ok(()) };
    let mut control_plane = tokio::select! {
        control_plane = ControlPlane::start(&args, &data_dir) => {
            control_plane.map_err(|error| with_full_disk(error, check_room(&data_dir)))?
        }
        () = interrupts.next() => return interrupted(),
    };

    print_instructions(&control_plane.url(), &control_plane.kubeconfig(), control_plane.kubectl(), control_plane.log());
    // Nobody would open the page in a CI job, and its address is a secret.
    let _ui = if args.exit_when_ready { None } else { Some(start_ui(control_plane.kubeconfig()).await?) };
    let cluster = control_plane.client();
    let outcome = tokio::select! {
        outcome = serve(cluster, &manifests, &args) => outcome,
        failure = control_plane.failure() => Err(failure.into()),
        () = interrupts.next() => interrupted(),
    };
    let outcome = outcome.map_err(|error| with_full_disk(error, check_not_full(&data_dir)));

    print_line("Stopping. The cluster's data stays for the next start.");
    tokio::select! {
        () = control_plane.stop() => {}
        // A second Ctrl-C drops the control plane, which kills what is left.
        () = interrupts.next() => {}
    }
    outcome
}

/// Puts a full disk before a failure, which is then most likely its symptom.
fn with_full_disk(error: anyhow::Error, room: Result<(), plumb_local::Error>) -> anyhow::Error {
    match room {
        Ok(()) => error,
        Err(full) => anyhow!("{full}\nWhat failed: {error:#}"),
    }
}

fn print_instructions(url: &str, kubeconfig: &Path, kubectl: Option<PathBuf>, log: &Path) {
    print_line(format!(
        "The control plane is up at {url}. It has no nodes, so no pods run here but those of packages."
    ));
    print_line(format!("The controllers log to {}. To use kubectl, in another terminal:", log.display()));
    print_line("");
    print_line(format!("  export KUBECONFIG={}", quoted(&kubeconfig.to_string_lossy())));
    if let Some(folder) = kubectl.as_deref().and_then(Path::parent) {
        print_line(format!("  export PATH={}:\"$PATH\"", quoted(&folder.to_string_lossy())));
    }
    print_line("");
}

async fn start_ui(kubeconfig: PathBuf) -> Result<Ui> {
    let session = Session::open(&Connection { kubeconfig: Some(kubeconfig), ..Connection::default() }).await?;
    let ui = Ui::start(session, None, 0).await?;
    print_line(format!("To see the composites in a browser: {}", ui.url(None)));
    print_line("");
    Ok(ui)
}

async fn serve(cluster: Cluster, manifests: &[Manifest], args: &Args) -> Result<()> {
    let composites = apply::all(&cluster, manifests, args.exit_when_ready.then_some(args.timeout)).await?;
    if !manifests.is_empty() {
        print_line(format!("Applied {}.", count(manifests.len(), "object")));
    }

    let mut readiness = ReadinessTracker::new(composites);
    if args.exit_when_ready {
        let followed = tokio::time::timeout(args.timeout, readiness.follow(&cluster)).await;
        return followed.map_err(|_| anyhow!("not Ready within {:?}:\n{}", args.timeout, readiness.pending()));
    }
    readiness.follow(&cluster).await;
    print_line("Press Ctrl-C to stop.");
    std::future::pending().await
}

/// The signals that ask for an orderly end.
struct Interrupts([Signal; 3]);

impl Interrupts {
    fn listen() -> Result<Self> {
        let listen = |kind| signal(kind).context("cannot listen for signals");
        Ok(Self([listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?, listen(SignalKind::hangup())?]))
    }

    async fn next(&mut self) {
        futures::future::select_all(self.0.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}
