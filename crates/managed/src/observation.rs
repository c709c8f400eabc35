//! What a provider has seen of a thing that exists.

use plumb_status::readiness::Readiness;
use serde_json::{Map, Value};

/// How many fields a message names before it only counts them.
const MAX_NAMED: usize = 5;

/// How an existing thing stands.
#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    /// Where it is not as the spec says, in a stable order.
    pub differences: Vec<Difference>,
    /// Whether it is usable.
    pub readiness: Readiness,
    /// Whether it can take a change.
    pub phase: Phase,
    /// The object's status, but for its conditions and generation.
    pub fields: Map<String, Value>,
    /// A merge patch for the object's spec, saved with the intent if the policy allows late initialisation.
    pub late_initialized: Option<Value>,
}

/// A thing that is as it should be.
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

/// Whether a thing can take a change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    /// It can.
    Steady,
    /// It must first finish one, which this describes.
    Changing(String),
    /// Its deletion is under way.
    Deleting,
}

/// One field in which a thing is not as the spec says. It has no values, as they may be secret.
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

/// Reads `a, b, c, d, e and 2 more`.
pub(crate) fn name_fields<'a>(differences: impl IntoIterator<Item = &'a Difference>) -> String {
    let fields: Vec<&str> = differences.into_iter().map(|difference| difference.field.as_str()).collect();
    match fields.split_at_checked(MAX_NAMED) {
        Some((named, rest)) if !rest.is_empty() => format!("{} and {} more", named.join(", "), rest.len()),
        _ => fields.join(", "),
    }
}
