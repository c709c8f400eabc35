//! `plumb xpkg build`.

use std::path::PathBuf;

use anyhow::Result;
use plumb_xpkg::{Archive, Build, friendly_id};

use super::engine;
use crate::output::print_line;

const EXAMPLES: &str = "Examples:
  plumb xpkg build                                                    A Configuration, from this folder
  plumb xpkg build -f package --embed-runtime-image-tarball fn.tar    A Function, with the image that runs it";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The folder with crossplane.yaml. Every YAML file beneath it goes into the package
    #[arg(short = 'f', long, value_name = "DIR", default_value = ".")]
    package_root: PathBuf,

    /// The file to write [default: NAME-DIGEST.xpkg in the package's root]
    #[arg(short = 'o', long, value_name = "FILE")]
    package_file: Option<PathBuf>,

    /// A folder of examples, which are shipped but never installed
    #[arg(short, long, value_name = "DIR", default_value = "./examples")]
    examples_root: PathBuf,

    /// Files and folders to leave out, relative to the package's root; may have wildcards
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    ignore: Vec<String>,

    /// The runtime, as an image that Docker or Podman has
    #[arg(long, value_name = "NAME", conflicts_with = "embed_runtime_image_tarball")]
    embed_runtime_image: Option<String>,

    /// The runtime, as a file from `docker save` or in the OCI layout
    #[arg(long, value_name = "FILE")]
    embed_runtime_image_tarball: Option<PathBuf>,
}

pub(super) fn run(args: Args) -> Result<()> {
    let runtime = match (&args.embed_runtime_image, &args.embed_runtime_image_tarball) {
        (Some(name), _) => Some(engine::image(name)?),
        (None, file) => file.as_deref().map(Archive::open).transpose()?,
    };
    let build = Build {
        root: args.package_root,
        examples: args.examples_root,
        ignore: args.ignore,
        runtime,
        ..Build::default()
    };
    let (meta, image) = build.run()?;
    let named = format!("{}.xpkg", friendly_id(&meta.name, image.digest()?.hex()));
    let file = args.package_file.unwrap_or_else(|| build.root.join(named));
    image.save(&file)?;
    print_line(file.display().to_string());
    Ok(())
}
