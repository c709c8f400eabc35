//! What can go wrong, in words that say what to do about it.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a local cluster could not start or go on.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message documents it")]
pub enum Error {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("the disk of {} is full: {lack}; make room, or choose another --data-dir", path.display())]
    DiskFull { path: PathBuf, lack: String },
    #[error("neither {0} nor HOME is set, so there is no default folder")]
    NoHome(&'static str),
    #[error("{} is not empty and holds no Plumbline cluster; choose another folder", .0.display())]
    ForeignFolder(PathBuf),
    #[error("{} has format {found}, and this plumb reads up to {known}; use a newer plumb", path.display())]
    NewerFormat { path: PathBuf, found: u32, known: u32 },
    #[error("{} is in use by another `plumb up`; stop that one or choose another folder", .0.display())]
    Locked(PathBuf),
    #[error("{} is not an executable file; the folder must hold etcd, kube-apiserver and kube-controller-manager",
        .0.display())]
    MissingBinary(PathBuf),
    #[error("no Kubernetes binaries are pinned for {0}; set PLUMB_K8S_BIN to a folder with your own")]
    UnsupportedPlatform(String),
    #[error("cannot download {url}: {cause}; without network, set PLUMB_K8S_BIN to a folder with your own binaries")]
    Download { url: String, cause: String },
    #[error("{url} has SHA-256 {found} in place of {expected}, so it was not used")]
    Checksum { url: String, expected: String, found: String },
    #[error("cannot unpack {file}: {cause}")]
    Unpack { file: &'static str, cause: String },
    #[error("port {0} of 127.0.0.1 is in use")]
    PortInUse(u16),
    #[error("found no free port on 127.0.0.1")]
    NoFreePort,
    #[error("cannot make a certificate: {0}")]
    Certificate(#[from] rcgen::Error),
    #[error("cannot set up an HTTP client: {0}")]
    Client(#[from] reqwest::Error),
    #[error("{name} ended ({status}). The end of {}:\n{tail}", log.display())]
    Died { name: &'static str, status: ExitStatus, log: PathBuf, tail: String },
    #[error("{name} was not ready within {waited:?}. The end of {}:\n{tail}", log.display())]
    NotReady { name: &'static str, waited: Duration, log: PathBuf, tail: String },
}

/// Names the action and the file in an I/O error.
pub(crate) trait IoContext<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn during(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.to_owned(), cause })
    }
}
