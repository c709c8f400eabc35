//! The notations of a float's magnitude. A precision of `None` means the fewest digits that identify the number.

/// No double has more digits than this, and Rust refuses very large precisions.
const EXACT_DIGITS: usize = 1100;
const FRACTION_BITS: usize = 52;

/// `123.456`
pub(super) fn fixed(magnitude: f64, precision: Option<usize>) -> String {
    let Some(precision) = precision else {
        return shortest(magnitude, magnitude.to_string(), |decimals| format!("{magnitude:.decimals$}"));
    };
    let exact = precision.min(EXACT_DIGITS);
    format!("{magnitude:.exact$}{}", "0".repeat(precision - exact))
}

/// `1.23456e+02`
pub(super) fn scientific(magnitude: f64, precision: Option<usize>) -> String {
    let (mantissa, exponent) = decimal_parts(magnitude, precision);
    format!("{mantissa}e{exponent:+03}")
}

/// Scientific for large and small exponents, and otherwise fixed. The precision counts significant digits.
pub(super) fn general(magnitude: f64, precision: Option<usize>) -> String {
    let precision = precision.map(|digits| digits.clamp(1, EXACT_DIGITS));
    let (mantissa, exponent) = decimal_parts(magnitude, precision.map(|digits| digits - 1));
    let limit = precision.map_or(6, |digits| digits as i32);
    if exponent < -4 || exponent >= limit {
        return format!("{}e{exponent:+03}", without_trailing_zeros(&mantissa));
    }
    let decimals = precision.map(|_| (limit - 1 - exponent) as usize);
    without_trailing_zeros(&fixed(magnitude, decimals)).to_owned()
}

/// `8687443681197687p-46`
pub(super) fn binary(magnitude: f64) -> String {
    let (mantissa, exponent) = binary_parts(magnitude);
    format!("{mantissa}p{:+}", exponent - FRACTION_BITS as i32)
}

/// `0x1.edd2f1a9fbe77p+06`
pub(super) fn hexadecimal(magnitude: f64, precision: Option<usize>) -> String {
    let (mut mantissa, mut exponent) = binary_parts(magnitude);
    if mantissa == 0 {
        exponent = 0;
    } else {
        let shift = mantissa.leading_zeros() - 11;
        mantissa <<= shift;
        exponent -= shift as i32;
    }
    if let Some(digits @ ..13) = precision {
        let unit = (1u64 << (FRACTION_BITS - 4 * digits)) as f64;
        mantissa = ((mantissa as f64 / unit).round_ties_even() * unit) as u64;
        if mantissa >> FRACTION_BITS > 1 {
            mantissa >>= 1;
            exponent += 1;
        }
    }
    let fraction = format!("{:013x}", mantissa % (1 << FRACTION_BITS));
    let fraction = fraction.trim_end_matches('0');
    let zeros = "0".repeat(precision.unwrap_or(0).saturating_sub(fraction.len()));
    let point = if fraction.is_empty() && zeros.is_empty() { "" } else { "." };
    format!("0x{}{point}{fraction}{zeros}p{exponent:+03}", mantissa >> FRACTION_BITS)
}

/// The `#` flag: always a point, and zeros up to `significant` digits.
pub(super) fn with_point(text: &str, significant: usize) -> String {
    let marker = if text.starts_with("0x") { 'p' } else { 'e' };
    let (mantissa, exponent) = text.split_at(text.find(marker).unwrap_or(text.len()));
    let present = if mantissa == "0" { 1 } else { mantissa.replace('.', "").trim_start_matches('0').len() };
    let point = if mantissa.contains('.') { "" } else { "." };
    format!("{mantissa}{point}{}{exponent}", "0".repeat(significant.saturating_sub(present)))
}

/// Of two shortest forms that are equally near, Rust prints the higher and Go the even one.
fn shortest(magnitude: f64, text: String, rounded: impl Fn(usize) -> String) -> String {
    let decimals = text.split_once('.').map(|(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count());
    decimals.map(rounded).filter(|even| even.parse() == Ok(magnitude)).unwrap_or(text)
}

fn decimal_parts(magnitude: f64, precision: Option<usize>) -> (String, i32) {
    let exact = precision.map(|digits| digits.min(EXACT_DIGITS));
    let rounded = |decimals: usize| format!("{magnitude:.decimals$e}");
    let text = exact.map_or_else(|| shortest(magnitude, format!("{magnitude:e}"), rounded), rounded);
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    let zeros = "0".repeat(precision.unwrap_or(0) - exact.unwrap_or(0));
    (format!("{mantissa}{zeros}"), exponent.parse().unwrap_or(0))
}

/// The significand with its hidden bit, and that bit's power of two.
fn binary_parts(magnitude: f64) -> (u64, i32) {
    let bits = magnitude.to_bits();
    let fraction = bits % (1 << FRACTION_BITS);
    match (bits >> FRACTION_BITS) as i32 {
        0 => (fraction, -1022),
        biased => (fraction | 1 << FRACTION_BITS, biased - 1023),
    }
}

fn without_trailing_zeros(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}
