//! From the events of a YAML parser to nodes, with the meanings that kubectl gives to scalars, keys and merges.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, ScanError, StrInput, Tag};
use serde_json::Value;

use super::node::{Content, Located, Node, Position};
use super::{MAX_ALIASED_VALUES, MAX_DEPTH, Problem};
use crate::yaml::events;
use crate::yaml::plain::{self, Plain};

type Fields = BTreeMap<String, Located>;

/// The documents of a text that starts at `start` in its file.
pub(super) fn documents(source: &str, start: Position) -> Result<Vec<Located>, Problem> {
    let mut reader = Reader::new(source, start);
    let mut documents = Vec::new();
    while let Some((event, at)) = reader.next()? {
        documents.push(reader.node(event, at, 0)?);
    }
    Ok(documents)
}

/// The first document. In it even `kind` may be repeated, as it may for Go.
pub(super) fn first(source: &str) -> Result<Option<Located>, Problem> {
    let mut reader = Reader { one_kind: false, ..Reader::new(source, Position::START) };
    reader.next()?.map(|(event, at)| reader.node(event, at, 0)).transpose()
}

pub(super) fn too_deep(at: Position) -> Problem {
    Problem::new(at, format!("objects and lists may nest at most {MAX_DEPTH} levels deep"))
}

struct Reader<'a> {
    source: &'a str,
    start: Position,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Arc<Node>>,
    aliased: usize,
    /// Whether a second `kind` is taken for a missing `---`.
    one_kind: bool,
}

impl<'a> Reader<'a> {
    fn new(source: &'a str, start: Position) -> Self {
        let parser = events::parser(source);
        Self { source, start, parser, anchors: HashMap::new(), aliased: 0, one_kind: true }
    }

    /// The start of the next node, or `None` at the end of a collection or of the text.
    fn next(&mut self) -> Result<Option<(Event<'a>, Position)>, Problem> {
        while let Some(parsed) = self.parser.next() {
            let (event, span) = parsed.map_err(|error| self.problem(&error))?;
            if let Some(why) = events::ambiguity(self.source, &event, &span) {
                return Err(Problem::new(self.position(&span.start), why));
            }
            match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                event if event.is_node() => return Ok(Some((event, self.position(&span.start)))),
                _ => {}
            }
        }
        Ok(None)
    }

    fn node(&mut self, event: Event<'a>, at: Position, depth: usize) -> Result<Located, Problem> {
        let anchor = event.anchor_id();
        let content = match event {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, at, depth),
            Event::Scalar { value, style, tag, .. } => {
                Content::Scalar(scalar(&value, style, tag.as_deref()).map_err(|message| Problem::new(at, message))?)
            }
            _ if depth == MAX_DEPTH => return Err(too_deep(at)),
            Event::SequenceStart { .. } => Content::List(self.items(depth + 1)?),
            _ => Content::Object(self.fields(depth + 1)?),
        };
        let located = Located::new(at, content);
        if let Some(id) = anchor {
            self.anchors.insert(id, Arc::clone(&located.node));
        }
        Ok(located)
    }

    fn alias(&mut self, anchor: usize, at: Position, depth: usize) -> Result<Located, Problem> {
        let node =
            self.anchors.get(&anchor).ok_or_else(|| Problem::new(at, "an alias cannot be inside its own anchor"))?;
        self.aliased += node.weight;
        if self.aliased > MAX_ALIASED_VALUES {
            return Err(Problem::new(at, format!("aliases may stand for at most {MAX_ALIASED_VALUES} values")));
        }
        if depth + node.height > MAX_DEPTH {
            return Err(too_deep(at));
        }
        Ok(Located { at, node: Arc::clone(node) })
    }

    fn items(&mut self, depth: usize) -> Result<Vec<Located>, Problem> {
        let mut items = Vec::new();
        while let Some((event, at)) = self.next()? {
            items.push(self.node(event, at, depth)?);
        }
        Ok(items)
    }

    fn fields(&mut self, depth: usize) -> Result<Fields, Problem> {
        let mut fields = Fields::new();
        let mut has_kind = false;
        while let Some((event, at)) = self.next()? {
            let is_merge = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let key = key(&self.node(event, at, depth)?)?;
            let Some((event, value_at)) = self.next()? else { break };
            let value = self.node(event, value_at, depth)?;
            if self.one_kind && depth == 1 && key == "kind" {
                if has_kind {
                    return Err(Problem::new(at, "kind: appears twice; is a `---` missing between two objects?"));
                }
                has_kind = true;
            }
            if is_merge {
                merge(&mut fields, &value)?;
            } else {
                fields.insert(key, Located { at, ..value });
            }
        }
        Ok(fields)
    }

    fn position(&self, marker: &Marker) -> Position {
        let margin = if marker.line() == 1 { self.start.column } else { 1 };
        Position { line: self.start.line + marker.line() - 1, column: margin + marker.col() }
    }

    fn problem(&self, error: &ScanError) -> Problem {
        let at = self.position(error.marker());
        // The parser stumbles a line after some mistakes, and blames a plain scalar for a tab somewhere below it.
        let suspects = match error.kind() {
            ErrorKind::RecursionLimitExceeded => return too_deep(at),
            ErrorKind::TabInPlainScalar => at.line..=usize::MAX,
            _ => at.line.saturating_sub(1)..=at.line,
        };
        for (text, line) in self.source.lines().zip(self.start.line..) {
            let is_suspect = suspects.contains(&line) || (line == 1 && text.starts_with("//"));
            if is_suspect && let Some(message) = mistake(text) {
                return Problem::new(Position { line, column: 1 }, message);
            }
        }
        Problem::new(at, format!("invalid YAML: {}", error.info()))
    }
}

