//! JSON documents, one after another.

use serde_json::{Deserializer, Value};

use super::node::{Content, Located, Position};
use super::{MAX_DEPTH, Problem, yaml};
use crate::yaml::plain::whole;

pub(super) fn documents(source: &str) -> Result<Vec<(Value, Located)>, Problem> {
    let mut stream = Deserializer::from_str(source).into_iter::<Value>();
    let mut documents = Vec::new();
    let mut offset = 0;
    let mut at = Position::START;
    while let Some(value) = stream.next() {
        let mut value = value.map_err(|error| problem(&error))?;
        let consumed = &source[offset..stream.byte_offset()];
        let (gap, text) = consumed.split_at(consumed.len() - consumed.trim_start().len());
        at = at.after(gap);
        normalize(&mut value, 0).ok_or_else(|| yaml::too_deep(at))?;
        documents.push((value, layout(text, at)));
        offset = stream.byte_offset();
        at = at.after(text);
    }
    Ok(documents)
}

/// Nearly all JSON is YAML, whose parser reports places. In the rest, every field is placed at the start.
fn layout(text: &str, start: Position) -> Located {
    let parsed = yaml::documents(text, start).ok().and_then(|mut documents| documents.pop());
    parsed.unwrap_or_else(|| Located::new(start, Content::Scalar(Value::Null)))
}

/// Makes whole numbers integers, as they are in YAML. Gives `None` if the value nests too deeply.
fn normalize(value: &mut Value, depth: usize) -> Option<()> {
    match value {
        Value::Array(_) | Value::Object(_) if depth == MAX_DEPTH => return None,
        Value::Array(items) => items.iter_mut().try_for_each(|item| normalize(item, depth + 1))?,
        Value::Object(fields) => fields.values_mut().try_for_each(|field| normalize(field, depth + 1))?,
        Value::Number(number) => *number = whole(number),
        _ => {}
    }
    Some(())
}

fn problem(error: &serde_json::Error) -> Problem {
    let at = Position { line: error.line(), column: error.column().max(1) };
    let message = error.to_string();
    match message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause) {
        "recursion limit exceeded" => yaml::too_deep(at),
        cause => Problem::new(at, format!("invalid JSON: {cause}")),
    }
}
