//! Reading a time by a layout.

use std::ops::RangeInclusive;

use jiff::civil::Date;

use super::layout::{MONTHS, Piece, WEEKDAYS, offset_shape, pieces};
use super::{Time, Zone};

impl Time {
    /// What the layout leaves out is taken from the start of the year 0, in UTC.
    pub(crate) fn parse(layout: &str, text: &str) -> Option<Self> {
        let mut reader = Reader { rest: text, ..Reader::default() };
        let mut pieces: Vec<_> = pieces(layout).collect();
        pieces.dedup_by(|a, b| matches!((a, b), (Piece::Literal(' '), Piece::Literal(' '))));
        for (position, piece) in pieces.iter().enumerate() {
            reader.piece(*piece)?;
            // A fraction may follow the seconds even if the layout has none.
            let next = || pieces[position + 1..].iter().find(|piece| !matches!(piece, Piece::Literal(_)));
            if matches!(piece, Piece::Field("5" | "05")) && !matches!(next(), Some(Piece::Fraction(_))) {
                reader.any_fraction();
            }
        }
        reader.finish()
    }
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a str,
    year: i32,
    month: Option<i32>,
    day: Option<i32>,
    day_of_year: Option<i32>,
    hour: i32,
    minute: i32,
    second: i32,
    nanos: i32,
    afternoon: Option<bool>,
    utc: bool,
    offset: Option<i32>,
    abbreviation: &'a str,
}

impl<'a> Reader<'a> {
    fn piece(&mut self, piece: Piece<'_>) -> Option<()> {
        match piece {
            Piece::Literal(' ') if self.rest.is_empty() => {}
            Piece::Literal(' ') => self.rest = self.rest.strip_prefix(' ')?.trim_start_matches(' '),
            Piece::Literal(character) => self.rest = self.rest.strip_prefix(character)?,
            Piece::Field(field) => self.field(field)?,
            Piece::Offset { zulu: true, .. } if self.eat("Z") => self.utc = true,
            Piece::Offset { form, .. } => self.offset = Some(self.offset(form)?),
            Piece::Fraction(example) if example.ends_with('9') => self.any_fraction(),
            Piece::Fraction(example) => self.fraction(example.len() - 1..=example.len() - 1)?,
        }
        Some(())
    }

    fn field(&mut self, field: &str) -> Option<()> {
        let least = if field.starts_with('0') { field.len() } else { 1 };
        for _ in field.matches('_') {
            self.eat(" ");
        }
        match field {
            "January" | "Jan" => self.month = Some(self.name(&MONTHS, field == "Jan")? + 1),
            "Monday" | "Mon" => {
                self.name(&WEEKDAYS, field == "Mon")?;
            }
            "MST" if self.eat("UTC") => self.utc = true,
            "MST" => self.abbreviation = self.take(abbreviation_length(self.rest)?)?,
            "PM" | "pm" => {
                let morning = if field == "PM" { "AM" } else { "am" };
                let word = self.take(2)?;
                if word != field && word != morning {
                    return None;
                }
                self.afternoon = Some(word == field);
            }
            "2006" => self.year = self.number(4..=4, 0..=9999)?,
            "06" => self.year = self.number(2..=2, 0..=99).map(|year| year + if year < 69 { 2000 } else { 1900 })?,
            "1" | "01" => self.month = Some(self.number(least..=2, 1..=12)?),
            "2" | "02" | "_2" => self.day = Some(self.number(least..=2, 0..=99)?),
            "002" | "__2" => self.day_of_year = Some(self.number(least..=3, 0..=999)?),
            "15" => self.hour = self.number(1..=2, 0..=23)?,
            "3" | "03" => self.hour = self.number(least..=2, 0..=12)?,
            "4" | "04" => self.minute = self.number(least..=2, 0..=59)?,
            _ => self.second = self.number(least..=2, 0..=59)?,
        }
        Some(())
    }

    fn name(&mut self, names: &[&str], short: bool) -> Option<i32> {
        for (index, name) in (0..).zip(names) {
            let name = if short { &name[..3] } else { name };
            if self.rest.get(..name.len()).is_some_and(|word| word.eq_ignore_ascii_case(name)) {
                self.take(name.len())?;
                return Some(index);
            }
        }
        None
    }

