//! Layouts, which show by example how `Mon Jan 2 15:04:05 MST 2006` would be written.

use super::Time;

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

/// The parts of the example. The first that fits is taken.
const FIELDS: [&str; 23] = [
    "January", "Jan", "Monday", "Mon", "MST", "01", "02", "03", "04", "05", "06", "002", "15", "1", "2006", "2", "_2",
    "__2", "3", "4", "5", "PM", "pm",
];
const OFFSETS: [&str; 5] = ["070000", "07:00:00", "0700", "07:00", "07"];

#[derive(Clone, Copy)]
pub(super) enum Piece<'a> {
    Literal(char),
    /// One of [`FIELDS`].
    Field(&'static str),
    /// One of [`OFFSETS`], and whether UTC is written `Z`.
    Offset {
        form: &'static str,
        zulu: bool,
    },
    /// A point or a comma, and then zeros for a fixed number of digits or nines for as many as are needed.
    Fraction(&'a str),
}

pub(super) fn pieces(mut layout: &str) -> impl Iterator<Item = Piece<'_>> {
    std::iter::from_fn(move || {
        let first = layout.chars().next()?;
        let (piece, length) = field(layout)
            .or_else(|| offset(layout))
            .or_else(|| fraction(layout))
            .unwrap_or((Piece::Literal(first), first.len_utf8()));
        layout = &layout[length..];
        Some(piece)
    })
}

fn field(layout: &str) -> Option<(Piece<'_>, usize)> {
    let fits = |field: &&str| match (*field, layout.strip_prefix(field)) {
        ("Jan" | "Mon", Some(rest)) => !rest.starts_with(|next: char| next.is_ascii_lowercase()),
        ("_2", Some(rest)) => !rest.starts_with("006"),
        (_, rest) => rest.is_some(),
    };
    FIELDS.into_iter().find(fits).map(|field| (Piece::Field(field), field.len()))
}

fn offset(layout: &str) -> Option<(Piece<'_>, usize)> {
    let rest = layout.strip_prefix(['-', 'Z'])?;
    let form = OFFSETS.into_iter().find(|form| rest.starts_with(form))?;
    Some((Piece::Offset { form, zulu: layout.starts_with('Z') }, 1 + form.len()))
}

fn fraction(layout: &str) -> Option<(Piece<'_>, usize)> {
    let digits = layout.strip_prefix(['.', ','])?;
    let rest = digits.trim_start_matches(digits.chars().next().filter(|digit| matches!(digit, '0' | '9'))?);
    let length = layout.len() - rest.len();
    (!rest.starts_with(|next: char| next.is_ascii_digit())).then(|| (Piece::Fraction(&layout[..length]), length))
}

/// January is 1.
pub(crate) fn month_name(month: i64) -> Option<&'static str> {
    MONTHS.get(usize::try_from(month).ok()?.checked_sub(1)?).copied()
}

/// Sunday is 0.
pub(crate) fn weekday_name(day: i64) -> Option<&'static str> {
    WEEKDAYS.get(usize::try_from(day).ok()?).copied()
}

impl Time {
    pub(crate) fn format(&self, layout: &str) -> String {
        let written = |piece| match piece {
            Piece::Literal(character) => character.to_string(),
            Piece::Field(field) => self.field(field),
            Piece::Offset { zulu: true, .. } if self.zone.offset == 0 => "Z".into(),
            Piece::Offset { form, .. } => self.offset(form),
            Piece::Fraction(example) => self.fraction(example),
        };
        pieces(layout).map(written).collect()
    }

    fn field(&self, field: &str) -> String {
        let (clock, width) = (self.clock, field.len());
        let month = month_name(clock.month().into()).unwrap_or_default();
        let weekday = weekday_name(clock.weekday().to_sunday_zero_offset().into()).unwrap_or_default();
        let number: i16 = match field {
            "January" => return month.into(),
            "Jan" => return month[..3].into(),
            "Monday" => return weekday.into(),
            "Mon" => return weekday[..3].into(),
            "MST" if self.zone.abbreviation.is_empty() => return self.offset("0700"),
            "MST" => return self.zone.abbreviation.clone(),
            "PM" => return if clock.hour() < 12 { "AM" } else { "PM" }.into(),
            "pm" => return if clock.hour() < 12 { "am" } else { "pm" }.into(),
            "2006" => clock.year(),
            "06" => clock.year() % 100,
            "1" | "01" => clock.month().into(),
            "2" | "02" | "_2" => clock.day().into(),
            "002" | "__2" => clock.day_of_year(),
            "15" => clock.hour().into(),
            "3" | "03" => ((clock.hour() + 11) % 12 + 1).into(),
            "4" | "04" => clock.minute().into(),
            _ => clock.second().into(),
        };
        if field.starts_with('_') { format!("{number:width$}") } else { format!("{number:0width$}") }
    }

    fn offset(&self, form: &str) -> String {
        let seconds = self.zone.offset.abs();
        let parts = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(|part| format!("{part:02}"));
        let (count, separator) = offset_shape(form);
        format!("{}{}", if self.zone.offset <= -60 { '-' } else { '+' }, parts[..count].join(separator))
    }

    fn fraction(&self, example: &str) -> String {
        let mut text = format!("{}{:09}", &example[..1], self.clock.subsec_nanosecond());
        text.truncate(example.len());
        if example.ends_with('9') { text.trim_end_matches('0').trim_end_matches(['.', ',']).into() } else { text }
    }
}

/// How many pairs of digits an offset has, and what separates them.
pub(super) fn offset_shape(form: &str) -> (usize, &'static str) {
    (form.bytes().filter(u8::is_ascii_digit).count() / 2, if form.contains(':') { ":" } else { "" })
}
