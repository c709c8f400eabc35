//! Reads manifests as kubectl does, and remembers where each field was written.
//!
//! Files are YAML or JSON, in UTF-8 or, with a byte order mark, UTF-16. Lists are flattened, empty documents skipped.
//! A repeated key takes its last value, except that a second `kind` is refused as a forgotten `---`.

mod files;
mod footprint;
mod json;
mod node;
mod simple;
#[cfg(test)]
mod tests;
mod yaml;

use std::fmt;
use std::sync::Arc;

use plumb_object::{ObjectExt, TypeRef};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::files::{files, read, read_value, test_files};
pub use self::footprint::would_exceed;
use self::node::{Located, Position};
use crate::DecodeError;
use crate::decode::{mismatch, missing_field};
use crate::wording::printable;
use plumb_object::fieldpath::{FieldPath, Segment};

/// The size of the largest file.
pub const MAX_FILE_BYTES: usize = 32 << 20;

/// How deep objects and lists may nest.
pub const MAX_DEPTH: usize = 100;

/// How many values the aliases of one file may stand for. Each 32 bytes of text count as one more.
pub const MAX_ALIASED_VALUES: usize = 1_000_000;

/// One Kubernetes object from a file.
#[derive(Clone, Debug)]
pub struct Manifest {
    /// The object. It has an `apiVersion` and a `kind`.
    pub object: Value,
    /// Where it starts.
    pub origin: Origin,
    layout: Located,
    source: Arc<str>,
}

/// A place in a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    /// The file's name, as it was given.
    pub file: String,
    /// The line, from 1. Zero stands for the file as a whole.
    pub line: usize,
    /// The column in characters, from 1.
    pub column: usize,
}

/// Reads `file:line`.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.file))?;
        if self.line > 0 { write!(f, ":{}", self.line) } else { Ok(()) }
    }
}

/// What is wrong with a manifest, and where. It displays without control characters.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{origin}: {}", printable(message))]
pub struct Error {
    /// The place.
    pub origin: Origin,
    /// The field, if there is one, and the problem.
    pub message: String,
}

impl Manifest {
    /// The object's kind and version.
    pub fn type_ref(&self) -> TypeRef {
        self.object.type_ref()
    }

    /// The object as a `T`.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        crate::decode(&self.object).map_err(|error| self.located(&error))
    }

    /// Where a field such as `spec.pipeline[0].step` is written or, if it is not, the nearest field above it.
    pub fn locate(&self, field: &str) -> Origin {
        self.locate_path(&field.parse().unwrap_or_default())
    }

    /// Where the field at a parsed path is written or, if it is not, the nearest field above it.
    pub fn locate_path(&self, field: &FieldPath) -> Origin {
        self.layout.nearest(field.segments()).at.in_file(&self.origin.file)
    }

    /// The object that is written at a field of this one.
    pub fn embedded(&self, field: &str) -> Result<Self, Error> {
        let path: FieldPath = field.parse().unwrap_or_default();
        let object = path.find(&self.object).cloned().unwrap_or_default();
        let layout = self.layout.nearest(path.segments()).clone();
        let embedded = Self::new(object, layout, &self.origin.file, &self.source);
        embedded.check_type()?;
        Ok(embedded)
    }

    /// An error about one field.
    pub fn error(&self, field: &str, problem: impl fmt::Display) -> Error {
        Error { origin: self.locate(field), message: format!("{field}: {problem}") }
    }

    /// The text of the whole file, for showing the lines around a place.
    pub fn source(&self) -> &str {
        &self.source
    }

    fn located(&self, error: &DecodeError) -> Error {
        Error { origin: self.locate_path(&error.field), message: error.to_string() }
    }

    /// Adds this object or, if it is a list, its items.
    fn flatten_into(mut self, manifests: &mut Vec<Self>) -> Result<(), Error> {
        self.check_type()?;
        let TypeRef { api_version, kind } = self.type_ref();
        let is_list = |item_kind: &&str| item_kind.is_empty() || self.object.get("items").is_some();
        let Some(item_kind) = kind.strip_suffix("List").filter(is_list) else {
            manifests.push(self);
            return Ok(());
        };
        let items = match self.object["items"].take() {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            other => return Err(self.error("items", mismatch("a list", &other))),
        };
        for (index, mut object) in items.into_iter().enumerate() {
            // The API server leaves the type out of the items of a typed list.
            if object.is_object() && !item_kind.is_empty() && object.get("kind").or(object.get("apiVersion")).is_none()
            {
                object["apiVersion"] = api_version.as_str().into();
                object["kind"] = item_kind.into();
            }
            let layout = self.layout.nearest(&[Segment::Field("items".into()), Segment::Index(index)]).clone();
            Self::new(object, layout, &self.origin.file, &self.source).flatten_into(manifests)?;
        }
        Ok(())
    }

    fn new(object: Value, layout: Located, file: &str, source: &Arc<str>) -> Self {
        Self { object, origin: layout.at.in_file(file), layout, source: Arc::clone(source) }
    }

    fn check_type(&self) -> Result<(), Error> {
        let refuse = |message| Err(Error { origin: self.origin.clone(), message });
        if !self.object.is_object() {
            return refuse(mismatch("an object with an apiVersion and a kind", &self.object));
        }
        for field in ["apiVersion", "kind"] {
            match &self.object[field] {
                Value::Null => {
                    return refuse(format!("not a Kubernetes object: {}", missing_field(field, &self.object)));
                }
                Value::String(text) if text.is_empty() => return Err(self.error(field, "must not be empty")),
                Value::String(_) => {}
                other => return Err(self.error(field, mismatch("a string", other))),
            }
        }
        Ok(())
    }
}

