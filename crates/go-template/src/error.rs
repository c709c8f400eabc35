//! Why a template cannot be parsed or run.

use crate::go;

/// What went wrong, and where in the template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    /// The byte offset in the template's source.
    pub at: usize,
    /// What is wrong there.
    pub message: String,
    /// Whether the template may be valid, and needs something of Go's that this engine lacks.
    pub is_unsupported: bool,
}

/// The failure of a function, or of other work that does not know its place in the template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallError {
    pub(crate) message: String,
    is_unsupported: bool,
}

/// The result of a function, or of other work that does not know its place in the template.
pub type CallResult<T> = Result<T, CallError>;

impl Error {
    pub(crate) fn new(at: usize, cause: impl Into<CallError>) -> Self {
        let CallError { message, is_unsupported } = cause.into();
        Self { at, message, is_unsupported }
    }
}

impl CallError {
    /// Puts the name of the function that failed before the message.
    pub(crate) fn in_function(self, name: &str) -> Self {
        Self { message: format!("{name}: {}", self.message), ..self }
    }
}

impl From<String> for CallError {
    fn from(message: String) -> Self {
        Self { message, is_unsupported: false }
    }
}

impl From<&str> for CallError {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

impl From<go::Error> for CallError {
    fn from(error: go::Error) -> Self {
        Self { message: error.to_string(), is_unsupported: error == go::Error::Unsupported }
    }
}

/// Refuses what Go would answer, where this engine could only guess.
pub(crate) fn unsupported(what: impl std::fmt::Display) -> CallError {
    CallError { message: format!("the built-in does not support {what}"), is_unsupported: true }
}
