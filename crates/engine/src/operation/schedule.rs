//! Schedules, in the standard syntax of Go's robfig/cron, which is also that of Kubernetes' CronJobs.

use std::cmp::Ordering;
use std::str::FromStr;

use croner::parser::{CronParser, Seconds, Year};
use croner::{CivilDateTime, Cron, CronDateTime, CronError, Resolution, Weekday};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp, Zoned, civil};

const MAX_LENGTH: usize = 1024;
const DAY_OF_WEEK: usize = 4;

/// When a CronOperation runs.
#[derive(Clone, Debug)]
pub struct Schedule(Rule);

#[derive(Clone, Debug)]
enum Rule {
    /// So many seconds after the last run.
    Every(i64),
    Calendar(Box<Cron>, TimeZone),
}

impl Schedule {
    /// The first time after `last`, if there is one.
    pub fn after(&self, last: Timestamp) -> Option<Timestamp> {
        match &self.0 {
            Rule::Every(seconds) => Timestamp::from_second(last.as_second().checked_add(*seconds)?).ok(),
            Rule::Calendar(cron, zone) => {
                Some(cron.find_next_occurrence(&Local::at(last, zone)?, false).ok()?.0.timestamp())
            }
        }
    }

    /// The last time that is after `last` and not after `now`. It takes no longer if they are years apart.
    pub fn last_between(&self, last: Timestamp, now: Timestamp) -> Option<Timestamp> {
        let first = self.after(last).filter(|first| *first <= now)?;
        let latest = match &self.0 {
            Rule::Every(seconds) => {
                Timestamp::from_second(now.as_second() - (now.as_second() - first.as_second()) % seconds).ok()
            }
            Rule::Calendar(cron, zone) => {
                cron.find_previous_occurrence(&Local::at(now, zone)?, true).ok().map(|found| found.0.timestamp())
            }
        };
        latest.max(Some(first))
    }
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_LENGTH {
            return Err(format!("it is longer than {MAX_LENGTH} characters"));
        }
        let (zone, rest) = split_zone(text.trim())?;
        if let Some(interval) = rest.strip_prefix("@every ") {
            let interval = plumb_api::parse_duration(interval.trim()).map_err(|error| error.to_string())?;
            return Ok(Self(Rule::Every(interval.as_secs().max(1).try_into().unwrap_or(i64::MAX))));
        }
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true);
        let cron = parser.build().parse(&respell(rest)?).map_err(|error| error.to_string())?;
        let schedule = Self(Rule::Calendar(cron.into(), zone));
        schedule.after(Timestamp::UNIX_EPOCH).ok_or("there is no such date")?;
        Ok(schedule)
    }
}

fn split_zone(text: &str) -> Result<(TimeZone, &str), String> {
    let Some(zoned) = text.strip_prefix("CRON_TZ=").or_else(|| text.strip_prefix("TZ=")) else {
        return Ok((TimeZone::UTC, text));
    };
    let (name, rest) = zoned.split_once(' ').ok_or("a schedule must follow the time zone")?;
    let zone = if matches!(name, "" | "UTC" | "Local") { Ok(TimeZone::UTC) } else { TimeZone::get(name) };
    Ok((zone.map_err(|_| format!("{name:?} is not in this machine's time zone database"))?, rest.trim()))
}

/// Rewrites what croner would refuse, or read otherwise than robfig/cron does.
fn respell(text: &str) -> Result<String, String> {
    const NAMES: [&str; 7] = ["@yearly", "@annually", "@monthly", "@weekly", "@daily", "@midnight", "@hourly"];
    if NAMES.contains(&text) {
        return Ok(text.to_owned());
    }
    if text.starts_with('@') {
        return Err(format!("expected @every and a duration, or one of {}", NAMES.join(", ")));
    }
    let fields: Vec<&str> = text.split_whitespace().collect();
    if fields.len() != 5 {
        let found = fields.len();
        return Err(format!("expected 5 fields (minute, hour, day of month, month, day of week), found {found}"));
    }
    Ok(fields.iter().enumerate().map(|(index, field)| respell_field(index, field)).collect::<Vec<_>>().join(" "))
}

fn respell_field(index: usize, field: &str) -> String {
    let mut terms: Vec<String> = Vec::new();
    for term in field.replace('?', "*").split(',').filter(|term| !term.is_empty()) {
        match term.split_once('/') {
            // Whether the two day fields must both match depends on one being a star, and croner looks only in front.
            None | Some(("*", "1")) if term.starts_with('*') => terms.insert(0, term.replace("/1", "")),
            // The week ends on Saturday, where croner would go on to Sunday.
            Some((start, step)) if index == DAY_OF_WEEK && !start.contains(['*', '-']) && start != "7" => {
                terms.push(format!("{start}-6/{step}"));
            }
            _ => terms.push(term.to_owned()),
        }
    }
    if terms.is_empty() { field.to_owned() } else { terms.join(",") }
}

/// A time in a zone, as croner needs it.
#[derive(Clone)]
struct Local(Zoned);

impl Local {
    fn at(time: Timestamp, zone: &TimeZone) -> Option<Self> {
        Some(Self(Timestamp::from_second(time.as_second()).ok()?.to_zoned(zone.clone())))
    }
}

