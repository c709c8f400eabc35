//! `plumb rbac`: the RBAC manager, in the foreground. The flags of `crossplane rbac start` keep their names.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use plumb_client::{Cluster, Key, kube_config};
use plumb_runtime::program::{Incumbent, Program, listen, start_logging, switch_takes_a_value};
use plumb_runtime::{Metrics, Runtime, Settings, serve_metrics};
use prometheus_client::registry::Registry;
use tracing::Level;

use crate::run::{crossplane, interval};

/// The name of the Lease. It is Crossplane's own, so that the two never work at once.
const LEASE: &str = "crossplane-leader-election-rbac";

#[derive(clap::Args)]
#[command(mut_args = switch_takes_a_value, args_override_self = true)]
pub(crate) struct Args {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// Log every event, and not only warnings
    #[arg(short, long)]
    debug: bool,

    /// The namespace that Plumbline and its providers run in
    #[arg(short, long, env = "POD_NAMESPACE", default_value = "crossplane-system")]
    namespace: String,

    /// Work only while holding the Lease crossplane-leader-election-rbac in --namespace
    #[arg(short, long, env = "LEADER_ELECTION")]
    leader_election: bool,

    /// The address to serve probes and metrics on; :: is all of IPv4 and IPv6
    #[arg(long, default_value = "::", value_name = "IP")]
    bind_address: IpAddr,

    /// The port of /metrics
    #[arg(long, env = "METRICS_PORT", default_value_t = 8080, value_name = "PORT")]
    metrics_port: u16,

    /// The port of /healthz and /readyz
    #[arg(long, env = "HEALTH_PROBE_PORT", default_value_t = 8081, value_name = "PORT")]
    health_probe_port: u16,

    /// The longest that an XRD or a revision goes without a reconcile
    #[arg(short, long, default_value = "1h", value_parser = interval)]
    sync_interval: Duration,

    /// How many reconciles of one controller work at once
    #[arg(long, alias = "max-reconcile-rate", default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    max_concurrent_reconciles: u16,

    #[arg(long, hide = true)]
    poll_interval: Option<String>,
    #[arg(long, hide = true)]
    provider_clusterrole: Option<String>,
    #[arg(long, hide = true)]
    profile: Option<String>,
    #[arg(long, hide = true)]
    registry: Option<String>,
}

impl Args {
    fn check_ignored(&self) -> anyhow::Result<()> {
        if self.registry.as_ref().is_some_and(|registry| !registry.is_empty()) {
            bail!("--registry was removed in Crossplane 2: a package's name must include its registry");
        }
        let ignored = [
            ("poll-interval", &self.poll_interval, "roles and bindings are watched"),
            ("provider-clusterrole", &self.provider_clusterrole, "a package cannot request further rights"),
            ("profile", &self.profile, "it serves Go's profiles"),
        ];
        for (name, _, why) in ignored.iter().filter(|(_, value, _)| value.is_some()) {
            tracing::warn!("--{name} has no effect: {why}");
        }
        Ok(())
    }

    fn runtime_settings(&self) -> Settings {
        Settings {
            sync_interval: self.sync_interval,
            min_poll_interval: self.sync_interval,
            concurrency: self.max_concurrent_reconciles.into(),
            memory_budget: plumb_runtime::default_memory_budget(),
            // Each CRD of a provider that is being installed wakes the others, which need not keep up with that.
            burst: 20.0,
            reconciles_per_second: 1.0,
            cluster_scoped_events: true,
        }
    }
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    start_logging(if args.debug { Level::DEBUG } else { Level::INFO }, false);
    args.check_ignored()?;
    let program = Program::new(listen((args.bind_address, args.health_probe_port), "--health-probe-port").await?)?;
    let mut registry = Registry::default();
    let metrics = Arc::new(Metrics::new(&mut registry));
    serve_metrics(listen((args.bind_address, args.metrics_port), "--metrics-port").await?, registry);

    let config = kube_config(args.kubeconfig.as_deref(), concat!("plumbline-rbac/", env!("CARGO_PKG_VERSION"))).await?;
    let server = config.cluster_url.to_string();
    let runtime = Runtime::new(Cluster::new(config, metrics.clone())?, args.runtime_settings(), metrics);
    let start = async {
        tracing::info!("starting once the CRDs of `plumb run` are installed");
        let started = plumb_controllers::rbac::start(&runtime, &args.namespace).await;
        started.with_context(|| format!("cannot start the RBAC manager at {server}"))
    };
    let lease = args.leader_election.then(|| Key::new(Some(&args.namespace), LEASE));
    let theirs =
        Incumbent { is_run_by: Box::new(plumb_migrate::runs_crossplane_rbac_manager), ..crossplane(&args.namespace) };
    program.succeeding(theirs).run(&runtime, lease, start, runtime.shut_down()).await
}
