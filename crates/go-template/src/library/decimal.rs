//! Sprig's arithmetic on floats, which is done in decimal, so that `addf 0.1 0.2` is 0.3.

use super::numbers::float;
use crate::call::{Library, Rest};
use crate::go::strconv;
use crate::value::Value;
use crate::{CallResult, unsupported};

/// A quotient is rounded to this many places.
const QUOTIENT_PLACES: i32 = 16;

pub(super) fn add(library: &mut Library) {
    library.add("add1f", |a: Value| fold(&a, &[1.0.into()], Decimal::plus));
    library.add("addf", |Rest(terms): Rest<Value>| fold(&Value::Nil, &terms, Decimal::plus));
    library.add("subf", |a: Value, Rest(more): Rest<Value>| fold(&a, &more, Decimal::minus));
    library.add("mulf", |a: Value, Rest(more): Rest<Value>| fold(&a, &more, Decimal::times));
    library.add("divf", |a: Value, Rest(more): Rest<Value>| {
        if more.iter().any(|divisor| float(divisor) == 0.0) {
            return Err("division by zero".into());
        }
        fold(&a, &more, Decimal::over)
    });
}

fn fold(first: &Value, more: &[Value], operation: fn(Decimal, Decimal) -> Option<Decimal>) -> CallResult<f64> {
    let read = |value| Decimal::new(float(value)).ok_or("the number is infinite or undefined");
    let mut result = read(first)?;
    for next in more {
        result = operation(result, read(next)?).ok_or_else(|| unsupported("results of more than 38 digits"))?;
    }
    format!("{}e{}", result.digits, result.exponent).parse::<f64>().map_err(|error| error.to_string().into())
}

/// `digits` times ten to the `exponent`.
#[derive(Clone, Copy)]
struct Decimal {
    digits: i128,
    exponent: i32,
}

impl Decimal {
    /// The shortest decimal that identifies the float.
    fn new(number: f64) -> Option<Self> {
        if number == 0.0 {
            return Some(Self { digits: 0, exponent: 0 });
        }
        let text = strconv::format_float(number);
        let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
        let all = [whole, fraction].concat();
        let significant = all.trim_end_matches('0');
        Some(Self { digits: significant.parse().ok()?, exponent: whole.len() as i32 - significant.len() as i32 })
    }

    fn digits_at(self, exponent: i32) -> Option<i128> {
        if self.digits == 0 {
            Some(0)
        } else {
            self.digits.checked_mul(10i128.checked_pow(self.exponent.abs_diff(exponent))?)
        }
    }

    fn plus(self, other: Self) -> Option<Self> {
        let exponent =
            [self, other].iter().filter(|term| term.digits != 0).map(|term| term.exponent).min().unwrap_or(0);
        Some(Self { digits: self.digits_at(exponent)?.checked_add(other.digits_at(exponent)?)?, exponent })
    }

    fn minus(self, other: Self) -> Option<Self> {
        self.plus(Self { digits: -other.digits, ..other })
    }

    fn times(self, other: Self) -> Option<Self> {
        Some(Self {
            digits: self.digits.checked_mul(other.digits)?,
            exponent: self.exponent.checked_add(other.exponent)?,
        })
    }

    /// Long division to one place more than is kept, by which a half rounds away from zero.
    fn over(self, other: Self) -> Option<Self> {
        let (dividend, divisor) = (self.digits.checked_abs()?, other.digits.abs());
        let (mut digits, mut remainder) = (dividend.checked_div(divisor)?, dividend % divisor);
        let mut exponent = self.exponent.checked_sub(other.exponent)?;
        while remainder != 0 && exponent >= -QUOTIENT_PLACES {
            digits = digits.checked_mul(10)?.checked_add(remainder * 10 / divisor)?;
            remainder = remainder * 10 % divisor;
            exponent -= 1;
        }
        if exponent < -QUOTIENT_PLACES {
            let unit = 10i128.checked_pow(exponent.abs_diff(-QUOTIENT_PLACES));
            digits = unit.map_or(0, |unit| digits / unit + i128::from(digits % unit >= unit / 2));
            exponent = -QUOTIENT_PLACES;
        }
        Some(Self { digits: digits * self.digits.signum() * other.digits.signum(), exponent })
    }
}