/// Mistakes that are hard to see, or that the parser's message would not lead to.
fn mistake(line: &str) -> Option<&'static str> {
    let line = line.trim_start_matches(' ');
    if line.starts_with('\t') {
        Some("this line is indented with a tab; YAML allows only spaces")
    } else if line.starts_with('\u{a0}') || line.contains(":\u{a0}") {
        Some("this line has a no-break space (U+00A0) where YAML needs an ordinary one")
    } else if line.starts_with("//") {
        Some("neither YAML nor JSON has // comments")
    } else {
        line.starts_with("```").then_some("this line is a Markdown fence; remove it")
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    let resolved = || match plain::resolve(text) {
        Plain::Text => Ok(text.into()),
        Plain::Other(value) => Ok(value),
        Plain::NotFinite => Err(format!("{text} is not a number that JSON can hold; put it in quotes")),
    };
    let Some(tag) = tag else {
        return if matches!(style, ScalarStyle::Plain { .. }) { resolved() } else { Ok(text.into()) };
    };
    let name = tag.suffix();
    let value = match name {
        _ if !tag.handle().starts_with("tag:yaml.org,2002:") => Some(text.into()),
        "null" => resolved().ok().filter(Value::is_null),
        "bool" => resolved().ok().filter(Value::is_boolean),
        "int" | "float" => resolved().ok().filter(Value::is_number),
        "binary" => {
            let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok();
            bytes.map(|bytes| String::from_utf8_lossy(&bytes).into())
        }
        _ => Some(text.into()),
    };
    value.ok_or_else(|| format!("the value is not a valid !!{name}"))
}

fn key(key: &Located) -> Result<String, Problem> {
    match &key.node.content {
        Content::Scalar(Value::String(text)) => Ok(text.clone()),
        Content::Scalar(Value::Null) => Err(Problem::new(key.at, "a key cannot be null; put it in quotes")),
        Content::Scalar(other) => Ok(other.to_string()),
        _ => Err(Problem::new(key.at, "a key must be a string; if this is a {{ template }}, render or quote it")),
    }
}

/// `<<` overrides the keys before it, as in kubectl. Among several objects the first wins.
fn merge(fields: &mut Fields, merged: &Located) -> Result<(), Problem> {
    let sources = match &merged.node.content {
        Content::List(items) => items.as_slice(),
        _ => std::slice::from_ref(merged),
    };
    for source in sources.iter().rev() {
        let Content::Object(inherited) = &source.node.content else {
            return Err(Problem::new(source.at, "`<<` needs an object or a list of objects"));
        };
        fields.extend(inherited.clone());
    }
    Ok(())
}
