//! Where our parser, which follows YAML 1.2, would read something other than Go's libraries do, and say nothing.

use granit_parser::{Event, Options, Parser, ScalarStyle, Span, StrInput};

/// A parser whose events [`ambiguity`] can judge.
pub fn parser(source: &str) -> Parser<'_, StrInput<'_>> {
    let mut options = Options::default();
    options.emit_anchor_events = true;
    Parser::new_from_str_with_options(source, options)
}

/// Why this event of the source must be refused, if it must.
pub fn ambiguity(source: &str, event: &Event<'_>, span: &Span) -> Option<&'static str> {
    match event {
        Event::Anchor { name, .. } if name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_') => {
            Some("an anchor may have only letters, digits, `-` and `_`; if this is a value, put it in quotes")
        }
        Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. } => {
            let range = span.byte_range().filter(|range| !range.is_empty())?;
            let (before, after) = (source.get(..range.start)?, source.get(range.end..)?);
            let ends_in_colon = after.strip_prefix(':').is_some_and(|rest| rest.starts_with([',', ']', '}']));
            let starts_like_a_key = value.starts_with('?') && before.trim_end().ends_with(['[', '{', ',']);
            (ends_in_colon || starts_like_a_key || value.contains(['\u{85}', '\u{2028}', '\u{2029}']))
                .then_some("readers of YAML disagree on what this text means; put it in quotes")
        }
        _ => None,
    }
}
