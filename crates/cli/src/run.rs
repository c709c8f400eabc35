//! `plumb run`: the controllers, in the foreground.

mod args;
mod ignored;
mod initial;
mod replicas;
mod webhook;

use std::sync::Arc;

use anyhow::Context;
use plumb_client::{Cluster, kube_config};
use plumb_function::remote::Remotes;
use plumb_managed::ManagedMetrics;
use plumb_provider_kubernetes::{Builtin, Host};
use plumb_runtime::program::{Program, listen, start_logging_and_tracing};
use plumb_runtime::{Metrics, Runtime, serve_metrics};
use prometheus_client::registry::Registry;
use tracing::Level;

pub(crate) use self::args::{Args, interval};
pub(crate) use self::replicas::crossplane;

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    start_logging_and_tracing(
        if args.debug { Level::DEBUG } else { Level::INFO },
        false,
        args.otlp_endpoint.as_deref(),
    );
    args.ignored.check()?;
    let election = args.replicas.election(&args.namespace)?;
    let settings = args.controller_settings(election.as_ref().and_then(|election| election.shard.clone()));
    let program = Program::new(listen((args.bind_address, args.health_probe_port), "--health-probe-port").await?)?;
    let metrics_listener = listen((args.bind_address, args.metrics_port), "--metrics-port").await?;

    let mut registry = Registry::default();
    let metrics = Arc::new(Metrics::new(&mut registry));
    let remotes =
        Remotes::new(args.function_settings(), &mut registry).with_address_book(args.function_addresses.clone());
    let managed_metrics = ManagedMetrics::new(&mut registry);
    serve_metrics(metrics_listener, registry);

    let config = kube_config(args.kubeconfig.as_deref(), &args.user_agent).await?;
    let server = config.cluster_url.to_string();
    let runtime =
        Runtime::new(Cluster::new(config.clone(), metrics.clone())?, args.runtime_settings(), metrics.clone());
    let host =
        Host { runtime: runtime.clone(), config: config.clone(), namespace: args.namespace.clone(), managed_metrics };
    let builtins = crate::builtins::registry(Builtin::new(host, args.objects.clone()), settings.operations);
    let packages = plumb_package::Manager::new(args.packages.clone(), &args.namespace, &args.user_agent, builtins)?;
    let remotes = remotes.with_certificate_source(packages.client_certificate(runtime.cluster()));
    if settings.shard.as_ref().is_some_and(|shard| !shard.is_main()) {
        // It does not look for Crossplane itself, since it works only while the main deployment leads.
        let start = async { Ok(plumb_controllers::start_shard(&runtime, settings, remotes).await) };
        return program.run(&runtime, election, start, runtime.shut_down()).await;
    }

    // Before the election, so that a replica that stands by answers too.
    let ungated = Cluster::new(config.clone(), metrics.clone())?;
    let webhook = if args.enable_usages {
        webhook::serve(&args.webhook, args.bind_address, &args.namespace, runtime.cluster(), ungated).await?
    } else {
        None
    };
    let start = async {
        let started = plumb_controllers::start(&runtime, settings, remotes.clone()).await;
        let controllers = started.with_context(|| format!("cannot install the CRDs at {server}"))?;
        args.initial.install(runtime.cluster()).await;
        if let Some(webhook) = &webhook {
            webhook.lead().await;
        }
        let packages = packages.start(&runtime, remotes).await;
        Ok((controllers, packages.context("cannot start the package manager")?))
    };
    program.succeeding(crossplane(&args.namespace)).run(&runtime, election, start, runtime.shut_down()).await?;
    // After the Lease has been released, so that the next leader does not wait for this.
    if let Some(webhook) = webhook {
        webhook.shut_down().await;
    }
    Ok(())
}