/// The objects in the contents of one file. The name is only for messages.
pub fn parse(file_name: &str, bytes: &[u8]) -> Result<Vec<Manifest>, Error> {
    let in_file = |Problem { at, message }| Error { origin: at.in_file(file_name), message };
    let source = text(bytes).map_err(in_file)?;
    let mut manifests = Vec::new();
    for (object, layout) in documents(&source).map_err(in_file)? {
        if !object.is_null() {
            Manifest::new(object, layout, file_name, &source).flatten_into(&mut manifests)?;
        }
    }
    Ok(manifests)
}

/// The first YAML document of a text that a program wrote, whatever it holds. An empty one is `null`.
pub fn parse_value(source: &str) -> Result<Value, Error> {
    let simple = Some(source).filter(|source| source.len() <= MAX_FILE_BYTES).and_then(simple::read);
    simple.map_or_else(|| parse_value_fully(source), Ok)
}

fn parse_value_fully(source: &str) -> Result<Value, Error> {
    let root = text(source.as_bytes()).and_then(|source| yaml::first(&source));
    let root = root.map_err(|Problem { at, message }| Error { origin: at.in_file(""), message })?;
    Ok(root.map(|root| root.value()).unwrap_or_default())
}

/// An [`Error`] that does not know its file yet.
struct Problem {
    at: Position,
    message: String,
}

impl Problem {
    fn new(at: Position, message: impl Into<String>) -> Self {
        Self { at, message: message.into() }
    }
}

fn text(bytes: &[u8]) -> Result<Arc<str>, Problem> {
    if bytes.len() > MAX_FILE_BYTES {
        return Err(Problem::new(Position::default(), format!("a file may have at most {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    // The parser would take a NUL for the end of the file.
    match text.find(|c| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER)) {
        Some(at) => Err(Problem::new(Position::START.after(&text[..at]), "not valid text; save the file as UTF-8")),
        None => Ok(text.into()),
    }
}

/// What starts with a brace is JSON, or else YAML in flow style.
fn documents(source: &str) -> Result<Vec<(Value, Located)>, Problem> {
    let as_yaml =
        || Ok(yaml::documents(source, Position::START)?.into_iter().map(|root| (root.value(), root)).collect());
    if source.trim_start().starts_with('{') {
        json::documents(source).or_else(|problem| as_yaml().map_err(|_: Problem| problem))
    } else {
        as_yaml()
    }
}
