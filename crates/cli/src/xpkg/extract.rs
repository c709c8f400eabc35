//! `plumb xpkg extract`.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use plumb_xpkg::{Archive, Credentials, Package, Reference};

use super::{RegistryArgs, engine, only_package_here};
use crate::output::print_line;

const EXAMPLES: &str = "Examples:
  plumb xpkg extract registry.example.org/acme/platform:v1.0.0
  plumb xpkg extract --from-xpkg platform.xpkg -o - | less";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// An image or, with --from-xpkg, a file [default: the only .xpkg file in this folder]
    #[arg(required_unless_present = "from_xpkg")]
    package: Option<String>,

    /// Read a package file
    #[arg(long, conflicts_with = "from_daemon")]
    from_xpkg: bool,

    /// Read an image that Docker or Podman has
    #[arg(long)]
    from_daemon: bool,

    /// The file to write, whose extension becomes .gz; - prints plain YAML
    #[arg(short, long, value_name = "FILE", default_value = "out.gz")]
    output: PathBuf,

    #[command(flatten)]
    registry: RegistryArgs,
}

pub(super) async fn run(args: Args) -> Result<()> {
    let mut text = args.read().await?.text()?;
    if args.output == Path::new("-") {
        return match io::copy(&mut text, &mut io::stdout().lock()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            copied => copied.map(drop).context("cannot write to standard output"),
        };
    }
    let file = args.output.with_extension("gz");
    compress(text, &file).with_context(|| format!("cannot write {}", file.display()))?;
    print_line(file.display().to_string());
    Ok(())
}

impl Args {
    async fn read(&self) -> Result<Package> {
        let archive = match &self.package {
            None => Archive::open(&only_package_here()?)?,
            Some(file) if self.from_xpkg => Archive::open(Path::new(file))?,
            Some(name) if self.from_daemon => engine::image(name)?,
            Some(name) => {
                let reference: Reference = name.parse()?;
                let client = self.registry.client(None)?;
                let digest = client.resolve(&reference, &Credentials::docker()).await?;
                return Ok(client.package(&reference, &digest, &Credentials::docker()).await?);
            }
        };
        Ok(archive.package()?)
    }
}

fn compress(mut text: impl Read, file: &Path) -> io::Result<()> {
    let mut encoder = GzEncoder::new(File::create(file)?, Compression::fast());
    io::copy(&mut text, &mut encoder)?;
    encoder.finish().map(drop)
}
