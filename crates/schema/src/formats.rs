//! The keywords that constrain one value: bounds, lengths, patterns and formats.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use plumb_object::fieldpath::Segment;
use plumb_object::json::text;
use serde_json::Value;

use crate::Violation;

pub(crate) const MAX_DNS_SUBDOMAIN: usize = 253;
const MAX_DNS_LABEL: usize = 63;

/// The bounds that a value is outside of.
pub(crate) fn limits(value: &Value, schema: &Value) -> Vec<String> {
    let (size, min_keyword, max_keyword, unit) = match value {
        Value::String(text) => (text.chars().count() as f64, "minLength", "maxLength", "its length "),
        Value::Array(items) => (items.len() as f64, "minItems", "maxItems", "the number of items "),
        Value::Object(fields) => (fields.len() as f64, "minProperties", "maxProperties", "the number of fields "),
        other => (other.as_f64().unwrap_or(f64::NAN), "minimum", "maximum", ""),
    };
    let is_exclusive = |keyword: &str| value.is_number() && schema[keyword] == true;
    let mut problems = Vec::new();
    if let Some(least) = schema[min_keyword].as_f64() {
        if is_exclusive("exclusiveMinimum") && size <= least {
            problems.push(format!("must be more than {least}"));
        } else if size < least {
            problems.push(format!("{unit}must be at least {least}"));
        }
    }
    if let Some(most) = schema[max_keyword].as_f64() {
        if is_exclusive("exclusiveMaximum") && size >= most {
            problems.push(format!("must be less than {most}"));
        } else if size > most {
            problems.push(format!("{unit}must be at most {most}"));
        }
    }
    if let Some(step) = schema["multipleOf"].as_f64() {
        problems.extend(check_multiple(value, step));
    }
    problems
}

/// For a number without a decimal point the server drops the fraction of the step, so none is a multiple of 0.5.
fn check_multiple(value: &Value, step: f64) -> Option<String> {
    let number = value.as_f64()?;
    let step = if value.is_f64() { step } else { step.trunc() };
    if step <= 0.0 {
        return Some("the API server refuses integers where multipleOf is less than 1".into());
    }
    let quotient = number / step;
    ((quotient.round() - quotient).abs() > 1e-9).then(|| format!("must be a multiple of {step}"))
}

/// Checks a string's pattern and format.
pub(crate) fn check_text(value: &Value, schema: &Value, path: &[Segment]) -> Option<Violation> {
    let value = value.as_str()?;
    let format = text(&schema["format"]);
    if has_format(value, format) == Some(false) {
        return Some(Violation::error(path, format!("must have the format {format}")));
    }
    let source = schema["pattern"].as_str()?;
    match plumb_regexp::compile(source) {
        Ok(regex) => (!regex.is_match(value)).then(|| Violation::error(path, format!("must match {source}"))),
        Err(why) => Some(Violation::unchecked(path, format!("cannot check the pattern {source}: {why}"))),
    }
}

pub(crate) fn is_dns_label(text: &str) -> bool {
    text.len() <= MAX_DNS_LABEL && has_label_characters(text)
}

/// Kubernetes does not limit the length of each label in a subdomain.
pub(crate) fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= MAX_DNS_SUBDOMAIN && text.split('.').all(has_label_characters)
}

fn has_label_characters(text: &str) -> bool {
    let is_plain = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|character| is_plain(character) || character == '-')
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
        let broken = |value, schema| limits(&value, &schema).join("; ");
        assert_eq!(broken(json!(3), json!({"minimum": 3, "maximum": 3})), "");
        assert_eq!(broken(json!(3), json!({"minimum": 3, "exclusiveMinimum": true})), "must be more than 3");
        assert_eq!(broken(json!("äö"), json!({"maxLength": 1})), "its length must be at most 1");
        assert_eq!(broken(json!(0.3), json!({"multipleOf": 0.1})), "");
        assert_eq!(broken(json!(5), json!({"multipleOf": 2})), "must be a multiple of 2");
    }

    #[test]
    fn patterns_mean_what_they_do_in_go() {
        let matches = |source, text| check_text(&json!(text), &json!({"pattern": source}), &[]).is_none();
        assert!(matches(r"^[\w-]{1,255}$", "a-1") && !matches(r"^\d$", "٣") && matches(r"^\\d$", r"\d"));
        assert!(matches(r"^[\p{L}\p{Z}\p{N}_.:/=+\-@]{0,256}$", "Größe 1") && !matches(r"^\s$", "\u{a0}"));
    }

    #[test]
    fn known_formats_are_checked() {
        assert_eq!(["10.0.0.0/8", "10.0.0.0/33"].map(|it| has_format(it, "cidr")), [Some(true), Some(false)]);
        assert_eq!(has_format("2024-02-30", "date"), Some(false));
        assert_eq!(has_format("anything", "password"), None);
    }
}
