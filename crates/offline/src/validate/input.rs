//! The input of a pipeline step, as the checks of built-in functions see it.

use plumb_api::manifest::Manifest;
use serde_json::Value;

use crate::Diagnostic;

/// A step's input, and where it is written.
#[derive(Clone)]
pub(super) struct Input<'a> {
    pub(super) value: &'a Value,
    pub(super) manifest: &'a Manifest,
    /// Its path in the manifest.
    pub(super) field: String,
}

impl Input<'_> {
    /// The path in the manifest of a field of the input.
    pub(super) fn path(&self, field: &str) -> String {
        format!("{}.{field}", self.field).trim_end_matches('.').to_owned()
    }

    /// Points a diagnostic at a field of the input.
    pub(super) fn locate(&self, diagnostic: Diagnostic, field: &str) -> Diagnostic {
        diagnostic.at(self.manifest, &self.path(field))
    }
}
