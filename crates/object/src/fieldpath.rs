//! Paths to a field of an object, such as `spec.ports[0].name` or `metadata.labels[example.org/team]`.
//!
//! Dots separate fields. Brackets hold an index, a field whose name has dots, or the wildcard `*`.

mod access;
mod parse;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use crate::json::escape_pointer;

/// The highest index that [`FieldPath::set`] accepts, since it pads the array up to there.
pub const MAX_INDEX: usize = 1024;

/// The most segments that a path may have.
pub const MAX_DEPTH: usize = 100;

/// A parsed field path.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldPath(Vec<Segment>);

/// One step of a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Segment {
    /// A field of an object.
    Field(String),
    /// An element of an array.
    Index(usize),
    /// Every field or element to [`FieldPath::expand`]; to all else, the field called `*`.
    Wildcard,
}

/// Why a path could not be parsed or followed. It never quotes a value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The text is not a path.
    #[error("invalid field path {path:?}: {problem} at position {position}")]
    Syntax {
        /// The text.
        path: String,
        /// What is wrong with it.
        problem: &'static str,
        /// Where, in bytes from its start.
        position: usize,
    },
    /// The path has more than [`MAX_DEPTH`] segments.
    #[error("a field path may have at most {MAX_DEPTH} segments")]
    TooDeep,
    /// The path would write beyond [`MAX_INDEX`].
    #[error("{0}: the highest index that can be written is {MAX_INDEX}")]
    IndexTooHigh(FieldPath),
    /// There is nothing at this part of the path.
    #[error("{}: no such {}", .0, if matches!(.0.0.last(), Some(Segment::Index(_))) { "element" } else { "field" })]
    NotFound(FieldPath),
    /// The value at this part of the path cannot be entered as the next segment asks.
    #[error("{}: not {expected}", if at.0.is_empty() { "the top level".to_owned() } else { at.to_string() })]
    WrongType {
        /// The path to the value.
        at: FieldPath,
        /// What it would have to be.
        expected: &'static str,
    },
}

impl Error {
    /// Whether the path is sound and the object merely lacks the field.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::NotFound(_))
    }
}

impl FieldPath {
    /// The steps, from the top of the object.
    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    /// Whether the path needs [`expand`](Self::expand).
    pub fn has_wildcard(&self) -> bool {
        self.0.contains(&Segment::Wildcard)
    }

    /// The path as a JSON pointer.
    pub fn to_pointer(&self) -> String {
        let step = |segment: &Segment| match segment.key() {
            Key::Field(name) => format!("/{}", escape_pointer(name)),
            Key::Index(index) => format!("/{index}"),
        };
        self.0.iter().map(step).collect()
    }

    fn prefix(&self, length: usize) -> Self {
        self.0.iter().take(length).cloned().collect()
    }
}

impl Segment {
    fn key(&self) -> Key<'_> {
        match self {
            Self::Field(name) => Key::Field(name),
            Self::Wildcard => Key::Field("*"),
            Self::Index(index) => Key::Index(*index),
        }
    }
}

/// A segment, taken literally.
#[derive(Clone, Copy)]
enum Key<'a> {
    Field(&'a str),
    Index(usize),
}

impl FromStr for FieldPath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse::segments(text).map(Self)
    }
}

impl FromIterator<Segment> for FieldPath {
    fn from_iter<I: IntoIterator<Item = Segment>>(segments: I) -> Self {
        Self(segments.into_iter().collect())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(position, segment)| match segment.key() {
            Key::Index(index) => write!(f, "[{index}]"),
            Key::Field("") => f.write_str("['']"),
            Key::Field(name) if name == "*" || name.contains('.') => write!(f, "[{name}]"),
            Key::Field(name) if position == 0 => f.write_str(name),
            Key::Field(name) => write!(f, ".{name}"),
        })
    }
}
