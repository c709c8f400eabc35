//! Cutting, joining and searching strings. Lengths and offsets count bytes.

use std::rc::Rc;

use memchr::memmem;

use crate::CallResult;
use crate::call::Library;
use crate::encode::joined;
use crate::go::{self, strings};
use crate::run::{ENTRY_STEPS, Run};
use crate::value::{Element, Map, Text, Value};

const ELLIPSIS: &[u8] = b"...";

pub(super) fn add(library: &mut Library) {
    library.add("hello", || "Hello!");
    library.add("contains", |part: Text, text: Text| memmem::find(&text, &part).is_some());
    library.add("hasPrefix", |prefix: Text, text: Text| text.starts_with(&prefix));
    library.add("hasSuffix", |suffix: Text, text: Text| text.ends_with(&suffix));
    library.add("plural", |one: Text, many: Text, count: isize| if count == 1 { one } else { many });

    library.add("trim", |text: String| text.trim().to_owned());
    library.add("trimAll trimall", |set: String, text: String| {
        let set: std::collections::HashSet<char> = set.chars().collect();
        text.trim_matches(|character| set.contains(&character)).to_owned()
    });
    library.add("trimPrefix", |prefix: Text, text: Text| text.strip_prefix(&*prefix).unwrap_or(&text).to_vec());
    library.add("trimSuffix", |suffix: Text, text: Text| text.strip_suffix(&*suffix).unwrap_or(&text).to_vec());
    library.add("trunc", |length: isize, text: Text| {
        let kept = length.unsigned_abs().min(text.len());
        if length < 0 { text[text.len() - kept..].to_vec() } else { text[..kept].to_vec() }
    });
    library.add("substr", substring);
    library.add("abbrev", |width: isize, text: Text| abbreviate(&text, 0, width));
    library.add(
        "abbrevboth",
        |start: isize, width: isize, text: Text| {
            if start > 0 && width < 7 { text.to_vec() } else { abbreviate(&text, start, width) }
        },
    );

    library.add("repeat", |count: isize, text: Text| repeat(&text, count));
    library.add("indent", |width: isize, text: Text| on_new_lines(width, &text).map(|text| text[1..].to_vec()));
    library.add("nindent", |width: isize, text: Text| on_new_lines(width, &text));
    library.add("replace", replace);
    library.add("splitList", |run: Rc<Run>, separator: Text, text: Text| {
        split(&run, &text, &separator, -1).map(|parts| Value::list(Element::Text, parts))
    });
    library.add("split", |run: Rc<Run>, separator: Text, text: Text| split(&run, &text, &separator, -1).map(numbered));
    library.add("splitn", |run: Rc<Run>, separator: Text, limit: isize, text: Text| {
        split(&run, &text, &separator, limit).map(numbered)
    });
}

/// A negative start means the beginning. Otherwise an end that is out of range means the end.
fn substring(start: isize, end: isize, text: Text) -> CallResult<Vec<u8>> {
    let end = usize::try_from(end).ok().filter(|end| *end <= text.len());
    let part = match usize::try_from(start) {
        Ok(start) => text.get(start..end.unwrap_or(text.len())),
        Err(_) => end.map(|end| &text[..end]),
    };
    part.map(<[u8]>::to_vec).ok_or_else(|| "the range is outside the string".into())
}

/// At most `width` bytes that show the one at `start`, with an ellipsis wherever the text was cut.
fn abbreviate(text: &[u8], start: isize, width: isize) -> Vec<u8> {
    let Some(room) = usize::try_from(width).ok().filter(|width| (4..text.len()).contains(width)).map(|width| width - 3)
    else {
        return text.into();
    };
    match usize::try_from(start).unwrap_or(0).min(text.len() - room) {
        ..=4 => [&text[..room], ELLIPSIS].concat(),
        start if start + room < text.len() => [ELLIPSIS, &text[start..start + room - 3], ELLIPSIS].concat(),
        start => [ELLIPSIS, &text[start..]].concat(),
    }
}

fn repeat(text: &[u8], count: isize) -> CallResult<Vec<u8>> {
    let count = usize::try_from(count).map_err(|_| "the count is negative")?;
    go::check_length(text.len().saturating_mul(count))?;
    Ok(text.repeat(count))
}

/// Puts a line break and the indentation before each line.
fn on_new_lines(width: isize, text: &[u8]) -> CallResult<Vec<u8>> {
    let margin = [b"\n".into(), repeat(b" ", width)?].concat();
    let lines = strings::replace_all(text, b"\n", &margin)?;
    Ok([margin, lines].concat())
}

/// The empty string is found around every character.
fn replace(run: Rc<Run>, old: Text, new: Text, text: Text) -> CallResult<Vec<u8>> {
    if !old.is_empty() {
        return Ok(strings::replace_all(&text, &old, &new)?);
    }
    let edge = || std::iter::once(&b""[..]);
    joined(edge().chain(split(&run, &text, b"", -1)?).chain(edge()).map(Ok), &new)
}

fn character_ends(text: &[u8]) -> impl Iterator<Item = usize> {
    strings::runes(text).scan(0, |end, rune| {
        *end += rune.map_or(1, char::len_utf8);
        Some(*end)
    })
}

/// At most `limit` parts, unless that is negative. An empty separator splits into characters.
fn split<'a>(run: &Run, text: &'a [u8], separator: &[u8], limit: isize) -> CallResult<Vec<&'a [u8]>> {
    let limit = usize::try_from(limit).unwrap_or(usize::MAX);
    let cuts: Box<dyn Iterator<Item = usize>> = match separator {
        _ if limit == 0 || (text.is_empty() && separator.is_empty()) => return Ok(Vec::new()),
        [] => Box::new(character_ends(text).filter(|end| *end < text.len())),
        _ => Box::new(memmem::find_iter(text, separator)),
    };
    let (mut parts, mut done) = (Vec::new(), 0);
    for cut in cuts.take(limit - 1).chain([text.len()]) {
        run.spend(2 * ENTRY_STEPS)?;
        parts.push(&text[done..cut]);
        done = cut + separator.len();
    }
    Ok(parts)
}

/// A map from `_0`, `_1` and so on.
fn numbered(parts: Vec<&[u8]>) -> Rc<Map> {
    Map::new(
        Element::Text,
        parts.into_iter().enumerate().map(|(index, part)| (format!("_{index}"), part.into())).collect(),
    )
}
