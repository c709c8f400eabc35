//! Kubernetes' quantity library: amounts such as `500m` and `1.5Gi`.

use std::cmp::Ordering;

use cel::common::types::{CelDouble, INT_TYPE, STRING_TYPE};
use cel::common::value::CowVal;
use cel::{Env, ExecutionError};

use super::declare::{
    Declared, EnvExt, Returned, argument, boolean, comparisons, integer, integer_argument, invalid, opaque_type,
    string_argument, unsupported, value,
};

/// A quantity is rounded, away from zero, to this many decimal places.
const PLACES: i32 = 9;
const NANOS_PER_UNIT: i128 = 1_000_000_000;
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Each suffix, with the most digits before it that the API server still keeps in 64 bits.
const BINARY_SUFFIXES: [(&str, usize); 6] = [("Ki", 11), ("Mi", 8), ("Gi", 5), ("Ti", 2), ("Pi", 0), ("Ei", 0)];
/// The most digits before a decimal suffix that the API server keeps in 64 bits.
const MAX_DECIMAL_DIGITS: usize = 18;

#[derive(Clone, Copy, Debug)]
struct Quantity {
    nanos: i128,
    /// The power of ten of its last digit, if the API server keeps it in 64 bits. `isInteger` goes by this and not by
    /// the amount, so that neither `1000m` nor `1.5Gi` is an integer.
    scale: Option<i32>,
}

opaque_type!(QUANTITY, Quantity, "kubernetes.Quantity", |_| 0);

pub(super) fn declare(env: &mut Env) -> Declared {
    env.function("isQuantity", [STRING_TYPE], |args| boolean(Notation::parse(string_argument(&args, 0)?).is_some()))?;
    env.function("quantity", [STRING_TYPE], |args| {
        let notation = Notation::parse(string_argument(&args, 0)?).ok_or_else(|| invalid("quantity"))?;
        value(notation.quantity().ok_or_else(|| unsupported("quantity"))?)
    })?;
    // Kubernetes documents `sign` as a method, and version 1.34 has it as a function.
    env.function("sign", [QUANTITY], |args| integer(quantity(&args, 0)?.nanos.signum() as i64))?;
    env.method(QUANTITY, "sign", [], |args| integer(quantity(&args, 0)?.nanos.signum() as i64))?;
    env.method(QUANTITY, "isInteger", [], |args| boolean(quantity(&args, 0)?.as_integer().is_some()))?;
    env.method(QUANTITY, "asInteger", [], |args| {
        integer(quantity(&args, 0)?.as_integer().ok_or_else(|| invalid("asInteger"))?)
    })?;
    env.method(QUANTITY, "asApproximateFloat", [], |args| {
        value(CelDouble::from(quantity(&args, 0)?.nanos as f64 / NANOS_PER_UNIT as f64))
    })?;
    env.method(QUANTITY, "add", [QUANTITY], |args| add(&args, 1))?;
    env.method(QUANTITY, "add", [INT_TYPE], |args| add(&args, 1))?;
    env.method(QUANTITY, "sub", [QUANTITY], |args| add(&args, -1))?;
    env.method(QUANTITY, "sub", [INT_TYPE], |args| add(&args, -1))?;
    comparisons::<Quantity>(env)
}

/// An argument that is a quantity or an integer.
fn quantity(args: &[CowVal<'_, '_>], index: usize) -> Result<Quantity, ExecutionError> {
    match integer_argument(args, index) {
        Ok(units) => Ok(Quantity { nanos: i128::from(units) * NANOS_PER_UNIT, scale: Some(0) }),
        Err(_) => argument(args, index).copied(),
    }
}

/// The first argument, plus `sign` times the second.
fn add<'b, 'v>(args: &[CowVal<'_, '_>], sign: i128) -> Returned<'b, 'v> {
    let left = quantity(args, 0)?;
    let right = quantity(args, 1)?;
    let nanos = right.nanos.checked_mul(sign).and_then(|nanos| nanos.checked_add(left.nanos));
    let scale = match (left.scale, right.scale) {
        (Some(scale), Some(_)) if right.nanos == 0 => Some(scale),
        (Some(_), Some(scale)) if left.nanos == 0 => Some(scale),
        (Some(left), Some(right)) => Some(left.min(right)),
        _ => None,
    };
    value(Quantity { nanos: nanos.ok_or_else(|| unsupported("add"))?, scale })
}

impl Quantity {
    fn as_integer(self) -> Option<i64> {
        if self.scale? < 0 {
            return None;
        }
        (self.nanos / NANOS_PER_UNIT).try_into().ok()
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

/// A quantity as it is written.
struct Notation {
    is_negative: bool,
    /// Without the decimal point.
    digits: String,
    /// The power of ten of the last digit.
    exponent: i32,
    /// The power of 1024 that a binary suffix stands for.
    binary_power: u32,
    fits_64_bits: bool,
}

impl Notation {
    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let (whole, rest) = split_digits(unsigned);
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let has_digits = !whole.is_empty() || !fraction.is_empty();
        let whole = whole.trim_start_matches('0');
        let length = whole.len().max(1) + fraction.len();

        let mut notation = Self {
            is_negative: text.starts_with('-'),
            digits: format!("0{whole}{fraction}"),
            exponent: -i32::try_from(fraction.len()).ok()?,
            binary_power: 0,
            fits_64_bits: false,
        };
        if let Some(index) = BINARY_SUFFIXES.iter().position(|(known, _)| *known == suffix) {
            notation.binary_power = index as u32 + 1;
            notation.fits_64_bits = fraction.is_empty() && length <= BINARY_SUFFIXES[index].1;
        } else {
            notation.exponent = notation.exponent.saturating_add(decimal_exponent(suffix)?);
            notation.fits_64_bits = length <= MAX_DECIMAL_DIGITS && notation.exponent >= -PLACES;
        }
        // The API server reads a missing number, as in `Ki`, as zero, but only where it counts in 64 bits.
        (has_digits || (notation.fits_64_bits && !text.is_empty())).then_some(notation)
    }

    /// Nothing, if the amount needs more than 128 bits.
    fn quantity(&self) -> Option<Quantity> {
        let digits = self.digits.parse::<u128>().ok()?.checked_mul(1024_u128.pow(self.binary_power))?;
        let shift = self.exponent.saturating_add(PLACES);
        let factor = 10_u128.checked_pow(shift.unsigned_abs());
        let mut nanos = match digits {
            0 => 0,
            _ if shift >= 0 => digits.checked_mul(factor?)?,
            _ => digits.div_ceil(factor.unwrap_or(u128::MAX)),
        };
        if self.binary_power > 0 {
            nanos = nanos.min(i64::MAX as u128 * NANOS_PER_UNIT as u128);
        }
        let nanos = i128::try_from(nanos).ok()?;
        let scale = self.fits_64_bits.then_some(self.exponent);
        Some(Quantity { nanos: if self.is_negative { -nanos } else { nanos }, scale })
    }
}

/// The power of ten that a suffix such as `k` or `e3` stands for.
fn decimal_exponent(suffix: &str) -> Option<i32> {
    match DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
        Some(index) => Some(3 * index as i32 - PLACES),
        None => suffix.strip_prefix(['e', 'E'])?.parse().ok(),
    }
}

/// The digits at the start of a text, and the rest.
fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
