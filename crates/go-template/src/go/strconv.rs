//! Go's `strconv`, where it differs from Rust's parsing and escaping.

use std::sync::LazyLock;

use regex::Regex;

use super::float;
use super::strings::runes;

/// `ParseBool`.
pub fn parse_bool(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// `ParseInt` with base 0, which takes the prefixes of Go's literals, and underscores between digits.
pub(crate) fn parse_int(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', _, ..] => (16, format!("0{}", &unsigned[2..])),
        [b'0', b'o' | b'O', _, ..] => (8, format!("0{}", &unsigned[2..])),
        [b'0', b'b' | b'B', _, ..] => (2, format!("0{}", &unsigned[2..])),
        [b'0', ..] => (8, unsigned.to_owned()),
        [b'1'..=b'9', ..] => (10, unsigned.to_owned()),
        _ => return None,
    };
    let magnitude = i128::from_str_radix(&without_underscores(&digits, radix)?, radix).ok()?;
    (if text.starts_with('-') { -magnitude } else { magnitude }).try_into().ok()
}

/// `ParseFloat`, which takes underscores between digits and hexadecimal, and refuses what overflows.
pub fn parse_float(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase();
    let finite = |number: &f64| number.is_finite();
    let magnitude = match (unsigned.as_str(), unsigned.strip_prefix("0x")) {
        ("inf" | "infinity", _) => f64::INFINITY,
        ("nan", _) if unsigned.len() == text.len() => f64::NAN,
        // The zero lets an underscore follow the prefix.
        (_, Some(digits)) if !digits.starts_with('p') && !digits.starts_with(".p") => {
            parse_hexadecimal(&without_underscores(&format!("0{digits}"), 16)?).filter(finite)?
        }
        _ if unsigned.starts_with(['+', '-']) => return None,
        _ => without_underscores(&unsigned, 10)?.parse().ok().filter(finite)?,
    };
    Some(if text.starts_with('-') { -magnitude } else { magnitude })
}

fn without_underscores(text: &str, radix: u32) -> Option<String> {
    let digit = |character: char| character.is_digit(radix);
    let between_digits = |(at, _)| text[..at].ends_with(digit) && text[at + 1..].starts_with(digit);
    text.match_indices('_').all(between_digits).then(|| text.replace('_', ""))
}

fn parse_hexadecimal(text: &str) -> Option<f64> {
    let (mantissa, exponent) = text.split_once('p')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut exponent = i64::from(exponent.parse::<i32>().ok()?) - 4 * fraction.len() as i64;
    let mut bits = 0u64;
    for digit in whole.chars().chain(fraction.chars()) {
        let digit = u64::from(digit.to_digit(16)?);
        if bits >> 60 == 0 {
            bits = bits << 4 | digit;
        } else {
            // Digits beyond a double's precision only decide which way it rounds.
            bits |= digit.min(1);
            exponent += 4;
        }
    }
    let exponent = exponent.clamp(-2000, 2000) as i32;
    Some(bits as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}

/// `FormatFloat(number, 'f', -1, 64)`.
pub fn format_float(number: f64) -> String {
    match number {
        f64::INFINITY => "+Inf".into(),
        f64::NEG_INFINITY => "-Inf".into(),
        _ if number.is_sign_negative() && !number.is_nan() => format!("-{}", float::fixed(-number, None)),
        _ => float::fixed(number, None),
    }
}

/// A Go literal between these quotes, and in ASCII alone if asked.
pub(crate) fn quote(text: &[u8], mark: char, ascii: bool) -> String {
    let mut out = String::from(mark);
    for rune in runes(text) {
        match rune {
            Ok(special) if special == mark || special == '\\' => out.extend(['\\', special]),
            Ok(plain) if is_printable(plain) && (plain.is_ascii() || !ascii) => out.push(plain),
            Ok(control @ '\u{7}'..='\r') => out.extend(['\\', char::from(b"abtnvfr"[control as usize - 7])]),
            Ok(other @ ..='\u{7f}') => out.push_str(&format!("\\x{:02x}", u32::from(other))),
            Ok(other @ ..='\u{ffff}') => out.push_str(&format!("\\u{:04x}", u32::from(other))),
            Ok(other) => out.push_str(&format!("\\U{:08x}", u32::from(other))),
            Err(byte) => out.push_str(&format!("\\x{byte:02x}")),
        }
    }
    out.push(mark);
    out
}

/// The bytes that a string literal stands for, given with its quotes.
pub(crate) fn unquote(literal: &str) -> Option<Vec<u8>> {
    let mut rest = literal.get(1..literal.len().checked_sub(1)?)?;
    if literal.starts_with('`') {
        return Some(rest.replace('\r', "").into_bytes());
    }
    let mut out = Vec::new();
    while let Some((plain, escape)) = rest.split_once('\\') {
        out.extend(plain.bytes());
        let code = |digits, radix| {
            let digits: &str = escape.get(digits).filter(|digits: &&str| !digits.starts_with('+'))?;
            u32::from_str_radix(digits, radix).ok()
        };
        let utf8 = |code| char::from_u32(code).map(|character| character.to_string().into_bytes());
        let (bytes, length) = match escape.chars().next()? {
            itself @ ('\\' | '"') => (vec![itself as u8], 1),
            'x' => (vec![code(1..3, 16)?.try_into().ok()?], 3),
            '0'..='7' => (vec![code(0..3, 8)?.try_into().ok()?], 3),
            'u' => (utf8(code(1..5, 16)?)?, 5),
            'U' => (utf8(code(1..9, 16)?)?, 9),
            letter => (vec![7 + "abtnvfr".find(letter)? as u8], 1),
        };
        out.extend(bytes);
        rest = &escape[length..];
    }
    out.extend(rest.bytes());
    Some(out)
}

pub(super) fn can_backquote(text: &[u8]) -> bool {
    runes(text).all(|rune| rune.is_ok_and(|c| c == '\t' || !(c.is_ascii_control() || c == '`' || c == '\u{feff}')))
}

pub(crate) fn is_printable(character: char) -> bool {
    static GRAPHIC: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"[\pL\pM\pN\pP\pS]").ok());
    if character.is_ascii() {
        return !character.is_ascii_control();
    }
    GRAPHIC.as_ref().is_some_and(|graphic| graphic.is_match(character.encode_utf8(&mut [0; 4])))
}
