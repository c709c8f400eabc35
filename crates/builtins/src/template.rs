//! Go's `text/template`, with the functions that function-go-templating gives it.
//!
//! `gotmpl` parses the actions. [`scan`] reads the text around them and [`lower`] checks the result, because that parser
//! is more lenient than Go's. The evaluator is our own, since templates depend on maps that `set` changes in place.
//!
//! No message quotes a value, which may come from a Secret, unless the template passes it to `fail`.

mod call;
mod encode;
mod eval;
mod library;
mod lower;
mod merge;
mod object;
mod run;
mod scan;
#[cfg(test)]
mod tests;
mod tree;
mod value;
mod yaml;

use std::collections::HashMap;
use std::time::Instant;

pub(crate) use self::eval::Rendered;
pub(crate) use self::object::Condition;
pub(crate) use self::scan::Delimiters;
pub(crate) use self::value::Value;
use crate::circumstances::Circumstances;
use crate::input::{Position, run_the_package};

/// The name under which a template can include itself.
const MAIN: &str = "manifests";

/// A parsed template, with those that it defines.
pub(crate) struct Template {
    source: String,
    bodies: HashMap<String, Vec<tree::Node>>,
    latent: Vec<Error>,
}

/// How to run a template.
#[derive(Default)]
pub(crate) struct Options {
    pub(crate) missing_key: MissingKey,
    pub(crate) deadline: Option<Instant>,
    pub(crate) circumstances: Circumstances,
}

/// What `.key` gives when a map lacks the key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum MissingKey {
    #[default]
    NoValue,
    Zero,
    Error,
}

/// What went wrong, at a byte offset of the template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Error {
    pub(crate) at: usize,
    pub(crate) message: String,
}

/// The result of work that does not know its place in the template.
type Outcome<T> = Result<T, String>;

impl Template {
    pub(crate) fn parse(source: &str, delimiters: Delimiters<'_>) -> Result<Self, Error> {
        lower::template(source, delimiters)
    }

    pub(crate) fn render(&self, data: Value, options: Options) -> Result<Rendered, Error> {
        eval::render(self, data, options)
    }

    /// The calls that are sure to fail if a run reaches them.
    pub(crate) fn latent_problems(&self) -> &[Error] {
        &self.latent
    }
}

impl Error {
    fn new(at: usize, message: impl Into<String>) -> Self {
        Self { at, message: message.into() }
    }
}

/// The line and column of a byte offset.
pub(crate) fn position(text: &str, offset: usize) -> Position {
    let before = &text[..text.floor_char_boundary(offset)];
    let line = before.rsplit('\n').next().unwrap_or_default();
    Position { line: before.matches('\n').count() + 1, column: line.chars().count() + 1 }
}

/// The byte offset of a line and column, or the end if there is no such place.
pub(crate) fn offset(text: &str, Position { line, column }: Position) -> usize {
    let start: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    text[start..].char_indices().nth(column.saturating_sub(1)).map_or(text.len(), |(at, _)| start + at)
}

/// Refuses what the real function would answer, where the built-in could only guess.
fn unsupported(what: impl std::fmt::Display) -> String {
    format!("the built-in does not support {what}; {}", run_the_package())
}
