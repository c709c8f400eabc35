//! Package images, built with no code of the program under test.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use tar::{EntryType, Header};

use super::digest_of;

const BLOCK: usize = 512;

/// A package's layer, and any others above it. Paths are written as they are given, even if they lead outside.
#[derive(Clone, Debug)]
pub struct PackageImage {
    pub(super) is_flattened: bool,
    pub(super) platform: Value,
    process: Value,
    finished: Vec<Vec<u8>>,
    /// The digests of the finished layers before compression, which a container runtime checks.
    diff_ids: Vec<String>,
    /// The entries of the layer that is being filled.
    open: Vec<u8>,
}

impl PackageImage {
    /// An image for Linux on this CPU, with this `package.yaml`.
    pub fn new(package_yaml: impl AsRef<[u8]>) -> Self {
        let image = Self { is_flattened: false, ..Self::empty() };
        image.file("package.yaml", package_yaml, 0o644).layer()
    }

    /// An image for Linux on this CPU that is no package.
    pub fn empty() -> Self {
        let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let empty = Self {
            is_flattened: true,
            platform: Value::Null,
            process: json!({}),
            finished: Vec::new(),
            diff_ids: Vec::new(),
            open: Vec::new(),
        };
        empty.platform("linux", architecture)
    }

    /// Leaves out the annotation that says which layer has the package.
    pub fn flattened(self) -> Self {
        Self { is_flattened: true, ..self }
    }

    /// Adds a file.
    pub fn file(self, path: &str, content: impl AsRef<[u8]>, mode: u32) -> Self {
        self.entry(EntryType::Regular, path, "", content.as_ref(), mode)
    }

    /// Adds a symbolic link.
    pub fn symlink(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Symlink, path, target, b"", 0o777)
    }

    /// Adds a hard link.
    pub fn hard_link(self, path: &str, target: &str) -> Self {
        self.entry(EntryType::Link, path, target, b"", 0o644)
    }

    /// Puts what is added next into a new layer.
    pub fn layer(mut self) -> Self {
        if !self.open.is_empty() {
            self.open.extend([0; 2 * BLOCK]);
            self.diff_ids.push(digest_of(&self.open));
            self.finished.push(stored(&std::mem::take(&mut self.open)));
        }
        self
    }

    /// Adds a layer with one file of zeros, which takes a thousandth of its size. No runtime would accept it.
    pub fn zeros(self, path: &str, size: u64) -> Self {
        const PIECE: usize = 1 << 20;
        let mut image = self.layer();
        let mut layer = stored(header(EntryType::Regular, path, "", size, 0o644).as_bytes());
        layer.extend(gzip(&vec![0; PIECE]).repeat(size as usize / PIECE + 2));
        image.finished.push(layer);
        image
    }

    /// Sets the program and its first arguments.
    pub fn entrypoint(self, words: &[&str]) -> Self {
        self.with("Entrypoint", words)
    }

    /// Sets the further arguments.
    pub fn cmd(self, words: &[&str]) -> Self {
        self.with("Cmd", words)
    }

    /// Sets the variables, each as `NAME=value`.
    pub fn env(self, pairs: &[&str]) -> Self {
        self.with("Env", pairs)
    }

    /// Sets what it claims to run on.
    pub fn platform(self, os: &str, architecture: &str) -> Self {
        Self { platform: json!({"os": os, "architecture": architecture}), ..self }
    }

    /// Sets a field of how it is run, such as `User`.
    pub(crate) fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.process[field] = value.into();
        self
    }

    fn entry(mut self, kind: EntryType, path: &str, target: &str, content: &[u8], mode: u32) -> Self {
        self.open.extend(header(kind, path, target, content.len() as u64, mode).as_bytes());
        self.open.extend_from_slice(content);
        self.open.resize(self.open.len().next_multiple_of(BLOCK), 0);
        self
    }

    pub(super) fn layers(&self) -> impl Iterator<Item = Vec<u8>> {
        self.clone().layer().finished.into_iter()
    }

    pub(super) fn config(&self) -> Value {
        let mut config = self.platform.clone();
        config["config"] = self.process.clone();
        config["rootfs"] = json!({"type": "layers", "diff_ids": self.clone().layer().diff_ids});
        config
    }
}

fn header(kind: EntryType, path: &str, target: &str, size: u64, mode: u32) -> Header {
    let mut header = Header::new_gnu();
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(mode);
    header.set_cksum();
    header
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A gzip member whose blocks are not compressed. An unoptimised encoder would take seconds over a program.
fn stored(bytes: &[u8]) -> Vec<u8> {
    let mut member = vec![0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
    for block in bytes.chunks(u16::MAX.into()).chain([&[][..]]) {
        let length = block.len() as u16;
        member.push(block.is_empty().into());
        member.extend([length.to_le_bytes(), (!length).to_le_bytes()].concat());
        member.extend_from_slice(block);
    }
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    member.extend([crc.sum().to_le_bytes(), crc.amount().to_le_bytes()].concat());
    member
}
