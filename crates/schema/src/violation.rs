//! A finding about one field of a value.

use std::fmt;

use plumb_object::fieldpath::{FieldPath, Segment};

/// How much a [`Violation`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// The API server would refuse the value.
    Error,
    /// The API server would accept the value, which is probably not what was meant.
    Warning,
    /// Only the API server can tell.
    Unchecked,
}

/// Something that a schema does not allow, or that cannot be checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// The field, from the root of the value that was checked.
    pub path: FieldPath,
    /// How much it matters.
    pub severity: Severity,
    /// What is wrong, without the path.
    pub problem: String,
    /// What to do about it.
    pub help: Option<String>,
}

impl Violation {
    /// A finding without help.
    pub fn new(severity: Severity, path: &[Segment], problem: impl Into<String>) -> Self {
        Self { path: path.iter().cloned().collect(), severity, problem: problem.into(), help: None }
    }

    /// A reason for which the API server would refuse the value.
    pub fn error(path: &[Segment], problem: impl Into<String>) -> Self {
        Self::new(Severity::Error, path, problem)
    }

    pub(crate) fn unchecked(path: &[Segment], problem: impl Into<String>) -> Self {
        Self::new(Severity::Unchecked, path, problem)
    }

    /// Says what to do, if that is known.
    #[must_use]
    pub fn help(self, help: Option<String>) -> Self {
        Self { help, ..self }
    }

    /// Whether the API server would refuse the value.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// All in one line, as the API server would answer.
    pub fn joined(violations: &[Self]) -> String {
        violations.iter().map(Self::to_string).collect::<Vec<_>>().join("; ")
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
