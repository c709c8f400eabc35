//! `toYaml` and `fromYaml`, in the dialect of `gopkg.in/yaml.v3`.

use std::collections::{BTreeMap, HashMap};

use granit_parser::{Event, Parser, ScalarStyle, StrInput};
use plumb_api::yaml::events;
use plumb_api::yaml::v3::{self, Node, Scalar};

use super::encode::printed;
use super::run::Run;
use super::value::{IntType, Object, Value};
use super::{CallResult, unsupported};
use crate::go::strings;
use crate::go::time::{self, Time};

const TIMESTAMPS: [&str; 4] = ["2006-1-2T15:4:5Z07:00", "2006-1-2t15:4:5Z07:00", "2006-1-2 15:4:5", "2006-1-2"];

impl Run {
    pub(super) fn yaml(&self, value: &Value, depth: usize) -> CallResult<Node> {
        let depth = self.enter(value, depth)?;
        // Each line of a string is indented anew.
        let charge_for_margins = |text: &[u8]| self.spend(memchr::memchr_iter(b'\n', text).count() * depth / 4);
        let field = |key: &str, value: &Value| {
            charge_for_margins(key.as_bytes())?;
            Ok((key.to_owned(), self.yaml(value, depth)?))
        };
        Ok(match value {
            Value::Missing | Value::Nil => Node::Verbatim("null".into()),
            Value::Int(number, r#type) if *r#type != IntType::Duration => Node::Verbatim(number.to_string()),
            Value::Float(number) if number.is_nan() => Node::Verbatim(".nan".into()),
            Value::Float(f64::INFINITY) => Node::Verbatim(".inf".into()),
            Value::Float(f64::NEG_INFINITY) => Node::Verbatim("-.inf".into()),
            Value::Bool(_) | Value::Int(..) | Value::Float(_) => Node::Verbatim(strings::lossy(&printed(value)?)),
            Value::Text(_) | Value::Named(_) => {
                let text = value.as_text().unwrap_or_default();
                charge_for_margins(text)?;
                Node::Text(str::from_utf8(text).map_err(|_| unsupported("YAML of text that is not UTF-8"))?.into())
            }
            Value::List(list) => {
                Node::List(list.items.borrow().iter().map(|v| self.yaml(v, depth)).collect::<CallResult<_>>()?)
            }
            Value::Map(map) => Node::map(
                map.entries.borrow().iter().map(|(k, v)| field(k, v)).collect::<CallResult<Vec<_>>>()?.into_iter(),
            ),
            Value::Object(object) => match &**object {
                Object::Time(time) => Node::Verbatim(time.format(time::RFC3339_NANO)),
                Object::WrappedTime(time) => Node::Text(time.format(time::RFC3339_NANO)),
                Object::Version { version, .. } => Node::Text(version.to_string()),
                other => Node::Fields(
                    other.fields().iter().map(|(k, v)| field(&k.to_lowercase(), v)).collect::<CallResult<_>>()?,
                ),
            },
        })
    }
}

/// The first document of a text.
pub(super) fn read(run: &Run, text: &str) -> CallResult<Value> {
    // The parser would take it for the end of the text.
    if text.contains('\0') {
        return Err("YAML cannot hold a NUL".into());
    }
    let mut reader = Reader { run, text, parser: events::parser(text), anchors: HashMap::new() };
    reader.next()?.map_or(Ok(Value::Nil), |event| reader.node(event, 0))
}

struct Reader<'a> {
    run: &'a Run,
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Value>,
}

impl<'a> Reader<'a> {
    /// The start of the next node, or `None` at the end of a collection or of the text.
    fn next(&mut self) -> CallResult<Option<Event<'a>>> {
        for parsed in self.parser.by_ref() {
            let (event, span) =
                parsed.map_err(|error| format!("line {} of the YAML: {}", error.marker().line(), error.info()))?;
            if let Some(why) = events::ambiguity(self.text, &event, &span) {
                return Err(format!("line {} of the YAML: {why}", span.start.line()).into());
            }
            match event {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                event if event.is_node() => return Ok(Some(event)),
                _ => {}
            }
        }
        Ok(None)
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> CallResult<Value> {
        let (anchor, inner) = (event.anchor_id(), self.run.enter(&Value::Nil, depth)?);
        let value = match event {
            Event::Alias { anchor_id, .. } => {
                return self
                    .run
                    .deep_copy(self.anchors.get(&anchor_id).ok_or("an alias is inside its own anchor")?, depth);
            }
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, tag: None, .. } => plain(&value)?,
            Event::Scalar { value, tag, .. } if tag.as_ref().is_none_or(|tag| tag.suffix() == "str") => {
                Value::from(&*value)
            }
            Event::Scalar { .. } => return Err(unsupported("tags other than !!str")),
            Event::SequenceStart { .. } => self.items(inner)?.into(),
            _ => Value::dict(self.fields(inner)?),
        };
        if let Some(anchor) = anchor {
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn items(&mut self, depth: usize) -> CallResult<Vec<Value>> {
        let mut items = Vec::new();
        while let Some(event) = self.next()? {
            items.push(self.node(event, depth)?);
        }
        Ok(items)
    }

    fn fields(&mut self, depth: usize) -> CallResult<BTreeMap<String, Value>> {
        let (mut fields, mut inherited) = (BTreeMap::new(), None);
        while let Some(event) = self.next()? {
            let is_merge = matches!(event.scalar(), Some(("<<", ScalarStyle::Plain { .. })));
            let Value::Text(key) = self.node(event, depth)? else { return Err(unsupported("keys other than strings")) };
            let value = self.next()?.map_or(Ok(Value::Nil), |event| self.node(event, depth))?;
            let earlier = if is_merge { inherited.replace(value) } else { fields.insert(strings::lossy(&key), value) };
            if earlier.is_some() {
                return Err("a key is repeated".into());
            }
        }
        let sources = match inherited {
            Some(Value::List(sources)) => sources.items.borrow().clone(),
            other => Vec::from_iter(other),
        };
        for source in sources {
            let Value::Map(source) = source else { return Err("`<<` needs a map or a list of maps".into()) };
            for (key, value) in source.entries.borrow().iter() {
                fields.entry(key.clone()).or_insert_with(|| value.clone());
            }
        }
        Ok(fields)
    }
}

fn plain(text: &str) -> CallResult<Value> {
    Ok(match v3::resolve(text) {
        Scalar::Null => Value::Nil,
        Scalar::Bool(flag) => flag.into(),
        Scalar::Float(number) => number.into(),
        Scalar::Text => text.into(),
        Scalar::Integer(number) => isize::try_from(number).map_err(|_| unsupported("an integer beyond 2^63"))?.into(),
        Scalar::Timestamp => {
            let time = TIMESTAMPS.iter().find_map(|layout| Time::parse(layout, text));
            Object::Time(time.ok_or_else(|| unsupported("this timestamp"))?).into()
        }
    })
}
