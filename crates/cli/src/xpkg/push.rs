//! `plumb xpkg push`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use plumb_xpkg::{Archive, Credentials, Reference};

use super::{RegistryArgs, only_package_here};
use crate::output::print_line;

const EXAMPLES: &str = "Examples:
  plumb xpkg push registry.example.org/acme/platform:v1.0.0
  plumb xpkg push -f amd64.xpkg,arm64.xpkg registry.example.org/acme/function:v1.0.0

Credentials are those of `docker login` or `podman login`.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Where to push
    #[arg(value_name = "REGISTRY/REPOSITORY:TAG")]
    package: Reference,

    /// The files, one for each platform [default: the only .xpkg file in this folder]
    #[arg(short = 'f', long, value_name = "FILE", value_delimiter = ',')]
    package_files: Vec<PathBuf>,

    /// An annotation for the manifest; may be repeated
    #[arg(short = 'a', long, value_name = "KEY=VALUE", value_parser = pair)]
    oci_annotation: Vec<(String, String)>,

    #[command(flatten)]
    registry: RegistryArgs,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

pub(super) async fn run(args: Args) -> Result<()> {
    let files = if args.package_files.is_empty() { vec![only_package_here()?] } else { args.package_files };
    let packages = files.iter().map(|file| installable(file)).collect::<Result<_>>()?;
    let client = args.registry.client(None)?;
    let annotations = args.oci_annotation.into_iter().collect();
    let digest = client.push(&args.package, packages, &annotations, &Credentials::docker()).await?;
    print_line(format!("{}@{digest}", args.package));
    Ok(())
}

/// A tag should not move to something that no cluster can install.
fn installable(file: &Path) -> Result<Archive> {
    let archive = Archive::open(file)?;
    archive.package().with_context(|| file.display().to_string())?;
    Ok(archive)
}
