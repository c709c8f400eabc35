//! Walking through the entries of layers, within limits.

use std::cell::Cell;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use tar::EntryType;

use crate::Limits;
use crate::blob::Blob;
use crate::error::{Error, Result, quoted};

/// Long names and extended attributes are held in memory whole.
const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAX_PATH_BYTES: usize = 1024;
const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";

/// One entry of a layer.
pub(crate) struct Item<'a> {
    /// Relative to the root, without `.` or `..`. For a deletion, what is deleted.
    pub(crate) path: PathBuf,
    pub(crate) change: Change,
    /// Where its content starts in the uncompressed archive.
    pub(crate) offset: u64,
    pub(crate) size: u64,
    pub(crate) content: &'a mut dyn Read,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    File {
        is_executable: bool,
    },
    Folder,
    /// Its target is as written.
    Symlink(PathBuf),
    HardLink(PathBuf),
    /// Hides what lower layers have at the path.
    Delete,
    /// Hides what lower layers have in the folder.
    Empty,
    /// A device or a pipe, which is never made.
    Other,
}

/// Reads the layers of one image, and counts their bytes and files against the limits.
pub(crate) struct Walker {
    limits: Limits,
    bytes: u64,
    files: usize,
}

impl Walker {
    pub(crate) fn new(limits: &Limits) -> Self {
        Self { limits: *limits, bytes: 0, files: 0 }
    }

    /// Shows each entry to `visit`. One that is too large is refused by its header, before it is decompressed.
    pub(crate) fn walk(&mut self, layer: &Blob, mut visit: impl FnMut(Item<'_>) -> Result<()>) -> Result<()> {
        let allowance = Cell::new(MAX_HEADER_BYTES);
        let mut archive =
            tar::Archive::new(Metered { inner: layer.decompressed().map_err(damaged)?, left: &allowance });
        for entry in archive.entries().map_err(damaged)? {
            let overlong = || Error::too_large("the header of a file in a layer", MAX_HEADER_BYTES);
            let mut entry = entry.map_err(|error| if allowance.get() == 0 { overlong() } else { damaged(error) })?;
            let size = entry.size();
            self.charge(size.saturating_add(MAX_HEADER_BYTES - allowance.get()))?;
            allowance.set(size);
            let (path, change) = classify(&entry)?;
            visit(Item { path, change, offset: entry.raw_file_position(), size, content: &mut entry })?;
            io::copy(&mut entry, &mut io::sink()).map_err(damaged)?;
            allowance.set(MAX_HEADER_BYTES);
        }
        Ok(())
    }

    fn charge(&mut self, bytes: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        self.files += 1;
        if self.bytes > self.limits.unpacked_bytes {
            return Err(Error::too_large("the unpacked content", self.limits.unpacked_bytes));
        }
        if self.files > self.limits.files {
            return Err(Error::too_many("the image", self.limits.files, "files"));
        }
        Ok(())
    }
}

fn classify(entry: &tar::Entry<'_, impl Read>) -> Result<(PathBuf, Change)> {
    let path = inside(&entry.path_bytes())?;
    let (name, folder) = (path.file_name().unwrap_or_default().as_bytes(), path.parent().unwrap_or(&path));
    if name == OPAQUE {
        return Ok((folder.into(), Change::Empty));
    }
    if let Some(hidden) = name.strip_prefix(WHITEOUT) {
        let is_name = !matches!(hidden, b"" | b"." | b"..");
        return Ok(if is_name {
            (folder.join(OsStr::from_bytes(hidden)), Change::Delete)
        } else {
            (path, Change::Other)
        });
    }
    let target = entry.link_name_bytes().unwrap_or_default();
    let change = match entry.header().entry_type() {
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            Change::File { is_executable: entry.header().mode().is_ok_and(|mode| mode & 0o111 != 0) }
        }
        EntryType::Directory => Change::Folder,
        EntryType::Symlink => Change::Symlink(bounded(&target)?.into()),
        EntryType::Link => Change::HardLink(inside(&target)?),
        _ => Change::Other,
    };
    Ok((path, change))
}

/// A name from an archive as a path beneath its root.
pub(crate) fn inside(name: &[u8]) -> Result<PathBuf> {
    let (written, mut path) = (bounded(name)?, PathBuf::new());
    for component in written.components() {
        match component {
            Component::Normal(name) => path.push(name),
            Component::ParentDir if !path.pop() => {
                return Err(Error::invalid(format!("the path {} leads out of the image", shown(written))));
            }
            _ => {}
        }
    }
    Ok(path)
}

fn bounded(name: &[u8]) -> Result<&Path> {
    let path = Path::new(OsStr::from_bytes(name));
    match name.len() {
        0..=MAX_PATH_BYTES if !name.contains(&0) => Ok(path),
        0..=MAX_PATH_BYTES => Err(Error::invalid(format!("{} is not a path", shown(path)))),
        _ => Err(Error::too_large(format!("the path {}", shown(path)), MAX_PATH_BYTES as u64)),
    }
}

pub(crate) fn shown(path: &Path) -> String {
    quoted(&path.to_string_lossy())
}

pub(crate) fn damaged(error: io::Error) -> Error {
    Error::invalid(format!("a layer is not a sound tar archive: {}", quoted(&error.to_string())))
}

/// A reader that fails once it has given the bytes that are `left`.
struct Metered<'a, R> {
    inner: R,
    left: &'a Cell<u64>,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if buffer.is_empty() {
            return Ok(0);
        }
        if self.left.get() == 0 {
            return Err(io::Error::other("an entry is longer than it states"));
        }
        let read = self.inner.by_ref().take(self.left.get()).read(buffer)?;
        self.left.set(self.left.get() - read as u64);
        Ok(read)
    }
}
