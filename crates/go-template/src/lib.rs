//! Go's `text/template`, with Sprig's functions and Helm's `include`, `toYaml` and `fromYaml`.
//!
//! A [`Template`] is parsed against a [`Library`], to which the host may add functions of its own, and rendered on a
//! [`Value`]. [`go`] has the parts of Go's standard library that decide what the output looks like.
//!
//! `gotmpl` parses the actions. `scan` reads the text around them and `lower` checks the result, because that parser
//! is more lenient than Go's. The evaluator is our own, since templates depend on maps that `set` changes in place.
//!
//! No message quotes a value, which may come from a Secret, unless the template passes it to `fail`.

mod call;
mod deep;
mod encode;
mod error;
mod eval;
pub mod go;
mod library;
mod lower;

mod position;
mod run;
mod scan;
#[cfg(test)]
mod tests;
mod tree;
mod value;
mod version;
mod yaml;

use std::any::Any;
use std::collections::HashMap;
use std::time::Instant;

use jiff::Timestamp;

pub use self::call::Library;
use self::error::unsupported;
pub use self::error::{CallError, CallResult, Error};
pub use self::eval::Rendered;

pub use self::position::Position;
pub use self::run::{BYTES_PER_STEP, Run};
pub use self::scan::Delimiters;
pub use self::value::{Element, Entries, IntType, List, Map, NamedText, Object, Struct, Text, Value};

/// The name under which a template can include itself.
const MAIN: &str = "manifests";

/// A parsed template, with those that it defines.
pub struct Template {
    source: String,
    bodies: HashMap<String, Vec<tree::Node>>,
    latent: Vec<Error>,
}

/// How to run a template.
#[derive(Default)]
pub struct Options {
    /// Go's option `missingkey`.
    pub missing_key: MissingKey,
    /// When the run fails for taking too long.
    pub deadline: Option<Instant>,
    /// What the template takes for the current time. Without it, the system's clock is read.
    pub now: Option<Timestamp>,
    /// What the host's own functions get from [`Run::host_data`].
    pub host_data: Option<Box<dyn Any>>,
}

/// What `.key` gives when a map lacks the key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MissingKey {
    /// A value that prints as `<no value>`.
    #[default]
    NoValue,
    /// The zero value of the map's elements.
    Zero,
    /// Nothing: the run fails.
    Error,
}

impl Template {
    /// Parses a template that may call the functions of `library`.
    pub fn parse(source: &str, delimiters: Delimiters<'_>, library: &'static Library) -> Result<Self, Error> {
        lower::template(source, delimiters, library)
    }

    /// Runs the template with `data` as its dot.
    pub fn render(&self, data: Value, options: Options) -> Result<Rendered, Error> {
        eval::render(self, data, options)
    }

    /// The calls that are sure to fail if a run reaches them.
    pub fn latent_problems(&self) -> &[Error] {
        &self.latent
    }
}