impl CronDateTime for Local {
    fn to_civil(&self) -> CivilDateTime {
        let at = &self.0;
        let [month, day, hour, minute, second] =
            [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(|part| part.unsigned_abs().into());
        CivilDateTime::new(
            croner::CivilDate::from_parts_unchecked(at.year().into(), month, day),
            croner::CivilTime::from_parts_unchecked(hour, minute, second),
        )
    }

    fn civil_weekday(&self) -> Weekday {
        Weekday::from_days_from_sunday(self.0.weekday().to_sunday_zero_offset().unsigned_abs().into())
    }

    fn resolve_civil(&self, at: CivilDateTime) -> Result<Resolution<Self>, CronError> {
        let [month, day, hour, minute, second] =
            [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(|part| part.try_into().unwrap_or(i8::MAX));
        let wall = civil::DateTime::new(at.year().try_into().unwrap_or(i16::MAX), month, day, hour, minute, second, 0);
        let wall = wall.map_err(|_| CronError::InvalidDate)?;
        let zone = self.0.time_zone();
        let with = |offset: jiff::tz::Offset| {
            offset.to_timestamp(wall).map(|time| Self(time.to_zoned(zone.clone()))).map_err(|_| CronError::InvalidTime)
        };
        Ok(match zone.to_ambiguous_timestamp(wall).offset() {
            AmbiguousOffset::Unambiguous { offset } => Resolution::Single(with(offset)?),
            AmbiguousOffset::Fold { before, after } => Resolution::Ambiguous(with(before)?, with(after)?),
            AmbiguousOffset::Gap { .. } => Resolution::Gap,
        })
    }

    fn checked_add_seconds(&self, seconds: i64) -> Option<Self> {
        self.0.checked_add(SignedDuration::from_secs(seconds)).ok().map(Self)
    }

    fn cmp_instant(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The next three times after a Thursday noon, without the year.
    fn upcoming(schedule: &str) -> String {
        upcoming_from("2026-01-01T12:00:00Z", schedule)
    }

    fn upcoming_from(start: &str, schedule: &str) -> String {
        let schedule: Schedule = schedule.parse().unwrap();
        let times = std::iter::successors(start.parse().ok(), |last| schedule.after(*last));
        times.skip(1).take(3).map(|time| time.strftime("%m-%d %H:%M").to_string()).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn the_standard_syntax_is_read_as_kubernetes_reads_it() {
        assert_eq!(upcoming("5/20 ? * * *"), "01-01 12:05, 01-01 12:25, 01-01 12:45");
        assert_eq!(upcoming("0 0 * jan MON-tue"), "01-05 00:00, 01-06 00:00, 01-12 00:00");
        assert_eq!(upcoming("0 0 3 * 1"), "01-03 00:00, 01-05 00:00, 01-12 00:00", "either day field will do");
        assert_eq!(upcoming("0 0 3,*/1 * 1"), "01-05 00:00, 01-12 00:00, 01-19 00:00", "unless one is a star");
        assert_eq!(upcoming("0 0 * * 1/2"), "01-02 00:00, 01-05 00:00, 01-07 00:00");
        assert_eq!(upcoming("@weekly"), "01-04 00:00, 01-11 00:00, 01-18 00:00");
        assert_eq!(upcoming("@every 1h30m"), "01-01 13:30, 01-01 15:00, 01-01 16:30");
    }

    #[test]
    fn a_daily_run_happens_once_on_the_days_that_clocks_change() {
        let nightly = "CRON_TZ=Europe/Berlin 30 2 * * *";
        assert_eq!(upcoming_from("2026-03-28T00:00:00Z", nightly), "03-28 01:30, 03-29 01:00, 03-30 00:30");
        assert_eq!(upcoming_from("2026-10-24T00:00:00Z", nightly), "10-24 00:30, 10-25 00:30, 10-26 01:30");
    }

    #[test]
    fn mistakes_are_explained() {
        let problem = |text: &str| text.parse::<Schedule>().unwrap_err();
        assert!(problem("0 0 * * * *").ends_with("found 6"));
        assert!(problem("@fortnightly").contains("@weekly"));
        assert!(problem("@every day").contains("invalid duration"));
        assert!(problem("TZ=Mars/Olympus * * * * *").contains("Mars/Olympus"));
        assert_eq!(problem("0 0 30 2 *"), "there is no such date");
        for text in ["", "TZ=UTC", "60 * * * *", "*/0 * * * *", "5-1 * * * *", ", * * * *"] {
            assert!(text.parse::<Schedule>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_text_panics(text in r"(TZ=|@every |@)?([0-9*?/,#LWé+-]{1,4} ){0,5}[0-9a-z*/]{0,3}") {
            drop(text.parse::<Schedule>());
        }

        #[test]
        fn the_last_missed_time_is_the_one_that_stepping_reaches(
            schedule in prop::sample::select(vec![
                "*/7 * * * *", "@every 11m", "0 3 * * 1-5", "TZ=Europe/Berlin 30 2 * * *", "TZ=Europe/Berlin */20 * * * *",
            ]),
            // Two days before the clocks go forward, and back.
            start in prop::sample::select(vec![1_774_569_600_i64, 1_792_713_600]),
            offset in 0..200_000_i64,
            gap in 0..100_000_i64,
        ) {
            let schedule: Schedule = schedule.parse().unwrap();
            let [last, now] = [0, gap].map(|later| Timestamp::from_second(start + offset + later).unwrap());
            let steps = std::iter::successors(Some(last), |time| schedule.after(*time)).skip(1);
            prop_assert_eq!(schedule.last_between(last, now), steps.take_while(|time| *time <= now).last());
        }
    }
}
