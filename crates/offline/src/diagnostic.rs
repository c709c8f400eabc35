//! What is wrong with a file, and where.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Renderer, Snippet};
use plumb_api::manifest::{self, Manifest, Origin};
use plumb_api::wording::printable_lines;
use plumb_object::ObjectExt;
use plumb_object::fieldpath::FieldPath;
use plumb_schema::{Severity, Violation};
use serde_json::{Value, json};

/// A longer line, as in minified JSON, is not shown.
const MAX_SNIPPET_BYTES: usize = 1000;

/// How much a diagnostic matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// A cluster would refuse this, or it cannot work.
    Error,
    /// A cluster would accept this, but it is probably not what was meant.
    Warning,
    /// Something could not be checked without a cluster, and so has neither passed nor failed.
    Unchecked,
    /// Nothing is wrong, but the output alone would mislead.
    Note,
}

impl Level {
    /// Its name in output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Unchecked => "unchecked",
            Self::Note => "note",
        }
    }
}

impl From<Severity> for Level {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Error => Self::Error,
            Severity::Warning => Self::Warning,
            Severity::Unchecked => Self::Unchecked,
        }
    }
}

/// One finding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    /// Where it is, unless it is about no file in particular.
    pub place: Option<Box<Place>>,
    /// How much it matters.
    pub level: Level,
    /// What is wrong.
    pub message: String,
    /// Lines that show it, such as a difference.
    pub detail: Option<String>,
    /// What to do about it.
    pub help: Option<String>,
}

/// A place in a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// The file, line and column.
    pub origin: Origin,
    /// The path of the field within its object.
    pub field: String,
    /// The text of the line, unless it may hold a secret.
    pub snippet: Option<String>,
}

impl Diagnostic {
    /// An error that has no place yet.
    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Level::Error, message)
    }

    /// A warning that has no place yet.
    pub fn warning(message: impl Into<String>) -> Self {
        Self::new(Level::Warning, message)
    }

    /// A finding that has no place yet.
    pub fn new(level: Level, message: impl Into<String>) -> Self {
        Self { place: None, level, message: message.into(), detail: None, help: None }
    }

    /// Points at a field such as `spec.pipeline[0].step` or, if it is not written, at the nearest field above it.
    #[must_use]
    pub fn at(self, manifest: &Manifest, field: &str) -> Self {
        self.at_path(manifest, &field.parse().unwrap_or_default())
    }

    /// Points at the field with a parsed path or, if it is not written, at the nearest field above it.
    #[must_use]
    pub fn at_path(self, manifest: &Manifest, field: &FieldPath) -> Self {
        self.at_origin(manifest, manifest.locate_path(field), field.to_string())
    }

    /// Points at an exact place within a field.
    #[must_use]
    pub(crate) fn at_origin(mut self, manifest: &Manifest, origin: Origin, field: String) -> Self {
        let snippet = line(manifest.source(), origin.line).filter(|_| manifest.object.kind() != "Secret");
        self.place = Some(Box::new(Place { origin, field, snippet }));
        self
    }

    /// Points at a field, unless it has a place already.
    #[must_use]
    pub fn or_at(self, manifest: &Manifest, field: &str) -> Self {
        if self.place.is_none() { self.at(manifest, field) } else { self }
    }

    /// Adds lines that show what is wrong.
    #[must_use]
    pub fn detail(self, detail: impl Into<String>) -> Self {
        Self { detail: Some(detail.into()), ..self }
    }

    /// Says what to do.
    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        self.maybe_help(Some(help.into()))
    }

    /// Says what to do, if that is known.
    #[must_use]
    pub fn maybe_help(self, help: Option<String>) -> Self {
        Self { help, ..self }
    }

    /// Whether it is an error.
    pub fn is_error(&self) -> bool {
        self.level == Level::Error
    }

    /// As a compiler would show it, with or without colours.
    pub fn render(&self, colour: bool) -> String {
        let level = match self.level {
            Level::Error => annotate_snippets::Level::ERROR,
            Level::Warning => annotate_snippets::Level::WARNING,
            Level::Unchecked | Level::Note => annotate_snippets::Level::NOTE.with_name(self.level.name()),
        };
        let mut group = Group::with_title(level.primary_title(printable_lines(&self.message)));
        if let Some(place) = &self.place {
            group = place.add_to(group);
        }
        if let Some(detail) = &self.detail {
            group = group.element(annotate_snippets::Level::NOTE.message(printable_lines(detail)));
        }
        if let Some(help) = &self.help {
            group = group.element(annotate_snippets::Level::HELP.message(printable_lines(help)));
        }
        if colour { Renderer::styled() } else { Renderer::plain() }.render(&[group])
    }

    /// As `--output json` prints it.
    pub fn to_json(&self) -> Value {
        let place = self.place.as_deref();
        let line = place.filter(|place| place.origin.line > 0);
        json!({
            "level": self.level.name(),
            "message": self.message,
            "detail": self.detail,
            "help": self.help,
            "file": place.map(|place| &place.origin.file),
            "line": line.map(|place| place.origin.line),
            "column": line.map(|place| place.origin.column),
            "field": place.map(|place| &place.field).filter(|field| !field.is_empty()),
            "snippet": place.and_then(|place| place.snippet.as_ref()),
        })
    }
}

