//! Images that Docker or Podman has.

use std::io::ErrorKind;
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use plumb_container::ContainerEngine;
use plumb_xpkg::Archive;

/// Asks the first engine that is installed to save an image.
pub(super) fn image(name: &str) -> Result<Archive> {
    ensure!(!name.is_empty() && !name.starts_with('-'), "{name:?} is not the name of an image");
    let file = tempfile::NamedTempFile::new().context("cannot make a temporary file")?;
    for engine in ContainerEngine::usual() {
        let saved = engine.command().args(["save", name]).stdin(Stdio::null()).stdout(file.reopen()?).output();
        match saved {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error).with_context(|| format!("cannot run {engine}")),
            Ok(output) if output.status.success() => return Ok(Archive::open(file.path())?),
            Ok(output) => bail!("{engine} cannot save {name}: {}", String::from_utf8_lossy(&output.stderr).trim()),
        }
    }
    bail!("cannot get the image {name}: neither docker nor podman is installed; give it as a file instead")
}
