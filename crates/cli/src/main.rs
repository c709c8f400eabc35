//! The `plumb` command: arguments, output and wiring.

mod offline;
mod run;
mod up;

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
    /// Show what a Composition or an Operation makes, without a cluster
    Render(Box<offline::render::Args>),
    /// Find the mistakes in XRDs, Compositions and other manifests, without a cluster
    Validate(offline::validate::Args),
    /// Run the tests of Compositions, without a cluster
    Test(offline::test::Args),
}

#[tokio::main]
async fn main() -> ExitCode {
    // It fails only if there is a provider already.
    drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
    let outcome = match Cli::parse().command {
        Command::Up(args) => up::run(args).await,
        Command::Run(args) => run::run(*args).await,
        Command::Render(args) => return offline::render::run(*args).await,
        Command::Validate(args) => return offline::validate::run(args).await,
        Command::Test(args) => return offline::test::run(args).await,
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
