//! What discovery says of a kind.

/// What the API server knows of a kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KindFacts {
    /// Whether it is namespaced. With no server to ask, each manifest is taken at its word.
    pub namespaced: Option<bool>,
    /// Whether it has a status subresource.
    pub has_status: bool,
    /// Whether it is a kind of composite or claim.
    pub composes: bool,
}