    fn offset(&mut self, form: &str) -> Option<i32> {
        let sign = if self.eat("-") { -1 } else { self.eat("+").then_some(1)? };
        let (count, separator) = offset_shape(form);
        let mut seconds = self.number(2..=2, 0..=24)? * 3600;
        for unit in [60, 1].into_iter().take(count - 1) {
            self.rest = self.rest.strip_prefix(separator)?;
            seconds += self.number(2..=2, 0..=60)? * unit;
        }
        Some(sign * seconds)
    }

    fn any_fraction(&mut self) {
        let before = self.rest;
        if self.fraction(1..=usize::MAX).is_none() {
            self.rest = before;
        }
    }

    fn fraction(&mut self, length: RangeInclusive<usize>) -> Option<()> {
        self.rest = self.rest.strip_prefix(['.', ','])?;
        self.nanos = format!("{:0<9.9}", self.digits(length)?).parse().ok()?;
        Some(())
    }

    fn number(&mut self, length: RangeInclusive<usize>, values: RangeInclusive<i32>) -> Option<i32> {
        self.digits(length)?.parse().ok().filter(|number| values.contains(number))
    }

    fn digits(&mut self, length: RangeInclusive<usize>) -> Option<&'a str> {
        let found = self.rest.bytes().take(*length.end()).take_while(u8::is_ascii_digit).count();
        self.take(found).filter(|_| length.contains(&found))
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(taken)
    }

    fn eat(&mut self, text: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(text) else { return false };
        self.rest = rest;
        true
    }

    fn finish(self) -> Option<Time> {
        let hour = match (self.afternoon, self.hour) {
            (Some(true), hour @ ..12) => hour + 12,
            (Some(false), 12) => 0,
            (_, hour) => hour,
        };
        let clock = self.date().filter(|_| self.rest.is_empty())?.at(
            hour as i8,
            self.minute as i8,
            self.second as i8,
            self.nanos,
        );
        let zone = |offset| Zone { offset, abbreviation: self.abbreviation.into() };
        match (self.utc, self.offset, self.abbreviation) {
            (true, ..) | (_, None | Some(0), "") => Some(Time { clock, zone: Zone::utc() }),
            (_, Some(offset), _) => Some(Time { clock, zone: zone(offset) }),
            // Go takes the clock of a zone that it does not know for UTC, and only shows it with the offset.
            (_, None, name) => {
                let hours = name.strip_prefix("GMT").and_then(|hours| hours.parse().ok()).unwrap_or(0);
                Time::at(Time { clock, zone: Zone::utc() }.since_epoch(), zone(hours * 3600))
            }
        }
    }

    fn date(&self) -> Option<Date> {
        let Some(ordinal) = self.day_of_year else {
            return Date::new(self.year as i16, self.month.unwrap_or(1) as i8, self.day.unwrap_or(1) as i8).ok();
        };
        let date = Date::new(self.year as i16, 1, 1).ok()?.with().day_of_year(ordinal as i16).build().ok()?;
        let agrees = |given: Option<i32>, found: i8| given.is_none_or(|given| given == i32::from(found));
        (agrees(self.month, date.month()) && agrees(self.day, date.day())).then_some(date)
    }
}

/// The length of what looks like the name of a zone: `CET`, `AEST`, `GMT+3` or `-03`.
fn abbreviation_length(text: &str) -> Option<usize> {
    let signed_hours = |text: &str| {
        let digits = text.strip_prefix(['+', '-'])?;
        let length = digits.bytes().take_while(u8::is_ascii_digit).count();
        digits[..length].parse::<u8>().ok().filter(|hours| *hours < 24).map(|_| 1 + length)
    };
    let capitals = &text[..text.bytes().take_while(u8::is_ascii_uppercase).count()];
    match capitals.len() {
        _ if text.starts_with("ChST") || text.starts_with("MeST") => Some(4),
        _ if text.starts_with("GMT") => Some(3 + signed_hours(&text[3..]).unwrap_or(0)),
        0 if text.len() >= 3 => signed_hours(text),
        3 => Some(3),
        length @ (4 | 5) if capitals.ends_with('T') || capitals == "WITA" => Some(length),
        _ => None,
    }
}
