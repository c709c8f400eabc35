//! Files that a container's user must be able to read. The data folder above them keeps other users out.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

pub(crate) const READABLE: u32 = 0o755;
pub(crate) const WRITABLE: u32 = 0o777;

/// Replaces a file whole, unless it has that content already: programs reload their certificates on any change.
pub(crate) fn write(path: &Path, content: &[u8]) -> Result<()> {
    if fs::read(path).is_ok_and(|present| present == content) {
        return Ok(());
    }
    let folder = path.parent().unwrap_or(path);
    create(folder, READABLE)?;
    let replace = || {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(content)?;
        file.as_file().set_permissions(Permissions::from_mode(0o644))?;
        file.persist(path).map(drop).map_err(io::Error::from)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

pub(crate) fn create(folder: &Path, mode: u32) -> Result<()> {
    let created = fs::create_dir_all(folder).and_then(|()| fs::set_permissions(folder, Permissions::from_mode(mode)));
    created.with_context(|| format!("cannot create {}", folder.display()))
}

/// Removes what is in a folder, as far as it can. What stays costs only space, and is tried again at the next start.
pub(crate) fn clear(folder: &Path, keep: impl Fn(&str) -> bool) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if !entry.file_name().to_str().is_some_and(&keep) {
            drop(fs::remove_dir_all(entry.path()).or_else(|_| fs::remove_file(entry.path())));
        }
    }
}
