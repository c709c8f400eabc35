//! Programs that tests and linters run and that Debian lacks.

use std::env::consts::{ARCH, OS};
use std::path::PathBuf;

use plumb_local::{Package, ensure_pinned};

use crate::block_on;

static PACKAGES: [Package; 2] = [
    Package {
        file: "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        sha256: "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
        programs: &["helm"],
    },
    Package {
        file: "actionlint-1.7.12-h8bc977c_0.conda",
        sha256: "1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209",
        programs: &["actionlint"],
    },
];

/// The pinned `helm` or `actionlint`, downloaded on first use. On a platform that has none, the one in `PATH`.
pub fn pinned(program: &str) -> PathBuf {
    let package = PACKAGES.iter().find(|package| package.programs.contains(&program));
    let Some(package) = package.filter(|_| (OS, ARCH) == ("linux", "x86_64")) else { return program.into() };
    let folder = block_on(ensure_pinned(package.file.trim_end_matches(".conda"), std::slice::from_ref(package)));
    folder.unwrap_or_else(|error| panic!("cannot get {program}, which `make tools` downloads: {error}")).join(program)
}
