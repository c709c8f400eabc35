//! `plumb xpkg`: building, publishing and installing packages.

mod build;
mod engine;
mod extract;
mod install;
mod push;

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use plumb_xpkg::{Client, Options};

/// The arguments of `plumb xpkg`.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Build a package file from a folder with a crossplane.yaml
    Build(build::Args),
    /// Push package files to a registry
    Push(push::Args),
    /// Install a package in a cluster
    Install(install::Args),
    /// Write the objects of a package as one compressed stream of YAML
    Extract(extract::Args),
}

/// How registries are trusted.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Registries")]
pub(crate) struct RegistryArgs {
    /// Certificates in PEM to trust beside the system's
    #[arg(long, value_name = "FILE", env = "CA_BUNDLE_PATH")]
    ca_bundle_path: Option<PathBuf>,

    /// Accept any certificate
    #[arg(long)]
    insecure_skip_tls_verify: bool,
}

impl RegistryArgs {
    /// A client whose cache is the user's own, unless another is given.
    pub(crate) fn client(&self, cache_dir: Option<PathBuf>) -> Result<Client> {
        let read = |path: &PathBuf| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        Ok(Client::new(Options {
            ca_bundle: self.ca_bundle_path.as_ref().map(read).transpose()?,
            insecure_skip_tls_verify: self.insecure_skip_tls_verify,
            ..Options::new(cache_dir.unwrap_or_else(plumb_xpkg::user_cache_dir))
        })?)
    }
}

pub(crate) async fn run(args: Args) -> Result<()> {
    match args.command {
        Command::Build(args) => build::run(args),
        Command::Push(args) => push::run(args).await,
        Command::Install(args) => install::run(args).await,
        Command::Extract(args) => extract::run(args).await,
    }
}

/// The package file that is meant when none is named.
fn only_package_here() -> Result<PathBuf> {
    let entries = std::fs::read_dir(".").context("cannot read the current folder")?;
    let names = entries.flatten().map(|entry| PathBuf::from(entry.file_name()));
    let mut found = Vec::from_iter(names.filter(|name| name.extension().is_some_and(|extension| extension == "xpkg")));
    match found.len() {
        0 => bail!("the current folder has no .xpkg file; make one with `plumb xpkg build`"),
        1 => Ok(found.remove(0)),
        count => bail!("the current folder has {count} .xpkg files; name the one that you mean"),
    }
}
