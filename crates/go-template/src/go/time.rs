//! Go's `time`: instants that remember their zone, and durations. The local zone is UTC, as in a container.

mod layout;
mod parse;

use std::fmt;

use jiff::civil::{DateTime, datetime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, Timestamp};
use serde::{Deserialize, Deserializer, de};

pub(crate) use self::layout::{month_name, weekday_name};

pub(crate) const RFC3339: &str = "2006-01-02T15:04:05Z07:00";
pub(crate) const RFC3339_NANO: &str = "2006-01-02T15:04:05.999999999Z07:00";

/// A second in nanoseconds, the unit of every duration here.
pub(crate) const SECOND: i64 = 1_000_000_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;

const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);

/// An instant in the years 0 to 9999. What would leave them gives `None`.
#[derive(Clone, PartialEq)]
pub struct Time {
    /// What a clock in its zone shows.
    clock: DateTime,
    zone: Zone,
}

#[derive(Clone, PartialEq)]
struct Zone {
    /// Seconds east of UTC.
    offset: i32,
    abbreviation: String,
}

impl Zone {
    fn utc() -> Self {
        Self { offset: 0, abbreviation: "UTC".into() }
    }
}

/// Go's zero time.
impl Default for Time {
    fn default() -> Self {
        Self { clock: datetime(1, 1, 1, 0, 0, 0, 0), zone: Zone::utc() }
    }
}

impl Time {
    pub(crate) fn of(instant: Timestamp) -> Self {
        Self { clock: TimeZone::UTC.to_datetime(instant), zone: Zone::utc() }
    }

    pub(crate) fn from_unix(seconds: i64) -> Option<Self> {
        Self::at(SignedDuration::from_secs(seconds), Zone::utc())
    }

    fn at(since_epoch: SignedDuration, zone: Zone) -> Option<Self> {
        let shown = since_epoch.checked_add(SignedDuration::from_secs(zone.offset.into()))?;
        let clock = EPOCH.checked_add(shown).ok().filter(|clock| clock.year() >= 0)?;
        Some(Self { clock, zone })
    }

    fn since_epoch(&self) -> SignedDuration {
        self.clock.duration_since(EPOCH) - SignedDuration::from_secs(self.zone.offset.into())
    }

    /// Whole units since 1970, rounded down. Like Go's, the count wraps around.
    pub(crate) fn unix(&self, unit: i64) -> i64 {
        self.since_epoch().as_nanos().div_euclid(unit.into()) as i64
    }

    pub(crate) fn clock(&self) -> DateTime {
        self.clock
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.since(&Self::default()) == 0
    }

    /// The duration from `earlier` to this, or the longest that there is.
    pub(crate) fn since(&self, earlier: &Self) -> i64 {
        (self.since_epoch() - earlier.since_epoch()).as_nanos().clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    pub(crate) fn after(&self, duration: i64) -> Option<Self> {
        Self::at(self.since_epoch() + SignedDuration::from_nanos(duration), self.zone.clone())
    }

    /// Adds to the date. A day that the new month lacks runs over into the next.
    pub(crate) fn after_date(&self, years: i64, months: i64, days: i64) -> Option<Self> {
        let months = Span::new().try_months(years.checked_mul(12)?.checked_add(months)?).ok()?;
        let days = Span::new().try_days(days.checked_add(i64::from(self.clock.day()) - 1)?).ok()?;
        let clock = self.clock.first_of_month().checked_add(months).ok()?.checked_add(days).ok()?;
        (clock.year() >= 0).then(|| Self { clock, zone: self.zone.clone() })
    }

    pub(crate) fn in_utc(&self) -> Option<Self> {
        Self::at(self.since_epoch(), Zone::utc())
    }

    pub(crate) fn in_zone(&self, zone: &TimeZone) -> Option<Self> {
        let rules = zone.to_offset_info(Timestamp::from_duration(self.since_epoch()).ok()?);
        Self::at(
            self.since_epoch(),
            Zone { offset: rules.offset().seconds(), abbreviation: rules.abbreviation().into() },
        )
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.format("2006-01-02 15:04:05.999999999 -0700 MST"))
    }
}

/// As Kubernetes reads a time.
impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let time = Self::parse(RFC3339, &String::deserialize(deserializer)?).and_then(|time| time.in_utc());
        time.ok_or_else(|| de::Error::custom("expected a time such as 2030-01-31T12:00:00Z"))
    }
}

/// A duration such as `-1h30m`.
pub(crate) fn parse_duration(text: &str) -> Option<i64> {
    let negated = text.strip_prefix('-').filter(|rest| !rest.starts_with(['+', '-']));
    let nanos = i64::try_from(plumb_api::parse_duration(negated.unwrap_or(text)).ok()?.as_nanos()).ok()?;
    Some(if negated.is_some() { -nanos } else { nanos })
}

/// `1h0m2.5s`, or `1.5ms` below a second.
pub(crate) fn format_duration(duration: i64) -> String {
    let [second, minute, hour] = [SECOND, MINUTE, HOUR].map(i64::unsigned_abs);
    let decimal = |count: u64, digits: u32, unit: &str| {
        let (scale, digits) = (10u64.pow(digits), digits as usize);
        let fraction = format!(".{:0digits$}", count % scale);
        format!("{}{}{unit}", count / scale, fraction.trim_end_matches('0').trim_end_matches('.'))
    };
    let nanos = duration.unsigned_abs();
    let seconds = decimal(nanos % minute, 9, "s");
    let text = match nanos {
        1..1_000 => decimal(nanos, 0, "ns"),
        1_000..1_000_000 => decimal(nanos, 3, "µs"),
        1.. if nanos < second => decimal(nanos, 6, "ms"),
        _ if nanos < minute => seconds,
        _ if nanos < hour => format!("{}m{seconds}", nanos / minute),
        _ => format!("{}h{}m{seconds}", nanos / hour, nanos % hour / minute),
    };
    if duration < 0 { format!("-{text}") } else { text }
}
