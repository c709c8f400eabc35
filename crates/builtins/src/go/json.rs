//! Go's `json.Marshal`, whose exact bytes matter because compositions hash them.

use super::strings::runes;
use super::{Any, Error, Shape, check_length, deeper, float, strconv};

/// Compact JSON with sorted keys, and with the characters that are special in HTML escaped.
pub(crate) fn marshal<V: Any>(value: &V) -> Result<String, Error> {
    let mut out = String::new();
    write(value, 0, &mut out)?;
    Ok(out)
}

fn write<V: Any>(value: &V, depth: usize, out: &mut String) -> Result<(), Error> {
    match value.shape() {
        Shape::Nil => out.push_str("null"),
        Shape::Bool(flag) => out.push_str(&flag.to_string()),
        Shape::Int(number) => out.push_str(&number.to_string()),
        Shape::Float(number) => out.push_str(&float(number)?),
        Shape::Text(text) => string(text, out),
        Shape::List(items) => container(['[', ']'], items.iter().map(|item| (None, item)), depth, out)?,
        Shape::Map(map) => container(['{', '}'], map.iter().map(|(key, value)| (Some(key), value)), depth, out)?,
    }
    check_length(out.len())
}

fn container<'a, V: Any + 'a>(
    [opening, closing]: [char; 2],
    entries: impl Iterator<Item = (Option<&'a String>, &'a V)>,
    depth: usize,
    out: &mut String,
) -> Result<(), Error> {
    out.push(opening);
    for (position, (key, value)) in entries.enumerate() {
        if position > 0 {
            out.push(',');
        }
        if let Some(key) = key {
            string(key.as_bytes(), out);
            out.push(':');
        }
        write(value, deeper(depth)?, out)?;
    }
    out.push(closing);
    Ok(())
}

fn float(number: f64) -> Result<String, Error> {
    match number.abs() {
        magnitude if !magnitude.is_finite() => Err(Error::NotFinite),
        0.0 | 1e-6..1e21 => Ok(strconv::format_float(number)),
        magnitude => {
            let sign = if number < 0.0 { "-" } else { "" };
            Ok(format!("{sign}{}", float::scientific(magnitude, None).replace("e-0", "e-")))
        }
    }
}

fn string(text: &[u8], out: &mut String) {
    out.push('"');
    for rune in runes(text) {
        match rune {
            Ok(special @ ('"' | '\\')) => out.extend(['\\', special]),
            Ok('\u{8}') => out.push_str("\\b"),
            Ok('\u{c}') => out.push_str("\\f"),
            Ok('\n') => out.push_str("\\n"),
            Ok('\r') => out.push_str("\\r"),
            Ok('\t') => out.push_str("\\t"),
            Ok(special @ (..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}')) => {
                out.push_str(&format!("\\u{:04x}", u32::from(special)));
            }
            Ok(plain) => out.push(plain),
            Err(_) => out.push_str("\\ufffd"),
        }
    }
    out.push('"');
}
