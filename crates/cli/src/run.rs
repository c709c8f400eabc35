//! `plumb run`: the controllers, in the foreground.

mod args;
mod ignored;

use std::io::IsTerminal;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;

use anyhow::Context;
use http::header::{HeaderValue, USER_AGENT};
use kube::config::{KubeConfigOptions, Kubeconfig};
use plumb_function::remote::Remotes;
use plumb_runtime::{Cluster, Metrics, Probes, Runtime, serve_metrics};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tracing::Level;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

pub(crate) use self::args::Args;
use crate::signals::stop_requested;

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    start_logging(args.debug);
    args.ignored.check()?;
    let mut stop = pin!(stop_requested()?);
    let probes = Probes::serve(listen(args.bind_address, args.health_probe_port, "--health-probe-port").await?);
    let metrics_listener = listen(args.bind_address, args.metrics_port, "--metrics-port").await?;

    let mut registry = Registry::default();
    let metrics = Arc::new(Metrics::new(&mut registry));
    let remotes = Remotes::new(args.function_settings(), &mut registry);
    serve_metrics(metrics_listener, registry);

    let config = kube_config(&args).await?;
    let server = config.cluster_url.to_string();
    let runtime = Runtime::new(Cluster::new(config, metrics.clone())?, args.runtime_settings(), metrics);
    let _controllers = tokio::select! {
        started = plumb_controllers::start(&runtime, args.controller_settings(), remotes) => {
            started.with_context(|| format!("cannot install the CRDs at {server}"))?
        }
        () = &mut stop => return Ok(()),
    };
    probes.set_ready(true);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), server, "ready");

    stop.await;
    probes.set_ready(false);
    runtime.shut_down().await;
    tracing::info!("stopped");
    Ok(())
}

/// JSON lines for collectors, and text for a person at a terminal.
fn start_logging(debug: bool) {
    // Libraries stay quiet even when debugging: their messages quote requests, which can hold secrets.
    let filter =
        Targets::new().with_default(Level::WARN).with_target("plumb", if debug { Level::DEBUG } else { Level::INFO });
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let layer = if std::io::stderr().is_terminal() {
        layer.boxed()
    } else {
        layer.json().flatten_event(true).with_span_list(false).boxed()
    };
    tracing_subscriber::registry().with(layer.with_filter(filter)).init();
}

async fn listen(address: IpAddr, port: u16, flag: &str) -> anyhow::Result<TcpListener> {
    TcpListener::bind((address, port))
        .await
        .with_context(|| format!("cannot listen on {address}, port {port} ({flag})"))
}

async fn kube_config(args: &Args) -> anyhow::Result<kube::Config> {
    let mut config = match &args.kubeconfig {
        Some(path) => {
            let file = Kubeconfig::read_from(path)?;
            kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?
        }
        None => kube::Config::infer()
            .await
            .context("there is no cluster to run against: set KUBECONFIG, or try `plumb up`")?,
    };
    config
        .headers
        .push((USER_AGENT, HeaderValue::try_from(&args.user_agent).context("--user-agent is not a valid header")?));
    Ok(config)
}
