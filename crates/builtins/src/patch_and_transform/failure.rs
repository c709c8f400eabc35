//! The ways in which a patch can fail.

use plumb_object::fieldpath;

use crate::input::InvalidInput;

/// Why a patch wrote nothing.
pub(super) enum Failure {
    /// There is no value at this path, which the policy may allow.
    Missing(String),
    Error(String),
}

impl From<String> for Failure {
    fn from(why: String) -> Self {
        Self::Error(why)
    }
}

impl From<&InvalidInput> for Failure {
    fn from(invalid: &InvalidInput) -> Self {
        Self::Error(invalid.to_string())
    }
}

impl From<fieldpath::Error> for Failure {
    fn from(error: fieldpath::Error) -> Self {
        if error.is_not_found() { Self::Missing(error.to_string()) } else { Self::Error(error.to_string()) }
    }
}

impl Failure {
    pub(super) fn why(&self) -> &str {
        let (Self::Missing(why) | Self::Error(why)) = self;
        why
    }
}
