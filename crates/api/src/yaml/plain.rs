//! What text without quotes means in the dialect of YAML 1.1 that Kubernetes reads.

use std::ops::RangeInclusive;

use serde_json::{Number, Value};

/// The meaning of a plain scalar.
pub(crate) enum Plain {
    Text,
    /// Null, a boolean or a number.
    Other(Value),
    /// Infinity or NaN, which JSON lacks.
    NotFinite,
}

pub(crate) fn resolve(text: &str) -> Plain {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Plain::Other(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Plain::Other(true.into()),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Plain::Other(false.into())
        }
        ".nan" | ".NaN" | ".NAN" => Plain::NotFinite,
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => Plain::NotFinite,
        _ => number(text).map_or(Plain::Text, |number| Plain::Other(number.into())),
    }
}

/// Whether some reader would take the text for something else, so that it needs quotes.
pub(super) fn is_ambiguous(text: &str) -> bool {
    !matches!(resolve(text), Plain::Text) || is_sexagesimal(text) || timestamp(text).is_some()
}

/// The number as an integer if it is one: Go writes 3.0 as 3.
pub(crate) fn whole(number: &Number) -> Number {
    let digits = number.as_f64().filter(|float| number.is_f64() && float.fract() == 0.0).map(|float| float.to_string());
    digits.and_then(|digits| Number::from_i128(digits.parse().ok()?)).unwrap_or_else(|| number.clone())
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn number(text: &str) -> Option<Number> {
    let between_digits = |pair: &[u8]| !pair.contains(&b'_') || pair.iter().any(u8::is_ascii_digit);
    match text.bytes().next()? {
        b'0'..=b'9' | b'+' | b'-' => {}
        b'.' if !text.ends_with('_') && text.as_bytes().windows(2).all(between_digits) => {}
        _ => return None,
    }
    let text = if text.contains('_') { &text.replace('_', "") } else { text };
    // Rust also parses "inf" and "nan", which `from_f64` refuses.
    integer(text).or_else(|| Number::from_f64(text.parse().ok()?).as_ref().map(whole))
}

pub(super) fn integer(text: &str) -> Option<Number> {
    let magnitude = unsigned(text);
    let (radix, digits) = match magnitude.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &magnitude[2..]),
        [b'0', b'o' | b'O', ..] => (8, &magnitude[2..]),
        [b'0', b'b' | b'B', ..] => (2, &magnitude[2..]),
        [b'0', ..] => (8, magnitude),
        _ => (10, magnitude),
    };
    // Only after a bare 0b does Go's library let a sign follow the prefix.
    if digits.starts_with(['+', '-']) && !text.starts_with("0b") {
        return None;
    }
    let value = i128::from_str_radix(digits, radix).ok()?;
    if text.starts_with('+') && value > i64::MAX.into() {
        return None;
    }
    Number::from_i128(if text.starts_with('-') { -value } else { value })
}

/// Whether the text is a number such as 12:30:45, which YAML 1.1 reads in base 60.
fn is_sexagesimal(text: &str) -> bool {
    let (whole, fraction) = unsigned(text).split_once('.').unwrap_or((unsigned(text), ""));
    let Some((first, rest)) = whole.split_once(':') else { return false };
    first.starts_with(|c: char| c.is_ascii_digit())
        && first.chars().chain(fraction.chars()).all(|c| c.is_ascii_digit() || c == '_')
        && rest.split(':').all(|part| field(part, 1..=2, 0..=59).is_some())
}

/// A real date, alone, with a time after a space, or with a time and a zone after a T.
pub(super) fn timestamp(text: &str) -> Option<()> {
    let (day, time) = text.split_at(text.find(['T', 't', ' ']).unwrap_or(text.len()));
    date(day)?;
    match time.strip_prefix(['T', 't']) {
        None if time.is_empty() => Some(()),
        None => clock(time.trim_start_matches(' ')),
        Some(time) => clock(time.strip_suffix('Z').or_else(|| without_offset(time))?),
    }
}

fn date(text: &str) -> Option<u32> {
    let (year, rest) = text.split_once('-')?;
    let (month, day) = rest.split_once('-')?;
    let year = field(year, 4..=4, 0..=9999)?;
    let days = match field(month, 1..=2, 1..=12)? {
        2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
        2 => 28,
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    };
    field(day, 1..=2, 1..=days)
}

fn clock(text: &str) -> Option<()> {
    let (time, fraction) = text.split_once(['.', ',']).unwrap_or((text, "0"));
    let (hour, rest) = time.split_once(':')?;
    let (minute, second) = rest.split_once(':')?;
    field(hour, 1..=2, 0..=23).and(field(minute, 1..=2, 0..=59)).and(field(second, 1..=2, 0..=59))?;
    (!fraction.is_empty() && fraction.bytes().all(|byte| byte.is_ascii_digit())).then_some(())
}

fn without_offset(text: &str) -> Option<&str> {
    let (time, offset) = text.split_once(['+', '-'])?;
    let (hours, minutes) = offset.split_once(':')?;
    field(hours, 2..=2, 0..=24).and(field(minutes, 2..=2, 0..=60)).map(|_| time)
}

fn field(text: &str, digits: RangeInclusive<usize>, values: RangeInclusive<u32>) -> Option<u32> {
    let well_formed = digits.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|value| well_formed && values.contains(value))
}
