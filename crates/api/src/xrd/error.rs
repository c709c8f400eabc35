//! The error of generating a CRD.

/// Why an XRD cannot become a CRD.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct CrdError {
    /// The path of the XRD's field that is at fault.
    pub field: String,
    /// What is wrong with it.
    pub problem: String,
}

impl CrdError {
    pub(super) fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into() }
    }
}
