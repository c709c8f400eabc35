//! The keywords that constrain one value: bounds, lengths, patterns and formats.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use plumb_api::fieldpath::Segment;
use plumb_object::json::text;
use regex::Regex;
use serde_json::Value;

use crate::Violation;

/// The bounds that a value is outside of.
pub(crate) fn limits(value: &Value, schema: &Value) -> impl Iterator<Item = String> {
    let (size, keywords, unit) = match value {
        Value::String(text) => (text.chars().count() as f64, ["minLength", "maxLength"], "its length "),
        Value::Array(items) => (items.len() as f64, ["minItems", "maxItems"], "the number of items "),
        Value::Object(fields) => (fields.len() as f64, ["minProperties", "maxProperties"], "the number of fields "),
        other => (other.as_f64().unwrap_or(f64::NAN), ["minimum", "maximum"], ""),
    };
    let [least, most] = keywords.map(|keyword| schema[keyword].as_f64());
    let is_exclusive = |keyword: &str| value.is_number() && schema[keyword] == true;
    let below = least.and_then(|least| match is_exclusive("exclusiveMinimum") {
        true => (size <= least).then(|| format!("must be more than {least}")),
        false => (size < least).then(|| format!("{unit}must be at least {least}")),
    });
    let above = most.and_then(|most| match is_exclusive("exclusiveMaximum") {
        true => (size >= most).then(|| format!("must be less than {most}")),
        false => (size > most).then(|| format!("{unit}must be at most {most}")),
    });
    let off = schema["multipleOf"].as_f64().and_then(|step| off_step(value, step));
    [below, above, off].into_iter().flatten()
}

/// For a number without a decimal point the server drops the fraction of the step, so none is a multiple of 0.5.
fn off_step(value: &Value, step: f64) -> Option<String> {
    let (number, step) = (value.as_f64()?, if value.is_f64() { step } else { step.trunc() });
    if step <= 0.0 {
        return Some("the API server refuses integers where multipleOf is less than 1".into());
    }
    (((number / step).round() - number / step).abs() > 1e-9).then(|| format!("must be a multiple of {step}"))
}

/// Checks a string's pattern and format.
pub(crate) fn check_text(value: &Value, schema: &Value, path: &[Segment]) -> Option<Violation> {
    let (value, format) = (value.as_str()?, text(&schema["format"]));
    if has_format(value, format) == Some(false) {
        return Some(Violation::error(path, format!("must have the format {format}")));
    }
    let source = schema["pattern"].as_str()?;
    match pattern(source) {
        Ok(regex) => (!regex.is_match(value)).then(|| Violation::error(path, format!("must match {source}"))),
        Err(_) => Some(Violation::unchecked(path, format!("the pattern {source} cannot be compiled here"))),
    }
}

/// A compiled pattern. Compiling costs far more than matching, and a schema meets many objects.
pub fn pattern(source: &str) -> Result<Arc<Regex>, regex::Error> {
    type Cache = HashMap<String, Result<Arc<Regex>, regex::Error>>;
    static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
    CACHE
        .lock()
        .entry(source.to_owned())
        .or_insert_with(|| Regex::new(&with_ascii_classes(source)).map(Arc::new))
        .clone()
}

/// In Go these classes are ASCII only, which also keeps a counted repetition of them small.
fn with_ascii_classes(source: &str) -> String {
    let (mut rewritten, mut characters) = (String::new(), source.chars());
    while let Some(character) = characters.next() {
        match (character, if character == '\\' { characters.next() } else { None }) {
            (_, Some('d')) => rewritten += "[0-9]",
            (_, Some('w')) => rewritten += "[0-9A-Za-z_]",
            (_, Some(bracket @ ('<' | '>'))) => rewritten.push(bracket),
            (character, escaped) => rewritten.extend([character].into_iter().chain(escaped)),
        }
    }
    rewritten
}

/// Nothing, for a format that is not checked.
fn has_format(value: &str, format: &str) -> Option<bool> {
    Some(match format {
        "byte" => BASE64_STANDARD.decode(value).is_ok(),
        "date" => value.len() == "2000-01-01".len() && value.parse::<jiff::civil::Date>().is_ok(),
        "date-time" | "datetime" => value.parse::<jiff::Timestamp>().is_ok(),
        "ipv4" => value.parse::<Ipv4Addr>().is_ok(),
        "ipv6" => value.parse::<Ipv6Addr>().is_ok(),
        "cidr" => value.split_once('/').is_some_and(|(address, bits)| match (address.parse(), bits.parse::<u8>()) {
            (Ok(IpAddr::V4(_)), Ok(bits)) => bits <= 32,
            (Ok(IpAddr::V6(_)), Ok(bits)) => bits <= 128,
            _ => false,
        }),
        "uuid" => hex::decode(value.replace('-', "")).is_ok_and(|bytes| bytes.len() == 16),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn bounds_are_inclusive_unless_they_say_otherwise() {
        let broken = |value, schema| limits(&value, &schema).collect::<Vec<_>>().join("; ");
        assert_eq!(broken(json!(3), json!({"minimum": 3, "maximum": 3})), "");
        assert_eq!(broken(json!(3), json!({"minimum": 3, "exclusiveMinimum": true})), "must be more than 3");
        assert_eq!(broken(json!("äö"), json!({"maxLength": 1})), "its length must be at most 1");
        assert_eq!(broken(json!(0.3), json!({"multipleOf": 0.1})), "");
        assert_eq!(broken(json!(5), json!({"multipleOf": 2})), "must be a multiple of 2");
    }

    #[test]
    fn patterns_mean_what_they_do_in_go() {
        let matches = |source, text| pattern(source).unwrap().is_match(text);
        assert!(matches(r"^[\w-]{1,255}$", "a-1") && !matches(r"^\d$", "٣") && matches(r"^\\d$", r"\d"));
    }

    #[test]
    fn known_formats_are_checked() {
        assert_eq!(["10.0.0.0/8", "10.0.0.0/33"].map(|it| has_format(it, "cidr")), [Some(true), Some(false)]);
        assert_eq!(has_format("2024-02-30", "date"), Some(false));
        assert_eq!(has_format("anything", "password"), None);
    }
}
