//! Kubernetes quantities, such as `1.5Gi` and `250m`, as floats.
//!
//! Kubernetes multiplies an integer by a power of ten in floating point, so `700m` is 0.7000000000000001,
//! and which integer it picks depends on the notation. Those last digits reach manifests, so this picks the same.

/// Quantities are rounded up to this power of ten.
const NANO: i32 = -9;
/// Beyond this power of ten, every float is infinite.
const MAX_EXPONENT: i32 = 400;

enum Suffix {
    PowerOfTen(i32),
    PowerOf1024(u32),
}

/// The quantity's approximate value, if the text is one.
pub fn parse(text: &str) -> Option<f64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, rest) = split_digits(unsigned);
    let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    let suffix = parse_suffix(suffix).filter(|_| !text.is_empty())?;
    let significant = Some(whole.trim_start_matches('0')).filter(|digits| !digits.is_empty()).unwrap_or("0");
    let digits = format!("{significant}{fraction}");
    let decimals = i32::try_from(fraction.len()).ok()?;
    let magnitude = match suffix {
        Suffix::PowerOfTen(power) if digits.len() <= 18 && power.saturating_sub(decimals) >= NANO => {
            scaled(&digits, power - decimals)?
        }
        Suffix::PowerOf1024(power) if decimals == 0 && digits.len() + 3 * power as usize <= 14 => {
            scaled(&times_1024(digits, power), 0)?
        }
        _ if whole.is_empty() && fraction.is_empty() => return None,
        Suffix::PowerOfTen(power) => in_nanos(digits, power.saturating_sub(decimals))?,
        Suffix::PowerOf1024(power) => in_nanos(times_1024(digits, power), -decimals)?.min(i64::MAX as f64),
    };
    Some(if text.starts_with('-') && magnitude != 0.0 { -magnitude } else { magnitude })
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

fn parse_suffix(suffix: &str) -> Option<Suffix> {
    let position = |names: &[&str]| names.iter().position(|name| *name == suffix);
    if let Some(position) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        return Some(Suffix::PowerOfTen(NANO + 3 * position as i32));
    }
    if let Some(position) = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        return Some(Suffix::PowerOf1024(position as u32 + 1));
    }
    suffix.strip_prefix(['e', 'E'])?.parse().ok().map(Suffix::PowerOfTen)
}

/// `digits` times ten to the `exponent`, by way of a whole number of billionths.
fn in_nanos(digits: String, exponent: i32) -> Option<f64> {
    let shift = exponent.min(MAX_EXPONENT) - NANO;
    let places = shift.unsigned_abs() as usize;
    if shift >= 0 {
        return scaled(&(digits + &"0".repeat(places)), NANO);
    }
    let (kept, dropped) = digits.split_at(digits.len().saturating_sub(places));
    let carry = u64::from(dropped.bytes().any(|digit| digit != b'0'));
    scaled(&multiply_add(&format!("0{kept}"), 1, carry), NANO)
}

fn times_1024(digits: String, power: u32) -> String {
    multiply_add(&digits, 1024u64.pow(power), 0)
}

/// Arithmetic on decimal digits, of which there may be more than any integer type holds.
fn multiply_add(digits: &str, factor: u64, addend: u64) -> String {
    let mut carry = u128::from(addend);
    let next = |digit: u8| {
        let sum = u128::from(digit - b'0') * u128::from(factor) + carry;
        carry = sum / 10;
        char::from(b'0' + (sum % 10) as u8)
    };
    let reversed: Vec<char> = digits.bytes().rev().map(next).collect();
    carry.to_string().chars().chain(reversed.into_iter().rev()).collect()
}

fn scaled(digits: &str, exponent: i32) -> Option<f64> {
    let power = |exponent: i32| format!("1e{exponent}").parse::<f64>().ok();
    // Go builds a power of ten from two tables.
    let scale = if exponent < 0 { 1.0 / power(-exponent)? } else { power(exponent / 32 * 32)? * power(exponent % 32)? };
    Some(digits.parse::<f64>().ok()? * scale)
}
