//! Images of the programs that Cargo has built, made without Docker.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::PackageImage;

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
/// The base that [`Images::base`] imitates.
const BASE: &str = "gcr.io/distroless/cc-debian12:nonroot";
/// The libraries of that base that a Rust program can have a use for. Whatever needs another would not start on it.
const LIBRARIES: [&str; 8] = ["ld-linux", "libc.", "libdl.", "libgcc_s.", "libm.", "libpthread.", "librt.", "libutil."];
const AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";

pub(super) struct Images {
    /// The folder of Cargo's binaries.
    programs: PathBuf,
}

impl Images {
    pub(super) fn new(programs: &Path) -> Self {
        Self { programs: programs.to_owned() }
    }

    /// Plumbline's image, by following the last stage of the Dockerfile.
    pub(super) fn plumbline(&self) -> PackageImage {
        let dockerfile = fs::read_to_string(Path::new(REPOSITORY).join("Dockerfile")).unwrap();
        let (_, stage) = dockerfile.rsplit_once("\nFROM ").unwrap();
        let mut lines = stage.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        assert_eq!(lines.next(), Some(BASE), "the tests imitate another base than the Dockerfile's");
        let base = self.base(PackageImage::empty(), &["plumb", "plumb-aws"]);
        lines.fold(base, |image, instruction| self.follow(image, instruction))
    }

    /// The image of [the other pods' program](super::pod).
    pub(super) fn pod(&self) -> PackageImage {
        self.with_pod_program(PackageImage::empty())
    }

    pub(super) fn with_pod_program(&self, image: PackageImage) -> PackageImage {
        let image = self.base(image, &["examples/pod"]);
        copy(image, &self.programs.join("examples/pod"), "/usr/local/bin/pod", 0o755).layer().entrypoint(&["pod"])
    }

    fn follow(&self, image: PackageImage, instruction: &str) -> PackageImage {
        let list = |words: &str| serde_json::from_str::<Value>(words).expect("the image has no shell");
        match instruction.split_once(' ').unwrap_or_default() {
            ("COPY", words) => self.follow_copy(image, &Vec::from_iter(words.split(' '))).layer(),
            ("USER", user) => image.with("User", user),
            ("ENTRYPOINT", words) => image.with("Entrypoint", list(words)),
            ("CMD", words) => image.with("Cmd", list(words)),
            ("LABEL" | "EXPOSE", _) => image,
            _ => panic!("the tests cannot follow this line of the Dockerfile: {instruction}"),
        }
    }

    fn follow_copy(&self, image: PackageImage, words: &[&str]) -> PackageImage {
        match words {
            ["--from=programs", "--chmod=755", programs @ .., folder] => {
                programs.iter().map(|program| program.trim_start_matches('/')).fold(image, |image, program| {
                    copy(image, &self.programs.join(program), &format!("{folder}{program}"), 0o755)
                })
            }
            [file, path] => copy(image, &Path::new(REPOSITORY).join(file), path, 0o644),
            _ => panic!("the tests cannot follow this COPY of the Dockerfile: {words:?}"),
        }
    }

    /// Adds what the base image has for some programs, out of this machine's files: libraries, authorities, one user
    /// and no shell.
    fn base(&self, mut image: PackageImage, programs: &[&str]) -> PackageImage {
        let mut libraries = Vec::from_iter(programs.iter().flat_map(|name| libraries(&self.programs.join(name))));
        libraries.sort();
        libraries.dedup();
        for library in libraries {
            let name = library.rsplit('/').next().unwrap();
            assert!(LIBRARIES.iter().any(|known| name.starts_with(known)), "{BASE} may lack {library}");
            image = copy(image, Path::new(&library), &library, 0o755);
        }
        copy(image, Path::new(AUTHORITIES), AUTHORITIES, 0o644)
            .file("etc/passwd", "nonroot:x:65532:65532:nonroot:/home/nonroot:/sbin/nologin\n", 0o644)
            .file("etc/nsswitch.conf", "hosts: files dns\n", 0o644)
            .env(&["PATH=/usr/local/bin:/usr/bin:/bin", &format!("SSL_CERT_FILE={AUTHORITIES}")])
            .with("WorkingDir", "/home/nonroot")
            .layer()
    }
}

fn copy(image: PackageImage, from: &Path, to: &str, mode: u32) -> PackageImage {
    let content = fs::read(from).unwrap_or_else(|error| panic!("cannot put {} in an image: {error}", from.display()));
    image.file(to.trim_start_matches('/'), content, mode)
}

/// The paths of the libraries that a program loads.
fn libraries(program: &Path) -> Vec<String> {
    let output = Command::new("ldd").arg(program).env_remove("LD_LIBRARY_PATH").output().unwrap();
    assert!(output.status.success(), "{} is not built, as `make e2e` would have it", program.display());
    let listing = String::from_utf8(output.stdout).unwrap();
    listing.split_whitespace().filter(|word| word.starts_with('/')).map(str::to_owned).collect()
}
