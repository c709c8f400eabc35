//! What this crate's unit tests share.

use plumb_api::manifest::{self, Manifest};

pub(crate) fn manifests(text: &str) -> Vec<Manifest> {
    manifest::parse("a.yaml", text.as_bytes()).unwrap()
}

pub(crate) fn manifest(text: &str) -> Manifest {
    manifests(text).remove(0)
}
