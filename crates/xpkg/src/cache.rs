//! Files named by digest. Each appears whole or not at all, so any number of processes may share the folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tempfile::NamedTempFile;

use crate::Digest;
use crate::blob::Blob;
use crate::error::{IoContext, Result};

const TEMP_PREFIX: &str = "draft-xpkg-";
/// A temporary file that nobody has written to for this long was left by a process that died.
const ABANDONED: Duration = Duration::from_secs(3600);

/// The sorts of entries.
#[derive(Clone, Copy, Debug)]
pub(crate) enum EntryKind {
    /// Manifests, configs and layers, under their own digests.
    Blobs,
    /// Packages that passed their checks, under their images' digests.
    Packages,
    /// Small facts, under the digests of their keys.
    Notes,
}

impl EntryKind {
    const ALL: [Self; 3] = [Self::Blobs, Self::Packages, Self::Notes];

    fn prefix(self) -> &'static str {
        match self {
            Self::Blobs => "blob-",
            Self::Packages => "package-",
            Self::Notes => "note-",
        }
    }
}

/// Where the commands of one user keep packages.
pub fn user_cache_dir() -> PathBuf {
    let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    chosen.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache")).join("plumbline/xpkg")
}

#[derive(Clone, Debug)]
pub(crate) struct Cache {
    pub(crate) folder: PathBuf,
    pub(crate) max_bytes: u64,
}

impl Cache {
    pub(crate) fn get(&self, kind: EntryKind, key: &Digest) -> Option<Blob> {
        let file = File::open(self.path(kind, key)).ok()?;
        // The time only orders eviction, and a read-only cache is still of use.
        let _ = file.set_modified(SystemTime::now());
        Blob::whole(file).ok()
    }

    /// A blob, unless it has been damaged since it was stored.
    pub(crate) fn intact_blob(&self, digest: &Digest) -> Option<Blob> {
        self.get(EntryKind::Blobs, digest).filter(|blob| blob.digest().is_ok_and(|found| found == *digest))
    }

    /// A temporary file in the cache, which disappears unless it is persisted.
    pub(crate) fn temp_file(&self) -> Result<NamedTempFile> {
        self.writing(fs::create_dir_all(&self.folder))?;
        self.writing(tempfile::Builder::new().prefix(TEMP_PREFIX).tempfile_in(&self.folder))
    }

    pub(crate) fn persist(&self, temp_file: NamedTempFile, kind: EntryKind, key: &Digest) -> Result<Blob> {
        let path = self.path(kind, key);
        let kept = temp_file.persist(&path).map_err(|failure| failure.error).and_then(Blob::whole);
        self.evict(self.max_bytes, Some(&path))?;
        self.writing(kept)
    }

    pub(crate) fn put(&self, kind: EntryKind, key: &Digest, bytes: &[u8]) -> Result<()> {
        let mut temp_file = self.temp_file()?;
        self.writing(temp_file.as_file_mut().write_all(bytes))?;
        self.persist(temp_file, kind, key).map(drop)
    }

    pub(crate) fn writing<T>(&self, outcome: io::Result<T>) -> Result<T> {
        outcome.io_context("write in the package cache", &self.folder)
    }

    /// Removes entries, least recently used first, until the rest fit. Files that are not ours stay.
    pub(crate) fn evict(&self, max_bytes: u64, spared: Option<&Path>) -> Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let Ok(metadata) = entry.metadata() else { continue };
            let name = entry.file_name().to_string_lossy().into_owned();
            let used = metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH);
            if name.starts_with(TEMP_PREFIX) && used.elapsed().is_ok_and(|age| age > ABANDONED) {
                self.remove(&entry.path())?;
            } else if is_entry(&name) {
                entries.push((used, metadata.len(), entry.path()));
            }
        }
        entries.sort();
        let mut total: u64 = entries.iter().map(|(_, size, _)| size).sum();
        for (_, size, path) in entries.iter().filter(|(_, _, path)| Some(path.as_path()) != spared) {
            if total <= max_bytes {
                break;
            }
            self.remove(path)?;
            total -= size;
        }
        Ok(())
    }

    fn remove(&self, path: &Path) -> Result<()> {
        match fs::remove_file(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            outcome => self.writing(outcome),
        }
    }

    fn path(&self, kind: EntryKind, key: &Digest) -> PathBuf {
        self.folder.join(format!("{}{}", kind.prefix(), key.hex()))
    }
}

fn is_entry(name: &str) -> bool {
    let key = EntryKind::ALL.iter().find_map(|kind| name.strip_prefix(kind.prefix()));
    key.is_some_and(|hex| format!("sha256:{hex}").parse::<Digest>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_go_first_and_stay_readable_while_open() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache { folder: folder.path().into(), max_bytes: 8 };
        fs::write(folder.path().join("note-to-self"), "not ours, and large").unwrap();
        let [a, b, c] = [b"aaaa", b"bbbb", b"cccc"].map(|bytes| Digest::of(bytes));
        cache.put(EntryKind::Blobs, &a, b"aaaa").unwrap();
        cache.put(EntryKind::Blobs, &b, b"bbbb").unwrap();
        let open = cache.intact_blob(&b).unwrap();
        File::open(cache.path(EntryKind::Blobs, &b)).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        cache.put(EntryKind::Blobs, &c, b"cccc").unwrap();
        assert_eq!([&a, &b, &c].map(|digest| cache.intact_blob(digest).is_some()), [true, false, true]);
        assert_eq!(open.to_vec().unwrap(), b"bbbb");

        fs::write(cache.path(EntryKind::Blobs, &a), "AAAA").unwrap();
        assert!(cache.intact_blob(&a).is_none());
        cache.evict(0, None).unwrap();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
