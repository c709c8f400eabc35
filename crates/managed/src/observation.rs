//! What a provider has seen of a resource that exists.

use plumb_status::readiness::Readiness;
use serde_json::{Map, Value};

/// How many fields a message names before it only counts them.
const MAX_NAMED: usize = 5;

/// The state of an external resource that exists.
#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    /// Where it is not as the spec says, in a stable order.
    pub differences: Vec<Difference>,
    /// Whether it is usable.
    pub readiness: Readiness,
    /// Whether it can take a change.
    pub phase: Phase,
    /// The object's status, without its conditions and generation.
    pub fields: Map<String, Value>,
    /// A merge patch for the object's spec, saved with the intent if the policy allows late initialisation.
    pub late_initialized: Option<Value>,
}

/// A resource that is as it should be.
impl Default for Observation {
    fn default() -> Self {
        Self {
            differences: Vec::new(),
            readiness: Readiness::Ready,
            phase: Phase::Steady,
            fields: Map::new(),
            late_initialized: None,
        }
    }
}

/// Whether a resource can take a change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It can take a change now.
    Steady,
    /// It must first finish the change that the text describes.
    Changing(String),
    /// Its deletion is under way.
    Deleting,
}

/// One field in which a resource is not as the spec says. It has no values, as they may be secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    /// The field's path.
    pub field: String,
    /// Whether the field can be set only at creation.
    pub create_only: bool,
}

impl Difference {
    /// A difference that an update can remove.
    pub fn at(field: impl Into<String>) -> Self {
        Self { field: field.into(), create_only: false }
    }

    /// A difference that no update can remove.
    pub fn create_only(field: impl Into<String>) -> Self {
        Self { field: field.into(), create_only: true }
    }
}

/// The fields for a message, such as `a, b, c, d, e and 2 more`.
pub(crate) fn list_fields<'a>(differences: impl IntoIterator<Item = &'a Difference>) -> String {
    let fields: Vec<&str> = differences.into_iter().map(|difference| difference.field.as_str()).collect();
    match fields.split_at_checked(MAX_NAMED) {
        Some((named, rest)) if !rest.is_empty() => format!("{} and {} more", named.join(", "), rest.len()),
        _ => fields.join(", "),
    }
}
