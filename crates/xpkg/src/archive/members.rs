//! Finding an image among the files of a tar archive, without unpacking it.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::Archive;
use crate::blob::Blob;
use crate::error::{Error, Result};
use crate::layer::{Change, Walker, damaged, inside, shown};
use crate::oci::{self, Manifest, or_default};
use crate::{Digest, Limits};

const NOT_AN_IMAGE: &str = "this is neither a package nor what `docker save` writes";
const MAX_NESTING: usize = 4;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ImageFiles {
    config: PathBuf,
    #[serde(default, deserialize_with = "or_default")]
    layers: Vec<PathBuf>,
}

pub(super) struct Members {
    files: BTreeMap<PathBuf, Blob>,
    limits: Limits,
}

impl Members {
    pub(super) fn of(file: File, limits: Limits) -> Result<Self> {
        let whole = Blob::whole(file).map_err(damaged)?;
        if whole.is_compressed() {
            return Err(Error::invalid("the archive is compressed; decompress it first"));
        }
        let (mut files, mut links) = (BTreeMap::new(), Vec::new());
        let walked = Walker::new(&limits).walk(&whole, |item| {
            match item.change {
                Change::File { .. } => {
                    files.insert(item.path, whole.slice(item.offset, item.size));
                }
                // Docker stores a layer that is used twice only once.
                Change::Symlink(target) => links.push((item.path.with_file_name(target), item.path)),
                Change::HardLink(target) => links.push((target, item.path)),
                _ => {}
            }
            Ok(())
        });
        walked.map_err(|error| if files.is_empty() { Error::invalid(NOT_AN_IMAGE) } else { error })?;
        for (target, path) in links {
            if let Some(content) = files.get(&inside(target.as_os_str().as_bytes())?).cloned() {
                files.insert(path, content);
            }
        }
        Ok(Self { files, limits })
    }

    pub(super) fn image(&self) -> Result<Archive> {
        let has = |name| self.files.contains_key(Path::new(name));
        let ImageFiles { config, layers } = match (has("manifest.json"), has("index.json")) {
            (true, _) => only(oci::parse("manifest.json", &self.read_metadata(Path::new("manifest.json"))?)?)?,
            (false, true) => self.in_layout()?,
            (false, false) => return Err(Error::invalid(NOT_AN_IMAGE)),
        };
        if layers.len() > self.limits.layers {
            return Err(Error::too_many("the image", self.limits.layers, "layers"));
        }
        let layers = layers.iter().map(|path| self.checked(path)).collect::<Result<_>>()?;
        Ok(Archive { config: self.read_metadata(&config)?, layers, limits: self.limits })
    }

    fn in_layout(&self) -> Result<ImageFiles> {
        let path_of = |blob: &oci::Descriptor| Path::new("blobs/sha256").join(blob.digest.hex());
        let mut path = PathBuf::from("index.json");
        for _ in 0..MAX_NESTING {
            let manifest = Manifest::parse(&self.read_metadata(&path)?, &self.limits)?;
            if let Some(config) = &manifest.config {
                return Ok(ImageFiles {
                    config: path_of(config),
                    layers: manifest.layers.iter().map(path_of).collect(),
                });
            }
            path = path_of(only(manifest.images().collect())?);
        }
        Err(Error::invalid(NOT_AN_IMAGE))
    }

    fn read_metadata(&self, path: &Path) -> Result<Vec<u8>> {
        match self.checked(path)? {
            (_, file) if file.size() <= self.limits.metadata_bytes => file.to_vec().map_err(damaged),
            _ => Err(Error::too_large(shown(path), self.limits.metadata_bytes)),
        }
    }

    /// A file with its digest. One that is named after a digest must have that digest.
    fn checked(&self, path: &Path) -> Result<(Digest, Blob)> {
        let file = self.files.get(&inside(path.as_os_str().as_bytes())?);
        let file = file.ok_or_else(|| Error::invalid(format!("the archive lacks {}", shown(path))))?;
        let (found, name) = (file.digest().map_err(damaged)?, path.file_prefix().unwrap_or_default().to_string_lossy());
        if let Ok(named) = format!("sha256:{}", name.trim_start_matches("sha256:")).parse::<Digest>() {
            named.check(&found, "blob")?;
        }
        Ok((found, file.clone()))
    }
}

fn only<T>(mut images: Vec<T>) -> Result<T> {
    let count = images.len();
    images
        .pop()
        .filter(|_| count == 1)
        .ok_or_else(|| Error::invalid(format!("the archive has {count} images, not one")))
}
