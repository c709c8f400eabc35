//! `plumb-aws`: the kinds of AWS Controllers for Kubernetes, on the managed lifecycle.
//!
//! [`kinds`] describes each kind in the terms of [`model`], from shared [`patterns`]. [`controller`] runs any such
//! description, [`compare`] tells whether AWS matches a spec, and every call goes through [`aws`].

mod ack;
mod aws;
mod compare;
mod controller;
mod export;
mod flags;
mod kinds;
mod model;
mod patterns;
mod settings;

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use plumb_client::{Cluster, kube_config};
use plumb_runtime::program::{Program, block_on, listen, start_logging};
use plumb_runtime::{Controller, Metrics, Runtime, install_crds, serve_metrics};
use prometheus_client::registry::Registry;
use serde_json::Value;

use self::controller::Shared;
use self::flags::Flags;
use self::model::Kind;
use self::settings::Settings;

const USER_AGENT: &str = concat!("plumb-aws/", env!("CARGO_PKG_VERSION"));

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    // It fails only if there is a provider already.
    drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
    let flags = Flags::parse();
    let outcome = block_on(async {
        if flags.print_crds {
            print_crds(&flags)
        } else if flags.dry_run {
            dry_run(&flags).await
        } else {
            run(&flags).await
        }
    });
    match outcome.unwrap_or_else(|error| Err(error.into())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn print_crds(flags: &Flags) -> Result<()> {
    let mut out = std::io::stdout().lock();
    for crd in crds(&flags.kinds()?) {
        write!(out, "---\n{}", plumb_api::yaml::to_string(&crd))?;
    }
    Ok(())
}

fn crds(kinds: &[&Kind]) -> Vec<Value> {
    kinds.iter().map(|kind| kind.crd()).chain([export::crd(), controller::role_selector_crd()]).collect()
}

async fn run(flags: &Flags) -> Result<()> {
    start_logging(flags.log_level, flags.enable_development_logging);
    let settings = flags.settings()?;
    let program = Program::new(listen(flags.healthz_addr, "--healthz-addr").await?)?;
    let metrics_listener = listen(flags.metrics_addr, "--metrics-addr").await?;

    let config = kube_config(flags.kubeconfig.as_deref(), USER_AGENT).await?;
    let (server, lease) = (config.cluster_url.to_string(), flags.lease(&config.default_namespace));
    let ack = ack::incumbent(&settings, vec![flags.system_namespace.clone(), config.default_namespace.clone()]);
    let mut registry = Registry::default();
    let metrics = Arc::new(Metrics::new(&mut registry));
    let runtime = Runtime::new(Cluster::new(config, metrics.clone())?, settings.runtime(), metrics);
    let shared = Shared::new(settings, &runtime, &mut registry).await;
    serve_metrics(metrics_listener, registry);

    let started =
        async { start(&runtime, shared).await.with_context(|| format!("cannot install the CRDs at {server}")) };
    program.succeeding(ack).run(&runtime, lease, started, runtime.shut_down()).await
}

/// Fails if any object would have an error, so that a script can stop before a takeover.
async fn dry_run(flags: &Flags) -> Result<()> {
    let settings = flags.settings()?;
    let mut registry = Registry::default();
    let config = kube_config(flags.kubeconfig.as_deref(), USER_AGENT).await?;
    let metrics = Arc::new(Metrics::new(&mut registry));
    let runtime = Runtime::new(Cluster::new(config, metrics.clone())?, settings.runtime(), metrics);
    let shared = Shared::new(settings, &runtime, &mut registry).await;
    let mut errors = 0;
    for kind in &shared.settings.kinds {
        let results = controller::dry_run(&runtime, kind, &shared).await;
        for (key, result) in results.with_context(|| format!("cannot list {}.{}", kind.plural, kind.group()))? {
            errors += usize::from(result.is_err());
            let words = result.unwrap_or_else(|error| format!("error: {error}"));
            writeln!(std::io::stdout(), "{} {key}: {words}", kind.name)?;
        }
    }
    ensure!(errors == 0, "{errors} of the objects would have an error");
    Ok(())
}

async fn start(runtime: &Runtime, shared: Arc<Shared>) -> Result<Vec<Controller>> {
    let Settings { kinds, exports_fields, .. } = &shared.settings;
    install_crds(runtime.cluster(), &crds(kinds)).await?;
    let mut controllers = Vec::new();
    for kind in kinds {
        controllers.push(controller::start(runtime, kind, shared.clone()).await?);
    }
    if *exports_fields {
        controllers.push(export::start(runtime, &shared.settings).await?);
    }
    Ok(controllers)
}
