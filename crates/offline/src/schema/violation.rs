//! A finding about one field of a value, before it has a place in a file.

use std::fmt;

use plumb_api::fieldpath::{FieldPath, Segment};
use plumb_api::manifest::Manifest;

use crate::{Diagnostic, Level};

/// Something that a schema does not allow, or that cannot be checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Violation {
    pub(crate) path: FieldPath,
    pub(crate) level: Level,
    pub(crate) problem: String,
    pub(crate) help: Option<String>,
}

impl Violation {
    pub(crate) fn error(path: &[Segment], problem: impl Into<String>) -> Self {
        Self { path: path.iter().cloned().collect(), level: Level::Error, problem: problem.into(), help: None }
    }

    pub(super) fn unchecked(path: &[Segment], problem: impl Into<String>) -> Self {
        Self { level: Level::Unchecked, ..Self::error(path, problem) }
    }

    pub(crate) fn help(self, help: Option<String>) -> Self {
        Self { help, ..self }
    }

    pub(crate) fn is_error(&self) -> bool {
        self.level == Level::Error
    }

    /// All in one line, as the API server would answer.
    pub(crate) fn joined(violations: &[Self]) -> String {
        Vec::from_iter(violations.iter().map(Self::to_string)).join("; ")
    }

    /// As a finding about the value that a manifest has at `root`.
    pub(crate) fn within(self, manifest: &Manifest, root: &FieldPath) -> Diagnostic {
        Self { problem: self.to_string(), ..self }.at(manifest, root)
    }

    /// Like [`within`](Self::within), for a problem that needs no path to be understood.
    pub(crate) fn at(self, manifest: &Manifest, root: &FieldPath) -> Diagnostic {
        let place: FieldPath = root.segments().iter().chain(self.path.segments()).cloned().collect();
        Diagnostic::new(self.level, self.problem).at_path(manifest, &place).maybe_help(self.help)
    }

    /// As a finding about something that no file holds.
    pub(crate) fn about(self, subject: &str) -> Diagnostic {
        Diagnostic::new(self.level, format!("{subject}: {self}")).maybe_help(self.help)
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.segments().is_empty() {
            write!(f, "{}: ", self.path)?;
        }
        f.write_str(&self.problem)
    }
}
