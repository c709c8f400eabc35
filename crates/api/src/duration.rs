//! Durations as Go writes them, and so as Kubernetes manifests and flags do.

use std::time::Duration;

const SECOND: u128 = 1_000_000_000;

/// The text is not a duration.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid duration {text:?}: {problem}")]
pub struct DurationError {
    text: String,
    problem: &'static str,
}

/// Reads a duration such as `90s`, `1.5h` or `1h30m`. Unlike Go, it refuses a negative one.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let refuse = |problem| DurationError { text: text.into(), problem };
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let nanos = if unsigned == "0" { Some(0) } else { sum_of_terms(unsigned) };
    let nanos = nanos.ok_or_else(|| refuse("expected numbers with units (ns, us, ms, s, m, h), such as 1h30m"))?;
    if nanos > 0 && text.starts_with('-') {
        return Err(refuse("it must not be negative"));
    }
    let nanos = i64::try_from(nanos).map_err(|_| refuse("the limit is 292 years"))?;
    Ok(Duration::from_nanos(nanos.unsigned_abs()))
}

fn sum_of_terms(mut rest: &str) -> Option<u128> {
    let numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total: u128 = 0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(numeric).unwrap_or(tail.len()));
        total = total.saturating_add(scale(number, nanos_per(unit)?)?);
        if tail.is_empty() {
            return Some(total);
        }
        rest = tail;
    }
}

fn nanos_per(unit: &str) -> Option<u128> {
    match unit {
        "ns" => Some(1),
        "us" | "\u{b5}s" | "\u{3bc}s" => Some(1_000),
        "ms" => Some(1_000_000),
        "s" => Some(SECOND),
        "m" => Some(60 * SECOND),
        "h" => Some(3600 * SECOND),
        _ => None,
    }
}

/// A decimal number times a unit, rounded down.
fn scale(number: &str, unit: u128) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
        return None;
    }
    let digit = |byte: u8| u128::from(byte - b'0');
    let whole = whole.bytes().fold(0, |sum: u128, byte| sum.saturating_mul(10).saturating_add(digit(byte)));
    let fraction = fraction.bytes().rfold(0, |carry, byte| (digit(byte) * unit + carry) / 10);
    Some(whole.saturating_mul(unit).saturating_add(fraction))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_go_reads() {
        let cases = [("0", 0), ("-0s", 0), ("+1m", 60_000), ("1h30m", 5_400_000), (".5s", 500), ("1.s2000µs", 1002)];
        for (text, millis) in cases {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        assert_eq!(parse_duration("2562047h47m16.854775807s").unwrap().as_nanos(), i64::MAX as u128);
    }

    #[test]
    fn refuses_the_rest() {
        let huge = format!("{}h", "9".repeat(60));
        for text in ["", "5", "s", ".s", "1d", "1 s", "1S", "1h5", "1.2.3s", "-1s", "2562048h", &huge] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
