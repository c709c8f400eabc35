//! A composite's children, which Crossplane calls composed resources: what exists of them, and what their manifests and
//! annotations say.

pub(crate) mod external;
pub(crate) mod job;
pub(crate) mod manifest;
mod moves;
pub(crate) mod observed;
pub(crate) mod order;
pub(crate) mod readiness;
