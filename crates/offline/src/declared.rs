//! A typed resource that remembers where it is written.

use std::ops::Deref;

use plumb_api::manifest::Manifest;
use serde::de::DeserializeOwned;

use crate::Diagnostic;

/// A resource, with the manifest that it was read from.
#[derive(Clone, Debug)]
pub struct Declared<T> {
    /// Where each of its fields is written.
    pub manifest: Manifest,
    /// The resource.
    pub value: T,
}

impl<T: DeserializeOwned> Declared<T> {
    /// Reads a manifest as a `T`.
    pub fn new(manifest: Manifest) -> Result<Self, Diagnostic> {
        match plumb_api::decode(&manifest.object) {
            Ok(value) => Ok(Self { manifest, value }),
            Err(error) => Err(Diagnostic::error(error.to_string()).at_path(&manifest, &error.field)),
        }
    }
}

impl<T> Deref for Declared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}
