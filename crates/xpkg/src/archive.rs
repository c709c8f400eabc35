//! An image as one file: an `.xpkg`, or what `docker save` and other builders write.

mod members;

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use self::members::Members;
use crate::blob::Blob;
use crate::error::{Error, IoContext, Result};
use crate::image::parent_of;
use crate::oci::{self, Descriptor, Manifest, OCI_MANIFEST, ROLE};
use crate::package::source::{Search, missing};
use crate::{Digest, Limits, Package, Platform};

const CONFIG: &str = "application/vnd.oci.image.config.v1+json";
const LAYER: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

/// An image on this machine. Its methods block.
///
/// Such a file has no place for the annotations of layers, so labels in the config stand in until it is pushed.
#[derive(Clone, Debug)]
pub struct Archive {
    pub(crate) config: Vec<u8>,
    pub(crate) layers: Vec<(Digest, Blob)>,
    pub(crate) limits: Limits,
}

impl Archive {
    /// Reads a file in Docker's format or in the OCI layout, which must hold one image.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).io_context("read", path)?;
        Members::of(file, Limits::default())
            .and_then(|members| members.image())
            .map_err(|error| error.within(path.display()))
    }

    /// The package in it, checked.
    pub fn package(&self) -> Result<Package> {
        let manifest = self.manifest()?;
        let base = manifest.base_layer()?.map(|layer| &layer.digest);
        let mut search = Search::new(&self.limits, base.is_some(), anonymous_file()?);
        for (_, layer) in self.layers.iter().rev().filter(|(digest, _)| base.is_none_or(|base| base == digest)) {
            if let Some(text) = search.look_in(layer)? {
                return Package::check(text, &self.limits);
            }
        }
        Err(missing())
    }

    /// The digest that it has once it is pushed by itself, without annotations.
    pub fn digest(&self) -> Result<Digest> {
        Ok(Digest::of(&self.gzipped()?.manifest()?.to_bytes()))
    }

    /// Writes it in the format of `.xpkg` files, whole or not at all.
    pub fn save(&self, path: &Path) -> Result<()> {
        let image = self.gzipped()?;
        let temp_file = tempfile::NamedTempFile::new_in(parent_of(path)?).io_context("write", path)?;
        image.write(temp_file.as_file()).io_context("write", path)?;
        temp_file.as_file().set_permissions(Permissions::from_mode(0o644)).io_context("write", path)?;
        temp_file.persist(path).map(drop).map_err(|failure| failure.error).io_context("write", path)
    }

    fn write(&self, file: &File) -> io::Result<()> {
        let mut tar = tar::Builder::new(BufWriter::new(file));
        let config = Digest::of(&self.config);
        append(&mut tar, config.as_str(), self.config.len() as u64, self.config.as_slice())?;
        let mut names = Vec::new();
        for (digest, layer) in &self.layers {
            let name = format!("{}.tar.gz", digest.hex());
            if !names.contains(&name) {
                append(&mut tar, &name, layer.size(), layer.reader())?;
            }
            names.push(name);
        }
        let listing = json!([{"Config": config, "RepoTags": null, "Layers": names}]).to_string();
        append(&mut tar, "manifest.json", listing.len() as u64, listing.as_bytes())?;
        tar.into_inner()?.flush()
    }

    pub(crate) fn platform(&self) -> Result<Platform> {
        oci::parse("the image's config", &self.config)
    }

    pub(crate) fn manifest(&self) -> Result<Manifest> {
        let config: Value = oci::parse("the image's config", &self.config)?;
        let describe = |(digest, layer): &(Digest, Blob)| {
            let role = config["config"]["Labels"][label(digest)].as_str();
            let annotations = role.map(|role| (ROLE.into(), role.into())).into_iter().collect();
            Descriptor { annotations, ..Descriptor::new(LAYER, digest.clone(), layer.size()) }
        };
        Ok(Manifest {
            config: Some(Descriptor::new(CONFIG, Digest::of(&self.config), self.config.len() as u64)),
            layers: self.layers.iter().map(describe).collect(),
            ..Manifest::new(OCI_MANIFEST)
        })
    }

    /// A copy of the image with every layer in gzip, which is all that Crossplane's CLI reads from a file.
    pub(crate) fn gzipped(&self) -> Result<Self> {
        let mut layers = Vec::new();
        for (digest, layer) in &self.layers {
            layers.push(if layer.is_gzip() { (digest.clone(), layer.clone()) } else { gzip(layer, &self.limits)? });
        }
        Ok(Self { layers, ..self.clone() })
    }
}

/// The label of the config that holds the role of a layer.
pub(crate) fn label(layer: &Digest) -> String {
    format!("{ROLE}:{layer}")
}

/// Adds a file with no time and no owner, so that equal content gives equal bytes.
pub(crate) fn append(tar: &mut tar::Builder<impl Write>, name: &str, size: u64, content: impl Read) -> io::Result<()> {
    let mut header = tar::Header::new_ustar();
    header.set_size(size);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    tar.append_data(&mut header, name, content)
}

pub(crate) fn gzip(layer: &Blob, limits: &Limits) -> Result<(Digest, Blob)> {
    let mut encoder = GzEncoder::new(anonymous_file()?, Compression::default());
    let mut content = temp_io(layer.decompressed())?.take(limits.unpacked_bytes.saturating_add(1));
    if temp_io(io::copy(&mut content, &mut encoder))? > limits.unpacked_bytes {
        return Err(Error::too_large("the unpacked content", limits.unpacked_bytes));
    }
    let blob = temp_io(encoder.finish().and_then(Blob::whole))?;
    Ok((temp_io(blob.digest())?, blob))
}

pub(crate) fn anonymous_file() -> Result<File> {
    temp_io(tempfile::tempfile())
}

pub(crate) fn temp_io<T>(outcome: io::Result<T>) -> Result<T> {
    outcome.io_context("use a temporary file in", &std::env::temp_dir())
}
