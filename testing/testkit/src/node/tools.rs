//! The programs that a node has beside its control plane.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use plumb_local::{Package, ensure_pinned};

use crate::block_on;
use crate::tool::require;

/// Names the cache folder, so it must change whenever the packages below do.
const RELEASE: &str = "node-kubernetes-1.34.3-coredns-1.8.4";
static PINNED: [Package; 3] = [
    Package {
        file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
        sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        programs: &["kube-scheduler"],
    },
    Package {
        file: "kubernetes-node-1.34.3-h6950dcc_0.conda",
        sha256: "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
        programs: &["kubelet", "kube-proxy"],
    },
    Package {
        file: "coredns-1.8.4-ha8f183a_0.tar.bz2",
        sha256: "c08a38880c25d4e5ac2be81f308530d3be55a25b7ee6cbeea67552a449273c7e",
        programs: &["coredns"],
    },
];
/// These are only unpacked. Installing them would start a service, and remove Docker's own containerd.
const FROM_DEBIAN: [&str; 3] = ["containerd", "runc", "containernetworking-plugins"];

pub(super) struct Tools {
    pinned: PathBuf,
    unpacked: PathBuf,
}

impl Tools {
    /// Downloads them on first use.
    pub(super) fn obtain() -> Self {
        ["docker-registry", "ip", "iptables"].into_iter().for_each(require);
        let pinned = block_on(ensure_pinned(RELEASE, &PINNED)).unwrap_or_else(|error| panic!("{error}"));
        let unpacked = pinned.join("debian");
        if !unpacked.exists() {
            unpack_from_debian(&unpacked);
        }
        Self { pinned, unpacked }
    }

    /// A `PATH` in which they come first.
    pub(super) fn path(&self) -> OsString {
        let own = [self.pinned.clone(), self.unpacked.join("usr/bin"), self.unpacked.join("usr/sbin")];
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        std::env::join_paths(own.into_iter().chain(std::env::split_paths(&inherited))).unwrap()
    }

    /// The folder of the CNI plugins.
    pub(super) fn network_plugins(&self) -> PathBuf {
        self.unpacked.join("usr/lib/cni")
    }
}

/// The folder appears whole, by a rename.
fn unpack_from_debian(folder: &Path) {
    let staging = tempfile::tempdir_in(folder.parent().unwrap()).unwrap();
    let run = |command: &mut Command| {
        let missing = format!("the node needs Debian's {}", FROM_DEBIAN.join(", "));
        let output = command.current_dir(&staging).output().unwrap_or_else(|error| panic!("{missing}: {error}"));
        assert!(output.status.success(), "{missing}: {}", String::from_utf8_lossy(&output.stderr));
    };
    run(Command::new("apt-get").arg("update"));
    run(Command::new("apt-get").arg("download").args(FROM_DEBIAN));
    for archive in Vec::from_iter(fs::read_dir(&staging).unwrap()) {
        run(Command::new("dpkg-deb").arg("--extract").arg(archive.unwrap().path()).arg("root"));
    }
    fs::rename(staging.path().join("root"), folder).unwrap();
}
