//! The syntax of field paths.

use super::{Error, MAX_DEPTH, Segment};

pub(super) fn segments(text: &str) -> Result<Vec<Segment>, Error> {
    let refuse = |problem, rest: &str| Error::Syntax { path: text.into(), problem, position: text.len() - rest.len() };
    let mut segments = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix('.') {
            if segments.is_empty() || after.is_empty() {
                return Err(refuse("unexpected '.'", rest));
            }
            if after.starts_with(['.', '[']) {
                return Err(refuse("expected a field name", after));
            }
            rest = after;
        } else if let Some(after) = rest.strip_prefix('[') {
            let (inside, tail) = split_before(after, &['[', ']']);
            rest = match tail.strip_prefix(']') {
                Some(_) if inside.is_empty() => return Err(refuse("empty brackets", rest)),
                Some(tail) => tail,
                None => return Err(refuse("unterminated '['", rest)),
            };
            segments.push(index(inside).unwrap_or_else(|| field(inside)));
        } else if rest.starts_with(']') {
            return Err(refuse("unexpected ']'", rest));
        } else {
            let (name, tail) = split_before(rest, &['.', '[', ']']);
            segments.push(field(name));
            rest = tail;
        }
        if segments.len() > MAX_DEPTH {
            return Err(Error::TooDeep);
        }
    }
    Ok(segments)
}

fn split_before<'a>(text: &'a str, stops: &[char]) -> (&'a str, &'a str) {
    text.split_at(text.find(stops).unwrap_or(text.len()))
}

/// Digits beyond 32 bits, such as an AWS account number, are the name of a field.
fn index(text: &str) -> Option<Segment> {
    let index: u32 = text.parse().ok().filter(|_| !text.starts_with('+'))?;
    index.try_into().ok().map(Segment::Index)
}

fn field(text: &str) -> Segment {
    match text.trim_matches(['\'', '"']) {
        "*" => Segment::Wildcard,
        name => Segment::Field(name.to_owned()),
    }
}
