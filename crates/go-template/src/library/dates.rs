//! Times and durations.

use std::rc::Rc;

use jiff::tz::{self, TimeZone};

use crate::call::{Examined, Library, accepts};
use crate::go::time::{self, HOUR, MINUTE, SECOND, Time};
use crate::object::Object;
use crate::run::Run;
use crate::value::{IntType, Value};
use crate::{CallResult, unsupported};

const DAY: i64 = 24 * HOUR;
const HTML_DATE: &str = "2006-01-02";

/// A time, or Kubernetes' wrapper of one.
struct AnyTime(Time);

struct Duration(i64);

accepts! {
    Time, "a time", |_| {
        Value::Object(it) => if let Object::Time(time) = &**it { Some(time.clone()) } else { None },
    }
    AnyTime, "a time", |_| {
        Value::Object(it) => if let Object::Time(time) | Object::WrappedTime(time) = &**it { Some(AnyTime(time.clone())) } else { None },
    }
    Duration, "a duration", |literal| {
        Value::Int(nanos, r#type) if literal || *r#type == IntType::Duration => Some(Duration(*nanos)),
        Value::Float(nanos) if literal && *nanos as i64 as f64 == *nanos => Some(Duration(*nanos as i64)),
    }
}

pub(super) fn add(library: &mut Library) {
    library.add("now", |run: Rc<Run>| Object::Time(run.now()));
    library.add("date", |run: Rc<Run>, Examined(layout): Examined, time: Value| format_in(&run, "UTC", &layout, &time));
    library.add("dateInZone date_in_zone", |run: Rc<Run>, Examined(layout): Examined, time: Value, zone: String| {
        format_in(&run, &zone, &layout, &time)
    });
    library.add("htmlDate", |run: Rc<Run>, time: Value| format_in(&run, "UTC", HTML_DATE, &time));
    library.add("htmlDateInZone", |run: Rc<Run>, time: Value, zone: String| format_in(&run, &zone, HTML_DATE, &time));
    library.add("unixEpoch", |time: Time| time.unix(SECOND).to_string());
    library.add("toDate", |Examined(layout): Examined, text: String| {
        Object::Time(Time::parse(&layout, &text).unwrap_or_default())
    });
    library.add("mustToDate", |Examined(layout): Examined, text: String| {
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
    library.add("Format", |AnyTime(it): AnyTime, Examined(layout): Examined| it.format(&layout));
    library.add("UTC Local", |AnyTime(it): AnyTime| object(it.in_utc()));
    library.add("Unix", |AnyTime(it): AnyTime| it.unix(SECOND));
    library.add("UnixMilli", |AnyTime(it): AnyTime| it.unix(1_000_000));
    library.add("UnixMicro", |AnyTime(it): AnyTime| it.unix(1_000));
    library.add("UnixNano", |AnyTime(it): AnyTime| it.unix(1));
    library.add("Year", |AnyTime(it): AnyTime| isize::from(it.clock().year()));
    library.add("Month", |AnyTime(it): AnyTime| Value::Int(it.clock().month().into(), IntType::Month));
    library.add("Day", |AnyTime(it): AnyTime| isize::from(it.clock().day()));
    library.add("YearDay", |AnyTime(it): AnyTime| isize::from(it.clock().day_of_year()));
    library.add("Weekday", |AnyTime(it): AnyTime| {
        Value::Int(it.clock().weekday().to_sunday_zero_offset().into(), IntType::Weekday)
    });
    library.add("Hour", |AnyTime(it): AnyTime| isize::from(it.clock().hour()));
    library.add("Minute", |AnyTime(it): AnyTime| isize::from(it.clock().minute()));
    library.add("Second", |AnyTime(it): AnyTime| isize::from(it.clock().second()));
    library.add("Nanosecond", |AnyTime(it): AnyTime| it.clock().subsec_nanosecond() as isize);
    library.add("IsZero", |it: Time| it.is_zero());
    library.add("Before", |it: Time, other: Time| it.since(&other) < 0);
    library.add("Equal", |it: Time, other: Time| it.since(&other) == 0);
    library.add("After", |AnyTime(it): AnyTime, other: Time| it.since(&other) > 0);
    library.add("Compare", |AnyTime(it): AnyTime, other: Time| it.since(&other).signum() as isize);
    library.add("Sub", |AnyTime(it): AnyTime, other: Time| Value::Int(it.since(&other), IntType::Duration));
    library.add("Add", |AnyTime(it): AnyTime, Duration(nanos): Duration| object(it.after(nanos)));
    library.add("AddDate", |AnyTime(it): AnyTime, years: isize, months: isize, days: isize| {
        object(it.after_date(years as i64, months as i64, days as i64))
    });
}

pub(super) fn duration_methods(library: &mut Library) {
    library.add("Hours", |it: Duration| it.measured_in(HOUR));
    library.add("Minutes", |it: Duration| it.measured_in(MINUTE));
    library.add("Seconds", |it: Duration| it.measured_in(SECOND));
    library.add("Milliseconds", |it: Duration| it.0 / 1_000_000);
    library.add("Microseconds", |it: Duration| it.0 / 1_000);
    library.add("Nanoseconds", |it: Duration| it.0);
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
        Value::Object(it) if let Object::Time(time) = &**it => Ok(time.clone()),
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
        Value::Object(it) if let Object::Time(time) = &**it => run.now().since(time),
        _ => 0,
    }
    .saturating_abs();
    let units = [(365 * DAY, "y"), (30 * DAY, "mo"), (DAY, "d"), (HOUR, "h"), (MINUTE, "m"), (SECOND, "s")];
    units.iter().find(|(unit, _)| nanos > *unit).map_or("0s".into(), |(unit, name)| format!("{}{name}", nanos / unit))
}
