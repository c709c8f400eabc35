//! Waits for files to be saved.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

/// Polling is cheap, and unlike notifications it works with editors that replace the file and on network drives.
const INTERVAL: Duration = Duration::from_millis(100);

/// When some files, and those in some folders, were last written.
#[derive(PartialEq, Eq)]
pub(super) struct Versions(Vec<(PathBuf, Option<(SystemTime, u64)>)>);

impl Versions {
    pub(super) fn of(paths: &[PathBuf]) -> Self {
        let files = paths.iter().flat_map(|path| plumb_api::manifest::files(path).unwrap_or_default());
        let version =
            |file: &PathBuf| file.metadata().and_then(|metadata| Ok((metadata.modified()?, metadata.len()))).ok();
        Self(files.map(|file| (file.clone(), version(&file))).collect())
    }

    /// Returns once the files have changed and are at rest, so that none is read half written.
    pub(super) async fn until_saved(self, paths: &[PathBuf]) {
        let mut last = Self::of(paths);
        loop {
            tokio::time::sleep(INTERVAL).await;
            let now = Self::of(paths);
            if now != self && now == last {
                return;
            }
            last = now;
        }
    }
}
