//! Times and durations.

use std::rc::Rc;

use jiff::tz::{self, TimeZone};

use crate::call::{Library, Metered, accepts};
use crate::go::time::{self, HOUR, MINUTE, SECOND, Time};
use crate::run::Run;
use crate::value::{IntType, Object, Value};
use crate::{CallResult, unsupported};

const DAY: i64 = 24 * HOUR;
const HTML_DATE: &str = "2006-01-02";

/// A time, or Kubernetes' wrapper of one.
struct AnyTime(Time);

struct Duration(i64);

accepts! {
    Time, "a time", |_| {
        Value::Object(object) => if let Object::Time(time) = &**object { Some(time.clone()) } else { None },
    }
    AnyTime, "a time", |_| {
        Value::Object(object) => match &**object {
            Object::Time(time) | Object::WrappedTime(time) => Some(AnyTime(time.clone())),
            _ => None,
        },
    }
    Duration, "a duration", |literal| {
        Value::Int(nanos, r#type) if literal || *r#type == IntType::Duration => Some(Duration(*nanos)),
        Value::Float(nanos) if literal && *nanos as i64 as f64 == *nanos => Some(Duration(*nanos as i64)),
    }
}

pub(super) fn add(library: &mut Library) {
    library.add("now", |run: Rc<Run>| Object::Time(run.now()));
    library.add("date", |run: Rc<Run>, Metered(layout): Metered, time: Value| format_in(&run, "UTC", &layout, &time));
    library.add("dateInZone date_in_zone", |run: Rc<Run>, Metered(layout): Metered, time: Value, zone: String| {
        format_in(&run, &zone, &layout, &time)
    });
    library.add("htmlDate", |run: Rc<Run>, time: Value| format_in(&run, "UTC", HTML_DATE, &time));
    library.add("htmlDateInZone", |run: Rc<Run>, time: Value, zone: String| format_in(&run, &zone, HTML_DATE, &time));
    library.add("unixEpoch", |time: Time| time.unix(SECOND).to_string());
    library.add("toDate", |Metered(layout): Metered, text: String| {
        Object::Time(Time::parse(&layout, &text).unwrap_or_default())
    });
    library.add("mustToDate", |Metered(layout): Metered, text: String| {
        Time::parse(&layout, &text).map(Object::Time).ok_or("the text does not fit the layout")
    });
    library.add("dateModify date_modify", |by: String, time: Time| {
        object(time.after(time::parse_duration(&by).unwrap_or(0)))
    });
    library.add("mustDateModify must_date_modify", |by: String, time: Time| {
        object(time.after(time::parse_duration(&by).ok_or("this is not a duration")?))
    });
    library.add("ago", |run: Rc<Run>, time: Value| -> CallResult<_> {
        let elapsed = run.now().since(&time_or_now(&run, &time)?);
        Ok(time::format_duration(elapsed.saturating_add(elapsed.signum() * SECOND / 2) / SECOND * SECOND))
    });
    library.add("duration", |seconds: Value| {
        let seconds = match seconds {
            Value::Text(text) => super::numbers::saturating(&String::from_utf8_lossy(&text)),
            Value::Int(seconds, IntType::Int64) => seconds,
            _ => 0,
        };
        time::format_duration(seconds.wrapping_mul(SECOND))
    });
    library.add("durationRound", |run: Rc<Run>, value: Value| largest_unit(&run, &value));
}

pub(super) fn time_methods(library: &mut Library) {
    library.add("Format", |AnyTime(time): AnyTime, Metered(layout): Metered| time.format(&layout));
    library.add("UTC Local", |AnyTime(time): AnyTime| object(time.in_utc()));
    library.add("Unix", |AnyTime(time): AnyTime| time.unix(SECOND));
    library.add("UnixMilli", |AnyTime(time): AnyTime| time.unix(1_000_000));
    library.add("UnixMicro", |AnyTime(time): AnyTime| time.unix(1_000));
    library.add("UnixNano", |AnyTime(time): AnyTime| time.unix(1));
    library.add("Year", |AnyTime(time): AnyTime| isize::from(time.clock().year()));
    library.add("Month", |AnyTime(time): AnyTime| Value::Int(time.clock().month().into(), IntType::Month));
    library.add("Day", |AnyTime(time): AnyTime| isize::from(time.clock().day()));
    library.add("YearDay", |AnyTime(time): AnyTime| isize::from(time.clock().day_of_year()));
    library.add("Weekday", |AnyTime(time): AnyTime| {
        Value::Int(time.clock().weekday().to_sunday_zero_offset().into(), IntType::Weekday)
    });
    library.add("Hour", |AnyTime(time): AnyTime| isize::from(time.clock().hour()));
    library.add("Minute", |AnyTime(time): AnyTime| isize::from(time.clock().minute()));
    library.add("Second", |AnyTime(time): AnyTime| isize::from(time.clock().second()));
    library.add("Nanosecond", |AnyTime(time): AnyTime| time.clock().subsec_nanosecond() as isize);
    library.add("IsZero", |time: Time| time.is_zero());
    library.add("Before", |time: Time, other: Time| time.since(&other) < 0);
    library.add("Equal", |time: Time, other: Time| time.since(&other) == 0);
    library.add("After", |AnyTime(time): AnyTime, other: Time| time.since(&other) > 0);
    library.add("Compare", |AnyTime(time): AnyTime, other: Time| time.since(&other).signum() as isize);
    library.add("Sub", |AnyTime(time): AnyTime, other: Time| Value::Int(time.since(&other), IntType::Duration));
    library.add("Add", |AnyTime(time): AnyTime, Duration(nanos): Duration| object(time.after(nanos)));
    library.add("AddDate", |AnyTime(time): AnyTime, years: isize, months: isize, days: isize| {
        object(time.after_date(years as i64, months as i64, days as i64))
    });
}

pub(super) fn duration_methods(library: &mut Library) {
    library.add("Hours", |duration: Duration| duration.measured_in(HOUR));
    library.add("Minutes", |duration: Duration| duration.measured_in(MINUTE));
    library.add("Seconds", |duration: Duration| duration.measured_in(SECOND));
    library.add("Milliseconds", |duration: Duration| duration.0 / 1_000_000);
    library.add("Microseconds", |duration: Duration| duration.0 / 1_000);
    library.add("Nanoseconds", |duration: Duration| duration.0);
}

impl Duration {
    fn measured_in(self, unit: i64) -> f64 {
        (self.0 / unit) as f64 + (self.0 % unit) as f64 / unit as f64
    }
}

fn in_range(time: Option<Time>) -> CallResult<Time> {
    time.ok_or_else(|| unsupported("times outside the years 0 to 9999"))
}

fn object(time: Option<Time>) -> CallResult<Object> {
    in_range(time).map(Object::Time)
}

/// Sprig takes what is neither a time nor a count of seconds for the present, even a string.
fn time_or_now(run: &Run, value: &Value) -> CallResult<Time> {
    match value {
        Value::Int(seconds, IntType::Int | IntType::Int64) => in_range(Time::from_unix(*seconds)),
        Value::Object(object) if let Object::Time(time) = &**object => Ok(time.clone()),
        _ => Ok(run.now()),
    }
}

fn format_in(run: &Run, zone: &str, layout: &str, time: &Value) -> CallResult<String> {
    let time = time_or_now(run, time)?;
    Ok(in_range(zone_named(zone)?.map_or_else(|| time.in_utc(), |zone| time.in_zone(&zone)))?.format(layout))
}

/// Gives `None` for UTC, which is also what Sprig takes an unknown name for.
fn zone_named(name: &str) -> CallResult<Option<TimeZone>> {
    match name {
        "" | "UTC" | "Local" => Ok(None),
        _ if tz::db().is_definitively_empty() => Err(unsupported("time zones on a system without their database")),
        _ => Ok(TimeZone::get(name).ok().filter(|zone| zone.iana_name() == Some(name))),
    }
}

/// A duration in the largest unit of which it has more than one, rounded down.
fn largest_unit(run: &Run, value: &Value) -> String {
    let nanos = match value {
        Value::Text(text) => str::from_utf8(text).ok().and_then(time::parse_duration).unwrap_or(0),
        Value::Int(nanos, IntType::Int64) => *nanos,
        Value::Object(object) if let Object::Time(time) = &**object => run.now().since(time),
        _ => 0,
    }
    .saturating_abs();
    let units = [(365 * DAY, "y"), (30 * DAY, "mo"), (DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s")];
    units.iter().find(|(unit, _)| nanos > *unit).map_or("0s".into(), |(unit, name)| format!("{}{name}", nanos / unit))
}
