//! Tells that a disk is full. A program that dies of it cannot say so, since its log is on that disk too.

use std::path::Path;

use rustix::fs::statvfs;
use rustix::process::geteuid;

use crate::error::{Error, Result};

/// etcd reserves 64 MB for its log, and as much again for the next.
const TO_CREATE_MIB: u64 = 150;
/// A cluster that exists has the first of those.
const TO_RUN_MIB: u64 = 75;
/// A cluster that runs has reserved what it needs, so only a disk with next to nothing left explains a failure.
const TO_WRITE_MIB: u64 = 2;

/// Fails if the disk of a cluster's folder has too little room for it. A disk that does not tell is taken to have enough.
pub fn check_room(folder: &Path) -> Result<()> {
    check_free(folder, needed_to_start(folder))
}

/// Fails if the disk of a running cluster's folder takes no more writes.
pub fn check_not_full(folder: &Path) -> Result<()> {
    check_free(folder, TO_WRITE_MIB)
}

fn needed_to_start(folder: &Path) -> u64 {
    if folder.join("etcd/member/wal").exists() { TO_RUN_MIB } else { TO_CREATE_MIB }
}

fn check_free(folder: &Path, needed: u64) -> Result<()> {
    let Some(disk) = folder.ancestors().find_map(|path| statvfs(path).ok()) else { return Ok(()) };
    let free_blocks = if geteuid().is_root() { disk.f_bfree } else { disk.f_bavail };
    let room = Room {
        mib: (disk.f_blocks > 0).then(|| free_blocks.saturating_mul(disk.f_frsize) >> 20),
        files: (disk.f_files > 0).then_some(disk.f_ffree),
    };
    room.check(folder, needed)
}

/// What is free on a disk, as far as its filesystem counts it.
struct Room {
    mib: Option<u64>,
    files: Option<u64>,
}

impl Room {
    fn check(&self, folder: &Path, needed: u64) -> Result<()> {
        let lack = match (self.mib, self.files) {
            (Some(free), _) if free < needed => format!("{free} MiB are free, and the cluster needs {needed}"),
            (_, Some(0)) => "it has no inode left".to_owned(),
            _ => return Ok(()),
        };
        Err(Error::DiskFull { path: folder.to_owned(), lack })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_cluster_needs_more_room_than_one_that_exists_and_an_unknown_amount_is_enough() {
        let temp = tempfile::tempdir().unwrap();
        let said = |mib, files| {
            Room { mib, files }.check(temp.path(), needed_to_start(temp.path())).map_err(|error| error.to_string())
        };
        assert!(said(Some(100), None).unwrap_err().contains("is full: 100 MiB are free, and the cluster needs 150"));
        assert!(said(Some(1000), Some(0)).unwrap_err().contains("no inode left"));
        assert_eq!(said(None, None), Ok(()));

        std::fs::create_dir_all(temp.path().join("etcd/member/wal")).unwrap();
        assert_eq!([100, 74].map(|mib| said(Some(mib), Some(9)).is_ok()), [true, false]);
    }
}
