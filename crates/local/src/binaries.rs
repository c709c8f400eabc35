//! Where the Kubernetes programs come from.

use std::env::consts::{ARCH, OS};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rattler_conda_types::{Channel, ChannelConfig, Subdir};

use crate::download::{Package, install};
use crate::error::{Error, IoContext, Result};
use crate::folder::{create_private, start_staging, try_lock, user_folder};

pub(crate) const ETCD: &str = "etcd";
pub(crate) const API_SERVER: &str = "kube-apiserver";
pub(crate) const CONTROLLER_MANAGER: &str = "kube-controller-manager";
const KUBECTL: &str = "kubectl";

/// Names the cache folder, so it must change whenever [`PACKAGES`] do.
const RELEASE: &str = "kubernetes-1.34.3-etcd-3.4.16";
const PACKAGES: [Package; 3] = [
    Package {
        file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
        sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        programs: &[ETCD],
    },
    Package {
        file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        programs: &[API_SERVER, CONTROLLER_MANAGER],
    },
    Package {
        file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
        sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        programs: &[KUBECTL],
    },
];

/// A folder that holds etcd, kube-apiserver and kube-controller-manager.
#[derive(Clone, Debug)]
pub struct Binaries {
    folder: PathBuf,
    is_pinned: bool,
}

impl Binaries {
    /// The environment variable that names a folder of the user's own binaries.
    pub const VARIABLE: &str = "PLUMB_K8S_BIN";

    /// The user's own binaries if there is such a folder, or else the pinned ones, downloaded on first use.
    pub async fn obtain(own: Option<&Path>) -> Result<Self> {
        match own {
            Some(folder) => Self::in_folder(folder),
            None => Ok(Self { is_pinned: true, ..Self::in_folder(&ensure_pinned(RELEASE, &PACKAGES).await?)? }),
        }
    }

    fn in_folder(folder: &Path) -> Result<Self> {
        let binaries = Self { folder: std::path::absolute(folder).during("resolve", folder)?, is_pinned: false };
        let needed = [ETCD, API_SERVER, CONTROLLER_MANAGER].map(|name| binaries.path(name));
        match needed.into_iter().find(|path| !is_executable(path)) {
            Some(missing) => Err(Error::MissingBinary(missing)),
            None => Ok(binaries),
        }
    }

    /// The kubectl in the folder, which a user's own folder may lack.
    pub fn kubectl(&self) -> Option<PathBuf> {
        Some(self.path(KUBECTL)).filter(|path| is_executable(path))
    }

    pub(crate) fn path(&self, program: &str) -> PathBuf {
        self.folder.join(program)
    }

    /// What the API server needs because of its version and etcd's. Of a user's own binaries, neither is known.
    pub(crate) fn api_server_flags(&self) -> &'static [&'static str] {
        // This etcd cannot serve streaming lists, yet the API server would turn some plain watches into them.
        if self.is_pinned { &["--feature-gates=WatchList=false"] } else { &[] }
    }
}

fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// The folder `release` in the user's cache, with the programs of some packages, which are downloaded on first use.
///
/// It appears whole, by a rename, so its existence is all that later starts need to check.
pub async fn ensure_pinned(release: &str, packages: &[Package]) -> Result<PathBuf> {
    if (OS, ARCH) != ("linux", "x86_64") {
        return Err(Error::UnsupportedPlatform(format!("{OS} on {ARCH}")));
    }
    let cache = user_folder("XDG_CACHE_HOME", ".cache")?;
    let folder = cache.join(release);
    while !folder.exists() {
        create_private(&cache)?;
        match try_lock(&cache.join("download.lock"))? {
            Some(_lock) if !folder.exists() => download_all(&cache, &folder, packages).await?,
            _ => tokio::time::sleep(Duration::from_millis(200)).await,
        }
    }
    Ok(folder)
}

async fn download_all(cache: &Path, folder: &Path, packages: &[Package]) -> Result<()> {
    let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(cache.to_owned()));
    let base = channel.platform_url(Subdir::Linux64);
    let staging = cache.join("download.partial");
    start_staging(&staging)?;
    for package in packages {
        install(base.as_str(), package, &staging).await?;
    }
    fs::rename(&staging, folder).during("create", folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_folder_of_ones_own_must_hold_all_three_programs() {
        let temp = tempfile::tempdir().unwrap();
        let add = |name| std::os::unix::fs::symlink("/bin/sh", temp.path().join(name)).unwrap();
        add(ETCD);
        add(API_SERVER);
        let refusal = Binaries::obtain(Some(temp.path())).await.unwrap_err();
        assert!(matches!(&refusal, Error::MissingBinary(path) if path.ends_with(CONTROLLER_MANAGER)), "{refusal}");

        add(CONTROLLER_MANAGER);
        assert_eq!(Binaries::obtain(Some(temp.path())).await.unwrap().kubectl(), None);
    }
}
