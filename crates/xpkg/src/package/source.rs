//! Finding `package.yaml` among the layers of an image.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use super::FILE;
use crate::Limits;
use crate::blob::Blob;
use crate::error::{Error, ErrorKind, Result};
use crate::layer::{Change, Item, Walker, damaged};

/// Room in the package's own layer for headers and stray small files.
const SLACK: u64 = 16 << 20;

/// Looks through layers from the top down, and keeps the file compressed on disk.
pub(crate) struct Search {
    walker: Walker,
    max_bytes: u64,
    is_annotated: bool,
    spool: File,
}

impl Search {
    /// `is_annotated` says that the only layer will be the one that is annotated as the package's.
    pub(crate) fn new(limits: &Limits, is_annotated: bool, spool: File) -> Self {
        let most = if is_annotated { limits.package_bytes.saturating_add(SLACK) } else { u64::MAX };
        let walker = Walker::new(&Limits { unpacked_bytes: limits.unpacked_bytes.min(most), ..*limits });
        Self { walker, max_bytes: limits.package_bytes, is_annotated, spool }
    }

    /// The file, if this layer has it. It is an error if the layer hides that of the layers below.
    pub(crate) fn look_in(&mut self, layer: &Blob) -> Result<Option<Blob>> {
        let Self { walker, max_bytes, is_annotated, spool } = self;
        let (mut is_found, mut is_hidden) = (false, false);
        walker.walk(layer, |item| {
            let is_package_file = item.path == Path::new(FILE) || (*is_annotated && item.path.ends_with(FILE));
            match item.change {
                Change::File { .. } if is_package_file && item.size > *max_bytes => {
                    return Err(Error::too_large(FILE, *max_bytes));
                }
                Change::File { .. } if is_package_file && !is_found => {
                    compress(item, spool)?;
                    is_found = true;
                }
                Change::Empty => is_hidden |= item.path.as_os_str().is_empty(),
                _ => is_hidden |= is_package_file,
            }
            Ok(())
        })?;
        match (is_found, is_hidden) {
            (true, _) => spool.try_clone().and_then(Blob::whole).map(Some).map_err(spool_error),
            (false, true) => Err(missing()),
            (false, false) => Ok(None),
        }
    }
}

pub(crate) fn missing() -> Error {
    Error::invalid(format!("the image is not a package: it has no {FILE}"))
}

fn compress(item: Item<'_>, spool: &mut File) -> Result<()> {
    let mut encoder = zstd::Encoder::new(spool, 1).map_err(spool_error)?;
    let (mut buffer, mut left) = (vec![0; 64 << 10], item.size);
    while left > 0 {
        let piece = &mut buffer[..left.min(64 << 10) as usize];
        item.content.read_exact(piece).map_err(damaged)?;
        encoder.write_all(piece).map_err(spool_error)?;
        left -= piece.len() as u64;
    }
    encoder.finish().map(drop).map_err(spool_error)
}

pub(crate) fn spool_error(error: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot keep {FILE} on disk: {}", error.kind()))
}
