//! The `plumb` command: arguments, output and wiring.

mod argocd;
mod builtins;
mod completions;
mod function_args;
#[cfg(test)]
mod manual;
mod migrate;
mod offline;
mod output;
mod plan;
mod rbac;
mod run;
mod trace;
mod ui;
mod up;
mod why;
mod xpkg;

use std::process::ExitCode;

use clap::{ArgAction, Parser, Subcommand};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A control plane for Crossplane's APIs whose status is true.
#[derive(Parser)]
#[command(name = "plumb", version, disable_version_flag = true, propagate_version = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Print the version
    #[arg(short, long, global = true, action = ArgAction::Version)]
    version: (),
}

#[derive(Subcommand)]
enum Command {
    /// Start a local cluster with the controllers on it, and apply some files
    Up(up::Args),
    /// Run the controllers against a cluster
    Run(Box<run::Args>),
    /// Run the RBAC manager, which keeps the roles for XRDs and providers
    Rbac(rbac::Args),
    /// Show what a Composition or an Operation makes, without a cluster
    Render(Box<offline::render::Args>),
    /// Find the mistakes in XRDs, Compositions and other manifests, without a cluster
    Validate(offline::validate::Args),
    /// Run the tests of Compositions, without a cluster
    Test(offline::test::Args),
    /// Show a resource with everything below it
    Trace(trace::Args),
    /// Say why a resource is not Ready, or what is wrong in a namespace or the cluster
    Why(why::Args),
    /// Show what applying some files would create, change and delete
    Plan(plan::Args),
    /// Browse the cluster's composites on a local, read-only web page
    Ui(ui::Args),
    /// Move a cluster from Crossplane to Plumbline, or back
    Migrate(migrate::Args),
    /// Build, push, install and extract packages
    Xpkg(Box<xpkg::Args>),
    /// Print the health checks for Argo CD, as a patch for its ConfigMap
    Argocd(argocd::Args),
    /// Print the completion script for a shell
    Completions(completions::Args),
}

fn main() -> ExitCode {
    // It fails only if there is a provider already.
    drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
    let command = Cli::try_parse().unwrap_or_else(|error| exit_with_usage_error(&error)).command;
    let ended = match command {
        Command::Run(_) | Command::Rbac(_) => plumb_runtime::program::block_on(execute(command)),
        _ => tokio::runtime::Runtime::new().map(|runtime| runtime.block_on(execute(command))),
    };
    ended.unwrap_or_else(|error| fail(&error.into()))
}

async fn execute(command: Command) -> ExitCode {
    let outcome = match command {
        Command::Up(args) => up::run(args).await,
        Command::Run(args) => run::run(*args).await,
        Command::Rbac(args) => rbac::run(args).await,
        Command::Render(args) => return offline::render::run(*args).await,
        Command::Validate(args) => return offline::validate::run(args).await,
        Command::Test(args) => return offline::test::run(args).await,
        Command::Trace(args) => trace::run(args).await.map_err(output::sanitize_error),
        Command::Why(args) => why::run(args).await.map_err(output::sanitize_error),
        Command::Plan(args) => match plan::run(args).await {
            Ok(status) => return status,
            Err(error) => Err(output::sanitize_error(error)),
        },
        Command::Migrate(args) => match migrate::run(args).await {
            Ok(status) => return status,
            Err(error) => Err(output::sanitize_error(error)),
        },
        Command::Ui(args) => ui::run(args).await.map_err(output::sanitize_error),
        Command::Xpkg(args) => xpkg::run(*args).await.map_err(output::sanitize_error),
        Command::Argocd(args) => argocd::run(&args),
        Command::Completions(args) => completions::run(&args),
    };
    outcome.map_or_else(|error| fail(&error), |()| ExitCode::SUCCESS)
}

fn fail(error: &anyhow::Error) -> ExitCode {
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

/// A mistake in the arguments usually ends with status 2, which means changes from `plan`, and blockers from `migrate`.
fn exit_with_usage_error(error: &clap::Error) -> ! {
    if error.use_stderr() && std::env::args_os().nth(1).is_some_and(|command| command == "plan" || command == "migrate")
    {
        drop(error.print());
        std::process::exit(1);
    }
    error.exit()
}