/// Turns a schema's [`Violation`] into a [`Diagnostic`].
pub(crate) trait ViolationExt {
    /// Points into the value that a manifest has at `root`. The message starts with the path of the field.
    fn within(self, manifest: &Manifest, root: &FieldPath) -> Diagnostic;

    /// Points into the value that a manifest has at `root`, for a problem that needs no path to be understood.
    fn at(self, manifest: &Manifest, root: &FieldPath) -> Diagnostic;

    /// For an object that no file holds. The message starts with `object`, which describes it.
    fn about(self, object: &str) -> Diagnostic;
}

impl ViolationExt for Violation {
    fn within(self, manifest: &Manifest, root: &FieldPath) -> Diagnostic {
        Self { problem: self.to_string(), ..self }.at(manifest, root)
    }

    fn at(self, manifest: &Manifest, root: &FieldPath) -> Diagnostic {
        let place: FieldPath = root.segments().iter().chain(self.path.segments()).cloned().collect();
        Diagnostic::new(self.severity.into(), self.problem).at_path(manifest, &place).maybe_help(self.help)
    }

    fn about(self, object: &str) -> Diagnostic {
        Diagnostic::new(self.severity.into(), format!("{object}: {self}")).maybe_help(self.help)
    }
}

impl Place {
    fn add_to<'a>(&'a self, group: Group<'a>) -> Group<'a> {
        let Origin { file, line, column } = &self.origin;
        let file = printable_lines(file).replace('\n', " ");
        let Some(text) = &self.snippet else {
            let origin = annotate_snippets::Origin::path(file);
            return group.element(if *line > 0 { origin.line(*line).char_column(*column) } else { origin });
        };
        let start = text.char_indices().nth(column.saturating_sub(1)).map_or(text.len(), |(at, _)| at);
        let span = AnnotationKind::Primary.span(start..text.trim_end().len().max(start));
        group.element(Snippet::source(text).path(file).line_start(*line).annotation(span))
    }
}

/// A file that could not be read as manifests. Nothing is known of its objects, so any of them may be a Secret.
impl From<manifest::Error> for Diagnostic {
    fn from(manifest::Error { origin, message }: manifest::Error) -> Self {
        let is_regular = origin.line > 0 && std::path::Path::new(&origin.file).is_file();
        let source = if is_regular { std::fs::read_to_string(&origin.file).ok() } else { None };
        let has_secret = |source: &String| source.lines().any(|line| line.contains("kind") && line.contains("Secret"));
        let snippet = source.filter(|source| !has_secret(source)).and_then(|source| line(&source, origin.line));
        Self { place: Some(Box::new(Place { origin, field: String::new(), snippet })), ..Self::error(message) }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl std::error::Error for Diagnostic {}

fn line(source: &str, number: usize) -> Option<String> {
    source.lines().nth(number.checked_sub(1)?).filter(|line| line.len() <= MAX_SNIPPET_BYTES).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::manifest;

    #[test]
    fn it_shows_the_file_the_line_and_the_help() {
        let manifest = manifest("apiVersion: v1\nkind: Thing\nspec:\n  sïze: 3\n");
        let diagnostic = Diagnostic::error("no \x1b[2J").at(&manifest, "spec.sïze").help("try this");
        let expected =
            "error: no \\u{1b}[2J\n --> a.yaml:4:3\n  |\n4 |   sïze: 3\n  |   ^^^^^^^\n  |\n  = help: try this";
        assert_eq!(diagnostic.to_string(), expected);
    }

    #[test]
    fn no_line_of_a_secret_is_shown() {
        let manifest = manifest("apiVersion: v1\nkind: Secret\nstringData:\n  pin: 4711\n");
        let diagnostic = Diagnostic::error("no").at(&manifest, "stringData.pin");
        assert_eq!(diagnostic.to_string(), "error: no\n--> a.yaml:4:3");
        assert_eq!(diagnostic.to_json()["snippet"], Value::Null);
    }
}
