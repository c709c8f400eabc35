//! The parts of Go's libraries whose behaviour shows in a program's output: formatting, JSON, parsing and patterns.
//!
//! Go's strings are bytes, which need not be UTF-8, so text is `[u8]` here. It becomes a `String` in
//! [`strings::lossy`].

mod float;
pub mod fmt;
pub mod json;
pub mod quantity;
pub mod strconv;
pub mod strings;
#[cfg(test)]
mod tests;
pub mod time;
mod verbs;

use std::borrow::Cow;
use std::collections::BTreeMap;

/// The longest text that one operation may produce, which is more than Kubernetes stores in one object.
pub const MAX_TEXT: usize = 4 << 20;

/// How deeply a value may nest to be printed. This also stops at a map that contains itself.
const MAX_DEPTH: usize = 200;

/// A value that can stand in for Go's `any`.
pub trait Any: Clone {
    /// What it holds. A type with shared, mutable containers returns shallow copies of them.
    fn shape(&self) -> Shape<'_, Self>;

    /// What `%T` prints. Override it to tell `int` from `int64`, or `[]string` from `[]any`.
    fn type_name(&self) -> &'static str {
        match self.shape() {
            Shape::Nil => "<nil>",
            Shape::Bool(_) => "bool",
            Shape::Int(_) => "int64",
            Shape::Float(_) => "float64",
            Shape::Text(_) => "string",
            Shape::List(_) => "[]interface {}",
            Shape::Map(_) => "map[string]interface {}",
            Shape::Opaque => "struct {}",
        }
    }

    /// The text that this verb prints in its place, as for a type with a `String` method.
    fn text_for(&self, _verb: char, _detail: Detail) -> Result<Option<Vec<u8>>, Error> {
        Ok(None)
    }
}

/// The variants of `%v`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Detail {
    /// `%v`
    #[default]
    Plain,
    /// `%+v`
    FieldNames,
    /// `%#v`
    Source,
}

/// The top level of a value.
pub enum Shape<'a, V: Clone> {
    /// `nil`
    Nil,
    /// A `bool`.
    Bool(bool),
    /// An integer of any type.
    Int(i64),
    /// A `float64`.
    Float(f64),
    /// A `string`.
    Text(&'a [u8]),
    /// A slice.
    List(Cow<'a, [V]>),
    /// A map with strings for keys.
    Map(Cow<'a, BTreeMap<String, V>>),
    /// A struct, which prints only through [`Any::text_for`].
    Opaque,
}

/// Why a value cannot be written out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The text would exceed [`MAX_TEXT`].
    #[error("the result would be longer than {} MiB", MAX_TEXT >> 20)]
    TooLong,
    /// The value nests too deeply, or contains itself.
    #[error("the value nests more than {MAX_DEPTH} deep")]
    TooDeep,
    /// The value is infinite or NaN, and the output is JSON.
    #[error("JSON cannot hold an infinite or undefined number")]
    NotFinite,
    /// Go would print it in a way that is not implemented.
    #[error("the built-in cannot format this type in this way")]
    Unsupported,
}

/// Refuses text of this length, before or while it is built.
pub fn check_length(length: usize) -> Result<(), Error> {
    if length > MAX_TEXT { Err(Error::TooLong) } else { Ok(()) }
}

fn deeper(depth: usize) -> Result<usize, Error> {
    if depth < MAX_DEPTH { Ok(depth + 1) } else { Err(Error::TooDeep) }
}

impl From<Error> for String {
    fn from(error: Error) -> Self {
        error.to_string()
    }
}
