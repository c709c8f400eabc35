//! Conversions and arithmetic. What cannot be converted counts as zero, and integers wrap around.

use std::num::IntErrorKind;
use std::rc::Rc;

use crate::call::{Library, Rest};
use crate::encode::{joined, printed};
use crate::go::strconv;
use crate::run::Run;
use crate::value::{Element, IntType, Value};
use crate::{CallResult, unsupported};

/// The highest power of ten that a double holds exactly.
const EXACT_PLACES: usize = 22;

pub(super) fn add(library: &mut Library) {
    library.add("int64", |value: Value| integer(&value));
    library.add("int", |value: Value| integer(&value).map(|number| number as isize));
    library.add("float64", |value: Value| float(&value));
    library.add("atoi", |text: String| saturating(&text) as isize);
    library.add("toDecimal", |value: Value| match value {
        Value::List(_) | Value::Map(_) => Ok(0),
        _ => printed(&value).map(|octal| i64::from_str_radix(&String::from_utf8_lossy(&octal), 8).unwrap_or(0)),
    });

    library.add("add1", |a: Value| integer(&a).map(|a| a.wrapping_add(1)));
    library.add("add", |Rest(terms): Rest<Value>| fold(&Value::Nil, &terms, i64::wrapping_add));
    library.add("sub", |a: Value, b: Value| fold(&a, &[b], i64::wrapping_sub));
    library.add("mul", |a: Value, Rest(more): Rest<Value>| fold(&a, &more, i64::wrapping_mul));
    library.add("div", |a: Value, b: Value| divide(&a, b, i64::wrapping_div));
    library.add("mod", |a: Value, b: Value| divide(&a, b, i64::wrapping_rem));
    library.add("max biggest", |a: Value, Rest(more): Rest<Value>| fold(&a, &more, i64::max));
    library.add("min", |a: Value, Rest(more): Rest<Value>| fold(&a, &more, i64::min));

    library.add("maxf", |a: Value, Rest(more): Rest<Value>| more.iter().map(float).fold(float(&a), greater));
    library.add("minf", |a: Value, Rest(more): Rest<Value>| -more.iter().map(|b| -float(b)).fold(-float(&a), greater));
    library.add("ceil", |value: Value| float(&value).ceil());
    library.add("floor", |value: Value| float(&value).floor());
    library.add("round", round);

    library.add("until", |run: Rc<Run>, stop: isize| range(&run, 0, stop, stop.signum()).map(listed));
    library.add("untilStep", |run: Rc<Run>, start: isize, stop: isize, step: isize| {
        range(&run, start, stop, step).map(listed)
    });
    library.add("seq", sequence);
}

/// Decimal digits, where too many give the highest or lowest integer.
pub(super) fn saturating(text: &str) -> i64 {
    text.parse::<i64>().unwrap_or_else(|error| match error.kind() {
        IntErrorKind::PosOverflow => i64::MAX,
        IntErrorKind::NegOverflow => i64::MIN,
        _ => 0,
    })
}

pub(super) fn integer(value: &Value) -> CallResult<i64> {
    Ok(match value {
        Value::Int(number, r#type) if *r#type != IntType::Duration => *number,
        Value::Bool(flag) => i64::from(*flag),
        Value::Float(number) if (i64::MIN as f64..i64::MAX as f64).contains(number) => *number as i64,
        Value::Float(_) => return Err("the number does not fit an integer".into()),
        Value::Text(text) => {
            let text = str::from_utf8(text).unwrap_or_default();
            let whole = text.strip_suffix('0').and_then(|text| text.trim_end_matches('0').strip_suffix('.'));
            strconv::parse_int(whole.unwrap_or(text)).unwrap_or(0)
        }
        _ => 0,
    })
}

pub(super) fn float(value: &Value) -> f64 {
    match value {
        Value::Float(number) => *number,
        Value::Text(text) => str::from_utf8(text).ok().and_then(strconv::parse_float).unwrap_or(0.0),
        other => integer(other).unwrap_or(0) as f64,
    }
}

fn fold(first: &Value, more: &[Value], operation: fn(i64, i64) -> i64) -> CallResult<i64> {
    more.iter().try_fold(integer(first)?, |result, next| Ok(operation(result, integer(next)?)))
}

fn divide(dividend: &Value, divisor: Value, operation: fn(i64, i64) -> i64) -> CallResult<i64> {
    if integer(&divisor)? == 0 { Err("division by zero".into()) } else { fold(dividend, &[divisor], operation) }
}

/// Go's `math.Max`, in which infinity wins over NaN, and NaN over the rest.
fn greater(a: f64, b: f64) -> f64 {
    let rank = |number: f64| (number == f64::INFINITY, number.is_nan());
    std::cmp::max_by(a, b, |a, b| rank(*a).cmp(&rank(*b)).then(a.total_cmp(b)))
}

/// Rounds up from the threshold. The fraction of a negative number is negative, so that goes down.
fn round(value: Value, places: isize, Rest(threshold): Rest<f64>) -> CallResult<f64> {
    if places.unsigned_abs() > EXACT_PLACES {
        return Err(unsupported(format!("more than {EXACT_PLACES} places")));
    }
    let power = 10u128.pow(places.unsigned_abs() as u32) as f64;
    let scale = if places < 0 { power.recip() } else { power };
    let scaled = float(&value) * scale;
    Ok(if scaled.fract() >= threshold.first().copied().unwrap_or(0.5) { scaled.ceil() } else { scaled.floor() } / scale)
}

/// From `start` up to `stop`, without it. Empty if the step leads away.
fn range(run: &Run, start: isize, stop: isize, step: isize) -> CallResult<impl Iterator<Item = isize> + use<>> {
    let leads_there = step != 0 && (stop > start) == (step > 0);
    let count = if leads_there { stop.abs_diff(start).div_ceil(step.unsigned_abs()) } else { 0 };
    run.spend(count)?;
    Ok((0..count as isize).map(move |index| start.wrapping_add(index.wrapping_mul(step))))
}

fn listed(numbers: impl Iterator<Item = isize>) -> Value {
    Value::list(Element::Int, numbers)
}

/// What the `seq` command prints, on one line.
fn sequence(run: Rc<Run>, Rest(bounds): Rest<isize>) -> CallResult<Vec<u8>> {
    let (first, step, last) = match bounds[..] {
        [last] => (1, None, last),
        [first, last] => (first, None, last),
        [first, step, last] => (first, Some(step), last),
        _ => return Ok(Vec::new()),
    };
    let direction = if last < first { -1 } else { 1 };
    let numbers = range(&run, first, last.wrapping_add(direction), step.unwrap_or(direction))?;
    joined(numbers.map(|number| Ok(number.to_string())), b" ")
}
